"""Plots of survival explanations and predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cen import _checks
from cen._types import ArrayLike
from cen.analysis._plots import drawing
from cen.explanations._explanation import Explanation
from cen.explanations._parts import INTERCEPT
from cen.explanations._view import required_output, show_value
from cen.survival import _causes, _curves, _data, calibration


def plot_time_heatmap(
    explanation: Explanation,
    *,
    show: str = "contributions",
    max_attributes: int = 12,
    ax: Axes | None = None,
    output: str | None = None,
) -> Axes:
    """Draws what drives one row's risk at which time, as in the paper's Fig. 7.11.

    Each column is one interval. Red pushes the event into that interval, or raises its hazard.

    Args:
        explanation: One row of a survival explanation. For `ContextualSurvival`,
            `explanation.cumulative()[0]` is the easier one to read.
        show: `"contributions"`, with lines for the other attributes and the bias so that a column
            adds up to its score; or `"weights"`.
        max_attributes: How many attributes to show: those with the largest values.
        ax: Where to draw. By default, a new figure.
        output: The cause's name, if there are several.
    """
    parts = drawing.one_row(explanation)
    _checks.choice("show", show, ("contributions", "weights"))
    if parts.family.time_grid is None:
        raise ValueError(
            "This plot needs an explanation of ContextualSurvival or ContextualHazard."
        )
    columns, subject = np.arange(parts.num_outputs), ""
    if parts.family.causes():
        chosen = required_output(parts, output)
        columns, subject = np.flatnonzero(chosen.signs), f", for {chosen.name}"
    if len(columns) != len(parts.family.time_grid):
        raise ValueError("These effects are the same at all times. Use `plot_contributions`.")
    terms = parts.terms((0,))
    values, names = getattr(terms, show)[:, columns], list(terms.names)
    if show == "contributions":
        pairs = zip(names, np.asarray(terms.values), strict=True)
        names = [f"{name} = {show_value(value, 3)}" for name, value in pairs]
    order = np.argsort(-np.abs(values).mean(axis=1), kind="stable")
    order = order[values[order].any(axis=1)] if values.any() else order
    shown, others = np.split(order, [_checks.integer("max_attributes", max_attributes)])
    table, names = list(values[shown]), [names[i] for i in shown]
    if show == "contributions":
        if len(others):
            table.append(values[others].sum(axis=0))
            names.append(f"{len(others)} other attributes")
        labels = {"bias": "bias (baseline and context)", INTERCEPT: "baseline"}
        for name, line in parts.bias_lines().items():
            table.append(line[0][columns])
            names.append(labels.get(name, name))

    ax = drawing.axes(ax, 9, drawing.list_height(names) + 0.5)
    legend = drawing.with_units(show[:-1].capitalize(), parts.family.wording.units)
    # The bias holds the baseline curve, and on its scale every attribute would look white.
    scale = np.abs(table[:-1] if show == "contributions" else table).max()
    drawing.heat_map(ax, np.array(table), legend, limit=float(scale), aspect="auto")
    drawing.name_ticks(ax.yaxis, names)
    edges = np.array(_data.edge_labels(parts.family.time_grid))
    marked = np.unique(np.linspace(0, len(edges) - 1, 9).round().astype(int))
    drawing.name_ticks(ax.xaxis, edges[marked], marked - 0.5)
    x = f"{_time_label(parts.family.time_unit)}, one column for each interval"
    return drawing.label(
        ax, f"Row {parts.labels.first()}: {show} over time{subject}", x, "Attribute", parts
    )


def plot_survival_curves(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    time_unit: str | None = None,
    max_curves: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Draws predicted survival curves, as in the paper's Fig. 7.12.

    Args:
        predictions: As in `cen.survival.survival_function`.
        time_grid: The grid that they refer to.
        groups: A label for each row. Each group gets a colour, and its mean curve in bold.
        time_unit: A word such as "days", for the axis.
        max_curves: How many rows, evenly spaced, get a thin curve. The means use all rows.
        ax: Where to draw. By default, a new figure.
    """
    knots, curves = _curves.read(predictions, time_grid).as_lines()
    count = _checks.integer("max_curves", max_curves)
    drawn = np.isin(range(len(curves)), np.linspace(0, len(curves) - 1, count).astype(int))
    members = drawing.split_groups(groups, len(curves))
    ax, means = drawing.axes(ax, 7.5, 4), {}
    for (name, rows), style in zip(members.items(), drawing.LINE_STYLES, strict=False):
        if rows.sum() > 1:
            ax.plot(knots, curves[rows & drawn].T, color=style["color"], alpha=0.25, linewidth=0.7)
            name = f"{name} (mean of {rows.sum():,})"
        means[name] = ax.plot(knots, curves[rows].mean(axis=0), linewidth=2.5, zorder=3, **style)[0]
    ax.set(xlim=(0, knots[-1]), ylim=(0, 1.02))
    drawing.legend(ax, means)
    return drawing.label(
        ax, "Predicted survival", _time_label(time_unit), "Probability of no event yet"
    )


