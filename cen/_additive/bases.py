"""The functions of one column that curves and surfaces are built from."""

import dataclasses
import functools

import numpy as np

from cen._families.arrays import ops_for
from cen._types import Array, Tensor

CONTEXT_ONLY, DISCRETE, CONTINUOUS, NAMED, ATTRIBUTE_ONLY = range(5)


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """One column of a table, whose encoded values are all zero for the average row."""

    name: str
    start: int  # among the encoded values of all columns
    stop: int
    priority: int  # of a term's columns, those with the highest priority share its contribution
    is_numeric: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    """Piecewise-linear functions with mean zero, scaled so that their prior variances are equal."""

    column: Column
    at_average: Array  # (functions,)
    linear: Array  # (functions, encoded values)
    knots: Array  # for the first encoded value; empty if the functions are linear
    bends: Array  # (functions, knots - 1): the slopes between the knots
    trend: Array  # (functions, encoded values): each function's least-squares slopes

    def __len__(self) -> int:
        return len(self.linear)

    @property
    def is_linear(self) -> bool:
        return not len(self.knots)

    def change(self, values: Tensor) -> Tensor:
        """(functions, rows): the distance from `at_average`, for all columns' encoded values."""
        own = values[self.column.start : self.column.stop]
        change = product(self.linear, own)
        return change if self.is_linear else change + product(self.bends, ramps(own[0], self.knots))

    def at(self, values: Array) -> Array:
        return self.at_own(values[self.column.start : self.column.stop])

    def at_own(self, own: Array) -> Array:
        """(functions, rows): the basis's values, from its own column's encoded values."""
        if self.is_linear:
            return self.linear @ own + self.at_average[:, None]
        # Looking the piece up is far cheaper than a product over all pieces.
        levels, slopes = self._pieces
        piece = np.searchsorted(self.knots, own[0])
        result = slopes.take(piece, axis=1)
        result *= own[0]
        result += levels.take(piece, axis=1)
        return result if len(own) == 1 else result + self.linear[:, 1:] @ own[1:]

    @functools.cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """(functions, knots + 1) twice: each straight piece's value at zero, and its slope."""
        bends, anchors = np.pad(self.bends, ((0, 0), (1, 1))), np.append(self.knots[0], self.knots)
        steps = np.pad((self.bends * np.diff(self.knots)).cumsum(axis=1), ((0, 0), (2, 0)))
        first = self.bends @ ramps(self.knots[:1], self.knots) + self.at_average[:, None]
        return first + steps - bends * anchors, bends + self.linear[:, :1]

    def secant(self, values: Tensor) -> Tensor:
        """(functions, rows): the bends' mean slope, from the average to each row's number."""
        ops, number = ops_for(values), values[self.column.start]
        number = ops.where(ops.abs(number) < 1e-20, ops.ones_like(number) * 1e-20, number)
        return product(self.bends, ramps(number, self.knots)) / number


def constant(array: Array, like: Tensor) -> Tensor:
    return ops_for(like).convert_to_tensor(array, dtype=like.dtype)


def product(matrix: Array, values: Tensor) -> Tensor:
    return ops_for(values).matmul(constant(matrix, values), values)


def ramps(number: Tensor, knots: Array) -> Tensor:
    """(knots - 1, rows): how much of the way from zero to each number lies between two knots."""
    ops, low, high = ops_for(number), knots[:-1, None], knots[1:, None]
    inside = ops.minimum(ops.maximum(number, constant(low, number)), constant(high, number))
    return inside - constant(np.clip(0, low, high), number)
