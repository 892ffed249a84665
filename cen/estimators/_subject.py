"""A fitted estimator with a table, as the analyses see it."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cen._explain.keras_subject import KerasSubject
from cen._explain.subject import FitSummary, GlassBox, Subject
from cen._table import dates, reading, spelling
from cen._table.coders import AVERAGE, Numeric
from cen._table.columns import Encoded
from cen._types import Array, Table
from cen.estimators._export import components
from cen.estimators._fitting.fitted import Fitted
from cen.explanations._linear_parts import LinearParts
from cen.inputs import _infer, _partitions
from cen.inputs._rows import Rows


class TableRows(Rows):
    """An estimator's table, as one array of the values that it has read."""

    def __init__(self, fitted: Fitted, table: Table, aligned: pd.DataFrame) -> None:
        self._fitted, self._table, self._aligned = fitted, table, aligned
        self._columns = columns = fitted.columns
        self.encoded = columns.encode(aligned)
        # A mere exposure is no part to take out, and changes no difference of scores.
        self._labels = [label for label in aligned.columns if label in columns.coders]
        self._labels += [label for label, one in columns.coders.items() if one.season_of]
        self.coders = [columns.coders[label] for label in self._labels]

    @functools.cached_property
    def arrays(self) -> list[Array]:  # type: ignore[override]
        return [np.stack([self.encoded.values[label] for label in self._labels], axis=1)]

    def column_names(self) -> list[list[str] | None]:
        return [[coder.name for coder in self.coders]]

    def partition(self, position: int, baseline: Any = None, grid: int = 4) -> _partitions.Segments:
        names = [coder.name for coder in self.coders]
        if baseline is None:
            baseline = [one.mean if isinstance(one, Numeric) else AVERAGE for one in self.coders]
        return _partitions.columns(0, self.arrays[0], names, _infer.by_name(baseline, names))

    def columns(self) -> dict[str, Array]:
        labels = dict.fromkeys([*self._columns.coders, *self._columns.needed])
        return {self.name_of(label): self.encoded.values[label] for label in labels}

    def name_of(self, label: Hashable) -> str:
        coder = self._columns.coders.get(label)
        return str(label) if coder is None else coder.name

    def as_given(self, column: int, value: Any) -> Any:
        if pd.isna(value):
            return value
        if self.coders[column].is_date:
            return pd.Timestamp(dates.to_moments(value)[()])
        if not isinstance(value, str) or np.isnan(number := spelling.as_number(value)):
            return value
        own = self._aligned[self._labels[column]]
        cell = next(iter(own.cat.categories if hasattr(own, "cat") else own.dropna()), value)
        return value if isinstance(cell, str) else type(cell)(number)

    def as_encoded(self, arrays: list[Array]) -> Encoded:
        values = {
            label: column.astype(float) if isinstance(coder, Numeric) else column
            for label, coder, column in zip(self._labels, self.coders, arrays[0].T, strict=True)
        }
        return Encoded(self._columns, values, pd.RangeIndex(len(arrays[0])))

    def encode(self, arrays: list[Array]) -> list[Array]:
        return self._fitted.keras_inputs(self.as_encoded(arrays))

    def with_attributes(self, row: int, samples: Array) -> pd.DataFrame:
        columns = self._columns
        means = [
            c.mean
            for c in columns.described
            if isinstance(c, Numeric) and not (c.flags or c.is_date)
        ]
        if len(means) < len(columns.described):
            raise ValueError(
                "LIME can perturb a table for a black box only if every attribute column is numeric"
                " and complete. Encode and impute the table first, or leave out `black_box`."
            )
        table = reading.as_frame(self._table, None).iloc[[row] * len(samples)]
        if not hasattr(self._table, "columns"):
            table = table.set_axis(columns.labels, axis=1)
        table = table.reset_index(drop=True)
        table[columns.attributes] = samples + means
        return table


class EstimatorSubject(Subject):
    input: TableRows

    def __init__(self, estimator: Any, table: Table, names: tuple[Any, Any]) -> None:
        aligned = estimator._align(table)
        self._estimator, self._names = estimator, names
        self._fitted = fitted = estimator._fitted.shown
        self.input = TableRows(fitted, table, aligned)
        self.fit = FitSummary(fitted.outcome.classes, fitted.effect != "weights", self._glass_box)

    @functools.cached_property
    def parts(self) -> LinearParts:  # type: ignore[override]
        return self._fitted.explain(self.input.encoded).named(*self._names)

    def explain(self, arrays: list[Array]) -> LinearParts:
        return self._fitted.explain(self.input.as_encoded(arrays)).named(*self._names)

    def scores(self, arrays: list[Array]) -> Array:
        return self._fitted.scores(self.input.as_encoded(arrays))

    def targets(self, y: Table) -> Any:
        return self._estimator._layer_targets(super().targets(y))

    def context_of(self, attribute: int) -> Array | None:
        columns, context = self._fitted.columns, self.input.encoded.context
        if self._fitted.effect == "none":
            return context[:, :0]
        label = columns.attributes[columns.column_of[attribute]]
        return None if label in columns.context else context

    def in_keras(self) -> KerasSubject:
        inputs = self._fitted.keras_inputs(self.input.encoded)
        return KerasSubject(self._estimator.model_, inputs, None, (None, None), False)

    def _glass_box(self) -> GlassBox | None:
        if not self._estimator.is_glass_box_:
            return None
        exposure = self._fitted.columns.exposure
        return GlassBox(
            list(map(components.as_plain, components.components(self._fitted))),
            self._estimator.terms(),
            None if exposure is None else self.input.name_of(exposure),
        )
