"""Reads the texts and labels that `fit`, `evaluate` and `predict` are given."""

from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._explain import batches
from cen._places.texts import as_strings
from cen._types import Array, Tensor


def is_encoded(x: Any) -> bool:
    """Whether these are a model's own arrays, or a dataset of them."""
    first = keras.utils.unpack_x_y_sample_weight(getattr(x, "element_spec", None))[0]
    return isinstance(x, dict) or isinstance(first, dict)


def read(x: Any, y: Any = None, weights: Any = None) -> tuple[Array, Any, Any]:
    """The strings, labels and weights. A dataset brings its own, and is read whole."""
    if batches.is_stream(x):
        items = [keras.utils.unpack_x_y_sample_weight(item) for item in batches.finite(x)]
        x, y, weights = [_joined(one) for one in zip(*items, strict=True)] or ([], None, None)
    values = _backend.to_host(x) if hasattr(x, "numpy") else np.array(x, object)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)) or not len(values):
        raise ValueError(
            'Pass a list of one or more texts, such as `["A fine film."]`. '
            f"Received a {type(x).__name__} of shape {values.shape}"
        )
    strings = as_strings(values)
    if bad := [i for i, one in enumerate(strings) if not isinstance(one, str)]:
        raise ValueError(
            f"The texts at positions {_checks.listing(bad)} are missing, or are no strings. Drop "
            'those rows, or fill them with "".'
        )
    return strings, y, weights


def split(data: tuple[Any, ...], share: float) -> list[tuple[Any, ...]]:
    """The first rows, and the last `share` of them, as Keras holds rows out."""
    count = int(len(data[0]) * (1 - share))
    if not 0 < count < len(data[0]):
        raise ValueError(f"`validation_split={share}` leaves no rows on one side. Use 0.1, say.")
    sides = slice(count), slice(count, None)
    return [tuple(one if one is None else np.asarray(one)[side] for one in data) for side in sides]


def _joined(pieces: tuple[Any, ...]) -> Array | None:
    if pieces[0] is None:
        return None
    arrays = [np.array(one, object) if isinstance(one, list) else one for one in pieces]
    return np.concatenate([np.atleast_1d(_backend.to_host(one)) for one in arrays])


def check_labels(y: Any, rows: int, classes: int) -> Array:
    """(rows,) class numbers, or (rows, classes) probabilities."""
    advice = (
        f"`y` needs, for each of the {rows} texts, a class from 0 to {classes - 1}, or {classes} "
        "probabilities that add up to 1. Number named classes with `pd.factorize`, and put another "
        "model's logits through a softmax."
    )
    try:
        values = np.asarray(_backend.to_host(y), float)
    except (TypeError, ValueError):
        raise ValueError(f"{advice} Received values that are no numbers.") from None
    if values.shape in ((rows,), (rows, 1)):
        is_bad = ~np.isin(values.ravel(), range(classes))
    elif values.shape == (rows, classes):
        is_bad = ~((values >= 0).all(axis=1) & np.isclose(values.sum(axis=1), 1, atol=0.01))
    else:
        raise ValueError(f"{advice} Received shape {values.shape}")
    if is_bad.any():
        raise ValueError(f"{advice} See positions {_checks.listing(np.flatnonzero(is_bad))}.")
    return values.astype("float32") if values.size > rows else values.ravel().astype("int32")


def _shares(y: Tensor, logits: Tensor) -> Tensor:
    if len(y.shape) == 2 and y.shape[1] != 1:
        return y
    return ops.one_hot(ops.cast(ops.reshape(y, (-1,)), "int32"), logits.shape[1])


@keras.saving.register_keras_serializable(package="cen")
def cross_entropy(y: Tensor, logits: Tensor) -> Tensor:
    """Against class numbers or probabilities, like `accuracy`."""
    return ops.categorical_crossentropy(_shares(y, logits), logits, from_logits=True)


@keras.saving.register_keras_serializable(package="cen")
def accuracy(y: Tensor, logits: Tensor) -> Tensor:
    return keras.metrics.categorical_accuracy(_shares(y, logits), logits)
