"""Counts and amounts: the score is the log of the mean, and the variance a power of the mean."""

import dataclasses

import keras
import numpy as np

from cen import _checks
from cen._families.arrays import ops_for
from cen._families.base import Family, diagonal, weighted_products
from cen._types import Array, Tensor


class LogMean(Family):
    """The loss is half the deviance."""

    units, score_name, ratio_name = "log mean", "D²", "Ratio of means"
    has_dispersion = has_exposure = True
    power: float

    def predict(self, scores: Tensor) -> Tensor:
        return _exp(scores)

    def to_scores(self, predicted: Array) -> Array:
        return np.log(predicted.clip(1e-30))

    def _terms(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return _exp((2 - self.power) * scores), targets * _exp((1 - self.power) * scores)

    def gradient(self, scores: Array, targets: Array) -> Array:
        return np.asarray(np.subtract(*self._terms(scores, targets)))

    def curvature(self, scores: Array, targets: Array) -> Array:
        expected, seen = self._terms(scores, targets)
        return diagonal((2 - self.power) * expected + (self.power - 1) * seen)

    def information(self, scores: Array, targets: Array, directions: Array) -> Array:
        """The curvature's mean, which a few huge amounts do not sway."""
        return weighted_products(_exp((2 - self.power) * scores), directions)

    def start_beside(self, targets: Array, weights: Array, offset: Array) -> Array:
        expected, seen = self._terms(offset, targets)
        return self.to_scores(weights @ seen / (weights @ expected))

    def count_events(self, targets: Array) -> float:
        return float(np.count_nonzero(targets, axis=0).min())

    def check_targets(self, y: Array, outputs: int) -> Array:
        may_be_zero = self.power < 2
        if len(bad := np.flatnonzero(((y < 0) if may_be_zero else (y <= 0)).any(axis=1))):
            advice = 'Use `family="gaussian"`' + ', or "tweedie" for zeros' * (not may_be_zero)
            wanted = "zero or more" if may_be_zero else "above zero"
            raise ValueError(
                f"A {self.name.capitalize()} target must be {wanted}, and `y` is not at positions "
                f"{_checks.listing(bad)}. {advice}."
            )
        return super().check_targets(y, outputs)

    def error(self, predicted: Array, targets: Array) -> Array:
        return np.asarray(2 * self.loss(self.to_scores(predicted), targets))

    def score(self, predicted: Array, targets: Array) -> float:
        """The share of the deviance that is explained."""
        plain = self.error(targets.mean(axis=0) + 0 * targets, targets).mean()
        return float(1 - self.error(predicted, targets).mean() / plain)


@dataclasses.dataclass(frozen=True, eq=False)
class Tweedie(LogMean):
    name = "tweedie"
    power: float = 1.5

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        (expected, seen), rise, fall = self._terms(scores, targets), 2 - self.power, self.power - 1
        best = targets**rise / (rise * fall)
        return ops_for(scores).sum(expected / rise + seen / fall - best, axis=-1)


class Poisson(LogMean):
    name, units, ratio_name, has_dispersion = "poisson", "log rate", "Rate ratio", False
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
    """It stays finite in float32."""
    ops = ops_for(values)
    return ops.exp(ops.minimum(values, 80.0))
