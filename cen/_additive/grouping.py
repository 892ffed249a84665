"""How much less a term's rows say when they come in groups, before the term is fitted.

Afterwards it is too late to ask: a flexible term absorbs what a group's rows share, and leaves
residuals that look independent.
"""

import math
from collections.abc import Iterable

import numpy as np

from cen._additive.bases import Column
from cen._additive.likelihood import Likelihood
from cen._additive.terms import Term
from cen._types import Array


class Grouping:
    def __init__(self, likelihood: Likelihood, columns: Iterable[Column]) -> None:
        self._likelihood, self._effect = likelihood, 1.0
        self._sameness = dict.fromkeys(columns, 0.0)  # each column's correlation within groups
        if likelihood.sample.groups is not None:
            counts = likelihood.sample.counts
            most = self._design_effect(np.ones((1, likelihood.rows)))
            for column in self._sameness if most > 1 else ():
                values = likelihood.values[column.start : column.stop]
                centred = values - (values @ counts / counts.sum())[:, None]
                self._sameness[column] = (self._design_effect(centred) - 1) / (most - 1)

    def _design_effect(self, values: Array) -> float:
        """The variance of the sums of (n, rows) values, over what it would be without groups."""
        counts, groups = self._likelihood.sample.counts, np.asarray(self._likelihood.sample.groups)
        grouped = sum(np.square(np.bincount(groups, one * counts)).sum() for one in values)
        return max(1.0, float(grouped / (np.square(values).sum(axis=0) @ counts + 1e-300)))

    def measure(self, scores: Array) -> None:
        """From the residuals of a model whose terms have all passed their tests."""
        if self._likelihood.sample.groups is not None:
            slopes = self._likelihood.slopes(scores) * self._likelihood.sample.worth
            self._effect = self._design_effect(slopes)

    def excess(self, term: Term) -> float:
        sameness = math.prod(min(self._sameness[column], 1) for column in term.columns)
        return 1 + (self._effect - 1) * sameness
