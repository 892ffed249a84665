"""Turns an additive model into each row's weights and bias, in NumPy or in Keras.

A term goes to those of its columns that have the highest priority, as their Shapley values against
the average row. What is left with those columns at their averages goes to the next, and last to
the bias. So a contribution is zero at the column's average, and can be stated as a weight.
"""

import functools
from collections.abc import Iterator

import numpy as np

from cen._additive.bases import Basis, Column, constant, product
from cen._additive.model import Additive
from cen._additive.terms import Term, contract, outer
from cen._families.arrays import ops_for
from cen._linear.traits import SHARED
from cen._types import Array, Tensor

# A Shapley value is a mean along the straight path, which these two points give exactly.
_PATH = 0.5 + np.array([-1, 1]) / 12**0.5


def shares_of(model: Additive, column: Column) -> Iterator[tuple[int, int]]:
    """The terms that add to a column's weight, each with the place of that column's basis."""
    for number, term in enumerate(model.terms):
        for place, basis in enumerate(term.bases):
            if basis.column is column and all(
                other.at_average.any()
                for other in term.bases
                if other.column.priority > column.priority
            ):
                yield number, place


def source_name(term: Term, place: int) -> str:
    """What a term makes the weight depend on."""
    own = term.bases[place]
    others = [
        b.column for b in term.bases if b is not own and b.column.priority <= own.column.priority
    ]
    names = [one.name for one in sorted(others, key=lambda one: one.start)]
    return " and ".join(names) or (SHARED if own.is_linear else own.column.name)


class Layout:
    """The model as `codes @ atoms`.

    There is a code for each direction of each weight that varies, then the bias's, and last a 1.
    """

    def __init__(self, model: Additive) -> None:
        self.model = model
        varying = [term for term in model.in_use if not term.is_global]
        self.used = sorted({one for term in varying for one in term.directions})
        self._varying = [number for number, term in enumerate(model.terms) if term in varying]
        self.shares = {}
        for column in model.attributes:
            if shares := [one for one in shares_of(model, column) if one[0] in self._varying]:
                self.shares[column] = shares

    @functools.cached_property
    def atoms(self) -> Array:
        """(codes, attributes + 1, outputs): the atoms, with the bias last."""
        model = self.model
        widths = [column.stop - column.start for column in model.attributes]
        first = dict(zip(model.attributes, np.cumsum([0, *widths]), strict=False))
        places = [first[c] + i for c in self.shares for i in range(c.stop - c.start)]
        places.append(sum(widths))
        atoms = np.zeros((len(places) * len(self.used) + 1, sum(widths) + 1, len(model.start)))
        atoms[np.arange(len(atoms) - 1), np.repeat(places, len(self.used))] = np.tile(
            model.directions[:, self.used].T, (len(places), 1)
        )
        atoms[-1, -1] = model.start
        for term, own in zip(model.terms, model.pieces, strict=True):
            if term.is_global:
                scores = model.directions[:, term.directions] @ own
                if term.bases:
                    (basis,) = term.bases
                    start = first[basis.column]
                    atoms[-1, start : start + basis.linear.shape[1]] += (scores @ basis.linear).T
                    atoms[-1, -1] += scores @ basis.at_average  # zero, unless it was edited
                else:
                    atoms[-1, -1] += scores
        return atoms

    def codes(self, values: Tensor) -> Tensor:
        """(rows, codes): the codes of (rows, encoded values)."""
        ops, model = ops_for(values), self.model
        rows = Rows(model, ops.transpose(values))
        codes = []
        for column, shares in self.shares.items():
            weights = sum(self._spread(n, rows.weights(n, place)) for n, place in shares)
            size = (column.stop - column.start) * len(self.used)
            codes.append(ops.reshape(weights, (size, -1)))
        if self.used:
            codes.append(sum(self._spread(n, rows.bias(n)) for n in self._varying))
        return ops.transpose(ops.concatenate([*codes, rows.ones], axis=0))

    def _spread(self, number: int, values: Tensor) -> Tensor:
        """Maps a term's directions to all that are used, on the axis before the rows."""
        if list(own := self.model.terms[number].directions) == self.used:
            return values
        return product(np.equal.outer(self.used, own).astype(float), values)


class Rows:
    """Some rows' (encoded values, rows), and what each term does for them."""

    def __init__(self, model: Additive, values: Tensor) -> None:
        ops = ops_for(values)  # a table of texts alone has no values to take a first line of
        self.model, self.values, self.ones = (
            model,
            values,
            ops.ones_like(ops.sum(values[:1], 0))[None],
        )
        self._changes: dict[Basis, Tensor] = {}

    def _along(self, basis: Basis, share: float) -> Tensor:
        """A basis's values, this share of the way from the average row's to each row's."""
        if not share:
            return constant(basis.at_average[:, None], self.ones) * self.ones
        if basis not in self._changes:
            self._changes[basis] = basis.change(self.values)
        return constant(basis.at_average[:, None], self.ones) + float(share) * self._changes[basis]

    def _partners(self, term: Term, place: int) -> list[list[Tensor]]:
        """The term's other factors, in each of the states that its owner's share averages over."""
        priority, others = (
            term.bases[place].column.priority,
            term.bases[:place] + term.bases[place + 1 :],
        )
        if not others:
            return [[]]
        path = _PATH if any(one.column.priority == priority for one in others) else [0.0]
        priorities = np.array([basis.column.priority for basis in others])
        shares = (np.where(priorities == priority, point, priorities < priority) for point in path)
        return [list(map(self._along, others, one)) for one in shares]

    def bias(self, number: int) -> Tensor:
        """(directions, rows): what a term adds to the bias."""
        factors = [self._along(b, not b.column.priority) for b in self.model.terms[number].bases]
        return contract(self.model.pieces[number], factors, self.ones)

    def weights(self, number: int, place: int) -> Tensor:
        """(the column's encoded values, directions, rows): what a term adds to its weights."""
        ops, term = ops_for(self.ones), self.model.terms[number]
        basis, states = term.bases[place], self._partners(term, place)
        moved = np.rollaxis(self.model.pieces[number], place + 1) / len(states)
        flat = moved.reshape(len(basis) * term.shape[0], -1)
        partial = sum(contract(flat, state, self.ones) for state in states)
        width = basis.linear.shape[1]
        weights = product(basis.linear.T, ops.reshape(partial, (len(basis), -1)))
        weights = ops.reshape(weights, (width, term.shape[0], -1))
        if basis.is_linear:
            return weights
        partial = ops.reshape(partial, (len(basis), term.shape[0], -1))
        slope = ops.sum(partial * basis.secant(self.values)[:, None], axis=0)
        return weights + constant(np.eye(width)[0, :, None, None], slope) * slope

    def features(self, number: int, place: int, is_contribution: bool = False) -> Array:
        """(features, rows) of the contribution, or of the weight: a slope, or a level's effect."""
        term = self.model.terms[number]
        basis, states = term.bases[place], self._partners(term, place)
        own = basis.linear[:, :1] * self.ones
        if is_contribution or not basis.column.is_numeric:
            own = basis.change(self.values)
        elif not basis.is_linear:
            own = own + basis.secant(self.values)
        products = (outer([*one[:place], own, *one[place:]], self.ones) for one in states)
        return np.mean(list(products), axis=0)
