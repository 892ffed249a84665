"""A classifier of texts that says what each word or sentence adds."""

from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._explain import batches
from cen._types import Array, Tensor
from cen.layers import ContextualPooling, DictionaryEncoder, RemovalConsistency
from cen.models import _backbones, _data, _tokens
from cen.models._classifier import Classifier

_WINDOWS = {"word": 256, "sentence": 48}  # tokens
_BATCH_SIZES = {"word": 32, "sentence": 8}
_PENALTY, _HIDDEN_UNITS = 20.0, 256
_RATE, _FROZEN_RATE, _WIDTH = 1e-4, 1e-3, 384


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
class TextClassifier(Classifier):
    """Classifies strings with a pretrained backbone, and explains itself in their own words.

    The logits are a bias plus each word's evidence. Training also deletes random words and makes
    the logits fall by just their evidence, so that the explanation is true as well as exact. A
    text of any length is read whole, window by window.

    `fit`, `evaluate` and `predict` take strings, or a dataset of them. The labels are class
    numbers, or another model's probabilities. It comes compiled with AdamW, whose rate rises and
    falls over each call of `fit`. Call `compile` to choose otherwise. A batch holds 32 texts by
    default, or 8 if the unit is the sentence.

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
        super().__init__(num_classes, train_backbone, class_names, **kwargs)
        self.unit = _checks.choice("unit", unit, _WINDOWS)
        self._batch_size = _BATCH_SIZES[unit]
        if isinstance(tokenizer, dict):
            tokenizer = keras.saving.deserialize_keras_object(tokenizer)
        self._pieces = _tokens.Pieces(tokenizer)
        self.tokenizer = self._pieces.tokenizer  # so that Keras saves a layer's vocabulary
        backbone = _backbones.as_layer(backbone)
        self._window = min(_WINDOWS[unit], _backbones.token_limit(backbone))
        self.network = self._network(backbone)
        self(_tokens.pack([[]], self._window))
        _backbones.set_trainable(backbone, self.train_backbone)
        # One step of Adam moves a wider layer's output further, and a tuned backbone would forget.
        slower = max(1, _backbones.width(backbone) / _WIDTH) ** 0.5
        self._rate = _RATE / slower if self.train_backbone else _FROZEN_RATE
        self._compile_default()

    def _network(self, backbone: Any) -> Any:
        network = Evidence(backbone, self.num_classes, not self.train_backbone)
        if self.unit == "sentence":  # they are read alone, so they cannot interact
            return network
        return RemovalConsistency(network, _PENALTY, rate=None, share=1.0, words="word_ids")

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
    def input(self) -> dict[str, Any]:
        """Symbolic inputs, in the form that `encode` gives."""
        names = _tokens.pack([[]], self._window)
        return {name: keras.Input((None, None), dtype="int32", name=name) for name in names}

    def encode(self, texts: Any) -> dict[str, Array]:
        """The arrays that the model and its `serving_model` take: each (rows, windows, steps).

        They are `token_ids`, `padding_mask` and `word_ids`. The last gives each token's word or
        sentence, counted from 1, and is 0 on padding and on special tokens.
        """
        return _tokens.pack(self._windows(self._read(texts)[0]), self._window)

    def _windows(self, strings: Array) -> list[list[_tokens.Window]]:
        return self._pieces.windows(list(strings), self.unit, self._window)

    def _read(self, x: Any, y: Any = None, weights: Any = None) -> tuple[Array, Any, Any]:
        if batches.is_stream(x):
            x, y, weights = _data.whole(x, lambda one: np.ravel(_data.objects(one)))
        return _data.strings(x), y, weights

    def _batches(self, rows: Array, size: int | None) -> _data.Batches:
        """Of texts of like length, since padding costs as much as words."""
        windows = self._windows(rows)
        return _data.Batches(
            lambda order: [order[one] for one in _tokens.alike([windows[i] for i in order], size)],
            lambda group: _tokens.pack([windows[i] for i in group], self._window),
        )

    def get_config(self) -> dict[str, Any]:
        is_layer = isinstance(self.tokenizer, keras.layers.Layer)
        save = keras.saving.serialize_keras_object
        return super().get_config() | {
            "backbone": _backbones.to_config(self.backbone),
            "tokenizer": save(self.tokenizer) if is_layer else self.tokenizer.to_str(),
            "unit": self.unit,
        }
