"""One class out of several."""

from typing import Any, ClassVar

import keras
import numpy as np

from cen import _checks
from cen._families.arrays import ops_for
from cen._families.base import Family, diagonal
from cen._families.wording import Classes, Wording
from cen._types import Array, Tensor


class Categorical(Family):
    """One class of several. A target says how much of each class agrees with what was seen."""

    name = "softmax"
    activations: ClassVar[tuple[Any, ...]] = (keras.activations.softmax, keras.ops.softmax)
    logit_losses: ClassVar[tuple[type, ...]] = (
        keras.losses.CategoricalCrossentropy,
        keras.losses.CategoricalFocalCrossentropy,
        keras.losses.SparseCategoricalCrossentropy,
    )
    has_distribution = has_classes = is_relative = True

    @property
    def wording(self) -> Wording:
        return Classes(units="logits", output="class", score="accuracy")

    def logits(self, scores: Tensor) -> Tensor:
        """A linear map, which `pull_back` transposes."""
        return scores

    def pull_back(self, slopes: Array) -> Array:
        return slopes

    def log_probabilities(self, scores: Tensor) -> Tensor:
        return ops_for(scores).log_softmax(self.logits(scores))

    def predict(self, scores: Tensor) -> Tensor:
        return ops_for(scores).softmax(self.logits(scores))

    def to_scores(self, predicted: Array) -> Array:
        return self.centre(np.log(predicted.clip(1e-30)))

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self.loss_of_logs(self.log_probabilities(scores), targets)

    def loss_of_logs(self, logs: Tensor, targets: Tensor) -> Tensor:
        ops = ops_for(logs)
        terms = ops.where(targets > 0, logs + ops.log(ops.maximum(targets, 1e-30)), -np.inf)
        return -ops.logsumexp(terms, axis=-1)

    def gradient(self, scores: Array, targets: Array) -> Array:
        before, after = self._prior_and_posterior(scores, targets)
        return self.pull_back(before - after)

    def curvature(self, scores: Array, targets: Array) -> Array:
        before, after = (
            diagonal(p) - p[:, None] * p[..., None]
            for p in self._prior_and_posterior(scores, targets)
        )
        return self.pull_back(self.pull_back(before - after).swapaxes(1, 2))

    def _prior_and_posterior(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """The classes' probabilities, before and after seeing the targets."""
        predicted = self.predict(scores)
        joint = (predicted + 1e-300) * targets
        return predicted, joint / joint.sum(axis=1, keepdims=True)

    def check_targets(self, y: Array, outputs: int) -> Array:
        if y.shape[1] == 1:
            if not np.isin(y, range(outputs)).all():
                raise ValueError(
                    f"`y` must hold classes from 0 to {outputs - 1}. "
                    f"Received {_checks.listing(np.unique(y))}"
                )
            y = (y == np.arange(outputs)).astype(float)
        return super().check_targets(y, outputs)

    def read_predictions(self, values: Array, outputs: int) -> Array:
        return np.exp(values) if values.max() <= 0 else values

    def mistakes(self, predicted: Array, targets: Array) -> Array:
        return np.asarray(predicted.argmax(axis=1) != targets.argmax(axis=1), float)


class LogCategorical(Categorical):
    name, emits_logs, logit_losses = "log_softmax", True, ()
    activations = (keras.activations.log_softmax, keras.ops.log_softmax)


class Chain(Categorical):
    """A tag for each step. Steps are judged one by one, on the marginals from `cen._chain`."""

    name, activations, logit_losses = "chain", (), ()
    wording = Classes(units="logits", output="tag", score="accuracy")
