"""A whole glass box in one figure, drawn from its table of terms."""

from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cen import _checks
from cen._types import Array
from cen.analysis._plots import drawing, fonts

_MAX_TERMS, _MAX_LEVELS, _MAX_CURVES, _ACROSS = 120, 16, 4, 3


class _Side(NamedTuple):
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
        return np.append(
            self.numbers, [self.numbers[-1] + 0.25 * np.ptp(self.numbers)] * len(self.levels)
        )


def plot_terms(
    estimator: Any, *, count: int | None = None, output: str | None = None, level: float = 0.95
) -> Figure:
    """Draws every term of a glass box, largest first, with intervals and where the rows lie.

    Grey bars show the training rows. A term of two columns with many values each is a map, whose
    dots show the rows. Of three, the map shows what the third does from one end to the other.

    Args:
        estimator: A fitted one from `cen.estimators`, without a network.
        count: Draw only so many of the largest terms. At most 120 fit.
        output: The name of the output or the cause, if there are several.
        level: The intervals' coverage.
    """
    if not hasattr(estimator, "terms"):
        raise TypeError(
            "`plot_terms` takes a fitted estimator from `cen.estimators`. For a Pipeline, pass "
            f"`pipeline[-1]`. Received a {type(estimator).__name__}"
        )
    table = estimator.terms(level)
    units, output, table = (
        table.attrs["units"],
        *_of_output(table[table["term"] != "intercept"], output),
    )
    sizes = table["weight"].abs().groupby(table["term"]).transform("max")
    names = table["term"][(sizes > 1e-12 * sizes.max()) | table["is_edited"]].unique()
    shown = names[: _checks.optional_integer("count", count)]
    if not 0 < len(shown) <= _MAX_TERMS:
        raise ValueError(
            f"One figure holds 1 to {_MAX_TERMS} terms, and there are {len(shown)}. Set `count`."
        )
    across, down = min(_ACROSS, len(shown)), -(-len(shown) // _ACROSS)
    figure = plt.figure(figsize=(4.4 * across + 0.6, 3.1 * down + 0.6), layout="constrained")
    for number, name in enumerate(shown):
        lines = table[table["term"] == name]
        title = _plain(name) + (" (edited)" if lines["is_edited"].any() else "")
        _draw(figure.add_subplot(down, across, number + 1), title, *_as_grid(lines))
    effect = drawing.with_units(f"What each term adds to the score of {output}", units)
    title = f"{effect}\n{len(shown)} of {len(names)} terms, with {level:.0%} intervals"
    (title,), style = fonts.readable(figure.axes[0], [title])
    figure.suptitle(drawing.wrap(title, 45 * across), **style)
    return figure


def _plain(text: str) -> str:
    return text.removeprefix("'")


def _of_output(table: pd.DataFrame, output: str | None) -> tuple[str, pd.DataFrame]:
    """A cause also has the lines of its intervals."""
    own = table["output"].map(_plain)
    names = list(own.unique())
    names = [one for one in names if not any(one.startswith(f"{other} in ") for other in names)]
    output = names[0] if len(names) == 1 and output is None else output
    if names and output not in names:
        raise ValueError(f"Choose one output with `output=`: {_checks.listing(names, 20)}.")
    return str(output), table[
        own.map(lambda one: f"{one} in ".startswith(f"{output} in ")).astype(bool)
    ]


def _as_grid(lines: pd.DataFrame) -> tuple[list[_Side], Array]:
    """The sides, fewest points first, and (weight, lower, upper and rows; their points)."""
    sides, codes = {}, []
    for suffix in ("", "_2", "_3"):
        if f"column{suffix}" in lines and lines[f"column{suffix}"].notna().all():
            level = lines[f"level{suffix}"]
            rows = lines["rows"].groupby(level).sum(min_count=1)
            rows = rows.fillna(~rows.index.str.startswith("(") * pd.Series(1.0, rows.index))
            lines = lines[level.isna() | level.isin(rows[rows > 0].nlargest(_MAX_LEVELS).index)]
            sides[suffix] = (rows > 0).sum() > _MAX_LEVELS
    found = []
    for suffix, is_cut in sides.items():
        numbers, levels = (lines[f"{one}{suffix}"] for one in ("value", "level"))
        codes.append(pd.factorize(levels.astype(object).where(levels.notna(), numbers))[0])
        name, texts = (
            _plain(lines[f"column{suffix}"].iloc[0]),
            map(_plain, levels.dropna().unique()),
        )
        name += f" (the {_MAX_LEVELS} commonest)" if is_cut else ""
        found.append(_Side(name, numbers.dropna().unique(), list(texts)))
    if lines["output"].nunique() > 1:
        places, outputs = pd.factorize(lines["output"])
        codes.append(places)
        found.append(_Side("time", np.zeros(0), [one.rpartition(" in ")[2] for one in outputs]))
    order = np.argsort([len(side.labels) for side in found], kind="stable")
    grid = np.zeros((4, *(len(found[i].labels) for i in order)))
    grid[:, *(codes[i] for i in order)] = lines[["weight", "lower", "upper", "rows"]].to_numpy().T
    return [found[i] for i in order], np.concatenate([grid[:3], np.nan_to_num(grid[3:])])


def _draw(ax: Axes, title: str, sides: list[_Side], grid: Array) -> None:
    if len(sides) == 3:
        third, *sides = sides
        last = (len(third.numbers) or len(third.levels)) - 1
        title += f"\n{third.name}: {third.labels[last]} against {third.labels[0]}"
        grid = np.array([*grid[:3, last] - grid[:3, 0], grid[3].sum(axis=0)])
    elif len(sides) == 1 or len(sides[0].labels) <= _MAX_CURVES:
        return _curves(ax, title, sides, grid.reshape(4, -1, grid.shape[-1]))
    drawing.heat_map(ax, grid[0], "weight", limit=_usual(grid), origin="lower", aspect="auto")
    down, across = np.nonzero(grid[3])
    ax.scatter(
        across,
        down,
        1 + 12 * grid[3, down, across] / grid[3].max(initial=1),
        "black",
        linewidths=0,
        alpha=0.5,
    )
    for axis, side in zip((ax.yaxis, ax.xaxis), sides, strict=True):
        places = np.unique(
            np.linspace(0, len(side.labels) - 1, 6 if len(side.numbers) else _MAX_LEVELS).round()
        ).astype(int)
        _ticks(axis, [side.labels[place] for place in places], places)
    drawing.label(ax, title, sides[1].name, sides[0].name)
    return None


def _usual(grid: Array) -> float:
    """Corners without any rows must not set the colours."""
    return float(np.abs(grid[0][grid[3] > 0]).max(initial=0))


def _ticks(axis: Any, names: list[str], places: Any) -> None:
    names = [one if len(one) < 19 else f"{one[:17]}…" for one in names]
    is_tight = axis.axis_name == "x" and max(map(len, names)) * len(names) > 36
    turned = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    drawing.name_ticks(axis, names, places, fontsize="small", **turned)


def _curves(ax: Axes, title: str, sides: list[_Side], grid: Array) -> None:
    side, marks = sides[-1], {}
    x, count = side.positions, len(side.numbers)
    is_flag = side.numbers.tolist() == [0, 1]
    joined = 0 if is_flag else count
    for number, (weight, lower, upper, _) in enumerate(grid.swapaxes(0, 1)):
        colour, shift = (
            drawing.LINE_STYLES[number]["color"],
            0.02 * (np.ptp(x) or 1) * (number - (grid.shape[1] - 1) / 2),
        )
        ax.fill_between(x[:joined], lower[:joined], upper[:joined], color=colour, alpha=0.2, lw=0)
        mark = ax.plot(x[:joined], weight[:joined], color=colour)[0]
        ax.vlines(x[joined:] + shift, lower[joined:], upper[joined:], color=colour)
        ax.plot(x[joined:] + shift, weight[joined:], "o", color=colour, markersize=4)
        marks[f"{sides[0].name} = {sides[0].labels[number]}"] = mark
    ax.axhline(0, color=drawing.NEUTRAL, linewidth=0.8)
    rows = grid[3].sum(axis=0)
    if len(sides) > 1:
        drawing.legend(ax, marks)
    ax.set_ylim(bottom=ax.get_ylim()[0] - 0.25 * np.ptp(ax.get_ylim()))
    bars: dict[str, Any] = {
        "color": drawing.NEUTRAL,
        "alpha": 0.35,
        "transform": ax.get_xaxis_transform(),
        "zorder": 0,
    }
    ax.vlines(x, 0, 0.18 * rows / rows.max(initial=1), linewidth=min(8, 100 / len(x)), **bars)
    if not joined:
        _ticks(ax.xaxis, side.labels, x)
        ax.margins(x=0.1)
    elif side.levels:
        ticks = [one for one in ax.get_xticks() if x[0] <= one <= x[count - 1]]
        _ticks(ax.xaxis, [*(f"{one:g}" for one in ticks), "missing"], [*ticks, x[-1]])
    drawing.label(ax, title, side.name, "weight")
