"""The terms over one set of columns, as a grid of weights between which they are straight."""

import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from cen._additive.bases import Basis, Column
from cen._additive.model import Additive
from cen._additive.terms import Term
from cen._rounding import MIN_ROWS
from cen._table.coders import Categorical, Numeric
from cen._types import Array
from cen.estimators._fitting.fitted import Fitted

BEYOND, MISSING, OTHER = "(per unit beyond)", "(missing)", "(other)"
_FEW_KNOTS, _DRAWN_KNOTS = 8, 20


class Node(NamedTuple):
    """A number, a level, or a mark: one of the three above, or a code's."""

    value: float = math.nan
    level: str | None = None
    mark: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class NumberAxis:
    """A number's axis: some numbers, a slope beyond them unless straight, codes and missing."""

    column: Column
    coder: Numeric
    numbers: Array
    is_straight: bool

    @classmethod
    def of(cls, column: Column, coder: Numeric, knots: Array) -> "NumberAxis":
        low, high = coder.usual
        # Taking the mean away and adding it again has blurred the last digits.
        numbers = [
            round(float(one), 13 - int(np.log10(max(abs(one), abs(coder.mean), 1e-200))))
            for one in (low, high if high > low else low + max(1, abs(low)), *knots)
        ]
        return cls(column, coder, np.unique(numbers) + 0.0, not len(knots))

    @property
    def nodes(self) -> list[Node]:
        codes = (f"(exactly {self.coder.show(code)})" for code in self.coder.codes)
        marks = [*([] if self.is_straight else [BEYOND]), *codes, MISSING]
        return [*map(Node, self.numbers.tolist()), *(Node(mark=mark) for mark in marks)]

    @property
    def free(self) -> Array:
        """The nodes whose weights do not follow from the others'."""
        return np.arange(len(self.nodes) - (None not in self.coder.flags))

    def freeing(self, nodes: Array) -> tuple[Numeric, Array]:
        """A coder with room for those too, and the matrix from its encoded values to the old."""
        flags, width = self.coder.flags | {None: 0.0}, len(self.coder.names)
        return dataclasses.replace(self.coder, flags=flags), np.eye(width, width + 1)

    def read(self, basis: Basis, is_change: bool = False) -> Array:
        """(functions, nodes): a basis's values; with `is_change`, less the average row's."""
        points = np.concatenate([self.numbers, self.coder.codes, [np.nan]])
        values = basis.at_own(self.coder.attributes(points).T)
        values = values - basis.at_average[:, None] if is_change else values
        if self.is_straight:
            return values
        return np.insert(values, len(self.numbers), basis.linear[:, 0], axis=1)

    def basis(self) -> Basis:
        """A basis with a function for each free node, which is 1 there and 0 at the others."""
        knots, flags = self.numbers - self.coder.mean, self.coder.flags
        slopes = np.diff(np.eye(len(knots))) / np.diff(knots)
        if self.is_straight:
            linear, bends, at_mean = slopes[:, 0], slopes[:, :0], [1, 0] - knots[0] * slopes[:, 0]
        else:
            linear, bends = (
                np.eye(len(knots) + 1)[-1],
                np.vstack([slopes, -np.ones(len(knots) - 1)]),
            )
            hats = [np.interp(0, knots, one) for one in np.eye(len(knots))]
            at_mean = np.append(hats, -np.clip(0, knots[0], knots[-1]))
        shares = np.array(list(flags.values()))
        order = np.argsort([flag is None for flag in flags], kind="stable")  # that of the nodes
        linear = np.vstack(
            [np.column_stack([linear, *[-at_mean] * len(flags)]), np.eye(1 + len(flags))[1 + order]]
        )
        bends = np.pad(bends, ((0, len(flags)), (0, 0)))
        at_mean = np.append(at_mean * (1 - shares.sum()), shares[order])
        knots = knots[:0] if self.is_straight else knots
        return Basis(self.column, at_mean, linear, knots, bends, np.zeros_like(linear))

    def typical(self) -> tuple[Array, Array]:
        """Maps from the nodes' weights and rows to those of points that stand for the data."""
        if not self.is_straight:
            return (np.delete(np.eye(len(self.nodes)), len(self.numbers), axis=1),) * 2
        steps = (self.coder.mean + self.coder.scale * np.array([-1, 1]) - self.numbers[0]) / np.ptp(
            self.numbers
        )
        marks = np.eye(len(self.nodes) - 2)
        return linalg.block_diag([1 - steps, steps], marks), linalg.block_diag(
            np.full((2, 2), 0.5), marks
        )

    def nearest(self, values: Array) -> Array:
        places = np.searchsorted((self.numbers[1:] + self.numbers[:-1]) / 2, values)
        for node, code in enumerate(self.coder.codes, len(self.nodes) - 1 - len(self.coder.codes)):
            places[values == code] = node
        return np.where(np.isnan(values), len(self.nodes) - 1, places)


