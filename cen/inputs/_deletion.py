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


def find_source(inputs: Any) -> Any:
    """The position or key of the one input that has parts, or None if all are one input."""
    is_text = isinstance(inputs, dict) and any(key in inputs for key in _IDS)
    if is_text or not isinstance(inputs, dict | list | tuple):
        return None
    each = inputs.items() if isinstance(inputs, dict) else enumerate(inputs)
    found = [key for key, one in each if isinstance(one, dict) or _has_parts(one)]
    if len(found) != 1:
        raise ValueError(
            "Say which input loses parts, with `source=`. Token ids with a mask go in one dict, "
            f"with the ids under one of {_IDS}. Found {len(found)} inputs of images or ids."
        )
    return found[0]


def _has_parts(values: Tensor) -> bool:
    is_ids = "int" in str(values.dtype) and len(values.shape) == 2 and values.shape[1] != 1
    return is_ids or len(values.shape) == 4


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
