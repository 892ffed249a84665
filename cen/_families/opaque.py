"""An activation whose meaning is unknown. Its scores can be explained, and not judged."""

import dataclasses
from typing import Any

from cen._families.base import Family
from cen._types import Array, Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Opaque(Family):
    name, has_likelihood, units = "other", False, "before the activation"
    activation: Any = None  # a stored explanation has none

    def predict(self, scores: Tensor) -> Tensor:
        return self.activation(scores)

    def to_scores(self, predicted: Array) -> Array:
        return predicted
