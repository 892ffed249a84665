"""A classifier of texts that says what each word or sentence adds."""

import random
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._types import Array, Tensor
from cen.layers import ContextualPooling, DictionaryEncoder, RemovalConsistency
from cen.models import _backbones, _data, _tokens

_WINDOWS = {"word": 256, "sentence": 48}  # tokens
_BATCH_SIZES = {"word": 32, "sentence": 8}
_PENALTY, _HIDDEN_UNITS, _WARM_UP = 1.0, 256, 0.1
_DEFAULT_OPTIMIZER = "default_adamw"
_RATES = {True: 1e-4, False: 1e-3}  # by whether the backbone trains


class Evidence(keras.Model):
    """Each token's features give it a score for each class, and the scores add up to the logits."""

    def __init__(self, backbone: Any, num_classes: int, is_frozen: bool) -> None:
        super().__init__(name="evidence")
        self.features = _backbones.TokenFeatures(backbone)
        # A frozen backbone cannot learn to be additive, so the head must have room to.
        self.hidden = keras.layers.Dense(_HIDDEN_UNITS, "gelu") if is_frozen else None
        self.head = ContextualPooling(
            num_classes, pooling="sum", encoder=DictionaryEncoder(1), name="explained"
        )

    def build(self, shapes: Any) -> None:
        """The first call builds the layers."""

    def call(self, inputs: dict[str, Tensor]) -> Tensor:
        features = self.features(inputs)
        features = features if self.hidden is None else self.hidden(features)
        is_word = ops.reshape(inputs["word_ids"] > 0, ops.shape(features)[:2])
        return self.head(features, mask=is_word)


