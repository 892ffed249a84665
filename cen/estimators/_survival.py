"""Survival analysis of a table's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cen import _checks, survival
from cen._global_fit import Problem
from cen._types import Array
from cen.estimators import _options
from cen.estimators._base import ARGUMENTS, CENEstimator, Targets
from cen.explanations._naming import default_outputs
from cen.explanations._parts import log_softmax, sum_to_end
from cen.survival import _concordance, _data


class CENSurvival(CENEstimator):
    __doc__ = f"""A survival model with a linear model for each row and each time interval.

    The target is a structured array or a DataFrame with a time and an event field, in either
    order, with 1 for an event and 0 for censoring; or the result of `cen.survival.make_targets`.
    A sign of 1 means an earlier event.
    {ARGUMENTS}
        time_grid: The intervals' right edges, or how many quantile intervals to make.
        time_unit: A word such as "days", for the explanations' labels.
    """
    __module__ = "cen.estimators"  # pickles name this path

    time_grid_: Array

    def __init__(
        self,
        *,
        time_grid: Any = 16,
        time_unit: str | None = None,
        context: Any = None,
        attributes: Any = None,
        encoder: Any = "auto",
        n_estimators: int = 5,
        hidden_units: tuple[int, ...] = (32, 32),
        shrinkage: float = 0.3,
        signs: Mapping[Any, Any] | None = None,
        learning_rate: float = 0.01,
        batch_size: int = 256,
        max_epochs: int = 200,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            context=context,
            attributes=attributes,
            encoder=encoder,
            n_estimators=n_estimators,
            hidden_units=hidden_units,
            shrinkage=shrinkage,
            signs=signs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            max_epochs=max_epochs,
            random_state=random_state,
            verbose=verbose,
        )
        self.time_grid = time_grid
        self.time_unit = time_unit

    def _read_targets(self, y: Any, weights: Array) -> Targets:
        targets = self._layer_targets(y)
        time, event = targets.T
        if np.ndim(self.time_grid) == 0:
            count = _checks.integer("time_grid", self.time_grid)
            grid = survival.make_time_grid(time[weights > 0], event[weights > 0], count)
        else:
            grid = _data.check_grid(self.time_grid)
            _data.check_units(time[weights > 0], event[weights > 0], grid)
        problem = Problem("survival", _data.possible_outcomes(time, event, grid).astype(float))
        return Targets(
            problem=problem, for_keras=targets, row_weights=weights, fitted={"time_grid_": grid}
        )

    def _layer_targets(self, y: Any) -> Array:
        time, event = _data.split_outcomes(y)
        return survival.make_targets(time=time, event=event)

    def _describe(self) -> dict[str, Any]:
        fields = {
            "family": "survival",
            "link": "survival",
            "time_grid": self.time_grid_,
            "time_unit": self.time_unit,
        }
        return fields | {"output_names": tuple(default_outputs(fields))}

    def predict_log_proba(self, X: Any) -> Array:
        """Returns (rows, intervals + 1): the predictions that `cen.survival` and its plots take."""
        return log_softmax(np.pad(sum_to_end(self._scores(X)), ((0, 0), (0, 1))))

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
