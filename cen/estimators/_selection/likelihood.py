"""Passes over the training rows, in chunks: scores, gradients and Gram matrices."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cen._additive import terms as algebra
from cen._additive.bases import Basis, Column
from cen._additive.terms import Lookup, Term
from cen._families import Family
from cen._types import Array
from cen.estimators._selection.cells import Cells, Tabulator
from cen.estimators._selection.marginals import Marginal
from cen.estimators._selection.tuning import TUNING

_CACHE_BYTES, _MAX_CHUNK = 2**28, 2048


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sample:
    """The training rows."""

    family: Family
    targets: Array
    weights: Array  # relative
    counts: Array  # how many independent people a row stands for
    groups: Array | None  # numbered from 0
    offset: Array  # (rows, 1 or outputs), added to the scores
    precision: Array  # the inverse of a row's relative variance, where an exposure sets that

    def take(self, rows: Array) -> "Sample":
        names = ("targets", "weights", "counts", "offset", "precision")
        arrays: Any = {name: getattr(self, name)[rows] for name in names}
        groups = None if self.groups is None else self.groups[rows]
        return dataclasses.replace(self, groups=groups, **arrays)

    def tied(self, offset: Array) -> "Sample":
        """The sample for a network's outputs, which add to this offset in place of its own."""
        family, targets, offset = self.family.tied(self.targets, offset)
        return dataclasses.replace(self, family=family, targets=targets, offset=offset)

    @property
    def outputs(self) -> int:
        return self.family.count_outputs(self.targets)

    @property
    def tie(self) -> Array:
        return self.family.tie(self.outputs)

    @functools.cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights) > 1e-9 * self.weights.max())

    @functools.cached_property
    def size(self) -> float:
        """Kish's effective sample size: how many equal rows would say as much."""
        return float((self.counts @ self.weights) ** 2 / (self.counts @ self.weights**2))

    @functools.cached_property
    def person_weights(self) -> Array:
        """The factor on one person's loss. Without `precision`, they add up to `size`."""
        return self.weights * self.precision * self.size / (self.counts @ self.weights)

    @functools.cached_property
    def row_weights(self) -> Array:
        return self.person_weights * self.counts


