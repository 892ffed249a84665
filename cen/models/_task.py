"""What a model predicts: a family, its loss and metrics, and the reader of `y`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._families import Family, resolve
from cen._table import spelling
from cen._types import Array, ArrayLike, Tensor
from cen.models import _data


class Task:
    """What a model predicts. Its outputs are the family's scores."""

    family: Family
    outputs: int
    names: Sequence[str] | None = None  # of the outputs

    def read(self, y: ArrayLike | None, rows: int, names: Sequence[str] | None = None) -> Array:
        """Checks the targets. `names` are what a dataset says that its numbers stand for."""
        raise NotImplementedError

    def loss(self, given: Any) -> Any:
        """The loss to compile, from the user's choice or None."""
        raise NotImplementedError

    def metrics(self) -> list[Any]:
        return []

    def weigh(self, targets: Array, class_weight: Mapping[Any, float]) -> Array:
        raise ValueError("This model has no classes. Pass `sample_weight`, not `class_weight`.")


class Classes(Task):
    """One class out of several. Targets are (rows,) numbers, or (rows, classes) probabilities."""

    def __init__(self, count: int, names: Sequence[str] | None) -> None:
        self.family = resolve("softmax")
        self.outputs = _checks.integer("num_classes", count, minimum=2)
        if names is not None:
            self.names = _checks.names("class_names", names, count, "classes")

    def _numbers(self, labels: Iterable) -> list[int | None]:
        """Each name's position, however it is spelled."""
        names = list(self.names or ())
        found = map(spelling.Vocabulary(names).find, labels)
        return [None if name is None else names.index(name) for name in found]

    def read(self, y: ArrayLike | None, rows: int, names: Sequence[str] | None = None) -> Array:
        advice = (
            f"`y` needs, for each of the {rows} rows, a class from 0 to {self.outputs - 1}, or "
            f"{self.outputs} probabilities that add up to 1. Names must be among `class_names`. "
            "Put another model's logits through a softmax."
        )
        labels = _data.objects(y)
        if labels.size and all(isinstance(one, str) for one in labels.flat):
            if None in (numbers := self._numbers(labels.flat)):
                raise ValueError(f"{advice} Received values that are no numbers.")
            labels = np.reshape(np.array(numbers), labels.shape)
        try:
            values = labels.astype(float)
        except (TypeError, ValueError):
            raise ValueError(f"{advice} Received values that are no numbers.") from None
        if values.shape in ((rows,), (rows, 1)):
            values = values.ravel()
            if self.outputs == 2 and (values % 1).any():  # a lone sigmoid's probabilities
                values = np.c_[1 - values, values]
        if values.shape == (rows,):
            is_bad = ~np.isin(values, range(self.outputs))
        elif values.shape == (rows, self.outputs):
            is_bad = ~((values >= 0).all(axis=1) & np.isclose(values.sum(axis=1), 1, atol=0.01))
        else:
            raise ValueError(f"{advice} Received shape {values.shape}")
        if is_bad.any():
            raise ValueError(f"{advice} See positions {_checks.listing(np.flatnonzero(is_bad))}.")
        order = self._order(names)
        if values.ndim == 1:
            return order[values.astype(int)].astype("int32")
        return values[:, np.argsort(order)].astype("float32")

    def _order(self, names: Sequence[str] | None) -> Array:
        """Our class for each of a dataset's. Names that are all different keep their order."""
        order = np.arange(self.outputs)
        if names is None or len(names) != self.outputs:
            return order
        self.names = self.names or tuple(map(str, names))
        found = self._numbers(names)
        if None not in found:
            return np.array(found)
        if any(one not in (None, own) for one, own in zip(found, order, strict=True)):
            raise ValueError(
                f"The dataset's classes are {_checks.listing(names)}, and `class_names` has "
                f"{_checks.listing(self.names)}. Use the dataset's names, or leave them out."
            )
        return order

    def loss(self, given: Any) -> Any:
        is_object = isinstance(given, keras.losses.Loss)
        name = str(type(given).__name__ if is_object else getattr(given, "__name__", given)).lower()
        is_for_logits = is_object and given.get_config().get("from_logits")
        if given is None or name in ("categorical_crossentropy", "sparse_categorical_crossentropy"):
            return cross_entropy
        if "crossentropy" in name and ("binary" in name or not is_for_logits):
            raise ValueError(
                "This model returns the logits of one class out of several. Leave `loss` out, or "
                f"pass a categorical one with `from_logits=True`. Received: loss={given!r}"
            )
        return given

    def metrics(self) -> list[Any]:
        return [Accuracy()]

    def weigh(self, targets: Array, class_weight: Mapping[Any, float]) -> Array:
        weights = np.ones(self.outputs, "float32")
        for key, weight in class_weight.items():
            place: Any = self._numbers([key])[0] if isinstance(key, str) else key
            if place not in range(self.outputs):
                raise ValueError(
                    f"`class_weight` names {key!r}, which is no class's number or name."
                )
            weights[int(place)] = _checks.non_negative("class_weight", weight)
        return weights[targets] if targets.ndim == 1 else targets @ weights


class Scores(Task):
    """Amounts, or a yes or no for each of several labels. Targets are (rows, outputs)."""

    def __init__(self, family: Family, outputs: int, names: Sequence[str] | None) -> None:
        self.family, self.outputs, self.names = family, outputs, names
        if names is not None and not (family.has_classes and (outputs, len(names)) == (1, 2)):
            _checks.names("class_names", names, outputs, "outputs")

    def read(self, y: ArrayLike | None, rows: int, names: Sequence[str] | None = None) -> Array:
        try:
            values = _data.objects(y).astype("float32").reshape(rows, self.outputs)
        except (TypeError, ValueError):
            values = np.full((1, 1), np.nan)
        if not np.isfinite(values).all():
            raise ValueError(
                f"`y` needs {self.outputs} finite numbers for each of the {rows} rows."
            )
        return self.family.check_targets(values, self.outputs).astype("float32")

    def loss(self, given: Any) -> Any:
        is_labels = self.family.has_classes
        return given or (keras.losses.BinaryCrossentropy(from_logits=True) if is_labels else "mse")


def _shares(y: Tensor, logits: Tensor) -> Tensor:
    if len(y.shape) == 2 and y.shape[1] != 1:
        return y
    return ops.one_hot(ops.cast(ops.reshape(y, (-1,)), "int32"), logits.shape[1])


@keras.saving.register_keras_serializable(package="cen")
def cross_entropy(y: Tensor, logits: Tensor) -> Tensor:
    """The loss against class numbers or probabilities, like `accuracy`."""
    return ops.categorical_crossentropy(_shares(y, logits), logits, from_logits=True)


@keras.saving.register_keras_serializable(package="cen")
def accuracy(y: Tensor, logits: Tensor) -> Tensor:
    return keras.metrics.categorical_accuracy(_shares(y, logits), logits)


@keras.saving.register_keras_serializable(package="cen")
class Accuracy(keras.metrics.CategoricalAccuracy):
    """The metric of `accuracy`, from which callbacks can tell that higher is better."""

    def __init__(self, name: str = "accuracy", dtype: str | None = None) -> None:
        super().__init__(name, dtype)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Any:
        return super().update_state(_shares(y_true, y_pred), y_pred, sample_weight)
