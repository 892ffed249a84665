"""Trains a pooled model so that its evidence predicts what removal does."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from cen import _checks
from cen._config import OwnConfig
from cen._types import Tensor
from cen.inputs import _deletion
from cen.inputs._geometry import overlaps
from cen.layers._forward import recording
from cen.layers._pooled_forward import PooledForward


@keras.saving.register_keras_serializable(package="cen")
class RemovalConsistency(OwnConfig, keras.layers.Layer):
    """Wraps a model from images or token ids to `ContextualPooling`, and adds a training penalty.

    A share of each batch runs a second time, with random words deleted or random regions set to
    the batch's mean image. The penalty is the squared gap between the score that is lost and those
    parts' evidence. Only training needs the wrapper: predict and explain with the model inside it.

    Args:
        model: A Keras model of (rows, height, width, channels) images, or of (rows, steps) ids. It
            may take a dict with `token_ids` or `input_ids`. A deleted token then leaves every entry
            of that shape, such as `padding_mask`, and zeros fill the end.
        factor: The penalty's strength. More gives truer evidence, and at some point more errors.
        grid: The image is cut into this many regions a side.
        rate: The chance that a word or region is removed. With None, each row draws its own from
            0 to 1, so that the evidence adds up for sets of every size. Transformers need that. The
            squared gap is then divided by the number of tokens or regions that were removed.
        share: How much of each batch runs a second time.
        protected: Token ids that are never deleted, such as those of [CLS] and [SEP].
        words: The key of an input that numbers each token's word from 1, so that a word's pieces
            go together. Tokens numbered 0 or less are never deleted.
        source: The position or key of the input that loses parts, if the model has several. By
            default, the only one of images, of whole numbers or of such a dict. The others stay.

    Example:
        `keras.Sequential([keras.Input((32, 32, 3)), RemovalConsistency(model)])`
    """

    def __init__(
        self,
        model: Any,
        factor: float = 0.5,
        *,
        grid: int = 4,
        rate: float | None = 0.1,
        share: float = 0.25,
        protected: Sequence[int] = (),
        words: str | None = None,
        source: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        is_config = isinstance(model, dict)
        self.model = keras.saving.deserialize_keras_object(model) if is_config else model
        self.factor = _checks.non_negative("factor", factor)
        self.grid = _checks.integer("grid", grid)
        self.rate = None if rate is None else _checks.non_negative("rate", rate)
        if self.rate is not None and not 0 < self.rate < 1:
            raise ValueError(
                f"`rate` must lie between 0 and 1, or be None. Received: rate={rate!r}"
            )
        self.share, self.words = _checks.non_negative("share", share), words
        if not 0 < self.share <= 1:
            raise ValueError(f"`share` must be above 0, and at most 1. Received: share={share!r}")
        self.protected = [_checks.integer("protected", one, minimum=0) for one in protected]
        self.source = source
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        if not training:
            return self.model(inputs, training=False)
        key = _deletion.find_source(inputs) if self.source is None else self.source
        own = inputs if key is None else inputs[key]
        source = _deletion.ids_of(own) if isinstance(own, dict) else own
        rows, is_image = ops.shape(source)[0], len(source.shape) == 4
        count = (rows * math.ceil(100 * self.share) + 99) // 100
        copies, chosen = keras.tree.map_structure(lambda one: one[:count], [inputs, own])
        if is_image:
            gone = removed = self._draw((count, self.grid, self.grid, 1))
            damaged = ops.where(self._shares(removed, chosen) > 0.5, _deletion.blank(own), chosen)
        else:
            removed = self._draw_words(source[:count], chosen)
            gone, damaged = (
                removed & ops.not_equal(source[:count], 0),
                _deletion.delete(chosen, removed),
            )
        sizes = ops.sum(ops.cast(ops.reshape(gone, (count, -1)), "float32"), axis=1)
        if isinstance(copies, dict) and key is not None:
            damaged = copies | {key: damaged}
        elif key is not None:
            damaged = type(copies)(damaged if one is copies[key] else one for one in copies)
        both = keras.tree.map_structure(lambda *two: ops.concatenate(list(two)), inputs, damaged)
        with recording() as calls:
            output = self.model(both, training=True)
        pooled = [forward for _, forward in calls if isinstance(forward, PooledForward)]
        if len(pooled) != 1:
            raise ValueError(
                "`model` must call one ContextualPooling. If it has several, wrap each one's own "
                "model apart."
            )
        (forward,) = pooled
        evidence = forward.evidence()[:count]
        places = tuple(range(1, len(evidence.shape) - 1))
        if is_image:
            removed = self._shares(removed, evidence)
        else:
            removed = ops.cast(ops.reshape(removed, (count, -1, 1)), evidence.dtype)
        # With this row's own divisor, since fewer words raise all the others' evidence alike.
        after = ops.sum(forward.place_scores[rows:], axis=places) * forward.factor[:count]
        gap = ops.sum((1 - removed) * evidence, axis=places) - after
        if forward.family.is_relative:
            gap = gap - ops.mean(gap, axis=-1, keepdims=True)
        squares = ops.mean(ops.square(ops.cast(gap, "float32")), axis=-1)
        if self.rate is None:  # errors add up, and large sets would drown out single words
            squares = squares / ops.maximum(sizes, 1)
        self.add_loss(ops.cast(self.factor * ops.mean(squares), keras.config.floatx()))
        return output[:rows]

    def _draw(self, shape: tuple[Any, ...]) -> Tensor:
        rate = self.rate
        if rate is None:
            rate = keras.random.uniform(
                (shape[0], *[1] * (len(shape) - 1)), seed=self.seed_generator
            )
        return keras.random.uniform(shape, seed=self.seed_generator) < rate

    def _draw_words(self, ids: Tensor, inputs: Any) -> Tensor:
        removed = self._draw(ops.shape(ids))
        if self.words is not None:
            if not isinstance(inputs, dict) or self.words not in inputs:
                raise ValueError(
                    f"`words` must name an entry of dict inputs. Received: {self.words!r}"
                )
            removed = _deletion.by_word(removed, inputs[self.words])
        for token in self.protected:
            removed = removed & ops.not_equal(ids, token)
        return removed

    def _shares(self, regions: Tensor, like: Tensor) -> Tensor:
        """(rows, height, width, 1): how much of each pixel or place lies in the chosen regions."""
        sides = like.shape[1:-1]
        if len(sides) != 2 or None in sides:
            raise ValueError(
                "The images and their places must be grids of a fixed height and width. "
                f"Received shape {tuple(like.shape)}"
            )
        down, across = (overlaps(self.grid, side).astype("float32") for side in sides)
        shares = ops.einsum("rij,iy,jx->ryx", ops.cast(regions[..., 0], "float32"), down, across)
        return shares[..., None]

    def compute_output_spec(self, inputs: Any, training: bool = False) -> Any:
        return self.model.compute_output_spec(inputs)
