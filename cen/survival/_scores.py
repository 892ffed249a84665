"""Scores of survival predictions against right-censored outcomes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.survival import _concordance, _curves
from cen.survival._data import as_numbers, check_grid, check_outcomes

if TYPE_CHECKING:
    import pandas as pd


def concordance_index(time: Any, event: Any, risk: Any) -> float:
    """Harrell's C: how often, of two rows, the one with the earlier event has the higher risk.

    0.5 is chance, and ties in risk count half.

    Args:
        time: As in `make_targets`.
        event: As in `make_targets`.
        risk: (rows,), such as `-restricted_mean_time(predictions, time_grid)`.
    """
    time, event = check_outcomes(time, event)
    risk = as_numbers("risk", risk)
    if len(risk) != len(time) or np.isnan(risk).any():
        raise ValueError(
            f"`risk` needs a number for each of the {len(time)} rows. Received {len(risk)} values, "
            f"{np.isnan(risk).sum()} of them NaN."
        )
    return _concordance.harrell(time, event, risk, np.ones(len(time)))


def time_dependent_concordance(predictions: Any, time_grid: Any, *, time: Any, event: Any) -> float:
    """Antolini's C: compares two rows' curves at the earlier one's event, so curves may cross.

    Events past the grid count as censored, and ties count half. Where more than 2,048 curves run
    close to one row's, an even sample of them stands in. That moves the result by under 0.0001.
    """
    return _concordance.antolini(*_prepare(predictions, time_grid, time, event))


def brier_score(predictions: Any, time_grid: Any, times: Any, *, time: Any, event: Any) -> Array:
    """Returns (times,): the squared error of the survival probability. Lower is better.

    Rows are weighted by the inverse probability of being uncensored, from a Kaplan-Meier estimate
    on these same rows. An event at T has weight 1 / G(T-), which stays unbiased when events and
    censorings share a time. Needs the `survival` extra.
    """
    knots, curves, time, event = _prepare(predictions, time_grid, time, event)
    times = _curves.within_grid("times", times, knots)
    if (times > time.max()).any():
        raise ValueError(
            f"`times` must not pass the end of follow-up, {time.max():g}. "
            f"Received a time of {times.max():g}"
        )
    # On this clock each distinct time has two ticks: its events, then its censorings.
    distinct, rank = np.unique(time, return_inverse=True)
    fit = lifelines().KaplanMeierFitter().fit(2 * rank + 2 - event, ~event)
    before_own = fit.survival_function_at_times(2 * rank + 1).to_numpy()
    # On the last day no row lives longer, so those censored then stand for the survivors.
    is_last = times == time.max()
    ticks = 2 * np.searchsorted(distinct, times, "right") - is_last
    at_times = fit.survival_function_at_times(ticks).to_numpy()

    survival = _curves.interpolate(knots, curves, times)
    alive = (time[:, None] > times) | (is_last & _outlives(time, event, time.max())[:, None])
    errors = np.where(
        alive, (1 - survival) ** 2 / at_times, survival**2 * (event / before_own)[:, None]
    )
    return np.asarray(errors.mean(axis=0))


def integrated_brier_score(
    predictions: Any, time_grid: Any, times: Any = None, *, time: Any, event: Any
) -> float:
    """The mean of `brier_score` over a span of time, by the trapezoid rule.

    By default `times` are 100 evenly spaced points from zero to the end of the grid, or to the
    95th percentile of the observed times if that comes first: later, few rows carry huge weights.
    """
    if times is None:
        observed, _ = check_outcomes(time, event)
        end = min(check_grid(time_grid)[-1], np.percentile(observed, 95))
        times = np.linspace(0, min(end, np.nextafter(observed.max(), 0)), 100)
    times = np.unique(as_numbers("times", times))
    if len(times) < 2:
        raise ValueError("`times` needs two or more different times. For one, use `brier_score`.")
    scores = brier_score(predictions, time_grid, times, time=time, event=event)
    return float(np.trapezoid(scores, times) / (times[-1] - times[0]))


def accuracy(predictions: Any, time_grid: Any, at: float, *, time: Any, event: Any) -> float:
    """How often S(at) > 0.5 is right about surviving past `at`.

    Rows censored before `at` are left out. The paper's Acc@K has `at=np.percentile(time, K)`.
    """
    knots, curves, time, event = _prepare(predictions, time_grid, time, event)
    moment = _curves.within_grid("at", at, knots).item()
    survived = _outlives(time, event, moment)
    known = survived | event
    if not known.any():
        raise ValueError(f"Every row was censored before {moment:g}. Choose an earlier time.")
    predicted = _curves.interpolate(knots, curves, np.array([moment]))[:, 0] > 0.5
    return float(np.mean(predicted[known] == survived[known]))


def calibration(
    predictions: Any, time_grid: Any, at: float, *, time: Any, event: Any, num_groups: int = 10
) -> "pd.DataFrame":
    """Sets predicted survival at one time beside the Kaplan-Meier estimate, in groups of rows.

    Needs the `survival` extra.

    Returns:
        One line for each quantile group of the prediction: `rows`, `predicted`, `observed`, its
        95% interval from `lower` to `upper`, and `followed`, the rows known to outlive `at`.
        Where `followed` is zero, `observed` is only the group's last estimate before `at`.
    """
    import pandas as pd

    knots, curves, time, event = _prepare(predictions, time_grid, time, event)
    moment = _curves.within_grid("at", at, knots).item()
    predicted = _curves.interpolate(knots, curves, np.array([moment]))[:, 0]
    count = _checks.integer("num_groups", num_groups)
    groups = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    lines = []
    for rows in (groups == group for group in np.unique(groups)):
        fit = lifelines().KaplanMeierFitter().fit(time[rows], event[rows])
        lower, upper = fit.confidence_interval_.loc[:moment].iloc[-1]
        followed = _outlives(time, event, moment)[rows].sum()
        lines.append(
            (rows.sum(), predicted[rows].mean(), fit.predict(moment), lower, upper, followed)
        )
    return pd.DataFrame(
        lines, columns=["rows", "predicted", "observed", "lower", "upper", "followed"]
    )


def score_table(
    predictions: Mapping[str, Any], time_grid: Any, *, time: Any, event: Any, times: Any = None
) -> "pd.DataFrame":
    """Scores several models on the same rows, one line each. Needs the `survival` extra.

    Args:
        predictions: A dict from each model's name to its predictions on `time_grid`.
        time_grid: The grid that they share.
        time: As in `make_targets`.
        event: As in `make_targets`.
        times: For the integrated Brier score, as in `integrated_brier_score`.

    Returns:
        `acc@25`, `acc@50` and `acc@75`: `accuracy` at those percentiles of the observed times,
        capped at the grid's end. `rae`: as `cen.metrics.RelativeAbsoluteError`. `c_index`:
        Harrell's C of the restricted mean time. `c_td`: `time_dependent_concordance`. `ibs`:
        `integrated_brier_score`.
    """
    import pandas as pd

    if not isinstance(predictions, Mapping):
        raise TypeError('`predictions` must be a dict, such as {"CEN": model.predict(inputs)}.')
    grid, (time, event) = check_grid(time_grid), check_outcomes(time, event)
    outcomes, capped = {"time": time, "event": event}, np.minimum(time, grid[-1])
    lines = {}
    for name, one in predictions.items():
        line = {
            f"acc@{k}": accuracy(one, grid, np.percentile(capped, k), **outcomes)
            for k in (25, 50, 75)
        }
        c_index = concordance_index(time, event, -_curves.restricted_mean_time(one, grid))
        median = np.minimum(_curves.median_time(one, grid), grid[-1])
        lines[name] = line | {
            "rae": np.minimum(np.abs(median - capped) / median, 1)[event].mean(),
            "c_index": c_index,
            "c_td": time_dependent_concordance(one, grid, **outcomes),
            "ibs": integrated_brier_score(one, grid, times, **outcomes),
        }
    return pd.DataFrame.from_dict(lines, orient="index")


def lifelines() -> Any:
    return _checks.optional_import("lifelines", extra="survival")


def _outlives(time: Array, event: Array, moment: float) -> Array:
    """A row censored at a moment was still event-free at it."""
    return (time > moment) | ((time == moment) & ~event)


def _prepare(
    predictions: Any, time_grid: Any, time: Any, event: Any
) -> tuple[Array, Array, Array, Array]:
    knots, curves = _curves.at_knots(predictions, time_grid)
    time, event = check_outcomes(time, event)
    if len(curves) != len(time):
        raise ValueError(
            f"Predictions and outcomes must be of the same rows. Received {len(curves)} "
            f"predictions and {len(time)} outcomes."
        )
    return knots, curves, time, event
