"""Deletion and insertion curves."""

from matplotlib.axes import Axes

from cen import _checks
from cen.analysis._faithfulness import Faithfulness
from cen.analysis._plots import drawing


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
    lines = zip(result.curves.loc[curve].iterrows(), drawing.line_styles(), "os^vx", strict=False)
    for (method, scores), style, marker in lines:
        marks[f"{method} (area {areas[method]:.2f})"] = ax.plot(
            100 * scores.index.astype(float),
            scores,
            marker=marker,
            markevery=2,
            mfc="none",
            **style,
        )[0]
    drawing.legend(ax, marks)
    title = "Deletion: lower is better" if is_deletion else "Insertion: higher is better"
    x = f"Parts {'deleted' if is_deletion else 'inserted'}, the highest-ranked first (%)"
    return drawing.label(ax, title, x, "Mean score of the prediction")
