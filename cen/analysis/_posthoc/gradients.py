"""Integrated gradients, from the row with every part removed to the row itself."""

import itertools
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend
from cen._explain.readout import find_layers
from cen._types import Array, Tensor
from cen.analysis._posthoc import cuts
from cen.analysis._posthoc.removal import Removal, RowRemoval
from cen.layers import ContextualPooling

_STEPS = 32
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(_STEPS)
_SHARES = (_POINTS + 1) / 2


class IntegratedGradients:
    """Words have no gradient, so the tables that they are looked up in grow from zero instead."""

    def __init__(self, removal: Removal) -> None:
        self.has_words = not isinstance(removal.cut, cuts.Segments)
        if not removal.example.is_exact:
            raise ValueError("a mixture has no score of its own to differentiate")
        if isinstance(removal.cut, cuts.Strings) and removal.example.token_ids is None:
            raise ValueError("the embeddings' positions cannot be matched to the raw text's words")
        self.subject = removal.subject.in_keras(removal.take([0]))[0]
        self.fixed = {removal.position} if self.has_words else set()
        model, self.tables = self.subject.model, []
        if self.has_words:
            self.tables = [one.embeddings for one in find_layers(model, keras.layers.Embedding)]
            self.tables += [
                w.kernel for w in find_layers(model, ContextualPooling) if w.vocabulary_size
            ]
        jit_compile = bool(model.jit_compile)
        self._run = _backend.compile_inference(
            self._slopes, model.variables, jit_compile=jit_compile
        )
        self.holds_words = np.ones(len(self.tables), bool)
        for position in range(min(removal.count, 8) if self.has_words else 0):
            self.holds_words &= self._looks_up_words(RowRemoval(removal, position, 0))

    def _slopes(self, given: Any) -> list[Tensor]:
        """In each table's gates, which scale its rows, and then in each input that moves."""
        arrays, gates, direction = given
        moving = [i for i, one in enumerate(arrays) if self._moves(i, one)]
        current = [(one, one.value) for one in self.subject.model.variables]

        def score(values: list[Tensor]) -> Tensor:
            scaled = [(t, t.value * gate) for t, gate in zip(self.tables, values, strict=False)]
            changed = dict(zip(moving, values[len(gates) :], strict=True))
            inputs = self.subject.pack([changed.get(i, one) for i, one in enumerate(arrays)])
            with keras.StatelessScope(current + scaled):
                scores = self.subject.readout.trace(inputs)["scores"]
            return ops.sum(ops.reshape(scores, (-1, direction.shape[0])) * direction)

        return _backend.gradient(score, [*gates, *(arrays[i] for i in moving)])

    def _moves(self, position: int, array: Any) -> bool:
        return position not in self.fixed and "float" in str(array.dtype)

    def _slopes_at(self, row: RowRemoval, arrays: list[Array], gates: Any) -> list[Array]:
        columns = [
            np.full((t.shape[0], 1), g, "float32") for t, g in zip(self.tables, gates, strict=True)
        ]
        given = arrays, columns, row.direction.astype("float32")
        slopes = self._run(keras.tree.map_structure(_backend.from_host, given))
        return [_backend.to_host(one) for one in slopes]

    def _looks_up_words(self, row: RowRemoval) -> list[bool]:
        """A table of positions or segments also has slopes in rows that are no word of the text."""
        slopes = self._slopes_at(
            row, row.inputs(np.ones((1, len(row)), bool)), [1] * len(self.tables)
        )
        known = {0, *row.token_ids}
        return [set(np.flatnonzero(one)) <= known for one in slopes[: len(self.tables)]]

    def __call__(self, row: RowRemoval, samples: int, seed: int) -> Array:
        # The whole row, the empty row, and the row without each part.
        kept = np.vstack([[True] * len(row), [False] * len(row), ~np.eye(len(row), dtype=bool)])
        arrays = row.subject.in_keras(row.inputs(kept))[1]
        moving = [i for i, one in enumerate(arrays) if self._moves(i, one)]
        path = [np.repeat(one[:1], _STEPS, axis=0) for one in arrays]
        for i in moving:
            whole, empty = arrays[i][:2]
            path[i] = (empty + np.multiply.outer(_SHARES, whole - empty)).astype("float32")
        if self.has_words:  # a batch shares its tables, so each point of the path is a call
            gates = np.where(self.holds_words, _SHARES[:, None], 1)
            steps = [self._slopes_at(row, [a[[i]] for a in path], gates[i]) for i in range(_STEPS)]
            slopes = [np.stack(one) for one in zip(*steps, strict=True)]
        else:
            slopes = self._slopes_at(row, path, [])
        means = [np.tensordot(_WEIGHTS / 2, one, 1).ravel() for one in slopes]
        total = np.zeros(len(row))
        for i, mean in zip(moving, means[len(self.tables) :], strict=True):
            total += (arrays[i][0] - arrays[i][2:]).reshape(len(row), -1) @ mean
        for mean in itertools.compress(means, self.holds_words):
            ids = row.token_ids
            total += row.over_places() @ (mean[ids] / np.bincount(ids)[ids])
        return total
