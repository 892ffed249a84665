"""Encoders turn a context into codes. They never see the atoms that the codes combine."""

import math
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from cen import _checks
from cen._types import Shape, Tensor
from cen.layers._masking import flat_weights, masked_mean, zero_padding


class Encoding(NamedTuple):
    codes: Tensor  # (..., atoms)
    log_codes: Tensor | None = None  # a mixture's log gate
    spread: Tensor | None = None  # the standard deviation of variational logits
    penalty: Tensor | None = None  # a scalar, in training only


class Encoder(keras.layers.Layer):
    """What a contextual layer needs from an encoder."""

    # "free" codes are any numbers; "attention" and "mixture" codes are shares that sum to one.
    _kind: ClassVar[str]
    _num_codes: int
    _is_owned = False

    def build(self, context_shape: Shape) -> None:
        self._context_width = int(context_shape[-1] or 0)
        self._create_weights(self._context_width)

    def _create_weights(self, width: int) -> None:
        raise NotImplementedError

    def _encode(self, context: Tensor, real: Tensor | None, training: bool) -> Encoding:
        raise NotImplementedError

    def call(self, context: Tensor, training: bool = False) -> Tensor:
        """Returns the codes, (..., atoms)."""
        return self._encode(context, None, training).codes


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

    _kind = "free"

    def _create_weights(self, width: int) -> None:
        self._num_codes = width + 1

    def _encode(self, context: Tensor, real: Tensor | None, training: bool) -> Encoding:
        return Encoding(ops.concatenate([context, ops.ones_like(context[..., :1])], axis=-1))


class _AttentionEncoder(Encoder):
    """Computes one logit for each atom, and keeps all atoms in use early in training."""

    _kind = "attention"

    def __init__(
        self, num_codes: int, balance: float, balance_half_life: int | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._num_codes = num_codes
        self.balance = _checks.non_negative("balance", balance)
        self.balance_half_life = (
            None
            if balance_half_life is None
            else _checks.integer("balance_half_life", balance_half_life)
        )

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

    def _encode(self, context: Tensor, real: Tensor | None, training: bool) -> Encoding:
        if self._num_codes == 1:
            ones = ops.ones_like(context[..., :1])
            return Encoding(ones, log_codes=ops.zeros_like(ones))
        logits = self._affine(context, self.kernel, self.bias)
        encoding = self._attend(logits, context, real, training)
        if not (training and self.trainable and self.balance):
            return encoding
        penalty = self._faded_balance() * _imbalance(encoding.codes, real)
        if encoding.penalty is not None:
            penalty = penalty + encoding.penalty
        return encoding._replace(penalty=penalty)

    def _attend(
        self, logits: Tensor, context: Tensor, real: Tensor | None, training: bool
    ) -> Encoding:
        raise NotImplementedError

    def _faded_balance(self) -> Tensor:
        if self.balance_half_life is None:
            return self.balance
        strength = self.balance * ops.exp(self.steps * (-math.log(2) / self.balance_half_life))
        self.steps.assign_add(ops.ones_like(strength))
        return strength

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "balance": self.balance,
            "balance_half_life": self.balance_half_life,
        }


def _imbalance(attention: Tensor, real: Tensor | None) -> Tensor:
    """The chi-squared distance of the atoms' mean use from equal use.

    Only pairs of different rows enter, which makes the estimate unbiased at any batch size. The
    entropy of the batch mean would punish sharp attention in small batches.
    """
    count = ops.sum(flat_weights(attention, real))
    size = attention.shape[-1]
    flat = ops.reshape(zero_padding(attention, real), (-1, size))
    overlap = ops.sum(ops.square(ops.sum(flat, axis=0))) - ops.sum(ops.square(flat))
    pairs = count * (count - 1)
    return (size * overlap - pairs) / ops.maximum(pairs, 1.0)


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


@keras.saving.register_keras_serializable(package="cen")
class DictionaryEncoder(_AttentionEncoder):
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
        super().__init__(
            _checks.integer("num_atoms", num_atoms), balance, balance_half_life, **kwargs
        )
        self.num_atoms = self._num_codes
        self.attention = _checks.choice("attention", attention, ("softmax", "sparsemax"))

    def _attend(
        self, logits: Tensor, context: Tensor, real: Tensor | None, training: bool
    ) -> Encoding:
        if self.attention == "softmax":
            return Encoding(ops.softmax(logits))
        # Sparsemax is far steeper than softmax, and an atom outside every row's support gets no
        # gradient, so it starts from flatter logits.
        return Encoding(_sparsemax(logits / 4))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_atoms": self.num_atoms, "attention": self.attention}


@keras.saving.register_keras_serializable(package="cen")
class MixtureEncoder(_AttentionEncoder):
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

    _kind = "mixture"

    def __init__(
        self,
        num_experts: int = 16,
        *,
        balance: float = 0.1,
        balance_half_life: int | None = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            _checks.integer("num_experts", num_experts), balance, balance_half_life, **kwargs
        )
        self.num_experts = self._num_codes

    def _attend(
        self, logits: Tensor, context: Tensor, real: Tensor | None, training: bool
    ) -> Encoding:
        log_gate = ops.log_softmax(logits)
        return Encoding(ops.exp(log_gate), log_codes=log_gate)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_experts": self.num_experts}


@keras.saving.register_keras_serializable(package="cen")
class VariationalEncoder(_AttentionEncoder):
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
        super().__init__(
            _checks.integer("num_atoms", num_atoms, minimum=2), balance, balance_half_life, **kwargs
        )
        self.num_atoms = self._num_codes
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
        self, logits: Tensor, context: Tensor, real: Tensor | None, training: bool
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
        return Encoding(attention, penalty=masked_mean(penalty, real))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_atoms": self.num_atoms,
            "concentration": self.concentration,
            "kl_weight": self.kl_weight,
            "reconstruction_weight": self.reconstruction_weight,
        }


_BY_NAME = {
    "deterministic": DeterministicEncoder,
    "dictionary": DictionaryEncoder,
    "mixture": MixtureEncoder,
    "variational": VariationalEncoder,
}


def get_encoder(identifier: Any) -> Encoder:
    """Resolves a name, a saved config or an encoder, to an encoder that no layer owns yet.

    A second layer gets a fresh copy. Sharing would carry trained weights from one fold's model
    into the next, and Keras could not load the saved file.
    """
    if isinstance(identifier, dict):
        identifier = keras.saving.deserialize_keras_object(identifier)
    if isinstance(identifier, Encoder):
        is_free = not identifier._is_owned
        encoder = identifier if is_free else identifier.from_config(identifier.get_config())
    elif isinstance(identifier, str) and identifier in _BY_NAME:
        encoder = _BY_NAME[identifier]()
    else:
        raise ValueError(
            f"`encoder` must be one of {list(_BY_NAME)}, or an encoder such as "
            "`cen.layers.DictionaryEncoder(16)`. Your own network goes before the layer: "
            f"`layer(attributes, context=network(inputs))`. Received: encoder={identifier!r}"
        )
    encoder._is_owned = True
    return encoder
