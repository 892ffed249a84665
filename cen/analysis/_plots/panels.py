"""A table of terms as what can be drawn: for each term, a grid over one or two sides."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cen._table import dates
from cen._types import Array

MAX_LEVELS, _MAX_CURVES, _TAIL = 16, 4, 0.02


class Side(NamedTuple):
    """One of a term's columns."""

    name: str
    numbers: Array  # they come first among its points
    levels: list[str]
    is_date: bool = False  # the numbers are years

    def show(self, numbers: Array) -> list[str]:
        if self.is_date:
            return [text[:10] for text in dates.to_texts(numbers)]
        return [f"{one:,.0f}" if 1e3 <= abs(one) < 1e12 else f"{one:.4g}" for one in numbers]

    @property
    def labels(self) -> list[str]:
        return [*self.show(self.numbers), *self.levels]

    @property
    def positions(self) -> Array:
        """Codes and a missing number stand to the right of the others."""
        if not len(self.numbers):
            return np.arange(len(self.levels), dtype=float)
        steps = 0.25 * np.ptp(self.numbers) * np.arange(1, len(self.levels) + 1)
        return np.append(self.numbers, self.numbers[-1] + steps)

    @property
    def joined(self) -> int:
        """How many of its points lie on a curve."""
        return 0 if self.numbers.tolist() == [0, 1] else len(self.numbers)


class Panel(NamedTuple):
    title: str
    columns: list[str]
    sides: list[Side]  # the one with fewer points first
    grid: Array  # (weight, lower, upper and rows; curves or rows of a map; points)
    is_map: bool


def _plain(text: str) -> str:
    return text.removeprefix("'")


def _views(table: pd.DataFrame) -> dict[str, str]:
    """The name that a user chooses each output by. A cause stands for its intervals too."""
    intervals = table.attrs["intervals"]
    return {o: intervals[o][0] if o in intervals else _plain(o) for o in table["output"].unique()}


def outputs(table: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(_views(table).values()))


def panels(table: pd.DataFrame, output: str) -> list[Panel]:
    """The panels of the terms that act on this output, or were edited."""
    own = [one for one, view in _views(table).items() if view == output]
    table = table[table["output"].isin(own) & (table["term"] != "intercept")]
    least = 1e-12 * table["weight"].abs().max()
    return [
        _panel(_plain(name) + (" (edited)" if lines["is_edited"].any() else ""), lines)
        for name, lines in table.groupby("term", sort=False)
        if lines["weight"].abs().max() > least or lines["is_edited"].any()
    ]


def _panel(title: str, lines: pd.DataFrame) -> Panel:
    suffixes = [
        s for s in ("", "_2", "_3") if f"column{s}" in lines and lines[f"column{s}"].notna().all()
    ]
    columns = [_plain(lines[f"column{suffix}"].iloc[0]) for suffix in suffixes]
    sides, grid = _as_grid(lines, dict(zip(suffixes, columns, strict=True)))
    is_map = len(sides) > 2 or (len(sides) == 2 and len(sides[0].labels) > _MAX_CURVES)
    if len(sides) == 3:
        third, *sides = sides
        last = (len(third.numbers) or len(third.levels)) - 1
        title += f"\n{third.name}: {third.labels[last]} against {third.labels[0]}"
        grid = np.array([*grid[:3, last] - grid[:3, 0], grid[3].sum(axis=0)])
    grid = grid.reshape(4, -1, grid.shape[-1])
    if not is_map:
        sides[-1], grid = _bulk(sides[-1], grid)
    return Panel(title, columns, sides, grid, is_map)


def _bulk(side: Side, grid: Array) -> tuple[Side, Array]:
    """Leaves out far ends with few rows, which would squeeze all others into a corner."""
    rows = grid[3].sum(axis=0)[: len(side.numbers)]
    if len(rows) < 3 or not rows.any():
        return side, grid
    low, high = side.numbers[np.searchsorted(rows.cumsum() / rows.sum(), [_TAIL, 1 - _TAIL])]
    if not 0 < 2 * (high - low) < np.ptp(side.numbers):
        return side, grid
    is_kept = np.abs(side.numbers - (low + high) / 2) <= 0.7 * (high - low)
    name = f"{side.name} (without the farthest {max(rows[~is_kept].sum() / rows.sum(), 1e-3):.1%})"
    shown = grid[..., np.append(is_kept, np.ones(len(side.levels), bool))]
    return side._replace(name=name, numbers=side.numbers[is_kept]), shown


def _as_grid(lines: pd.DataFrame, names: dict[str, str]) -> tuple[list[Side], Array]:
    """A term's sides and grid, less marks that next to no training row has, such as `(other)`."""
    for suffix in names:
        level = lines[f"level{suffix}"]
        rows = lines["rows"].groupby(level).sum(min_count=1)
        is_mark = rows.index.isin(["(per unit beyond)", "(other)", "(missing)"])
        rows = rows.fillna(0) + ~is_mark
        lines = lines[level.isna() | level.isin(rows[rows > 0].nlargest(MAX_LEVELS).index)]
        names[suffix] += f" (the {MAX_LEVELS} commonest)" if (rows > 0).sum() > MAX_LEVELS else ""
    sides, codes = [], []
    for suffix, name in names.items():
        numbers, levels = lines[f"value{suffix}"], lines[f"level{suffix}"]
        codes.append(pd.factorize(levels.astype(object).where(levels.notna(), numbers))[0])
        is_date = f"date{suffix}" in lines and lines[f"date{suffix}"].notna().any()
        texts = list(map(_plain, levels.dropna().unique()))
        sides.append(Side(name, numbers.dropna().unique(), texts, bool(is_date)))
    if lines["output"].nunique() > 1:
        places, intervals = pd.factorize(lines["output"])
        codes.append(places)
        sides.append(Side("time", np.zeros(0), [lines.attrs["intervals"][o][1] for o in intervals]))
    order = np.argsort([len(side.labels) for side in sides], kind="stable")
    grid = np.zeros((4, *(len(sides[i].labels) for i in order)))
    grid[:, *(codes[i] for i in order)] = lines[["weight", "lower", "upper", "rows"]].to_numpy().T
    return [sides[i] for i in order], np.concatenate([grid[:3], np.nan_to_num(grid[3:])])
