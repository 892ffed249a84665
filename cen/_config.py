"""Keras configs, read off a class's constructor."""

import inspect
from typing import Any

import keras
import numpy as np


def own_config(instance: Any) -> dict[str, Any]:
    """Each argument that a constructor of ours names, from the attribute of the same name."""
    ours = (kind for kind in type(instance).__mro__ if kind.__module__.startswith("cen."))
    names = [name for kind in ours for name in inspect.signature(kind.__init__).parameters]  # type: ignore[misc]
    skipped = ("name", "dtype")  # Keras's own
    return {
        n: _plain(getattr(instance, n)) for n in names if hasattr(instance, n) and n not in skipped
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tuple | list):
        return [_plain(one) for one in value]
    if inspect.isfunction(value):
        return keras.activations.serialize(value)
    return keras.saving.serialize_keras_object(value)
