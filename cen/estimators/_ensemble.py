"""A fitted ensemble as plain arrays, which predict in NumPy and pickle on any back end."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import layers
from scipy import special

from cen._types import Array
from cen.layers import ContextualDense, ContextualSurvival

_CHUNK = 4096


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """Every array has the members as its first axis. Their mean score is itself linear."""

    hidden: list[tuple[Array, Array]]  # each ReLU layer's kernel and bias
    gate: tuple[Array, Array] | None  # the attention's logits; None for free codes
    atoms: Array  # (members, atoms, attributes + 1, outputs), the bias last

    def __len__(self) -> int:
        return len(self.atoms)

    def member_codes(self, context: Array, member: int) -> Array:
        for kernel, bias in self.hidden:
            context = np.maximum(context @ kernel[member] + bias[member], 0)
        if self.gate is None:
            return np.pad(context, ((0, 0), (0, 1)), constant_values=1)
        return np.asarray(
            special.softmax(context @ self.gate[0][member] + self.gate[1][member], axis=1)
        )

    def codes(self, context: Array) -> Array:
        return np.hstack([self.member_codes(context, m) for m in range(len(self))]) / len(self)

    def member_scores(self, context: Array, attributes: Array, member: int) -> Array:
        atoms, pieces = self.atoms[member], []
        for start in range(0, len(context), _CHUNK):
            rows = slice(start, start + _CHUNK)
            projected = np.tensordot(attributes[rows], atoms[:, :-1], axes=(1, 1)) + atoms[:, -1]
            pieces.append(
                np.einsum("nk,nku->nu", self.member_codes(context[rows], member), projected)
            )
        return np.concatenate(pieces)

    def scores(self, context: Array, attributes: Array) -> Array:
        return np.mean(
            [self.member_scores(context, attributes, m) for m in range(len(self))], axis=0
        )

    def with_shared_weights(self, context: Array) -> "Ensemble":
        """The same, with each member's mean weights for every row. The bias still varies."""
        atoms = self.atoms.copy()
        for member, own in enumerate(atoms):
            mean = np.tensordot(self.member_codes(context, member).mean(axis=0), own[:, :-1], 1)
            own[:, :-1] = constant_atoms(mean, len(own), self.gate is None)
        return dataclasses.replace(self, atoms=atoms)

    def to_keras(self, link: str, **options: Any) -> keras.Model:
        """One network that gives all members' codes, under one layer that holds all their atoms."""
        context = keras.Input((self.hidden[0][0].shape[1],), name="context")
        attributes = keras.Input((self.atoms.shape[2] - 1,), name="attributes")
        maps = [(*pair, "relu") for pair in self.hidden]
        maps += [(*self.gate, "softmax")] if self.gate else []
        h = layers.RepeatVector(len(self), dtype="float32")(context)
        for kernel, bias, activation in maps:
            layer = member_dense(len(self), kernel.shape[-1], activation, "zeros")
            h = layer(h)
            layer.set_weights([kernel, bias])
        atoms = self.atoms / len(self)
        varying, constant = atoms, 0 * atoms[:1, 0]
        if self.gate is None:
            varying, constant = atoms[:, :-1], atoms[:, -1].sum(axis=0, keepdims=True)
        atoms = np.concatenate([varying.reshape(-1, *atoms.shape[2:]), constant])
        head = make_head(
            link, atoms.shape[-1], encoder="deterministic", name="explained", **options
        )
        output = head(attributes, context=layers.Flatten(dtype="float32")(h))
        set_atoms(head, atoms)
        return keras.Model([context, attributes], output)


def member_dense(members: int, width: int, activation: str, initializer: Any) -> layers.Layer:
    """A Dense layer for each member, in one product."""
    return layers.EinsumDense(
        "bmi,mio->bmo", (members, width), activation, "mo", initializer, dtype="float32"
    )


def make_head(link: str, outputs: int, **options: Any) -> Any:
    options |= {"kernel_initializer": "zeros", "dtype": "float32"}
    if link == "survival":
        return ContextualSurvival(**options)
    return ContextualDense(outputs, link, **options)


def constant_atoms(weights: Array, count: int, is_free: bool) -> Array:
    """Atoms that give every row the same weights."""
    shares = np.eye(count)[-1] if is_free else np.ones(count)
    return shares[:, None, None] * weights


def set_atoms(head: Any, atoms: Array) -> None:
    flat = atoms.swapaxes(0, 1).reshape(atoms.shape[1], -1).astype("float32")
    head.kernel.assign(flat[:-1])
    head.bias.assign(flat[-1])
