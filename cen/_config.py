"""Keras configs, read off a class's constructor."""

import inspect
from typing import Any

import keras
import numpy as np


class OwnConfig:
    """Adds each argument that a constructor of ours names, from the attribute of the same name."""

    def get_config(self) -> dict[str, Any]:
        ours = (kind for kind in type(self).__mro__ if kind.__module__.startswith("cen."))
        names = [name for kind in ours for name in inspect.signature(kind.__init__).parameters]  # type: ignore[misc]
        own = (name for name in names if hasattr(self, name) and name not in ("name", "dtype"))
        return super().get_config() | {name: _plain(getattr(self, name)) for name in own}  # type: ignore[misc]


def _plain(value: object) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tuple | list):
        return [_plain(one) for one in value]
    if inspect.isfunction(value):
        return keras.activations.serialize(value)
    return keras.saving.serialize_keras_object(value)
