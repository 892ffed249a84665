"""Reads the rows, labels and weights that `fit`, `evaluate` and `predict` are given."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks
from cen._explain import batches
from cen._types import Array, ArrayLike


def is_dataset(x: object) -> bool:
    """Whether it gives batches. A sequence, such as a column of Hugging Face's, gives rows."""
    return batches.is_stream(x) and not isinstance(x, Sequence)


def objects(x: Any) -> Array:
    if keras.ops.is_tensor(x) or hasattr(x, "numpy"):
        return _backend.to_host(x)
    return np.array(list(x) if isinstance(x, Sequence) and not isinstance(x, str) else x, object)


def check_weights(weights: ArrayLike | None, rows: int) -> Array:
    values = np.ones(rows) if weights is None else objects(weights).astype(float).ravel()
    if len(values) != rows or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"`sample_weight` needs a number of 0 or more for each of the {rows} rows."
        )
    return values.astype("float32")


def split(arrays: Sequence[Array], share: float) -> list[list[Array]]:
    """The first rows, and the last `share` of them, as Keras holds rows out."""
    count = int(len(arrays[0]) * (1 - share))
    if not 0 < count < len(arrays[0]):
        raise ValueError(f"`validation_split={share}` leaves no rows on one side. Use 0.1, say.")
    return [[one[side] for one in arrays] for side in (slice(count), slice(count, None))]


def refuse_beside_dataset(**given: Any) -> None:
    if names := [name for name, value in given.items() if value is not None]:
        raise ValueError(
            f"A dataset brings its own labels and weights, so leave out {_checks.listing(names)}. "
            "Its batches may be (inputs, labels, weights)."
        )
