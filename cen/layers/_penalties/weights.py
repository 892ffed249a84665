"""Penalties on the generated weights."""

from typing import Any

import keras
from keras import ops

from cen._linear import products
from cen._types import Tensor
from cen.layers._forward import Forward
from cen.layers._masking import flat_weights, masked_mean, zero_padding
from cen.layers._penalties import Penalty


class WeightPenalty(Penalty):
    """A Keras regulariser, averaged over rows."""

    _in_training_only = False

    def __init__(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def _compute(self, forward: Forward) -> Tensor:
        codes, atoms = zero_padding(forward.codes, forward.code_mask), forward.atoms
        if type(self.regularizer) is keras.regularizers.L2:
            total = self.regularizer.l2 * ops.sum(forward.squared_norms(codes))
        else:
            total = ops.cast(self.regularizer(forward.weights(codes)), atoms.dtype)
        count = ops.sum(flat_weights(forward.codes, forward.code_mask))
        if len(codes.shape) > len(forward.attributes.shape):
            count = count / codes.shape[1]  # a row's intervals are one explanation
        return ops.divide_no_nan(total, count)


class Roughness(Penalty):
    """The squared differences between neighbouring intervals' weights."""

    _in_training_only = False

    def _compute(self, forward: Forward) -> Tensor:
        codes, atoms = forward.codes, forward.atoms
        if len(codes.shape) == 3:
            steps = ops.sum(products.squared_norms(codes[:, 1:] - codes[:, :-1], atoms), axis=1)
        else:
            steps = products.squared_norms(codes, atoms[..., 1:] - atoms[..., :-1])
        return self.factor * masked_mean(steps, forward.mask)
