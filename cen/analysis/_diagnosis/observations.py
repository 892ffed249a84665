"""Any layer's targets and predictions, as one flat table with a line for each row or real step."""

import dataclasses
from typing import Any

import numpy as np
from scipy import stats

from cen._families import Family
from cen._types import Array
from cen.explanations._parts import Parts


@dataclasses.dataclass(frozen=True)
class Observations:
    parts: Parts
    targets: Array  # shaped like the predictions
    y: Array  # as the layer's loss takes it

    @classmethod
    def of(cls, parts: Parts, y: Any) -> "Observations":
        if not parts.family.has_likelihood:
            raise ValueError(
                "The layer's activation must be none, sigmoid, softmax or log_softmax, so that its "
                "output can be set against `y`."
            )
        y, axes = parts.family.as_array(y), parts.attributes.shape[:-1]
        if y.shape[: len(axes)] != axes:
            raise ValueError(
                f"`y` must hold the targets of the same rows, in a shape that starts with {axes}. "
                f"Received shape {y.shape}"
            )
        try:
            flat = parts.flat(y).astype(float)
        except (TypeError, ValueError):
            raise ValueError("`y` must hold the numbers that the model was trained on.") from None
        if not np.isfinite(flat).all():
            raise ValueError("`y` holds NaN or infinity. Drop those rows.")
        targets = parts.family.check_targets(flat.reshape(len(flat), -1), parts.num_outputs)
        if not np.ptp(targets, axis=0).any():
            raise ValueError("`y` is the same in every row. Pass rows with different outcomes.")
        return cls(parts, targets, y)

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def family(self) -> Family:
        return self.parts.family

    def predict(self, parts: Parts) -> Array:
        return parts.flat(parts.predict())

    def error(self, predicted: Array) -> Array:
        return self.family.error(predicted, self.targets)

    def mistakes(self, predicted: Array) -> Array:
        return self.family.mistakes(predicted, self.targets)

    def score(self, predicted: Array) -> float:
        return self.family.score(predicted, self.targets)

    def show(self, score: float) -> str:
        return f"{score:.1%}" if self.family.has_classes else f"{score:.3f}"

    def is_clear(self, gains: Array) -> bool:
        """Whether a mean gain exceeds two standard errors. The steps of one row count together."""
        totals = np.bincount(self.parts.owners(), gains)
        return bool(totals.mean() > 2 * stats.sem(totals))
