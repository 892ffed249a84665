"""Calls backbones of different makers in one way."""

import copy
from typing import Any

import keras
from keras import ops

from cen import _checks
from cen._types import Tensor

_INPUTS = {"input_ids": "token_ids", "attention_mask": "padding_mask"}  # Hugging Face's, as ours


def as_layer(backbone: Any) -> Any:
    """Takes a layer, a Hugging Face module, or what `to_config` made of either."""
    if isinstance(backbone, dict) and "model_type" not in backbone:
        layer = keras.saving.deserialize_keras_object(backbone)
        if not layer.built:  # Keras 3.16 puts that off, and our constructors call it at once
            layer.build_from_config(backbone.get("build_config"))
        return layer
    if isinstance(backbone, dict):
        package = _checks.optional_import("transformers", extra="torch")
        backbone = package.AutoModel.from_config(package.AutoConfig.for_model(**backbone))
    if isinstance(backbone, keras.layers.Layer):
        return backbone
    if not hasattr(backbone, "base_model") or keras.backend.backend() != "torch":
        raise TypeError(
            "`backbone` must be a Keras model or layer, or with `KERAS_BACKEND=torch` a Hugging "
            "Face module. A preset's name goes to `from_preset`, `Text` or `Image`. "
            f"Received a {type(backbone).__name__}"
        )
    config = backbone.config
    if getattr(config, "is_encoder_decoder", False) or getattr(config, "mask_ratio", 0):
        raise ValueError(
            f"A {type(backbone).__name__} cannot be a backbone: it must be an encoder alone, which "
            "gives features for every token or patch, in order. Use one such as BERT or ViT."
        )
    return keras.layers.TorchModuleWrapper(
        copy.deepcopy(backbone.base_model)
    )  # training changes it


def to_config(backbone: keras.Layer) -> Any:
    """A backbone's config. A module is stored as its settings, since Keras would pickle it."""
    if isinstance(backbone, keras.layers.TorchModuleWrapper):
        return backbone.module.config.to_dict()
    return keras.saving.serialize_keras_object(backbone)


def token_limit(backbone: keras.Layer) -> int:
    if isinstance(backbone, keras.layers.TorchModuleWrapper):  # RoBERTa's first two are unused
        return int(getattr(backbone.module.config, "max_position_embeddings", 512)) - 2
    return int(getattr(backbone, "max_sequence_length", 512))


def width(backbone: keras.Layer) -> int:
    """A transformer's features for each token, or 1 for a backbone that does not say."""
    if isinstance(backbone, keras.layers.TorchModuleWrapper):
        return int(getattr(backbone.module.config, "hidden_size", 1))
    return int(getattr(backbone, "hidden_dim", 1))


def set_trainable(backbone: keras.Layer, is_trainable: bool) -> None:
    """Sets what trains: never the unused pooler, nor the word table, as most words are unseen."""
    backbone.trainable = is_trainable
    if isinstance(backbone, keras.layers.TorchModuleWrapper):
        module = backbone.module
        reads_words = module.main_input_name == "input_ids"
        idle = [reads_words and module.get_input_embeddings(), getattr(module, "pooler", None)]
        fixed = {id(weight) for one in filter(None, idle) for weight in one.parameters()}
        for weight in backbone.weights:
            weight.trainable = is_trainable and id(weight.value) not in fixed
    for name in ("token_embedding", "pooled_dense"):
        if getattr(backbone, name, None) is not None:
            getattr(backbone, name).trainable = False


def restore_trainable(backbone: keras.Layer, flags: list[bool]) -> None:
    backbone.trainable = any(flags)
    for weight, flag in zip(backbone.weights, flags, strict=True):
        weight.trainable = flag


class TokenFeatures(keras.layers.Layer):
    """Turns (rows, windows, steps) tokens into (rows, windows * steps, features).

    Dropout stays off: the removal penalty would take its noise for words that interact.
    """

    def __init__(self, backbone: keras.Layer) -> None:
        super().__init__(name="token_features")
        self.backbone = backbone

    def build(self, shapes: Any) -> None:
        """Does nothing, since the first call builds the backbone."""

    def call(self, inputs: dict[str, Tensor]) -> Tensor:
        rows, windows, steps = ops.shape(inputs["token_ids"])
        flat = {name: ops.reshape(inputs[name], (-1, steps)) for name in _INPUTS.values()}
        flat |= {theirs: flat[ours] for theirs, ours in _INPUTS.items()}
        segments = inputs.get("segment_ids", 0 * inputs["token_ids"])
        flat["segment_ids"] = flat["token_type_ids"] = ops.reshape(segments, (-1, steps))
        if isinstance(self.backbone, keras.layers.TorchModuleWrapper):
            has_segments = getattr(self.backbone.module.config, "type_vocab_size", 0) > 1
            names = [*_INPUTS, "token_type_ids"] if has_segments else _INPUTS
            found = self.backbone(**{name: flat[name] for name in names}, training=False)
        elif isinstance(wanted := getattr(self.backbone, "input", None), dict):
            found = self.backbone({name: flat[name] for name in wanted}, training=False)
        else:
            found = self.backbone(flat["token_ids"], training=False)
        if isinstance(found, dict):
            found = found["sequence_output" if "sequence_output" in found else "last_hidden_state"]
        if len(found.shape) != 3:
            raise ValueError(
                "`backbone` must give features for each token, (rows, steps, features), so leave "
                f"out its pooling and its head. Received shape {tuple(found.shape)}"
            )
        return ops.reshape(found, (rows, windows * steps, found.shape[-1]))
