"""A text model with some strings, as `cen.explain` and the analyses see it."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from cen import _progress
from cen._explain import api, names
from cen._explain.keras_subject import KerasSubject
from cen._explain.reader import check_weights
from cen._explain.readout import Readout
from cen._explain.subject import Raw, Subject, adapt
from cen._families import resolve
from cen._places.texts import Texts
from cen._types import Array
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts
from cen.explanations._span_parts import SpanParts
from cen.models import _data, _tokens
from cen.models._text import TextClassifier


@api.reader_for.register(TextClassifier)
class TextReader:
    """Adds the evidence of each word's pieces up."""

    def __init__(self, model: TextClassifier, layer: Any, given_names: tuple[Any, Any]) -> None:
        if given_names[0] is not None:
            raise ValueError(
                "A TextClassifier names its words itself. Leave `attribute_names` out."
            )
        self._model = model
        self._classes = model.class_names if given_names[1] is None else given_names[1]
        self._readout = Readout(model, layer, lambda one, _: {"evidence": one.served()["evidence"]})
        if layer is None:
            self._readout = model._readout = model._readout or self._readout

    def read(self, inputs: Any, verbose: bool, batch_size: Any = None) -> tuple[LinearParts, Any]:
        """Batches are of so many tokens, whatever `batch_size` says."""
        model, strings = self._model, _data.read(inputs)[0]
        rows, texts = model._windows(strings), Texts(strings, _tokens.UNITS[model.unit])
        places = max(1, *map(len, texts.words))
        evidence = np.zeros((len(rows), 1 + places, model.num_classes), "float32")
        groups = list(_tokens.alike(rows, None))
        for group in _progress.track(groups, len(groups), "Explaining", "batch", verbose):
            batch = _tokens.pack([rows[i] for i in group], model._window)
            owners = group[:, None], batch["word_ids"].reshape(len(group), -1)
            np.add.at(evidence, owners, self._readout(batch)["evidence"])
        check_weights(evidence)
        parts = SpanParts.of(
            texts,
            evidence[:, 1:],
            unit=model.unit,
            family=resolve("softmax"),
            row_bias=np.tile(self._readout.layer.row_bias.numpy(), (len(rows), 1)),
            labels=names.row_labels(inputs) or Labels((np.arange(len(rows)),)),
        )
        return parts.named(None, self._classes), {}

    def read_batches(self, inputs: Any, verbose: bool, batch_size: int) -> Iterator[LinearParts]:
        strings = _data.read(inputs)[0]
        labels = names.row_labels(inputs) or Labels((np.arange(len(strings)),))
        for start in range(0, len(strings), batch_size):
            rows = slice(start, start + batch_size)
            yield self.read(strings[rows], verbose)[0].replace(labels=labels.take(rows))


@adapt.register(TextClassifier)
class TextSubject(Subject):
    reruns_context = True

    def __init__(self, model: Any, inputs: Any, layer: Any, given: Any, verbose: bool) -> None:
        self._model, self._verbose, self.unit = model, verbose, model.unit
        self._reader = TextReader(model, layer, given)
        self._strings, self._y, _ = _data.read(inputs)
        self._labels = names.row_labels(inputs) or Labels((np.arange(len(self._strings)),))

    @functools.cached_property
    def parts(self) -> LinearParts:  # type: ignore[override]
        return self._reader.read(self._strings, self._verbose)[0].replace(labels=self._labels)

    def targets(self, y: Any) -> Any:
        return super().targets(self._y if y is None else y)

    def raw(self) -> Raw:
        return Raw([self._strings], [None], self._labels)

    def explain(self, arrays: list[Array]) -> LinearParts:
        return self._reader.read(arrays[0], False)[0]

    def scores(self, arrays: list[Array]) -> Array:
        distinct, positions = np.unique(arrays[0], return_inverse=True)
        return self.explain([distinct]).scores()[positions].astype(float)

    def in_keras(self, arrays: list[Array]) -> tuple[KerasSubject, list[Array]]:
        encoded = self._model.encode(arrays[0])
        subject = KerasSubject(self._model, encoded, None, (None, None), False)
        return subject, subject.raw().arrays

    def pieces(self, arrays: list[Array]) -> tuple[Array, Array]:
        encoded = self._model.encode(arrays[0])
        return encoded["token_ids"].ravel(), encoded["word_ids"].ravel() - 1

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        texts = Texts(self._strings[[row]], _tokens.UNITS[self._model.unit])
        scores = self.scores([texts.keeping(samples)])
        return self.parts.family.centre(scores), self.parts.family.predict(scores)
