"""A fitted estimator with a table, as the analyses see it."""

import functools
from typing import Any

import pandas as pd

from cen._explain.subject import KerasSubject, Subject, adapt
from cen._table import reading
from cen._table.columns import Numeric
from cen._types import Array
from cen.estimators._base import CENEstimator


@adapt.register(CENEstimator)
class EstimatorSubject(Subject):
    def __init__(
        self, estimator: CENEstimator, table: Any, layer: Any, names: Any, _: bool
    ) -> None:
        self.estimator, self.table = estimator, table
        self.parts = estimator._parts(table).named(*names)
        self.has_shared_weights = estimator.context_effect_ != "weights"

    def targets(self, y: Any) -> Any:
        return self.estimator._layer_targets(super().targets(y))

    @functools.cached_property
    def _in_keras(self) -> KerasSubject:
        inputs = self.estimator.model_inputs(self.table)
        return KerasSubject(self.estimator.model_, inputs, None, (None, None), False)

    def vary(self, *arguments: Any) -> tuple[Array, Array]:
        return self._in_keras.vary(*arguments)

    def inputs_with(self, row: int, samples: Array) -> pd.DataFrame:
        columns = self.estimator._columns
        means = [
            c.mean for c in columns.described if isinstance(c, Numeric) and not c.missing_share
        ]
        if len(means) < len(columns.described):
            raise ValueError(
                "LIME can perturb a table for a black box only if every attribute column is numeric"
                " and complete. Encode and impute the table first, or leave out `black_box`."
            )
        table = reading.as_frame(self.table, None).iloc[[row] * len(samples)].reset_index(drop=True)
        table = table if hasattr(self.table, "columns") else table.set_axis(columns.labels, axis=1)
        table[columns.attributes] = samples + means
        return table
