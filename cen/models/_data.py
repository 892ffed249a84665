"""Reads the rows and labels that `fit`, `evaluate` and `predict` are given."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._explain import batches
from cen._places.texts import as_strings
from cen._types import Array, Tensor


class Batches(NamedTuple):
    """How some rows are fed to a model."""

    groups: Callable[[Array], list[Array]]  # from the rows' positions, to each batch's
    inputs: Callable[[Array], Any]  # from a batch's positions, to the model's inputs


def dataset(each: Callable[[], Iterator[Any]], count: int) -> Any:
    made = _backend.dataset(each, count)
    made.is_encoded = True  # Keras's `fit` hands it back to our `evaluate`
    return made


def is_encoded(x: Any) -> bool:
    """Whether these are a model's own arrays, or a dataset of them."""
    first = keras.utils.unpack_x_y_sample_weight(getattr(x, "element_spec", None))[0]
    return isinstance(x, dict) or isinstance(first, dict) or getattr(x, "is_encoded", None) is True


def whole(stream: Any, read: Callable[[Any], Any]) -> tuple[list[Any], Any, Any]:
    """A dataset's rows, labels and weights. `read` gives the rows of one batch."""
    rows: list[Any] = []
    beside: tuple[list[Array], ...] = [], []
    for item in batches.finite(stream):
        x, *rest = keras.utils.unpack_x_y_sample_weight(item)
        rows.extend(read(x))
        for found, one in zip(beside, rest, strict=True):
            found.extend([] if one is None else [np.atleast_1d(_backend.to_host(one))])
    y, weights = (np.concatenate(one) if one else None for one in beside)
    return rows, y, weights


def objects(x: Any) -> Array:
    return _backend.to_host(x) if hasattr(x, "numpy") else np.array(x, object)


def strings(x: Any) -> Array:
    values = objects(x)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)) or not len(values):
        raise ValueError(
            'Pass a list of one or more texts, such as `["A fine film."]`. '
            f"Received a {type(x).__name__} of shape {values.shape}"
        )
    found = as_strings(values)
    if bad := [i for i, one in enumerate(found) if not isinstance(one, str)]:
        raise ValueError(
            f"The texts at positions {_checks.listing(bad)} are missing, or are no strings. Drop "
            'those rows, or fill them with "".'
        )
    return found


def split(data: tuple[Any, ...], share: float) -> list[tuple[Any, ...]]:
    """The first rows, and the last `share` of them, as Keras holds rows out."""
    if is_encoded(data[0]):
        raise ValueError("A dataset cannot be split. Pass a second one as `validation_data`.")
    count = int(len(data[0]) * (1 - share))
    if not 0 < count < len(data[0]):
        raise ValueError(f"`validation_split={share}` leaves no rows on one side. Use 0.1, say.")
    sides = slice(count), slice(count, None)
    return [tuple(one if one is None else np.asarray(one)[side] for one in data) for side in sides]


def check_weights(weights: Any, rows: int) -> Array:
    values = np.asarray(_backend.to_host(weights), "float32").ravel()
    if len(values) != rows or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"`sample_weight` needs a number of 0 or more for each of the {rows} rows."
        )
    return values


def numbered(y: Any, names: Any) -> Any:
    """Labels that are all among the classes' names become their numbers."""
    labels, numbers = objects(y), {name: i for i, name in enumerate(names or ())}
    is_named = all(isinstance(one, str) and one in numbers for one in labels.flat)
    return np.reshape([numbers[one] for one in labels.flat], labels.shape) if is_named else y


def check_labels(y: Any, rows: int, classes: int) -> Array:
    """(rows,) class numbers, or (rows, classes) probabilities."""
    advice = (
        f"`y` needs, for each of the {rows} rows, a class from 0 to {classes - 1}, or {classes} "
        "probabilities that add up to 1. Names must be among `class_names`. Put another "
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
