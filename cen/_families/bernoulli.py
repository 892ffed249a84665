"""One yes-or-no label for each output."""

import keras
import numpy as np

from cen._families.arrays import ops_for
from cen._families.base import Family, diagonal
from cen._families.wording import YesOrNo
from cen._types import Array, Tensor


class Bernoulli(Family):
    name = "sigmoid"
    activations = (keras.activations.sigmoid, keras.ops.sigmoid)
    logit_losses = (keras.losses.BinaryCrossentropy, keras.losses.BinaryFocalCrossentropy)
    has_distribution = has_classes = True
    wording = YesOrNo(units="log-odds", score="accuracy", ratio="Odds ratio")

    def predict(self, scores: Tensor) -> Tensor:
        return ops_for(scores).sigmoid(scores)

    def to_scores(self, predicted: Array) -> Array:
        predicted = predicted.clip(1e-7, 1 - 1e-7)  # where float32 runs out of digits
        return np.log(predicted) - np.log1p(-predicted)

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        ops = ops_for(scores)
        return ops.sum(ops.softplus(scores) - targets * scores, axis=-1)

    def gradient(self, scores: Array, targets: Array) -> Array:
        return self.predict(scores) - targets

    def curvature(self, scores: Array, targets: Array) -> Array:
        return diagonal(self.predict(scores) * self.predict(-scores))

    def as_table(self, predicted: Tensor) -> Tensor:
        ops = ops_for(predicted)  # a mixture's sum can pass 1 by a rounding error
        return ops.stack([ops.maximum(1 - predicted, 0.0), predicted], axis=-1)

    def read_predictions(self, values: Array, outputs: int) -> Array:
        return values[:, 1:] if (outputs, values.shape[1]) == (1, 2) else values

    def mistakes(self, predicted: Array, targets: Array) -> Array:
        return ((predicted > 0.5) != (targets > 0.5)).mean(axis=1)