@dataclasses.dataclass(frozen=True, eq=False)
class LevelAxis:
    """A text column's axis: the levels in the order of their slots, and then any other level."""

    column: Column
    coder: Categorical

    @property
    def nodes(self) -> list[Node]:
        own = (Node(mark=MISSING) if one is None else Node(level=one) for one in self.coder.slots)
        return [*own, Node(mark=OTHER)]

    @property
    def _slots(self) -> Array:
        """Each node's slot, or -1 for the average."""
        other = self.coder.other
        return np.array([*self.coder.slots.values(), -1 if other is None else other])

    @property
    def free(self) -> Array:
        slots, first = np.unique(self._slots, return_index=True)
        return first[slots >= 0]

    def freeing(self, nodes: Array) -> tuple[Categorical, Array]:
        coder, slots, width = self.coder, self._slots, len(self.coder.names)
        matrix = np.c_[np.eye(width), coder.shares][:, [*range(width), *slots[nodes]]]
        slots[nodes] = width + np.arange(len(nodes))
        labels = np.array([node.mark or node.level for node in self.nodes], object)[nodes]
        coder = dataclasses.replace(
            coder,
            slots=dict(zip(coder.slots, slots.tolist(), strict=False)),
            names=coder.names + [f"{coder.name} = {label}" for label in labels],
            shares=np.pad(coder.shares, (0, len(nodes))),
            other=None if slots[-1] < 0 else int(slots[-1]),
        )
        return coder, matrix

    def read(self, basis: Basis, is_change: bool = False) -> Array:
        changes = basis.linear - (basis.linear @ self.coder.shares)[:, None]
        changes = np.pad(changes, ((0, 0), (0, 1)))[:, self._slots]
        return changes if is_change else changes + basis.at_average[:, None]

    def basis(self) -> Basis:
        linear, none = np.eye(len(self.coder.shares)), np.zeros(0)
        return Basis(self.column, self.coder.shares, linear, none, linear[:, :0], 0 * linear)

    def typical(self) -> tuple[Array, Array]:
        return (np.eye(len(self.nodes)),) * 2

    def nearest(self, values: Array) -> Array:
        places = {level: place for place, level in enumerate(self.coder.slots)}
        own, levels = pd.factorize(values)
        return np.array([places.get(level, len(places)) for level in (*levels, None)])[own]


Axis = NumberAxis | LevelAxis


