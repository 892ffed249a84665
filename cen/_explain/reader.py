"""Runs a model over all rows of its inputs, and makes `Parts` of what the layer saw."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks, _memory, _progress
from cen._explain import batches, names, scaling
from cen._explain.readout import Readout, Selection
from cen._types import Array, LayerChoice, Tensor
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts
from cen.inputs._texts import Texts, as_strings
from cen.layers._base import snapshot
from cen.layers._forward import Forward

_EXTRAS = ("finite", "context", "output", "targets", "strings")
_UNTRACED_USES = 2


def explanation_fields(forward: Forward, outputs: list[Tensor]) -> dict[str, Tensor]:
    return forward.row_fields()


class Reader:
    """Explains a model's rows in batches. The first batch settles any names that are not given."""

    def __init__(
        self,
        model: keras.Model,
        layer: LayerChoice,
        given_names: tuple[Any, Any],
        select: Selection = explanation_fields,
        is_for_one_call: bool = False,
    ) -> None:
        self.readout = Readout.kept(model, layer, select)
        self._attribute_names, self._output_names = given_names
        # One batch is not worth a trace, until the same pass is asked for again and again.
        self._may_skip_trace = (
            is_for_one_call and self.readout.uses <= _UNTRACED_USES and not self.readout.needs_trace
        )
        self._is_named = False
        self._texts: tuple[int, Texts] | None = None

    def read(
        self, inputs: Any, verbose: bool, batch_size: int = 256
    ) -> tuple[LinearParts, dict[str, Array]]:
        """Returns the explanation of all rows, and any `context`, `output` and `targets`."""
        pieces, size, checked = [], 0, 2**28
        for piece in self._run(inputs, verbose, batch_size, keeps_all=True):
            pieces.append(piece)
            size += sum(value.nbytes for value in piece.values())
            if size > checked:  # joining the pieces takes as much again
                _memory.require(size, "Go batch by batch with `cen.explain_batches`.")
                checked += 2**28
        fields = {name: batches.join([one.pop(name) for one in pieces]) for name in list(pieces[0])}
        return self._labelled(fields, 0), {name: fields[name] for name in _EXTRAS if name in fields}

    def read_batches(self, inputs: Any, verbose: bool, batch_size: int) -> Iterator[LinearParts]:
        start = 0
        for fields in self._run(inputs, verbose, batch_size, keeps_all=False):
            yield self._labelled(fields, start)
            start += len(fields["finite"])

    def _run(
        self, inputs: Any, verbose: bool, batch_size: int, keeps_all: bool
    ) -> Iterator[dict[str, Array]]:
        count, source = batches.split(inputs, _checks.integer("batch_size", batch_size), keeps_all)
        self.readout.is_traced = count != 1 or not self._may_skip_trace
        self._labels = None if batches.is_stream(inputs) else names.row_labels(inputs)
        fields = None
        for batch in _progress.track(source, count, "Explaining", "batch", verbose, count is None):
            fields = self._read_batch(batch)
            if not self._is_named:  # so that a slip in the names does not cost a long run
                if self._attribute_names is None:
                    self._attribute_names = names.find(self.readout, inputs, batch.inputs)
                if count != 1 or self.readout.layers(keras.layers.TextVectorization):
                    self._texts = names.find_texts(self.readout, batch.inputs, self._parts(fields))
                self._scaling = scaling.find(self.readout, batch.inputs, fields["attributes"])
                self._is_named = True
            if self._texts is not None:
                strings = keras.tree.flatten(batch.inputs)[self._texts[0]]
                fields["strings"] = as_strings(strings[: batch.rows])
            yield fields
        if fields is None:
            raise ValueError("`inputs` has no rows, so there is nothing to explain.")

    def _read_batch(self, batch: batches.Batch) -> dict[str, Array]:
        fields, size = self.readout(batch.inputs), batches.count_rows(batch.inputs)
        if len(fields["attributes"]) != size:
            raise ValueError(
                f"The layer received {len(fields['attributes'])} rows for a batch of {size}, so "
                "its explanations cannot be matched to rows. Contextual layers take a steps axis "
                "themselves: do not fold it into the rows."
            )
        # The inputs too, because a ReLU can turn NaN into a plausible number.
        checked = [batch.inputs, fields["attributes"], fields["codes"], fields.get("offset")]
        fields["finite"] = np.ones(size, bool)
        for array in keras.tree.flatten(checked):
            if isinstance(array, np.ndarray) and array.dtype.kind == "f":
                fields["finite"] &= np.isfinite(array).reshape(size, -1).all(axis=1)
        if "context" in fields and getattr(batch.targets, "shape", (None,))[:1] == (size,):
            fields["targets"] = _backend.to_host(batch.targets)
        return {name: value[: batch.rows] for name, value in fields.items()}

    def _parts(self, fields: dict[str, Array]) -> LinearParts:
        own = {name: value for name, value in fields.items() if name not in _EXTRAS}
        copies = self.readout.weights(own)
        parts = snapshot(self.readout.layer, own | copies)
        return parts.named(self._attribute_names, self._output_names)

    def _labelled(self, fields: dict[str, Array], start: int) -> LinearParts:
        rows = start + np.arange(len(fields["finite"]))
        labels = Labels((rows,)) if self._labels is None else self._labels.take(rows)
        parts = self._parts(fields).replace(labels=labels)
        if not parts.place_shape:
            parts = parts.replace(scaling=self._scaling)
        if self._texts is not None:
            parts = parts.replace(
                texts=dataclasses.replace(self._texts[1], strings=fields["strings"])
            )
        _warn_if_not_finite(parts, fields["finite"], start)
        return parts


def _warn_if_not_finite(parts: LinearParts, finite: Array, start: int) -> None:
    if not finite.all():
        positions = np.flatnonzero(~finite)
        where = f"positions {_checks.listing(start + positions)}"
        if not np.array_equal(parts.labels.levels[0][positions], start + positions):
            where += f" (labels {_checks.listing(parts.labels.levels[0][positions])})"
        _checks.warn(
            f"The rows at {where} hold NaN or infinity, in the inputs or inside the model. Do not "
            "trust their explanations; impute or drop those values. Other rows are unaffected."
        )
