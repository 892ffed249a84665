"""Finds how the attributes were standardised, so that displays can use their own units."""

from typing import Any

import keras
import numpy as np

from cen import _backend
from cen._explain.readout import Readout
from cen._types import Array
from cen.explanations._linear_parts import LinearParts, Scaling


def find(readout: Readout, inputs: Any, attributes: Array) -> Scaling | None:
    """The scaling of a Normalization layer whose output is the attributes of this batch."""
    for layer in readout.layers(keras.layers.Normalization):
        if layer.invert or not _is_by_column(layer, attributes.shape[-1]):
            continue
        scaling = _of_normalization(layer, attributes.shape[-1])
        if _feeds(layer, readout) or _matches_an_input(scaling, inputs, attributes):
            return scaling
    return None


def apply(parts: LinearParts, scaler: Any) -> LinearParts:
    """The parts with the user's `scaler`, if there is one."""
    if scaler is None:
        return parts
    width = parts.by_attribute().attributes.shape[-1]
    if isinstance(scaler, keras.layers.Normalization) and _is_by_column(scaler, width):
        return parts.replace(scaling=_of_normalization(scaler, width))
    pair = scaler
    if hasattr(scaler, "with_mean") and hasattr(scaler, "scale_"):
        means = scaler.mean_ if scaler.with_mean else np.zeros(scaler.n_features_in_)
        pair = means, scaler.scale_ if scaler.with_std else np.ones(scaler.n_features_in_)
    try:
        values = np.array(pair, float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.shape != (2, width) or not np.isfinite(values).all() or (values[1] <= 0).any():
        raise ValueError(
            "`scaler` must be a fitted StandardScaler, an adapted Normalization layer or a pair "
            f"(means, scales), for all {width} attributes. Scales must be above zero: give mean 0 "
            f"and scale 1 to an attribute that was left alone. Received: scaler={scaler!r}"
        )
    return parts.replace(scaling=Scaling(*values))


def _is_by_column(layer: keras.layers.Normalization, width: int) -> bool:
    shape = tuple(layer.mean.shape) if layer.built else (0,)
    return shape[-1] in (1, width) and set(shape[:-1]) <= {1}


def _of_normalization(layer: keras.layers.Normalization, width: int) -> Scaling:
    mean, variance = (
        np.broadcast_to(_backend.to_host(one).ravel().astype(float), width)
        for one in (layer.mean, layer.variance)
    )
    scale = np.sqrt(variance)  # a constant keeps its unit
    return Scaling(mean.copy(), np.where(scale > keras.config.epsilon(), scale, 1.0))


def _feeds(layer: keras.layers.Normalization, readout: Readout) -> bool:
    """Whether a Functional model passes the layer's output on as the attributes."""
    try:
        return keras.tree.flatten(readout.layer.input)[0] is layer.output
    except AttributeError:  # a subclassed model has no graph
        return False


def _matches_an_input(scaling: Scaling, inputs: Any, attributes: Array) -> bool:
    arrays = (one for one in keras.tree.flatten(inputs) if isinstance(one, np.ndarray))
    return any(
        np.allclose((one[: len(attributes)] - scaling.mean) / scaling.scale, attributes, atol=1e-3)
        for one in arrays
        if one.dtype.kind in "biuf" and one.shape[1:] == attributes.shape[1:]
    )
