"""Counts and amounts: the score is the log of the mean, and the variance a power of the mean."""

import dataclasses
from typing import Any

import keras
import numpy as np

from cen import _checks
from cen._families.arrays import ops_for
from cen._families.base import Family, diagonal, weighted_products
from cen._families.wording import Wording
from cen._types import Array, Tensor


class LogMean(Family):
    """An outcome whose score is the log of its mean. The loss is half the deviance."""

    wording = Wording(units="log mean", score="D²", ratio="Ratio of means")
    has_dispersion = has_exposure = True
    power: float

    def predict(self, scores: Tensor) -> Tensor:
        return _exp(scores)

    def to_scores(self, predicted: Array) -> Array:
        return np.log(predicted.clip(1e-30))

    def _terms(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return _exp((2 - self.power) * scores), targets * _exp((1 - self.power) * scores)

    def gradient(self, scores: Array, targets: Array) -> Array:
        return np.subtract(*self._terms(scores, targets))

    def curvature(self, scores: Array, targets: Array) -> Array:
        expected, seen = self._terms(scores, targets)
        return diagonal((2 - self.power) * expected + (self.power - 1) * seen)

    def information(self, scores: Array, targets: Array, directions: Array) -> Array:
        """The curvature's mean, which a few huge amounts do not sway."""
        return weighted_products(_exp((2 - self.power) * scores), directions)

    def start(self, targets: Array, weights: Array | None = None, offset: Any = 0.0) -> Array:
        expected, seen = self._terms(offset + np.zeros(targets.shape), targets)
        return self.to_scores(np.average(seen, 0, weights) / np.average(expected, 0, weights))

    def precision(self, offset: Array) -> Array:
        """Each total's precision. As a sum of independent parts, its variance grows as exposure."""
        return np.exp((self.power - 1) * (offset[:, 0] - offset.mean()))

    def count_events(self, targets: Array) -> float:
        return float(np.count_nonzero(targets, axis=0).min())

    def check_targets(self, y: Array, outputs: int) -> Array:
        may_be_zero = self.power < 2
        if len(bad := np.flatnonzero(((y < 0) if may_be_zero else (y <= 0)).any(axis=1))):
            advice = "" if may_be_zero else ', or "tweedie" for zeros'
            wanted = "zero or more" if may_be_zero else "above zero"
            raise ValueError(
                f"A {self.name.capitalize()} target must be {wanted}, and `y` is not at positions "
                f'{_checks.listing(bad)}. Use `family="gaussian"`{advice}.'
            )
        return super().check_targets(y, outputs)

    def error(self, predicted: Array, targets: Array) -> Array:
        return 2 * self.loss(self.to_scores(predicted), targets)

    def score(
        self, predicted: Array, targets: Array, offset: Any = 0.0, weights: Any = 1.0
    ) -> float:
        """The share of the deviance that is explained."""
        weights = weights * self.precision(offset + np.zeros((len(targets), 1)))
        plain = self.loss(self.start(targets, weights, offset) + offset, targets)
        return float(
            1 - weights @ self.loss(self.to_scores(predicted), targets) / (weights @ plain)
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Tweedie(LogMean):
    name = "tweedie"
    power: float = 1.5

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        (expected, seen), rise, fall = self._terms(scores, targets), 2 - self.power, self.power - 1
        best = targets**rise / (rise * fall)
        return ops_for(scores).sum(expected / rise + seen / fall - best, axis=-1)


class Poisson(LogMean):
    name, has_dispersion = "poisson", False
    wording = Wording(units="log rate", score="D²", ratio="Rate ratio")
    activations, power = (keras.activations.exponential, keras.ops.exp), 1.0

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        ops = ops_for(scores)
        logs = ops.log(ops.maximum(targets, 1e-30))
        return ops.sum(_exp(scores) - targets * (1 + scores - logs), axis=-1)


class Gamma(LogMean):
    name, power = "gamma", 2.0

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        ops = ops_for(scores)
        return ops.sum(targets * _exp(-scores) + scores - ops.log(targets) - 1, axis=-1)


def _exp(values: Tensor) -> Tensor:
    """An exponential that stays finite in float32."""
    ops = ops_for(values)
    return ops.exp(ops.minimum(values, 80.0))
