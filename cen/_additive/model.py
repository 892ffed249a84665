"""A fitted additive model, with its posterior."""

import dataclasses
import functools
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np

from cen._additive import terms as algebra
from cen._additive.bases import ATTRIBUTE_ONLY, CONTEXT_ONLY, Basis, Column
from cen._additive.intervals import Estimate, Weak
from cen._additive.terms import Lookup, Term
from cen._types import Array

CHUNK = 4096


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Additive:
    """An additive model. Its methods take `values`, the (rows, encoded values) of all columns."""

    attributes: tuple[Column, ...]
    terms: tuple[Term, ...]  # one whose coefficients are all zero only widens the intervals
    coefficients: Array
    directions: Array  # (outputs, directions)
    start: Array  # (outputs,): the scores that the terms add to
    covariance: Array
    dof: float  # the degrees of freedom of Student's t, for intervals
    weak: Weak
    # For each term of three bases, and each of them: the training mean of the others' products.
    partners: dict[int, list[Array]]
    edited: dict[str, list[str]] = dataclasses.field(
        default_factory=dict
    )  # terms, and their columns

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
        own = {c for c, term in bent if c.priority == max(other.priority for other in term.columns)}
        return [column for column in self.attributes if column in own]

    def without_posterior(self) -> Self:
        """A copy that holds only what predicts."""
        pairs = zip(self.terms, self.pieces, strict=True)
        kept = [(term, own) for term, own in pairs if own.any() or term.is_global]
        return dataclasses.replace(
            self,
            terms=tuple(term for term, _ in kept),
            coefficients=np.concatenate([own.ravel() for _, own in kept]),
            covariance=np.zeros(0),
            dof=0.0,
            weak=Weak.none(0),
            partners={},
        )

    def transformed(self, matrix: Array, shift: Array | float = 0.0) -> Self:
        """A copy with the scores `scores @ matrix + shift`."""
        return dataclasses.replace(
            self, directions=matrix.T @ self.directions, start=self.start @ matrix + shift
        )

    def without(self, numbers: Collection[int]) -> Self:
        """A copy without these terms, and with the posterior of the others as it was."""
        kept = [number for number in range(len(self.terms)) if number not in numbers]
        is_kept = np.isin(np.repeat(range(len(self.terms)), [t.size for t in self.terms]), kept)
        covered = is_kept[: len(self.covariance)]
        return dataclasses.replace(
            self,
            terms=tuple(self.terms[number] for number in kept),
            coefficients=self.coefficients[is_kept],
            covariance=self.covariance[np.ix_(covered, covered)],
            weak=self.weak._replace(loadings=self.weak.loadings[:, covered]),
            partners={new: self.partners[n] for new, n in enumerate(kept) if n in self.partners},
        )

    def with_fixed(self, term: Term, coefficients: Array) -> Self:
        """A copy with one more term, last, that the covariance does not cover."""
        return dataclasses.replace(
            self,
            terms=(*self.terms, term),
            coefficients=np.append(self.coefficients, coefficients),
        )

    def widened(self, name: str, matrix: Array) -> Self:
        """A copy with more encoded values for a column: the old are `matrix` times the new."""
        bases = {basis for term in self.terms for basis in term.bases}
        columns = {*self.attributes, *(basis.column for basis in bases)}
        own, more = next(c for c in columns if c.name == name), matrix.shape[1] - len(matrix)
        moved = {
            c: dataclasses.replace(
                c,
                start=c.start + (more if c.start > own.start else 0),
                stop=c.stop + (more if c.start >= own.start else 0),
            )
            for c in columns
        }

        @functools.cache
        def move(basis: Basis) -> Basis:
            basis = dataclasses.replace(basis, column=moved[basis.column])
            if basis.column.name != name:
                return basis
            return dataclasses.replace(
                basis, linear=basis.linear @ matrix, trend=basis.trend @ matrix
            )

        terms = tuple(Term(tuple(map(move, term.bases)), term.directions) for term in self.terms)
        return dataclasses.replace(
            self, attributes=tuple(map(moved.__getitem__, self.attributes)), terms=terms
        )

    def sharing_with_network(self, share: float) -> Self:
        """A copy with scores that are smaller by this share, which a network takes over.

        A column that is context too keeps its whole contribution, and copies of its terms that
        belong to no column take the share out of the bias. Those come last, and have no posterior.
        """
        as_context = functools.cache(
            lambda column: dataclasses.replace(column, priority=CONTEXT_ONLY)
        )
        copy = functools.cache(lambda b: dataclasses.replace(b, column=as_context(b.column)))
        factors, terms, pieces = [], list(self.terms), []
        for term, own in zip(self.terms, self.pieces, strict=True):
            is_whole = (
                CONTEXT_ONLY < max((c.priority for c in term.columns), default=0) < ATTRIBUTE_ONLY
            )
            factors += [1 if is_whole else 1 - share] * term.size
            if is_whole and own.any():
                terms.append(Term(tuple(map(copy, term.bases)), term.directions))
                pieces.append(-share * own.ravel())
        return dataclasses.replace(
            self,
            terms=tuple(terms),
            coefficients=np.concatenate([self.coefficients * factors, *pieces]),
            start=self.start * (1 - share),
            covariance=self.covariance * np.outer(factors, factors).astype(self.covariance.dtype),
        )

    def scores(self, values: Array) -> Array:
        result = np.zeros((self.directions.shape[1], len(values)))
        for rows, at in chunks(values):
            algebra.add_up(self.terms, self.pieces, at, result[:, rows])
        return result.T @ self.directions.T + self.start

    def gradient(self, values: Array, slopes: Array) -> Array:
        """(coefficients,): the gradient of a sum over rows, from (rows, outputs) score slopes."""
        slopes = (slopes @ self.directions).T
        found = (algebra.pull_back(self.terms, slopes[:, rows], at) for rows, at in chunks(values))
        return np.asarray(sum(found))

    def estimate(self, contrasts: Array, index: Array | slice = slice(None)) -> Estimate:
        """Estimates (coefficients, n) sums of all coefficients, or of those at `index`."""
        covariance = self.covariance[index][:, index].astype(float, copy=False)
        errors = np.sqrt(np.sum(contrasts * (covariance @ contrasts), axis=0).clip(0))
        covariances = contrasts.T @ self.weak.loadings[:, index].T
        return Estimate(
            self.coefficients[index] @ contrasts, errors, covariances, self.weak, self.dof
        )

    def contrasts(self, features: dict[int, Array], output: int) -> tuple[Array, Array]:
        """What `estimate` takes, for one output's sum of some terms' (features, n)."""
        starts = algebra.offsets(self.terms)
        index = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in features])
        stacked = np.vstack([np.tile(f, (self.terms[i].shape[0], 1)) for i, f in features.items()])
        return stacked * self.directions[
            output, algebra.directions_of(self.terms)[index], None
        ], index

    def row_margins(self, values: Array, slopes: Array, level: float) -> Array:
        """(2, rows): margins down and up, from a figure's (rows, outputs) slopes in the scores."""
        loads, found = (slopes @ self.directions).T, []
        for rows, at in chunks(values):
            features = algebra.features(self.terms, at, np.ones_like(loads[:1, rows]))
            features *= loads[algebra.directions_of(self.terms), rows]
            found.append(self.estimate(features).margins(level))
        return np.hstack(found)

    def average_effects(self, column: Column, contrasts: Array) -> dict[int, Array]:
        """The features of (encoded values, n) changes' straight-line effects, on average."""
        features = {0: np.zeros((1, contrasts.shape[1]))}  # so that a constant column has some
        for number, term in enumerate(self.terms):
            for place, basis in enumerate(term.bases):
                if basis.column is column and len(term.bases) != 2:  # a lone partner has mean zero
                    others = self.partners[number][place] if len(term.bases) > 1 else np.ones(())
                    joint = np.multiply.outer(others, basis.trend @ contrasts)
                    features[number] = np.moveaxis(joint, -2, place).reshape(-1, joint.shape[-1])
        return features


def chunks(values: Array) -> Iterator[tuple[slice, Lookup]]:
    for start in range(0, len(values), CHUNK):
        rows = slice(start, start + CHUNK)
        block = np.ascontiguousarray(values[rows].T)
        yield rows, functools.cache(functools.partial(Basis.at, values=block))
