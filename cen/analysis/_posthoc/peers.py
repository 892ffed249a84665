"""Post-hoc methods, each giving one number for each of a row's parts."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._explain.keras_rows import word_tables
from cen._types import Array, Tensor
from cen.analysis._posthoc import lime_runners
from cen.analysis._posthoc.removal import Removal, RowRemoval
from cen.inputs import _partitions

_STEPS = 32
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(_STEPS)
_SHARES = (_POINTS + 1) / 2


def enough_for(parts: int) -> int:
    """The number of samples below which a regression on so many parts is mostly noise."""
    return 10 * parts


def lime(row: RowRemoval, samples: int, seed: int) -> Array:
    """lime's text explainer serves any input, since each part is a word that is there or not."""
    samples = max(samples, enough_for(len(row)))

    def predict(texts: list[str]) -> Array:
        return row.scores(lime_runners.presence(texts, len(row)))[:, None]

    text = lime_runners.numbered_text(range(len(row)))
    options = {"num_features": len(row), "num_samples": samples}
    result = lime_runners.explain_text(text, predict, seed, "none", **options)
    found = dict(result.as_list(0))
    return np.array([found[word] for word in text.split()])


def shap(row: RowRemoval, samples: int, seed: int) -> Array:
    """Kernel SHAP, against the row with every part removed."""
    samples = max(samples, enough_for(len(row)))
    package = _checks.optional_import("shap", extra="shap")
    state = np.random.get_state()  # noqa: NPY002  (shap draws from the global generator)
    np.random.seed(seed)  # noqa: NPY002
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="shap")
            explainer = package.KernelExplainer(row.scores, np.zeros((1, len(row))))
            values: Any = explainer.shap_values(
                np.ones(len(row)), nsamples=samples, l1_reg=False, silent=True
            )
    finally:
        np.random.set_state(state)  # noqa: NPY002
    return np.ravel(values)


def random(row: RowRemoval, samples: int, seed: int) -> Array:
    return np.random.default_rng(seed).standard_normal(len(row))


class IntegratedGradients:
    """Integrated gradients. Words have no gradient, so their lookup tables grow from zero."""

    def __init__(self, removal: Removal) -> None:
        self.has_words = not isinstance(removal.partition, _partitions.Segments)
        if removal.example.inputs:
            raise ValueError("a table with `inputs` has no gradient")
        if not removal.example.is_exact:
            raise ValueError("a mixture has no score of its own to differentiate")
        if isinstance(removal.partition, _partitions.Strings) and removal.example.token_ids is None:
            raise ValueError("the embeddings' positions cannot be matched to the raw text's words")
        if removal.partition.noun == "sentence":
            raise ValueError("sentences share their words' embeddings")
        self.subject = removal.subject.in_keras()
        self.fixed = removal.position if self.has_words else None
        self.tables = word_tables(self.subject.model) if self.has_words else []
        self._run = _backend.compile_inference(self._slopes, self.subject.model)
        self.holds_words = np.ones(len(self.tables), bool)
        for position in range(min(removal.input.count, 8) if self.tables else 0):
            self.holds_words &= self._looks_up_words(RowRemoval(removal, position, 0))
        if self.has_words and not self.holds_words.any():
            raise ValueError("no Embedding looks the words up by their ids")

    def _slopes(self, given: tuple) -> list[Tensor]:
        """The slopes in each table's gates, which scale its rows, then in each moving input."""
        arrays, gates, direction = given
        moving = [i for i, one in enumerate(arrays) if self._moves(i, one)]
        current = [(one, one.value) for one in self.subject.model.variables]

        def score(values: list[Tensor]) -> Tensor:
            scaled = [(t, t.value * gate) for t, gate in zip(self.tables, values, strict=False)]
            changed = dict(zip(moving, values[len(gates) :], strict=True))
            inputs = self.subject.input.pack([changed.get(i, one) for i, one in enumerate(arrays)])
            with keras.StatelessScope(current + scaled):
                scores = self.subject.readout.trace(inputs)["scores"]
            return ops.sum(ops.reshape(scores, (-1, direction.shape[0])) * direction)

        return _backend.gradient(score, [*gates, *(arrays[i] for i in moving)])

    def _moves(self, position: int, array: Tensor) -> bool:
        return position != self.fixed and "float" in str(array.dtype)

    def _slopes_at(
        self, row: RowRemoval, arrays: list[Array], gates: Sequence | Array
    ) -> list[Array]:
        columns = [np.full((t.shape[0], 1), gates[i], "f4") for i, t in enumerate(self.tables)]
        given = arrays, columns, row.direction.astype("float32")
        slopes = self._run(keras.tree.map_structure(_backend.from_host, given))
        return [_backend.to_host(one) for one in slopes]

    def _looks_up_words(self, row: RowRemoval) -> list[bool]:
        """Which tables hold words. Those of positions or segments have slopes in other rows too."""
        arrays = row.subject.input.encode(row.inputs(np.ones((1, len(row)), bool)))
        ids = _lookups(row)[0]
        slopes = self._slopes_at(row, arrays, np.ones(len(self.tables)))[: len(self.tables)]
        return [len(one) > ids.max() and set(np.flatnonzero(one)) <= {0, *ids} for one in slopes]

    def __call__(self, row: RowRemoval, samples: int, seed: int) -> Array:
        # The whole row, the empty row, and the row without each part.
        kept = np.vstack([[True] * len(row), [False] * len(row), ~np.eye(len(row), dtype=bool)])
        arrays = row.subject.input.encode(row.inputs(kept))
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
            ids, cover = _lookups(row)
            total += cover @ (mean[ids] / np.bincount(ids)[ids])
        return total


def _lookups(row: RowRemoval) -> tuple[Array, Array]:
    """The ids that the model looks up, and a (parts, ids) table of the parts that they go with."""
    if (pieces := row.subject.input.tokens(row.arrays)) is not None:
        ids, owners = pieces
        return ids, row.over_places()[:, owners] * (owners >= 0)
    if row.parts.token_ids is not None:
        return row.parts.token_ids[0], row.over_places()
    ids = row.arrays[row.removal.position][0].astype(int)
    return ids, np.asarray(row.removal.partition.cover(row.arrays, ids.shape))
