"""A model's performance in its field's own scores."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn import metrics

from cen._types import Array
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._plots import drawing
from cen.analysis._report import time_scores
from cen.analysis._report.time_scores import plot_totals


def table(data: Observations, subgroups: Any) -> pd.DataFrame:
    """A line for all rows, and one for each subgroup. A score that is undefined there is NaN."""
    predicted, owners = data.predict(data.parts), data.parts.owners
    everyone = drawing.split_groups(None, len(data.parts))
    members = everyone | drawing.split_groups(subgroups, len(data.parts))
    lines = {
        name: {"rows": rows.sum(), **_scores(data, predicted, rows[owners])}
        for name, rows in members.items()
    }
    return pd.DataFrame.from_dict(lines, "index")


def _scores(data: Observations, predicted: Array, chosen: Array) -> dict[str, float]:
    family, own, targets = data.family, predicted[chosen], data.targets[chosen]
    if family.time_grid is not None:
        return time_scores.scores(family, own, targets, data.y[chosen])
    if not family.has_classes:
        r_squared = family.score(own, targets) if np.ptp(targets, axis=0).any() else np.nan
        return {
            family.wording.score: r_squared,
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


def _reliability(
    data: Observations, predicted: Array, targets: Array
) -> tuple[Array, Array, Array]:
    """In groups of like probability: its mean, how often it came true, and the group's share."""
    if data.family.is_relative:  # of the predicted class
        at = np.arange(len(predicted)), predicted.argmax(axis=1)
        predicted, targets = predicted[at], targets[at]
    stated, happened = predicted.ravel(), targets.ravel()
    count = int(np.clip(len(stated) // 30, 1, 10))
    bins = np.searchsorted(np.quantile(stated, np.arange(1, count) / count), stated)
    groups = pd.DataFrame({"stated": stated, "happened": happened}).groupby(bins)
    return *groups.mean().to_numpy().T, groups.size().to_numpy() / len(stated)


def plots(data: Observations) -> list[Callable[[], Axes]]:
    """Of predictions against outcomes."""
    family, predicted = data.family, data.predict(data.parts)
    if family.time_grid is not None:
        return time_scores.plots(family, predicted, data.targets, data.y)
    if family.has_exposure:  # most counts are zero, so single rows show nothing
        rates = predicted / np.exp(data.log_exposure)
        return [functools.partial(plot_totals, rates, predicted, data.targets, "outcome")]
    return [functools.partial(_plot, data, predicted)]


def _plot(data: Observations, predicted: Array) -> Axes:
    ax = drawing.axes(None, 4.8, 4.2)
    if data.family.has_classes:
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
