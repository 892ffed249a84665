"""A fitted estimator with a table, as the analyses see it."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from cen._explain.keras_subject import KerasSubject
from cen._explain.names import row_labels
from cen._explain.subject import Raw, Subject, adapt
from cen._table import reading
from cen._table.columns import Encoded, Numeric
from cen._types import Array
from cen.estimators._base import CENEstimator
from cen.explanations._linear_parts import LinearParts


@adapt.register(CENEstimator)
class EstimatorSubject(Subject):
    def __init__(
        self, estimator: CENEstimator, table: Any, layer: Any, names: Any, _: bool
    ) -> None:
        self.estimator, self.table, self._names = estimator, table, names
        aligned = estimator._align(table)
        values, self._index = estimator._columns.read(aligned), aligned.index
        self._encoded, coders = (
            Encoded(estimator._columns, values, self._index),
            estimator._columns.coders,
        )
        # A mere exposure is no part to take out, and changes no difference of scores.
        self._values = {label: values[label] for label in aligned.columns if label in coders}
        self._fitted = estimator._shown()[0]
        self.has_shared_weights = estimator.context_effect_ != "weights"

    @functools.cached_property
    def parts(self) -> LinearParts:
        return self.estimator._parts(self._encoded).named(*self._names)

    def context_of(self, attribute: int) -> Array | None:
        columns = self.estimator._columns
        if self.estimator.context_effect_ == "none":
            return self._encoded.context[:, :0]
        is_context = columns.attributes[columns.column_of[attribute]] in columns.context
        return None if is_context else self._encoded.context

    def raw(self) -> Raw:
        """A level that no table has stands for the average level."""
        coders = [self.estimator._columns.coders[label] for label in self._values]
        table = np.stack(list(self._values.values()), axis=1)
        average = np.array(
            [c.mean if isinstance(c, Numeric) else " average" for c in coders], object
        )
        labels = row_labels(pd.DataFrame(index=self._index))
        return Raw([table], [[coder.name for coder in coders]], labels, average.astype(table.dtype))

    def _encode(self, arrays: list[Array]) -> Encoded:
        columns = self.estimator._columns
        values = {
            label: column.astype(float) if isinstance(columns.coders[label], Numeric) else column
            for label, column in zip(self._values, arrays[0].T, strict=True)
        }
        return Encoded(columns, values, pd.RangeIndex(len(arrays[0])))

    def explain(self, arrays: list[Array]) -> LinearParts:
        return self.estimator._parts(self._encode(arrays)).named(*self._names)

    def scores(self, arrays: list[Array]) -> Array:
        return self._fitted.scores(self._encode(arrays))

    def in_keras(self, arrays: list[Array]) -> tuple[KerasSubject, list[Array]]:
        return self._in_keras, self.estimator._model_inputs(self._encode(arrays))

    def targets(self, y: Any) -> Any:
        return self.estimator._layer_targets(super().targets(y))

    @functools.cached_property
    def _in_keras(self) -> KerasSubject:
        inputs = self.estimator._model_inputs(self._encoded)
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
