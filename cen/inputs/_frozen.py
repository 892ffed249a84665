"""A backbone that a reader owns, runs without training, and stores."""

from typing import Any

import keras
import numpy as np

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
    return {
        "config": _backbones.to_config(backbone),
        "classes": _backbones.own_classes(backbone),
        "weights": backbone.get_weights(),
    }


def load(stored: dict[str, Any], run: Any) -> keras.Layer:
    """The backbone again. `run` calls one, which builds it."""
    with keras.saving.custom_object_scope(stored["classes"]):
        # A pickle runs code anyway, so a Lambda is no risk.
        backbone = _backbones.from_config(stored["config"], safe_mode=False)
    run(backbone)
    _backbones.set_weights(backbone, stored["weights"])
    return backbone
