"""The Keras model in which all members of an ensemble train side by side."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from cen import _backend
from cen._families import Family
from cen._types import Array, Tensor
from cen.estimators._fitting import ensemble
from cen.estimators._fitting.ensemble import Ensemble
from cen.layers import ContextualDense
from cen.layers._encoders import gate_of, traits_of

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
    weights over many that vary a little. Their mean is held near the global model, `start`, and so
    are their steps between neighbouring outputs.
    """

    def __init__(self, start: Array, strength: float, ridge: float, smoothness: float) -> None:
        self.start = start
        self.strength, self.ridge, self.smoothness = map(float, (strength, ridge, smoothness))

    def __call__(self, weights: Tensor) -> Tensor:
        weights = weights - ops.convert_to_tensor(self.start, weights.dtype)
        variance = ops.sum(ops.var(weights, axis=0), axis=-1)
        rows = ops.cast(ops.shape(weights)[0], weights.dtype)  # the layer divides by this
        spread = self.strength * ops.sum(ops.sqrt(variance + 1e-4))
        total = rows * (spread + self.ridge * ops.sum(ops.square(ops.mean(weights, axis=0))))
        if self.smoothness:
            total += self.smoothness * ops.sum(ops.square(weights[..., 1:] - weights[..., :-1]))
        return total


class Network:
    """Starts each member at its linear model, (attributes + 1, outputs) in `starts`.

    Whatever owns a variable has a fixed name. TensorFlow keeps a kernel for each variable name it
    has seen, so Keras's numbered names would cost memory with every fit.
    """

    def __init__(
        self,
        family: Family,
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
        offset, traits = keras.Input((outputs,)), traits_of(encoder)
        self.hidden = [
            ensemble.member_dense(members, size, "relu", depth)
            for depth, size in enumerate(hidden_units)
        ]
        h = layers.RepeatVector(members, dtype="float32")(context)
        # Most columns of a wide context carry nothing, and would only lend noise to the weights.
        self.hidden[0].kernel_regularizer = keras.regularizers.L1(sparsity)
        for layer in self.hidden:
            h = layer(h)
            layer.kernel.assign(rng.normal(0, layer.kernel.shape[1] ** -0.5, layer.kernel.shape))
        # An Adam step moves a generated weight in proportion to the number of free codes.
        self.code_scale = 1.0 if traits.is_convex else 2 / hidden_units[-1] ** 0.5
        if family.scores_accumulate and not traits.is_convex:
            self.code_scale /= outputs
        self.heads, results = [], []
        contexts = ops.unstack(h * self.code_scale, axis=1)
        for member, (start, own) in enumerate(zip(starts, contexts, strict=True)):
            fresh = encoder.from_config(encoder.get_config() | {"name": "encoder"})
            head = ContextualDense(
                outputs, encoder=fresh, name=f"member_{member}", **ensemble.HEAD_OPTIONS, **options
            )
            results.append(head(attributes, context=own))
            count = head.kernel.shape[1] // outputs
            ensemble.set_atoms(head, ensemble.constant_atoms(start, count, traits))
            self.heads.append(head)
        scores = ops.stack(results, axis=1) + offset[:, None]
        self.model = keras.Model([context, attributes, offset], scores)
        self.loss = _MemberLoss(family)

    def snapshot(self) -> Ensemble:
        def read(variable: keras.Variable) -> Array:
            return _backend.copy(variable).astype(float)

        hidden = [(read(layer.kernel), read(layer.bias)) for layer in self.hidden]
        hidden[-1] = (hidden[-1][0] * self.code_scale, hidden[-1][1] * self.code_scale)
        flat = np.stack([np.vstack([read(head.kernel), read(head.bias)]) for head in self.heads])
        atoms = flat.reshape(*flat.shape[:2], -1, self.heads[0].units).swapaxes(1, 2)
        gates = [gate_of(head.encoder) for head in self.heads]
        gate = gates[0] and tuple(np.stack(arrays) for arrays in zip(*gates, strict=True))
        return Ensemble(hidden, gate, atoms, np.zeros_like(atoms[:, 0, :-1]))


class _MemberLoss(keras.losses.Loss):
    """A loss of shape (rows, members), so that each member can weight the rows its own way."""

    def __init__(self, family: Family) -> None:
        super().__init__(dtype="float32")
        self.family = family

    def call(self, targets: Tensor, scores: Tensor) -> Tensor:
        return self.family.loss(scores, targets[:, None])
