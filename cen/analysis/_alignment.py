"""Makes the layer's scores comparable with the targets, so that a good model is not condemned."""

import dataclasses
from typing import Any

import keras
import numpy as np
from scipy import special

from cen.analysis._observations import Observations
from cen.analysis._subject import Subject
from cen.explanations._parts import Parts

_LOSS_LINKS = {
    keras.losses.BinaryCrossentropy: "sigmoid",
    keras.losses.BinaryFocalCrossentropy: "sigmoid",
    keras.losses.CategoricalCrossentropy: "softmax",
    keras.losses.CategoricalFocalCrossentropy: "softmax",
    keras.losses.SparseCategoricalCrossentropy: "softmax",
}


def match_output(subject: Subject, y: Any) -> tuple[Parts, Any]:
    """Allows for what follows a layer without activation: logits, an activation, or rescaling."""
    parts, output = subject.parts, subject.output
    if parts.link != "linear" or output is None or output.shape != (scores := parts.scores()).shape:
        return parts, y
    real = slice(None) if parts.mask is None else parts.mask
    scores, output = scores[real].astype(float), output[real].astype(float)

    def equals(values: Any) -> bool:
        return bool(
            np.abs(values - output).max() <= 1e-2 * output.std() + 1e-5 * np.abs(output).max()
        )

    if equals(scores):
        return parts.replace(link=_LOSS_LINKS.get(type(subject.loss), "linear")), y
    if equals(special.expit(scores)):
        return parts.replace(link="sigmoid"), y
    if equals(special.softmax(scores, axis=1)) or equals(special.log_softmax(scores, axis=1)):
        return parts.replace(link="softmax"), y
    centred = scores - scores.mean(axis=0)
    slope = (centred * output).mean(axis=0) / np.maximum(centred.var(axis=0), 1e-30)
    if equals(output.mean(axis=0) + slope * centred) and np.size(y) == parts.bias().size:
        targets = np.asarray(y, float).reshape(parts.bias().shape)
        return parts, (targets - output.mean(axis=0)) / slope + scores.mean(axis=0)
    raise ValueError(
        "The model changes the contextual layer's output in a way that the explanation does not "
        "cover. Diagnose `keras.Model(model.input, layer.output)`, with that layer's own targets."
    )


def match_base_rate(data: Observations) -> tuple[Observations, bool]:
    """Shifts a classifier's scores if its mean probabilities are far from the classes' shares."""
    if not data.has_classes or data.parts.family != "dense":
        return data, False
    shares = data.problem.targets.mean(axis=0).clip(1e-4, 1 - 1e-4)
    predicted = data.predict(data.parts).clip(1e-12, 1 - 1e-12)
    noise = np.sqrt(shares * (1 - shares) / len(data))
    if (np.abs(predicted.mean(axis=0) - shares) < 4 * noise).all():
        return data, False
    to_scores = special.logit if data.problem.link == "sigmoid" else np.log
    scores, shift = to_scores(predicted), np.zeros(len(shares))
    for _ in range(100):
        shift += to_scores(shares) - to_scores(data.problem.predict(scores + shift).mean(axis=0))
    parts = data.parts
    row_bias = np.zeros_like(parts.bias()) if parts.row_bias is None else parts.row_bias
    return dataclasses.replace(data, parts=parts.replace(row_bias=row_bias + shift)), True
