"""A model's performance in its field's own scores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn import metrics

from cen import survival
from cen._types import Array
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._plots import drawing
from cen.analysis._plots.survival import plot_calibration


def table(data: Observations, subgroups: Any) -> pd.DataFrame:
    """A line for all rows, and one for each subgroup. A score that is undefined there is NaN."""
    predicted, owners = data.predict(data.parts), data.parts.owners()
    members = {"all rows": np.ones(len(data.parts), bool)} | drawing.split_groups(
        subgroups, len(data.parts)
    )
    lines = {
        name: {"rows": rows.sum(), **_scores(data, predicted, rows[owners])}
        for name, rows in members.items()
    }
    return pd.DataFrame.from_dict(lines, "index")


def _scores(data: Observations, predicted: Array, chosen: Array) -> dict[str, float]:
    family, own, targets = data.family, predicted[chosen], data.targets[chosen]
    if family.time_grid is not None:
        logs, (time, event) = np.log(own.clip(1e-300)), data.y[chosen].T
        risk = -survival.restricted_mean_time(logs, family.time_grid)
        return {
            "events": event.sum(),
            "C": _or_nan(survival.concordance_index, time, event, risk),
            "integrated Brier score": _or_nan(
                survival.integrated_brier_score, logs, family.time_grid, time=time, event=event
            ),
        }
    if not family.has_classes:
        r_squared = family.score(own, targets) if np.ptp(targets, axis=0).any() else np.nan
        return {
            "R²": r_squared,
            "mean absolute error": np.abs(own - targets).mean(),
            "mean error": (own - targets).mean(),
        }
    areas = [
        metrics.roc_auc_score(y > 0.5, p)
        for y, p in zip(targets.T, own.T, strict=True)
        if np.ptp(1 * (y > 0.5))
    ]
    stated, observed, shares = _reliability(data, own, targets)
    return {
        "accuracy": family.score(own, targets),
        "AUC": float(np.mean(areas)) if areas else np.nan,
        "Brier score": family.error(own, targets).mean(),
        "calibration error": shares @ np.abs(stated - observed),
    }


def _or_nan(score: Any, *arguments: Any, **options: Any) -> float:
    try:
        return float(score(*arguments, **options))
    except (ValueError, ImportError):  # too few events, or no `survival` extra
        return np.nan


def _reliability(
    data: Observations, predicted: Array, targets: Array
) -> tuple[Array, Array, Array]:
    """In groups of like probability: its mean, how often it came true, and the group's share."""
    if data.family.is_relative:  # of the predicted class
        at = np.arange(len(predicted)), predicted.argmax(axis=1)
        predicted, targets = predicted[at], targets[at]
    stated, happened = predicted.ravel(), targets.ravel()
    count = int(np.clip(len(stated) // 30, 1, 10))
    edges = np.quantile(stated, np.arange(1, count) / count)
    _, groups, sizes = np.unique(
        np.searchsorted(edges, stated), return_inverse=True, return_counts=True
    )
    return (
        np.bincount(groups, stated) / sizes,
        np.bincount(groups, happened) / sizes,
        sizes / sizes.sum(),
    )


def plot(data: Observations) -> Axes:
    """Predictions against outcomes."""
    family, predicted = data.family, data.predict(data.parts)
    if family.time_grid is not None:
        time, event = data.y.T
        at, logs = min(np.median(time), family.time_grid[-1]), np.log(predicted.clip(1e-300))
        count = int(np.clip(len(time) // 40, 1, 10))
        return plot_calibration(
            logs,
            family.time_grid,
            at,
            time=time,
            event=event,
            num_groups=count,
            time_unit=family.time_unit,
        )
    ax = drawing.axes(None, 4.8, 4.2)
    if family.has_classes:
        ax.plot(*_reliability(data, predicted, data.targets)[:2], "o-", color=drawing.LOWERS)
        labels = "Calibration, in groups of rows", "Predicted probability", "Share that came true"
    else:
        shown = slice(None, None, -(-len(data) // 2000))
        ax.scatter(
            predicted[shown], data.targets[shown], 8, drawing.LOWERS, alpha=0.4, linewidths=0
        )
        labels = "Predictions against outcomes", "Prediction", "Outcome"
    middle = sum(ax.get_xlim()) / 2
    ax.axline((middle, middle), slope=1, color=drawing.NEUTRAL, linestyle="--")
    return drawing.label(ax, *labels)
