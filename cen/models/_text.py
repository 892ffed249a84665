"""A classifier of texts that says what each word or sentence adds."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._types import Array, ArrayLike, Tensor
from cen.explanations._evidence_parts import EvidenceParts
from cen.inputs import _backbones, _presets, _tokens
from cen.inputs._partitions import Strings, refuse_baseline
from cen.inputs._texts import Texts, as_strings
from cen.layers import ContextualPooling, DictionaryEncoder, RemovalConsistency
from cen.models import _data
from cen.models._classifier import Classifier
from cen.models._input import Batches, Found, Input

_BATCH_SIZES = {"word": 32, "sentence": 8}
_PENALTY, _HIDDEN_UNITS = 20.0, 256
_RATE, _FROZEN_RATE, _WIDTH = 1e-4, 1e-3, 384


class Evidence(keras.Model):
    """Scores each token for each class, from its features. The scores add up to the logits."""

    def __init__(self, backbone: keras.Layer, num_classes: int, is_frozen: bool) -> None:
        super().__init__(name="evidence")
        self.features = _backbones.TokenFeatures(backbone)
        # A frozen backbone cannot learn to be additive, so the head must have room to.
        self.hidden = keras.layers.Dense(_HIDDEN_UNITS, "gelu") if is_frozen else None
        self.head = ContextualPooling(
            num_classes, pooling="sum", encoder=DictionaryEncoder(1), name="explained"
        )

    def build(self, shapes: Any) -> None:
        """Does nothing, since the first call builds the layers."""

    def call(self, inputs: dict[str, Tensor]) -> Tensor:
        features = self.features(inputs)
        features = features if self.hidden is None else self.hidden(features)
        is_word = ops.reshape(inputs["word_ids"] > 0, ops.shape(features)[:2])
        return self.head(features, mask=is_word)


class TextInput(Input):
    """Strings, pairs of them, or what `encode` made of those. A part is a word or a sentence."""

    is_small = True

    def __init__(self, backbone: Any, tokenizer: Any, unit: str, is_frozen: bool) -> None:
        self.unit, self.is_frozen = _checks.choice("unit", unit, _tokens.WINDOWS), is_frozen
        if isinstance(tokenizer, dict):
            tokenizer = keras.saving.deserialize_keras_object(tokenizer)
        self.tokenizer, self.backbone = _tokens.Tokenizer(tokenizer), _backbones.as_layer(backbone)
        self.window = min(_tokens.WINDOWS[unit], _backbones.token_limit(self.backbone))
        self.batch_size = _BATCH_SIZES[unit]

    def read(self, x: Any) -> Array:
        if isinstance(x, Mapping):
            return _tokens.unpack(x)
        values = _data.objects(x)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,), (2,)) or not len(values):
            raise ValueError(
                'Pass a list of one or more texts, such as `["A fine film."]`, or of pairs. '
                f"Received a {type(x).__name__} of shape {values.shape}"
            )
        rows = as_strings(values).reshape(len(values), -1)
        if bad := [i for i, row in enumerate(rows) if not all(isinstance(s, str) for s in row)]:
            raise ValueError(
                f"The texts at positions {_checks.listing(bad)} are missing, or are no strings. "
                'Drop those rows, or fill them with "".'
            )
        if rows.shape[1] == 1:
            return rows[:, 0]
        return np.array([self.tokenizer.join(*pair) for pair in rows], object)

    def windows(self, rows: Array) -> list[list[_tokens.Window]]:
        if isinstance(rows[0], str):
            return self.tokenizer.windows(list(rows), self.unit, self.window)
        return list(rows)

    def encode(self, rows: Array) -> dict[str, Array]:
        return _tokens.pack(self.windows(rows), self.window)

    def batches(self, rows: Array, size: int | None) -> Batches:
        """Batches of texts of like length, since padding costs as much as words."""
        windows = self.windows(rows)
        return Batches(
            lambda order: [order[one] for one in _tokens.alike([windows[i] for i in order], size)],
            lambda group: _tokens.pack([windows[i] for i in group], self.window),
        )

    def example(self) -> dict[str, Array]:
        return _tokens.pack([[]], self.window)

    def network(self, outputs: int) -> keras.layers.Layer:
        network = Evidence(self.backbone, outputs, self.is_frozen)
        if self.unit == "sentence":  # they are read alone, so they cannot interact
            return network
        return RemovalConsistency(network, _PENALTY, rate=None, share=1.0, words="word_ids")

    def assets(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.tokenizer}

    def learning_rate(self) -> float:
        if not self.backbone.trainable_weights:
            return _FROZEN_RATE
        # One step of Adam moves a wider layer's output further, and a tuned backbone would forget.
        return float(_RATE / max(1, _backbones.width(self.backbone) / _WIDTH) ** 0.5)

    def _texts(self, rows: Array) -> Texts:
        if not isinstance(rows[0], str):
            raise ValueError("An explanation needs the texts themselves, and not their encoding.")
        if self.unit == "sentence":
            return Texts(rows, self.tokenizer.sentences)
        return Texts(rows, self.tokenizer.words, None)

    def explain(self, rows: Array, found: Iterable[Found], **fields: Any) -> EvidenceParts:
        """Adds the evidence of each word's tokens up."""
        texts, outputs = self._texts(rows), fields["row_bias"].shape[1]
        total = np.zeros((len(rows), 1 + max(1, *map(len, texts.words)), outputs), "float32")
        for group, inputs, evidence in found:
            np.add.at(total, (group[:, None], inputs["word_ids"].reshape(len(group), -1)), evidence)
        return EvidenceParts.of_texts(texts, total[:, 1:], noun=self.unit, **fields)

    def partition(self, rows: Array, baseline: ArrayLike | None, grid: int) -> Strings:
        refuse_baseline(baseline)
        return Strings(0, self._texts(rows[:1]), self.unit)

    def tokens(self, rows: Array) -> tuple[Array, Array]:
        encoded = self.encode(rows)
        return encoded["token_ids"].ravel(), encoded["word_ids"].ravel() - 1


