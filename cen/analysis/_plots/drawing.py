"""What all plots share: colours, labels that stay plain text, and heat maps."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from cen._types import Array
from cen.analysis._plots import fonts
from cen.explanations._display import describe_shares
from cen.explanations._explanation import parts_of
from cen.explanations._parts import Parts

DIVERGING = "RdBu_r"
RAISES, LOWERS, NEUTRAL = "#b2182b", "#2166ac", "#777777"
_GROUP_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# They stay distinct with colour blindness.
LINE_STYLES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dash} for dash in ("-", "--", ":") for colour in _GROUP_COLOURS
]


def one_row(explanation: object) -> Parts:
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
        scores = parts.unconstrained().scores()  # a forbidden tag is no fault
    if not np.isfinite(parts.flat(scores)).all():
        raise ValueError(
            "The explanation holds NaN or infinity, so a plot would mislead. Impute the missing "
            "inputs, or select the rows whose `scores` are finite."
        )


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


def label(ax: Axes, title: str, x: str, y: str, parts: Parts | None = None) -> Axes:
    """Sets the title and axis labels. Dollar signs stay dollar signs."""
    if parts is not None and parts.caveat:
        title = f"{title}\n{parts.caveat}"
    if parts is not None and parts.offset is not None:
        title = f"{title}\n{describe_shares(parts)}"
    style = fonts.style()
    # A longer title would run into a colour bar or a neighbouring subplot.
    width = int(np.clip(_inches(ax) * 72 / (0.58 * plt.rcParams["font.size"]), 12, 55))
    ax.set_title(wrap(title, width), fontsize="medium", **style)
    ax.set_xlabel(wrap(x, width), **style)
    ax.set_ylabel(wrap(y, 45), **style)
    return ax


def _inches(ax: Axes, original: bool = False) -> float:
    figure: Any = ax.get_figure(root=True)
    return float(ax.get_position(original).width * figure.get_figwidth())


def name_ticks(axis: Any, names: Iterable[str], positions: Any = None, **style: Any) -> None:
    texts, font = list(names), fonts.style()
    positions = range(len(texts)) if positions is None else positions
    axis.set_ticks(positions, [wrap(text, 40) for text in texts], **font, **style)


def list_height(names: Sequence[str]) -> float:
    """Inches for a figure that lists the names down its side."""
    lines = max(wrap(name, 40).count("\n") + 1 for name in names)
    return max(3.0, 1.6 + len(names) * (0.12 + 0.17 * lines))


def with_units(text: str, units: str) -> str:
    return f"{text} ({units})" if units else text


def split_groups(groups: Any, rows: int) -> dict[str, Array]:
    """Each group's name and a mask of its rows."""
    if groups is None:
        return {"all rows": np.ones(rows, bool)}
    if np.ndim(groups) != 1 or len(groups) != rows:
        raise ValueError(
            f"`groups` needs one label for each of the {rows} rows. "
            f"Received shape {np.shape(groups)}"
        )
    codes, names = pd.factorize(pd.Series(groups), sort=True, use_na_sentinel=False)
    if len(names) > len(LINE_STYLES):
        raise ValueError(
            f"`groups` has {len(names)} different labels, too many to tell apart. Bin it first, "
            "for example with `pd.qcut`."
        )
    return {str(name): codes == code for code, name in enumerate(names)}


def legend(ax: Axes, marks: dict[str, Any], *, below: bool = False, inside: bool = False) -> None:
    """A legend, by default beside the data, whose entries stay plain text."""
    corner: Any = "upper center" if below else "upper left"
    anchor = (0.5, -0.15) if below else (0, 1) if inside else (1.01, 1)
    box = ax.legend(
        marks.values(), ["entry"] * len(marks), loc=corner, bbox_to_anchor=anchor, frameon=False
    )
    names, style = list(marks), fonts.style()
    for text, name in zip(box.get_texts(), names, strict=True):  # Matplotlib hides "_names"
        text.set(text=wrap(name, 60 if below or inside else 26), fontsize="small", **style)


def heat_map(ax: Axes, values: Array, legend: str, *, limit: float = 0.0, **style: Any) -> None:
    """Draws values with white at zero. The colour bar has arrows if some exceed `limit`."""
    largest = float(np.nanmax(np.abs(values)))
    limit = limit or largest or 1.0
    style.setdefault("cmap", DIVERGING)
    image = ax.imshow(values, vmin=-limit, vmax=limit, interpolation="nearest", **style)
    colour_bar(ax, image, legend, extend="both" if largest > limit else "neither")


def colour_bar(ax: Axes, image: ScalarMappable, legend: str, **options: Any) -> None:
    figure: Any = ax.get_figure(root=True)
    if figure.get_layout_engine() is None:  # nothing else will make room for the bar's labels
        options["fraction"] = min(0.45, max(0.15, 1.15 / _inches(ax, original=True)))
        options["anchor"] = (0, 0.5)
    style = fonts.style()
    ax.figure.colorbar(image, ax=ax, **options).set_label(wrap(legend, 40), **style)
