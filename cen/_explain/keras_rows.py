"""The inputs of a user's own Keras model, whose kinds must be inferred."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from cen._explain import batches, names
from cen._explain.readout import find_layers
from cen._types import Array, ArrayLike
from cen.explanations._linear_parts import LinearParts
from cen.inputs import _infer
from cen.inputs._geometry import WHOLE
from cen.inputs._partitions import Partition
from cen.inputs._rows import Rows
from cen.layers import ContextualPooling

_STREAM_ROWS, _MAX_SAMPLE = 2000, 5000


class KerasRows(Rows):
    """Arrays, tables, or the first few thousand rows of a stream."""

    knows_baseline = False

    def __init__(
        self, model: keras.Model, inputs: Any, explain: Callable[[list[Array]], LinearParts]
    ) -> None:
        self._given, self._explain = inputs, explain
        self.index = (labels := names.row_labels(inputs)) and labels.as_index()
        maskings = find_layers(model, keras.layers.Masking)
        self._padding = maskings[0].mask_value if maskings else 0.0
        self.reads_ids = bool(word_tables(model))

    @functools.cached_property
    def _structure(self) -> Any:
        if not batches.is_stream(self._given):
            return batches.to_arrays(self._given)
        return batches.first_rows(self._given, _STREAM_ROWS)

    @functools.cached_property
    def arrays(self) -> list[Array]:  # type: ignore[override]
        return [one for one in keras.tree.flatten(self._structure) if one is not None]

    def check_labels(self, values: ArrayLike | None, name: str) -> None:
        if values is not None and batches.is_stream(self._given):
            raise ValueError(
                f"A dataset may give its rows in any order, so `{name}` cannot be matched to them. "
                "Pass the inputs as arrays."
            )
        super().check_labels(values, name)

    def column_names(self) -> list[list[str] | None]:
        given = [one for one in keras.tree.flatten(self._given) if one is not None]
        tables = given if len(given) == len(self.arrays) else self.arrays
        return [list(map(str, one.columns)) if hasattr(one, "columns") else None for one in tables]

    def pack(self, arrays: list[Array]) -> Any:
        given = iter(arrays)
        # Not `map_structure`: on PyTorch, it visits a dict in another order than `flatten` does.
        flat = [None if a is None else next(given) for a in keras.tree.flatten(self._structure)]
        return keras.tree.pack_sequence_as(self._structure, flat)

    def _hints(self, position: int) -> _infer.Hints:
        row = self.take([0])
        example, first, columns = self._explain(row), row[position], self.column_names()[position]
        first = first.astype(example.attributes.dtype) if first.dtype == float else first
        is_attributes = np.array_equal(first, example.attributes)
        return _infer.Hints(
            columns or (example.names.attributes if is_attributes else None),
            example.texts,
            self.reads_ids and (example.token_ids is not None or not is_attributes),
            len(example.place_shape) == 1,
            self._padding,
            example.extras().get("frame", lambda: WHOLE)(),
        )

    def partition(self, position: int, baseline: Any = None, grid: int = 4) -> Partition:
        sample = self.take(slice(None, None, -(-self.count // _MAX_SAMPLE)))
        return _infer.infer(sample, position, self._hints(position), baseline, grid)

    def photos(self) -> Array | None:
        for position, array in enumerate(self.arrays):
            with contextlib.suppress(ValueError):  # an input of no kind that we know
                if array.ndim > 2 and _infer.kind_of(array, self._hints(position)) == "image":
                    pixels = array if array.ndim == 4 else array[..., None]
                    if pixels.shape[3] in (1, 3, 4):
                        return pixels
        return None


def word_tables(model: keras.Model) -> list[keras.Variable]:
    """The weights in which whole numbers are looked up."""
    tables = [one.embeddings for one in find_layers(model, keras.layers.Embedding)]
    return tables + [
        one.kernel for one in find_layers(model, ContextualPooling) if one.vocabulary_size
    ]
