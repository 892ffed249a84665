"""Plots of weights and contributions across many rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cen import _checks
from cen._types import Array, ArrayLike
from cen.analysis._plots import drawing
from cen.explanations._explanation import Explanation, parts_of
from cen.explanations._linear_parts import LinearParts
from cen.explanations._parts import INTERCEPT, Parts
from cen.explanations._view import choose_attribute, choose_output, required_output, show_value

_MAX_POINTS, _MAX_LINES = 3000, 12
_UNSEEN = 4  # a word is ranked as if it also occurred in so many rows with no evidence


def plot_importance(
    explanation: Explanation,
    *,
    output: str | int | None = None,
    max_attributes: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draws each attribute's mean absolute contribution, with the bias's variation for scale.

    A word's mean is over the rows that have it. Words are ordered by total / (rows + 4).

    Args:
        explanation: Many rows.
        output: A name or position. By default, the mean over all outputs.
        max_attributes: How many attributes to show.
        ax: Where to draw. By default, a new figure.
    """
    parts = parts_of(explanation)
    even = np.full(parts.num_outputs, 1 / parts.num_outputs)
    shares = even if output is None else np.abs(choose_output(parts, output).signs)
    count = _checks.integer("max_attributes", max_attributes)
    every = ranked_importance(parts, shares)
    sizes = every[:count]
    lines = parts.unconstrained().bias_lines()
    rest = {f"{name} (from its mean)": one for name, one in lines.items() if name != INTERCEPT}
    centred = [parts.family.centre(parts.flat(one)) for one in rest.values()]
    spreads = [np.abs(one - one.mean(axis=0)).mean(axis=0) @ shares for one in centred]
    names = [*sizes.index, *rest]
    ax = drawing.axes(ax, 7, drawing.list_height(names))
    colours = [drawing.LOWERS] * len(sizes) + [drawing.NEUTRAL] * len(rest)
    ax.barh(range(len(names)), [*sizes, *spreads], color=colours)
    ax.yaxis.set_inverted(True)
    ax.margins(y=0.02)
    drawing.name_ticks(ax.yaxis, names)
    subject = "all outputs" if shares.max() < 1 else parts.names.outputs[shares.argmax()]
    where = ", where it occurs" * (parts.token_ids is not None)
    x = drawing.with_units(f"Mean absolute contribution{where}", parts.family.wording.units)
    y = "Attribute" if len(every) <= count else f"The {count} largest of {len(every):,} attributes"
    return drawing.label(ax, f"Importance over {len(parts):,} rows, for {subject}", x, y, parts)


def ranked_importance(parts: Parts, shares: Array) -> pd.Series:
    """The mean absolute contributions, mixed over outputs by `shares`, with the strongest first."""
    names, totals = parts.importance()
    sizes = pd.Series(totals @ shares, list(names))
    counts: Any = parts.observed.sum()
    if parts.token_ids is not None:
        rows = (
            np.unique(ids[own])
            for ids, own in zip(parts.token_ids, parts.extras()["mask"](), strict=True)
        )
        words = np.array(parts.names.attributes, object)[np.concatenate(list(rows))]
        counts = pd.Series(words).value_counts().reindex(sizes.index)
    return (sizes / counts).iloc[
        np.argsort(-(sizes / (counts + _UNSEEN)).to_numpy(), kind="stable")
    ]


