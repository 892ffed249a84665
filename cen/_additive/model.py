"""A fitted additive model, with its posterior."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy import stats

from cen._additive import terms as algebra
from cen._additive.bases import Basis, Column
from cen._additive.terms import Lookup, Term
from cen._types import Array

CHUNK = 4096


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Additive:
    """Its methods take `values`, the (rows, encoded values) of all columns."""

    attributes: tuple[Column, ...]
    terms: tuple[Term, ...]  # one whose coefficients are all zero only widens the intervals
    coefficients: Array
    directions: Array  # (outputs, directions)
    start: Array  # (outputs,): the scores that the terms add to
    covariance: Array
    freedom: float  # the degrees of freedom of Student's t, for intervals
    # For each term of three bases, and each of them: the training mean of the others' products.
    partners: dict[int, list[Array]]

    @functools.cached_property
    def pieces(self) -> list[Array]:
        return algebra.split(self.terms, self.coefficients)

    @property
    def in_use(self) -> list[Term]:
        return [term for term, own in zip(self.terms, self.pieces, strict=True) if own.any()]

    def curved(self, outputs: int | slice = slice(None)) -> list[Column]:
        """The attributes whose effect on any of these outputs is not a straight line."""
        terms = (t for t in self.in_use if self.directions[outputs][..., t.directions].any())
        bent = [(b.column, t) for t in terms for b in t.bases if not b.is_linear]
        own = {c for c, term in bent if c.claim == max(other.claim for other in term.columns)}
        return [column for column in self.attributes if column in own]

    def without_posterior(self) -> Self:
        """Only what predicts."""
        pairs = zip(self.terms, self.pieces, strict=True)
        kept = [(term, own) for term, own in pairs if own.any() or term.is_global]
        return dataclasses.replace(
            self,
            terms=tuple(term for term, _ in kept),
            coefficients=np.concatenate([own.ravel() for _, own in kept]),
            covariance=np.zeros(0),
            freedom=0.0,
            partners={},
        )

    def transformed(self, matrix: Array, shift: Array | float = 0.0) -> Self:
        """With the scores `scores @ matrix + shift`."""
        return dataclasses.replace(
            self, directions=matrix.T @ self.directions, start=self.start @ matrix + shift
        )

    def scores(self, values: Array) -> Array:
        result = np.zeros((self.directions.shape[1], len(values)))
        for rows, at in chunks(values):
            algebra.add_up(self.terms, self.pieces, at, result[:, rows])
        return result.T @ self.directions.T + self.start

    def gradient(self, values: Array, slopes: Array) -> Array:
        """(coefficients,): of a sum over rows, whose slopes in the scores are (rows, outputs)."""
        slopes = (slopes @ self.directions).T
        found = (algebra.pull_back(self.terms, slopes[:, rows], at) for rows, at in chunks(values))
        return np.asarray(sum(found))

    def estimate(self, features: dict[int, Array]) -> tuple[Array, Array]:
        """The values and standard errors, (n, outputs), of sums of some terms' (features, n)."""
        starts = algebra.offsets(self.terms)
        index = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in features])
        stacked = np.vstack([np.tile(f, (self.terms[i].shape[0], 1)) for i, f in features.items()])
        loads = self.directions[:, algebra.directions_of(self.terms)[index]]
        covariance, variances = self.covariance[np.ix_(index, index)].astype(float), []
        for load in loads:
            scaled = stacked * load[:, None]
            variances.append(np.sum(scaled * (covariance @ scaled), axis=0))
        values = stacked.T @ (loads * self.coefficients[index]).T
        return values, np.sqrt(np.maximum(variances, 0)).T

    def average_effects(self, column: Column, contrasts: Array) -> tuple[Array, Array]:
        """For (encoded values, n) changes in a column: their straight-line effects, on average."""
        features = {}
        for number, term in enumerate(self.terms):
            for place, basis in enumerate(term.bases):
                if basis.column is column and len(term.bases) != 2:  # a lone partner has mean zero
                    others = self.partners[number][place] if len(term.bases) > 1 else np.ones(())
                    joint = np.multiply.outer(others, basis.trend @ contrasts)
                    features[number] = np.moveaxis(joint, -2, place).reshape(-1, joint.shape[-1])
        if not features:  # a constant column
            return np.zeros((2, contrasts.shape[1], len(self.start)))  # type: ignore[return-value]
        return self.estimate(features)

    def reach(self, level: float) -> float:
        """How many standard errors an interval extends to each side."""
        return float(stats.t.isf((1 - level) / 2, self.freedom))


def chunks(values: Array) -> Iterator[tuple[slice, Lookup]]:
    for start in range(0, len(values), CHUNK):
        rows = slice(start, start + CHUNK)
        block = np.ascontiguousarray(values[rows].T)
        yield rows, functools.cache(functools.partial(Basis.at, values=block))
