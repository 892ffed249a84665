"""Lets one formula run on NumPy arrays and on back-end tensors."""

from typing import Any

import keras
import numpy as np
from scipy import special

from cen._types import Array, Tensor


class _NumPy:
    """NumPy, under the names of `keras.ops`."""

    convert_to_tensor = staticmethod(np.asarray)
    sigmoid = special.expit
    logsumexp = staticmethod(special.logsumexp)

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(np, name))  # so that it is looked up once

    def softplus(self, values: Array) -> Array:
        return np.logaddexp(0, values)

    def log_softmax(self, values: Array) -> Array:
        return special.log_softmax(values, axis=-1)

    def softmax(self, values: Array) -> Array:
        return special.softmax(values, axis=-1)


NUMPY = _NumPy()


def ops_for(values: Tensor) -> Any:
    return NUMPY if isinstance(values, np.ndarray) else keras.ops
