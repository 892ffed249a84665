"""A classifier with some texts or photos, as `cen.explain` and the analyses see it."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from cen import _progress
from cen._explain import api, batches, names
from cen._explain.keras_subject import KerasSubject
from cen._explain.reader import check_weights
from cen._explain.readout import Readout
from cen._explain.subject import Raw, Subject, adapt
from cen._families import resolve
from cen._places.texts import Texts
from cen._types import Array
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts
from cen.explanations._patch_parts import PatchParts
from cen.explanations._span_parts import SpanParts
from cen.models import _tokens
from cen.models._classifier import Classifier
from cen.models._image import ImageClassifier
from cen.models._text import TextClassifier


class ClassifierReader:
    """The model chooses its own batches, whatever `batch_size` says."""

    def __init__(self, model: Any, layer: Any, given_names: tuple[Any, Any]) -> None:
        if given_names[0] is not None:
            raise ValueError(
                f"A {type(model).__name__} names its parts itself. Leave `attribute_names` out."
            )
        self._model = model
        self._classes = model.class_names if given_names[1] is None else given_names[1]
        self._readout = Readout(model, layer, lambda one, _: {"evidence": one.served()["evidence"]})
        if layer is None:
            self._readout = model._readout = model._readout or self._readout

    def read(self, inputs: Any, verbose: bool, batch_size: Any = None) -> tuple[LinearParts, Any]:
        rows = self._model._read(inputs)[0]
        return self.explain(rows, verbose).replace(labels=_labels(inputs, len(rows))), {}

    def read_batches(self, inputs: Any, verbose: bool, batch_size: int) -> Iterator[LinearParts]:
        if batches.is_stream(inputs):
            unpacked = map(keras.utils.unpack_x_y_sample_weight, batches.items(inputs))
            pieces, labels = (self._model._read(one[0])[0] for one in unpacked), None
        else:
            rows, labels = self._model._read(inputs)[0], names.row_labels(inputs)
            pieces = (rows[i : i + batch_size] for i in range(0, len(rows), batch_size))
        start = 0
        for piece in pieces:
            at = np.arange(start, start := start + len(piece))
            own = Labels((at,)) if labels is None else labels.take(at)
            yield self.explain(piece, verbose).replace(labels=own)

    def explain(self, rows: Array, verbose: bool = False) -> LinearParts:
        """Of rows that the model has read and checked."""
        raise NotImplementedError

    def _run(self, rows: Array, verbose: bool) -> Iterator[tuple[Array, Any, Array]]:
        """Each batch's positions, inputs and evidence."""
        cut = self._model._batches(rows, None)
        groups = cut.groups(np.arange(len(rows)))
        for group in _progress.track(groups, len(groups), "Explaining", "batch", verbose):
            inputs = cut.inputs(group)
            evidence = self._readout(inputs)["evidence"]
            check_weights(evidence)
            yield group, inputs, evidence

    def _fields(self, count: int) -> dict[str, Any]:
        bias = np.tile(self._readout.layer.row_bias.numpy(), (count, 1))
        return {"family": resolve("softmax"), "row_bias": bias, "labels": _labels(None, count)}


def _labels(inputs: Any, count: int) -> Labels:
    return names.row_labels(inputs) or Labels((np.arange(count),))


@api.reader_for.register(TextClassifier)
class TextReader(ClassifierReader):
    def explain(self, rows: Array, verbose: bool = False) -> LinearParts:
        """Adds the evidence of each word's pieces up."""
        texts = Texts(rows, _tokens.UNITS[self._model.unit])
        places = max(1, *map(len, texts.words))
        total = np.zeros((len(rows), 1 + places, self._model.num_classes), "float32")
        for group, inputs, evidence in self._run(rows, verbose):
            np.add.at(total, (group[:, None], inputs["word_ids"].reshape(len(group), -1)), evidence)
        parts = SpanParts.of(texts, total[:, 1:], unit=self._model.unit, **self._fields(len(rows)))
        return parts.named(None, self._classes)


