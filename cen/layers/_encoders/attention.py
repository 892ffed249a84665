"""What the encoders share whose codes are shares of attention."""

import math
from typing import Any

from keras import ops

from cen import _backend, _checks
from cen._linear.traits import ATTENTION
from cen._types import Array, Tensor
from cen.layers._encoders.base import Encoder, Encoding
from cen.layers._masking import flat_weights, zero_padding


class AttentionEncoder(Encoder):
    """Computes one logit for each atom, and keeps all atoms in use early in training."""

    _traits = ATTENTION

    def __init__(
        self, num_codes: int, balance: float, balance_half_life: int | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._num_codes = num_codes
        self.balance = _checks.non_negative("balance", balance)
        self.balance_half_life = _checks.optional_integer("balance_half_life", balance_half_life)

    def _create_weights(self, width: int) -> None:
        if self._num_codes == 1:  # nothing to choose, so nothing to learn
            return
        self.kernel = self.add_weight((width, self._num_codes), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((self._num_codes,), "zeros", name="bias")
        self.steps = self.add_weight(
            (), "zeros", trainable=False, aggregation="only_first_replica", name="steps"
        )

    @property
    def _damping(self) -> float:
        # One Adam step moves a logit in proportion to the context's width. Undamped, a wide
        # context saturates the attention before the atoms have learnt anything.
        return min(1.0, 4.0 / math.sqrt(self._context_width))

    def _affine(self, context: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return (ops.matmul(context, kernel) + bias) * self._damping

    def _encode(self, context: Tensor, mask: Tensor | None, training: bool) -> Encoding:
        if self._num_codes == 1:
            ones = ops.ones_like(context[..., :1])
            return Encoding(ones, log_codes=ops.zeros_like(ones))
        logits = self._affine(context, self.kernel, self.bias)
        encoding = self._attend(logits, context, mask, training)
        if not (training and self.trainable and self.balance):
            return encoding
        penalty = self._faded_balance() * _imbalance(encoding.codes, mask)
        if encoding.penalty is not None:
            penalty = penalty + encoding.penalty
        return encoding._replace(penalty=penalty)

    def _attend(
        self, logits: Tensor, context: Tensor, mask: Tensor | None, training: bool
    ) -> Encoding:
        raise NotImplementedError

    def _gate(self) -> tuple[Array, Array]:
        kernel, bias = (_backend.view(one).astype(float) for one in (self.kernel, self.bias))
        return kernel * self._damping, bias * self._damping

    def _faded_balance(self) -> Tensor:
        if self.balance_half_life is None:
            return self.balance
        strength = self.balance * ops.exp(self.steps * (-math.log(2) / self.balance_half_life))
        self.steps.assign_add(ops.ones_like(strength))
        return strength


def _imbalance(attention: Tensor, mask: Tensor | None) -> Tensor:
    """The chi-squared distance of the atoms' mean use from equal use.

    Only pairs of different rows enter, which makes the estimate unbiased at any batch size. The
    entropy of the batch mean would punish sharp attention in small batches.
    """
    count = ops.sum(flat_weights(attention, mask))
    size = attention.shape[-1]
    flat = ops.reshape(zero_padding(attention, mask), (-1, size))
    overlap = ops.sum(ops.square(ops.sum(flat, axis=0))) - ops.sum(ops.square(flat))
    pairs = count * (count - 1)
    return (size * overlap - pairs) / ops.maximum(pairs, 1.0)
