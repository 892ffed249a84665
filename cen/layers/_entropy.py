"""Computes the penalties that `cen.regularizers` describes, for any contextual layer."""

from typing import TYPE_CHECKING

import keras
from keras import ops

from cen import _backend
from cen._types import Tensor
from cen.explanations import _linear
from cen.layers._masking import flat_weights, masked_mean, zero_padding
from cen.regularizers import AttentionEntropy, ConditionalEntropy

if TYPE_CHECKING:
    from cen.layers._base import ContextualLayer, Pass


def penalty(
    regularizer: AttentionEntropy | ConditionalEntropy,
    layer: "ContextualLayer",
    state: "Pass",
    scores: Tensor,
) -> Tensor:
    if isinstance(regularizer, AttentionEntropy):
        return regularizer.factor * masked_mean(_entropy(state.codes), state.real_codes)
    estimators = [regularizer.estimator]
    if regularizer.estimator == "auto":
        # "atoms" is the stronger push, but nearly uniform attention over huge atoms evades it.
        # "batch" looks at the weights themselves, and closes that gap.
        estimators = ["batch"] if layer.encoder._kind == "free" else ["atoms", "batch"]
    terms = [
        _from_atoms(layer._probabilities(scores, state), state)
        if estimator == "atoms"
        else _from_samples(estimator, regularizer, layer, state, scores)
        for estimator in estimators
    ]
    return regularizer.factor * sum(terms) / len(terms)


def _entropy(probabilities: Tensor) -> Tensor:
    return -ops.sum(probabilities * ops.log(probabilities + 1e-12), axis=-1)


def _flatten(probabilities: Tensor, real: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns (n, units, classes) probabilities, and each one's share of the real entries."""
    weights = flat_weights(probabilities[..., 0], real)
    flat = ops.reshape(zero_padding(probabilities, real), (-1, *probabilities.shape[-2:]))
    return flat, ops.divide_no_nan(weights, ops.sum(weights))


def _from_atoms(probabilities: Tensor, state: "Pass") -> Tensor:
    """H(y) - H(y | atom), from the joint table of atom and prediction."""
    attention, size = state.codes, state.codes.shape[-1]
    if len(state.attributes.shape) == 3:
        attention = attention * ops.ones_like(probabilities[..., 0, :1])  # one for each step
    # A survival model may hold several attentions for one prediction.
    per_prediction = attention.shape[1] if len(attention.shape) > len(state.attributes.shape) else 1
    attention = ops.reshape(attention, (-1, per_prediction * size))
    flat, shares = _flatten(probabilities, state.real)
    attention = attention * shares[:, None] / per_prediction
    joint = ops.einsum("nk,nuc->ukc", attention, flat)
    conditional = _entropy(ops.reshape(joint, (joint.shape[0], -1))) - _entropy(
        ops.sum(joint, axis=2)
    )
    return ops.mean(_entropy(ops.sum(joint, axis=1)) - conditional)


def _from_samples(
    estimator: str,
    regularizer: ConditionalEntropy,
    layer: "ContextualLayer",
    state: "Pass",
    scores: Tensor,
) -> Tensor:
    """H(y) - H(y | weights), from each row's predictions on substitute attributes."""
    count, width = regularizer.num_samples, state.attributes.shape[-1]
    if estimator == "batch":
        start, vectors = layer._bias(state), _spaced_rows(state, count)
    else:
        noise = keras.random.normal((count, width), dtype=layer.dtype, seed=layer.seed_generator)
        start, vectors = scores, noise * regularizer.noise_stddev
    varied = start + _linear_part(vectors, layer, state)  # (samples, rows, ...)
    mean = ops.mean(layer._probabilities(varied, state), axis=0)
    flat, shares = _flatten(mean, state.real)
    marginal = _entropy(ops.einsum("n,nuc->uc", shares, flat))
    return ops.mean(marginal - ops.einsum("n,nu->u", shares, _entropy(flat)))


def _spaced_rows(state: "Pass", count: int) -> Tensor:
    """Picks `count` evenly spaced real attribute vectors from the batch."""
    attributes = _backend.densify(state.attributes)
    real = ops.cast(flat_weights(attributes, state.real), "int32")
    wanted = ops.arange(count, dtype="int32") * ops.sum(real) // count
    positions = ops.sum(ops.cast(ops.cumsum(real)[None, :] <= wanted[:, None], "int32"), axis=1)
    positions = ops.minimum(positions, ops.shape(real)[0] - 1)  # a batch may be all padding
    return ops.take(ops.reshape(attributes, (-1, attributes.shape[-1])), positions, axis=0)


def _linear_part(vectors: Tensor, layer: "ContextualLayer", state: "Pass") -> Tensor:
    """Every row's weights times each of the vectors, with the vectors' axis first.

    The vectors go through the atoms once for the whole batch, so no tensor of shape
    (rows, samples, attributes) exists.
    """
    projected = _linear.project(vectors, layer._atoms())  # (samples, atoms, outputs)
    has_steps = len(state.attributes.shape) == 3
    if has_steps:  # each step of a sequence gets another vector
        count = vectors.shape[0]
        steps = ops.arange(ops.shape(state.attributes)[1], dtype="int32")
        order = (ops.arange(count, dtype="int32")[:, None] + steps) % count
        projected = ops.take(projected, order, axis=0)
    if layer.encoder._kind == "mixture":
        return ops.expand_dims(projected, 1)
    if not has_steps:
        rows = "bt" if len(state.codes.shape) == 3 else "b"
        return ops.einsum(f"{rows}k,sku->s{rows}u", state.codes, projected)
    if state.codes.shape[1] == 1:
        return ops.einsum("bk,stku->sbtu", state.codes[:, 0], projected)
    return ops.einsum("btk,stku->sbtu", state.codes, projected)
