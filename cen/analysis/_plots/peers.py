"""Plots that set CEN beside post-hoc methods."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cen import _checks
from cen.analysis._faithfulness import Faithfulness
from cen.analysis._lime_comparison import LimeComparison
from cen.analysis._plots import drawing
from cen.explanations._view import RowView, show_value


def plot_lime_comparison(
    comparison: LimeComparison,
    row: int = 0,
    *,
    output: str | int | None = None,
    max_attributes: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draws one row's largest contributions according to CEN and to matched LIME.

    Args:
        comparison: From `compare_with_lime`.
        row: A position among the compared rows.
        output: A name or position. By default, the one that the row's figures are for.
        max_attributes: How many attributes to show: the largest under either method.
        ax: Where to draw. By default, a new figure.
    """
    if not isinstance(comparison, LimeComparison):
        raise TypeError(
            f"Pass the result of `compare_with_lime`. Received a {type(comparison).__name__}"
        )
    parts = [drawing.one_row(one[row]) for one in (comparison.cen, comparison.lime)]
    output = comparison.to_frame()["output"].iloc[row] if output is None else output
    ours, theirs = (RowView(one, output) for one in parts)
    sizes = np.maximum(np.abs(ours.contributions), np.abs(theirs.contributions))
    shown = np.argsort(-sizes, kind="stable")[: _checks.integer("max_attributes", max_attributes)]
    names = [f"{ours.names[i]} = {show_value(ours.values[i])}" for i in shown]
    ax, places = drawing.axes(ax, 8, drawing.list_height(names) + 0.5), np.arange(len(shown))
    marks = {
        "CEN": ax.barh(places - 0.2, ours.contributions[shown], 0.4, color="#0072b2"),
        "LIME, matched": ax.barh(places + 0.2, theirs.contributions[shown], 0.4, color="#e69f00"),
    }
    ax.axvline(0, color="black", linewidth=0.8)
    ax.yaxis.set_inverted(True)
    ax.use_sticky_edges = False
    drawing.name_ticks(ax.yaxis, names)
    drawing.legend(ax, marks)
    x = drawing.with_units(f"Contribution to the score of {ours.output}", ours.units)
    return drawing.label(
        ax, f"{ours.subject}. {comparison.setting}", x, "Attribute and its value", parts[0]
    )


def plot_consistency(table: pd.DataFrame, damage: str = "noise", *, ax: Axes | None = None) -> Axes:
    """Draws one panel of the paper's Fig. 7.9.

    Args:
        table: From `consistency`.
        damage: `"noise"` or `"keep"`.
        ax: Where to draw. By default, a new figure.
    """
    _checks.choice("damage", damage, list(table.index.unique("damage")))
    table = 100 * table.loc[damage].sort_index(ascending=damage == "noise")
    curves = {
        "CEN's test error": table["cen_error"],
        "LIME disagrees with the black box": 100 - table["lime_agreement"],
        "variance that LIME leaves unexplained": 100 - table["lime_fidelity"],
    }
    ax, marks = drawing.axes(ax, 7.5, 3.8), {}
    for name, marker, style in zip(curves, "os^", drawing.LINE_STYLES, strict=False):
        (marks[name],) = ax.plot(curves[name].to_numpy(), marker=marker, **style)
    drawing.legend(ax, marks)
    is_noise = damage == "noise"
    drawing.name_ticks(ax.xaxis, [f"{v:g}" if is_noise else f"{100 * v:g}%" for v in table.index])
    x = (
        "Noise, in standard deviations of the attributes"
        if is_noise
        else "Share of the attributes kept"
    )
    return drawing.label(ax, "CEN and LIME with damaged attributes", x, "Percent (lower is better)")


def plot_faithfulness(
    result: Faithfulness, curve: str = "deletion", *, ax: Axes | None = None
) -> Axes:
    """Draws the mean score as each method's highest-ranked parts are deleted or inserted.

    Args:
        result: From `faithfulness`.
        curve: `"deletion"`, where lower is better, or `"insertion"`, where higher is.
        ax: Where to draw. By default, a new figure.
    """
    if not isinstance(result, Faithfulness):
        raise TypeError(f"Pass the result of `faithfulness`. Received a {type(result).__name__}")
    is_deletion = _checks.choice("curve", curve, ("deletion", "insertion")) == "deletion"
    ax, areas, marks = drawing.axes(ax, 7.5, 4), result.summary()[curve], {}
    lines = zip(result.curves.loc[curve].iterrows(), drawing.LINE_STYLES, "os^vx", strict=False)
    for (method, scores), style, marker in lines:
        (line,) = ax.plot(100 * scores.index.astype(float), scores, **style)
        line.set(marker=marker, markevery=2, mfc="none")
        marks[f"{method} (area {areas[method]:.2f})"] = line
    drawing.legend(ax, marks)
    title = "Deletion: lower is better" if is_deletion else "Insertion: higher is better"
    x = f"Parts {'deleted' if is_deletion else 'inserted'}, the highest-ranked first (%)"
    return drawing.label(ax, title, x, "Mean score of the prediction")
