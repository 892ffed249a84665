"""The penalties of `cen.regularizers`."""

import keras
from keras import ops

from cen import _backend, _checks
from cen._families import Family
from cen._linear import products
from cen._linear.traits import Traits
from cen._types import Tensor
from cen.layers._forward import Forward
from cen.layers._masking import flat_weights, masked_mean, zero_padding
from cen.layers._penalties import Penalty


@keras.saving.register_keras_serializable(package="cen")
class ConditionalEntropy(Penalty):
    """Stops the network from giving the answer away through its choice of weights.

    A network that can read the label from the context may pick weights that predict it whatever
    the attributes say. This penalty raises H(y | weights), so the attributes must do the work.
    It adds `factor * (H(y) - H(y | weights))` to the training loss, in nats. Keeping H(y) makes
    the penalty zero for one global model, so rare classes stay rare.

    It costs accuracy where the context rightly shifts the base rate, so it is off by default.

    Args:
        factor: The penalty's strength.
        estimator: How H(y | weights) is estimated from a batch.
            `"atoms"`: from the joint table of atom and prediction. Needs attention.
            `"batch"`: by applying each row's weights to other rows' attributes.
            `"perturb"`: by adding noise to the row's own attributes (Eq. 7.14). This mostly
            lowers confidence, and does not stop spurious explanations.
            `"auto"`: the mean of `"atoms"` and `"batch"`, or `"batch"` without attention.
        num_samples: How many other rows, or noisy copies, each row is given.
        noise_stddev: The noise of `"perturb"`, in the attributes' units.

    Example:
        `ContextualDense(1, "sigmoid", entropy_regularizer=ConditionalEntropy())`

    Reference: Al-Shedivat 2021, section 7.5.3.
    """

    def __init__(
        self,
        factor: float = 3.0,
        *,
        estimator: str = "auto",
        num_samples: int = 32,
        noise_stddev: float = 1.0,
    ) -> None:
        super().__init__(factor)
        known = ("auto", "atoms", "batch", "perturb")
        self.estimator = _checks.choice("estimator", estimator, known)
        self.num_samples = _checks.integer("num_samples", num_samples, minimum=2)
        self.noise_stddev = _checks.non_negative("noise_stddev", noise_stddev)

    @property
    def _needs_seed(self) -> bool:  # type: ignore[override]
        return self.estimator == "perturb"

    def _check(self, family: Family, traits: Traits) -> None:
        if self.estimator == "atoms":
            self._require_attention(traits)
        if family.time_grid is not None and not family.has_distribution:
            raise ValueError("ConditionalEntropy needs a distribution, and hazards are none.")
        if not family.has_distribution:
            raise ValueError(
                "ConditionalEntropy needs a distribution over classes, so the activation must be "
                '"sigmoid", "softmax" or "log_softmax" (which suits `from_logits=True`).'
            )

    def _compute(self, forward: Forward) -> Tensor:
        terms, attributes = [], forward.attributes
        # "atoms" is the stronger push, but nearly uniform attention over huge atoms evades it.
        # "batch" looks at the weights themselves, and closes that gap.
        if self.estimator in ("auto", "atoms") and forward.traits.is_convex:
            table = forward.family.as_table(forward.predict(forward.scores))
            terms.append(_from_atoms(table, forward))
        if self.estimator in ("auto", "batch"):
            others = _linear_part(_spaced_rows(forward, self.num_samples), forward)
            terms.append(_from_samples(forward.bias() + others, forward))
        if self.estimator == "perturb":
            shape = self.num_samples, attributes.shape[-1]
            noise = keras.random.normal(shape, dtype=forward.atoms.dtype, seed=forward.seed)
            shifts = _linear_part(noise * self.noise_stddev, forward)
            terms.append(_from_samples(forward.scores + shifts, forward))
        return self.factor * sum(terms) / len(terms)


@keras.saving.register_keras_serializable(package="cen")
class AttentionEntropy(Penalty):
    """Makes each row attend to fewer atoms.

    It adds `factor` times the mean entropy of the rows' attention, in nats, to the training loss.

    Args:
        factor: The penalty's strength.

    Example:
        `ContextualDense(1, entropy_regularizer=AttentionEntropy(0.05))`
    """

    def _check(self, family: Family, traits: Traits) -> None:
        self._require_attention(traits)

    def _compute(self, forward: Forward) -> Tensor:
        return self.factor * masked_mean(entropy(forward.codes), forward.code_mask)


