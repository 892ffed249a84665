"""Integrated gradients, from the row with every part removed to the row itself."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend
from cen._explain.keras_subject import KerasSubject
from cen._explain.readout import find_layers
from cen._types import Array, Tensor
from cen.analysis._posthoc import cuts
from cen.analysis._posthoc.removal import Removal, RowRemoval
from cen.explanations._pooled_parts import WordParts
from cen.layers._forward import recording

_STEPS = 32
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(_STEPS)


class IntegratedGradients:
    """Words have no gradient, so their embeddings and looked-up weights grow from zero instead."""

    def __init__(self, removal: Removal) -> None:
        self.has_words = not isinstance(removal.cut, cuts.Segments)
        if removal.example.traits.mixes_predictions:
            raise ValueError("a mixture has no score of its own to differentiate")
        if isinstance(removal.cut, cuts.Strings) and not isinstance(removal.example, WordParts):
            raise ValueError("the embeddings' positions cannot be matched to the raw text's words")
        self.subject: KerasSubject = removal.subject.in_keras(removal.take([0]))[0]
        self.layer, self.fixed = self.subject.layer, {removal.position} if self.has_words else set()
        self._run = _backend.compile_inference(
            self._slopes,
            self.subject.model.variables,
            jit_compile=bool(self.subject.model.jit_compile),
        )

    def _slopes(self, given: Any) -> list[Tensor]:
        arrays, gate, direction = given
        moving = [i for i, one in enumerate(arrays) if self._moves(i, one)]

        def score(values: list[Tensor]) -> Tensor:
            changed = dict(zip(moving, values[1:], strict=True))
            inputs = self.subject.pack([changed.get(i, one) for i, one in enumerate(arrays)])
            with recording() as calls, self._gated(values[0]):
                self.subject.model(inputs, training=False)
            forward = next(forward for layer, forward in calls if layer is self.layer)
            scores = (
                forward.with_word_shares(values[0]).scores if self.has_words else forward.scores
            )
            return ops.sum(ops.reshape(scores, (_STEPS, -1)) * direction)

        return _backend.gradient(score, [gate, *(arrays[i] for i in moving)])

    def _moves(self, position: int, array: Any) -> bool:
        return position not in self.fixed and "float" in str(array.dtype)

    @contextlib.contextmanager
    def _gated(self, gate: Tensor) -> Iterator[None]:
        layers = find_layers(self.subject.model, keras.layers.Embedding) if self.has_words else []
        calls = [vars(layer).get("call") for layer in layers]
        for layer in layers:
            vars(layer)["call"] = _scaled(layer.call, gate)
        try:
            yield
        finally:
            for layer, call in zip(layers, calls, strict=True):
                del vars(layer)["call"]
                vars(layer).update({} if call is None else {"call": call})

    def __call__(self, row: RowRemoval, samples: int, seed: int) -> Array:
        # The whole row, the empty row, and the row without each part.
        kept = np.vstack(
            [np.ones(len(row), bool), np.zeros(len(row), bool), ~np.eye(len(row), dtype=bool)]
        )
        arrays = row.subject.in_keras(row.inputs(kept))[1]
        shares, moving = (_POINTS + 1) / 2, [i for i, a in enumerate(arrays) if self._moves(i, a)]
        path = [np.repeat(one[:1], _STEPS, axis=0) for one in arrays]
        for i in moving:
            path[i] = (
                arrays[i][1] + np.multiply.outer(shares, arrays[i][0] - arrays[i][1])
            ).astype("float32")
        places = row.over_places() if self.has_words else np.zeros((len(row), 1))
        gate = np.outer(shares, np.ones(places.shape[1])).astype("float32")
        given = keras.tree.map_structure(
            _backend.from_host, (path, gate, row.direction.astype("float32"))
        )
        means = [np.tensordot(_WEIGHTS / 2, _backend.to_host(one), 1) for one in self._run(given)]
        total = places @ means[0]
        for i, mean in zip(moving, means[1:], strict=True):
            total += (arrays[i][0] - arrays[i][2:]).reshape(len(row), -1) @ mean.ravel()
        return np.asarray(total)


def _scaled(call: Any, gate: Tensor) -> Any:
    def scaled(ids: Tensor) -> Tensor:
        vectors = call(ids)
        if (
            len(vectors.shape) != 3
        ):  # not one for each step of each row, as positions' embeddings are
            return vectors
        return vectors * ops.cast(gate[:, : ops.shape(vectors)[1], None], vectors.dtype)

    return scaled
