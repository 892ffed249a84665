"""A survival model's performance, for the report."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cen import survival
from cen._families import Family
from cen._types import Array
from cen.analysis._plots import drawing
from cen.analysis._plots.survival import plot_calibration
from cen.survival import _concordance


def _logs(family: Any, predicted: Array) -> Array:
    logs = np.log(predicted.clip(1e-300))
    return family.by_cause(logs) if family.pools() else logs


def _causes(family: Family) -> dict[str, int | None]:
    """Each cause's code, by the end of its scores' names."""
    names = list(family.pools())
    return {f", {n}": code for code, n in enumerate(names, 1)} if len(names) > 1 else {"": None}


def _totals(family: Any, predicted: Array, targets: Array) -> tuple[Array, Array]:
    """For hazards, (rows, causes) twice: the expected and the seen events, within the grid."""
    events, at_risk = family.split(targets)
    return np.sum(family.by_cause(predicted) * at_risk, axis=2), events.sum(axis=2)


def scores(family: Family, predicted: Array, targets: Array, y: Array) -> dict[str, float]:
    logs, grid = _logs(family, predicted), np.asarray(family.time_grid)
    result: dict[str, float] = {}
    (time, codes, *entry), risk = y.T, -survival.restricted_mean_time(logs, grid)
    for position, (ending, cause) in enumerate(_causes(family).items()):
        event, outcomes = codes == (cause or 1), {"time": time, "event": codes, "cause": cause}
        line = {"events": event.sum()}
        if len(y.T) > 2:  # late entry, which the weights for censoring do not allow for
            expected, seen = (one[:, position].sum() for one in _totals(family, predicted, targets))
            line = {"events": seen, "expected events": expected}
            risk = logs[:, position].mean(axis=1)
        if cause is None or len(y.T) > 2:
            line["C"] = _or_nan(_concordance.harrell, time, event, risk, np.ones(len(y)), *entry)
        else:
            line["C"] = _or_nan(survival.incidence_concordance, logs, grid, grid[-1], **outcomes)
        if len(y.T) == 2:
            line["integrated Brier score"] = _or_nan(
                survival.integrated_brier_score, logs, grid, **outcomes
            )
        result |= {name + ending: value for name, value in line.items()}
    return result


def _or_nan(score: Any, *arguments: Any, **options: Any) -> float:
    try:
        return float(score(*arguments, **options))
    except (ValueError, ImportError):  # too few events, or no `survival` extra
        return np.nan


def plots(family: Family, predicted: Array, targets: Array, y: Array) -> list[Callable[[], Axes]]:
    logs, grid, causes = _logs(family, predicted), np.asarray(family.time_grid), _causes(family)
    if len(y.T) > 2:  # with late entry, a curve from time zero cannot be set against these rows
        rates, (expected, seen) = logs.mean(axis=2), _totals(family, predicted, targets)
        return [
            functools.partial(plot_totals, rates[:, i], expected[:, i], seen[:, i], f"events{end}")
            for i, end in enumerate(causes)
        ]
    at, count = min(np.median(y[:, 0]), grid[-1]), int(np.clip(len(y) // 40, 1, 10))
    options: Any = {
        "num_groups": count,
        "time_unit": family.time_unit,
        "cause_names": [*family.pools()],
    }
    plot = functools.partial(plot_calibration, logs, grid, at, time=y[:, 0], event=y[:, 1])
    return [functools.partial(plot, **options, cause=cause) for cause in causes.values()]


def plot_totals(rates: Array, expected: Array, seen: Array, noun: str) -> Axes:
    """Expected against observed means, in groups of rows with like rates."""
    groups = np.array_split(np.argsort(rates.ravel()), np.clip(np.count_nonzero(seen) // 20, 1, 10))
    means = [[one.ravel()[rows].mean() for rows in groups] for one in (expected, seen)]
    ax = drawing.axes(None, 4.8, 4.2)
    ax.plot(*means, "o", color=drawing.LOWERS)
    ax.axline((means[0][0],) * 2, slope=1, color=drawing.NEUTRAL, linestyle="--")
    return drawing.label(
        ax, "Calibration, in groups of like rate", f"Mean expected {noun}", f"Mean observed {noun}"
    )
