"""Reads an edited table of terms, and builds the model that it describes."""

import dataclasses
import numbers
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks
from cen._additive.model import Additive
from cen._additive.terms import Term
from cen._table import spelling
from cen._types import Array
from cen.estimators._export.grid import BEYOND, Axis, Grid, NumberAxis, grids
from cen.estimators._export.table import SUFFIXES, as_text, level_of
from cen.estimators._fitting.fitted import Fitted

_HEADERS = ("term", "output", "weight", *(one + s for s in SUFFIXES for one in ("value", "level")))


def with_terms(fitted: Fitted, table: pd.DataFrame) -> Fitted:
    known = grids(fitted)
    lines = _read(table, max(len(grid.axes) for grid in known))
    owners = _find(lines["term"], [as_text(grid.name) for grid in known], "a term of this model")
    if 0 not in owners:
        raise ValueError(
            f"The table lacks the term {known[0].name!r}, which `terms()` writes last. Was the "
            "file cut short? To remove the intercept, set its weight to 0."
        )
    edits = {}
    for number in np.unique(owners):
        grid = _with_points(known[number], own := lines[owners == number])
        if (weights := _weights(grid, own)) is not None:
            edits[number] = grid, weights
    untouched = [one for n, one in enumerate(known) if n in owners and n not in edits]
    rows = dict(fitted.rows)
    changes: dict[Grid, Array | None] = {}
    for number, grid in enumerate(known):
        if number in edits:
            _refuse_partial_flattening(*edits[number], untouched)
            fitted = _with_room(fitted, *edits[number])
        if number not in owners or edits.get(number, [grid])[0].shape != grid.shape:
            rows = {k: v for k, v in rows.items() if grid.name not in (k, k.rpartition("\n")[0])}
    for number, grid in enumerate(grids(fitted)):
        if number not in owners:
            changes[grid] = None
        elif number in edits:
            changes[_current(fitted, edits[number][0])] = edits[number][1]
    return fitted.replace(additive=_edited(grid.model, changes), rows=rows)


def _read(table: pd.DataFrame, depth: int) -> pd.DataFrame:
    """The lines that are not empty, indexed as a spreadsheet numbers them."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            "Pass the table from `terms()` as a DataFrame, such as `pd.read_csv(path)`. "
            f"Received a {type(table).__name__}"
        )
    headers = [spelling.fold(str(one)) for one in table.columns]
    needed = _HEADERS[: 3 + 2 * depth]
    if wrong := [one for one in needed if headers.count(one) != 1]:
        raise ValueError(
            f"Line 1 must name each of the columns {_checks.listing(wrong)} once. It has "
            f"{_checks.listing(table.columns, 16)}. If those are not the file's columns, read it "
            "with the right `sep=` or `skiprows=`."
        )
    table = table.set_axis(headers, axis=1)[list(needed)].set_axis(range(2, len(table) + 2))
    return table.astype(object).map(_tidy).dropna(how="all")


def _tidy(cell: object) -> Any:
    return (cell.strip() or None) if isinstance(cell, str) else cell


def _texts(cells: pd.Series) -> list[str | None]:
    return [None if pd.isna(cell) else spelling.as_text(cell) for cell in cells]


def _find(cells: pd.Series, options: list[Any], what: str) -> Array:
    """Each cell's position. Some spreadsheets swallow the apostrophe that marks a text."""
    places = {one[1:]: i for i, one in enumerate(options) if one and one[0] == "'"}
    places |= {one: i for i, one in enumerate(options) if one}
    found = np.array([places.get(text, -1) for text in _texts(cells)], int)
    listed = _checks.listing(one for one in options if one)
    _require(found >= 0, cells, f"must be {what}: {listed}")
    return found


def _require(is_right: Array, cells: pd.Series, rule: str) -> None:
    if not np.all(is_right):
        line, cell = next(iter(cells[~np.asarray(is_right)].items()))
        found = "empty" if pd.isna(cell) else _checks.listing([cell])
        raise ValueError(f"On line {line}, `{cells.name}` {rule}. It is {found}.")


def _numbers(cells: pd.Series) -> Array:
    is_plain = cells.map(lambda c: isinstance(c, str | numbers.Real) and not isinstance(c, bool))
    values = pd.to_numeric(cells.where(is_plain.astype(bool)), errors="coerce").to_numpy(float)
    rule = "must be a finite number (for decimal commas, read the file with `decimal=','`)"
    _require(np.isfinite(values), cells, rule)
    return values


def _is_same(given: Array, own: Array) -> Array:
    """Whether the numbers are equal, but for the digits that a spreadsheet drops as it saves."""
    return np.abs(given - own) <= np.minimum(1e-8 * np.abs(own).clip(0.1), 1e-5 * np.abs(own))


def _with_points(grid: Grid, lines: pd.DataFrame) -> Grid:
    """The grid, with the numbers that the lines add."""
    axes = list(grid.axes)
    for place, (suffix, axis) in enumerate(zip(SUFFIXES, axes, strict=False)):
        if isinstance(axis, NumberAxis):
            given = _numbers(lines[f"value{suffix}"].dropna())
            nearest = np.searchsorted((axis.numbers[1:] + axis.numbers[:-1]) / 2, given)
            if len(new := given[~_is_same(given, axis.numbers[nearest])]):
                axes[place] = NumberAxis(
                    axis.column, axis.coder, np.union1d(axis.numbers, new), False
                )
    return dataclasses.replace(grid, axes=axes)


