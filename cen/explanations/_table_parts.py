"""An estimator's explanation, which folds the layer's attributes back into a table's columns."""

import dataclasses
from typing import ClassVar

import numpy as np

from cen._types import Array
from cen.explanations._linear_parts import LinearParts, Regressors


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TableParts(LinearParts):
    """An explanation named by columns, while `attributes` and `atoms` keep the layer's width.

    A numeric column has one attribute, its raw value minus the training mean, and perhaps flags for
    a missing value and for codes. A date is such a number, in years, and a text in `raw_values`.
    A categorical column has a centred indicator for each level.
    """

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*LinearParts.ROW_FIELDS, "raw_values")

    raw_values: Array  # (rows, columns), of objects unless all columns are numbers
    column_of: Array  # (d,), never decreasing
    is_numeric: Array  # (columns,)
    encoded_names: tuple[str, ...]

    def layer_view(self) -> LinearParts:
        return self.as_kind(LinearParts, names=self.names._replace(attributes=self.encoded_names))

    def remarks(self) -> list[str]:
        return [*super().remarks(), "Contributions are measured from the average training row."]

    def describe_origin(self) -> str:
        return "average attributes"

    def sum_by_name(self, values: Array) -> Array:
        return np.bincount(self.column_of, values)

    def values(self) -> Array:
        return self.raw_values

    def columns(self) -> tuple[tuple[str, ...], Array]:
        """The columns' names and values, with dates as numbers."""
        names, values = super().columns()
        values = values.copy()
        for position in np.flatnonzero(self.is_numeric):
            if any(isinstance(one, str) for one in values[:, position]):
                values[:, position] = self.attributes[:, self._starts()[position]]
        return names, values

    def is_categorical(self, position: int) -> bool:
        return not self.is_numeric[position]

    def spreads(self) -> Array:
        return np.where(self.is_numeric, super().spreads()[self._starts()], 1.0)

    def weights(self) -> Array:
        """A numeric column's slope, or the effect of the row's own level."""
        weights = self.layer_view().weights()
        return np.where(self.is_numeric[:, None], weights[:, self._starts()], self._fold(weights))

    def _weighted(self) -> Array:
        return self._fold(self.layer_view().weights())

    def named_atoms(self) -> Array | None:
        return self.dictionary()[:, self._starts()] if self.is_numeric.all() else None

    def regressors(self, count: int) -> Regressors:
        """Regressors with levels as differences: a text column's indicators sum to a constant."""
        _, positions, values, weights = self.layer_view().regressors(count)
        names, weights = np.array(self.encoded_names, object)[positions], weights.copy()
        kept, column_of = np.ones(len(positions), bool), self.column_of[positions]
        for column in np.intersect1d(np.flatnonzero(~self.is_numeric), column_of):
            levels = np.flatnonzero(column_of == column)
            reference = levels[(values[:, levels] > 0).sum(axis=0).argmax()]
            weights[:, levels] -= weights[:, [reference]]
            level = names[reference].removeprefix(f"{self.names.attributes[column]} = ")
            names[levels] += f" (against {level})"
            kept[reference] = False
        return Regressors(tuple(names[kept]), positions[kept], values[:, kept], weights[:, kept])

    def _fold(self, weights: Array) -> Array:
        return np.add.reduceat(weights * self.attributes[..., None], self._starts(), axis=1)

    def _starts(self) -> Array:
        return np.searchsorted(self.column_of, np.arange(len(self.is_numeric)))
