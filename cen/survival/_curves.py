"""Survival curves and typical times, from predictions."""

from collections.abc import Sized
from typing import Any

import numpy as np

from cen import _backend, _checks
from cen._types import Array, ArrayLike
from cen.survival._data import as_numbers, check_grid

_STEPS = 4  # straight pieces that stand in for a hazard interval's curve


class LinearCurves:
    """The paper's curves, which are straight inside each interval. `HazardCurves` is its like."""

    num_causes = 1

    def __init__(self, logs: Array, grid: Array) -> None:
        curves = np.cumsum(np.exp(np.minimum(logs, 1))[:, ::-1], axis=1)[:, ::-1]
        if not np.allclose(curves[:, 0], 1, atol=1e-3):
            raise ValueError(
                "`predictions` must be log-probabilities whose exponentials sum to one in each "
                "row. Pass `np.log(probabilities)`, or convert curves with "
                "`predictions_from_curves`."
            )
        self.edges, self._curves = np.append(0, grid), curves / curves[:, :1]

    def __len__(self) -> int:
        return len(self._curves)

    def survival(self, times: Array) -> Array:
        return interpolate(self.edges, self._curves, times)

    def incidence(self, times: Array) -> Array:
        return 1 - self.survival(times)[:, None]

    def after(self, given: Array, times: Array) -> Array:
        """(rows, 1, times): the incidence, given no event up to each row's own time."""
        position = np.interp(given, self.edges, np.arange(len(self.edges)))[:, None]
        reached = np.sum(self._curves * (1 - np.abs(position - range(len(self.edges)))).clip(0), 1)
        return (1 - self.survival(times) / reached[:, None].clip(1e-300)).clip(0)[:, None]

    def restricted_mean(self, end: float) -> Array:
        times = np.append(self.edges[self.edges < end], end)
        return np.trapezoid(self.survival(times), times, axis=1)

    def median(self) -> Array:
        knots, curves = self.as_lines()
        median = np.full(len(curves), np.inf)
        rows = np.flatnonzero(curves[:, -1] <= 0.5)
        after = (curves[rows] <= 0.5).argmax(axis=1)
        high, low = curves[rows, after - 1], curves[rows, after]
        median[rows] = knots[after - 1] + np.diff(knots)[after - 1] * (high - 0.5) / (high - low)
        return median

    def as_lines(self) -> tuple[Array, Array]:
        return self.edges, self._curves


