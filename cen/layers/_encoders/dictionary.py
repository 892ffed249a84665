"""Attention over a few shared atoms."""

from typing import Any

import keras
from keras import ops

from cen import _checks
from cen._types import Tensor
from cen.layers._encoders.attention import AttentionEncoder
from cen.layers._encoders.base import Encoding


@keras.saving.register_keras_serializable(package="cen")
class DictionaryEncoder(AttentionEncoder):
    """Builds each row's weights as an attention-weighted average of a few shared atoms.

    Args:
        num_atoms: The size of the dictionary. With one atom the context is ignored, and the layer
            is a plain linear model.
        attention: `"softmax"`, or `"sparsemax"` to give most atoms exactly no attention.
        balance: The strength of a training penalty on unequal use of the atoms. Without it,
            attention tends to collapse onto a few. Zero turns it off.
        balance_half_life: The number of training steps in which `balance` halves, so that the
            atoms' final shares follow the data. `None` keeps it constant.

    Example:
        `ContextualDense(10, "softmax", encoder=DictionaryEncoder(32, attention="sparsemax"))`

    Reference: Al-Shedivat 2021, Eq. 7.5.
    """

    def __init__(
        self,
        num_atoms: int = 16,
        *,
        attention: str = "softmax",
        balance: float = 0.1,
        balance_half_life: int | None = 1000,
        **kwargs: Any,
    ) -> None:
        count = _checks.integer("num_atoms", num_atoms)
        super().__init__(count, balance, balance_half_life, **kwargs)
        self.num_atoms = count
        self.attention = _checks.choice("attention", attention, ("softmax", "sparsemax"))

    def _attend(
        self, logits: Tensor, context: Tensor, mask: Tensor | None, training: bool
    ) -> Encoding:
        if self.attention == "softmax":
            return Encoding(ops.softmax(logits))
        # Sparsemax is far steeper than softmax, and an atom outside every row's support gets no
        # gradient, so it starts from flatter logits.
        return Encoding(_sparsemax(logits / 4))


def _sparsemax(logits: Tensor) -> Tensor:
    """The nearest point of the simplex. Before Keras 3.16, `ops.sparsemax` misses it."""
    logits = logits - ops.stop_gradient(ops.max(logits, axis=-1, keepdims=True))
    descending = -ops.sort(-ops.stop_gradient(logits), axis=-1)
    sizes = ops.arange(1, logits.shape[-1] + 1, dtype=logits.dtype)
    level = ops.max((ops.cumsum(descending, axis=-1) - 1) / sizes, axis=-1, keepdims=True)
    support = ops.cast(logits > level, logits.dtype)
    # The same level again, now as a differentiable function of the logits in the support.
    total, count = (ops.sum(one, axis=-1, keepdims=True) for one in (logits * support, support))
    shares = logits - (total - 1) / count
    return ops.where(shares < 0, 0.0, shares)  # unlike a ReLU, this keeps NaN
