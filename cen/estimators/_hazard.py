"""Hazard ratios and competing risks, for a table's rows."""

import dataclasses
from typing import Any

import numpy as np

from cen import _checks, survival
from cen._families.hazard import Hazard
from cen._families.windows import WindowedHazard
from cen._types import Array, ArrayLike, Table
from cen.estimators import _options
from cen.estimators._base import ARGUMENTS, Targets
from cen.estimators._effects import Measure
from cen.estimators._export import sql
from cen.estimators._fitting.fitted import Outcome
from cen.estimators._timed import TIME_ARGUMENTS, TimedEstimator
from cen.layers._hazard import ContextualHazard, set_baseline
from cen.survival import _causes, _data, _windows


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class CENHazard(TimedEstimator):
    __doc__ = f"""A model of one or several causes' hazards, whose weights are log hazard ratios.

    The target is a DataFrame with `time`, `event` (0 for censoring, else the cause: 1, 2 and so on)
    and perhaps `entry`, the start of observation; or whatever `CENSurvival` takes. In place of
    `time` it may have `lower` and `upper`, between which the event lies. A sign of 1 means a higher
    hazard, and a list gives one sign for each cause.
    {ARGUMENTS}
        {TIME_ARGUMENTS}
        proportional: True keeps every effect the same at all times, and explanations have one
            output for each cause. Otherwise they have one for each cause and interval: `"auto"`
            lets an effect change smoothly where the evidence says so, and False lets all do so.
        cause_names: A name for each cause, in the order of the codes.
    """
    __module__ = "cen.estimators"  # pickles name this path

    proportional: Any = "auto"
    cause_names: Any = None
    cause_names_: tuple[str, ...] = dataclasses.field(init=False)

    def _read_targets(self, y: Table, weights: Array, counts: Array) -> Targets:
        targets, lower = _causes.read_windows(y)
        is_fixed = _options.switch("proportional", self.proportional)
        varies = None if is_fixed is None else not is_fixed
        if not _options.has_curves(self.encoder):
            if varies:
                raise ValueError(
                    "A network's effects are proportional. For effects that change with time, use "
                    '`encoder="additive"`, or the layer `ContextualHazard`.'
                )
            varies = False
        grid = self._make_grid(targets, counts * (weights > 0))
        grid = self._allow_for_entry(grid, targets[weights > 0, 2:].min(initial=np.inf))
        count = _causes.count_causes(targets[weights > 0, 1], self.cause_names is not None)
        names = _causes.cause_names(self.cause_names, count)
        _causes.warn_of_rare(names, targets[:, 1], counts * (weights > 0))
        family = Hazard(grid, self.time_unit, names, varies_in_time=varies)
        # A row of weight zero may have any code.
        targets[:, 1] *= weights > 0
        outcome = Outcome(family=family, is_proportional=bool(is_fixed))
        time, event = targets[:, 0], targets[:, 1] > 0
        if lower is None:
            lower, targets[:, 0] = _windows.of_ties(time, event, counts * (weights > 0))
        elif (event & (lower < grid[-1]) & (time > grid[-1])).any():
            raise ValueError(
                f"`time_grid` ends at {grid[-1]:g}, between some events' `lower` and `upper`. End "
                f"it at {time[event].max():g}, or give a number of intervals."
            )
        if np.array_equal(lower, targets[:, 0]):
            return Targets(outcome, family.check_targets(targets, len(names) * len(grid)), weights)
        windowed = WindowedHazard(grid, self.time_unit, names, varies_in_time=varies)
        return Targets(outcome, windowed.with_windows(targets, lower), weights, family=windowed)

    def _allow_for_entry(self, grid: Array, first: float) -> Array:
        """The time before the first entry gets an interval of its own, whose hazard is zero."""
        edges = np.append(0, grid)
        if first >= grid[-1]:
            return grid
        after = np.searchsorted(edges, first * (1 + 1e-6), "right").clip(max=len(grid))
        if first - edges[after - 1] < 0.05 * (edges[after] - edges[after - 1]):
            return grid
        return np.insert(grid, after - 1, first)

    def _predict_in_sql(self, query: sql.Query, scores: list[str]) -> dict[str, str]:
        widths = list(map(sql.number, np.diff(self.time_grid_, prepend=0)))
        hazards = [
            sql.total([sql.exp(s) for s in scores[i :: len(widths)]]) for i in range(len(widths))
        ]
        passed = query.stage([f"{h} * {w}" for h, w in zip(hazards, widths, strict=True)], True)
        areas = [  # under the survival curve, in each interval
            f"{width} * {sql.exp('-' + sql.total(passed[:i]))} * CASE WHEN {own} < 1e-5 "
            f"THEN 1 - {own} / 2 ELSE (1 - {sql.exp(f'-{own}')}) / {own} END"
            for i, (width, own) in enumerate(zip(widths, passed, strict=True))
        ]
        return {"prediction": f"-{sql.total(areas)}"}

    def _head(self, **options: Any) -> Any:
        return ContextualHazard(
            self.time_grid_,
            num_causes=len(self.cause_names_),
            proportional=self._fitted.outcome.is_proportional,
            time_knots=len(self.time_grid_),
            smoothness=0.0,
            cause_names=self.cause_names_,
            time_unit=self.time_unit,
            **options,
        )

    def _to_keras(self) -> Any:
        model, family = super()._to_keras(), self._fitted.shown.outcome.family
        logs = np.zeros(family.shape) if family.baseline is None else family.baseline
        set_baseline(model.get_layer("explained"), logs)
        return model

    def _measure(self, scale: str, at: float | None) -> Measure:
        _checks.choice("scale", scale, ("score", "ratio", "difference", "rmst"))
        if scale in ("difference", "rmst"):
            return self._measure_by(scale, at)
        grid, family = self.time_grid_, self._fitted.outcome.family
        shares, when = np.full(len(grid), 1 / len(grid)), ""
        if at is not None:
            shares = np.eye(len(grid))[np.searchsorted(grid, _data.check_horizon(at, grid))]
            when = f" at {family.wording.name_time(at)}"
        label = family.wording.ratio if scale == "ratio" else "Difference in log hazard"
        return Measure(
            lambda s: family.by_cause(s) @ shares, self.cause_names_, label + when, scale == "ratio"
        )

    def predict_log_hazard(self, X: Table) -> Array:
        """Returns (rows, causes, intervals): what `cen.survival` and its plots take."""
        return self._predictions(self._scores(X))

    def predict_cumulative_incidence(
        self, X: Table, times: ArrayLike, *, given: ArrayLike | None = None
    ) -> Array:
        """Returns (rows, causes, times): the probability of each cause's event by each time.

        With `predict_survival_function`, whose `given` it takes, they add up to one. Past the grid
        they stay flat.
        """
        logs = self.predict_log_hazard(X)
        return survival.cumulative_incidence(logs, self.time_grid_, times, given=given)
