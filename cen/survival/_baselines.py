"""Classical survival models from lifelines, with predictions in our form."""

from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.survival._curves import predictions_from_curves
from cen.survival._data import check_grid, check_outcomes
from cen.survival._scores import lifelines

_PENALIZERS = {"cox": 0.01, "aalen": 10.0, "kaplan-meier": 0.0}


def baseline_predictions(
    method: str,
    train_attributes: Any,
    test_attributes: Any,
    time_grid: Any,
    *,
    time: Any,
    event: Any,
    penalizer: float | None = None,
) -> Array:
    """Fits a classical model, and predicts the test rows. Needs the `survival` extra.

    Args:
        method: `"cox"`, `"aalen"` (additive hazards), or `"kaplan-meier"`, which gives every row
            the same curve.
        train_attributes: (rows, attributes) numbers to fit on. Constant columns are ignored.
        test_attributes: The rows to predict, with the same columns.
        time_grid: The grid to state the predictions on.
        time: Of the training rows, as in `make_targets`.
        event: Of the training rows, as in `make_targets`.
        penalizer: lifelines' ridge penalty. By default 0.01 for Cox and 10 for Aalen.

    Returns:
        (test rows, intervals + 1) log-probabilities, like those of `ContextualSurvival`.
    """
    import pandas as pd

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
    # Centred, so that a ridge penalty shrinks toward the average row.
    train, test = (
        pd.DataFrame((one - train.mean(axis=0))[:, varies]).add_prefix("x") for one in (train, test)
    )
    data = train.assign(time=time, event=event)
    if method == "cox":
        fit = lifelines().CoxPHFitter(penalizer=penalizer).fit(data, "time", "event")
        steps = fit.predict_survival_function(test)
    else:
        fit = lifelines().AalenAdditiveFitter(coef_penalizer=penalizer).fit(data, "time", "event")
        # Additive hazards can be negative, which makes these curves rise and pass 1.
        steps = np.exp(-fit.predict_cumulative_hazard(test).clip(lower=0).cummax())
    curves = np.vstack([np.ones(len(test)), steps.to_numpy()])
    return predictions_from_curves(curves[np.searchsorted(steps.index, grid, "right")].T)


def _tables(train: Any, test: Any, rows: int) -> tuple[Array, Array]:
    if (
        hasattr(train, "columns")
        and hasattr(test, "columns")
        and not train.columns.equals(test.columns)
    ):
        raise ValueError(
            "The two tables must have the same columns in the same order. Received "
            f"{_checks.listing(train.columns)}, then {_checks.listing(test.columns)}."
        )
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
