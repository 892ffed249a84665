"""What all plots share: colours, labels that stay plain text, and heat maps."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from cen._types import Array
from cen.explanations._explanation import Explanation
from cen.explanations._parts import Parts
from cen.explanations._view import MIXTURE_NOTE

DIVERGING = "RdBu_r"
RAISES, LOWERS, NEUTRAL = "#b2182b", "#2166ac", "#777777"


def parts_of(explanation: Any) -> Parts:
    if not isinstance(explanation, Explanation):
        raise TypeError(
            "Pass the result of `cen.explain(model, inputs)`. "
            f"Received a {type(explanation).__name__}"
        )
    if not len(explanation._parts):
        raise ValueError("The explanation has no rows, so there is nothing to show.")
    return explanation._parts


def one_row(explanation: Any) -> Parts:
    parts = parts_of(explanation)
    if len(parts) != 1:
        raise ValueError(
            f"This plot shows one row, and the explanation has {len(parts)}. Select one, as in "
            "`explanation[0]`."
        )
    require_finite(parts)
    return parts


def require_finite(parts: Parts) -> None:
    with np.errstate(invalid="ignore"):
        scores = parts.scores()
    if not np.isfinite(scores if parts.mask is None else scores[parts.mask]).all():
        raise ValueError(
            "The explanation holds NaN or infinity, so a plot would mislead. Impute the missing "
            "inputs, or select the rows whose `scores` are finite."
        )


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


def label(
    ax: Axes,
    title: str,
    x: str | None = None,
    y: str | None = None,
    *,
    parts: Parts | None = None,
    width: int = 60,
) -> None:
    """Sets the title and axis labels. Dollar signs stay dollar signs."""
    if parts is not None and parts.encoding == "mixture":
        title = f"{title}\n{MIXTURE_NOTE}"
    ax.set_title(wrap(title, width), parse_math=False, fontsize="medium")
    if x is not None:
        ax.set_xlabel(wrap(x, width), parse_math=False)
    if y is not None:
        ax.set_ylabel(wrap(y, 45), parse_math=False)


def name_ticks(axis: Any, names: Iterable[str], positions: Any = None, **style: Any) -> None:
    texts = [wrap(name, 40) for name in names]
    positions = range(len(texts)) if positions is None else positions
    axis.set_ticks(positions, texts, parse_math=False, **style)


def list_height(names: Sequence[str]) -> float:
    """Inches for a figure that lists the names down its side."""
    lines = max(wrap(name, 40).count("\n") + 1 for name in names)
    return max(3.0, 1.6 + len(names) * (0.12 + 0.17 * lines))


def with_units(text: str, units: str) -> str:
    return f"{text} ({units})" if units else text


def heat_map(ax: Axes, values: Array, legend: str, **style: Any) -> None:
    """Draws values with white at zero, and a colour bar."""
    limit = float(np.nanmax(np.abs(values))) or 1.0
    image = ax.imshow(
        values, cmap=DIVERGING, vmin=-limit, vmax=limit, interpolation="nearest", **style
    )
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(wrap(legend, 40), parse_math=False)
