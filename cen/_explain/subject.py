"""A model with some rows, as the analyses see it. Keras models and estimators each have one."""

import functools
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks
from cen._explain.api import read_out
from cen._explain.readout import Readout
from cen._types import Array, Tensor
from cen.explanations._export import warn_if_reordered
from cen.explanations._parts import Parts
from cen.layers._forward import recording

_BATCH_ELEMENTS = 2**23


class Subject:
    parts: Parts
    seconds: float  # that the explanation took, with any compiling
    output: Array | None = None  # the whole model's, if that can differ from the layer's
    loss: Any = None  # that it was trained with
    has_shared_weights = False  # the fit itself found no use for row-specific ones
    takes_penalties = False

    def targets(self, y: Any) -> Any:
        """In the form that the layer's loss takes."""
        if y is None:
            raise ValueError(
                "`y` is missing. Pass the targets, or a dataset whose batches are (inputs, targets)"
                " with one array of targets."
            )
        warn_if_reordered(self.parts, y, "y")
        return _backend.to_host(y) if keras.ops.is_tensor(y) else y

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        """Scores and predictions for other attributes, in a row's context plus some noise."""
        raise NotImplementedError

    def inputs_with(self, row: int, samples: Array) -> Any:
        """What another model of the same attributes takes."""
        return samples


def read(model: Any, inputs: Any, layer: Any, names: tuple[Any, Any], verbose: bool) -> Subject:
    """`names` are those of the attributes and of the outputs, or None."""
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "named_steps"):  # a scikit-learn Pipeline
        model, inputs = model[-1], model[:-1].transform(inputs) if len(model) > 1 else inputs
    start, subject = time.perf_counter(), adapt(model, inputs, layer, names, verbose)
    subject.seconds = time.perf_counter() - start
    if len(bad := subject.parts.bad_rows()):
        raise ValueError(
            f"The rows at positions {_checks.listing(bad)} hold NaN or infinity, which would spoil "
            "every figure. Impute or drop them."
        )
    return subject


@functools.singledispatch
def adapt(model: Any, *_: Any) -> Subject:
    raise TypeError(
        "`model` must be a `keras.Model` with a contextual layer, or a fitted estimator from "
        f"`cen.estimators`. Received a {type(model).__name__}"
    )


@adapt.register(keras.Model)
class KerasSubject(Subject):
    takes_penalties = True

    def __init__(self, model: Any, inputs: Any, layer: Any, names: Any, verbose: bool) -> None:
        readout = Readout.of(model, layer, True)
        self.parts, extras = read_out(readout, inputs, names, verbose)
        self.layer, self.context, self.streamed = (
            readout.layer,
            extras["context"],
            extras.get("targets"),
        )
        self.output, self.loss = extras.get("output"), getattr(model, "loss", None)

    def targets(self, y: Any) -> Any:
        if self.streamed is not None and (y is None or _is_shuffle(y, self.streamed)):
            return self.streamed
        return super().targets(y)

    @functools.cached_property
    def _run(self) -> Callable[[Any], Any]:
        def run(inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
            with recording() as calls:
                self.layer(inputs[0], **dict(zip(("context", "mask"), inputs[1:], strict=False)))
            return calls[0][1].scores, calls[0][1].predict(calls[0][1].scores)

        return _backend.compile_inference(run, self.layer.variables, jit_compile=False)

    @functools.cached_property
    def _context_spread(self) -> Array:
        features = self.context.reshape(-1, self.context.shape[-1])
        return np.asarray(np.sort(features, axis=0).std(axis=0, dtype=float))

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        parts, rng, pieces = self.parts, np.random.default_rng(seed), []
        codes = self.context[row].size * len(parts.atoms) // self.context.shape[-1]
        size = max(1, _BATCH_ELEMENTS // (parts.attributes[row].size + codes))
        for start in range(0, len(samples), size):
            batch = samples[start : start + size]
            arrays = [parts.attributes, self.context, *([] if parts.mask is None else [parts.mask])]
            arrays = [np.repeat(one[row][None], len(batch), axis=0) for one in arrays]
            arrays[0][:, slice(None) if step is None else step] = batch
            if noise:
                noisy = arrays[1][start == 0 :]  # the first sample is the row itself
                noisy += noise * self._context_spread * rng.standard_normal(noisy.shape)
            results = map(_backend.to_host, self._run(tuple(map(_backend.from_host, arrays))))
            pieces.append([one if step is None else one[:, step] for one in results])
        scores, predicted = (np.concatenate(one).astype(float) for one in zip(*pieces, strict=True))
        if parts.traits.mixes_predictions:
            return parts.family.to_scores(predicted), predicted
        return parts.family.centre(scores.reshape(len(samples), -1)), predicted


def _is_shuffle(given: Any, streamed: Array) -> bool:
    """Whether both hold the same targets. Only the stream's are sure to be in the rows' order."""
    given = _backend.to_host(given)
    if given.size != streamed.size or given.dtype.kind not in "biuf":
        return False
    return np.allclose(np.sort(given, axis=None), np.sort(streamed, axis=None))
