"""A quick estimate of how much evidence each untried term would get."""

import collections
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cen._additive.bases import Basis
from cen._additive.likelihood import Likelihood
from cen._additive.terms import Term, outer
from cen._types import Array

_STRENGTHS = np.logspace(-1, 7, 17)  # prior variance, over that of the best-known feature
_SHORT = 60_000  # rows


class ScoreTest(NamedTuple):
    evidence: float  # a log Bayes factor
    variance: float  # the prior variance that gives it
    unit: float  # the prior variance that equals the noise of the best-known feature


def screen(
    likelihood: Likelihood,
    terms: Sequence[Term],
    slopes: Array,
    curvatures: Array,
    noise_of: Callable[[Term], float],
) -> dict[Term, ScoreTest]:
    """Treats a term's features as uncorrelated with each other and with the model's."""
    batches = collections.defaultdict(list)  # of terms that nearly fill a table of two bases
    for term in terms:
        is_large = [len(basis) > 8 for basis in term.bases]
        batches[term.directions, len(term.bases), any(is_large[:-1]), is_large[-1]].append(term)
    tables = [_Table(batch) for batch in batches.values()]
    row_weights = likelihood.sample.row_weights
    gradients, weights = (
        (slopes * row_weights).astype("float32"),
        (curvatures * row_weights).astype("float32"),
    )
    # On a long table, the candidates would crowd the terms in use out of the store.
    for rows, at in likelihood.chunks(keeps=likelihood.rows <= _SHORT):
        ones = np.ones_like(gradients[:1, rows])
        for table in tables:
            heads = np.vstack([outer(list(map(at, one)), ones) for one in table.heads], dtype="f4")
            tails = np.vstack([at(basis) for basis in table.tails], dtype="float32")
            squares = np.square(heads), np.square(tails)
            for place, direction in enumerate(table.terms[0].directions):
                table.scores[place] += (heads * gradients[direction, rows]) @ tails.T
                table.information[place] += (squares[0] * weights[direction, rows]) @ squares[1].T
    result: dict[Term, ScoreTest] = {}
    for table in tables:
        alike = collections.defaultdict(list)
        for term in table.terms:
            alike[term.size].append(term)
        for batch in alike.values():
            where = [(..., table.heads[t.bases[:-1]], table.tails[t.bases[-1]]) for t in batch]
            scores, information = (
                np.array([sums[one].ravel() for one in where])
                for sums in (table.scores, table.information)
            )
            squares = scores**2 / np.array([noise_of(term) for term in batch])[:, None]
            result |= dict(zip(batch, _score_tests(squares, information), strict=True))
    return result


class _Table:
    """Sums over the rows, for every pairing of some terms' first bases with their last."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        self.heads: dict[tuple[Basis, ...], slice] = {}
        self.tails: dict[Basis, slice] = {}
        height = width = 0
        for term in terms:
            if (head := term.bases[:-1]) not in self.heads:
                size = math.prod(term.shape[1:-1])
                self.heads[head], height = slice(height, height + size), height + size
            if (tail := term.bases[-1]) not in self.tails:
                self.tails[tail], width = slice(width, width + len(tail)), width + len(tail)
        self.scores, self.information = np.zeros((2, terms[0].shape[0], height, width))


def _score_tests(squares: Array, information: Array) -> list[ScoreTest]:
    """From (terms, features) squared scores, and their variances if the terms are absent."""
    units = 1 / np.maximum(information.max(axis=1, keepdims=True), 1e-30)
    evidence = []
    for strength in _STRENGTHS:
        growth = 1 + strength * units * information
        evidence.append(np.sum(squares * strength * units / growth - np.log(growth), axis=1) / 2)
    best = _STRENGTHS[np.argmax(evidence, axis=0)] * units[:, 0]
    found = np.c_[np.max(evidence, axis=0), best, units]
    return list(map(ScoreTest._make, found.tolist()))
