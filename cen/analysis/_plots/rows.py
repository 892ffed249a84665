"""Plots of one row's explanation."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from cen import _checks
from cen._types import Array
from cen.analysis._plots import drawing
from cen.explanations._explanation import Explanation
from cen.explanations._view import RowView


def plot_contributions(
    explanation: Explanation,
    *,
    output: str | int | None = None,
    versus: str | int | None = None,
    step: int | None = None,
    max_attributes: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draws one row's contributions as bars that, with the bias, add up to its score.

    A layer's bar is what the global weight gives, and an arrow leads from there to what this row's
    weight gives. An additive estimator's bars get their 95% intervals.

    Args:
        explanation: One row, such as `explanation[0]`.
        output: A name or position. By default, the predicted class or highest output. A binary
            model also takes its negative class's name, which flips the signs.
        versus: Another class of a softmax. The bars then say why `output` beats that class.
        step: Which step, if the row is a sequence.
        max_attributes: How many attributes get a bar of their own. The others share one.
        ax: Where to draw. By default, a new figure.
    """
    parts = drawing.one_row(explanation)
    view = RowView(parts, output, versus, step)
    if not math.isfinite(view.bias):
        raise ValueError("`allowed_transitions` forbids that tag at this step. Choose another.")
    shown, rest = view.largest(_checks.integer("max_attributes", max_attributes))
    names, sizes = zip(*[(view.label(i), view.contributions[i]) for i in shown], *rest, strict=True)
    bars = np.array(sizes)
    if view.changes is not None:
        bars[: len(shown)] -= view.change_contributions[shown]
    texts = list(map(view.write, sizes))
    if view.is_percent:  # the bias is no change, and its bar would dwarf the others
        texts[-1], sizes, bars[-1] = f"{sizes[-1]:.4g}", (*sizes[:-1], 0.0), 0
    colours = [drawing.RAISES if size > 0 else drawing.LOWERS for size in bars[: len(shown)]]
    colours += [drawing.NEUTRAL] * len(rest)

    ax = drawing.axes(ax, 7.5, drawing.list_height(names))
    ax.barh(range(len(sizes)), bars, color=colours)
    ends = np.array([np.minimum(bars, sizes), np.maximum(bars, sizes)], float)
    if (bars != sizes).any():
        _draw_changes(ax, bars, np.array(sizes))
    if (margins := parts.margins(0.95, True, view.signs[:, None])) is not None:
        ends[:, : len(shown)] += (margins[0, shown, 0] * [-1, 1]).T
        # One interval that says nothing must not squeeze the bars.
        ends = ends.clip(*np.array([-4, 4]) * np.abs(sizes).max())
        ax.hlines(range(len(shown)), *ends[:, : len(shown)], color="black", linewidth=1)
    for y, size in enumerate(sizes):
        side = int(size >= 0)
        style: Any = {"ha": ("right", "left")[side], "va": "center", "fontsize": "small"}
        offset = (10 * side - 5, 0)
        ax.annotate(texts[y], (ends[side, y], y), offset, textcoords="offset points", **style)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.2, y=0.02)
    ax.yaxis.set_inverted(True)
    drawing.name_ticks(ax.yaxis, names)
    noun = "Attribute and its value" if view.noun == "attribute" else "Place"
    whole = "" if view.weights is None and view.noun == "attribute" else "score of "
    x = drawing.with_units(f"Contribution to the {whole}{view.output}", view.units)
    x += "" if margins is None else ", with 95% intervals"
    return drawing.label(ax, view.headline, x, noun, parts)


def _draw_changes(ax: Axes, starts: Array, ends: Array) -> None:
    """Draws an arrow from each bar's end to the row's own contribution, where the two differ."""
    for marker, is_drawn in ((">", ends > starts), ("<", ends < starts)):
        lines = np.flatnonzero(is_drawn)
        ax.hlines(lines, starts[lines], ends[lines], color="black", linewidth=1.5)
        ax.plot(ends[lines], lines, marker, color="black", markersize=4)
    marks = {
        "with the global weight": Patch(facecolor=drawing.RAISES),
        "change by this row's context": Line2D([], [], color="black", marker=">", markersize=4),
    }
    drawing.legend(ax, marks, below=True)


def plot_weight_image(
    explanation: Explanation,
    shape: tuple[int, ...],
    *,
    output: str | int | None = None,
    versus: str | int | None = None,
    step: int | None = None,
    show: str = "weights",
    ax: Axes | None = None,
) -> Axes:
    """Draws one row's weights as an image, for attributes that are pixels.

    Args:
        explanation: One row, such as `explanation[0]`.
        shape: The (height, width) or (height, width, channels) that the attributes were flattened
            from. A pixel's channels are summed.
        output: As in `plot_contributions`.
        versus: As in `plot_contributions`.
        step: Which step, if the row is a sequence.
        show: `"weights"`, or `"contributions"` for weight times value.
        ax: Where to draw. By default, a new figure.
    """
    parts = drawing.one_row(explanation).by_attribute()
    view = RowView(parts, output, versus, step)
    _checks.choice("show", show, ("weights", "contributions")[view.weights is None :])
    if len(shape) not in (2, 3) or min(shape) < 1 or math.prod(shape) != len(view.names):
        raise ValueError(
            f"`shape` must be a (height, width) with {len(view.names)} pixels, one for each "
            f"attribute, or a (height, width, channels) with as many values. "
            f"Received: shape={shape!r}"
        )
    ax = drawing.axes(ax, 5, 4)
    legend = f"{show[:-1].capitalize()} toward {view.output}"
    if len(shape) == 3 and shape[2] > 1:
        legend += ", summed over channels"
    values = getattr(view, show).reshape(*shape[:2], -1).sum(axis=2)
    drawing.heat_map(ax, values, drawing.with_units(legend, view.units))
    ax.locator_params(integer=True)
    return drawing.label(ax, view.headline, "Pixel column", "Pixel row", parts)
