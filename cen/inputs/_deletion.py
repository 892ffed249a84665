"""Removes tokens and regions from tensors. A text's steps are the last axis."""

from typing import Any

import numpy as np
from keras import ops

from cen._types import Tensor

_IDS = ("token_ids", "input_ids")
_ENOUGH_IMAGES = 8


def blank(images: Tensor) -> Tensor:
    """What a removed region becomes, in training and in the checks: the mean image.

    The mean of a few images would still show each of them, so they give their mean colour.
    """
    library = np if isinstance(images, np.ndarray) else ops
    mean = library.mean(images, axis=0)
    colour = library.mean(mean, axis=(0, 1), keepdims=True)
    return library.where(library.shape(images)[0] < _ENOUGH_IMAGES, colour, mean)


def ids_of(inputs: dict[str, Tensor]) -> Tensor:
    for key in _IDS:
        if key in inputs:
            return inputs[key]
    raise ValueError(f"Dict inputs need their ids under one of {_IDS}. Received {list(inputs)}")


def by_word(chosen: Tensor, words: Tensor) -> Tensor:
    """Gives each token the choice of its word's first piece. Those of no word are not chosen."""
    is_same = ops.equal(words[..., :, None], words[..., None, :])
    first = ops.argmax(ops.cast(is_same, "int32"), axis=-1)
    return ops.take_along_axis(chosen, first, axis=-1) & (words > 0)


def delete(inputs: Any, removed: Tensor) -> Any:
    """Deletes tokens and closes the gaps, in the ids and each entry of a dict with their shape."""
    steps = ops.shape(removed)[-1]
    keys = ops.arange(steps, dtype="int32") + steps * ops.cast(removed, "int32")
    order = ops.argsort(keys, axis=-1)

    def closed(values: Tensor) -> Tensor:
        return ops.take_along_axis(ops.where(removed, ops.zeros_like(values), values), order, -1)

    if not isinstance(inputs, dict):
        return closed(inputs)
    shape = tuple(ids_of(inputs).shape)
    return {k: closed(one) if tuple(one.shape) == shape else one for k, one in inputs.items()}
