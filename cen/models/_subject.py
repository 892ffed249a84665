"""One of our models with some rows, as `cen.explain` and the analyses see it."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from cen import _progress
from cen._explain import names
from cen._explain.keras_subject import KerasSubject
from cen._explain.readout import Readout, check_weights
from cen._explain.subject import Subject
from cen._types import Array, ArrayLike
from cen.explanations._evidence_parts import EvidenceParts
from cen.explanations._labels import Labels
from cen.inputs._partitions import Partition
from cen.inputs._rows import Rows
from cen.models import _data
from cen.models._input import Found, Input


class ModelRows(Rows):
    """The one input of one of our models, which states its kind."""

    def __init__(self, kind: Input, rows: Array) -> None:
        self.kind, self.arrays = kind, [rows]

    def partition(self, position: int, baseline: Any = None, grid: int = 4) -> Partition:
        return self.kind.partition(self.arrays[0], baseline, grid)

    def photos(self) -> Array | None:
        return self.kind.photos(self.arrays[0])

    def encode(self, arrays: list[Array]) -> list[Array]:
        return list(keras.tree.flatten(self.kind.inputs_of(arrays[0])))

    def tokens(self, arrays: list[Array]) -> tuple[Array, Array] | None:
        return self.kind.tokens(arrays[0])


class ModelSubject(Subject):
    def __init__(self, model: Any, inputs: Any, layer: Any, given: Any, verbose: bool) -> None:
        if given[0] is not None:
            raise ValueError(
                f"A {type(model).__name__} names its parts itself. Leave `attribute_names` out."
            )
        self._model, self._verbose, self._names = model, verbose, given[1]
        self._input: Input = model._input
        self._rows, self._y = model._rows_and_targets(inputs)
        self.input = ModelRows(self._input, self._rows)
        self._labels = names.row_labels(inputs) or Labels((np.arange(len(self._rows)),))
        self._readout = Readout(model, layer, lambda one, _: {"evidence": one.served()["evidence"]})
        if layer is None:
            self._readout = model._readout = model._readout or self._readout

    @functools.cached_property
    def parts(self) -> EvidenceParts:  # type: ignore[override]
        return self._explain(self._rows, self._verbose).replace(labels=self._labels)

    def _explain(self, rows: Array, verbose: bool) -> EvidenceParts:
        task, found = self._model._task, list(self._run(rows, verbose))
        bias = np.tile(self._readout.layer.row_bias.numpy(), (len(rows), 1))
        labels = Labels((np.arange(len(rows)),))
        parts = self._input.explain(rows, found, family=task.family, row_bias=bias, labels=labels)
        return parts.named(task.names if self._names is None else self._names)

    def _run(self, rows: Array, verbose: bool) -> Iterator[Found]:
        cut = self._input.batches(rows, None)
        groups = cut.groups(np.arange(len(rows)))
        for group in _progress.track(groups, len(groups), "Explaining", "batch", verbose):
            evidence = self._readout(inputs := cut.inputs(group))["evidence"]
            check_weights(evidence)
            yield Found(group, inputs if self._input.is_small else None, evidence)

    def targets(self, y: ArrayLike | None) -> Any:
        y, names = super().targets(self._y if y is None else y), list(self.parts.names.outputs)
        y = _data.objects(y)
        if y.ndim == 1 and set(y.tolist()) <= set(names):  # perhaps the caller's `output_names`
            y = np.array(list(map(names.index, y)))
        return self._model._task.read(y, len(y))

    def explain(self, arrays: list[Array]) -> Any:
        return self._explain(arrays[0], False)

    def scores(self, arrays: list[Array]) -> Array:
        if arrays[0].dtype != object:
            return self.explain(arrays).scores().astype(float)
        distinct, positions = np.unique(arrays[0], return_inverse=True)
        return self.explain([distinct]).scores().astype(float)[positions]

    def in_keras(self) -> KerasSubject:
        inputs = self._input.inputs_of(self._rows[:1])
        return KerasSubject(self._model, inputs, None, (None, None), False)
