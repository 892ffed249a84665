"""Trains a pooled model so that its evidence predicts what removal does."""

from typing import Any

import keras
from keras import ops

from cen import _checks
from cen._config import OwnConfig
from cen._types import Tensor
from cen.layers._forward import recording
from cen.layers._masking import zero_padding
from cen.layers._pooled_forward import PooledForward


@keras.saving.register_keras_serializable(package="cen")
class RemovalConsistency(OwnConfig, keras.layers.Layer):
    """Wraps a model from images or token ids to `ContextualPooling`, and adds a training penalty.

    A quarter of each batch runs a second time, with random words deleted or random regions set to
    the batch's mean image. The penalty is the squared gap between the score that is lost and those
    parts' evidence. Only training needs the wrapper: predict and explain with the model inside it.

    Args:
        model: A Keras model of one input, (rows, height, width, channels) or (rows, steps) ids.
        factor: The penalty's strength. More gives truer evidence, and at some point more errors.
        grid: The image is cut into this many regions a side. It must divide the sides of both the
            image and the grid of places.
        rate: The chance that a word or region is removed.

    Example:
        `keras.Sequential([keras.Input((32, 32, 3)), RemovalConsistency(model)])`
    """

    def __init__(
        self, model: Any, factor: float = 0.5, *, grid: int = 4, rate: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        is_config = isinstance(model, dict)
        self.model = keras.saving.deserialize_keras_object(model) if is_config else model
        self.factor = _checks.non_negative("factor", factor)
        self.grid = _checks.integer("grid", grid)
        self.rate = _checks.non_negative("rate", rate)
        if not 0 < self.rate < 1:
            raise ValueError(f"`rate` must lie between 0 and 1. Received: rate={rate!r}")
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return self.model(inputs, training=False)
        rows = ops.shape(inputs)[0]
        count = (rows + 3) // 4
        removed, damaged = self._damage(inputs[:count], inputs)
        with recording() as calls:
            output = self.model(ops.concatenate([inputs, damaged]), training=True)
        forward = calls[0][1] if len(calls) == 1 else None
        if not isinstance(forward, PooledForward):
            raise ValueError("`model` must call one contextual layer, a ContextualPooling.")
        evidence = forward.evidence()[:count]
        places = tuple(range(1, len(evidence.shape) - 1))
        removed = self._enlarge(removed, evidence) if len(places) == 2 else removed[..., None]
        # With this row's own divisor, since fewer words raise all the others' evidence alike.
        after = ops.sum(forward.place_scores[rows:], axis=places) * forward.factor[:count]
        gap = ops.sum(ops.where(removed, 0.0, evidence), axis=places) - after
        if forward.family.is_relative:
            gap = gap - ops.mean(gap, axis=-1, keepdims=True)
        self.add_loss(ops.cast(self.factor * ops.mean(ops.square(gap)), keras.config.floatx()))
        return output[:rows]

    def _damage(self, chosen: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Which words or regions go, and what is left."""
        if len(chosen.shape) == 2:
            removed = keras.random.uniform(ops.shape(chosen), seed=self.seed_generator) < self.rate
            steps = ops.shape(chosen)[1]
            order = ops.argsort(
                ops.arange(steps, dtype="int32") + steps * ops.cast(removed, "int32"), axis=1
            )
            return removed, ops.take_along_axis(zero_padding(chosen, ~removed), order, axis=1)
        shape = (ops.shape(chosen)[0], self.grid, self.grid, 1)
        removed = keras.random.uniform(shape, seed=self.seed_generator) < self.rate
        return removed, ops.where(self._enlarge(removed, chosen), ops.mean(batch, axis=0), chosen)

    def _enlarge(self, regions: Tensor, like: Tensor) -> Tensor:
        sides = like.shape[1:-1]
        if len(sides) != 2 or any(side is None or side % self.grid for side in sides):
            raise ValueError(
                f"`grid={self.grid}` must divide the height and width of the images and of their "
                f"places. Received shape {tuple(like.shape)}"
            )
        taller = ops.repeat(regions, sides[0] // self.grid, axis=1)
        return ops.repeat(taller, sides[1] // self.grid, axis=2)

    def compute_output_spec(self, inputs: Any, training: bool = False) -> Any:
        return self.model.compute_output_spec(inputs)
