"""The small network that turns a classifier's hidden states into evidence."""

import dataclasses
import random
from collections.abc import Callable
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from cen._types import Array, Tensor
from cen.layers._forward import top_entries
from cen.layers._masking import zero_padding

UNITS, RANK, DROPOUT = 256, 64, 0.1


class Head(keras.layers.Layer):
    """Gives each place's codes. Its evidence is `codes @ atoms`.

    The atoms are a basis that all rows share, and last the row's own gap: its logits, less those
    of the row without any part. Over a row's places, the last code sums to 1 and the others to 0.
    So the evidence sums to the gap, whatever the weights.
    """

    def __init__(self, features: int, outputs: int, grid_places: int | None) -> None:
        super().__init__(name="head", dtype="float32")
        rank, kind = min(outputs, RANK), {"dtype": "float32"}
        self.mean = self.add_weight((features,), "zeros", trainable=False, name="mean")
        self.inverse = self.add_weight((features,), "ones", trainable=False, name="inverse")
        self.unit = self.add_weight((), "ones", trainable=False, name="unit")  # of the logits
        self.basis = self.add_weight((rank, outputs), "zeros", name="basis")
        self.positions = None
        if grid_places:
            self.positions = self.add_weight((grid_places, UNITS), "zeros", name="positions")
        self.dropout = layers.Dropout(DROPOUT, **kind)
        self.alone = layers.Dense(UNITS, **kind)
        self.together = layers.Dense(UNITS, "gelu", **kind)
        self.of_row = layers.Dense(UNITS, use_bias=False, **kind)
        self.last = layers.Dense(rank + 2, kernel_initializer="zeros", **kind)
        widths = {self.alone: features, self.together: UNITS, self.of_row: UNITS + rank}
        for layer, width in (widths | {self.last: UNITS}).items():
            layer.build((None, width))
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        is_read, is_part = (ops.cast(inputs[one], "float32")[..., None] for one in _MASKS)
        states = (ops.cast(inputs["states"], "float32") - self.mean) * self.inverse
        states = zero_padding(states, inputs["is_read"] > 0)
        alone = self.alone(self.dropout(states, training=training))
        alone = ops.gelu(alone if self.positions is None else alone + self.positions)
        context = ops.sum(alone * is_read, axis=1) / ops.maximum(ops.sum(is_read, axis=1), 1.0)
        gap = ops.matmul(inputs["gap"], ops.transpose(self.basis)) / self.unit
        row = self.of_row(ops.concatenate([context, gap], axis=1))[:, None]
        found = self.last(alone + self.together(alone + row))
        count = ops.maximum(ops.sum(is_part, axis=1, keepdims=True), 1.0)
        codes = found[..., :-1] * is_part / ops.sqrt(count)
        shares = ops.softmax(found[..., -1:] - 1e9 * (1 - is_part), axis=1) * is_part
        totals = ops.one_hot(self.basis.shape[0], self.basis.shape[0] + 1)
        return codes + shares * (totals - ops.sum(codes, axis=1, keepdims=True))

    def restart(self, mean: Array, inverse: Array, gaps: Array) -> None:
        """Takes the states' mean and inverse spread, and the training rows' gaps."""
        for layer in (self.alone, self.together, self.of_row, self.last):
            seed = random.getrandbits(31)
            start = keras.initializers.GlorotUniform(seed)(layer.kernel.shape)
            layer.kernel.assign(0 * start if layer is self.last else start)
        for weight in (self.alone.bias, self.together.bias, self.last.bias, self.positions):
            if weight is not None:
                weight.assign(ops.zeros(weight.shape))
        self.mean.assign(mean)
        self.inverse.assign(inverse)
        self.unit.assign(np.sqrt(np.square(gaps).mean()) or 1.0)
        self.basis.assign(np.linalg.eigh(gaps.T @ gaps)[1].T[-self.basis.shape[0] :])

    def shared_atoms(self) -> Tensor:
        return self.basis * self.unit

    def evidence(self, codes: Tensor, gap: Tensor) -> Tensor:
        """(rows, places or sets of them, outputs)."""
        return ops.matmul(codes[..., :-1], self.shared_atoms()) + codes[..., -1:] * gap[:, None]


_MASKS = ("is_read", "is_part")


@dataclasses.dataclass(frozen=True, eq=False)
class ExistingForward:
    """One call of the classifier, as read-outs and serving see it. The head runs when asked."""

    scores: Tensor
    bias: Tensor
    head: Head
    features: Callable[[], dict[str, Tensor]]
    grid: tuple[int, ...] | None

    @cached_property
    def codes(self) -> Tensor:
        return self.head(self.features())

    def _evidence(self) -> Tensor:
        return self.head.evidence(self.codes, self.scores - self.bias)

    def on_grid(self, values: Tensor) -> Tensor:
        return ops.reshape(values, (-1, *self.grid, values.shape[-1])) if self.grid else values

    def score_fields(self) -> dict[str, Tensor]:
        return {"scores": self.scores}

    def served(self) -> dict[str, Tensor]:
        evidence = self.on_grid(self._evidence())
        return {"evidence": evidence, "bias": self.bias, "scores": self.scores}

    def largest(self, count: int) -> dict[str, Tensor]:
        return dict(
            zip(("ids", "contributions"), top_entries(self._evidence(), count), strict=True)
        )

    def decode(self, output: Any) -> Tensor:
        return output
