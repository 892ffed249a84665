"""Scores without a likelihood, which can be explained, and not judged."""

import dataclasses
from typing import Any

import numpy as np

from cen._families.base import Family
from cen._families.wording import Wording
from cen._types import Array, Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Opaque(Family):
    """An activation whose meaning is unknown."""

    name, has_likelihood = "other", False
    wording = Wording(units="before the activation")
    activation: Any = None  # a stored explanation has none

    def predict(self, scores: Tensor) -> Tensor:
        return self.activation(scores)

    def to_scores(self, predicted: Array) -> Array:
        return predicted


@dataclasses.dataclass(frozen=True, eq=False)
class Points(Family):
    """A probability in percent. No layer has these scores: `Explanation.risk` makes them."""

    name, has_likelihood = "points", False
    wording = Wording(units="percentage points")
    cause_names: tuple[str, ...] = ()

    def predict(self, scores: Tensor) -> Tensor:
        return scores

    def causes(self) -> dict[str, Array]:
        return dict(zip(self.cause_names, np.eye(len(self.cause_names)), strict=True))
