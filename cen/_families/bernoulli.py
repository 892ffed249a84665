"""One yes-or-no label for each output."""

from typing import Any

import keras
import numpy as np

from cen import _checks
from cen._families.arrays import ops_for
from cen._families.base import Family, diagonal
from cen._types import Array, Tensor


class Bernoulli(Family):
    name, units, score_name = "sigmoid", "log-odds", "accuracy"
    activations = (keras.activations.sigmoid, keras.ops.sigmoid)
    logit_losses = (keras.losses.BinaryCrossentropy, keras.losses.BinaryFocalCrossentropy)
    has_distribution = has_classes = True
    ratio_name = "Odds ratio"

    def predict(self, scores: Tensor) -> Tensor:
        return ops_for(scores).sigmoid(scores)

    def to_scores(self, predicted: Array) -> Array:
        predicted = predicted.clip(1e-7, 1 - 1e-7)  # where float32 runs out of digits
        return np.asarray(np.log(predicted) - np.log1p(-predicted))

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        ops = ops_for(scores)
        return ops.sum(ops.softplus(scores) - targets * scores, axis=-1)

    def gradient(self, scores: Array, targets: Array) -> Array:
        return np.asarray(self.predict(scores) - targets)

    def curvature(self, scores: Array, targets: Array) -> Array:
        return diagonal(self.predict(scores) * self.predict(-scores))

    def as_table(self, predicted: Tensor) -> Tensor:
        ops = ops_for(predicted)  # a mixture's sum can pass 1 by a rounding error
        return ops.stack([ops.maximum(1 - predicted, 0.0), predicted], axis=-1)

    def name_outputs(self, count: int, given: Any) -> tuple[tuple[str, ...], str | None]:
        given = ["class 0", "class 1"] if count == 1 and given is None else given
        if count == 1 and len(given) == 2:
            negative, positive = _checks.names("output_names", given, 2, "classes")
            return (positive,), negative
        names, _ = super().name_outputs(count, given)
        return names, f"not {names[0]}" if count == 1 else None

    def read_predictions(self, values: Array, outputs: int) -> Array:
        return values[:, 1:] if (outputs, values.shape[1]) == (1, 2) else values

    def mistakes(self, predicted: Array, targets: Array) -> Array:
        return np.asarray(((predicted > 0.5) != (targets > 0.5)).mean(axis=1))
