"""What a compiled pass holds fixed, so that it is kept only for as long as none of that changes.

A trace reads the model's variables afresh in each call. It freezes all else: Normalization's
statistics, a vocabulary, a layer's options, a global that a Lambda reads.
"""

import inspect
import operator
import types
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from cen import _backend

_LIBRARIES = ("cen", "keras", "keras_hub", "tensorflow", "jax", "numpy", "math", "builtins")
_PLAIN = (bool, int, float, str, bytes, type(None), np.generic)
_MAX_VALUES = 4096


class _Unwatchable(Exception):
    """Something could change unseen."""


class FrozenState:
    """The layers' attributes by identity, and by value whatever the user's own code can read."""

    def __init__(self, model: keras.Model) -> None:
        self._layers = _backend.all_layers(model)
        self._attributes = _backend.attributes(self._layers)
        self._own = {id(one): one for one in (*self._layers, *model.variables)}
        self._watched: list[Any] = []
        for layer in self._layers:
            kinds = [one for one in type(layer).__mro__ if not _is_library(one)]
            methods = (one for kind in kinds for one in _functions(kind))
            names = {"arguments"}.union(*(_names(one.__code__) for one in methods))
            self._watched += kinds + _backend.graph_arguments(layer)
            self._watched += [
                value
                for name, value in vars(layer).items()
                if name in names
                or isinstance(value, np.ndarray)
                or (name in ("function", "activation") and not _is_library(value))
            ]
        self._met = dict(self._own)  # keeps them alive, so that no other object takes their ids
        self._values = self._watch(self._met)

    def holds(self) -> bool:
        now = _backend.attributes(self._layers)
        return (
            len(now) == len(self._attributes)
            and all(map(operator.is_, now, self._attributes))
            and self._values is not None
            and self._watch(dict(self._own)) == self._values
        )

    def _watch(self, met: dict[int, Any]) -> list[Any] | None:
        try:
            return [found for one in self._watched for found in _walk(one, met)]
        except _Unwatchable:
            return None


def _walk(value: Any, met: dict[int, Any]) -> Iterator[Any]:
    """Plain values that stand for an object and for all that it leads to."""
    if isinstance(value, _PLAIN):
        yield value
        return
    yield id(value)
    if id(value) in met:
        return
    met[id(value)] = value
    if isinstance(value, np.ndarray) and value.size <= _MAX_VALUES:
        yield value.tobytes()
    else:
        for one in _contents(value):
            yield from _walk(one, met)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, Mapping | list | tuple | set) and len(value) <= _MAX_VALUES:
        return [*value, *value.values()] if isinstance(value, Mapping) else list(value)
    if isinstance(value, types.FunctionType | type | types.ModuleType) and _is_library(value):
        return []
    if isinstance(value, types.FunctionType):
        cells = [one.cell_contents for one in value.__closure__ or ()]
        found = map(value.__globals__.get, sorted(_names(value.__code__)))
        return [*cells, *found, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, type):
        constants = (one for name, one in vars(value).items() if not name.startswith("__"))
        return [*_functions(value), *constants]
    raise _Unwatchable


def _functions(kind: type) -> list[types.FunctionType]:
    return [one for one in vars(kind).values() if isinstance(one, types.FunctionType)]


def _names(code: types.CodeType) -> set[str]:
    """The globals and attributes that some code mentions."""
    texts = (one for one in code.co_consts if isinstance(one, str))
    return set(code.co_names).union(texts, *map(_names, filter(inspect.iscode, code.co_consts)))


def _is_library(value: Any) -> bool:
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "builtins")
    return str(name).partition(".")[0] in _LIBRARIES
