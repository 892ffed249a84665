"""One row's columns beside its highlighted texts, photos and series."""

import unicodedata
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cen.analysis._plots import drawing, fonts
from cen.analysis._plots.overlay import plot_overlay
from cen.analysis._plots.rows import plot_contributions
from cen.explanations._explanation import Explanation, parts_of
from cen.explanations._view import RowView

_LINE, _LINES, _CHANGES = 52, 10, 2  # characters, lines, and changed columns that an input shows
_INCHES = {"patch": 3.2, "window": 4.2}


def plot_row(
    explanation: Explanation, *, output: str | int | None = None, max_attributes: int = 12
) -> Figure:
    """Draws one row's contributions, and beside them the evidence in each of its `inputs`.

    An input has a panel for its own part, and one for each of the two weights that it changes most.

    Args:
        explanation: One row, from an estimator that has `inputs`.
        output: As in `plot_contributions`, like `max_attributes`.
    """
    parts = drawing.one_row(explanation)
    if not parts.inputs:
        raise ValueError("This estimator has no `inputs`. Use `plot_contributions`.")
    whole, panels = RowView(parts, output), []
    output, least = whole.output, np.abs(whole.contributions).max() / 3  # so that noise stays pale
    for name, one in parts.inputs.items():
        if one.cells[0] is not None:
            sizes = np.abs(one.places[0][..., 1:, :]).reshape(
                -1, len(one.changed) or 1, len(one.matrix)
            )
            changed = [
                one.changed[i] for i in np.argsort(-sizes.sum(axis=(0, 2)))[: len(one.changed)]
            ]
            panels += [
                (one.noun, explanation.within(name, weight_of=c))
                for c in [None, *changed[:_CHANGES]]
            ]
    heights = [_INCHES.get(noun) or 0.7 + 0.42 * _layout(one)[-1][0] + 0.42 for noun, one in panels]
    lines = min(len(parts.names.attributes), max_attributes + 1) + 1
    figure = plt.figure(figsize=(13, max(sum(heights), 1.8 + 0.36 * lines)), layout="constrained")
    halves = figure.add_gridspec(1, 2)
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    used = 1.8 + 0.36 * lines
    side = left.add_gridspec(2, height_ratios=[used, figure.get_figheight() - used + 0.01])[0]
    plot_contributions(
        explanation, output=output, max_attributes=max_attributes, ax=left.add_subplot(side)
    )
    if not panels:
        return figure
    spare = figure.get_figheight() - sum(heights) + 0.01
    grid = right.add_gridspec(len(panels) + 1, height_ratios=[*heights, spare])
    for place, (noun, panel) in enumerate(panels):
        ax, view = right.add_subplot(grid[place]), RowView(parts_of(panel), output)
        if noun in _INCHES:
            plot_overlay(panel, output=output, ax=ax)
        else:
            _draw_words(panel, view, least, ax)
        title = f"{parts_of(panel).note}: {view.write(view.contributions.sum())}"
        ax.set_title(drawing.wrap(title, 60), fontsize="medium", **fonts.style())
    return figure


def _layout(explanation: Explanation) -> list[tuple[int, int, int, str]]:
    """Each word's line, column, width and letters. A long one is cut short."""
    texts, line, column = parts_of(explanation).texts, 0, 0
    assert texts is not None
    found: list[tuple[int, int, int, str]] = []
    for word in texts.words[0]:
        typed = " ".join(texts.strings[0][word.start : word.end].split())
        typed = typed if len(typed) <= _LINE else f"{typed[: _LINE - 3]}..."
        width = max(6, sum(1 + (unicodedata.east_asian_width(one) in "WF") for one in typed))
        line, column = (line + 1, 0) if column and column + width > _LINE else (line, column)
        if line == _LINES:
            return [*found, (line, 0, _LINE, "... see `highlight` for the whole text")]
        found.append((line, column, width, typed))
        column += width + 1
    return found or [(0, 0, _LINE, "")]


def _draw_words(explanation: Explanation, view: RowView, least: float, ax: Axes) -> None:
    """Draws each word on its colour, with its evidence below it. Full colour is `least` or more."""
    largest, words = max(np.abs(view.contributions).max(), least) or 1, _layout(explanation)
    for (line, column, width, typed), size in zip(words, view.contributions, strict=False):
        size = size if line < _LINES else 0
        colour = drawing.RAISES if size > 0 else drawing.LOWERS
        alpha = 0.55 * abs(size) / largest
        ax.add_patch(Rectangle((column, line), width, 0.55, color=colour, alpha=alpha, lw=0))
        style: Any = fonts.style() | {"ha": "center", "va": "center"}
        ax.text(column + width / 2, line + 0.28, typed, **style)
        if abs(size) >= 0.1 * largest:
            ax.text(column + width / 2, line + 0.76, view.write(size), fontsize="x-small", **style)
    ax.axis((0, _LINE, words[-1][0] + 1, 0))
    ax.set_axis_off()
