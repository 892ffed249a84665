"""A backbone that a reader owns, runs without training, and stores."""

from typing import Any

import keras
import numpy as np

from cen import _backend
from cen._types import Array, Tensor
from cen.inputs import _backbones


class Frozen(keras.Model):
    """Runs a layer of features on batches, of which few shapes are compiled."""

    def __init__(self, features: keras.Layer) -> None:
        super().__init__()
        self.features = features

    def build(self, shapes: Any) -> None:
        """The first call builds the layer."""

    def call(self, inputs: Any) -> Tensor:
        return keras.ops.cast(self.features(inputs), "float32")

    def run(self, inputs: Any) -> Array:
        count = len(keras.tree.flatten(inputs)[0])
        rows = np.arange(1 << (count - 1).bit_length()).clip(max=count - 1)
        found = self.predict_on_batch(keras.tree.map_structure(lambda one: one[rows], inputs))
        if not np.isfinite(found).all():
            raise ValueError("The backbone gives NaN or infinity. Check its weights.")
        return np.asarray(found[:count])


def dump(backbone: keras.Layer) -> dict[str, Any]:
    """A backbone's config and weights, with the classes that Keras could not find by name."""
    kinds = {type(one) for one in _backend.all_layers(backbone)}
    own = {one.__name__: one for one in kinds if not one.__module__.startswith("keras")}
    return {
        "config": _backbones.to_config(backbone),
        "classes": own,
        "weights": backbone.get_weights(),
    }


def load(stored: dict[str, Any], run: Any) -> keras.Layer:
    """The backbone again. `run` calls one, which builds it."""
    with keras.saving.custom_object_scope(stored["classes"]):
        config = stored["config"]
        if "model_type" not in config:  # a pickle runs code anyway, so a Lambda is no risk
            config = keras.saving.deserialize_keras_object(config, safe_mode=False)
        backbone = _backbones.as_layer(config)
    run(backbone)
    backbone.set_weights(stored["weights"])
    return backbone


def own_copy(backbone: Any, run: Any) -> keras.Layer:
    """A backbone that later training of the user's cannot change, nor ours change theirs."""
    layer = _backbones.as_layer(backbone)
    run(layer)
    return load(dump(layer), run) if layer is backbone else layer
