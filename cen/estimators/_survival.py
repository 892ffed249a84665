"""Survival analysis of a table's rows."""

import dataclasses
from typing import Any

import numpy as np

from cen import _checks, survival
from cen._families.mtlr import Mtlr
from cen._types import Array
from cen.estimators import _options
from cen.estimators._base import ARGUMENTS, CENEstimator, Targets
from cen.estimators._effects import Measure
from cen.layers import ContextualSurvival
from cen.survival import _concordance, _data


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class _OwnParameters:  # a base of its own, because then these parameters come first
    time_grid: Any = 16
    time_unit: str | None = None


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class CENSurvival(CENEstimator, _OwnParameters):
    __doc__ = f"""A survival model with a linear model for each row and each time interval.

    The target is a structured array or a DataFrame with a time and an event field, in either
    order, with 1 for an event and 0 for censoring; or the result of `cen.survival.make_targets`.
    A sign of 1 means an earlier event.
    {ARGUMENTS}
        time_grid: The intervals' right edges, or how many quantile intervals to make.
        time_unit: A word such as "days", for the explanations' labels.
    """
    __module__ = "cen.estimators"  # pickles name this path
    time_grid_: Array = dataclasses.field(init=False)

    def _read_targets(self, y: Any, weights: Array, counts: Array) -> Targets:
        targets = self._layer_targets(y)
        time, event = targets.T
        if np.ndim(self.time_grid) == 0:
            count = _checks.integer("time_grid", self.time_grid)
            grid = _data.quantile_grid(time, event, count, counts * (weights > 0))
        else:
            grid = _data.check_grid(self.time_grid)
            _data.check_units(time[weights > 0], event[weights > 0], grid)
        values = Mtlr(grid).check_targets(targets, len(grid))
        return Targets(
            family=Mtlr(grid), values=values, row_weights=weights, fitted={"time_grid_": grid}
        )

    def _layer_targets(self, y: Any) -> Array:
        return Mtlr().as_array(y)

    def _family(self) -> Mtlr:
        return Mtlr(self.time_grid_, self.time_unit)

    def _names(self) -> None:
        return None

    def _head(self, outputs: int, **options: Any) -> Any:
        return ContextualSurvival(self.time_grid_, time_unit=self.time_unit, **options)

    def _measure(self, scale: str, at: Any) -> Measure:
        family, grid = self._family(), self.time_grid_
        if _checks.choice("scale", scale, ("score", "difference", "rmst")) == "score":
            if at is not None:
                raise ValueError('`at` goes with `scale="difference"` or `"rmst"`.')
            view, names = family.cumulative(), family.name_outputs(len(grid), None)[0]
            return Measure(view.view, names, f"Difference in {view.units}")
        at = _data.check_horizon(at, grid)
        time = f"{at:g} {self.time_unit or ''}".strip()

        def risk(scores: Array) -> Array:
            return 1 - survival.survival_function(family.log_probabilities(scores), grid, [at])

        def event_free_time(scores: Array) -> Array:
            knots = np.array([0, *grid[grid < at], at])
            curves = survival.survival_function(family.log_probabilities(scores), grid, knots)
            return np.asarray(np.trapezoid(curves, knots))[:, None]

        if scale == "rmst":
            return Measure(event_free_time, ["time"], f"Difference in event-free time up to {time}")
        return Measure(risk, ["risk"], f"Difference in the risk by {time}")

    def predict_log_proba(self, X: Any) -> Array:
        """Returns (rows, intervals + 1): the predictions that `cen.survival` and its plots take."""
        scores = self._scores(X)
        return np.asarray(self._family().log_probabilities(scores))

    def predict(self, X: Any) -> Array:
        """Returns a risk: minus the expected event-free time within the grid."""
        return -survival.restricted_mean_time(self.predict_log_proba(X), self.time_grid_)

    def predict_survival_function(
        self, X: Any, times: Any = None, *, return_array: bool = False
    ) -> Array:
        """Returns (rows, times): the probability of no event yet. Past the grid it stays flat.

        Without `times` it follows scikit-survival: it returns one function of time for each row,
        with `x` and `y`, or with `return_array` their values at `unique_times_`.
        """
        if isinstance(times, bool | np.bool_):  # scikit-survival has `return_array` in this place
            times, return_array = None, bool(times)
        predictions = self.predict_log_proba(X)
        if times is None and not return_array:
            return np.array([_Curve(row, self.time_grid_) for row in predictions])
        times = self.time_grid_ if times is None else times
        return survival.survival_function(predictions, self.time_grid_, times)

    @property
    def unique_times_(self) -> Array:
        """`time_grid_`, under scikit-survival's name."""
        return self.time_grid_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns Harrell's concordance index. A pair counts with its two weights' product."""
        _options.check_order(X, y=y, sample_weight=sample_weight)
        time, event = _data.check_outcomes(*self._layer_targets(y).T)
        risk = self.predict(X)
        _options.check_rows(risk, time)
        return _concordance.harrell(
            time, event, risk, _options.row_weights(sample_weight, len(time))
        )


class _Curve:
    def __init__(self, prediction: Array, grid: Array) -> None:
        self._prediction, self._grid = prediction, grid

    @property
    def x(self) -> Array:
        return self._grid.copy()

    @property
    def y(self) -> Array:
        return np.asarray(self(self._grid))

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self._grid[-1])

    def __call__(self, times: Any) -> Any:
        values = survival.survival_function(self._prediction[None], self._grid, times)
        return values.reshape(np.shape(times))[()]
