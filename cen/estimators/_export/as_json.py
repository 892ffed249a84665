"""A glass box as JSON: the fields of its pickle, in values that run no code when they are read."""

import base64
import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cen.estimators import _stored

NAME = "keras-cen glass box"
VERSION = 1
_LISTED = 1000  # the most numbers that an array spells out


def dump(kind: str, state: dict[str, Any]) -> str:
    fields = {}
    for name, value in state.items():
        try:
            fields[name] = _plain(value)
        except TypeError as error:
            raise TypeError(
                f"JSON cannot hold the estimator's `{name}`, which has a {error}. Give parameters "
                "plain values with `set_params`, and name columns and classes by texts or numbers."
            ) from None
    whole = {"format": NAME, "version": VERSION, "estimator": kind, "state": fields}
    return json.dumps(whole, allow_nan=False)


def load(text: str | bytes) -> tuple[str, dict[str, Any]]:
    """The estimator's kind, and its attributes."""
    whole = json.loads(text)
    if not isinstance(whole, dict) or whole.get("format") != NAME:
        raise ValueError(f'its "format" is not "{NAME}"')
    if whole["version"] > VERSION:
        raise ValueError(f"it has version {whole['version']}, which needs a newer keras-cen")
    return whole["estimator"], _stored.load({k: _rich(v) for k, v in whole["state"].items()})


def _plain(value: object) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | numbers.Real):
        return value
    if isinstance(value, list | range):
        return list(map(_plain, value))
    if isinstance(value, tuple):
        return {"tuple": _plain(list(value))}
    if isinstance(value, Mapping):
        return {"pairs": [_plain(list(pair)) for pair in value.items()]}
    if not isinstance(value, np.ndarray | pd.Index | pd.Series):
        raise TypeError(type(value).__name__)
    array = np.asarray(value)
    found = {"array": array.dtype.str, "shape": array.shape}
    if array.dtype.kind == "f" and array.size > _LISTED:
        return found | {"base64": base64.b64encode(array.tobytes()).decode()}
    return found | {"values": _plain(array.ravel().tolist())}


def _rich(value: object) -> Any:
    match value:
        case list():
            return list(map(_rich, value))
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(_rich(items))
        case {"pairs": pairs}:
            return dict(_rich(pairs))
        case {"array": kind, "shape": shape, "base64": text}:
            return np.frombuffer(base64.b64decode(text, validate=True), kind).reshape(shape).copy()
        case {"array": kind, "shape": shape, "values": items}:
            return np.array(_rich(items), kind).reshape(shape)
        case dict():
            raise ValueError(f"it holds an object with the unknown keys {list(value)}")
    return value
