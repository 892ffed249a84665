"""A mask is a boolean tensor that is False on padding, or None if there is none."""

import keras
from keras import ops

from cen._types import Tensor


def zero_padding(values: Tensor, mask: Tensor | None) -> Tensor:
    """Zeroes the padded entries of `values`, whose leading axes are those of `mask`."""
    if mask is None:
        return values
    while len(mask.shape) < len(values.shape):
        mask = ops.expand_dims(mask, -1)
    return ops.where(mask, values, ops.zeros_like(values))


def flat_weights(values: Tensor, mask: Tensor | None) -> Tensor:
    """One for each real vector in `values` (..., n) and zero for the others, flattened."""
    return ops.reshape(zero_padding(ops.ones_like(values[..., 0]), mask), (-1,))


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """The mean over real entries, or zero if there is none."""
    count = ops.sum(zero_padding(ops.ones_like(values), mask))
    return ops.divide_no_nan(ops.sum(zero_padding(values, mask)), count)


class AttachMask(keras.layers.Layer):
    """Puts a mask on a tensor. Keras itself passes on only the first argument's mask."""

    def __init__(self) -> None:
        super().__init__(autocast=False, name="attach_mask")
        self.supports_masking = True
        self.built = True

    def call(self, values: Tensor, mask: Tensor | None = None) -> Tensor:
        return values
