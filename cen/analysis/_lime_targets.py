"""The functions that LIME is pointed at: the contextual layer itself, or a black box."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops
from scipy import special

from cen import _backend
from cen._types import Array, Tensor
from cen.analysis._subject import Subject

_BATCH_ELEMENTS = 2**23


class LayerTarget:
    """Calls the real layer on other attributes, with one row's context."""

    def __init__(self, subject: Subject, context_noise: float, seed: int) -> None:
        assert subject.layer is not None
        assert subject.context is not None
        self.parts, self.layer, self.context = subject.parts, subject.layer, subject.context
        features = self.context.reshape(-1, self.context.shape[-1])
        self.noise = context_noise * np.sort(features, axis=0).std(axis=0, dtype=float)
        self.seed = seed
        self._run = _backend.compile_inference(
            self._forward, self.layer.variables, jit_compile=False
        )

    def _forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        attributes, context, *mask = inputs
        state = self.layer._encode(attributes, context, mask[0] if mask else None, False)
        scores = self.layer._scores(state)
        if self.parts.link in ("linear", "other"):
            output = self.layer._activate(scores, state)
            return output if self.parts.encoding == "mixture" else scores, output
        table = self.layer._probabilities(scores, state)
        return scores, table[..., 1] if self.parts.link == "sigmoid" else ops.squeeze(table, -2)

    def __call__(self, row: int, step: int | None, samples: Array) -> tuple[Array, Array]:
        parts, rng = self.parts, np.random.default_rng(self.seed)
        size = max(
            1,
            _BATCH_ELEMENTS
            // (
                parts.attributes[row].size
                + self.context[row].size * len(parts.atoms) // self.context.shape[-1]
            ),
        )
        pieces = []
        for start in range(0, len(samples), size):
            batch = samples[start : start + size]
            arrays = [parts.attributes, self.context, *([] if parts.mask is None else [parts.mask])]
            arrays = [np.repeat(one[row][None], len(batch), axis=0) for one in arrays]
            arrays[0][:, slice(None) if step is None else step] = batch
            if self.noise.any():
                moved = arrays[1][start == 0 :]  # the first sample is the row itself
                moved += self.noise * rng.standard_normal(moved.shape)
            tensors = tuple(
                _backend.from_host(a if a.dtype == bool else a.astype(self.layer.dtype))
                for a in arrays
            )
            results = (_backend.to_host(one) for one in self._run(tensors))
            pieces.append([one if step is None else one[:, step] for one in results])
        scores, outputs = (np.concatenate(one).astype(float) for one in zip(*pieces, strict=True))
        if parts.encoding == "mixture":
            return to_scores(outputs, parts.link), outputs
        return parts.centre(scores.reshape(len(samples), -1)), outputs


def black_box(model: Any, link: str, outputs: int) -> Callable[[Any], tuple[Array, Array]]:
    """Wraps a Keras model, a scikit-learn estimator or a function."""
    methods = ("predict_on_batch", "predict_proba", "predict", "__call__")
    function = next((getattr(model, name) for name in methods if hasattr(model, name)), None)
    if function is None or link in ("chain", "other"):
        raise ValueError(
            "`black_box` must be a function or a fitted model, and the CEN a regression, "
            "classification or survival model without steps."
        )

    def predict(samples: Any) -> tuple[Array, Array]:
        values = _backend.to_host(function(samples)).astype(float).reshape(len(samples), -1)
        if link in ("softmax", "log_softmax", "survival") and values.max() <= 0:
            values = np.exp(values)
        if link == "sigmoid" and (outputs, values.shape[1]) == (1, 2):
            values = values[:, 1:]
        is_valid = (
            np.isfinite(values).all()
            if link == "linear"
            else 0 <= values.min() <= values.max() <= 1 + 1e-6
        )
        wanted = outputs + (link == "survival")
        if values.shape[1] != wanted or not is_valid:
            raise ValueError(
                f"`black_box` must return {wanted}"
                f" {'finite values' if link == 'linear' else 'probabilities'} for each sample."
                f" Received {values.shape[1]}, from {values.min():g} to {values.max():g}."
            )
        return to_scores(values, link), values

    return predict


def to_scores(outputs: Array, link: str) -> Array:
    """Undoes the activation. Probabilities are clipped where float32 runs out of digits."""
    if link in ("linear", "other"):
        return outputs
    if link == "sigmoid":
        return np.asarray(special.logit(outputs.clip(1e-7, 1 - 1e-7)))
    logs = np.log(outputs.clip(1e-30))
    return -np.diff(logs, axis=1) if link == "survival" else logs - logs.mean(axis=1, keepdims=True)