def plot_cumulative_incidence(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    cause_names: Sequence[str] | None = None,
    time_unit: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws each cause's predicted risk over time, as a mean over the rows.

    Args:
        predictions: As in `cen.survival.cumulative_incidence`.
        time_grid: The grid that they refer to.
        groups: A label for each row, such as a patient's name or an arm. Each group gets a colour,
            and each cause a kind of line.
        cause_names: A name for each cause.
        time_unit: A word such as "days", for the axis.
        ax: Where to draw. By default, a new figure.
    """
    curves = _curves.read(predictions, time_grid)
    names = _causes.cause_names(cause_names, curves.num_causes)
    times = np.union1d(curves.edges, np.linspace(0, curves.edges[-1], 50))
    incidence, members = curves.incidence(times), drawing.split_groups(groups, len(curves))
    ax, marks, styles = drawing.axes(ax, 7.5, 4), {}, drawing.LINE_STYLES
    if len(names) > 3 and len(members) > 1:
        raise ValueError("Lines of more than three causes cannot be told apart across `groups`.")
    for number, (group, rows) in enumerate(members.items()):
        for cause, (name, line) in enumerate(zip(names, incidence[rows].mean(axis=0), strict=True)):
            style = styles[cause if groups is None else number]
            if groups is not None and len(names) > 1:
                style = style | {"linestyle": ("-", "--", ":")[cause]}
            key = name if groups is None else f"{group}: {name}"
            marks[key] = ax.plot(times, line, linewidth=2, **style)[0]
    ax.set(xlim=(0, times[-1]), ylim=(0, None))
    drawing.legend(ax, marks)
    return drawing.label(
        ax, "Predicted cumulative incidence", _time_label(time_unit), "Risk so far"
    )


def plot_calibration(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    at: float,
    *,
    time: Any,
    event: Any,
    num_groups: int = 10,
    time_unit: str | None = None,
    ax: Axes | None = None,
    cause: int | None = None,
    cause_names: Sequence[str] | None = None,
) -> Axes:
    """Draws predicted survival at one time against Kaplan-Meier, in groups of similar prediction.

    With `cause`, it draws that cause's incidence against Aalen-Johansen. The arguments are those of
    `cen.survival.calibration`, and `time_unit` and `cause_names` are for the labels.
    """
    options = {"time": time, "event": event, "num_groups": num_groups, "cause": cause}
    table = calibration(predictions, time_grid, at, **options)
    noun, method, top = "survival", "Kaplan-Meier", 1.0
    if cause is not None:
        count = _curves.read(predictions, time_grid).num_causes
        name = _causes.cause_names(cause_names, count)[cause - 1]
        noun, method = f"risk of {name}", "Aalen-Johansen"
        top = min(1.0, 1.1 * table[["predicted", "upper"]].max(axis=None))
    ax = drawing.axes(ax, 5, 5.3)
    marks: dict[str, Any] = {
        "perfect calibration": ax.plot([0, 1], [0, 1], "--", color=drawing.NEUTRAL)[0]
    }
    is_stale = (table["followed"] == 0) & (table["observed"] != float(cause is not None))
    for name, part, fill in (
        ("a group of rows, with its 95% interval", table[~is_stale], drawing.LOWERS),
        ("a group whose follow-up ended earlier", table[is_stale], "white"),
    ):
        if len(part):
            reach = np.abs(part[["lower", "upper"]].to_numpy().T - part["observed"].to_numpy())
            marks[name] = ax.errorbar(
                part["predicted"], part["observed"], reach, fmt="o", color=drawing.LOWERS, mfc=fill
            )
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    drawing.legend(ax, marks, below=True)
    title = f"Calibration at {at:g} {time_unit}" if time_unit else f"Calibration at time {at:g}"
    return drawing.label(ax, title, f"Predicted {noun}", f"Observed {noun} ({method})")


def _time_label(unit: str | None) -> str:
    return drawing.with_units("Time", unit or "")
