"""Scores that are a probability in percent. No layer has them: `Explanation.risk` makes them."""

import dataclasses

import numpy as np

from cen._families.base import Family
from cen._types import Array, Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Points(Family):
    name, has_likelihood, units = "points", False, "percentage points"
    cause_names: tuple[str, ...] = ()

    def predict(self, scores: Tensor) -> Tensor:
        return scores

    def pools(self) -> dict[str, Array]:
        return dict(zip(self.cause_names, np.eye(len(self.cause_names)), strict=True))
