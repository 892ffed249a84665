"""Effects with their intervals: a column's curve, and a forest plot."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from cen import _checks
from cen._explain.opening import open_subject
from cen._table import dates, reading
from cen._table.columns import select
from cen._types import Array, Table
from cen.analysis._plots import drawing
from cen.explanations._view import show_value

_MAX_ROWS, _POINTS, _MAX_LEVELS, _MAX_LINES = 1000, 40, 20, 60


def plot_effect(
    estimator: Any,
    X: Table,
    column: Hashable,
    *,
    by: Any = None,
    scale: str = "score",
    at: float | None = None,
    output: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draws what setting a column to each value does to the prediction, with a band.

    Values are compared with the column's median or commonest level, so the band closes there.
    Marks on the axis show the column's deciles.

    Args:
        estimator: A fitted one from `cen.estimators`.
        X: The rows to average over. Of a long table, 1,000 are drawn.
        column: Its name or position.
        by: As in the estimator's `effect`, like `scale`, `at` and `level`. Each group gets a line.
        output: The name of the output, if there are several.
        ax: Where to draw. By default, a new figure.
    """
    if not hasattr(estimator, "effect"):
        raise TypeError(
            "`plot_effect` takes a fitted estimator from `cen.estimators`. For a Pipeline, pass "
            f"`pipeline[-1]` and the transformed table. Received a {type(estimator).__name__}"
        )
    table, subject = (
        reading.as_frame(X, None),
        open_subject(estimator, X, None, (None, None), False),
    )
    label = select("column", [column], list(table.columns))[0]
    coders = {one.name: one for one in subject.input.coders}
    name = f"column {label}" if f"column {label}" in coders else label
    coder = coders[select("column", [name], list(coders))[0]]
    seen = (subject.input.columns() or {})[coder.name]
    seen = seen[pd.Index(seen).isin(coder.levels)] if seen.dtype == object else coder.amounts(seen)
    values, reference, is_curve = _grid(seen := seen[~pd.isna(seen)], coder.name)
    if coder.is_date:
        reference = coder.show(reference)
        values, seen = np.unique(dates.to_moments(values)), dates.to_moments(seen)
    rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_MAX_ROWS])
    if np.ndim(by) == 1 and len(by) == len(table):
        by = pd.Series(by).iloc[rows]
    options = {"by": by, "scale": scale, "at": at, "level": level}
    found = estimator.effect(table.iloc[rows], label, [reference, *values], **options)
    found, output_name = _one_output(found, output)
    groups = found.index.droplevel(-1)
    ax, marks = drawing.axes(ax, 7.5, 4.2), {}
    members = drawing.split_groups([_name(groups, one) for one in groups], len(found))
    for number, (name, style) in enumerate(zip(members, drawing.LINE_STYLES, strict=False)):
        middle, lower, upper = found[members[name]][["effect", "lower", "upper"]].to_numpy().T
        if is_curve:
            ax.fill_between(values, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
            marks[name] = ax.plot(values, middle, **style)[0]
        else:
            x = np.arange(len(values)) + 0.5 * ((number + 0.5) / len(members) - 0.5)
            ax.vlines(x, lower, upper, color=style["color"])
            marks[name] = ax.plot(x, middle, "o", color=style["color"])[0]
    if is_curve:
        deciles = np.sort(seen)[len(seen) * np.arange(1, 10) // 10]
        ax.plot(deciles, [0.02] * 9, "|", color="black", transform=ax.get_xaxis_transform())
    else:
        drawing.name_ticks(ax.xaxis, map(show_value, values), rotation=30, ha="right")
    ax.axhline(float(found.attrs["is_ratio"]), color=drawing.NEUTRAL, linewidth=0.8)
    if found.attrs["is_ratio"]:
        ax.set_yscale("log")
        _plain_ticks(ax.yaxis, ax.get_ylim())
    if by is not None:
        drawing.legend(ax, marks)
    title = f"The effect of {label}{output_name}, against {show_value(reference)}"
    has_band = found["lower"].notna().any()
    band = f"{level:.0%} intervals" if has_band else "This model has no intervals"
    return drawing.label(ax, f"{title}\n{band}", str(label), _axis_label(found, ""))


def _grid(seen: Array, name: str) -> tuple[Any, Any, bool]:
    """The values to draw, the reference, and whether they lie on a curve."""
    if seen.dtype != object:
        values: Any = np.unique(seen)
        if len(values) > _POINTS:
            ends = np.quantile(seen, [0.005, 0.995])
            inner = np.quantile(seen, np.linspace(0.005, 0.995, _POINTS // 2))
            values = np.union1d(np.linspace(ends[0], ends[1], _POINTS // 2), inner)
        reference = np.quantile(seen, 0.5, method="lower") if len(seen) else None
        is_curve = len(values) > 2
        values = np.union1d(values, [reference]).tolist() if len(values) else []
    else:
        common = pd.Series(seen).value_counts().index[:_MAX_LEVELS]
        values, reference, is_curve = sorted(common), next(iter(common), None), False
    if len(values) < 2:
        raise ValueError(f"The column {name!r} needs two or more values in X. Pass more rows.")
    return values, reference, is_curve


def _one_output(table: pd.DataFrame, output: str | None) -> tuple[pd.DataFrame, str]:
    if table.index.names[-1] != "output":
        return table, ""
    names = list(table.index.unique(-1))
    if output not in names:
        raise ValueError(f"Choose one output with `output=`: {_checks.listing(names, 20)}.")
    return table[table.index.get_level_values(-1) == output].droplevel(-1), f" on {output}"


def _name(index: pd.Index, key: Any) -> str:
    pairs = zip(index.names, key if index.nlevels > 1 else [key], strict=True)
    unnamed = (None, "group", "attribute", "output")
    return ", ".join(str(one) if name in unnamed else f"{name} = {one}" for name, one in pairs)


def _plain_ticks(axis: Axis, limits: tuple[float, float]) -> None:
    span = limits[1] / limits[0]
    steps = (1,) if span > 300 else (1, 2, 5) if span > 15 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(ticker.LogLocator(subs=steps) if span > 6 else ticker.MaxNLocator(6))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def plot_forest(effects: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draws each line of a table as a point with its interval, and prints the figures beside it.

    Args:
        effects: From an estimator's `effect` or `summary`, or `confirm_weights`; up to 60 lines.
            Ratios are drawn if it has them, on a logarithmic axis.
        ax: Where to draw. By default, a new figure.
    """
    sides = ["lower", "upper"]
    options = ["ratio", "ratio_lower", "ratio_upper"], ["effect", *sides], ["weight", *sides]
    names = next((one for one in options if set(one) <= set(getattr(effects, "columns", ()))), None)
    if names is None or not 0 < len(effects) <= _MAX_LINES:
        raise ValueError(
            f"Pass 1 to {_MAX_LINES} lines of the table that `effect`, `summary` or "
            "`confirm_weights` returns, with its columns. Select lines with `.loc` or `.head`."
        )
    is_ratio = names[0] == "ratio" or effects.attrs.get("is_ratio", False)
    middle, lower, upper = effects[names].to_numpy(float).T
    labels, y = [_name(effects.index, key) for key in effects.index], np.arange(len(effects))
    for i, size in enumerate(effects.get("per", ())):
        labels[i] += "" if size == 1 or np.isnan(size) else f", per {size:,.7g}"
    for i, is_curved in enumerate(effects.get("is_curved", ())):
        labels[i] += " (curved)" if is_curved else ""
    ax = drawing.axes(ax, 8.5, drawing.list_height(labels) - 0.4)
    # One interval that says nothing must not squeeze the others.
    ends = np.array([middle, lower, upper]).clip(*((1e-3, 1e3) if is_ratio else (None, np.inf)))
    ends = np.where(np.isinf(ends), np.nan, ends)
    ax.hlines(y, ends[1], ends[2], color=drawing.LOWERS)
    ax.plot(ends[0], y, "s", color=drawing.LOWERS, markersize=5)
    ax.axvline(float(is_ratio), color=drawing.NEUTRAL, linewidth=0.8)
    if is_ratio:
        ax.set_xscale("log")
        _plain_ticks(ax.xaxis, ax.get_xlim())
    ax.set_ylim(len(y) - 0.5, -0.5)
    drawing.name_ticks(ax.yaxis, labels)
    beside = ax.secondary_yaxis("right")
    beside.set_yticks(y, [_figures(*one) for one in zip(middle, lower, upper, strict=True)])
    beside.tick_params(length=0, labelsize="small")
    title = effects.attrs.get(
        "title", "Weights: a number's for its unit, a level's against the reference"
    )
    level = f"\n{effects.attrs['level']:.0%} intervals" if "level" in effects.attrs else ""
    x = _axis_label(effects, "Ratio" if is_ratio else names[0].capitalize())
    return drawing.label(ax, title + level, x, "")


def _axis_label(table: pd.DataFrame, default: str) -> str:
    """The axis label, which names the class or the cause if there is only one."""
    outcome = table.attrs.get("outcome")
    return str(table.attrs.get("label", default)) + (f": {outcome}" if outcome else "")


def _figures(middle: float, lower: float, upper: float) -> str:
    if np.isinf(upper) and lower in (0, -np.inf):
        return "cannot be estimated"
    if np.isnan(lower):
        return "not estimated" if np.isnan(middle) else f"{middle:.3g} (no interval)"
    if lower == upper:
        return "reference"
    digits = next((n for n in range(3, 12) if f"{lower:.{n}g}" != f"{upper:.{n}g}"), 12)
    return "{:.{n}g} ({:.{n}g} to {:.{n}g})".format(middle, lower, upper, n=digits + (digits > 3))
