"""A quick estimate of how much evidence each untried term would get."""

import collections
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cen._additive.bases import Basis, Column
from cen._additive.terms import Term
from cen._types import Array
from cen.estimators._selection.marginals import Marginal
from cen.estimators._selection.tuning import TUNING

_STRENGTHS = np.logspace(-1, 7, 17)  # prior variance, over that of the best-known feature
_BATCH = 100_000  # features


class ScoreTest(NamedTuple):
    evidence: float  # a log Bayes factor
    variance: float  # the prior variance that gives it


def screen(
    marginals: Mapping[Column, Marginal],
    terms: Sequence[Term],
    derivatives: Array,
    noise_of: Callable[[Term], float],
) -> dict[Term, ScoreTest]:
    """Tests terms, taking their features as uncorrelated with each other and with the model's.

    `derivatives` are the rows' weighted slopes and curvatures, (2, directions, rows). They are
    summed in the cells of a term's binned columns, so only that step grows with the rows.
    """
    bins = functools.cache(lambda column, count: marginals[column].bins(count))

    @functools.cache
    def powers(basis: Basis, count: int) -> Array:
        """(2, 1, bins, functions): its values, and their squares."""
        values = basis.at_own(bins(basis.column, count)[1]).T
        return np.array([values, values**2])[:, None]

    sharing, alike = collections.defaultdict(list), collections.defaultdict(list)
    for term in terms:
        sharing[term.columns, term.directions].append(term)
    result: dict[Term, ScoreTest] = {}
    for (columns, directions), own in sharing.items():
        order, count = sorted(columns, key=lambda c: c.start), TUNING.bins[len(columns) - 1]
        cells, points = zip(*(bins(column, count) for column in order), strict=True)
        shape = [one.shape[1] for one in points]
        flat = np.ravel_multi_index(cells, shape)
        table = np.array(
            [
                [np.bincount(flat, one[d], math.prod(shape)) for d in directions]
                for one in derivatives
            ]
        )
        for term in own:
            sums = table
            for basis in sorted(term.bases, key=lambda basis: basis.column.start):
                values = powers(basis, count)
                sums = sums.reshape(*table.shape[:2], values.shape[2], -1).swapaxes(2, 3) @ values
            alike[term.size].append((term, sums.reshape(2, -1)))
            if len(alike[term.size]) * term.size > _BATCH:
                result |= _score_tests(alike.pop(term.size), noise_of)
    for batch in alike.values():
        result |= _score_tests(batch, noise_of)
    return {term: result[term] for term in terms}


def _score_tests(
    batch: list[tuple[Term, Array]], noise_of: Callable[[Term], float]
) -> dict[Term, ScoreTest]:
    """Tests terms of one size, from their features' scores, and variances if they are absent."""
    terms, sums = zip(*batch, strict=True)
    scores, information = np.stack(sums, axis=1)
    squares = scores**2 / np.array([noise_of(term) for term in terms])[:, None]
    units = 1 / np.maximum(information.max(axis=1, keepdims=True), 1e-30)
    evidence = []
    for strength in _STRENGTHS:
        growth = 1 + strength * units * information
        evidence.append(np.sum(squares * strength * units / growth - np.log(growth), axis=1) / 2)
    best = _STRENGTHS[np.argmax(evidence, axis=0)] * units[:, 0]
    found = np.c_[np.max(evidence, axis=0), best]
    return dict(zip(terms, map(ScoreTest._make, found.tolist()), strict=True))
