"""The Keras model in which all members of an ensemble train side by side."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from cen._types import Array, Tensor
from cen.estimators import _ensemble
from cen.estimators._ensemble import Ensemble
from cen.layers._base import copy_to_numpy
from cen.survival._likelihood import negative_log_likelihood

_LOCK = threading.Lock()


@contextlib.contextmanager
def private_seed(seed: int) -> Iterator[None]:
    """Keras seeds its initialisers from Python's generator, so borrow that and put it back."""
    with _LOCK:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


class Shrinkage(keras.regularizers.Regularizer):
    """Penalises how much each attribute's weights vary across the batch's rows.

    The penalty is the standard deviation, not the variance, so that it favours a few varying
    weights over many that vary a little. Their mean keeps the global model's ridge penalty.
    """

    def __init__(self, strength: float, ridge: float) -> None:
        self.strength, self.ridge = float(strength), float(ridge)

    def __call__(self, weights: Tensor) -> Tensor:
        variance = ops.sum(ops.var(weights, axis=0), axis=-1)
        rows = ops.cast(ops.shape(weights)[0], weights.dtype)  # the layer divides by this
        spread = self.strength * ops.sum(ops.sqrt(variance + 1e-4))
        return rows * (spread + self.ridge * ops.sum(ops.square(ops.mean(weights, axis=0))))


class Network:
    """Starts each member at its global linear model, (attributes + 1, outputs) in `starts`.

    Whatever owns a variable has a fixed name. TensorFlow keeps a kernel for each variable name it
    has seen, so Keras's numbered names would cost memory with every fit.
    """

    def __init__(
        self,
        link: str,
        starts: Array,
        context_width: int,
        hidden_units: tuple[int, ...],
        encoder: Any,
        sparsity: float,
        rng: np.random.Generator,
        **options: Any,
    ) -> None:
        members, width, outputs = starts.shape
        context, attributes = keras.Input((context_width,)), keras.Input((width - 1,))
        self.is_free = encoder._kind == "free"
        self.hidden = [
            _ensemble.member_dense(members, size, "relu", depth)
            for depth, size in enumerate(hidden_units)
        ]
        h = layers.RepeatVector(members, dtype="float32")(context)
        # Most columns of a wide context carry nothing, and would only lend noise to the weights.
        self.hidden[0].kernel_regularizer = keras.regularizers.L1(sparsity)
        for layer in self.hidden:
            h = layer(h)
            layer.kernel.assign(rng.normal(0, layer.kernel.shape[1] ** -0.5, layer.kernel.shape))
        # An Adam step moves a generated weight in proportion to the number of free codes.
        self.code_scale = 2 / hidden_units[-1] ** 0.5 if self.is_free else 1.0
        if link == "survival" and self.is_free:
            self.code_scale /= outputs  # and scores add up over the intervals
        training_link = {"sigmoid": "linear", "softmax": "linear"}.get(link, link)
        self.heads, results = [], []
        contexts = ops.unstack(h * self.code_scale, axis=1)
        for member, (start, own) in enumerate(zip(starts, contexts, strict=True)):
            fresh = encoder.from_config(encoder.get_config() | {"name": "encoder"})
            name = f"member_{member}"
            head = _ensemble.make_head(training_link, outputs, encoder=fresh, name=name, **options)
            results.append(head(attributes, context=own))
            _ensemble.set_atoms(
                head, _ensemble.constant_atoms(start, fresh._num_codes, self.is_free)
            )
            self.heads.append(head)
        self.model = keras.Model([context, attributes], ops.stack(results, axis=1))
        self.loss = _MemberLoss(link, options.get("time_grid"))

    def snapshot(self) -> Ensemble:
        def read(variable: keras.Variable) -> Array:
            return copy_to_numpy(variable).astype(float)

        hidden = [(read(layer.kernel), read(layer.bias)) for layer in self.hidden]
        hidden[-1] = (hidden[-1][0] * self.code_scale, hidden[-1][1] * self.code_scale)
        flat = np.stack([np.vstack([read(head.kernel), read(head.bias)]) for head in self.heads])
        encoders = [head.encoder for head in self.heads]
        atoms = flat.reshape(*flat.shape[:2], encoders[0]._num_codes, -1).swapaxes(1, 2)
        moved = np.zeros_like(atoms[:, 0, :-1])
        if self.is_free:
            return Ensemble(hidden, None, atoms, moved)
        kernel = np.stack([read(one.kernel) * one._damping for one in encoders])
        bias = np.stack([read(one.bias) * one._damping for one in encoders])
        return Ensemble(hidden, (kernel, bias), atoms, moved)


class _MemberLoss(keras.losses.Loss):
    """A loss of shape (rows, members), so that each member can weight the rows its own way."""

    def __init__(self, link: str, time_grid: Any) -> None:
        super().__init__(dtype="float32")
        self.link, self.time_grid = link, time_grid

    def call(self, targets: Tensor, outputs: Tensor) -> Tensor:
        if self.link == "survival":
            members = outputs.shape[1]
            flat = (
                ops.repeat(targets, members, axis=0),
                ops.reshape(outputs, (-1, outputs.shape[2])),
            )
            return ops.reshape(negative_log_likelihood(*flat, self.time_grid), (-1, members))
        targets = targets[:, None]
        if self.link == "softmax":
            return -ops.sum(targets * ops.log_softmax(outputs), axis=-1)
        if self.link == "sigmoid":
            return ops.sum(ops.softplus(outputs) - targets * outputs, axis=-1)
        return ops.sum(ops.square(outputs - targets), axis=-1)
