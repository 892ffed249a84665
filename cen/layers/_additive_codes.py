"""The part of an estimator's `model_` that holds its fitted curves."""

from typing import Any

import keras

from cen._additive import stored
from cen._additive.model import Additive
from cen._additive.sharing import Layout
from cen._types import Shape, Tensor


@keras.saving.register_keras_serializable(package="cen")
class AdditiveCodes(keras.layers.Layer):
    """Turns a table's encoded columns into the codes of an additive model. Nothing in it trains."""

    def __init__(self, model: Additive, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._layout = Layout(model.without_posterior())

    def call(self, values: Tensor) -> Tensor:
        return self._layout.codes(values)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], len(self._layout.atoms))

    def get_config(self) -> dict[str, Any]:
        model = keras.saving.serialize_keras_object(stored.dump(self._layout.model))
        return {**super().get_config(), "model": model}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "AdditiveCodes":
        model = stored.load(keras.saving.deserialize_keras_object(config["model"]))
        return cls(**config | {"model": model})
