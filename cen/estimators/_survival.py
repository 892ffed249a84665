"""The paper's survival model, for a table's rows."""

from typing import Any

import numpy as np

from cen import _checks
from cen._families.mtlr import Mtlr
from cen._types import Array, Table
from cen.estimators._base import ARGUMENTS, Targets
from cen.estimators._effects import Measure
from cen.estimators._export import sql
from cen.estimators._fitting.fitted import Outcome
from cen.estimators._timed import TIME_ARGUMENTS, TimedEstimator, _Curve  # noqa: F401  (pickles name it here)
from cen.layers import ContextualSurvival


class CENSurvival(TimedEstimator):
    __doc__ = f"""The paper's survival model, with a linear model for each row and time interval.

    Its weights are not hazard ratios: for those, use `CENHazard`. The target is a structured array
    or a DataFrame with a time and an event field, in either order, with 1 for an event and 0 for
    censoring; or the result of `cen.survival.make_targets`. A sign of 1 means an earlier event.
    {ARGUMENTS}
        {TIME_ARGUMENTS}
    """
    __module__ = "cen.estimators"  # pickles name this path

    def _read_targets(self, y: Table, weights: Array, counts: Array) -> Targets:
        targets = Mtlr().as_array(y)
        grid = self._make_grid(targets, counts * (weights > 0))
        family = Mtlr(grid, self.time_unit)
        return Targets(Outcome(family=family), family.check_targets(targets, len(grid)), weights)

    def _predict_in_sql(self, query: sql.Query, scores: list[str]) -> dict[str, str]:
        logits = query.stage([sql.total(scores[i:]) for i in range(len(scores) + 1)], True)
        edges = np.append(0, self.time_grid_)
        times = map(sql.number, [*(edges[1:] + edges[:-1]) / 2, edges[-1]])
        parts = [f"{p} * {time}" for p, time in zip(query.softmax(logits), times, strict=True)]
        return {"prediction": f"-{sql.total(parts)}"}

    def _head(self, **options: Any) -> Any:
        return ContextualSurvival(self.time_grid_, time_unit=self.time_unit, **options)

    def _measure(self, scale: str, at: float | None) -> Measure:
        if isinstance(scale, str) and scale == "ratio":
            raise ValueError("This model's weights are not hazard ratios. Fit `CENHazard`.")
        if _checks.choice("scale", scale, ("score", "difference", "rmst")) != "score":
            return self._measure_by(scale, at)
        if at is not None:
            raise ValueError('`at` goes with `scale="difference"` or `"rmst"`.')
        view = self._fitted.outcome.family.cumulative()
        names = view.wording.name_outputs(len(self.time_grid_), None)[0]
        return Measure(view.view, names, f"Difference in {view.wording.units}")

    def predict_log_proba(self, X: Table) -> Array:
        """Returns (rows, intervals + 1): the predictions that `cen.survival` and its plots take."""
        return self._predictions(self._scores(X))