class HazardCurves:
    """The curves that hazards give. Past the grid, every curve keeps its last value."""

    def __init__(self, logs: Array, grid: Array) -> None:
        """Takes (rows, causes, intervals) log hazards."""
        hazards = np.exp(logs.clip(-300, 300))
        self.edges, self.num_causes = np.append(0, grid), logs.shape[1]
        self._total, self._widths = hazards.sum(axis=1), np.diff(self.edges)
        self._shares = hazards / self._total[:, None]
        self._passed = np.pad(np.cumsum(self._total * self._widths, axis=1), ((0, 0), (1, 0)))

    def __len__(self) -> int:
        return len(self._total)

    def _locate(self, times: Array) -> tuple[Array, Array]:
        """Each time's interval, and the (rows, times) hazard that has built up inside it."""
        times = np.minimum(times, self.edges[-1])
        interval = np.searchsorted(self.edges[1:], times)
        return interval, self._total[:, interval] * (times - self.edges[interval])

    def survival(self, times: Array) -> Array:
        interval, inside = self._locate(times)
        return np.exp(-self._passed[:, interval] - inside)

    def incidence(self, times: Array) -> Array:
        """(rows, causes, times): each cause's cumulative incidence."""
        interval, inside = self._locate(times)
        exposed = self._shares * np.exp(-self._passed[:, None, :-1])
        steps = exposed * -np.expm1(-self._total * self._widths)[:, None]
        before = np.pad(steps.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        return before[..., interval] - exposed[..., interval] * np.expm1(-inside)[:, None]

    def after(self, given: Array, times: Array) -> Array:
        """(rows, causes, times): the incidence, given no event up to each row's own time."""
        starts, result = np.maximum(self.edges[:-1], given[:, None]), []
        for time in times:
            spent = self._total * (np.minimum(self.edges[1:], time) - starts).clip(0)
            before = np.pad(spent.cumsum(axis=1)[:, :-1], ((0, 0), (1, 0)))
            result.append(
                np.einsum("nkj,nj->nk", self._shares, np.exp(-before) * -np.expm1(-spent))
            )
        return np.stack(result, axis=2)

    def restricted_mean(self, end: float) -> Array:
        spent = (end - self.edges[:-1]).clip(0, self._widths)
        areas = np.exp(-self._passed[:, :-1]) * -np.expm1(-self._total * spent) / self._total
        return areas.sum(axis=1)

    def median(self) -> Array:
        spent = ((np.log(2) - self._passed[:, :-1]) / self._total).clip(0, self._widths)
        return np.where(self._passed[:, -1] >= np.log(2), spent.sum(axis=1), np.inf)

    def as_lines(self) -> tuple[Array, Array]:
        """Times, and each row's survival at them, close enough to join by straight lines."""
        positions = np.arange(len(self._widths) * _STEPS + 1) / _STEPS
        knots = np.interp(positions, np.arange(len(self.edges)), self.edges)
        return knots, self.survival(knots)


Curves = LinearCurves | HazardCurves


def survival_function(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    times: ArrayLike,
    *,
    given: ArrayLike | None = None,
) -> Array:
    """Returns (rows, times): the probability that no event has happened by each time.

    The model says nothing about what happens past the grid, so there a curve keeps its last value,
    which is an upper bound.

    Args:
        predictions: As `model.predict` returns them: (rows, causes, intervals) log hazards, or
            (rows, intervals + 1) log-probabilities.
        time_grid: The grid that they refer to.
        times: One time or several, zero or more, in any order.
        given: A time, or one for each row, up to which the row is known to have had no event.
            `times` stay on the same clock, so the result is 1 until then.
    """
    if given is not None:
        return (
            1 - cumulative_incidence(predictions, time_grid, times, given=given).sum(axis=1)
        ).clip(0)
    return read(predictions, time_grid).survival(_read_times(times))


def cumulative_incidence(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    times: ArrayLike,
    *,
    given: ArrayLike | None = None,
) -> Array:
    """Returns (rows, causes, times): the probability of an event of each cause by each time.

    The causes and `survival_function`, whose arguments it takes, add up to one.
    """
    curves, times = read(predictions, time_grid), _read_times(times)
    if given is None:
        return curves.incidence(times)
    return curves.after(read_given(given, curves, curves.edges), times)


def read_given(given: ArrayLike, rows: Sized, grid: Array) -> Array:
    values = within_grid("given", given, grid)
    if len(values) not in (1, len(rows)):
        raise ValueError(
            f"`given` needs one time, or one for each of the {len(rows)} rows. "
            f"Received {len(values)}."
        )
    return np.broadcast_to(values, len(rows))


def _read_times(times: ArrayLike) -> Array:
    if np.asarray(times).dtype == bool:
        raise ValueError("`times` must be numbers, and not True or False.")
    numbers = as_numbers("times", times)
    if not (numbers >= 0).all():
        raise ValueError(f"`times` must be zero or more. Received: {_checks.listing(numbers)}")
    return numbers


def median_time(predictions: ArrayLike, time_grid: ArrayLike) -> Array:
    """Returns (rows,): when each curve falls to one half. Infinity if that is past the grid."""
    return read(predictions, time_grid).median()


def restricted_mean_time(
    predictions: ArrayLike, time_grid: Any, *, horizon: float | None = None
) -> Array:
    """Returns (rows,): the area under each curve up to `horizon`, by default the grid's end.

    It is the expected event-free time within the horizon. Its negative serves as a risk.
    """
    curves = read(predictions, time_grid)
    end = curves.edges[-1] if horizon is None else within_grid("horizon", horizon, curves.edges)
    return curves.restricted_mean(end.item())


def predictions_from_curves(curves: ArrayLike) -> Array:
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


def predictions_from_incidence(incidence: ArrayLike, time_grid: ArrayLike) -> Array:
    """Turns any model's cumulative incidences into the log hazards that give them.

    Args:
        incidence: (rows, causes, intervals) probabilities at the right edges of the grid.
        time_grid: That grid.
    """
    grid, values = check_grid(time_grid), np.asarray(incidence, float)
    is_shaped = values.ndim == 3 and values.shape[2] == len(grid)
    steps = np.diff(values, prepend=0) if is_shaped else np.array(np.nan)
    if not (steps >= -1e-6).all() or values.sum(axis=1).max() > 1 + 1e-6:
        raise ValueError(
            f"`incidence` must be (rows, causes, {len(grid)}) probabilities that never fall over "
            f"time, and add up to at most one over the causes. Received shape {values.shape}"
        )
    steps = steps.clip(1e-30)
    passed = -np.log1p(-steps.sum(axis=1).cumsum(axis=1).clip(0, 1 - 1e-12))
    total = np.diff(passed, prepend=0).clip(1e-30) / np.diff(grid, prepend=0)
    return np.log(steps / steps.sum(axis=1, keepdims=True) * total[:, None])


def read(predictions: ArrayLike, time_grid: ArrayLike) -> Curves:
    grid, logs = check_grid(time_grid), _backend.to_host(predictions).astype(float)
    if (logs.ndim, *logs.shape[-1:]) not in ((2, len(grid) + 1), (3, len(grid))):
        raise ValueError(
            f"A time grid of {len(grid)} intervals needs predictions of shape (rows, "
            f"{len(grid) + 1}), or log hazards of shape (rows, causes, {len(grid)}). "
            f"Received {logs.shape}"
        )
    if np.isnan(logs).any():
        raise ValueError(
            "The predictions hold NaN in the rows at positions "
            f"{_checks.listing(np.unique(np.nonzero(np.isnan(logs))[0]))}. Check those rows' "
            "inputs for missing values."
        )
    return (LinearCurves if logs.ndim == 2 else HazardCurves)(logs, grid)


def interpolate(knots: Array, curves: Array, times: Array) -> Array:
    position = np.interp(times, knots, np.arange(len(knots)))
    before = np.minimum(position.astype(int), len(knots) - 2)
    share = position - before
    return curves[:, before] * (1 - share) + curves[:, before + 1] * share


def within_grid(name: str, times: ArrayLike, grid: Array) -> Array:
    times = as_numbers(name, times)
    if not ((times >= 0) & (times <= grid[-1] * (1 + 1e-6))).all():  # allows float32 rounding
        raise ValueError(
            f"`{name}` must lie between 0 and the grid's end, {grid[-1]:g}: the model predicts "
            f"nothing later. Received: {_checks.listing(times)}"
        )
    return times


def cause_position(cause: int, curves: Curves) -> int:
    if _checks.integer("cause", cause) > curves.num_causes:
        raise ValueError(
            f"`cause` must be an event's code, from 1 to {curves.num_causes}. "
            f"Received: cause={cause!r}"
        )
    return int(cause) - 1
