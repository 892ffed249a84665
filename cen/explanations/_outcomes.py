"""What an explanation's scores predict."""

import numpy as np
from keras import ops

from cen import _backend
from cen._types import Array
from cen.explanations._chain import FORBIDDEN
from cen.explanations._packed import Chains
from cen.explanations._parts import Parts, log_softmax


def has_distribution(parts: Parts) -> bool:
    return parts.link not in ("linear", "other")


def log_probabilities(parts: Parts) -> Array:
    """(rows, [steps], units, classes). A sigmoid is a unit of two classes; the others, one unit."""
    if parts.family == "chain":
        marginals = _backend.to_host(chains(parts).marginals()).astype(float)
        return np.log(np.maximum(marginals, np.finfo(float).tiny))[..., None, :]
    if parts.encoding == "mixture":
        total = np.float64(-np.inf)
        for position, expert in enumerate(parts.experts()):
            gate = _log_gate(parts)[..., position, None, None]
            total = np.logaddexp(total, gate + log_probabilities(expert))
        return np.asarray(total)
    if parts.link == "survival":
        totals = parts.replace(is_cumulative=True).scores().astype(float)
        return log_softmax(np.pad(totals, ((0, 0), (0, 1))))[:, None]
    scores = parts.scores().astype(float)
    if parts.link == "sigmoid":
        return log_softmax(np.stack([np.zeros_like(scores), scores], axis=-1))
    return log_softmax(scores)[..., None, :]


def posterior(parts: Parts) -> Array:
    """p(expert given the predicted outcome) for a mixture: (rows, [steps], experts)."""
    if parts.family == "chain":  # the outcome is the whole path, so there is no steps axis
        model = chains(parts)
        return np.exp(log_softmax(_backend.to_host(model.joint(model.best_path()))))
    predicted = log_probabilities(parts).argmax(axis=-1, keepdims=True)
    likelihoods = [
        np.take_along_axis(log_probabilities(expert), predicted, axis=-1).sum(axis=(-2, -1))
        for expert in parts.experts()
    ]
    joint = _log_gate(parts) + np.stack(likelihoods, axis=-1)
    return np.exp(log_softmax(joint)).astype(parts.codes.dtype)


def best_path(parts: Parts) -> Array:
    """(rows, steps): a chain's tags, as `CRFDecoder` gives them."""
    return np.asarray(_backend.to_host(chains(parts).best_path()))


def chains(parts: Parts) -> Chains:
    is_mixture = parts.encoding == "mixture"
    experts = list(parts.experts()) if is_mixture else [parts]
    scores = np.maximum(np.stack([one.scores() for one in experts], axis=2), FORBIDDEN)
    transitions = np.maximum(np.stack([one.transitions() for one in experts], axis=1), FORBIDDEN)
    log_gate = parts.log_codes if is_mixture else np.zeros((len(parts), 1), scores.dtype)
    arrays = (scores, transitions, log_gate, parts.mask)
    return Chains(*(ops.convert_to_tensor(np.array(array)) for array in arrays))


def _log_gate(parts: Parts) -> Array:
    assert parts.log_codes is not None
    shared_by_steps = parts.log_codes.ndim < parts.attributes.ndim
    return parts.log_codes[:, None] if shared_by_steps else parts.log_codes
