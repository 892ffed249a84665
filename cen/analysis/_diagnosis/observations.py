"""Any layer's targets and predictions, as one flat table with a line for each row or real step."""

import dataclasses
from typing import Any

import numpy as np

from cen import _checks
from cen._families import Family
from cen._types import Array
from cen.explanations._linear_parts import LinearParts


@dataclasses.dataclass(frozen=True)
class Observations:
    parts: LinearParts
    targets: Array  # shaped like the predictions
    y: Array  # as the layer's loss takes it
    groups: Array  # (rows,), numbering the rows that belong together
    chosen: Array  # (rows,): their positions among the subject's rows

    @classmethod
    def of(cls, parts: LinearParts, y: Any, groups: Any = None) -> "Observations":
        if not parts.family.has_likelihood:
            raise ValueError(
                "The layer's activation must be none, sigmoid, softmax, log_softmax or "
                "exponential, so that its output can be set against `y`."
            )
        y = parts.family.as_array(y)
        axes = parts.observed.shape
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
        numbers = np.arange(len(parts)) if groups is None else _checks.groups(groups, len(parts))
        return cls(parts, targets, y, numbers, np.arange(len(parts)))

    def take(self, rows: Array) -> "Observations":
        taken = Observations.of(self.parts.take(rows), self.y[rows], self.groups[rows])
        return dataclasses.replace(taken, chosen=self.chosen[rows])

    def clusters(self) -> Array:
        """Numbers the observations that are not independent: those of one row or group."""
        return np.unique(self.groups[self.parts.owners], return_inverse=True)[1]

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        clusters = self.clusters()
        return (rng.permutation(clusters.max() + 1) % count)[clusters]

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def family(self) -> Family:
        return self.parts.family

    @property
    def log_exposure(self) -> Array:
        """(observations, 1 or outputs): the log exposure. Even a model without skill has it."""
        if self.parts.offset is None or not self.family.has_exposure:
            return np.zeros((len(self), 1))
        return self.parts.flat(self.parts.offset).astype(float)

    def predict(self, parts: LinearParts) -> Array:
        return parts.flat(parts.predict())

    def error(self, predicted: Array) -> Array:
        return self.family.error(predicted, self.targets)

    def mistakes(self, predicted: Array) -> Array:
        return self.family.mistakes(predicted, self.targets)

    def score(self, predicted: Array) -> float:
        return self.family.score(predicted, self.targets, self.log_exposure)

    def show(self, score: float) -> str:
        return f"{score:.1%}" if self.family.has_classes else f"{score:.3f}"

    def compare(self, own: Array, other: Array) -> str:
        """A sentence on the errors, which the tests rest on: equal accuracies can hide a gap."""
        ratio = self.error(own).mean() / max(self.error(other).mean(), 1e-12)
        return f"Its error is {min(ratio, 99):.2f} times that one's."

    def is_clear(self, gains: Array) -> bool:
        """Whether the mean gain is above zero in 97.5% of resamples of the rows or groups.

        A few huge gains widen a standard error so much that they would count against the model.
        """
        totals, rng = np.bincount(self.clusters(), gains), np.random.default_rng(0)
        means = [rng.choice(totals, len(totals)).mean() for _ in range(400)]
        return bool(np.quantile(means, 0.025) > 0)
