"""Attention with a spread."""

from typing import Any

import keras
from keras import ops

from cen import _checks
from cen._types import Tensor
from cen.layers._encoders.attention import AttentionEncoder
from cen.layers._encoders.base import Encoding
from cen.layers._masking import masked_mean


@keras.saving.register_keras_serializable(package="cen")
class VariationalEncoder(AttentionEncoder):
    """A dictionary whose attention is logistic-normal, which gives each weight a spread.

    Training samples the attention's logits. Inference uses their mean, so predictions and
    explanations are repeatable. `Explanation.weights_std` is the weights' spread under sampling.

    Args:
        num_atoms: The size of the dictionary, at least two.
        concentration: Of the Dirichlet prior on attention; below 1 it favours few atoms. The KL
            term uses the prior's Laplace approximation.
        kl_weight: The weight of the mean KL term in the training loss.
        reconstruction_weight: If above zero, a linear decoder predicts the context from the
            attention, and its mean squared error enters the training loss with this weight.
        balance: As in `DictionaryEncoder`.
        balance_half_life: As in `DictionaryEncoder`.

    Example:
        `ContextualDense(1, "sigmoid", encoder=VariationalEncoder(8))`

    Reference: Al-Shedivat 2021, appendix E.2.
    """

    def __init__(
        self,
        num_atoms: int = 16,
        *,
        concentration: float = 0.2,
        kl_weight: float = 0.001,
        reconstruction_weight: float = 0.0,
        balance: float = 0.1,
        balance_half_life: int | None = 1000,
        **kwargs: Any,
    ) -> None:
        count = _checks.integer("num_atoms", num_atoms, minimum=2)
        super().__init__(count, balance, balance_half_life, **kwargs)
        self.num_atoms = count
        self.concentration = _checks.non_negative("concentration", concentration)
        if not self.concentration:
            raise ValueError("`concentration` must be above zero. Received: concentration=0")
        self.kl_weight = _checks.non_negative("kl_weight", kl_weight)
        self.reconstruction_weight = _checks.non_negative(
            "reconstruction_weight", reconstruction_weight
        )
        self.seed_generator = keras.random.SeedGenerator()

    def _create_weights(self, width: int) -> None:
        super()._create_weights(width)
        size = self.num_atoms
        self.spread_kernel = self.add_weight((width, size), "zeros", name="spread_kernel")
        self.spread_bias = self.add_weight((size,), "zeros", name="spread_bias")
        if self.reconstruction_weight:
            self.decoder = self.add_weight((size, width), "glorot_uniform", name="decoder")

    def _attend(
        self, logits: Tensor, context: Tensor, mask: Tensor | None, training: bool
    ) -> Encoding:
        spread = ops.softplus(self._affine(context, self.spread_kernel, self.spread_bias)) + 1e-4
        if not training:
            return Encoding(ops.softmax(logits), log_codes=ops.log_softmax(logits), spread=spread)
        noise = keras.random.normal(ops.shape(logits), dtype=self.dtype, seed=self.seed_generator)
        attention = ops.softmax(logits + spread * noise)

        prior_variance = (1 - 1 / self.num_atoms) / self.concentration
        ratio = ops.square(spread) / prior_variance
        divergence = ratio + ops.square(logits) / prior_variance - 1 - ops.log(ratio)
        penalty = self.kl_weight * 0.5 * ops.sum(divergence, axis=-1)
        if self.reconstruction_weight:
            # A moving target would let the network win by making the context constant.
            error = ops.matmul(attention, self.decoder) - ops.stop_gradient(context)
            penalty = penalty + self.reconstruction_weight * ops.mean(ops.square(error), axis=-1)
        return Encoding(attention, penalty=masked_mean(penalty, mask))
