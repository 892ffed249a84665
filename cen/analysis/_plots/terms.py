"""A whole glass box in one figure, drawn from its table of terms."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator
from matplotlib.figure import Figure

from cen import _checks
from cen._table import dates
from cen._types import ArrayLike
from cen.analysis._plots import drawing, fonts, panels

_MAX_TERMS, _ACROSS = 120, 3


def plot_terms(
    estimator: Any, *, count: int | None = None, output: str | None = None, level: float = 0.95
) -> Figure:
    """Draws every term of a glass box, largest first, with intervals and where the rows lie.

    Grey bars show the training rows. A term of two columns with many values each is a map, whose
    dots show the rows, and whose cells without any are grey. Of three, the map shows what the
    third does from one end to the other. An axis leaves out far ends that hold under 2% of rows.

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
    table = estimator.__cen_terms__(level)
    outputs = panels.outputs(table)
    output = outputs[0] if len(outputs) == 1 and output is None else output
    if output not in outputs:
        raise ValueError(f"Choose one output with `output=`: {_checks.listing(outputs, 20)}.")
    every = panels.panels(table, output)
    shown = every[: _checks.optional_integer("count", count)]
    if not 0 < len(shown) <= _MAX_TERMS:
        raise ValueError(
            f"One figure holds 1 to {_MAX_TERMS} terms, and there are {len(shown)}. Set `count`."
        )
    across, down = min(_ACROSS, len(shown)), -(-len(shown) // _ACROSS)
    figure = plt.figure(figsize=(4.6 * across, 3.3 * down + 0.6), layout="constrained")
    # In a figure of its own, a panel's long labels take no room from its neighbours.
    for panel, own in zip(shown, figure.subfigures(down, across, squeeze=False).flat, strict=False):
        (_map if panel.is_map else _curves)(own.subplots(), panel)
    effect = drawing.with_units(
        f"What each term adds to the score of {output}", table.attrs["units"]
    )
    title = f"{effect}\n{len(shown)} of {len(every)} terms, with {level:.0%} intervals"
    figure.suptitle(drawing.wrap(title, 45 * across), **fonts.style())
    return figure


def _map(ax: Axes, panel: panels.Panel) -> None:
    weights, rows = panel.grid[[0, 3]]
    ax.set_facecolor("0.88")
    shown = np.where(rows > 0, weights, np.nan) if rows.any() else weights
    drawing.heat_map(ax, shown, "weight", origin="lower", aspect="auto")
    down, across = np.nonzero(rows)
    sizes = 1 + 12 * rows[down, across] / rows.max(initial=1)
    ax.scatter(across, down, sizes, "black", linewidths=0, alpha=0.5)
    for axis, side in zip((ax.yaxis, ax.xaxis), panel.sides, strict=True):
        count = 6 if len(side.numbers) else panels.MAX_LEVELS
        places = np.unique(np.linspace(0, len(side.labels) - 1, count).round()).astype(int)
        _ticks(axis, [side.labels[place] for place in places], places)
    drawing.label(ax, panel.title, panel.sides[1].name, panel.sides[0].name)


def _ticks(axis: Any, names: list[str], places: ArrayLike | None) -> None:
    names = [one if len(one) < 19 else f"{one[:17]}…" for one in names]
    is_tight = axis.axis_name == "x" and max(map(len, names)) * len(names) > 36
    turned = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    drawing.name_ticks(axis, names, places, fontsize="small", **turned)


def _curves(ax: Axes, panel: panels.Panel) -> None:
    first, side, count = panel.sides[0], panel.sides[-1], panel.grid.shape[1]
    x, joined, marks = side.positions, side.joined, {}
    for number, (weight, lower, upper, _) in enumerate(panel.grid.swapaxes(0, 1)):
        colour = drawing.LINE_STYLES[number]["color"]
        apart = x[joined:] + 0.02 * (np.ptp(x) or 1) * (number - (count - 1) / 2)
        ax.fill_between(x[:joined], lower[:joined], upper[:joined], color=colour, alpha=0.2, lw=0)
        mark = ax.plot(x[:joined], weight[:joined], color=colour)[0]
        ax.vlines(apart, lower[joined:], upper[joined:], color=colour)
        ax.plot(apart, weight[joined:], "o", color=colour, markersize=4)
        marks[f"{first.name} = {first.labels[number]}"] = mark
    ax.axhline(0, color=drawing.NEUTRAL, linewidth=0.8)
    (low, high), rows = ax.get_ylim(), panel.grid[3].sum(axis=0)
    ax.set_ylim(low - 0.25 * (high - low), high + 0.17 * count * (count > 1) * (high - low))
    if count > 1:
        drawing.legend(ax, marks, inside=True)
    heights, width = 0.17 * rows / rows.max(initial=1), min(8, 100 / len(x))
    ax.vlines(
        x, 0, heights, drawing.NEUTRAL, lw=width, alpha=0.35, transform=ax.get_xaxis_transform()
    )
    ax.locator_params("x", nbins=5)
    if not joined:
        _ticks(ax.xaxis, side.labels, x)
        ax.margins(x=0.1)
    elif side.levels or side.is_date:
        ticks = ax.get_xticks()
        if side.is_date:
            ends = dates.to_moments(x[[0, joined - 1]]).tolist()
            days = AutoDateLocator(minticks=3).tick_values(*ends)
            ticks = 1970 + np.multiply(days, 86400 / dates.SECONDS_A_YEAR)
        ticks = ticks[(x[0] <= ticks) & (ticks <= x[joined - 1])]
        _ticks(ax.xaxis, [*side.show(ticks), *side.levels], [*ticks, *x[joined:]])
    drawing.label(ax, panel.title, side.name, "weight")
