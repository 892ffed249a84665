"""A fitted estimator with a table, as the analyses see it."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from cen._explain.keras_subject import KerasSubject
from cen._explain.subject import GlassBox, Raw, Subject
from cen._table import dates, reading, spelling
from cen._table.coders import AVERAGE, Numeric
from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._export import components
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts


class EstimatorSubject(Subject):
    def __init__(self, estimator: Any, table: Any, names: Any) -> None:
        self.estimator, self.table, self._names = estimator, table, names
        self._aligned = aligned = estimator._align(table)
        self._fitted, self._columns = estimator._fitted.shown, estimator._fitted.columns
        self._encoded = self._columns.encode(aligned)
        # A mere exposure is no part to take out, and changes no difference of scores.
        self._labels = [label for label in aligned.columns if label in self._columns.coders]
        self._labels += [label for label, one in self._columns.coders.items() if one.season_of]
        self.has_shared_weights = self._fitted.effect != "weights"
        self.classes = self._fitted.outcome.classes
        self.coders: list[Any] = [self._columns.coders[label] for label in self._labels]

    @functools.cached_property
    def parts(self) -> LinearParts:  # type: ignore[override]
        return self._fitted.explain(self._encoded).named(*self._names)

    def context_of(self, attribute: int) -> Array | None:
        if self._fitted.effect == "none":
            return self._encoded.context[:, :0]
        label = self._columns.attributes[self._columns.column_of[attribute]]
        return None if label in self._columns.context else self._encoded.context

    def columns(self) -> dict[str, Array]:
        labels = dict.fromkeys([*self._columns.coders, *self._columns.needed])
        return {self._name(label): self._encoded.values[label] for label in labels}

    def as_given(self, place: int, value: Any) -> Any:
        if pd.isna(value):
            return value
        if self.coders[place].is_date:
            return pd.Timestamp(dates.to_moments(value)[()])
        if not isinstance(value, str) or np.isnan(number := spelling.as_number(value)):
            return value
        column = self._aligned[self._labels[place]]
        cells = column.cat.categories if hasattr(column, "cat") else column.dropna()
        cell = next(iter(cells), value)
        return value if isinstance(cell, str) else type(cell)(number)

    def _name(self, label: Any) -> str:
        coder = self._columns.coders.get(label)
        return str(label) if coder is None else coder.name

    def glass_box(self) -> GlassBox | None:
        if not self.estimator.is_glass_box_:
            return None
        exposure = self._columns.exposure
        pieces = list(map(components.as_plain, components.components(self._fitted)))
        return GlassBox(
            pieces, self.estimator.terms(), None if exposure is None else self._name(exposure)
        )

    def raw(self) -> Raw:
        coders = [self._columns.coders[label] for label in self._labels]
        table = np.stack([self._encoded.values[label] for label in self._labels], axis=1)
        average = [c.mean if isinstance(c, Numeric) else AVERAGE for c in coders]
        names, labels = [coder.name for coder in coders], Labels.of(self._encoded.index)
        return Raw([table], [names], labels, np.array(average, table.dtype))

    def _encode(self, arrays: list[Array]) -> Encoded:
        coders = self._columns.coders
        values = {
            label: column.astype(float) if isinstance(coders[label], Numeric) else column
            for label, column in zip(self._labels, arrays[0].T, strict=True)
        }
        return Encoded(self._columns, values, pd.RangeIndex(len(arrays[0])))

    def explain(self, arrays: list[Array]) -> LinearParts:
        return self._fitted.explain(self._encode(arrays)).named(*self._names)

    def scores(self, arrays: list[Array]) -> Array:
        return self._fitted.scores(self._encode(arrays))

    def in_keras(self, arrays: list[Array]) -> tuple[KerasSubject, list[Array]]:
        return self._in_keras, self._fitted.keras_inputs(self._encode(arrays))

    def targets(self, y: Any) -> Any:
        return self.estimator._layer_targets(super().targets(y))

    @functools.cached_property
    def _in_keras(self) -> KerasSubject:
        inputs = self._fitted.keras_inputs(self._encoded)
        return KerasSubject(self.estimator.model_, inputs, None, (None, None), False)

    def vary(self, *arguments: Any) -> tuple[Array, Array]:
        return self._in_keras.vary(*arguments)

    def inputs_with(self, row: int, samples: Array) -> pd.DataFrame:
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
        table = reading.as_frame(self.table, None).iloc[[row] * len(samples)].reset_index(drop=True)
        table = table if hasattr(self.table, "columns") else table.set_axis(columns.labels, axis=1)
        table[columns.attributes] = samples + means
        return table
