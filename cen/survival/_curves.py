"""Survival curves and typical times, from predictions."""

from typing import Any

import numpy as np

from cen import _backend, _checks
from cen._types import Array
from cen.survival._data import as_numbers, check_grid


def survival_function(predictions: Any, time_grid: Any, times: Any) -> Array:
    """Returns (rows, times): the probability that the event has not happened by each time.

    Curves are linear inside an interval. The model says nothing about what happens past the grid,
    so there a curve keeps its last value, which is an upper bound.

    Args:
        predictions: (rows, intervals + 1) log-probabilities, as `model.predict` returns them.
        time_grid: The grid that they refer to.
        times: One time or several, zero or more, in any order.
    """
    knots, curves = at_knots(predictions, time_grid)
    if np.asarray(times).dtype == bool:
        raise ValueError("`times` must be numbers, and not True or False.")
    times = as_numbers("times", times)
    if not (times >= 0).all():
        raise ValueError(f"`times` must be zero or more. Received: {_checks.listing(times)}")
    return interpolate(knots, curves, times)


def median_time(predictions: Any, time_grid: Any) -> Array:
    """Returns (rows,): when each curve falls to one half. Infinity if that is past the grid."""
    knots, curves = at_knots(predictions, time_grid)
    median = np.full(len(curves), np.inf)
    rows = np.flatnonzero(curves[:, -1] <= 0.5)
    after = (curves[rows] <= 0.5).argmax(axis=1)
    high, low = curves[rows, after - 1], curves[rows, after]
    median[rows] = knots[after - 1] + np.diff(knots)[after - 1] * (high - 0.5) / (high - low)
    return median


def restricted_mean_time(
    predictions: Any, time_grid: Any, *, horizon: float | None = None
) -> Array:
    """Returns (rows,): the area under each curve up to `horizon`, by default the grid's end.

    It is the expected event-free time within the horizon. Its negative serves as a risk.
    """
    knots, curves = at_knots(predictions, time_grid)
    end = knots[-1] if horizon is None else within_grid("horizon", horizon, knots).item()
    times = np.append(knots[knots < end], end)
    return np.asarray(np.trapezoid(interpolate(knots, curves, times), times, axis=1))


def predictions_from_curves(curves: Any) -> Array:
    """Turns any model's survival curves into predictions, so that they can be scored here.

    Args:
        curves: (rows, intervals) survival probabilities at the right edges of a time grid.
    """
    curves = np.asarray(curves, float)
    mass = -np.diff(curves, prepend=1, append=0) if curves.ndim == 2 else np.array(np.nan)
    if not (mass >= -1e-6).all():
        raise ValueError(
            "`curves` must be (rows, intervals) probabilities that never rise along a row. If the "
            f"times run down the rows, transpose it. Received shape {curves.shape}"
        )
    return np.log(np.maximum(mass, np.finfo("float32").tiny))


def at_knots(predictions: Any, time_grid: Any) -> tuple[Array, Array]:
    """Checks predictions. Returns the times 0, t1, ..., tm and each row's survival at them."""
    grid, logs = check_grid(time_grid), _backend.to_host(predictions).astype(float)
    if logs.ndim != 2 or logs.shape[1] != len(grid) + 1:
        raise ValueError(
            f"A time grid of {len(grid)} intervals needs predictions of shape (rows, "
            f"{len(grid) + 1}). Received {logs.shape}"
        )
    if np.isnan(logs).any():
        raise ValueError(
            "The predictions hold NaN in the rows at positions "
            f"{_checks.listing(np.flatnonzero(np.isnan(logs).any(axis=1)))}. Check those rows' "
            "inputs for missing values."
        )
    curves = np.cumsum(np.exp(np.minimum(logs, 1))[:, ::-1], axis=1)[:, ::-1]
    if not np.allclose(curves[:, 0], 1, atol=1e-3):
        raise ValueError(
            "`predictions` must be log-probabilities whose exponentials sum to one in each row. "
            "Pass `np.log(probabilities)`, or convert curves with `predictions_from_curves`."
        )
    return np.append(0, grid), curves / curves[:, :1]


def interpolate(knots: Array, curves: Array, times: Array) -> Array:
    position = np.interp(times, knots, np.arange(len(knots)))
    before = np.minimum(position.astype(int), len(knots) - 2)
    share = position - before
    return curves[:, before] * (1 - share) + curves[:, before + 1] * share


def within_grid(name: str, times: Any, grid: Array) -> Array:
    times = as_numbers(name, times)
    if not ((times >= 0) & (times <= grid[-1] * (1 + 1e-6))).all():  # allows float32 rounding
        raise ValueError(
            f"`{name}` must lie between 0 and the grid's end, {grid[-1]:g}: the model predicts "
            f"nothing later. Received: {_checks.listing(times)}"
        )
    return times
