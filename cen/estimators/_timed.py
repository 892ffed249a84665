"""What the estimators of a time to an event share."""

import dataclasses
from typing import Any

import numpy as np

from cen import _checks, survival
from cen._types import Array, ArrayLike, Table
from cen.estimators import _options
from cen.estimators._base import CENEstimator
from cen.estimators._effects import Measure, exp
from cen.survival import _concordance, _data, _windows
from cen.survival._curves import read_given

_ZERO_SHARE = 20  # one event in so many
TIME_ARGUMENTS = """time_grid: The intervals' right edges, or how many quantile intervals to make.
        time_unit: A word such as "days", for the explanations' labels."""


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class TimedEstimator(CENEstimator):
    time_grid: Any = 16
    time_unit: str | None = None
    time_grid_: Array = dataclasses.field(init=False)

    def _predictions(self, scores: Array) -> Array:
        """The predictions, as `cen.survival` takes them."""
        return self._fitted.outcome.family.curves(scores)

    def _layer_targets(self, y: Table) -> Array:
        return self._fitted.outcome.family.as_array(y)

    def _make_grid(self, targets: Array, counts: Array) -> Array:
        time, event = targets[:, 0], targets[:, 1] > 0
        if np.ndim(self.time_grid) == 0:
            count = _checks.integer("time_grid", self.time_grid)
            grid = _data.counted_grid(time, event, counts, count, "quantile", None)
            return _windows.with_own_intervals(grid, time, event, counts, count)
        grid = _data.check_grid(self.time_grid)
        _data.check_units(time[counts > 0], event[counts > 0], grid)
        lower, upper = _windows.heavy_ties(time, event, counts, _ZERO_SHARE)
        if (
            (time[event] == 0).any()
            and 0 in lower
            and upper[0] < min(time[time > 0].min(), grid[0] / 100)
        ):
            return np.append(upper[0], grid)  # many events at time 0 get an interval of their own
        return grid

    def _measure_by(self, scale: str, at: float | None) -> Measure:
        """The risk by a time, or the event-free time up to it."""
        family, grid = self._fitted.outcome.family, self.time_grid_
        time = family.wording.name_time(at)
        at = _data.check_horizon(at, grid)

        def event_free_time(scores: Array) -> Array:
            predictions = self._predictions(scores)
            return survival.restricted_mean_time(predictions, grid, horizon=at)[:, None]

        if scale == "rmst":
            return Measure(event_free_time, ["time"], f"Difference in event-free time up to {time}")
        names = list(family.causes()) or ["risk"]
        return Measure(lambda s: family.risk(s, at), names, f"Difference in the risk by {time}")

    def _link(self, at: float | None) -> Any:
        """The complementary log-log, on which a proportional effect is linear."""
        risk = self._measure_by("difference", at).of_scores

        def inverse(values: Array) -> Array:
            return -np.expm1(-exp(values[:, 0] if values.shape[1] == 1 else values))

        return lambda scores: np.log(-np.log1p(-risk(scores).clip(1e-300, 1 - 1e-15))), inverse

    def predict(self, X: Table) -> Array:
        """Returns a risk: minus the expected event-free time within the grid."""
        return -survival.restricted_mean_time(self._predictions(self._scores(X)), self.time_grid_)

    def predict_survival_function(
        self,
        X: Table,
        times: ArrayLike | None = None,
        *,
        return_array: bool = False,
        given: ArrayLike | None = None,
    ) -> Array:
        """Returns (rows, times): the probability of no event yet. Past the grid it stays flat.

        Without `times` it follows scikit-survival: it returns one function of time for each row,
        with `x` and `y`, or with `return_array` their values at `unique_times_`.

        `given` is a time, or one for each row, up to which the row is known to have had no event.
        `times` stay on the same clock, so the result is 1 until then.
        """
        if isinstance(times, bool | np.bool_):  # scikit-survival has `return_array` in this place
            times, return_array = None, bool(times)
        predictions = self._predictions(self._scores(X))
        if times is None and not return_array:
            starts = (
                [None] * len(predictions)
                if given is None
                else read_given(given, predictions, self.time_grid_)
            )
            return np.array(
                [
                    _Curve(row, self.time_grid_, at)
                    for row, at in zip(predictions, starts, strict=True)
                ]
            )
        times = self.time_grid_ if times is None else times
        return survival.survival_function(predictions, self.time_grid_, times, given=given)

    @property
    def unique_times_(self) -> Array:
        """The `time_grid_`, under scikit-survival's name."""
        return self.time_grid_

    def score(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> float:
        """Returns Harrell's concordance index, for any event.

        A pair counts with its two weights' product.
        """
        X, y, sample_weight = _options.read_rows(X, y, self, sample_weight=sample_weight)
        risk, (time, codes, *entry) = self.predict(X), self._layer_targets(y).T.astype(float)
        weights = _options.row_weights(sample_weight, len(time))
        return _concordance.harrell(time, codes > 0, risk, weights, *entry)


class _Curve:
    _given: float | None = None  # which old pickles lack

    def __init__(self, prediction: Array, grid: Array, given: float | None) -> None:
        self._prediction, self._grid, self._given = prediction, grid, given

    @property
    def x(self) -> Array:
        return self._grid.copy()

    @property
    def y(self) -> Array:
        return np.asarray(self(self._grid))

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self._grid[-1])

    def __call__(self, times: ArrayLike) -> Any:
        values = survival.survival_function(
            self._prediction[None], self._grid, times, given=self._given
        )
        return values.reshape(np.shape(times))[()]
