"""The explanation of a photo by its own patches."""

import dataclasses
from typing import Any

import numpy as np

from cen._linear.traits import FREE
from cen._types import Array
from cen.explanations._parts import Names
from cen.explanations._pooled_parts import PooledParts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PatchParts(PooledParts):
    """A patch's one attribute is that it is there, and its weight is its evidence."""

    stored_key, stored_format = "tiles", 4

    tiles: int  # a side, which the backbone read apart

    @classmethod
    def of(cls, evidence: Array, **fields: Any) -> "PatchParts":
        """`evidence` is (rows, height, width, outputs)."""
        unit = np.eye(evidence.shape[3], dtype=evidence.dtype)
        return cls(
            traits=FREE,
            attributes=np.ones_like(evidence[..., :1]),
            is_place=np.ones(evidence.shape[:3], bool),
            power=0.0,
            codes=evidence,
            atoms=unit[:, None],
            atom_bias=0 * unit,
            names=Names(("patch",)),
            **fields,
        )

    def totals(self) -> tuple[tuple[str, ...], Array, Array, Array]:
        sums = self.summands()
        rows, places = np.indices(sums.shape[:2]).reshape(2, -1)
        return self.place_names()[1], rows, places, sums[rows, places]
