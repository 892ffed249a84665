"""Scores of survival predictions against right-censored outcomes, which may have entered late."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks
from cen._types import Array, ArrayLike
from cen.survival import _concordance, _curves
from cen.survival._causes import check_causes, check_entry
from cen.survival._data import as_numbers, check_grid, check_outcomes
from cen.survival._observed import Censoring, aalen_johansen


def concordance_index(
    time: ArrayLike, event: ArrayLike, risk: ArrayLike, *, entry: ArrayLike | None = None
) -> float:
    """Harrell's C: how often, of two rows, the one with the earlier event has the higher risk.

    0.5 is chance, and ties in risk count half.

    Args:
        time: As in `make_targets`.
        event: As in `make_targets`.
        risk: (rows,), such as `-restricted_mean_time(predictions, time_grid)`.
        entry: As in `make_hazard_targets`. A row is compared only with events after its entry.
    """
    time, event = check_outcomes(time, event)
    risk = as_numbers("risk", risk)
    if len(risk) != len(time) or np.isnan(risk).any():
        raise ValueError(
            f"`risk` needs a number for each of the {len(time)} rows. Received {len(risk)} values, "
            f"{np.isnan(risk).sum()} of them NaN."
        )
    return _concordance.harrell(time, event, risk, np.ones(len(time)), _entry(entry, time))


def time_dependent_concordance(
    predictions: ArrayLike, time_grid: ArrayLike, *, time: ArrayLike, event: ArrayLike
) -> float:
    """Antolini's C: compares two rows' curves at the earlier one's event, so curves may cross.

    Events past the grid count as censored, and ties count half. Where more than 2,048 curves run
    close to one row's, an even sample of them stands in. That moves the result by under 0.0001.
    """
    curves, time, codes = _prepare(predictions, time_grid, time, event)
    return _concordance.antolini(*curves.as_lines(), time, codes > 0)


def incidence_concordance(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    at: float,
    *,
    time: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    entry: ArrayLike | None = None,
) -> float:
    """Wolbers' C: how well the incidence of one cause by time `at` ranks the rows.

    A row with that cause by then is compared with those that outlive it, and with those that
    another cause took first. Pairs are weighted by the inverse probability of being under
    observation, as in `brier_score`, and ties count half.
    """
    curves, time, codes = _prepare(predictions, time_grid, time, event)
    moment = _curves.within_grid("at", at, curves.edges)
    risk, is_case = _risk(curves, moment, codes, _checks.integer("cause", cause))
    entry = _entry(entry, time)
    weights = 1 / Censoring(time, codes > 0, entry).before(time)
    is_rival, is_early = (codes > 0) & ~is_case, is_case & (time <= moment.item())
    return _concordance.wolbers(time, codes, is_early, is_rival, risk[:, 0], weights, entry)


def brier_score(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    times: ArrayLike,
    *,
    time: ArrayLike,
    event: ArrayLike,
    cause: int | None = None,
    entry: ArrayLike | None = None,
) -> Array:
    """Returns (times,): the squared error of the risk of any event, or of one `cause`.

    Lower is better. Rows are weighted by the inverse probability of being uncensored, from a
    Kaplan-Meier estimate on these same rows. An event at T has weight 1 / G(T-), which stays
    unbiased when events and censorings share a time. With `entry`, the weights also undo late
    entry, and the risk is that of someone who was event-free when the first row entered.
    """
    risk, is_case, weights = _status(predictions, time_grid, times, time, event, cause, entry)
    return np.mean((is_case - risk) ** 2 * weights, axis=0)


def cumulative_dynamic_auc(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    times: ArrayLike,
    *,
    time: ArrayLike,
    event: ArrayLike,
    cause: int | None = None,
    entry: ArrayLike | None = None,
) -> Array:
    """Returns (times,): how well the risk by each time tells who has had the event by then.

    With `cause`, the cases are the rows with that cause, and all others are controls.
    Rows are weighted as in `brier_score`.
    """
    from sklearn.metrics import roc_auc_score

    risk, is_case, weights = _status(predictions, time_grid, times, time, event, cause, entry)
    is_undefined = ~((weights * is_case).any(axis=0) & (weights * ~is_case).any(axis=0))
    if is_undefined.any():
        raise ValueError(
            "The AUC needs rows that have had the event, and rows that have not. One kind is "
            f"lacking at {_checks.listing(as_numbers('times', times)[is_undefined])}. Omit that."
        )
    each = zip(is_case.T, risk.T, weights.T, strict=True)
    return np.array([roc_auc_score(y, own, sample_weight=weight) for y, own, weight in each])


def _status(
    predictions: Any, time_grid: Any, times: Any, time: Any, event: Any, cause: Any, entry: Any
) -> tuple[Array, Array, Array]:
    """(rows, times) each: the risk, whether it came true, and the weight. That is 0 if unknown."""
    curves, time, codes = _prepare(predictions, time_grid, time, event)
    times, event = _curves.within_grid("times", times, curves.edges), codes > 0
    if (times > time.max()).any():
        raise ValueError(
            f"`times` must not pass the end of follow-up, {time.max():g}. "
            f"Received a time of {times.max():g}"
        )
    entry = _entry(entry, time)
    censoring, (risk, is_case) = Censoring(time, event, entry), _risk(curves, times, codes, cause)
    if not (observed := censoring.at(times)).all():
        raise ValueError(
            f"No row is under observation at {_checks.listing(times[observed == 0], 3)}. "
            "Choose `times` after the rows have entered."
        )
    is_free = (time[:, None] > times) | (
        (times == time.max()) & _outlives(time, event, time.max())[:, None]
    )
    weights = np.where(is_free, 1 / observed, (event / censoring.before(time))[:, None])
    if entry is not None:
        weights *= entry[:, None] <= times
    return risk, is_case[:, None] & ~is_free, weights


def integrated_brier_score(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    times: ArrayLike | None = None,
    *,
    time: ArrayLike,
    event: ArrayLike,
    cause: int | None = None,
    entry: ArrayLike | None = None,
) -> float:
    """The mean of `brier_score` over a span of time, by the trapezoid rule.

    By default `times` are 100 evenly spaced points from zero, or the first `entry`, to the end of
    the grid, or to the 95th percentile of the observed times if that comes first: later, few rows
    carry huge weights.
    """
    times = _span(
        times, _prepare(predictions, time_grid, time, event)[1], check_grid(time_grid), entry
    )
    scores = brier_score(
        predictions, time_grid, times, time=time, event=event, cause=cause, entry=entry
    )
    return float(np.trapezoid(scores, times) / (times[-1] - times[0]))


def _span(times: ArrayLike | None, observed: Array, grid: Array, entry: ArrayLike | None) -> Array:
    if times is None:
        end = min(grid[-1], np.percentile(observed, 95))
        times = np.linspace(
            0 if entry is None else check_entry(entry, observed).min(),
            min(end, np.nextafter(observed.max(), 0)),
            100,
        )
    span = np.unique(as_numbers("times", times))
    if len(span) < 2:
        raise ValueError("`times` needs two or more different times. For one, use `brier_score`.")
    return span


def accuracy(
    predictions: ArrayLike, time_grid: ArrayLike, at: float, *, time: ArrayLike, event: ArrayLike
) -> float:
    """How often S(at) > 0.5 is right about surviving past `at`.

    Rows censored before `at` are left out. The paper's Acc@K has `at=np.percentile(time, K)`.
    """
    curves, time, codes = _prepare(predictions, time_grid, time, event)
    moment, event = _curves.within_grid("at", at, curves.edges).item(), codes > 0
    survived = _outlives(time, event, moment)
    known = survived | event
    if not known.any():
        raise ValueError(f"Every row was censored before {moment:g}. Choose an earlier time.")
    predicted = curves.survival(np.array([moment]))[:, 0] > 0.5
    return float(np.mean(predicted[known] == survived[known]))


def calibration(
    predictions: ArrayLike,
    time_grid: ArrayLike,
    at: float,
    *,
    time: ArrayLike,
    event: ArrayLike,
    num_groups: int = 10,
    cause: int | None = None,
    entry: ArrayLike | None = None,
) -> pd.DataFrame:
    """Sets predicted survival at one time beside the Kaplan-Meier estimate, in groups of rows.

    With `cause`, it sets that cause's predicted incidence beside the Aalen-Johansen estimate. Both
    allow for late `entry`.

    Returns:
        One line for each quantile group of the prediction: `rows`, `predicted`, `observed`, its
        95% interval from `lower` to `upper`, and `followed`, the rows known to outlive `at`.
        Where `followed` is zero, `observed` is only the group's last estimate before `at`.
    """
    curves, time, codes = _prepare(predictions, time_grid, time, event)
    moment, event = _curves.within_grid("at", at, curves.edges).item(), codes > 0
    risk, is_case = _risk(curves, np.array([moment]), codes, cause)
    predicted = 1 - risk[:, 0] if cause is None else risk[:, 0]
    count = _checks.integer("num_groups", num_groups)
    groups = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    lines, entry = [], _entry(entry, time)
    for rows in (groups == group for group in np.unique(groups)):
        observed = np.array(
            aalen_johansen(
                time[rows],
                event[rows],
                is_case[rows],
                moment,
                None if entry is None else entry[rows],
            )
        )
        observed = 1 - observed[[0, 2, 1]] if cause is None else observed
        followed = _outlives(time, event, moment)[rows].sum()
        lines.append((rows.sum(), predicted[rows].mean(), *observed, followed))
    columns = ["rows", "predicted", "observed", "lower", "upper", "followed"]
    return pd.DataFrame(lines, columns=columns)


def score_table(
    predictions: Mapping[str, Any],
    time_grid: ArrayLike,
    *,
    time: ArrayLike,
    event: ArrayLike,
    times: ArrayLike | None = None,
    cause: int | None = None,
    entry: Any = None,
) -> pd.DataFrame:
    """Scores several models on the same rows, one line each.

    Args:
        predictions: A dict from each model's name to its predictions on `time_grid`.
        time_grid: The grid that they share.
        time: As in `make_targets`.
        event: As in `make_targets`, or for hazards as in `make_hazard_targets`.
        times: For the integrated Brier score, as in `integrated_brier_score`.
        cause: One of several causes. The table then has only `ibs`, and as `c_index`
            `incidence_concordance` at the last of the times. By default, any event counts.
        entry: As in `make_hazard_targets`. The table then has only `c_index` and `ibs`.

    Returns:
        `acc@25`, `acc@50` and `acc@75`: `accuracy` at those percentiles of the observed times,
        capped at the grid's end. `rae`: as `cen.metrics.RelativeAbsoluteError`. `c_index`:
        Harrell's C of the restricted mean time. `c_td`: `time_dependent_concordance`. `ibs`:
        `integrated_brier_score`.
    """
    if not isinstance(predictions, Mapping):
        raise TypeError('`predictions` must be a dict, such as {"CEN": model.predict(inputs)}.')
    lines = {}
    for name, one in predictions.items():
        try:
            curves, observed, codes = _prepare(one, time_grid, time, event)
        except ValueError as error:
            raise ValueError(f"For the predictions {name!r}: {error}") from None
        grid, outcomes = curves.edges[1:], {"time": observed, "event": codes}
        span, outcomes = _span(times, observed, grid, entry), outcomes | {"entry": entry}
        if cause is None and entry is None:
            line = _scores_of_any_event(one, curves, observed, codes)
        elif cause is None:
            risk = -curves.restricted_mean(grid[-1])
            line = {"c_index": concordance_index(observed, codes > 0, risk, entry=entry)}
        else:
            line = {"c_index": incidence_concordance(one, grid, span[-1], **outcomes, cause=cause)}
        ibs = integrated_brier_score(one, grid, span, **outcomes, cause=cause)
        lines[name] = line | {"ibs": ibs}
    return pd.DataFrame.from_dict(lines, orient="index")


def _scores_of_any_event(
    predictions: ArrayLike, curves: _curves.Curves, time: Array, codes: Array
) -> dict[str, float]:
    grid, event, outcomes = curves.edges[1:], codes > 0, {"time": time, "event": codes}
    capped, median = np.minimum(time, grid[-1]), np.minimum(curves.median(), grid[-1])
    line = {
        f"acc@{k}": accuracy(predictions, grid, np.percentile(capped, k), **outcomes)
        for k in (25, 50, 75)
    }
    c_index = concordance_index(time, event, -curves.restricted_mean(grid[-1]))
    return line | {
        "rae": np.minimum(np.abs(median - capped) / median, 1)[event].mean(),
        "c_index": c_index,
        "c_td": _concordance.antolini(*curves.as_lines(), time, event),
    }


def _risk(
    curves: _curves.Curves, times: Array, codes: Array, cause: int | None
) -> tuple[Array, Array]:
    """The (rows, times) risk of a cause or of any, and which rows had it."""
    if cause is None:
        return 1 - curves.survival(times), codes > 0
    return curves.incidence(times)[:, _curves.cause_position(cause, curves)], codes == cause


def _entry(entry: ArrayLike | None, time: Array) -> Array | None:
    return None if entry is None else check_entry(entry, time)


def _outlives(time: Array, event: Array, moment: float) -> Array:
    """Which rows outlive a moment. A row censored at a moment was still event-free at it."""
    return (time > moment) | ((time == moment) & ~event)


def _prepare(
    predictions: ArrayLike, time_grid: ArrayLike, time: ArrayLike, event: ArrayLike
) -> tuple[_curves.Curves, Array, Array]:
    """The checked curves, with the times and the events' codes."""
    curves = _curves.read(predictions, time_grid)
    time, codes = (check_outcomes if curves.num_causes == 1 else check_causes)(time, event)
    if codes.max() > curves.num_causes:
        raise ValueError(
            f"`event` holds the code {codes.max()}, and the predictions have {curves.num_causes} "
            "causes. Use the codes that the model was trained on."
        )
    if codes.max() == 1 < curves.num_causes:
        _checks.warn(
            f"The predictions have {curves.num_causes} causes, and `event` holds only the code 1, "
            "which is read as the first cause. Pass the codes that the model was trained on, and "
            "choose one with `cause=`."
        )
    if len(curves) != len(time):
        raise ValueError(
            f"Predictions and outcomes must be of the same rows. Received {len(curves)} "
            f"predictions and {len(time)} outcomes."
        )
    return curves, time, codes.astype(int)
