"""Numbers, under squared error."""

import keras
import numpy as np

from cen._families.arrays import ops_for
from cen._families.base import Family, diagonal
from cen._types import Array, Tensor


class Gaussian(Family):
    name, activations, is_identity = "linear", (keras.activations.linear,), True
    has_dispersion = True

    def predict(self, scores: Tensor) -> Tensor:
        return scores

    def to_scores(self, predicted: Array) -> Array:
        return predicted

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return ops_for(scores).sum((scores - targets) ** 2, axis=-1)

    def gradient(self, scores: Array, targets: Array) -> Array:
        return 2 * (scores - targets)

    def curvature(self, scores: Array, targets: Array) -> Array:
        return diagonal(np.full_like(scores, 2))
