"""Turns whatever `model.predict` takes into batches of NumPy or SciPy arrays."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd

from cen import _backend, _checks
from cen._types import Array
from cen.inputs._rows import dense

MAX_UNCOUNTED_BATCHES = 100_000
_FINITE = "Pass a finite one: for example, drop `.repeat()` or add `.take(batches)`."
_ENDLESS = f"The dataset never ends. {_FINITE}"


class Batch(NamedTuple):
    inputs: Any
    rows: int  # any rows after these are padding
    targets: Any = None  # what a dataset gave beside the inputs


def is_pandas(value: object) -> bool:
    return isinstance(value, pd.DataFrame | pd.Series)


def is_stream(inputs: object) -> bool:
    """Whether the inputs are an iterable of batches, and not arrays."""
    if isinstance(inputs, keras.utils.PyDataset):
        return True
    is_structure = isinstance(inputs, list | tuple | dict | str | bytes)
    return isinstance(inputs, Iterable) and not is_structure and not hasattr(inputs, "shape")


def split(inputs: Any, batch_size: int, keeps_all: bool) -> tuple[int | None, Iterator[Batch]]:
    """The number of batches, if it is known, and the batches. Only a kept stream has a limit."""
    if not is_stream(inputs):
        arrays = to_arrays(inputs)
        return -(-count_rows(arrays) // batch_size), from_arrays(arrays, batch_size)
    return _count_batches(inputs), _from_stream(finite(inputs) if keeps_all else items(inputs))


def to_arrays(inputs: Any) -> Any:
    """Converts each array of a nested structure, and checks that all have the same rows."""
    if isinstance(inputs, list | tuple) and inputs and all(isinstance(x, str) for x in inputs):
        inputs = np.array(inputs, object)
    arrays = keras.tree.map_structure(_to_array, inputs)
    counts = [array.shape[0] for array in keras.tree.flatten(arrays) if array is not None]
    if len(set(counts)) > 1:
        raise ValueError(f"All inputs must have the same number of rows. Received {counts} rows.")
    return arrays


def count_rows(arrays: Any) -> int:
    return next((a.shape[0] for a in keras.tree.flatten(arrays) if a is not None), 0)


def take_rows(arrays: Any, rows: Array | slice) -> Any:
    return keras.tree.map_structure(lambda a: None if a is None else _to_floatx(a[rows]), arrays)


def from_arrays(arrays: Any, batch_size: int) -> Iterator[Batch]:
    """Batches of one size, a power of two if the data is small, so that few shapes are compiled."""
    total = count_rows(arrays)
    size = min(batch_size, 1 << max(total - 1, 0).bit_length())
    for start in range(0, total, size):
        stop = start + size
        rows = slice(start, stop) if stop <= total else np.arange(start, stop).clip(max=total - 1)
        yield Batch(take_rows(arrays, rows), min(stop, total) - start)


def _count_batches(stream: Any) -> int | None:
    """The length of a stream if it is known. An endless one is an error."""
    is_keras = isinstance(stream, keras.utils.PyDataset)
    if is_keras and stream.num_batches is not None:
        return int(stream.num_batches)
    if is_keras or (hasattr(stream, "cardinality") and int(stream.cardinality()) == -1):
        raise ValueError(_ENDLESS)
    with contextlib.suppress(TypeError):
        return len(stream)
    return None


def items(stream: Iterable) -> Iterable[Any]:
    if isinstance(stream, keras.utils.PyDataset):
        return (stream[position] for position in range(stream.num_batches))
    return stream


def _from_stream(stream: Iterable[Any]) -> Iterator[Batch]:
    """Yields batches. As in Keras, a tuple holds inputs, then targets, then sample weights."""
    for item in stream:
        inputs, targets, _ = keras.utils.unpack_x_y_sample_weight(item)
        arrays = to_arrays(inputs)
        if count_rows(arrays):
            yield Batch(take_rows(arrays, slice(None)), count_rows(arrays), targets)


def first_rows(stream: Iterable, count: int) -> Any:
    """About so many rows of a stream, as arrays."""
    found: list[Batch] = []
    for batch in _from_stream(items(stream)):
        found.append(batch)
        if (count := count - batch.rows) <= 0:
            break
    if not found:
        raise ValueError("The stream is used up. Pass arrays, or a dataset that can be read again.")
    return keras.tree.map_structure(
        lambda *pieces: None if pieces[0] is None else join([dense(one) for one in pieces]),
        *(batch.inputs for batch in found),
    )


def join(pieces: list[Array]) -> Array:
    """Concatenates batches. Shorter sequences gain zeros, which their masks read as padding."""
    if len(shapes := {piece.shape[1:] for piece in pieces}) > 1:
        largest = np.max(list(shapes), axis=0)
        pieces = [np.pad(a, [(0, 0), *((0, n) for n in largest - a.shape[1:])]) for a in pieces]
    return np.concatenate(pieces)


def finite(stream: Iterable) -> Iterator[Any]:
    """A stream's items, for a caller that keeps them all."""
    if _count_batches(stream) is not None:
        yield from items(stream)
        return
    if _backend.repeats_for_ever(stream):
        raise ValueError(_ENDLESS)
    source = iter(stream)
    yield from itertools.islice(source, MAX_UNCOUNTED_BATCHES)
    if next(source, None) is not None:
        raise ValueError(
            f"The dataset has no known length, and had not ended at the limit of "
            f"{MAX_UNCOUNTED_BATCHES:,} batches. {_FINITE} If it does end, use larger batches or "
            "`cen.explain_batches`."
        )


def _to_array(value: Any) -> Any:
    if value is None:  # an optional input
        return None
    if not hasattr(value, "shape") or len(value.shape) == 0:
        raise TypeError(
            "Inputs must be arrays or DataFrames with a rows axis, a list or dict of them, or a "
            "batched dataset. Wrap a list of numbers in `np.array`, and select one row with "
            f"`array[i:i + 1]`. Received a {type(value).__name__}"
        )
    if is_pandas(value):
        return _from_frame(pd.DataFrame(value))
    array = value if hasattr(value, "tocsr") else _backend.to_host(value)
    return array.tocsr() if hasattr(array, "tocsr") else array


def _to_floatx(array: Array) -> Any:
    """Casts one batch's floats, so that a large or memory-mapped array is never copied whole."""
    is_float = array.dtype.kind == "f"
    return array.astype(keras.config.floatx(), copy=False) if is_float else array


def _from_frame(frame: pd.DataFrame) -> Any:
    text = [name for name, dtype in frame.dtypes.items() if not _holds_numbers(dtype)]
    if not text:
        if frame.isna().to_numpy().any() or len(set(frame.dtypes)) > 1:
            return frame.astype("float64").to_numpy()
        return np.asarray(frame.to_numpy(), getattr(frame.dtypes.iloc[0], "numpy_dtype", None))
    array = frame.to_numpy(dtype=object)
    # A frame of nothing but strings may be meant for a text layer.
    if all(isinstance(cell, str | bytes) for cell in array.flat):
        return array
    raise ValueError(
        f"These columns do not hold numbers: {_checks.listing(text)}. Convert or encode them as "
        "you did for training, for example with `pd.to_numeric` or `pd.get_dummies`."
    )


def _holds_numbers(dtype: Any) -> bool:
    return (dtype.categories.dtype if hasattr(dtype, "categories") else dtype).kind in "biuf"
