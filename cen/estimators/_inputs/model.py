"""What one text, photo or series column adds to the scores."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from cen._table.columns import Encoded
from cen._types import Array
from cen.inputs import _reader
from cen.inputs._image_reader import ImageReader
from cen.inputs._reader import Reader
from cen.inputs._series_reader import SeriesReader
from cen.inputs._text_reader import TextReader

_READERS = {one.kind: one for one in (TextReader, ImageReader, SeriesReader)}
_FAR = 3.0  # standard deviations, beyond which a change of weight has no further effect


class Change(NamedTuple):
    """A column whose weight an input changes, along some directions of its encoded values."""

    label: Hashable
    loadings: Array  # (encoded values, directions), which give a total variance of 1

    def unclipped(self, encoded: Encoded) -> Array:
        coder = encoded.columns.coders[self.label]
        return np.asarray(coder.attributes(encoded.values[self.label]) @ self.loadings)

    def regressors(self, encoded: Encoded) -> Array:
        """(rows, directions): what the change multiplies. It is zero for the average row."""
        return self.unclipped(encoded).clip(-_FAR, _FAR)


@dataclasses.dataclass(frozen=True)
class Reading:
    """Some rows' cells, and what the model makes of them whatever the columns hold."""

    cells: Array  # None where one is missing
    places: Array  # for each row, (places, regressors, n)
    totals: Array  # (rows, regressors, n): the sums over the places

    def __getitem__(self, rows: Array | slice) -> "Reading":
        return Reading(self.cells[rows], self.places[rows], self.totals[rows])

    @property
    def is_missing(self) -> Array:
        return np.array([cell is None for cell in self.cells], bool)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class InputModel:
    """It adds `regressors @ (totals + constants) @ matrix`, and a term for a missing cell.

    The first regressor is 1, for the input's own part. The others are those of its changes.
    """

    reader: Reader
    weights: Array  # (features, regressors, n)
    constants: Array  # (regressors, n)
    missing: Array  # (n,)
    changes: tuple[Change, ...]
    matrix: Array  # (n, outputs)

    @property
    def is_kept(self) -> bool:
        return bool(self.weights.any() or self.missing.any())

    def weigh(self, cells: Array, verbose: bool = False) -> Reading:
        """Reads each different cell once."""
        (different, places), shape = _reader.distinct(cells), self.constants.shape
        flat = self.weights.reshape(len(self.weights), -1)
        found = self.reader.evidence(different, flat, verbose) if different else []
        each = [one.reshape(*one.shape[:-1], *shape) for one in found]
        each.append(np.zeros((*self.reader.empty_shape(), *shape), "float32"))
        totals = np.array([one.reshape(-1, *shape).sum(axis=0, dtype=float) for one in each])
        return Reading(cells, _reader.objects(each)[places], totals[places])

    def regressors(self, encoded: Encoded) -> Array:
        ones = np.ones((len(encoded.index), 1))
        return np.hstack([ones, *(change.regressors(encoded) for change in self.changes)])

    def scores(self, reading: Reading, encoded: Encoded) -> Array:
        added = np.einsum("rk,rkn->rn", self.regressors(encoded), reading.totals + self.constants)
        return np.asarray((added + np.outer(reading.is_missing, self.missing)) @ self.matrix)

    def transformed(self, matrix: Array) -> Self:
        return dataclasses.replace(self, matrix=self.matrix @ matrix)

    def to_stored(self) -> dict[str, Any]:
        reader = self.reader.to_stored() | {"kind": self.reader.kind}
        return vars(self) | {"reader": reader, "changes": list(map(tuple, self.changes))}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        own = dict(fields["reader"])
        reader = _READERS[own.pop("kind")].from_stored(own)
        fields = fields | {"reader": reader, "changes": tuple(map(Change._make, fields["changes"]))}
        return cls(**fields)
