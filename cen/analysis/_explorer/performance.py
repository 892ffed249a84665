"""A model's performance in its field's own scores."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn import metrics

from cen import survival
from cen._families import Family
from cen._types import Array
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._plots import drawing
from cen.analysis._plots.survival import plot_calibration
from cen.survival import _concordance

_MAX_SUBGROUPS = 50


def table(data: Observations, subgroups: Any) -> pd.DataFrame:
    """A line for all rows, and one for each subgroup. A score that is undefined there is NaN."""
    predicted, owners = data.predict(data.parts), data.parts.owners
    members = {"all rows": np.ones(len(data.parts), bool)} | _members(subgroups, len(data.parts))
    lines = {
        name: {"rows": rows.sum(), **_scores(data, predicted, rows[owners])}
        for name, rows in members.items()
    }
    return pd.DataFrame.from_dict(lines, "index")


def _members(subgroups: Any, rows: int) -> dict[str, Array]:
    if subgroups is None:
        return {}
    if np.ndim(subgroups) != 1 or len(subgroups) != rows:
        raise ValueError(
            f"`subgroups` needs one label for each of the {rows:,} rows. "
            f"Received shape {np.shape(subgroups)}"
        )
    codes, names = pd.factorize(pd.Series(subgroups), sort=True, use_na_sentinel=False)
    if len(names) > _MAX_SUBGROUPS:
        raise ValueError(
            f"`subgroups` has {len(names):,} labels, and the limit is {_MAX_SUBGROUPS}. Bin it "
            "first, for example with `pd.qcut`."
        )
    return {str(name): codes == code for code, name in enumerate(names)}


def _scores(data: Observations, predicted: Array, chosen: Array) -> dict[str, float]:
    family, own, targets = data.family, predicted[chosen], data.targets[chosen]
    if family.time_grid is not None:
        return _time_scores(family, own, targets, data.y[chosen])
    if not family.has_classes:
        offset = (data.log_exposure + np.zeros((len(chosen), 1)))[chosen]
        r_squared = family.score(own, targets, offset) if np.ptp(targets, axis=0).any() else np.nan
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
    # Two softmax outputs would count each error twice.
    brier = family.error(own, targets).mean() / (
        2 if family.is_relative and own.shape[1] == 2 else 1
    )
    return {
        "accuracy": family.score(own, targets),
        "AUC": float(np.mean(areas)) if areas else np.nan,
        "Brier score": brier,
        "calibration error": shares @ np.abs(stated - observed),
    }


def _reliability(
    data: Observations, predicted: Array, targets: Array
) -> tuple[Array, Array, Array]:
    """The mean, how often it came true, and the share of rows, in groups of like probability."""
    if data.family.is_relative:  # of the predicted class
        at = np.arange(len(predicted)), predicted.argmax(axis=1)
        predicted, targets = predicted[at], targets[at]
    stated, happened = predicted.ravel(), targets.ravel()
    count = int(np.clip(len(stated) // 30, 1, 10))
    bins = np.searchsorted(np.quantile(stated, np.arange(1, count) / count), stated)
    groups = pd.DataFrame({"stated": stated, "happened": happened}).groupby(bins)
    return *groups.mean().to_numpy().T, groups.size().to_numpy() / len(stated)


def plots(data: Observations) -> list[Callable[[], Axes]]:
    """The plots of predictions against outcomes."""
    family, predicted = data.family, data.predict(data.parts)
    if family.time_grid is not None:
        return _time_plots(family, predicted, data.targets, data.y)
    if family.has_exposure:  # most counts are zero, so single rows show nothing
        rates = predicted / np.exp(data.log_exposure)
        return [functools.partial(_plot_totals, rates, predicted, data.targets, "outcome")]
    return [functools.partial(_plot, data, predicted)]


def _plot(data: Observations, predicted: Array) -> Axes:
    ax = drawing.axes(None, 4.8, 4.2)
    if data.family.has_classes:
        ax.plot(*_reliability(data, predicted, data.targets)[:2], "o-", color=drawing.LOWERS)
        labels = "Calibration, in groups of rows", "Predicted probability", "Share that came true"
    else:
        shown = slice(None, None, -(-len(data) // 2000))
        ax.scatter(predicted[shown], data.targets[shown], 8, drawing.LOWERS, alpha=0.4, lw=0)
        labels = "Predictions against outcomes", "Prediction", "Outcome"
    middle = sum(ax.get_xlim()) / 2
    ax.axline((middle, middle), slope=1, color=drawing.NEUTRAL, linestyle="--")
    return drawing.label(ax, *labels)


def _logs(family: Any, predicted: Array) -> Array:
    logs = np.log(predicted.clip(1e-300))
    return family.by_cause(logs) if family.causes() else logs


def _causes(family: Family) -> dict[str, int | None]:
    """Each cause's code, by the end of its scores' names."""
    names = list(family.causes())
    return {f", {n}": code for code, n in enumerate(names, 1)} if len(names) > 1 else {"": None}


def _totals(family: Any, predicted: Array, targets: Array) -> tuple[Array, Array]:
    """The expected and the seen events of hazards within the grid, each (rows, causes)."""
    events, at_risk = family.split(targets)
    return np.sum(family.by_cause(predicted) * at_risk, axis=2), events.sum(axis=2)


def _time_scores(family: Family, predicted: Array, targets: Array, y: Array) -> dict[str, float]:
    logs, grid = _logs(family, predicted), np.asarray(family.time_grid)
    result: dict[str, float] = {}
    (time, codes, *entry), risk = y.T, -survival.restricted_mean_time(logs, grid)
    for position, (ending, cause) in enumerate(_causes(family).items()):
        event, outcomes = codes == (cause or 1), {"time": time, "event": codes, "cause": cause}
        line = {"events": event.sum()}
        if len(y.T) > 2:  # late entry
            expected, seen = (one[:, position].sum() for one in _totals(family, predicted, targets))
            line = {"events": seen, "expected events": expected}
            risk = logs[:, position].mean(axis=1)
        if cause is None or len(y.T) > 2:
            line["C"] = _or_nan(_concordance.harrell, time, event, risk, np.ones(len(y)), *entry)
        else:
            line["C"] = _or_nan(survival.incidence_concordance, logs, grid, grid[-1], **outcomes)
        line["integrated Brier score"] = _or_nan(
            survival.integrated_brier_score, logs, grid, **outcomes, entry=next(iter(entry), None)
        )
        result |= {name + ending: value for name, value in line.items()}
    return result


def _or_nan(score: Callable, *arguments: Any, **options: Any) -> float:
    try:
        return float(score(*arguments, **options))
    except ValueError:  # too few events
        return np.nan


def _time_plots(
    family: Family, predicted: Array, targets: Array, y: Array
) -> list[Callable[[], Axes]]:
    logs, grid, causes = _logs(family, predicted), np.asarray(family.time_grid), _causes(family)
    if len(y.T) > 2:  # with late entry, a curve from time zero cannot be set against these rows
        rates, (expected, seen) = logs.mean(axis=2), _totals(family, predicted, targets)
        return [
            functools.partial(_plot_totals, rates[:, i], expected[:, i], seen[:, i], f"events{end}")
            for i, end in enumerate(causes)
        ]
    at, count = min(np.median(y[:, 0]), grid[-1]), int(np.clip(len(y) // 40, 1, 10))
    plot = functools.partial(plot_calibration, logs, grid, at, time=y[:, 0], event=y[:, 1])
    labels: Any = {"time_unit": family.time_unit, "cause_names": [*family.causes()]}
    return [functools.partial(plot, num_groups=count, cause=c, **labels) for c in causes.values()]


def _plot_totals(rates: Array, expected: Array, seen: Array, noun: str) -> Axes:
    """Expected against observed means, in groups of rows with like rates."""
    groups = np.array_split(np.argsort(rates.ravel()), np.clip(np.count_nonzero(seen) // 20, 1, 10))
    means = [[one.ravel()[rows].mean() for rows in groups] for one in (expected, seen)]
    ax = drawing.axes(None, 4.8, 4.2)
    ax.plot(*means, "o", color=drawing.LOWERS)
    ax.axline((means[0][0],) * 2, slope=1, color=drawing.NEUTRAL, linestyle="--")
    return drawing.label(
        ax, "Calibration, in groups of like rate", f"Mean expected {noun}", f"Mean observed {noun}"
    )
