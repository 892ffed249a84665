"""What the classifiers of texts and of images share: their training, and Keras's own methods."""

import random
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from cen import _checks
from cen._types import Array, Tensor
from cen.models import _data

_WARM_UP = 0.1
_DEFAULT_OPTIMIZER = "default_adamw"


class Classifier(keras.Model):
    """Takes the user's own input, where Keras's methods would want arrays of one shape."""

    _rate: float  # the default optimiser's peak
    network: Any
    _batch_size: int  # in training, by default

    def __init__(self, num_classes: int, train_backbone: bool, class_names: Any, **kwargs: Any):
        super().__init__(**kwargs)
        self.num_classes = _checks.integer("num_classes", num_classes, minimum=2)
        self.train_backbone = bool(train_backbone)
        self.class_names = None
        if class_names is not None:
            self.class_names = _checks.names("class_names", class_names, num_classes, "classes")

    def _read(self, x: Any, y: Any = None, weights: Any = None) -> tuple[Any, Any, Any]:
        """The checked rows, their labels and their weights. A dataset brings its own."""
        raise NotImplementedError

    def _batches(self, rows: Any, size: int | None) -> _data.Batches:
        raise NotImplementedError

    @property
    def backbone(self) -> Any:
        """The layer that gives the features of each token or patch."""
        return getattr(self.network, "model", self.network).features.backbone

    def build(self, shapes: Any) -> None:
        """The constructor's first call builds the layers."""

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        return self.network(inputs, training=training)

    def compile(self, optimizer: Any = "adamw", loss: Any = None, **kwargs: Any) -> None:
        """By default, the loss is cross-entropy and the metric is accuracy."""
        # The pass that explains is traced once and kept, for as long as Keras keeps `predict`'s.
        self._readout: Any = None
        kwargs.setdefault("metrics", [_data.accuracy])
        super().compile(optimizer, _data.cross_entropy if loss is None else loss, **kwargs)

    def _compile_default(self, steps: int | None = None) -> None:
        """Over so many steps, the rate rises and then falls."""
        rate: Any = self._rate
        if steps is not None:
            rising = round(_WARM_UP * steps)
            rate = keras.optimizers.schedules.CosineDecay(
                rate / 10, steps - rising + 1, warmup_target=rate, warmup_steps=max(rising, 1)
            )
        options = {"weight_decay": 0.01, "global_clipnorm": 1.0, "name": _DEFAULT_OPTIMIZER}
        self.compile(keras.optimizers.AdamW(rate, **options))

    @property
    def _is_default(self) -> bool:
        return getattr(self.optimizer, "name", _DEFAULT_OPTIMIZER) == _DEFAULT_OPTIMIZER

    def get_compile_config(self) -> Any:
        return None if self._is_default else super().get_compile_config()

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    def _encoded(self, x: Any, has_labels: bool) -> Any:
        """A dataset that is passed on batch by batch, in the model's own form. All else stays."""
        return x

    def _labelled(self, x: Any, y: Any = None, weights: Any = None) -> tuple[Any, Any, Any]:
        x = self._encoded(x, True)
        return (x, None, None) if _data.is_encoded(x) else self._read(x, y, weights)

    def _targets(self, y: Any, weights: Any, count: int) -> list[Array]:
        labels = _data.check_labels(_data.numbered(y, self.class_names), count, self.num_classes)
        return [labels] if weights is None else [labels, _data.check_weights(weights, count)]

    def _dataset(self, data: tuple[Any, ...], batch_size: Any, shuffle: bool) -> Any:
        rows, y, weights = data
        if _data.is_encoded(rows):
            return rows
        given = self._targets(y, weights, len(rows))
        size = _checks.integer("batch_size", batch_size or self._batch_size)
        # Seeded from Python's generator, so that `keras.utils.set_random_seed` fixes the order.
        batches, rng = self._batches(rows, size), np.random.default_rng(random.getrandbits(32))

        def epoch() -> Iterator[tuple[Any, ...]]:
            groups = batches.groups(rng.permutation(len(rows)) if shuffle else np.arange(len(rows)))
            if shuffle:
                rng.shuffle(groups)
            return ((batches.inputs(group), *(one[group] for one in given)) for group in groups)

        return _data.dataset(epoch, -(-len(rows) // size))

    def fit(
        self, x: Any = None, y: Any = None, batch_size: Any = None, epochs: int = 1, **kwargs: Any
    ) -> Any:
        """As Keras's. `y` holds class numbers, `class_names`, or another model's probabilities."""
        if _data.is_encoded(x):
            return super().fit(x, y, batch_size, epochs, **kwargs)
        data = self._labelled(x, y, kwargs.pop("sample_weight", None))
        held, share = kwargs.get("validation_data"), kwargs.pop("validation_split", 0)
        if held is not None:
            held = self._labelled(*held) if isinstance(held, tuple | list) else self._labelled(held)
        elif share:
            data, held = _data.split(data, share)
        if held is not None:
            kwargs["validation_data"] = self._dataset(held, batch_size, shuffle=False)
        x = self._dataset(data, batch_size, kwargs.pop("shuffle", True))
        if not self._is_default:
            return super().fit(x, epochs=epochs, shuffle=False, **kwargs)
        self._compile_default(len(x) * max(1, epochs - kwargs.get("initial_epoch", 0)))
        try:
            return super().fit(x, epochs=epochs, shuffle=False, **kwargs)
        finally:  # the spent optimiser would triple the model's size, in memory and on disk
            self._compile_default()

    def evaluate(self, x: Any = None, y: Any = None, batch_size: Any = None, **kwargs: Any) -> Any:
        if _data.is_encoded(x):
            return super().evaluate(x, y, batch_size, **kwargs)
        data = self._labelled(x, y, kwargs.pop("sample_weight", None))
        is_idle = self._is_default and not self.optimizer.built
        result = super().evaluate(self._dataset(data, batch_size, shuffle=False), **kwargs)
        if is_idle and self.optimizer.built:  # Keras has built it, and it would be saved
            self._compile_default()
        return result

    def predict(self, x: Any, batch_size: Any = None, **kwargs: Any) -> Array:
        """Returns (rows, classes) logits."""
        if _data.is_encoded(x := self._encoded(x, False)):
            return super().predict(x, batch_size, **kwargs)
        rows = self._read(x)[0]
        batches = self._batches(rows, _checks.optional_integer("batch_size", batch_size))
        groups = batches.groups(np.arange(len(rows)))
        dataset = _data.dataset(lambda: map(batches.inputs, groups), len(groups))
        return super().predict(dataset, **kwargs)[np.argsort(np.concatenate(groups))]

    def predict_on_batch(self, x: Any) -> Array:
        return super().predict_on_batch(x if _data.is_encoded(x) else self.encode(x))

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "num_classes": self.num_classes,
            "train_backbone": self.train_backbone,
            "class_names": self.class_names and list(self.class_names),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**config)
