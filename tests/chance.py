"""Tests of how often something happens: consecutive seeds, and bounds from the binomial.

No seed is chosen, so these tests pass on any others too: try FIRST_SEED=1000.
"""

import os

import numpy as np
from scipy import stats

TAIL = 0.0005  # the chance that a true rate fails one bound


def seeds(count):
    first = int(os.environ.get("FIRST_SEED", 0))
    return range(first, first + count)


def assert_at_most(events, rate):
    count, trials = np.count_nonzero(events), np.size(events)
    limit = stats.binom.isf(TAIL, trials, rate)
    assert limit < trials, f"{trials} trials cannot refute a rate of {rate}"
    assert count <= limit, f"{count} of {trials} are too many for a rate of {rate}"


def assert_at_least(events, rate):
    count, trials = np.count_nonzero(events), np.size(events)
    limit = stats.binom.ppf(TAIL, trials, rate)
    assert limit > 0, f"{trials} trials cannot refute a rate of {rate}"
    assert count >= limit, f"{count} of {trials} are too few for a rate of {rate}"


def assert_rate(events, rate):
    """The events must be close to independent.

    Given 300 intervals at a level of 0.8 or 0.9, this nearly always fails if they are a quarter too
    narrow or half too wide.
    """
    assert_at_least(events, rate)
    assert_at_most(events, rate)
