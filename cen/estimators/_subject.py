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
from cen.estimators._inputs.model import Reading
from cen.explanations._linear_parts import LinearParts
from cen.inputs import _infer, _partitions
from cen.inputs._rows import Rows


class TableRows(Rows):
    """An estimator's table, as one array of its columns' values, and then each input's cells."""

    def __init__(self, fitted: Fitted, table: Table, aligned: pd.DataFrame, verbose: bool) -> None:
        self._verbose = verbose
        self._fitted, self._table, self._aligned = fitted, table, aligned
        self._columns = columns = fitted.columns
        self._plain = columns.encode(aligned)
        self._cells = {
            label: one.reader.read(aligned[label]) for label, one in fitted.inputs.items()
        }
        # A mere exposure is no part to take out, and changes no difference of scores.
        self._labels = [label for label in aligned.columns if label in columns.coders]
        self._labels += [label for label, one in columns.coders.items() if one.season_of]
        self.coders = [columns.coders[label] for label in self._labels]

    @functools.cached_property
    def encoded(self) -> Encoded:
        return self._fitted.with_cells(self._plain, self._cells, self._verbose)

    @functools.cached_property
    def arrays(self) -> list[Array]:  # type: ignore[override]
        values = [self._plain.values[label] for label in self._labels]
        table = np.stack(values, axis=1) if values else np.zeros((len(self._aligned), 0))
        return [table, *self._cells.values()]

    def column_names(self) -> list[list[str] | None]:
        return [[coder.name for coder in self.coders], *[None] * len(self._cells)]

    def partition(
        self, position: int, baseline: Any = None, grid: int = 4
    ) -> _partitions.Partition:
        names = [coder.name for coder in self.coders]
        if baseline is None:
            baseline = [one.mean if isinstance(one, Numeric) else AVERAGE for one in self.coders]
        columns = _partitions.columns(0, self.arrays[0], names, _infer.by_name(baseline, names))
        readers = enumerate((one.reader for one in self._fitted.inputs.values()), 1)
        inputs = {reader.name: reader.partition(place) for place, reader in readers}
        return _partitions.Joined(0, columns if names else None, inputs) if inputs else columns

    def columns(self) -> dict[str, Array]:
        labels = dict.fromkeys([*self._columns.coders, *self._columns.needed])
        return {
            self.name_of(label): self._plain.values[label]
            for label in labels
            if label not in self._cells
        }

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
        readings = {
            label: self._reading(label, cells)
            for label, cells in zip(self._cells, arrays[1:], strict=True)
        }
        return Encoded(self._columns, values, pd.RangeIndex(len(arrays[0])), readings)

    def _reading(self, label: Hashable, cells: Array) -> Reading:
        """The backbone runs again only if these are not all cells that it has read."""
        if "encoded" in vars(self):
            rows = [self._rows_of[label].get(id(cell)) for cell in cells]
            if None not in rows:
                return self.encoded.inputs[label][np.array(rows)]
        return self._fitted.inputs[label].weigh(cells)

    @functools.cached_property
    def _rows_of(self) -> dict[Hashable, dict[int, int]]:
        return {
            k: {id(cell): row for row, cell in enumerate(cells)} for k, cells in self._cells.items()
        }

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

    def __init__(self, estimator: Any, table: Table, names: tuple[Any, Any], verbose: bool) -> None:
        aligned = estimator._align(table)
        self._estimator, self._names = estimator, names
        self._fitted = fitted = estimator._fitted.shown
        self.input = TableRows(fitted, table, aligned, verbose)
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
        model, inputs = self._estimator.model_, self._fitted.keras_inputs(self.input.encoded)
        return KerasSubject(model, inputs, None, (None, None), False)

    def _glass_box(self) -> GlassBox | None:
        if not self._estimator.is_glass_box_ or self._fitted.inputs:
            return None
        exposure = self._fitted.columns.exposure
        return GlassBox(
            list(map(components.as_plain, components.components(self._fitted))),
            self._estimator.__cen_terms__(),
            None if exposure is None else self.input.name_of(exposure),
        )