@api.reader_for.register(ImageClassifier)
class ImageReader(ClassifierReader):
    def explain(self, rows: Array, verbose: bool = False) -> LinearParts:
        evidence = np.concatenate([one for *_, one in self._run(rows, verbose)])
        parts = PatchParts.of(evidence, tiles=self._model.tiles, **self._fields(len(rows)))
        return parts.named(None, self._classes)


class ClassifierSubject(Subject):
    reruns_context, has_weights = True, False

    def __init__(self, model: Classifier, inputs: Any, layer: Any, given: Any, verbose: bool):
        self._model, self._verbose = model, verbose
        self._reader = api.reader_for(model, layer, given)
        self._rows, self._y, _ = model._read(inputs)
        self._labels = _labels(inputs, len(self._rows))

    @functools.cached_property
    def parts(self) -> LinearParts:  # type: ignore[override]
        return self._reader.explain(self._rows, self._verbose).replace(labels=self._labels)

    def targets(self, y: Any) -> Any:
        y, names = super().targets(self._y if y is None else y), list(self.parts.names.outputs)
        is_named = np.ndim(y) == 1 and set(np.asarray(y).tolist()) <= set(names)
        return np.array(list(map(names.index, y))) if is_named else y

    def raw(self) -> Raw:
        return Raw([self._rows], [None], self._labels)

    def explain(self, arrays: list[Array]) -> LinearParts:
        return self._reader.explain(arrays[0])

    def scores(self, arrays: list[Array]) -> Array:
        return self.explain(arrays).scores().astype(float)

    def _in_keras(self, inputs: Any) -> tuple[KerasSubject, list[Array]]:
        subject = KerasSubject(self._model, inputs, None, (None, None), False)
        return subject, subject.raw().arrays

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        pieces = np.split(samples, range(self._copies, len(samples), self._copies))
        scores = np.concatenate([self.scores([self._keeping(row, one)]) for one in pieces])
        return self.parts.family.centre(scores), self.parts.family.predict(scores)

    _copies: int  # of a row that are made at a time

    def _keeping(self, row: int, kept: Array) -> Array:
        """A copy of the row for each mask of its places."""
        raise NotImplementedError


@adapt.register(TextClassifier)
class TextSubject(ClassifierSubject):
    _copies = 5000

    @property
    def unit(self) -> str:  # type: ignore[override]
        return str(self._model.unit)

    def scores(self, arrays: list[Array]) -> Array:
        distinct, positions = np.unique(arrays[0], return_inverse=True)
        return super().scores([distinct])[positions]

    def in_keras(self, arrays: list[Array]) -> tuple[KerasSubject, list[Array]]:
        return self._in_keras(self._model.encode(arrays[0]))

    def pieces(self, arrays: list[Array]) -> tuple[Array, Array]:
        encoded = self._model.encode(arrays[0])
        return encoded["token_ids"].ravel(), encoded["word_ids"].ravel() - 1

    def _keeping(self, row: int, kept: Array) -> Array:
        return Texts(self._rows[[row]], _tokens.UNITS[self.unit]).keeping(kept)


@adapt.register(ImageClassifier)
class ImageSubject(ClassifierSubject):
    _copies = 64

    @functools.cached_property
    def _blank(self) -> Array:
        """The photos' mean colour. The mean of a few photos would still show each of them."""
        return self._rows.mean(axis=(0, 1, 2), dtype=float).astype("float32")

    def raw(self) -> Raw:
        return super().raw()._replace(baseline=self._blank)

    def in_keras(self, arrays: list[Array]) -> tuple[KerasSubject, list[Array]]:
        return self._in_keras(arrays[0].astype("float32"))

    def _keeping(self, row: int, kept: Array) -> Array:
        photo = self._rows[row]
        down, across = (np.arange(side) * kept.shape[1] // side for side in photo.shape[:2])
        return np.where(kept[:, down[:, None], across, None], photo, self._blank)
