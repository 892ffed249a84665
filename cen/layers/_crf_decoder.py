"""Reads tags and probabilities from a CRF's output."""

from typing import Any

import keras
from keras import ops

from cen import _checks
from cen._chain.packed import Chains, check_shape
from cen._config import OwnConfig
from cen._types import Shape, Tensor


@keras.saving.register_keras_serializable(package="cen")
class CRFDecoder(OwnConfig, keras.layers.Layer):
    """Reads the output of `ContextualCRF`. Use it in a model, or on what `model.predict` returned.

    Args:
        output_mode:
            `"tags"`: (rows, steps), the int32 tags of the most probable path, -1 on padding. For a
            mixture it is the most probable of the experts' own best paths.
            `"marginals"`: (rows, steps, tags), each tag's probability, zero on padding.
            `"log_probability"`: (rows,), the log-probability of the path that `"tags"` gives.
    """

    def __init__(self, output_mode: str = "tags", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dtype_policy = "float64" if self.variable_dtype == "float64" else "float32"
        modes = ("tags", "marginals", "log_probability")
        self.output_mode = _checks.choice("output_mode", output_mode, modes)

    def call(self, chains: Tensor) -> Tensor:
        unpacked = Chains.unpack(chains)
        if self.output_mode == "marginals":
            return unpacked.marginals()
        tags = unpacked.best_path()
        return tags if self.output_mode == "tags" else ops.logsumexp(unpacked.joint(tags), axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        size = check_shape(input_shape)
        shape = (input_shape[0], input_shape[1] and input_shape[1] - size, size)
        return shape[: {"log_probability": 1, "tags": 2, "marginals": 3}[self.output_mode]]

    def compute_output_spec(self, chains: keras.KerasTensor) -> keras.KerasTensor:
        dtype = "int32" if self.output_mode == "tags" else self.dtype
        return keras.KerasTensor(self.compute_output_shape(chains.shape), dtype)
