"""Codes that are the context itself."""

import keras
from keras import ops

from cen._linear.traits import FREE
from cen._types import Tensor
from cen.layers._encoders.base import Encoder, Encoding


@keras.saving.register_keras_serializable(package="cen")
class DeterministicEncoder(Encoder):
    """Makes the weights an unconstrained linear function of the context.

    The codes are the context followed by a constant 1, so the layer holds one more atom than the
    context has features. This suits effects that vary smoothly and independently of each other.
    There is no attention and no dictionary to read.

    Example:
        `ContextualDense(1, encoder="deterministic")`

    Reference: Al-Shedivat 2021, Eq. 7.4.
    """

    _traits = FREE

    def _create_weights(self, width: int) -> None:
        self._num_codes = width + 1

    def _encode(self, context: Tensor, mask: Tensor | None, training: bool) -> Encoding:
        return Encoding(ops.concatenate([context, ops.ones_like(context[..., :1])], axis=-1))