@keras.saving.register_keras_serializable(package="cen")
class TextClassifier(keras.Model):
    """Classifies strings with a pretrained backbone, and explains itself in their own words.

    The logits are a bias plus each word's evidence. Training also deletes random words and makes
    the logits fall by just their evidence, so that the explanation is true as well as exact. A
    text of any length is read whole, window by window.

    `fit`, `evaluate` and `predict` take strings, or a dataset of them. The labels are class
    numbers, or another model's probabilities. It comes compiled with AdamW, whose rate rises and
    falls over each call of `fit`. Call `compile` to choose otherwise.

    Args:
        backbone: Gives features for each token: a KerasHub backbone, any Keras model or layer of
            token ids, or on the PyTorch back end a Hugging Face module.
        tokenizer: The backbone's own, from KerasHub, `tokenizers` or `transformers`.
        num_classes: Two or more.
        unit: `"word"`, or `"sentence"` for long documents. Each sentence is then read alone.
        train_backbone: Whether the backbone is fine-tuned. Its table of words never is.
        class_names: One for each class, for the explanations.

    Example:
        ```python
        preset = "hf://sentence-transformers/all-MiniLM-L6-v2"
        model = cen.models.TextClassifier.from_preset(preset, 2)
        model.fit(texts, labels, epochs=2)
        cen.analysis.highlight(cen.explain(model, ["Not the mess I feared."])[0])
        ```
    """

    def __init__(
        self,
        backbone: Any,
        tokenizer: Any,
        num_classes: int,
        *,
        unit: str = "word",
        train_backbone: bool = True,
        class_names: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes = _checks.integer("num_classes", num_classes, minimum=2)
        self.unit, self.train_backbone = (
            _checks.choice("unit", unit, _WINDOWS),
            bool(train_backbone),
        )
        self.class_names = None
        if class_names is not None:
            self.class_names = _checks.names("class_names", class_names, num_classes, "classes")
        if isinstance(tokenizer, dict):
            tokenizer = keras.saving.deserialize_keras_object(tokenizer)
        self._pieces = _tokens.Pieces(tokenizer)
        self.tokenizer = self._pieces.tokenizer  # so that Keras saves a layer's vocabulary
        backbone = _backbones.as_layer(backbone)
        self._window = min(_WINDOWS[unit], _backbones.token_limit(backbone))
        self.network = self._network(backbone)
        self(_tokens.pack([[]], self._window))
        _backbones.set_trainable(backbone, self.train_backbone)
        self._compile_default(_RATES[self.train_backbone])

    def _network(self, backbone: Any) -> Any:
        network = Evidence(backbone, self.num_classes, not self.train_backbone)
        if self.unit == "sentence":  # they are read alone, so they cannot interact
            return network
        return RemovalConsistency(network, _PENALTY, rate=None, share=0.5, words="word_ids")

    @classmethod
    def from_preset(cls, preset: Any, num_classes: int, **kwargs: Any) -> "TextClassifier":
        """Loads the backbone and its tokeniser with KerasHub. Needs the `hub` extra.

        Args:
            preset: `"hf://owner/name"`, the name of a KerasHub preset, or a folder.
            num_classes: As in the constructor, like `**kwargs`.
        """
        hub = _backbones.keras_hub()
        tokenizer = _backbones.from_preset(hub.tokenizers.Tokenizer, preset)
        if getattr(tokenizer, "lowercase", False):  # uncased BERTs were trained without accents
            tokenizer = _backbones.from_preset(hub.tokenizers.Tokenizer, preset, strip_accents=True)
        backbone = _backbones.from_preset(hub.models.Backbone, preset)
        return cls(backbone, tokenizer, num_classes, **kwargs)

    @property
    def backbone(self) -> Any:
        """The layer that gives the tokens' features."""
        return getattr(self.network, "model", self.network).features.backbone

    @property
    def input(self) -> dict[str, Any]:
        """Symbolic inputs, in the form that `encode` gives."""
        names = _tokens.pack([[]], self._window)
        return {name: keras.Input((None, None), dtype="int32", name=name) for name in names}

    def encode(self, texts: Any) -> dict[str, Array]:
        """The arrays that the model and its `serving_model` take: each (rows, windows, steps).

        They are `token_ids`, `padding_mask` and `word_ids`. The last gives each token's word or
        sentence, counted from 1, and is 0 on padding and on special tokens.
        """
        return _tokens.pack(self._windows(_data.read(texts)[0]), self._window)

    def _windows(self, strings: Array) -> list[list[_tokens.Window]]:
        return self._pieces.windows(list(strings), self.unit, self._window)

    def build(self, shapes: Any) -> None:
        """The constructor's first call builds the layers."""

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        return self.network(inputs, training=training)

    # Keras's own methods, for strings.

    def compile(self, optimizer: Any = "adamw", loss: Any = None, **kwargs: Any) -> None:
        """By default, the loss is cross-entropy and the metric is accuracy."""
        # The pass that explains is traced once and kept, for as long as Keras keeps `predict`'s.
        self._readout: Any = None
        kwargs.setdefault("metrics", [_data.accuracy])
        super().compile(optimizer, _data.cross_entropy if loss is None else loss, **kwargs)

    def _compile_default(self, rate: Any) -> None:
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

    def _dataset(self, x: Any, y: Any, weights: Any, batch_size: Any, shuffle: bool) -> Any:
        """Batches of texts of like length, since padding costs as much as words."""
        strings, y, weights = _data.read(x, y, weights)
        # Seeded from Python's generator, so that `keras.utils.set_random_seed` fixes the order.
        rows, rng = self._windows(strings), np.random.default_rng(random.getrandbits(32))
        given = [_data.check_labels(y, len(rows), self.num_classes)]
        if weights is not None:
            given.append(np.asarray(weights, "float32").reshape(len(rows)))
        size = _checks.integer("batch_size", batch_size or _BATCH_SIZES[self.unit])

        def epoch() -> Any:
            order = rng.permutation(len(rows)) if shuffle else np.arange(len(rows))
            groups = [order[one] for one in _tokens.alike([rows[i] for i in order], size)]
            if shuffle:
                rng.shuffle(groups)
            for group in groups:
                inputs = _tokens.pack([rows[i] for i in group], self._window)
                yield inputs, *(one[group] for one in given)

        return _backend.dataset(epoch, -(-len(rows) // size))

    def fit(
        self, x: Any = None, y: Any = None, batch_size: Any = None, epochs: int = 1, **kwargs: Any
    ) -> Any:
        """As Keras's. A batch holds 32 texts by default, or 8 if the unit is the sentence."""
        if is_text := not _data.is_encoded(x):
            data = _data.read(x, y, kwargs.pop("sample_weight", None))
            held = kwargs.get("validation_data")
            if held is None and (share := kwargs.pop("validation_split", 0)):
                data, held = _data.split(data, share)
            if held is not None:
                held = _data.read(*held) if isinstance(held, tuple | list) else _data.read(held)
                kwargs["validation_data"] = self._dataset(*held, batch_size, shuffle=False)
            x, y = self._dataset(*data, batch_size, kwargs.get("shuffle", True)), None
            batch_size, kwargs["shuffle"] = None, False
        if not (is_text and self._is_default):
            return super().fit(x, y, batch_size, epochs, **kwargs)
        steps = len(x) * max(1, epochs - kwargs.get("initial_epoch", 0))
        self._compile_default(_rise_and_fall(_RATES[self.train_backbone], steps))
        try:
            return super().fit(x, y, batch_size, epochs, **kwargs)
        finally:  # the spent optimiser would triple the model's size, in memory and on disk
            self._compile_default(_RATES[self.train_backbone])

    def evaluate(self, x: Any = None, y: Any = None, batch_size: Any = None, **kwargs: Any) -> Any:
        if _data.is_encoded(x):
            return super().evaluate(x, y, batch_size, **kwargs)
        weights = kwargs.pop("sample_weight", None)
        return super().evaluate(self._dataset(x, y, weights, batch_size, shuffle=False), **kwargs)

    def predict(self, x: Any, batch_size: Any = None, **kwargs: Any) -> Array:
        """Returns (rows, classes) logits."""
        if _data.is_encoded(x):
            return super().predict(x, batch_size, **kwargs)
        rows = self._windows(_data.read(x)[0])
        groups = list(_tokens.alike(rows, _checks.optional_integer("batch_size", batch_size)))

        def each() -> Any:
            return (_tokens.pack([rows[i] for i in group], self._window) for group in groups)

        logits = super().predict(_backend.dataset(each, len(groups)), **kwargs)
        return logits[np.argsort(np.concatenate(groups))]

    def predict_on_batch(self, x: Any) -> Array:
        return super().predict_on_batch(x if _data.is_encoded(x) else self.encode(x))

    def get_config(self) -> dict[str, Any]:
        is_layer = isinstance(self.tokenizer, keras.layers.Layer)
        save = keras.saving.serialize_keras_object
        return {
            "name": self.name,
            "backbone": _backbones.to_config(self.backbone),
            "tokenizer": save(self.tokenizer) if is_layer else self.tokenizer.to_str(),
            "num_classes": self.num_classes,
            "unit": self.unit,
            "train_backbone": self.train_backbone,
            "class_names": self.class_names and list(self.class_names),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TextClassifier":
        return cls(**config)


def _rise_and_fall(rate: float, steps: int) -> Any:
    rising = round(_WARM_UP * steps)
    return keras.optimizers.schedules.CosineDecay(
        rate / 10, steps - rising + 1, warmup_target=rate, warmup_steps=max(rising, 1)
    )
