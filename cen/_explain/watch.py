"""Notices when anything that a traced forward pass has frozen changes.

A trace reads variables afresh on each call. Everything else becomes a constant: Normalization's
statistics, a layer's options, a global that a Lambda reads. This module finds all such state once,
so that checking it later costs a few pointer comparisons for each layer.
"""

import dis
import enum
import functools
import inspect
import numbers
import operator
import sys
import types
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Any

import keras
import numpy as np

from cen._types import Array

_MAX_OBJECTS = 50_000
_IMMUTABLE = (
    type(None),
    numbers.Number,
    str,
    bytes,
    range,
    slice,
    enum.Enum,
    PurePath,
    np.generic,
    np.dtype,
    np.ufunc,
    types.BuiltinFunctionType,
    inspect.Signature,
)
# Their objects are either immutable, or read afresh by a trace, or play no part in inference.
_FRAMEWORKS = {"cen", "keras", "keras_hub", "tensorflow", "jax", "jaxlib", "torch", "optree"}
_LIBRARIES = _FRAMEWORKS | {"numpy", "scipy", *sys.stdlib_module_names}
# What Keras writes on a layer while it trains or predicts.
_BOOKKEEPING = {
    "_build_shapes_dict",
    "_called",
    "_eval_epoch_iterator",
    "_inbound_nodes",
    "_initial_step",
    "_jax_state",
    "_jax_state_synced",
    "_loss_ids",
    "_losses",
    "_losses_override",
    "_nodes",
    "_nodes_by_depth",
    "_outbound_nodes",
    "history",
    "predict_function",
    "stop_evaluating",
    "stop_predicting",
    "stop_training",
    "test_function",
    "train_function",
}


class Watch:
    """The state that a model can reach through attributes, closures and globals.

    Attributes:
        variables: Every Keras variable among it, also those that the model does not own.
        is_complete: False if some object could not be looked into, so a change could go unseen.
    """

    def __init__(self, model: keras.Model, ignored: str) -> None:
        self.variables: list[keras.Variable] = []
        self.is_complete = True
        self._ignored = _BOOKKEEPING | {ignored}
        self._readings: list[tuple[Callable[[], Any], tuple[Any, ...]]] = []
        self._digests: list[tuple[Array, int]] = []
        seen: dict[int, Any] = {}  # holds the objects too, so that no id is used twice
        pending: list[Any] = [model, *model.variables]
        while pending and len(seen) < _MAX_OBJECTS:
            value = pending.pop()
            if not isinstance(value, _IMMUTABLE) and id(value) not in seen:
                seen[id(value)] = value
                pending.extend(self._visit(value))
        self.is_complete &= not pending

    def is_unchanged(self) -> bool:
        try:
            for read, before in self._readings:
                now = read()
                if len(now) != len(before) or not all(map(operator.is_, now, before)):
                    return False
        except (KeyError, ValueError):  # a deleted name, or an emptied closure
            return False
        return all(_digest(array) == before for array, before in self._digests)

    def _note(self, read: Callable[[], Any]) -> tuple[Any, ...]:
        values = tuple(read())
        self._readings.append((read, values))
        return values

    def _note_names(self, namespace: Any, names: Iterable[str]) -> tuple[Any, ...]:
        present = [name for name in names if name in namespace]
        if not present:
            return ()
        getter = operator.itemgetter(present[0], *present)  # two or more keys give a tuple
        return self._note(functools.partial(getter, namespace))

    def _visit(self, value: Any) -> Iterable[Any]:
        """Notes one object's own state, and returns the objects that it leads to."""
        if isinstance(value, keras.Variable):
            self.variables.append(value)
            return ()
        if isinstance(value, np.ndarray) and value.dtype != object:
            self._digests.append((value, _digest(value)))
            return ()
        if isinstance(value, list | tuple | set | frozenset):
            return self._note(lambda: value)
        if isinstance(value, dict):
            return self._note(value.keys) + self._note(value.values)
        if isinstance(value, types.MethodType):
            return value.__self__, value.__func__
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, types.FunctionType | type | types.ModuleType):
            return () if _package(value) in _LIBRARIES else self._visit_code(value)
        if isinstance(value, keras.Operation):
            calls = [(node.arguments.args, node.arguments.kwargs) for node in value._inbound_nodes]
            constants = [one for one in keras.tree.flatten(calls) if isinstance(one, np.ndarray)]
            return *self._visit_attributes(value), *constants
        if _package(type(value)) in _FRAMEWORKS:
            return ()
        if hasattr(value, "__dict__"):
            return self._visit_attributes(value)
        self.is_complete = False
        return ()

    def _visit_attributes(self, value: Any) -> Iterable[Any]:
        names = [name for name in vars(value) if name not in self._ignored]
        return type(value), *self._note_names(vars(value), names)

    def _visit_code(self, value: Any) -> Iterable[Any]:
        """A user's own function, class or module."""
        if isinstance(value, types.ModuleType):
            return ()  # the function that reads it says which of its names matter
        if isinstance(value, type):
            names = [name for name in vars(value) if not name.startswith(("__", "_abc_"))]
            members = self._note_names(vars(value), [*names, "__call__"])
            return *value.__bases__, *map(_unwrap, members)
        steps = list(_instructions(value.__code__))
        wanted = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        found = self._note_names(value.__globals__, wanted)
        found += self._note(lambda: [cell.cell_contents for cell in value.__closure__ or ()])
        read = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        for module in found:
            if isinstance(module, types.ModuleType) and _package(module) not in _LIBRARIES:
                found += self._note_names(vars(module), read)
        return *found, value.__defaults__, value.__kwdefaults__


def _unwrap(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member.fget if isinstance(member, property) else member


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    return str(name).partition(".")[0]


def _digest(array: Array) -> int:
    return zlib.crc32(array.tobytes())
