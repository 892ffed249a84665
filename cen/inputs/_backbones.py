"""Calls backbones of different makers in one way."""

import copy
from typing import Any

import keras
from keras import ops

from cen import _backend, _checks
from cen._types import Array, Tensor

_INPUTS = {  # Hugging Face's, as ours
    "input_ids": "token_ids",
    "attention_mask": "padding_mask",
    "token_type_ids": "segment_ids",
}


def as_layer(backbone: Any) -> Any:
    """Our own copy of a layer or a Hugging Face module, or of what `to_config` made of either."""
    if isinstance(backbone, dict):
        return from_config(backbone)
    if isinstance(backbone, keras.layers.Layer):
        return copy_of(backbone)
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
    return keras.layers.TorchModuleWrapper(copy.deepcopy(backbone.base_model))


def require_torch() -> None:
    if keras.backend.backend() != "torch":
        raise ValueError(
            "A Hugging Face module runs in PyTorch, and so must Keras. Restart Python, and set "
            '`os.environ["KERAS_BACKEND"] = "torch"` before you import `keras` or `cen`.'
        )


def own_classes(layer: keras.Layer) -> dict[str, type]:
    """The classes in it that Keras could not find by name."""
    kinds = {type(one) for one in _backend.all_layers(layer)}
    return {one.__name__: one for one in kinds if not one.__module__.startswith("keras")}


def copy_of(layer: keras.Layer) -> keras.Layer:
    """A layer that later training of the user's cannot change, nor ours change theirs."""
    try:
        with keras.saving.custom_object_scope(own_classes(layer)):
            made = _cloned(layer)
        set_weights(made, layer.get_weights())
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"Your {type(layer).__name__} is copied, so that it stays as it is, and Keras cannot "
            "rebuild it. Give its own classes `get_config` and `build`, as `model.save` needs. "
            f"The cause: {error}"
        ) from error
    for name in {"max_sequence_length", "hidden_dim", "patch_size"} & (
        vars(layer).keys() - vars(made).keys()
    ):
        setattr(made, name, getattr(layer, name))
    return made


def _cloned(layer: keras.Layer) -> keras.Layer:
    if isinstance(layer, keras.layers.Lambda):
        return _backend.copy_of_lambda(layer)
    if isinstance(layer, keras.layers.TorchModuleWrapper):
        return keras.layers.TorchModuleWrapper(copy.deepcopy(layer.module))
    if type(layer).__name__ in ("Functional", "Sequential"):
        return keras.models.clone_model(layer, clone_function=_cloned)
    made = layer.from_config(layer.get_config())
    if getattr(layer, "weights", None) and not made.built:  # an operation has none
        made.build_from_config(layer.get_build_config() or {})
    return made


def set_weights(layer: keras.Layer, weights: list[Array]) -> None:
    """Sets them, and the constants that `Normalization` makes of its own."""
    if weights:
        layer.set_weights(weights)
    for one in _backend.all_layers(layer):
        if isinstance(one, keras.layers.Normalization):
            one.finalize_state()


def to_config(backbone: keras.Layer) -> Any:
    """A backbone's config. A module is stored as its settings, since Keras would pickle it."""
    if isinstance(backbone, keras.layers.TorchModuleWrapper):
        return backbone.module.config.to_dict()
    return keras.saving.serialize_keras_object(backbone)


def from_config(config: dict[str, Any], kind: str = "AutoModel", **options: Any) -> keras.Layer:
    """Undoes `to_config`. `kind` names the class of `transformers` that makes a module."""
    if "model_type" in config:
        require_torch()
        package = _checks.optional_import("transformers", extra="torch")
        module = getattr(package, kind).from_config(package.AutoConfig.for_model(**config))
        return keras.layers.TorchModuleWrapper(module)
    layer = keras.saving.deserialize_keras_object(config, **options)
    if not layer.built:  # Keras 3.16 puts that off, and our constructors call it at once
        layer.build_from_config(config.get("build_config"))
    return layer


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


def named_tokens(model: keras.Layer, inputs: dict[str, Tensor]) -> Any:
    """From (rows, windows, steps) tokens, what this model takes: a line for each window."""
    inputs = {"segment_ids": 0 * inputs["token_ids"]} | inputs
    flat = {name: ops.reshape(one, (-1, ops.shape(one)[2])) for name, one in inputs.items()}
    flat |= {theirs: flat[ours] for theirs, ours in _INPUTS.items()}
    if isinstance(model, keras.layers.TorchModuleWrapper):
        has_segments = getattr(model.module.config, "type_vocab_size", 0) > 1
        return {name: flat[name] for name in _INPUTS if has_segments or name != "token_type_ids"}
    wanted = getattr(model, "input", None)
    return {name: flat[name] for name in wanted} if isinstance(wanted, dict) else flat["token_ids"]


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
        given = named_tokens(self.backbone, inputs)
        if isinstance(self.backbone, keras.layers.TorchModuleWrapper):
            found = self.backbone(**given, training=False)
        else:
            found = self.backbone(given, training=False)
        if isinstance(found, dict):
            found = found["sequence_output" if "sequence_output" in found else "last_hidden_state"]
        if len(found.shape) != 3:
            raise ValueError(
                "`backbone` must give features for each token, (rows, steps, features), so leave "
                f"out its pooling and its head. Received shape {tuple(found.shape)}"
            )
        return ops.reshape(found, (rows, windows * steps, found.shape[-1]))
