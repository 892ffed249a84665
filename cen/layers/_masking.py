"""Masks. `real` is a boolean tensor that is False on padding, or None if there is none."""

import keras
from keras import ops

from cen._types import Tensor


def zero_padding(values: Tensor, real: Tensor | None) -> Tensor:
    """Zeroes the padded entries of `values`, whose leading axes are those of `real`."""
    if real is None:
        return values
    while len(real.shape) < len(values.shape):
        real = ops.expand_dims(real, -1)
    return ops.where(real, values, ops.zeros_like(values))


def flat_weights(values: Tensor, real: Tensor | None) -> Tensor:
    """One for each real vector in `values` (..., n) and zero for the others, flattened."""
    return ops.reshape(zero_padding(ops.ones_like(values[..., 0]), real), (-1,))


def masked_mean(values: Tensor, real: Tensor | None) -> Tensor:
    """The mean over real entries, or zero if there is none."""
    count = ops.sum(zero_padding(ops.ones_like(values), real))
    return ops.divide_no_nan(ops.sum(zero_padding(values, real)), count)


class AttachMask(keras.layers.Layer):
    """Puts a mask on a tensor. Keras itself passes on only the first argument's mask."""

    def __init__(self) -> None:
        super().__init__(autocast=False, name="attach_mask")
        self.supports_masking = True
        self.built = True

    def call(self, values: Tensor, mask: Tensor | None = None) -> Tensor:
        return values
