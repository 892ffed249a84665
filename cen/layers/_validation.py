"""Refuses shapes and constraints that a contextual layer cannot use."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from cen._families import Family
from cen._linear.traits import Traits
from cen._types import Shape, Tensor
from cen.constraints import AtomConstraint


def check_tensor(name: str, shape: Shape) -> None:
    if isinstance(shape, dict) or any(isinstance(size, list | tuple) for size in shape):
        raise ValueError(
            f"`{name}` must be one tensor: call `layer(attributes, context=context)`. "
            f"Received shapes {shape}"
        )
    if len(shape) < 2 or not shape[-1]:
        raise ValueError(
            f"`{name}` needs a rows axis and a last axis of known size. "
            f"Received shape {tuple(shape)}"
        )


def _clash(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    """Whether two shapes differ in a size that both know."""
    pairs = zip(first, second, strict=False)
    return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)


def check_aligned(attributes_shape: Shape, context_shape: Shape) -> None:
    if _clash(attributes_shape[:-1], context_shape[:-1]):
        raise ValueError(
            "`attributes` and `context` must have the same rows, and the same steps if both have "
            f"steps. Received shapes {attributes_shape} and {context_shape}"
        )


def check_outputs(family: Family, traits: Traits, units: int) -> None:
    if traits.mixes_predictions and family.is_identity:
        raise ValueError(
            "MixtureEncoder needs an activation: a mixture of linear outputs is just the "
            'dictionary model. Use `encoder="dictionary"`, or an activation such as '
            '"sigmoid" or "log_softmax".'
        )
    if family.is_relative and units == 1:
        raise ValueError(
            'A softmax over one unit is constant. Use "sigmoid" for two classes, or one unit for '
            "each class."
        )


def check_signs(constraint: Callable | None, width: int, outputs: int) -> None:
    for position, sign in _signs(constraint).items():
        if position >= width:
            raise ValueError(
                f"`signs` names attribute {position}, but the layer has {width} attributes, "
                f"at positions 0 to {width - 1}."
            )
        if np.ndim(sign) and len(sign) != outputs:
            raise ValueError(
                f"A list of signs needs one for each of an atom's {outputs} outputs. "
                f"Received {sign} for attribute {position}"
            )


def check_constraint(constraint: Callable | None, family: Family, traits: Traits) -> None:
    if not traits.is_convex and isinstance(constraint, AtomConstraint | keras.constraints.NonNeg):
        raise ValueError(
            f"{type(constraint).__name__} would not carry over to the generated weights, because "
            "DeterministicEncoder's codes can be any numbers. Use DictionaryEncoder."
        )
    for position, sign in _signs(constraint).items():
        if family.is_relative and np.ndim(sign) == 0 and sign:
            raise ValueError(
                "One sign for all classes constrains nothing, because only differences between "
                "classes matter. Give a sign for each class, such as [-1, 1, -1] for an attribute "
                f"that may only favour the second. Received {sign} for attribute {position}"
            )


def _signs(constraint: Callable | None) -> dict[int, Any]:
    return constraint.signs if isinstance(constraint, AtomConstraint) else {}


def shape_offset(offset: Tensor, shape: Shape, dtype: str) -> Tensor:
    """Gives an offset as many axes as the scores, whose shape is given."""
    offset, given = ops.cast(offset, dtype), tuple(offset.shape)
    offset = offset[:, None] if len(given) == 1 else offset
    offset = offset[:, None] if len(offset.shape) == len(shape) - 1 else offset
    stretched = [None if axis and own == 1 else own for axis, own in enumerate(offset.shape)]
    if _clash(stretched, shape) or len(offset.shape) != len(shape):
        raise ValueError(
            f"`offset` is added to scores of shape {shape}. It needs that shape, or one number or "
            f"one for each unit in each row. Received shape {given}"
        )
    return offset