def entropy(probabilities: Tensor) -> Tensor:
    return -ops.sum(probabilities * ops.log(probabilities + 1e-12), axis=-1)


def _flatten(probabilities: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns (n, units, classes) probabilities, and each one's share of the real entries."""
    weights = flat_weights(probabilities[..., 0], mask)
    flat = ops.reshape(zero_padding(probabilities, mask), (-1, *probabilities.shape[-2:]))
    return flat, ops.divide_no_nan(weights, ops.sum(weights))


def _from_atoms(probabilities: Tensor, forward: Forward) -> Tensor:
    """H(y) - H(y | atom), from the joint table of atom and prediction."""
    attention, size = forward.codes, forward.codes.shape[-1]
    if len(forward.attributes.shape) == 3:
        attention = attention * ops.ones_like(probabilities[..., 0, :1])  # one for each step
    # A survival model may hold several attentions for one prediction.
    has_several = len(attention.shape) > len(forward.attributes.shape)
    per_prediction = attention.shape[1] if has_several else 1
    attention = ops.reshape(attention, (-1, per_prediction * size))
    flat, shares = _flatten(probabilities, forward.mask)
    attention = attention * shares[:, None] / per_prediction
    joint = ops.einsum("nk,nuc->ukc", attention, flat)
    both = entropy(ops.reshape(joint, (joint.shape[0], -1)))
    conditional = both - entropy(ops.sum(joint, axis=2))
    return ops.mean(entropy(ops.sum(joint, axis=1)) - conditional)


def _from_samples(varied: Tensor, forward: Forward) -> Tensor:
    """H(y) - H(y | weights), from (samples, rows, ...) scores on substitute attributes."""
    mean = ops.mean(forward.family.as_table(forward.predict(varied)), axis=0)
    flat, shares = _flatten(mean, forward.mask)
    marginal = entropy(ops.einsum("n,nuc->uc", shares, flat))
    return ops.mean(marginal - ops.einsum("n,nu->u", shares, entropy(flat)))


def _spaced_rows(forward: Forward, count: int) -> Tensor:
    """Picks `count` evenly spaced real attribute vectors from the batch."""
    attributes = _backend.densify(forward.attributes)
    present = ops.cast(flat_weights(attributes, forward.mask), "int32")
    wanted = ops.arange(count, dtype="int32") * ops.sum(present) // count
    positions = ops.sum(ops.cast(ops.cumsum(present)[None, :] <= wanted[:, None], "int32"), axis=1)
    positions = ops.minimum(positions, ops.shape(present)[0] - 1)  # a batch may be all padding
    return ops.take(ops.reshape(attributes, (-1, attributes.shape[-1])), positions, axis=0)


def _linear_part(vectors: Tensor, forward: Forward) -> Tensor:
    """Every row's weights times each of the vectors, with the vectors' axis first.

    The vectors go through the atoms once for the whole batch, so no tensor of shape
    (rows, samples, attributes) exists.
    """
    projected = products.project(vectors, forward.atoms)  # (samples, atoms, outputs)
    has_steps = len(forward.attributes.shape) == 3
    if has_steps:  # each step of a sequence gets another vector
        count = vectors.shape[0]
        steps = ops.arange(ops.shape(forward.attributes)[1], dtype="int32")
        order = (ops.arange(count, dtype="int32")[:, None] + steps) % count
        projected = ops.take(projected, order, axis=0)
    if forward.traits.mixes_predictions:
        return ops.expand_dims(projected, 1)
    if not has_steps:
        rows = "bt" if len(forward.codes.shape) == 3 else "b"
        return ops.einsum(f"{rows}k,sku->s{rows}u", forward.codes, projected)
    if forward.codes.shape[1] == 1:
        return ops.einsum("bk,stku->sbtu", forward.codes[:, 0], projected)
    return ops.einsum("btk,stku->sbtu", forward.codes, projected)
