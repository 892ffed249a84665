"""Scores that are a probability in percent. No layer has them: `Explanation.risk` makes them."""

from cen._families.opaque import Opaque
from cen._types import Tensor


class Points(Opaque):
    name, units = "points", "percentage points"

    def predict(self, scores: Tensor) -> Tensor:
        return scores
