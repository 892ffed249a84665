"""Makes the layer's scores comparable with the targets, so that a good model is not condemned."""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from cen._explain.keras_subject import KerasSubject
from cen._explain.subject import Subject
from cen._families import REGISTERED, Family
from cen._types import Array, ArrayLike
from cen.analysis._diagnosis.observations import Observations
from cen.explanations._linear_parts import LinearParts
from cen.explanations._pooled_parts import pool_steps

_CHANGED = (
    "The model changes the contextual layer's output in a way that the explanation does not cover. "
    "Pass `keras.Model(model.input, layer.output)`, with that layer's own targets."
)


def observe(subject: Subject, y: Any, groups: ArrayLike | None) -> Observations:
    subject.input.check_labels(groups, "groups")
    parts, y = subject.parts, subject.targets(y)
    output = subject.output if isinstance(subject, KerasSubject) else None
    if output is not None and parts.has_steps and output.shape == (len(parts), parts.num_outputs):
        return Observations.of(_match_pooling(subject, output), y, groups)
    return Observations.of(*match(subject, parts, y), groups)


def _match_pooling(subject: Subject, output: Array) -> LinearParts:
    """A later layer pools the steps, so a row has one label."""
    steps = subject.parts
    for power, averages in ((1, False), (0, False), (0.5, False), (1, True)):
        pooled = pool_steps(steps, power, averages)
        with contextlib.suppress(ValueError):
            matched = match(subject, pooled)[0]
            if pooled.family.is_identity or np.allclose(
                _as_returned(matched.family, matched.predict()), output, atol=1e-3
            ):
                return matched
    raise ValueError(
        "The model pools the layer's steps by something other than their mean or sum. Use "
        "ContextualPooling, whose evidence adds up to the row's score."
    )


def _as_returned(family: Family, predicted: Array) -> Array:
    return np.log(predicted.clip(1e-300)) if family.emits_logs else predicted


def match(subject: Subject, parts: LinearParts, y: Any = ()) -> tuple[LinearParts, Any]:
    """Allows for what follows a layer without activation: logits, an activation, or rescaling."""
    if not isinstance(subject, KerasSubject) or (output := subject.output) is None:
        return parts, y
    if parts.family.has_exposure:
        return _match_exposure(parts, output), y
    if not parts.family.is_identity or output.shape != parts.bias().shape:
        return parts, y
    scores, output = parts.flat(parts.scores()).astype(float), parts.flat(output).astype(float)
    tolerance = 1e-2 * output.std() + 1e-5 * np.abs(output).max()

    def equals(values: Array) -> bool:
        return bool(np.abs(values - output).max() <= tolerance)

    known = [family for family in REGISTERED.values() if family.activations]
    if equals(scores):
        from_loss = (one for one in known if type(subject.loss) in one.logit_losses)
        return parts.replace(family=next(from_loss, parts.family)), y
    for family in known:
        if equals(_as_returned(family, family.predict(scores))):
            return parts.replace(family=family), y
    centred = scores - scores.mean(axis=0)
    slope = (centred * output).mean(axis=0) / np.maximum(centred.var(axis=0), 1e-30)
    if equals(output.mean(axis=0) + slope * centred) and np.size(y) == parts.bias().size:
        targets = np.asarray(y, float).reshape(parts.bias().shape)
        return parts, (targets - output.mean(axis=0)) / slope + scores.mean(axis=0)
    raise ValueError(_CHANGED)


def _match_exposure(parts: LinearParts, output: Array) -> LinearParts:
    """A rate that a later layer multiplies by the exposure has that for its offset."""
    if output.shape != parts.bias().shape or np.allclose(output, parts.predict(), rtol=1e-2):
        return parts
    if not (output > 0).all():
        raise ValueError(_CHANGED)
    offset = np.log(output / parts.predict())
    return parts.replace(offset=offset if parts.offset is None else offset + parts.offset)


def match_base_rate(data: Observations) -> tuple[Observations, bool]:
    """Shifts a classifier's scores if its mean probabilities are far from the classes' shares."""
    if not data.family.has_classes or not data.parts.predicts_from_scores:
        return data, False
    shares = data.targets.mean(axis=0).clip(1e-4, 1 - 1e-4)
    predicted = data.predict(data.parts).clip(1e-12, 1 - 1e-12)
    noise = np.sqrt(shares * (1 - shares) / len(data))
    if (np.abs(predicted.mean(axis=0) - shares) < 4 * noise).all():
        return data, False
    to_scores = data.family.to_scores
    scores, shift = to_scores(predicted), np.zeros(len(shares))
    for _ in range(100):
        shift += to_scores(shares) - to_scores(data.family.predict(scores + shift).mean(axis=0))
    parts = data.parts
    row_bias = np.zeros_like(parts.bias()) if parts.row_bias is None else parts.row_bias
    return dataclasses.replace(data, parts=parts.replace(row_bias=row_bias + shift)), True
