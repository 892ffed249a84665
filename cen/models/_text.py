"""A classifier of texts that says what each word or sentence adds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import keras

from cen._types import Array
from cen.inputs import _presets
from cen.models._classifier import Classifier
from cen.models._existing import loading
from cen.models._existing.model import ExistingClassifier
from cen.models._text_input import TextInput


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

    @staticmethod
    def from_model(
        classifier: Any,
        tokenizer: Any = None,
        *,
        class_names: Sequence[str] | None = None,
        activation: str | None = None,
    ) -> ExistingClassifier:
        """Explains a classifier that you already have, which stays as it is.

        The result predicts that classifier's logits. Its `fit` takes texts without labels, and
        trains a small head to say what deleting each word does. The classifier is not additive, so
        this evidence approximates deletion: `sets_r` says how well.

        Args:
            classifier: A Hugging Face module or pipeline, which needs `KERAS_BACKEND=torch`; a
                KerasHub classifier; or the name or folder of either.
            tokenizer: By default, the classifier's own.
            class_names: By default, those in a Hugging Face classifier's config.
            activation: What turns the logits into a prediction: `"softmax"`, `"sigmoid"` or
                `"linear"`. By default, what its last layer, its config or its loss says; or else a
                softmax, and none for a single output.

        Example:
            ```python
            name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
            model = cen.models.TextClassifier.from_model(name)
            model.fit(texts)
            cen.analysis.highlight(cen.explain(model, ["Not the mess I feared."])[0])
            ```
        """
        return ExistingClassifier.of(loading.TEXT, classifier, activation, class_names, tokenizer)

    @property
    def input(self) -> dict[str, Any]:
        """Symbolic inputs, in the form that `encode` gives."""
        return self._input.symbolic()

    def encode(self, texts: Any) -> dict[str, Array]:
        """The arrays that the model and its `serving_model` take: each (rows, windows, steps).

        They are `token_ids`, `padding_mask`, `segment_ids` and `word_ids`. The last gives each
        token's word or sentence, counted from 1, and is 0 on padding and on special tokens.
        """
        return super().encode(texts)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "tokenizer": self._input.tokenizer.to_config(),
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
