"""Lets one formula run on NumPy arrays and on back-end tensors."""

from typing import Any

import keras
import numpy as np

from cen._types import Array, Tensor


class _NumPy:
    """NumPy, under the names of `keras.ops`."""

    convert_to_tensor = staticmethod(np.asarray)

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def softplus(self, values: Array) -> Array:
        return np.logaddexp(0, values)

    def sigmoid(self, values: Array) -> Array:
        return np.exp(-self.softplus(-values))

    def logsumexp(self, values: Array, axis: int) -> Array:
        top = values.max(axis=axis, keepdims=True)
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)

    def log_softmax(self, values: Array) -> Array:
        return values - self.logsumexp(values, -1)[..., None]

    def softmax(self, values: Array) -> Array:
        shares = np.exp(values - values.max(axis=-1, keepdims=True))
        return shares / shares.sum(axis=-1, keepdims=True)


NUMPY = _NumPy()


def ops_for(values: Tensor) -> Any:
    return NUMPY if isinstance(values, np.ndarray) else keras.ops
