"""A gate over linear experts."""

from typing import Any

import keras
from keras import ops

from cen import _checks
from cen._linear.traits import MIXTURE
from cen._types import Tensor
from cen.layers._encoders.attention import AttentionEncoder
from cen.layers._encoders.base import Encoding


@keras.saving.register_keras_serializable(package="cen")
class MixtureEncoder(AttentionEncoder):
    """Averages the predictions of several linear experts, with a gate that reads the context.

    No single linear model makes the prediction, so `Explanation.is_exact` is False. Each of
    `Explanation.components` is exact for its expert.

    Args:
        num_experts: The number of experts.
        balance: As in `DictionaryEncoder`.
        balance_half_life: As in `DictionaryEncoder`.

    Example:
        `ContextualDense(3, "log_softmax", encoder=MixtureEncoder(4))`

    Reference: Al-Shedivat 2021, Eq. 7.11.
    """

    _traits = MIXTURE

    def __init__(
        self,
        num_experts: int = 16,
        *,
        balance: float = 0.1,
        balance_half_life: int | None = 1000,
        **kwargs: Any,
    ) -> None:
        count = _checks.integer("num_experts", num_experts)
        super().__init__(count, balance, balance_half_life, **kwargs)
        self.num_experts = count

    def _attend(
        self, logits: Tensor, context: Tensor, mask: Tensor | None, training: bool
    ) -> Encoding:
        log_gate = ops.log_softmax(logits)
        return Encoding(ops.exp(log_gate), log_codes=log_gate)
