"""A table of terms as what can be drawn: for each term, a grid over one or two sides."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cen._types import Array

MAX_LEVELS, _MAX_CURVES = 16, 4


class Side(NamedTuple):
    """One of a term's columns."""

    name: str
    numbers: Array  # they come first among its points
    levels: list[str]

    @property
    def labels(self) -> list[str]:
        return [*(f"{one:.4g}" for one in self.numbers), *self.levels]

    @property
    def positions(self) -> Array:
        """A missing number stands to the right of the others."""
        if not len(self.numbers):
            return np.arange(len(self.levels), dtype=float)
        beyond = self.numbers[-1] + 0.25 * np.ptp(self.numbers)
        return np.append(self.numbers, [beyond] * len(self.levels))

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


def outputs(table: pd.DataFrame) -> list[str]:
    """A cause stands for its intervals too."""
    names = list(map(_plain, table.loc[table["term"] != "intercept", "output"].unique()))
    return [one for one in names if not any(one.startswith(f"{other} in ") for other in names)]


def panels(table: pd.DataFrame, output: str) -> list[Panel]:
    """Of the terms that act on this output, or were edited."""
    own = [
        one for one in table["output"].unique() if f"{_plain(one)} in ".startswith(f"{output} in ")
    ]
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
    return Panel(title, columns, sides, grid.reshape(4, -1, grid.shape[-1]), is_map)


def _as_grid(lines: pd.DataFrame, names: dict[str, str]) -> tuple[list[Side], Array]:
    """Without the points that no training row has, such as `(other)`."""
    for suffix in names:
        level = lines[f"level{suffix}"]
        rows = lines["rows"].groupby(level).sum(min_count=1)
        rows = rows.fillna(~rows.index.str.startswith("(") * pd.Series(1.0, rows.index))
        lines = lines[level.isna() | level.isin(rows[rows > 0].nlargest(MAX_LEVELS).index)]
        names[suffix] += f" (the {MAX_LEVELS} commonest)" if (rows > 0).sum() > MAX_LEVELS else ""
    sides, codes = [], []
    for suffix, name in names.items():
        numbers, levels = lines[f"value{suffix}"], lines[f"level{suffix}"]
        codes.append(pd.factorize(levels.astype(object).where(levels.notna(), numbers))[0])
        sides.append(
            Side(name, numbers.dropna().unique(), list(map(_plain, levels.dropna().unique())))
        )
    if lines["output"].nunique() > 1:
        places, intervals = pd.factorize(lines["output"])
        codes.append(places)
        sides.append(Side("time", np.zeros(0), [one.rpartition(" in ")[2] for one in intervals]))
    order = np.argsort([len(side.labels) for side in sides], kind="stable")
    grid = np.zeros((4, *(len(sides[i].labels) for i in order)))
    grid[:, *(codes[i] for i in order)] = lines[["weight", "lower", "upper", "rows"]].to_numpy().T
    return [sides[i] for i in order], np.concatenate([grid[:3], np.nan_to_num(grid[3:])])