class Likelihood:
    """The loss. Scores and slopes are (directions, rows). A group's rows are next to each other."""

    def __init__(self, values: Array, sample: Sample) -> None:
        if sample.groups is not None:
            order = np.argsort(sample.groups, kind="stable")
            values, sample = values[order], sample.take(order)
        self.values = np.ascontiguousarray(values.T)
        self.sample = sample
        self.family, self._targets = sample.family, np.asfortranarray(sample.targets)
        self.rows, self.size = len(values), sample.size
        self.start = self.family.start(sample.targets, sample.row_weights, sample.offset)
        self.directions = self.family.directions(self.start)
        self.width = self.directions.matrix.shape[1]
        self._step = int(np.clip(2**22 / self.width**2, 64, _MAX_CHUNK))
        self._kept: dict[tuple[Basis, int, int], Array] = {}
        # A column of few distinct values has its bases computed once for each, and looked up.
        self.marginals: dict[Column, Marginal] = {}
        self._tables: dict[Basis, Array] = {}
        self._room = _CACHE_BYTES

    @functools.cached_property
    def _tabulator(self) -> Tabulator:
        return Tabulator(self.marginals, self.rows)

    def cells(self, terms: Sequence[Term]) -> Cells | None:
        """The terms' design on distinct values, if that is quicker than passes over the rows."""
        is_long = self.width == 1 and self.rows >= TUNING.long_table and self.marginals
        return self._tabulator.cells(terms) if is_long else None

    def chunks(self, whole_groups: bool = False) -> Iterator[tuple[slice, Lookup]]:
        """The bases' values are stored for later passes, while there is room."""
        starts, keeps = np.arange(0, self.rows, self._step), True
        if whole_groups and (groups := self.sample.groups) is not None:
            starts, keeps = np.unique(np.searchsorted(groups, groups[starts])), False
        for rows in map(slice, starts, [*starts[1:], self.rows]):
            yield rows, functools.cache(functools.partial(self._at, rows=rows, keeps=keeps))

    def _at(self, basis: Basis, rows: slice, keeps: bool) -> Array:
        marginal = self.marginals.get(basis.column)
        if marginal is not None and len(marginal.shares) <= _MAX_CHUNK < self.rows:
            if basis not in self._tables:
                self._tables[basis] = np.ascontiguousarray(basis.at_own(marginal.points).T)
            return self._tables[basis].take(marginal.places[rows], axis=0).T
        found = self._kept.get(key := (basis, rows.start, rows.stop))
        if found is None:
            found = basis.at(self.values[:, rows])
            if keeps and found.nbytes <= self._room:
                self._kept[key], self._room = found, self._room - found.nbytes
        return found

    def scores(self, terms: Sequence[Term], coefficients: Array) -> Array:
        if cells := self.cells(terms):
            return cells.scores(coefficients)[None]
        result, pieces = np.zeros((self.width, self.rows)), algebra.split(terms, coefficients)
        for rows, at in self.chunks():
            algebra.add_up(terms, pieces, at, result[:, rows])
        return result

    def _outputs(self, scores: Array, rows: slice = slice(None)) -> tuple[Array, Array]:
        """The outputs and targets, in Fortran's order, where NumPy sums few outputs far faster."""
        outputs = (self.directions.matrix @ scores[:, rows]).T + self.start
        outputs += self.sample.offset[rows]
        return outputs, self._targets[rows]

    def losses(self, scores: Array) -> Array:
        """One person's loss in each row, without weights."""
        with np.errstate(over="ignore", invalid="ignore"):  # a rash step is then refused
            return self.family.loss(*self._outputs(scores))

    def loss(self, scores: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(self.sample.row_weights @ self.losses(scores))

    def slopes(self, scores: Array) -> Array:
        """The slopes of one person's loss, without weights."""
        return self.directions.matrix.T @ self.family.gradient(*self._outputs(scores)).T

    def information(self, scores: Array, rows: slice) -> Array:
        """(directions, directions, rows): one person's information, without weights."""
        found = self.family.information(*self._outputs(scores, rows), self.directions.matrix)
        return np.ascontiguousarray(np.moveaxis(found, 0, -1))

    def curvatures(self, scores: Array) -> Array:
        """The information's diagonal."""
        chunks = [slice(None)] if self.width == 1 else [rows for rows, _ in self.chunks()]
        pieces = (np.diagonal(self.information(scores, rows)).T for rows in chunks)
        return np.maximum(np.hstack(list(pieces)), 1e-300)

    def gradient(self, terms: Sequence[Term], slopes: Array) -> Array:
        slopes = slopes * self.sample.row_weights
        if cells := self.cells(terms):
            return cells.sums(slopes[0])
        return np.asarray(
            sum(algebra.pull_back(terms, slopes[:, r], at) for r, at in self.chunks())
        )

    def features(self, terms: Sequence[Term], rows: slice, at: Lookup) -> Array:
        """(coefficients, rows): the design matrix of these terms."""
        return algebra.features(terms, at, np.ones((1, self.values[:, rows].shape[1])))

    def sums(self, terms: Sequence[Term], weights: Array, powers: Sequence[int]) -> Array:
        """(n, coefficients): sums of the features' powers, with (n, directions, rows) weights."""
        if cells := self.cells(terms):
            return np.array([*map(cells.sums, weights[:, 0], powers)])
        direction, result = algebra.directions_of(terms), 0 * np.array(powers, float)[:, None]
        for rows, at in self.chunks():
            features = self.features(terms, rows, at)
            result = result + [
                np.einsum("pn" + ",pn" * power + "->p", own[direction, rows], *[features] * power)
                for own, power in zip(weights, powers, strict=True)
            ]
        return result

    def moved(self, terms: Sequence[Term], steps: Array) -> Iterator[tuple[slice, Array]]:
        """Some rows, and what (coefficients, n) steps do to their scores: (directions, rows, n)."""
        if cells := self.cells(terms):
            yield from ((rows, found[None]) for rows, found in cells.moved(steps))
            return
        owned = algebra.directions_of(terms) == np.arange(self.width)[:, None]
        for rows, at in self.chunks():
            features = self.features(terms, rows, at)
            yield rows, np.array([features[own].T @ steps[own] for own in owned])

    def gram(self, terms: Sequence[Term], scores: Array, known: Array | None = None) -> Array:
        """The information about the coefficients. `known` is its upper left corner."""
        if cells := self.cells(terms):
            return cells.gram(self.curvatures(scores)[0] * self.sample.row_weights)
        direction = algebra.directions_of(terms)
        size, old = len(direction), 0 if known is None else len(known)
        result = np.zeros((size, size))
        # Runs of coefficients that share a direction, and are all known or all new.
        key = direction + self.width * (np.arange(size) >= old)
        order = np.argsort(key, kind="stable")
        keys, starts = np.unique(key[order], return_index=True)
        runs = list(zip(keys, map(slice, starts, [*starts[1:], size]), strict=True))
        for rows, at in self.chunks():
            weights = self.information(scores, rows) * self.sample.row_weights[rows]
            features = self.features(terms, rows, at)
            features = features[order] if self.width > 1 else features
            for (a, first), (b, second) in itertools.combinations_with_replacement(runs, 2):
                own = weights[a % self.width, b % self.width]
                if a == b >= self.width:
                    scaled = features[first] * np.sqrt(np.maximum(own, 0))
                    result[first, first] += scaled @ scaled.T / 2
                elif b >= self.width and own.any():
                    result[first, second] += features[first] @ (features[second] * own).T
        back = np.argsort(order)
        result = (result + result.T)[np.ix_(back, back)]
        result[:old, :old] = 0 if known is None else known
        return result
