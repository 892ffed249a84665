"""A fitted ensemble as plain arrays, which predict in NumPy and pickle on any back end."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import layers

from cen._families.arrays import NUMPY
from cen._linear.traits import ATTENTION, FREE, Traits
from cen._types import Array, Tensor

_CHUNK = 4096
_OPTIONS: dict[str, Any] = {"kernel_initializer": "zeros", "dtype": "float32"}
# The estimators set the atoms themselves.
HEAD_OPTIONS: dict[str, Any] = _OPTIONS | {"attributes_first": False}


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """Networks as arrays, with the members as first axis. Their mean score is itself linear."""

    hidden: list[tuple[Array, Array]]  # each ReLU layer's kernel and bias
    gate: tuple[Array, Array] | None  # the attention's logits; None for free codes
    atoms: Array  # (members, atoms, attributes + 1, outputs), the bias last
    # (members, attributes, outputs): slopes that were moved from the bias into the weights
    slopes: Array

    def __len__(self) -> int:
        return len(self.atoms)

    def member_codes(self, context: Array, member: int) -> Array:
        for kernel, bias in self.hidden:
            context = np.maximum(context @ kernel[member] + bias[member], 0)
        if self.gate is None:
            return np.pad(context, ((0, 0), (0, 1)), constant_values=1)
        return NUMPY.softmax(context @ self.gate[0][member] + self.gate[1][member])

    @property
    def traits(self) -> Traits:
        return FREE if self.gate is None else ATTENTION

    def codes(self, context: Array) -> Array:
        return np.hstack([self.member_codes(context, m) for m in range(len(self))]) / len(self)

    def member_scores(self, context: Array, attributes: Array, member: int) -> Array:
        atoms, pieces = self.atoms[member], []
        for start in range(0, len(context), _CHUNK):
            rows = slice(start, start + _CHUNK)
            projected = np.tensordot(attributes[rows], atoms[:, :-1], axes=(1, 1)) + atoms[:, -1]
            codes = self.member_codes(context[rows], member)
            pieces.append(np.einsum("nk,nku->nu", codes, projected))
        return np.concatenate(pieces) - attributes @ self.slopes[member]

    def scores(self, context: Array, attributes: Array) -> Array:
        each = [self.member_scores(context, attributes, member) for member in range(len(self))]
        return np.mean(each, axis=0)

    def transformed(self, matrix: Array, shift: Array | float = 0.0) -> "Ensemble":
        """A copy with the scores `scores @ matrix + shift`."""
        atoms = self.atoms @ matrix
        atoms[:, :, -1] += self.traits.constant(atoms.shape[1])[:, None] * shift
        return dataclasses.replace(self, atoms=atoms, slopes=self.slopes @ matrix)

    def with_shared_weights(self, context: Array) -> "Ensemble":
        """A copy with each member's mean weights for every row. The bias still varies."""
        atoms = self.atoms.copy()
        for member, own in enumerate(atoms):
            mean = np.tensordot(self.member_codes(context, member).mean(axis=0), own[:, :-1], 1)
            own[:, :-1] = constant_atoms(mean, len(own), self.traits)
        return dataclasses.replace(self, atoms=atoms)

    def with_plain_bias(
        self, context: Array, attributes: Array, scales: Array, in_context: Array
    ) -> "Ensemble":
        """Moves the part of the bias that is linear in attributes `in_context` to their weights.

        A column that is context too can act through the bias, where no contribution shows it, and
        its weight then understates it. The scores do not change.
        """
        atoms, slopes = self.atoms.copy(), self.slopes.copy()
        features = attributes[:, in_context]
        gram = features.T @ features + 1e-3 * len(features) * np.diag(scales[in_context] ** 2)
        for member, own in enumerate(atoms):
            bias = self.member_codes(context, member) @ own[:, -1]
            slopes[member, in_context] = np.linalg.solve(
                gram, features.T @ (bias - bias.mean(axis=0))
            )
            own[:, :-1] += constant_atoms(slopes[member], len(own), self.traits)
        return dataclasses.replace(self, atoms=atoms, slopes=slopes)

    @property
    def has_slope(self) -> Array:
        """(attributes,): a mask of those that the Keras model's context must end with."""
        return np.any(self.slopes, axis=(0, 2))

    @property
    def keras_width(self) -> int:
        return int(self.hidden[0][0].shape[1] + self.has_slope.sum())

    def in_keras(self, context: Tensor) -> tuple[Tensor, Array]:
        """One network that gives all members' codes, and all their atoms, the constant one last."""
        width, slopes = self.hidden[0][0].shape[1], self.slopes.mean(axis=0)[self.has_slope]
        maps = [(*pair, "relu") for pair in self.hidden]
        maps += [(*self.gate, "softmax")] if self.gate else []
        h = layers.RepeatVector(len(self), dtype="float32")(context[:, :width])
        for depth, (kernel, bias, activation) in enumerate(maps):
            layer = member_dense(len(self), kernel.shape[-1], activation, depth)
            h = layer(h)
            layer.set_weights([kernel, bias])
        atoms = self.atoms / len(self)
        varying, constant = atoms, 0 * atoms[:1, 0]
        if self.gate is None:
            varying, constant = atoms[:, :-1], atoms[:, -1].sum(axis=0, keepdims=True)
        returned = np.pad(-slopes[:, None], ((0, 0), (atoms.shape[2] - 1, 0), (0, 0)))
        atoms = np.concatenate([varying.reshape(-1, *atoms.shape[2:]), returned, constant])
        codes = layers.Flatten(dtype="float32")(h)
        if len(slopes):
            codes = keras.ops.concatenate([codes, context[:, width:]], axis=1)
        return codes, atoms


def member_dense(members: int, width: int, activation: str, depth: int) -> layers.Layer:
    """A Dense layer for each member, in one product."""
    options = _OPTIONS | {"name": f"map_{depth}"}
    return layers.EinsumDense("bmi,mio->bmo", (members, width), activation, "mo", **options)


def constant_atoms(weights: Array, count: int, traits: Traits) -> Array:
    """Atoms that give every row the same weights."""
    return traits.constant(count)[:, None, None] * weights


def set_atoms(head: keras.Layer, atoms: Array) -> None:
    flat = atoms.swapaxes(0, 1).reshape(atoms.shape[1], -1).astype("float32")
    head.kernel.assign(flat[:-1])
    head.bias.assign(flat[-1])