def plot_weight_distribution(
    explanation: Explanation,
    attribute: str | int,
    *,
    output: str | int | None = None,
    groups: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws a histogram of one attribute's weights across rows, as in the paper's Fig. 7.6.

    Args:
        explanation: Many rows.
        attribute: A name or position.
        output: A name or position. Needed if there are several outputs.
        groups: A label for each row. Each group gets its own outline, and so does each level
            of a text column.
        ax: Where to draw. By default, a new figure.
    """
    parts = parts_of(explanation).by_attribute().linear()
    weights, name, x = _weights(parts, attribute, output)
    members = _members(parts, name, groups)
    is_split = groups is not None or len(members) > 1
    reach = max(np.ptp(weights), 0.1 * np.abs(weights).max()) or 1.0  # rounding is not a spread
    middle = (weights.min() + weights.max()) / 2
    edges = np.linspace(middle - 0.51 * reach, middle + 0.51 * reach, 32)
    ax, marks = drawing.axes(ax, 7, 3.8), {}
    for (group, rows), style in zip(members.items(), drawing.LINE_STYLES, strict=False):
        counts = np.histogram(weights[rows[parts.owners]], edges)[0]
        marks[group] = ax.stairs(
            100 * counts / max(counts.sum(), 1), edges, linewidth=2, fill=not is_split, **style
        )
    ax.axvline(0, color="black", linewidth=0.8)
    named: dict[str, Any] = marks if is_split else {}
    if (shared := _global_weight(parts, attribute, output)) is not None:
        named["global weight"] = ax.axvline(shared, color="black", linestyle="--")
    if named:
        drawing.legend(ax, named)
    return drawing.label(
        ax, f"The weight of {name} across {len(parts):,} rows", x, "Share of rows (%)", parts
    )


def plot_weight_against(
    explanation: Explanation,
    attribute: str | int,
    values: ArrayLike,
    *,
    name: str | None = None,
    output: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws one attribute's weight against a variable of the context, with the running mean.

    A text column has one weight for each level, so each of the 12 commonest gets its own line.

    Args:
        explanation: Many rows.
        attribute: A name or position.
        values: The variable: a number or a category for each row, by position.
        name: The variable's name. By default, that of a pandas Series.
        output: A name or position. Needed if there are several outputs.
        ax: Where to draw. By default, a new figure.
    """
    parts = parts_of(explanation).by_attribute().linear()
    weights, attribute_name, y = _weights(parts, attribute, output)
    if np.shape(values) != (len(parts),):
        raise ValueError(
            f"`values` needs one entry for each of the {len(parts)} rows. Received shape"
            f" {np.shape(values)}"
        )
    if not np.array_equal(parts.labels.levels[0], range(len(parts))):  # as of arrays
        _checks.same_rows(X=parts.labels.as_index(), values=values)
    series, ax = pd.Series(values), drawing.axes(ax, 7.5, 4)
    name = name or str("context variable" if series.name is None else series.name)
    is_number = series.dtype.kind in "iuf"
    if is_number:
        x = series.to_numpy(float, na_value=np.nan)[parts.owners]
        bins = x if series.nunique() <= 30 else pd.qcut(x, 20, labels=False, duplicates="drop")
        jitter = np.zeros(len(x))
    else:
        members = drawing.split_groups(series, len(parts))
        bins = x = np.argmax(list(members.values()), axis=0)[parts.owners]
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
        drawing.name_ticks(ax.xaxis, members, rotation=30, ha="right")
    points = pd.DataFrame({"x": x, "y": weights, "bin": bins, "drawn x": x + jitter})
    points["is drawn"] = points.index % -(-len(x) // _MAX_POINTS) == 0
    members, marks = _members(parts, attribute_name, None), {}
    if not parts.is_categorical(parts.names.attributes.index(attribute_name)):
        marks["one row"], marks["mean"] = _trend(
            ax, points, is_number, drawing.LOWERS, color="black"
        )
    else:
        for (level, rows), style in zip(members.items(), drawing.LINE_STYLES, strict=False):
            marks[level] = _trend(ax, points[rows], is_number, style["color"], **style)[1]
    if (shared := _global_weight(parts, attribute, output)) is not None:
        marks["global weight"] = ax.axhline(shared, color="black", linestyle="--", linewidth=1)
    ax.axhline(0, color=drawing.NEUTRAL, linewidth=0.8)
    drawing.legend(ax, marks)
    left_out = np.isnan(x).sum()
    missing = f" ({left_out:,} rows without a value are left out)" if left_out else ""
    return drawing.label(
        ax, f"The weight of {attribute_name} against {name}", name + missing, y, parts
    )


def _trend(
    ax: Axes, points: pd.DataFrame, is_number: bool, dots: str, **style: Any
) -> tuple[Any, Any]:
    """Draws the rows in the colour `dots`, and their means."""
    drawn, means = points[points["is drawn"]], points.groupby("bin")[["x", "y"]].mean()
    style |= {"marker": "o"} if is_number else {"marker": "D", "linestyle": "none"}
    rows = ax.scatter(drawn["drawn x"], drawn["y"], 8, dots, alpha=0.35, linewidths=0)
    return rows, ax.plot(means["x"], means["y"], markersize=4, **style)[0]


def _members(parts: LinearParts, name: str, groups: ArrayLike | None) -> dict[str, Array]:
    """Masks of the rows whose weights belong together.

    A text column's weight changes with its level even in a global model. Mixing levels would show
    that as an effect of whatever predicts the level. Rare levels that do not fit are left out.
    """
    members, position = drawing.split_groups(groups, len(parts)), parts.names.attributes.index(name)
    if not parts.is_categorical(position):
        return members
    levels = pd.Series([show_value(value) for value in parts.values()[:, position]])
    common = levels.value_counts().index[: max(1, _MAX_LINES // len(members))]
    return {
        f"{name} = {level}" + ("" if groups is None else f", {group}"): chosen
        for level in sorted(common)
        for group, rows in members.items()
        if (chosen := rows & (levels == level).to_numpy()).any()
    }


def _global_weight(
    parts: LinearParts, attribute: str | int, output: str | int | None
) -> float | None:
    if (weights := parts.global_weights()) is None:
        return None
    own = parts.in_own_units(weights)[choose_attribute(parts, attribute)]
    return float(parts.family.centre(own) @ required_output(parts, output).signs)


def _weights(
    parts: LinearParts, attribute: str | int, output: str | int | None
) -> tuple[Array, str, str]:
    """One weight for each row or real step, the attribute's name, and an axis label."""
    drawing.require_finite(parts)
    position, chosen = choose_attribute(parts, attribute), required_output(parts, output)
    pieces = [
        one.flat(one.in_own_units(one.weights())[..., position, :]).copy() for one in parts.chunks()
    ]
    label = drawing.with_units(f"Weight toward {chosen.name}", parts.family.wording.units)
    weights = parts.family.centre(np.concatenate(pieces)) @ chosen.signs
    return weights, parts.names.attributes[position], label
