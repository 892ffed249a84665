"""Texts as a model's input, and the network that gives their evidence."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._types import Array, ArrayLike, Tensor
from cen.explanations._evidence_parts import EvidenceParts
from cen.inputs import _backbones, _tokens
from cen.inputs._partitions import Strings, refuse_baseline
from cen.inputs._texts import Texts, as_strings
from cen.layers import ContextualPooling, DictionaryEncoder, RemovalConsistency
from cen.models import _data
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


class StringInput(Input):
    """Strings, pairs of them, or what `encode` made of those. A part is a word or a sentence."""

    is_small = True

    def __init__(self, tokenizer: Any, unit: str, window: int) -> None:
        if isinstance(tokenizer, dict):
            tokenizer = keras.saving.deserialize_keras_object(tokenizer)
        self.tokenizer, self.unit, self.window = _tokens.Tokenizer(tokenizer), unit, window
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

    def symbolic(self) -> dict[str, Any]:
        return {name: keras.Input((None, None), dtype="int32", name=name) for name in _tokens.KEYS}

    def assets(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.tokenizer}

    def _texts(self, rows: Array) -> Texts:
        if not isinstance(rows[0], str):
            raise ValueError("An explanation needs the texts themselves, and not their encoding.")
        if self.unit == "sentence":
            return Texts(rows, self.tokenizer.sentences)
        return Texts(rows, self.tokenizer.words, None)

    def explain(self, rows: Array, found: Iterable[Found], **fields: Any) -> EvidenceParts:
        """Adds the evidence of each word's tokens up."""
        texts, found = self._texts(rows), list(found)
        outputs = found[0].evidence.shape[-1]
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


class TextInput(StringInput):
    """Strings that a backbone reads, in windows."""

    def __init__(self, backbone: Any, tokenizer: Any, unit: str, is_frozen: bool) -> None:
        window = _tokens.WINDOWS[_checks.choice("unit", unit, _tokens.WINDOWS)]
        self.backbone, self.is_frozen = _backbones.as_layer(backbone), is_frozen
        super().__init__(tokenizer, unit, min(window, _backbones.token_limit(self.backbone)))

    def network(self, outputs: int) -> keras.layers.Layer:
        network = Evidence(self.backbone, outputs, self.is_frozen)
        if self.unit == "sentence":  # they are read alone, so they cannot interact
            return network
        return RemovalConsistency(network, _PENALTY, rate=None, share=1.0, words="word_ids")

    def learning_rate(self) -> float:
        if not self.backbone.trainable_weights:
            return _FROZEN_RATE
        # One step of Adam moves a wider layer's output further, and a tuned backbone would forget.
        return float(_RATE / max(1, _backbones.width(self.backbone) / _WIDTH) ** 0.5)
