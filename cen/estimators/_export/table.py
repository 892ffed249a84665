"""A glass box as one table, which survives a trip through a spreadsheet."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cen._table import dates
from cen._types import Array
from cen.estimators._export.grid import Grid, Node, along_axes, grids, output_names
from cen.estimators._fitting.fitted import Fitted

SUFFIXES = ("", "_2", "_3")  # of the headers for a term's first, second and third column
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet or pandas would take for a formula, a number, a date, a truth or a gap.
_MISREAD = re.compile(
    r"[-=+@'(#\t\r\uff1d\uff0b\uff0d\uff20].*"
    r"|(?!(0|[1-9]\d{0,8})$)[$€£]?[\d.][\d.,:/% ea+pm-]*"
    rf"|{_MONTH}[ /-]?\d+|\d+[ /-]?{_MONTH}"
    r"|true|false|na|n/a|nan|none|null|<na>|inf|infinity",
    re.IGNORECASE | re.DOTALL,
)


def as_text(text: str) -> str:
    """The text, with an apostrophe in front, if it might not be read back as the same text."""
    return f"'{text}" if _MISREAD.fullmatch(text) else text


def level_of(node: Node) -> str | None:
    return node.mark if node.level is None else as_text(node.level)


def terms(fitted: Fitted, level: float, to_draw: bool = False) -> pd.DataFrame:
    intercept, *others = grids(fitted, to_draw)
    sizes = {grid.name: _size(grid, _rows(fitted, grid)) for grid in grids(fitted)[1:]}
    others.sort(key=lambda grid: -sizes[grid.name])
    # The intercept comes last, so that a file that was cut short is noticed.
    table = pd.concat(
        [_lines(fitted, one, level) for one in (*others, intercept)], ignore_index=True
    )
    places = [name + suffix for suffix in SUFFIXES for name in ("column", "value", "date", "level")]
    figures = ["weight", "lower", "upper", "rows", "is_edited"]
    table = table[["term", "output", *(one for one in places if one in table), *figures]]
    table.attrs = {"level": level, "units": fitted.outcome.family.wording.units}
    names = output_names(fitted)
    table.attrs["intervals"] = {  # the outputs that are one cause's hazard in one interval
        as_text(names[place]): (cause, names[place].removeprefix(f"{cause} in "))
        for cause, shares in fitted.outcome.family.causes().items()
        for place in np.flatnonzero(shares)
    }
    return table


def _rows(fitted: Fitted, grid: Grid) -> Array:
    """The grid's counts of rows, or NaN: older pickles lack some or all of them."""
    found = fitted.rows.get(grid.key, fitted.rows.get(grid.name, ()))
    is_known = np.size(found) == np.prod(grid.shape[1:])
    return np.reshape(found, grid.shape[1:]) if is_known else np.full(grid.shape[1:], np.nan)


def _size(grid: Grid, rows: Array) -> float:
    """Roughly a term's standard deviation over the training rows."""
    of_weights, of_rows = zip(*(axis.typical() for axis in grid.axes), strict=True)
    weights, rows = (
        along_axes(grid.weights, of_weights),
        along_axes(np.nan_to_num(rows[None], nan=1), of_rows),
    )
    flat, shares = weights.reshape(len(weights), -1), (rows.ravel() + 1e-9) / (rows + 1e-9).sum()
    return float(np.mean((flat - (flat @ shares)[:, None]) ** 2 @ shares) ** 0.5)


def _lines(fitted: Fitted, grid: Grid, level: float) -> pd.DataFrame:
    outputs, *places = np.indices(grid.shape).reshape(len(grid.shape), -1)
    table: dict[str, Any] = {"term": as_text(grid.name)}
    table["output"] = np.array(list(map(as_text, grid.outputs)), object)[outputs]
    for suffix, axis, own in zip(SUFFIXES, grid.axes, places, strict=False):
        table[f"column{suffix}"] = as_text(axis.column.name)
        table[f"value{suffix}"] = np.array([node.value for node in axis.nodes])[own]
        if axis.coder.is_date:
            table[f"date{suffix}"] = dates.to_texts(table[f"value{suffix}"])
        table[f"level{suffix}"] = np.array(list(map(level_of, axis.nodes)), object)[own]
    weights, is_edited = grid.weights.ravel(), grid.name in grid.model.edited
    down, up = (np.nan, np.nan) if is_edited else grid.margins(level).reshape(2, -1)
    table |= {"weight": weights, "lower": weights - down, "upper": weights + up}
    table["rows"] = np.broadcast_to(_rows(fitted, grid), grid.shape).ravel()
    return pd.DataFrame(table | {"is_edited": is_edited})
