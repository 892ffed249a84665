"""A Keras model with some rows, as the analyses see it."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np

from cen import _backend
from cen._explain import batches
from cen._explain.keras_rows import KerasRows
from cen._explain.reader import Reader
from cen._explain.readout import Readout
from cen._explain.subject import Subject
from cen._types import Array, ArrayLike, Tensor
from cen.explanations._linear_parts import LinearParts
from cen.layers._forward import Forward, recording

_BATCH_ELEMENTS = 2**23


class KerasSubject(Subject):
    """A user's own Keras model."""

    input: KerasRows

    def __init__(self, model: Any, inputs: Any, layer: Any, names: Any, verbose: bool) -> None:
        self._given, self._verbose = inputs, verbose
        self._whole = Reader(model, layer, names, _with_context, is_for_one_call=True)
        self._plain = Reader(model, layer, names)
        self.readout = Readout(model, layer, lambda forward, _: forward.score_fields())
        self.model, self.loss = model, getattr(model, "loss", None)
        self.input = KerasRows(model, inputs, self.explain)

    @functools.cached_property
    def _read(self) -> tuple[LinearParts, dict[str, Array]]:
        return self._whole.read(self._given, self._verbose)

    @functools.cached_property
    def parts(self) -> LinearParts:  # type: ignore[override]
        return self._read[0]

    @functools.cached_property
    def output(self) -> Array | None:
        """The whole model's output, which can differ from the layer's."""
        return self._read[1].get("output")

    def context_of(self, attribute: int) -> Array:
        return self._read[1]["context"]

    def targets(self, y: ArrayLike | None) -> Any:
        streamed = self._read[1].get("targets")
        if streamed is not None and (y is None or _is_shuffle(y, streamed)):
            return streamed
        return super().targets(y)

    def explain(self, arrays: list[Array]) -> LinearParts:
        return self._plain.read(self.input.pack(arrays), False)[0]

    def scores(self, arrays: list[Array]) -> Array:
        pieces = []
        for batch in batches.from_arrays(self.input.pack(arrays), 256):
            ((kind, values),) = self.readout(batch.inputs).items()
            values = values[: batch.rows].reshape(batch.rows, -1).astype(float)
            if kind == "predicted":
                values = self.explain([one[:1] for one in arrays]).family.to_scores(values)
            pieces.append(values)
        return np.concatenate(pieces)

    def in_keras(self) -> "KerasSubject":
        return self

    @functools.cached_property
    def _context_spread(self) -> Array:
        context = self.context_of(0)
        features = context.reshape(-1, context.shape[-1])
        return np.sort(features, axis=0).std(axis=0, dtype=float)

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        """Scores and predictions for other attributes, in a row's context plus some noise."""
        parts, rng, pieces = self.parts, np.random.default_rng(seed), []
        given = {"attributes": parts.attributes, "context": self.context_of(0), "mask": parts.mask}
        own = {name: one[row][None] for name, one in given.items() if one is not None}
        size = max(1, _BATCH_ELEMENTS // sum(one.size for one in [*own.values(), parts.codes[row]]))
        for start in range(0, len(samples), size):
            batch = samples[start : start + size]
            arrays = {name: one.repeat(len(batch), axis=0) for name, one in own.items()}
            arrays["attributes"][:, slice(None) if step is None else step] = batch
            if noise:
                noisy = arrays["context"][start == 0 :]  # the first sample is the row itself
                noisy += noise * self._context_spread * rng.standard_normal(noisy.shape)
            pieces.append(
                [a if step is None else a[:, step] for a in self._call_layer(row, arrays)]
            )
        scores, predicted = (np.concatenate(one).astype(float) for one in zip(*pieces, strict=True))
        if not parts.is_exact:
            return parts.family.to_scores(predicted), predicted
        return parts.family.centre(scores.reshape(len(scores), -1)), predicted

    def _call_layer(self, row: int, arrays: dict[str, Array]) -> list[Array]:
        """The layer's scores and predictions, with that row's offset."""
        tensors = {name: keras.ops.convert_to_tensor(one) for name, one in arrays.items()}
        with recording() as calls:
            self._whole.readout.layer(tensors.pop("attributes"), **tensors)
        forward = calls[0][1]
        if (offset := self.parts.offset) is not None:
            forward = dataclasses.replace(forward, offset=_backend.from_host(offset[[row]]))
        return [_backend.to_host(one) for one in (forward.scores, forward.predict(forward.scores))]


def _with_context(forward: Forward, outputs: list[Tensor]) -> dict[str, Tensor]:
    fields = forward.row_fields() | {"context": forward.context}
    if len(outputs) == 1 and len(outputs[0].shape) in (2, len(forward.scores.shape)):
        fields["output"] = outputs[0]
    return fields


def _is_shuffle(given: ArrayLike, streamed: Array) -> bool:
    """Whether both hold the same targets. Only the stream's are sure to be in the rows' order."""
    given = _backend.to_host(given)
    if given.size != streamed.size or given.dtype.kind not in "biuf":
        return False
    return np.allclose(np.sort(given, axis=None), np.sort(streamed, axis=None))
