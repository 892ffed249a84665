"""Classical survival models, with predictions in our form."""

import numpy as np
import pandas as pd

from cen import _checks
from cen._types import Array, ArrayLike, Table
from cen.survival._curves import predictions_from_curves
from cen.survival._data import check_grid, check_outcomes
from cen.survival._observed import lifelines

_PENALIZERS = {"cox": 0.01, "aalen": 10.0, "kaplan-meier": 0.0}


def baseline_predictions(
    method: str,
    train_attributes: Table,
    test_attributes: Table,
    time_grid: ArrayLike,
    *,
    time: ArrayLike,
    event: ArrayLike,
    penalizer: float | None = None,
) -> Array:
    """Fits a classical model, and predicts the test rows. Needs the `survival` extra.

    Args:
        method: `"cox"`, `"aalen"` (additive hazards), or `"kaplan-meier"`, which gives every row
            the same curve.
        train_attributes: (rows, attributes) numbers to fit on, or a DataFrame as the estimators
            take it. Constant columns are ignored.
        test_attributes: The rows to predict, with the same columns.
        time_grid: The grid to state the predictions on.
        time: Of the training rows, as in `make_targets`.
        event: Of the training rows, as in `make_targets`.
        penalizer: The ridge penalty, on lifelines' scale. By default 0.01 for Cox and 10 for Aalen.

    Returns:
        (test rows, intervals + 1) log-probabilities, like those of `ContextualSurvival`.
    """
    _checks.choice("method", method, _PENALIZERS)
    penalizer = _checks.non_negative(
        "penalizer", _PENALIZERS[method] if penalizer is None else penalizer
    )
    grid, (time, event) = check_grid(time_grid), check_outcomes(time, event)
    train, test = _tables(train_attributes, test_attributes, len(time))
    if method == "kaplan-meier":
        curve = lifelines().KaplanMeierFitter().fit(time, event).survival_function_at_times(grid)
        return predictions_from_curves(np.tile(curve, (len(test), 1)))

    varies = np.ptp(train, axis=0) > 0
    # Standardised, so that a ridge penalty treats columns alike and shrinks to the average row.
    mean, scale = train.mean(axis=0)[varies], train.std(axis=0, ddof=1)[varies]
    train, test = ((one[:, varies] - mean) / scale for one in (train, test))
    fit = _cox if method == "cox" else _aalen
    return predictions_from_curves(np.exp(-fit(train, test, time, event, grid, penalizer)))


def _cox(
    train: Array, test: Array, time: Array, event: Array, grid: Array, penalizer: float
) -> Array:
    """(test rows, grid): cumulative hazards."""
    data = pd.DataFrame(train).add_prefix("x").assign(time=time, event=event)
    fit = lifelines().CoxPHFitter(penalizer=penalizer).fit(data, "time", "event")
    steps = fit.baseline_cumulative_hazard_
    baseline = np.append(0, steps)[np.searchsorted(steps.index, grid, "right")]
    return np.outer(np.exp(test @ fit.params_.to_numpy()), baseline)


def _aalen(
    train: Array, test: Array, time: Array, event: Array, grid: Array, penalizer: float
) -> Array:
    """(test rows, grid): cumulative hazards, from a ridge regression at each event time.

    lifelines' fitter penalises the baseline hazard too, which lifts the curves of small samples,
    and it keeps a row at risk for ever if it was censored between two event times.
    """
    order = np.argsort(-time)
    time, event = time[order], event[order]
    train, test = (np.insert(one, 0, 1, axis=1) for one in (train[order], test))
    gram = np.diag([0.0] + [penalizer] * (train.shape[1] - 1))
    steps, at_risk, unsolved = np.zeros((len(grid), train.shape[1])), 0, None
    for moment in np.unique(time[event & (time <= grid[-1])])[::-1]:
        joining = slice(at_risk, at_risk := int(np.searchsorted(-time, -moment, "right")))
        gram += train[joining].T @ train[joining]
        if at_risk < 3 * train.shape[1] and penalizer < 1:  # noise would swamp the solution
            unsolved = moment
            continue
        deaths = train[joining][event[joining] & (time[joining] == moment)].sum(axis=0)
        steps[np.searchsorted(grid, moment)] += np.linalg.lstsq(gram, deaths, rcond=1e-10)[0]
    if unsolved is not None:
        _checks.warn(
            f"Aalen's fit ends at time {unsolved:g}, before the grid does, because too few rows "
            "remain at risk. Its curves are flat from there. Raise `penalizer` to 1 or more."
        )
    # Additive hazards can be negative, which would make curves rise and pass 1.
    return np.maximum.accumulate((test @ steps.cumsum(axis=0).T).clip(min=0), axis=1)


def _encode(train: Table, test: Table) -> tuple[Array, Array]:
    """Encodes two tables as the estimators do, with each category's commonest level left out."""
    from cen._table import coders, columns, reading

    train, test = reading.as_frame(train, None), reading.as_frame(test, None)
    fitted = columns.Columns.fit(train, None, None, np.ones(len(train)))
    kept = np.ones(len(fitted.column_of), bool)
    for position, coder in enumerate(fitted.described):
        if isinstance(coder, coders.Categorical):
            kept[np.searchsorted(fitted.column_of, position) + coder.shares.argmax()] = False
    return fitted.encode(train, True).attributes[:, kept], fitted.encode(test).attributes[:, kept]


def _is_plain(table: pd.DataFrame) -> bool:
    """Whether a DataFrame holds numbers only, and none is missing."""
    return all(dtype.kind in "biuf" for dtype in table.dtypes) and not table.isna().any(axis=None)


def _tables(train: Table, test: Table, rows: int) -> tuple[Array, Array]:
    if hasattr(train, "columns") and hasattr(test, "columns"):
        train, test = (
            one.to_pandas() if hasattr(one, "to_pandas") else one for one in (train, test)
        )
        if not train.columns.equals(test.columns):
            raise ValueError(
                "The two tables must have the same columns in the same order. Received "
                f"{_checks.listing(train.columns)}, then {_checks.listing(test.columns)}."
            )
        if not (_is_plain(train) and _is_plain(test)):
            train, test = _encode(train, test)
    train, test = np.asarray(train, float), np.asarray(test, float)
    if train.ndim != 2 or len(train) != rows or train.shape[1:] != test.shape[1:]:
        raise ValueError(
            f"The attributes must be two tables of equal width, the first with {rows} rows, one "
            f"for each time. Received shapes {train.shape} and {test.shape}"
        )
    for name, table in (("train_attributes", train), ("test_attributes", test)):
        bad = np.flatnonzero(~np.isfinite(table).all(axis=1))
        if len(bad):
            raise ValueError(
                f"`{name}` holds NaN or infinity in the rows at positions {_checks.listing(bad)}. "
                "Impute them first."
            )
    return train, test