def _places(axis: Axis, values: pd.Series, levels: pd.Series) -> Array:
    """Each line's node."""
    nodes, has_value = axis.nodes, values.notna().to_numpy()
    own = np.array([node.value for node in nodes])
    _require(
        ~has_value | levels.isna().to_numpy(), levels, f"must be empty beside a `{values.name}`"
    )
    result, what = np.zeros(len(values), int), f"one of those for {axis.column.name!r}"
    result[~has_value] = _find(levels[~has_value], list(map(level_of, nodes)), what)
    if has_value.any():
        given = _numbers(values[has_value])
        _require(np.isfinite(own[:1]).repeat(len(given)), values[has_value], "must be empty")
        result[has_value] = axis.nearest(given)
    return result


def _weights(grid: Grid, lines: pd.DataFrame) -> Array | None:
    """The term's edited weights, or None if the term is as it was."""
    places = [_find(lines["output"], list(map(as_text, grid.outputs)), "one of the term's")]
    for suffix, axis in zip(SUFFIXES, grid.axes, strict=False):
        places.append(_places(axis, lines[f"value{suffix}"], lines[f"level{suffix}"]))
    cells = pd.Series(np.ravel_multi_index(places, grid.shape), lines.index)
    if (repeats := cells[cells.duplicated()]).size:
        first = cells.index[cells == repeats.iloc[0]][0]
        raise ValueError(f"Line {repeats.index[0]} repeats line {first}. Delete one of them.")
    if len(cells) < grid.weights.size:
        lacking = np.setdiff1d(np.arange(grid.weights.size), cells)[0]
        output, *nodes = np.unravel_index(lacking, grid.shape)
        at = [axis.nodes[node] for axis, node in zip(grid.axes, nodes, strict=True)]
        point = _checks.listing([grid.outputs[output], *(level_of(n) or n.value for n in at)])
        near = (cells - lacking + 0.1).abs().idxmin()
        raise ValueError(
            f"Near line {near}, the term {grid.name!r} lacks its line for {point}. Keep all of a "
            "term's lines, or delete them all."
        )
    order = np.argsort(cells.to_numpy())
    given = _numbers(lines["weight"])[order].reshape(grid.shape)
    # Rounding errors of a weight that should be zero are no edit either.
    noise = 1e-13 * np.abs([given, grid.weights]).max()
    is_kept = _is_same(given, grid.weights) | (np.abs(given - grid.weights) <= noise)
    return None if is_kept.all() else np.where(is_kept, grid.weights, given)


def _refuse_partial_flattening(grid: Grid, weights: Array, untouched: list[Grid]) -> None:
    """Whoever flattens a stretch of a curve wants the score flat there, which other terms undo."""
    if len(grid.axes) != 1 or not isinstance(axis := grid.axes[0], NumberAxis):
        return
    count, is_beyond = len(axis.numbers), [node.mark == BEYOND for node in axis.nodes]
    new, old = (
        np.abs(np.c_[np.diff(one[:, :count]), one[:, is_beyond]]) <= 1e-8 * np.abs(one).max()
        for one in (weights, grid.weights)
    )
    others = [one.name for one in untouched if any(a.column is axis.column for a in one.axes)]
    if others and (new & ~old).any():
        raise ValueError(
            f"The edit makes the term {grid.name!r} flat in places, but the score would still "
            f"change with it there, through {_checks.listing(others)}. Edit or delete that too."
        )


def _current(fitted: Fitted, grid: Grid) -> Grid:
    """The grid with its own points, on this fit's model and coders."""
    own = next(one for one in grids(fitted) if one.name == grid.name)
    pairs = zip(grid.axes, own.axes, strict=True)
    axes = [dataclasses.replace(old, column=new.column, coder=new.coder) for old, new in pairs]  # type: ignore[arg-type]
    return dataclasses.replace(own, axes=axes)


def _with_room(fitted: Fitted, grid: Grid, weights: Array) -> Fitted:
    """The fit, with an encoded value for each node whose weight no longer follows from others'."""
    for place, axis in enumerate(_current(fitted, grid).axes, 1):
        own = np.moveaxis(weights, place, -1).reshape(-1, weights.shape[place])
        implied = own[:, axis.free] @ axis.read(axis.basis())
        is_apart = (np.abs(own - implied) > 1e-7 * np.abs(own).max()).any(axis=0)
        is_apart[axis.free] = False
        if is_apart.any() and fitted.additive is not None:
            coder, matrix = axis.freeing(np.flatnonzero(is_apart))
            fitted = fitted.replace(
                columns=fitted.columns.with_coder(fitted.columns.label_of(coder.name), coder),
                additive=fitted.additive.widened(coder.name, matrix),
            )
    return fitted


def _edited(model: Additive, changes: dict[Grid, Array | None]) -> Additive:
    """Each changed grid's terms make way for one with its weights, which has no posterior."""
    gone = {number for grid in changes if grid.axes for number in grid.members}
    model = model.without(gone)
    for grid, weights in changes.items():
        edited = model.edited | {grid.name: [axis.column.name for axis in grid.axes]}
        model = dataclasses.replace(model, edited=edited)
        if weights is not None and not grid.axes:
            model = dataclasses.replace(model, start=model.start + weights - grid.weights)
        elif weights is not None:
            known = model.directions.shape[1]
            directions = tuple(range(known, known + len(grid.tie)))
            model = dataclasses.replace(model, directions=np.hstack([model.directions, grid.tie.T]))
            free = weights[np.ix_(np.arange(len(weights)), *(axis.free for axis in grid.axes))]
            model = model.with_fixed(Term(tuple(a.basis() for a in grid.axes), directions), free)
    return model
