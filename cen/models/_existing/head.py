"""The small network that turns a classifier's hidden states into evidence."""

import dataclasses
import math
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

UNITS, RANK, DROPOUT = 256, 64, 0.4
# How many times as fast as a plain weight these move. The lens has few, so few rows suffice.
_LENS_GAIN, _LAST_GAIN = 30.0, 0.3
_MASKS = ("is_read", "is_part")


class Lens(keras.layers.Layer):
    """Applies the classifier's last kernel to each patch's states, as class activation maps do."""

    def __init__(self, depths: int, width: int, outputs: int) -> None:
        super().__init__(name="lens", dtype="float32")
        self.kernel = self.add_weight((width, outputs), "zeros", trainable=False, name="kernel")
        self.mix = self.add_weight((depths,), "zeros", name="mix")
        self.gates = self.add_weight((2,), "zeros", name="gates")
        self.into_units = self.add_weight((UNITS,), "zeros", name="into_units")
        self.built = True

    def call(self, states: Tensor, logits: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
        """What it adds to the head's first units, and to the codes."""
        shape = (self.mix.shape[0], self.kernel.shape[0])
        each = ops.reshape(states[..., -math.prod(shape) :], (*ops.shape(states)[:2], *shape))
        mixed = ops.sum(_unit_length(each) * _shares(_LENS_GAIN * self.mix)[:, None], axis=2)
        mixed = mixed - ops.mean(mixed, axis=1, keepdims=True)
        toward = ops.matmul(_shares(logits), ops.transpose(self.kernel))
        predicted = ops.sum(mixed * toward[:, None], axis=2, keepdims=True)
        in_basis = ops.matmul(mixed, ops.matmul(self.kernel, ops.transpose(basis)))
        gain = _LENS_GAIN / ops.sqrt(ops.mean(ops.square(predicted), axis=1, keepdims=True) + 1e-12)
        codes = ops.concatenate([self.gates[0] * in_basis, self.gates[1] * predicted], axis=2)
        return gain * predicted * self.into_units, gain * codes / 8


def _shares(values: Tensor) -> Tensor:
    """A softmax, which Keras would warn of for a single value."""
    return ops.exp(values - ops.logsumexp(values, axis=-1, keepdims=True))


def _unit_length(values: Tensor) -> Tensor:
    """A vision transformer has a few patches whose states are hundreds of times the others'."""
    return values * ops.rsqrt(ops.mean(ops.square(values), axis=-1, keepdims=True) + 1e-6)


class Head(keras.layers.Layer):
    """Gives each place's codes. Its evidence is `codes @ atoms`.

    The atoms are a basis that all rows share, and last the row's own gap: its logits, less those
    of the row without any part. Over a row's places, the last code sums to 1 and the others to 0.
    So the evidence sums to the gap, whatever the weights.
    """

    def __init__(self, features: int, outputs: int, patches: int, lens: Lens | None) -> None:
        """`patches` is 0 for a text."""
        super().__init__(name="head", dtype="float32")
        rank, kind = min(outputs, RANK), {"dtype": "float32"}
        self.mean = self.add_weight((features,), "zeros", trainable=False, name="mean")
        self.inverse = self.add_weight((features,), "ones", trainable=False, name="inverse")
        self.unit = self.add_weight((), "ones", trainable=False, name="unit")  # of the logits
        self.basis = self.add_weight((rank, outputs), "zeros", name="basis")
        self.positions = self.add_weight((patches or 1, UNITS), "zeros", name="positions")
        self.lens, self.dropout = lens, layers.Dropout(DROPOUT * min(features / 1000, 1), **kind)
        self.alone = layers.Dense(UNITS, use_bias=False, **kind)
        self.of_row = layers.Dense(UNITS, use_bias=False, **kind)
        self.together = layers.Dense(UNITS, "gelu", **kind)
        self.last = layers.Dense(rank + 2, **kind)
        widths = {self.alone: features, self.together: UNITS, self.of_row: UNITS + rank}
        for layer, width in (widths | {self.last: UNITS}).items():
            layer.build((None, width))
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        is_read, is_part = (ops.cast(inputs[one], "float32")[..., None] for one in _MASKS)
        # The states are far wider than the units, so as little as possible is done to them.
        states, width = inputs["states"], self.mean.shape[0]
        states = zero_padding(states, is_read[..., 0] > 0) if training else states
        scaled = (states - self.mean) * self.inverse
        own = self.alone(self.dropout(scaled, training=training))
        if width >= UNITS:  # of a few features, the length says much
            own = (
                own * ops.rsqrt(ops.einsum("rpf,rpf->rp", scaled, scaled) / width + 1e-6)[..., None]
            )
        units, codes = 0.0, 0.0
        if self.lens is not None:
            units, codes = self.lens(states, inputs["logits"], ops.stop_gradient(self.basis * 1))
        alone = ops.gelu(zero_padding(own, is_read[..., 0] > 0) + self.positions + units)
        context = ops.sum(alone * is_read, axis=1) / ops.maximum(ops.sum(is_read, axis=1), 1.0)
        gap = ops.matmul(inputs["gap"], ops.transpose(self.basis)) / self.unit
        row = self.of_row(ops.concatenate([context, gap], axis=1))[:, None]
        found = _LAST_GAIN * self.last(alone + self.together(alone + row))
        count = ops.maximum(ops.sum(is_part, axis=1, keepdims=True), 1.0)
        codes = (codes + found[..., :-1]) * is_part / ops.sqrt(count)
        shares = ops.softmax(found[..., -1:] - 1e9 * (1 - is_part), axis=1) * is_part
        totals = ops.one_hot(self.basis.shape[0], self.basis.shape[0] + 1)
        return codes + shares * (totals - ops.sum(codes, axis=1, keepdims=True))

    def restart(self, mean: Array, inverse: Array, gaps: Array) -> None:
        """Starts at an even spread. Takes the states' mean and inverse spread, and rows' gaps."""
        for weight in self.trainable_weights:
            weight.assign(ops.zeros(weight.shape))
        for layer in (self.alone, self.together, self.of_row):
            start = keras.initializers.GlorotUniform(random.getrandbits(31))
            layer.kernel.assign(start(layer.kernel.shape))
        self.mean.assign(mean)
        self.inverse.assign(inverse)
        self.unit.assign(np.sqrt(np.square(gaps).mean()) or 1.0)
        self.basis.assign(np.linalg.eigh(gaps.T @ gaps)[1].T[-self.basis.shape[0] :])

    def shared_atoms(self) -> Tensor:
        return self.basis * self.unit

    def evidence(self, codes: Tensor, gap: Tensor) -> Tensor:
        """(rows, places or sets of them, outputs)."""
        return ops.matmul(codes[..., :-1], self.shared_atoms()) + codes[..., -1:] * gap[:, None]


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
