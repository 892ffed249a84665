"""A glass box in pieces that each belong to known columns, to compute it outside Python."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from cen._additive.bases import Basis, Column
from cen._types import Array
from cen.estimators._export import grid
from cen.estimators._export.grid import Axis
from cen.estimators._fitting.fitted import Fitted


class Component(NamedTuple):
    """A grid that is zero wherever one of its columns is at its average."""

    axes: list[Axis]
    owners: tuple[str, ...]  # the columns that share it equally; with none, it is bias
    has_time: bool
    values: Array  # (outputs, each axis's nodes)


def components(fitted: Fitted) -> list[Component]:
    """Pieces that add up to the scores, and by owner to `cen._additive.sharing`'s contributions."""
    model = fitted.additive
    assert model is not None
    holders: dict[tuple[tuple[Column, ...], bool], list[int]] = {((), True): []}
    for number, term in enumerate(model.terms):
        columns = sorted(term.columns, key=lambda column: column.start)
        for size in range(len(columns) + 1 if model.pieces[number].any() else 0):
            for subset in itertools.combinations(columns, size):
                if all(b.at_average.any() for b in term.bases if b.column not in subset):
                    key = subset, not subset or grid.is_timed(fitted, term)
                    holders.setdefault(key, []).append(number)
    result = []
    for (subset, has_time), numbers in holders.items():
        terms = [model.terms[number] for number in numbers]
        axes = {column: grid.axis_of(fitted, column, terms) for column in subset}
        values = np.zeros((fitted.outputs, *(len(axis.nodes) for axis in axes.values())))
        for number in numbers:
            own = grid.on_axes(model, number, functools.partial(_read, axes))
            values += own.reshape(values.shape)
        most = max((column.priority for column in subset), default=0)
        owners = tuple(column.name for column in subset if column.priority == most > 0)
        values += 0 if subset else model.start
        result.append(Component(list(axes.values()), owners, has_time, values))
    return result


def _read(axes: dict[Column, Axis], basis: Basis) -> Array:
    axis = axes.get(basis.column)
    return basis.at_average[:, None] if axis is None else axis.read(basis, True)


def as_plain(component: Component) -> dict[str, Any]:
    """A component for a page. An axis's nodes are its numbers, then its levels; a mark is None."""
    axes = [
        {
            "column": axis.column.name,
            "numbers": [node.value for node in axis.nodes if not np.isnan(node.value)],
            "levels": [node.level for node in axis.nodes if np.isnan(node.value)],
            "codes": axis.coder.codes if isinstance(axis, grid.NumberAxis) else [],
        }
        for axis in component.axes
    ]
    return {"axes": axes, "owners": component.owners, "values": component.values}
