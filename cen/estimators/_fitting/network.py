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
from cen.layers._encoders import gate_of, get_encoder, traits_of

_LOCK = threading.Lock()


@contextlib.contextmanager
def private_seed(seed: int) -> Iterator[None]:
    """Borrows Python's generator, from which Keras seeds its initialisers, and puts it back."""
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


class _Bundled(layers.Layer):
    """Each member's first layer. A number's pieces add up to one input, which starts as its rank.

    So a member learns a curve for each column with a few weights, where a free kernel over the
    pieces would overfit. It equals a Dense layer whose kernel is `heights * kernel[owners]`.
    """

    def __init__(
        self, members: int, bundles: Array, width: int, sparsity: float, rng: np.random.Generator
    ) -> None:
        super().__init__(name="bundled", dtype="float32")
        self.owners = np.repeat(np.arange(len(bundles)), bundles)
        ranks = np.where(bundles > 1, 12**0.5 / bundles, 1)[self.owners, None]
        self.heights = self.add_weight(shape=(members, *ranks.shape), name="heights")
        self.heights.assign(np.broadcast_to(ranks, self.heights.shape))
        # Most columns of a wide context carry nothing, and would only lend noise to the weights.
        penalty, shape = keras.regularizers.L1(sparsity), (members, len(bundles), width)
        self.kernel = self.add_weight(shape=shape, name="kernel", regularizer=penalty)
        self.kernel.assign(rng.normal(0, len(bundles) ** -0.5, shape))
        self.bias = self.add_weight(shape=(members, width), initializer="zeros", name="bias")

    def call(self, context: Tensor) -> Tensor:
        kernel = self.heights * ops.take(self.kernel, self.owners, axis=1)
        return ops.relu(ops.einsum("bi,mio->bmo", context, kernel) + self.bias)


class Network:
    """Starts each member at its linear model, (attributes + 1, outputs) in `starts`.

    Whatever owns a variable has a fixed name. TensorFlow keeps a kernel for each variable name it
    has seen, so Keras's numbered names would cost memory with every fit.
    """

    def __init__(
        self,
        family: Family,
        starts: Array,
        bundles: Array,
        hidden_units: tuple[int, ...],
        encoder: str,
        sparsity: float,
        rng: np.random.Generator,
        **options: Any,
    ) -> None:
        members, width, outputs = starts.shape
        context, attributes = keras.Input((int(bundles.sum()),)), keras.Input((width - 1,))
        offset, traits = keras.Input((outputs,)), traits_of(get_encoder(encoder))
        self.first = _Bundled(members, bundles, hidden_units[0], sparsity, rng)
        self.hidden = [
            ensemble.member_dense(members, size, "relu", depth)
            for depth, size in enumerate(hidden_units[1:])
        ]
        h = self.first(context)
        for layer in self.hidden:
            h = layer(h)
            layer.kernel.assign(rng.normal(0, layer.kernel.shape[1] ** -0.5, layer.kernel.shape))
        # An Adam step moves a generated weight in proportion to the number of free codes.
        self.code_scale = 1.0 if traits.is_convex else 2 / hidden_units[-1] ** 0.5
        if family.scores_accumulate and not traits.is_convex:
            self.code_scale /= outputs
        self.heads: list[Any] = []
        if width > 1:
            scores = self._with_weights(h * self.code_scale, attributes, starts, encoder, options)
        else:  # only a bias, which one layer makes for all members in a third of the time
            self.last = ensemble.member_dense(members, outputs, "linear", len(hidden_units))
            scores = self.last(h * self.code_scale)
        inputs = [context, offset, attributes] if self.heads else [context, offset]
        self.model = keras.Model(inputs, scores + offset[:, None])
        self.loss = _MemberLoss(family)

    def _with_weights(
        self, codes: Tensor, attributes: Tensor, starts: Array, encoder: str, options: Any
    ) -> Tensor:
        results, outputs = [], starts.shape[-1]
        for member, own in enumerate(ops.unstack(codes, axis=1)):
            fresh = get_encoder(encoder, name="encoder")
            head = ContextualDense(
                outputs, encoder=fresh, name=f"member_{member}", **ensemble.HEAD_OPTIONS, **options
            )
            results.append(head(attributes, context=own))
            count, traits = head.kernel.shape[1] // outputs, traits_of(fresh)
            ensemble.set_atoms(head, ensemble.constant_atoms(starts[member], count, traits))
            self.heads.append(head)
        return ops.stack(results, axis=1)

    def snapshot(self) -> Ensemble:
        def read(variable: keras.Variable) -> Array:
            return _backend.copy(variable).astype(float)

        first = read(self.first.heights) * read(self.first.kernel)[:, self.first.owners]
        hidden = [(first, read(self.first.bias))]
        hidden += [(read(layer.kernel), read(layer.bias)) for layer in self.hidden]
        hidden[-1] = (hidden[-1][0] * self.code_scale, hidden[-1][1] * self.code_scale)
        if not self.heads:
            atoms = np.hstack([read(self.last.kernel), read(self.last.bias)[:, None]])[:, :, None]
            return Ensemble(hidden, None, atoms, np.zeros_like(atoms[:, 0, :-1]))
        flat = np.stack([np.vstack([read(head.kernel), read(head.bias)]) for head in self.heads])
        atoms = flat.reshape(*flat.shape[:2], -1, self.heads[0].units).swapaxes(1, 2)
        gates: Any = [gate_of(head.encoder) for head in self.heads]
        gate = gates[0] and tuple(np.stack(arrays) for arrays in zip(*gates, strict=True))
        return Ensemble(hidden, gate, atoms, np.zeros_like(atoms[:, 0, :-1]))


class _MemberLoss(keras.losses.Loss):
    """A loss of shape (rows, members), so that each member can weight the rows its own way."""

    def __init__(self, family: Family) -> None:
        super().__init__(dtype="float32")
        self.family = family

    def call(self, targets: Tensor, scores: Tensor) -> Tensor:
        return self.family.loss(scores, targets[:, None])
