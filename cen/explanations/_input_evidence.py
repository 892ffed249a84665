"""The evidence inside one text, photo or series column of a table."""

import dataclasses
from typing import Any, Self

import numpy as np

from cen._types import Array
from cen.inputs._texts import Texts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class InputEvidence:
    """What the places of one input's cells add. Cells of all sizes are kept without padding."""

    noun: str
    cells: Array  # None where one is missing
    places: Array  # for each row, (places, 1 + changed columns, n): the own part comes first
    changed: tuple[str, ...]
    matrix: Array  # (n, outputs)
    missing: Array  # (outputs,): what a missing cell adds
    texts: Texts | None = None
    channels: tuple[str, ...] = ()

    def __getitem__(self, rows: Array | slice) -> Self:
        texts = self.texts and self.texts[rows]
        return dataclasses.replace(
            self, cells=self.cells[rows], places=self.places[rows], texts=texts
        )

    def padded(self, shares: Array) -> Array:
        """(rows, places, outputs): the own part and the changes, in these shares."""
        shape = np.max([one.shape[:-2] for one in self.places] or [(0,)], axis=0).clip(1)
        evidence = np.zeros((len(self.places), *shape, self.matrix.shape[1]))
        for row, own in zip(evidence, self.places, strict=True):
            if own.size:
                row[: len(own)] = np.tensordot(own, shares, (-2, 0)) @ self.matrix
        return evidence

    def to_stored(self) -> dict[str, Any]:
        return vars(self) | {"texts": self.texts and self.texts.to_stored()}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        fields = fields | {"texts": fields["texts"] and Texts.from_stored(fields["texts"])}
        return cls(**fields)