def axis_of(fitted: Fitted, column: Column, terms: Iterable[Term], most: int = 0) -> Axis:
    """A column's axis. One of few knots gains up to `most` numbers, to show where rows lie."""
    coder = fitted.columns.coders[fitted.columns.label_of(column.name)]
    if isinstance(coder, Categorical):
        return LevelAxis(column, coder)
    knots = np.concatenate([b.knots for t in terms for b in t.bases if b.column is column])
    more = knots[:0]
    if most and len(knots) < _FEW_KNOTS:
        more = coder.knots[:: 1 + len(coder.knots) // most]
    return NumberAxis.of(column, coder, np.append(knots + coder.mean, more))


def along_axes(values: Array, matrices: Iterable[Array]) -> Array:
    """Multiplies each axis after the first by its own (old, new) matrix."""
    for matrix in matrices:
        values = np.tensordot(values, matrix, (1, 0))
    return values


def on_axes(model: Additive, number: int, read: Callable[[Basis], Array]) -> Array:
    """A term's values, as (outputs, what `read` gives for each column, in the table's order)."""
    term = model.terms[number]
    values = along_axes(model.pieces[number], map(read, term.bases))
    values = np.tensordot(model.directions[:, term.directions], values, 1)
    return values.transpose(0, *1 + np.argsort([basis.column.start for basis in term.bases]))


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    name: str
    model: Additive
    members: list[int]  # the positions of its terms, with those that only widen the intervals
    axes: list[Axis]
    tie: Array  # (its own outputs, the model's), of ones and zeros
    outputs: Sequence[str]

    @property
    def key(self) -> str:
        """What its counts of rows are stored under, if it is finer than in `terms()`."""
        return f"{self.name}\n{self.shape[1:]}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.tie), *(len(axis.nodes) for axis in self.axes))

    def read(self, basis: Basis) -> Array:
        return next(axis for axis in self.axes if axis.column is basis.column).read(basis)

    @functools.cached_property
    def weights(self) -> Array:
        total = sum(on_axes(self.model, number, self.read) for number in self.members)
        return np.asarray(total if self.axes else total + self.model.start)[self.tie.argmax(axis=1)]

    def margins(self, level: float) -> Array:
        """(2, *shape): how far the interval extends down and up."""
        features = {}
        for number in self.members:
            term = self.model.terms[number]
            values: Array = np.ones((1, 1))
            for basis in term.bases:
                values = np.kron(values, self.read(basis))
            values = values.reshape(-1, *(self.read(basis).shape[1] for basis in term.bases))
            order = 1 + np.argsort([basis.column.start for basis in term.bases])
            features[number] = values.transpose(0, *order).reshape(len(values), -1)
        each = (self.model.contrasts(features, output) for output in self.tie.argmax(axis=1))
        margins = [self.model.estimate(*one).margins(level) for one in each]
        return np.stack(margins, axis=1).reshape(2, *self.shape)


def is_timed(fitted: Fitted, term: Term) -> bool:
    """Whether it differs between outputs that otherwise move together, as a cause's intervals."""
    assert fitted.additive is not None
    tie, loads = fitted.outcome.family.tie(fitted.outputs), fitted.additive.directions
    return any(np.ptp(loads[own > 0][:, term.directions], axis=0).any() for own in tie)


def output_names(fitted: Fitted) -> tuple[str, ...]:
    return fitted.outcome.family.wording.name_outputs(fitted.outputs, fitted.outcome.names)[0]


def grids(fitted: Fitted, to_draw: bool = False) -> list[Grid]:
    """The intercept's comes first. A lone column's axis is fine, and to draw, every axis is."""
    model, family, names = fitted.additive, fitted.outcome.family, output_names(fitted)
    assert model is not None
    groups: dict[tuple[frozenset[Column], bool], list[int]] = {}
    for number, term in enumerate(model.terms):
        key = term.columns, bool(term.bases) and is_timed(fitted, term)
        groups.setdefault(key, []).append(number)
    result: dict[str, Grid] = {}
    in_use = set(model.in_use)
    for (columns, has_time), members in groups.items():
        terms = [model.terms[n] for n in members]
        terms = [t for t in terms if t in in_use or (t.is_global and not has_time)]
        if not terms:
            continue
        ordered, is_alone = sorted(columns, key=lambda c: c.start), len(columns) + has_time == 1
        most = sys.maxsize if is_alone else _DRAWN_KNOTS * to_draw
        axes = [axis_of(fitted, column, terms, most) for column in ordered]
        name = " and ".join([axis.column.name for axis in axes] + ["time"] * has_time)
        name = name or "intercept"
        while name in result:  # a column may be called "a and b"
            name += " (again)"
        tie, outputs = np.eye(len(names)), names
        if axes and not has_time:
            tie, outputs = family.tie(len(names)), tuple(family.causes()) or names
        result[name] = Grid(name, model, members, axes, tie, outputs)
    return list(result.values())


def count_rows(fitted: Fitted, columns: dict[Any, Array], counts: Array) -> dict[str, Array]:
    """Counts the people nearest to each point of each grid. A count under five becomes 0 or 5."""
    values = {coder.name: columns[label] for label, coder in fitted.columns.coders.items()}
    result = {}
    listed = {grid.key: grid.name for grid in grids(fitted)}
    for grid in {grid.key: grid for grid in (*grids(fitted), *grids(fitted, True))}.values():
        cells = np.zeros(len(counts), int)
        for axis in grid.axes:
            cells = cells * len(axis.nodes) + axis.nearest(values[axis.column.name])
        sizes = np.bincount(cells, counts, math.prod(grid.shape[1:]))
        sizes = np.where(sizes < MIN_ROWS, MIN_ROWS * (sizes > MIN_ROWS / 2), sizes)
        result[listed.get(grid.key, grid.key)] = sizes
    return result