@keras.saving.register_keras_serializable(package="cen")
class TextClassifier(Classifier):
    """Classifies strings with a pretrained backbone, and explains itself in their own words.

    The logits are a bias plus each word's evidence. Training also deletes random words and makes
    the logits fall by just their evidence, so that the explanation is true as well as exact. A
    text of any length is read whole, window by window.

    `fit`, `evaluate` and `predict` take strings, pairs of them, or a dataset. The labels are class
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

    _input: TextInput
    _input_kind = TextInput

    def __init__(
        self,
        backbone: Any,
        tokenizer: Any,
        num_classes: int,
        *,
        unit: str = "word",
        train_backbone: bool = True,
        class_names: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        preprocessor = self._input_kind(backbone, tokenizer, unit, not train_backbone)
        super().__init__(preprocessor, num_classes, class_names, train_backbone, **kwargs)
        self.unit = unit

    @classmethod
    def from_preset(cls, preset: str | Path, num_classes: int, **kwargs: Any) -> "TextClassifier":
        """Loads the backbone and its tokeniser with KerasHub. Needs the `hub` extra.

        Args:
            preset: `"hf://owner/name"`, the name of a KerasHub preset, or a folder.
            num_classes: As in the constructor, like `**kwargs`.
        """
        backbone = _presets.load(_presets.keras_hub().models.Backbone, preset)
        tokenizer = _presets.tokenizer(preset)
        return cls(backbone, tokenizer, num_classes, **kwargs)

    @property
    def input(self) -> dict[str, Any]:
        """Symbolic inputs, in the form that `encode` gives."""
        return {name: keras.Input((None, None), dtype="int32", name=name) for name in _tokens.KEYS}

    def encode(self, texts: Any) -> dict[str, Array]:
        """The arrays that the model and its `serving_model` take: each (rows, windows, steps).

        They are `token_ids`, `padding_mask`, `segment_ids` and `word_ids`. The last gives each
        token's word or sentence, counted from 1, and is 0 on padding and on special tokens.
        """
        return super().encode(texts)

    def get_config(self) -> dict[str, Any]:
        is_layer = isinstance(self.tokenizer, keras.layers.Layer)
        save = keras.saving.serialize_keras_object
        return super().get_config() | {
            "tokenizer": save(self.tokenizer) if is_layer else self.tokenizer.to_str(),
            "unit": self.unit,
            "is_by_word": self._input.tokenizer.is_by_word,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Rebuilds a stored model. One that does not say was trained on words cut one by one."""
        is_by_word = (config := dict(config)).pop("is_by_word", True)
        model = super().from_config(config)
        model._input.tokenizer.is_by_word = is_by_word
        return model
