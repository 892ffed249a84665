"""A model of one kind of input, for one task: its training, and Keras's own methods."""

import random
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks
from cen._explain import batches
from cen._explain.subject import Subject
from cen._types import Array, ArrayLike, Tensor
from cen.models import _data, _schedule
from cen.models._input import Batches, Input
from cen.models._subject import ModelSubject
from cen.models._task import Task

_OURS: "weakref.WeakSet[Any]" = weakref.WeakSet()  # datasets that Keras hands back to `evaluate`


class EvidenceModel(keras.Model):
    """Takes the user's own input, where Keras's methods would want arrays of one shape."""

    def __init__(self, preprocessor: Input, task: Task, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._input, self._task = preprocessor, task
        for name, layer in preprocessor.assets().items():
            setattr(self, name, layer)
        self.network = preprocessor.network(task.outputs)
        self(preprocessor.example())
        self.compile()

    @property
    def num_classes(self) -> int:
        """How many classes there are."""
        return self._task.outputs

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """The classes' names, as they were given, or as a dataset named them."""
        return None if self._task.names is None else tuple(self._task.names)

    def build(self, shapes: Any) -> None:
        """Does nothing, since the constructor's first call builds the layers."""

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        return self.network(inputs, training=training)

    def __cen_subject__(self, inputs: Any, layer: Any, names: Any, verbose: bool) -> Subject:
        return ModelSubject(self, inputs, layer, names, verbose)

    def compile(self, optimizer: Any = None, loss: Any = None, **kwargs: Any) -> None:
        """Compiles: by default, AdamW at the backbone's rate, and the task's loss and metrics."""
        # The pass that explains is traced once and kept, for as long as Keras keeps `predict`'s.
        self._readout: Any = None
        self._peak = self._input.learning_rate() if optimizer is None else None
        if optimizer is None:
            optimizer = keras.optimizers.AdamW(self._peak, weight_decay=0.01, global_clipnorm=1.0)
        kwargs.setdefault("metrics", self._task.metrics())
        super().compile(optimizer, self._task.loss(loss), **kwargs)
        self._trained = [id(one) for one in self.trainable_variables]

    def get_compile_config(self) -> Any:
        return super().get_compile_config() | {"peak": self._peak, "is_built": self.optimizer.built}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        peak, is_built = config.pop("peak", None), config.pop("is_built", True)
        self.compile(**config)
        self._peak = peak
        if is_built:
            self.optimizer.build(self.trainable_variables)

    def _follow_trainable(self) -> None:
        """Recompiles the default if the backbone was unfrozen since, which needs a lower rate."""
        if self._peak is not None and self._trained != [id(v) for v in self.trainable_variables]:
            config = keras.saving.deserialize_keras_object(super().get_compile_config())
            is_chosen = not _schedule.has_rate(old := self.optimizer, self._peak)
            self.compile(**config | {"optimizer": None})
            if is_chosen:
                self.optimizer.learning_rate = float(old.learning_rate)

    def encode(self, x: Any) -> Any:
        """The arrays that the model and its `serving_model` take."""
        return self._input.encode(self._input.read(x))

    def _labelled(
        self, x: Any, y: Any, weights: Any, class_weight: Any = None, names: Any = None
    ) -> list[Array]:
        """The checked rows, targets and weights."""
        _checks.same_rows(x=x, y=y, sample_weight=weights)
        rows = self._input.read(x)
        targets, weights = (
            self._task.read(y, len(rows), names),
            _data.check_weights(weights, len(rows)),
        )
        if class_weight:
            weights = weights * self._task.weigh(targets, class_weight)
        return [rows, targets, weights]

    def _each(self, x: Any, class_weight: Any, has_labels: bool) -> Callable[[], Iterator[Any]]:
        """What reads a dataset's batches, as lists of checked arrays, as often as it is called."""
        stream = list(batches.finite(x)) if isinstance(x, Iterator) else x  # it runs only once

        def each() -> Iterator[list[Array]]:
            for item in batches.finite(stream):
                rows, y, weights = keras.utils.unpack_x_y_sample_weight(item)
                if has_labels:
                    yield self._labelled(
                        rows, y, weights, class_weight, getattr(x, "class_names", None)
                    )
                else:
                    yield [self._input.read(rows)]

        return each

    def _whole(self, x: Any, has_labels: bool, class_weight: Mapping | None = None) -> list[Array]:
        found = list(self._each(x, class_weight, has_labels)())
        if not found:
            raise ValueError("The dataset has no rows. Check its source and any filter.")
        return [_joined(arrays) for arrays in zip(*found, strict=True)]

    def _rows_of(self, x: Any) -> Array:
        return self._whole(x, False)[0] if _data.is_dataset(x) else self._input.read(x)

    def _rows_and_targets(self, x: Any) -> tuple[Array, Array | None]:
        """All rows, with their targets if a dataset has them."""
        if not _data.is_dataset(x):
            return self._input.read(x), None
        items = list(batches.finite(x))
        rows = self._whole(iter(items), False)[0]
        given = [keras.utils.unpack_x_y_sample_weight(item)[1] for item in items]
        if given[0] is None:
            return rows, None
        y = np.concatenate([np.atleast_1d(_data.objects(one)) for one in given])
        return rows, self._task.read(y, len(rows), getattr(x, "class_names", None))

    def _streamed(self, x: Any, has_labels: bool, class_weight: Mapping | None = None) -> Any:
        """A dataset that is never held whole. A first pass finds any bad batch before the work."""
        each, encode = self._each(x, class_weight, has_labels), self._input.encode
        if not (count := sum(1 for _ in each())):
            raise ValueError("The dataset has no rows. Check its source and any filter.")
        return _dataset(lambda: ((encode(rows), *rest) for rows, *rest in each()), count)

    def _prepared(
        self, x: Any, y: Any = None, weights: Any = None, class_weight: Any = None
    ) -> Any:
        """What `_labelled` gives, or a dataset that is ready for Keras."""
        if not _data.is_dataset(x):
            return self._labelled(x, y, weights, class_weight)
        _data.refuse_beside_dataset(y=y, sample_weight=weights)
        return (self._whole if self._input.is_small else self._streamed)(x, True, class_weight)

    def _cut(self, rows: Array, size: int, epochs: int) -> Batches:
        """The batches of rows that are trained on for so many epochs, or else evaluated."""
        return self._input.batches(rows, size)

    def _batched(self, data: Any, batch_size: int | None, shuffle: bool, epochs: int = 1) -> Any:
        if not isinstance(data, list):
            return data
        rows, *rest = data
        size = _checks.integer("batch_size", batch_size or self._input.batch_size)
        # Seeded from Python's generator, so that `keras.utils.set_random_seed` fixes the order.
        cut, rng = self._cut(rows, size, epochs), np.random.default_rng(random.getrandbits(32))

        def epoch() -> Iterator[tuple[Any, ...]]:
            groups = cut.groups(rng.permutation(len(rows)) if shuffle else np.arange(len(rows)))
            if shuffle:
                rng.shuffle(groups)
            return ((cut.inputs(group), *(one[group] for one in rest)) for group in groups)

        return _dataset(epoch, -(-len(rows) // size))

    def fit(
        self, x: Any = None, y: Any = None, batch_size: Any = None, epochs: int = 1, **kwargs: Any
    ) -> Any:
        """Trains as Keras does, on class numbers, `class_names` or a model's probabilities."""
        data = self._prepared(
            x, y, kwargs.pop("sample_weight", None), kwargs.pop("class_weight", None)
        )
        held, share = kwargs.get("validation_data"), kwargs.pop("validation_split", 0)
        if held is not None:
            held = self._prepared(*held) if isinstance(held, tuple | list) else self._prepared(held)
        elif share and _data.is_dataset(x) and not self._input.is_small:
            raise ValueError("A dataset cannot be split. Pass a second one as `validation_data`.")
        elif share:
            data, held = _data.split(data, share)
        if held is not None:
            kwargs["validation_data"] = self._batched(held, batch_size, shuffle=False)
        x = self._batched(data, batch_size, kwargs.pop("shuffle", True), epochs)
        steps = kwargs.get("steps_per_epoch") or len(x)
        if kwargs.get("steps_per_epoch"):
            x = _backend.repeated(x, steps * epochs)
        self._follow_trainable()
        if self._peak is None:
            return super().fit(x, epochs=epochs, shuffle=False, **kwargs)
        schedule = _schedule.RiseAndFall(self._peak, steps)
        kwargs["callbacks"] = [schedule, *keras.tree.flatten(kwargs.get("callbacks") or [])]
        try:
            return super().fit(x, epochs=epochs, shuffle=False, **kwargs)
        finally:
            schedule.restore()

    def evaluate(self, x: Any = None, y: Any = None, batch_size: Any = None, **kwargs: Any) -> Any:
        if not (_data.is_dataset(x) and x in _OURS):
            data = self._prepared(x, y, kwargs.pop("sample_weight", None))
            x = self._batched(data, batch_size, shuffle=False)
        return super().evaluate(x, **kwargs)

    def predict(self, x: Any, batch_size: int | None = None, **kwargs: Any) -> Array:
        """Returns (rows, outputs) scores: for classes, logits."""
        if _data.is_dataset(x) and not self._input.is_small:
            return super().predict(self._streamed(x, False), **kwargs)
        rows = self._rows_of(x)
        cut = self._input.batches(rows, _checks.optional_integer("batch_size", batch_size))
        groups = cut.groups(np.arange(len(rows)))
        dataset = _dataset(lambda: map(cut.inputs, groups), len(groups))
        return super().predict(dataset, **kwargs)[np.argsort(np.concatenate(groups))]

    def predict_on_batch(self, x: Any) -> Array:
        return super().predict_on_batch(self.encode(x))

    def train_on_batch(
        self,
        x: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        class_weight: Mapping[Any, float] | None = None,
        return_dict: bool = False,
    ) -> Any:
        rows, *rest = self._labelled(x, y, sample_weight, class_weight)
        self._follow_trainable()
        return super().train_on_batch(self._input.encode(rows), *rest, return_dict=return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        rows, *rest = self._labelled(x, y, sample_weight)
        return super().test_on_batch(self._input.encode(rows), *rest, return_dict=return_dict)


def _dataset(each: Callable[[], Iterator[Any]], count: int) -> Any:
    _OURS.add(made := _backend.dataset(each, count))
    return made


def _joined(arrays: tuple[Array, ...]) -> Array:
    if len({one.shape[1:] for one in arrays}) > 1:
        raise ValueError("The dataset's batches must hold one form of inputs and of labels.")
    return np.concatenate(arrays)
