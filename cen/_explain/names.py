"""Carries column names, words and row labels over to an explanation."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks
from cen._explain import batches
from cen._explain.readout import Readout
from cen._types import Array
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts
from cen.inputs import _vectoriser
from cen.inputs._texts import Texts


def row_labels(inputs: Any) -> Labels | None:
    """The index, if any input is a DataFrame."""
    indexes = [one.index for one in keras.tree.flatten(inputs) if batches.is_pandas(one)]
    if not indexes:
        return None
    _checks.same_rows(**{f"inputs[{i}]": index for i, index in enumerate(indexes)})
    # A default index is usually what a conversion left behind, so any other says more.
    index = next((one for one in indexes if not np.array_equal(one, range(len(one)))), indexes[0])
    return Labels.of(index)


def find(readout: Readout, inputs: Any, batch: Any) -> list[Any] | None:
    """The attributes' names, from the user's inputs and the first batch of them."""
    return _column_names(readout, inputs, batch) or _vocabulary(readout, batch)


def _column_names(readout: Readout, inputs: Any, arrays: Any) -> list[Any] | None:
    """Each attribute's column name, if each comes from one column of its own.

    Widths cannot tell which input holds the attributes, and the model may scale, reorder or
    slice the columns. So we change columns and watch which attributes move.
    """
    if batches.is_stream(inputs):
        return None
    flat = keras.tree.flatten(arrays)
    frames = {
        position: [one.name] if one.ndim == 1 else list(one.columns)
        for position, one in enumerate(keras.tree.flatten(inputs))
        if batches.is_pandas(one) and flat[position].dtype.kind in "biuf"
    }
    columns = [name for names in frames.values() for name in names]
    sources = _trace_columns(readout, arrays, list(frames), len(columns)) if columns else None
    if sources is None:
        return None
    names = [columns[source] for source in sources]
    return names if None not in names and len(set(map(str, names))) == len(names) else None


def _vectorisers(readout: Readout, inputs: Any) -> Iterator[tuple[Any, int]]:
    """Each TextVectorization, with the position of each input of strings."""
    for position, array in enumerate(keras.tree.flatten(inputs)):
        if array is not None and array.dtype.kind in "OUS":
            for layer in readout.layers(keras.layers.TextVectorization):
                yield layer, position


def _vocabulary(readout: Readout, inputs: Any) -> list[str] | None:
    """The words of the model's TextVectorization, if its output is what the layer received."""
    found = (_try_words(readout, inputs, *pair) for pair in _vectorisers(readout, inputs))
    return next(filter(None, found), None)


def find_texts(readout: Readout, inputs: Any, parts: LinearParts) -> tuple[int, Texts] | None:
    """The position of the one input of strings, and how the layer's own vectoriser reads it."""
    pairs = list(_vectorisers(readout, inputs))
    if len({position for _, position in pairs}) != 1:
        return None
    position, layers = pairs[0][1], [layer for layer, _ in pairs]
    strings = keras.tree.flatten(inputs)[position]
    lengths = [layer.get_config()["output_sequence_length"] for layer in layers]
    width = parts.attributes.shape[1]
    matches = [layer for layer in layers if layer(strings).shape[1:] == (width,)]
    if strings.size != len(strings) or (not matches and (parts.place_shape or parts.has_steps)):
        return None  # the places are not the tokens, as after a stride
    limit = max(lengths) if all(lengths) else None
    return position, _vectoriser.texts_for(strings[:0], (matches or layers)[0], limit)


def _try_words(readout: Readout, inputs: Any, layer: Any, position: int) -> list[str] | None:
    """Feeds the model some of the words, and watches whether they arrive."""
    words = [str(word) for word in layer.get_vocabulary()]
    texts = np.array([words[i] for i in np.linspace(0, len(words) - 1, 8).astype(int)], object)
    texts[0] = " ".join(texts)
    flat = keras.tree.flatten(batches.take_rows(inputs, np.zeros(len(texts), int)))
    flat[position] = texts.reshape(flat[position].shape)
    received = readout(keras.tree.pack_sequence_as(inputs, flat))["attributes"]
    expected, width = _backend.to_host(layer(flat[position])), readout.layer.kernel.shape[0]
    expected = batches.dense(expected)
    if received.ndim == 3:
        is_same = np.array_equal(received, expected[..., None]) and width >= len(words)
    else:  # counts may be rescaled on the way
        is_same = (
            np.array_equal(received != 0, expected != 0)
            and layer.get_config()["output_mode"] != "int"
        )
    return words + [f"(unused {i})" for i in range(len(words), width)] if is_same else None


def _trace_columns(readout: Readout, arrays: Any, positions: list[int], count: int) -> Array | None:
    # Probe rows: nothing changed, everything changed, then for each bit of a column's number the
    # columns that have it, and those that lack it.
    bits = (np.arange(count) >> np.arange(max(count - 1, 1).bit_length())[:, None] & 1).astype(bool)
    changed = np.vstack([np.zeros(count, bool), np.ones(count, bool), bits, ~bits])
    flat = keras.tree.flatten(batches.take_rows(arrays, np.zeros(len(changed), int)))
    start = 0
    for position in positions:
        column_count = flat[position].shape[1]
        original = np.nan_to_num(flat[position], posinf=0, neginf=0)
        other = (np.abs(original) < 0.5).astype(original.dtype)  # 0 and 1 are valid ids too
        flat[position] = np.where(changed[:, start : start + column_count], other, original)
        start += column_count
    try:
        attributes = readout(keras.tree.pack_sequence_as(arrays, flat))["attributes"]
    except Exception:  # the model may refuse made-up rows in any way, and names are optional
        return None
    if attributes.ndim != 2:
        return None

    distance = np.abs(attributes[:, None] - attributes[:2])  # (probes, 2, attributes)
    moved = distance[:, 1] < distance[:, 0]
    is_one_or_other = distance.min(axis=1) < 0.01 * distance[0, 1]
    sources = (1 << np.arange(len(bits))) @ moved[2 : 2 + len(bits)]
    if not is_one_or_other.all() or sources.max() >= count:
        return None
    return sources if np.array_equal(moved, changed[:, sources]) else None
