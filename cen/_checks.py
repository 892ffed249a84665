"""Argument checks shared by the whole package."""

import importlib
import inspect
import itertools
import math
import numbers
import traceback
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from cen._types import Array, ArrayLike


def integer(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(
            f"`{name}` must be an integer of at least {minimum}. Received: {name}={value!r}"
        )
    return int(value)


def optional_integer(name: str, value: object, minimum: int = 1) -> int | None:
    return None if value is None else integer(name, value, minimum)


def boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"`{name}` must be True or False. Received: {name}={value!r}")
    return bool(value)


def non_negative(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(
            f"`{name}` must be a finite number, zero or more. Received: {name}={value!r}"
        )
    return float(value)


def level(value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(
            f"`level` must lie between 0 and 1, such as 0.95. Received: level={value!r}"
        )
    return float(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"`{name}` must be one of {list(options)}. Received: {name}={value!r}")
    return value


def names(argument: str, values: Iterable[Any], count: int, what: str) -> tuple[str, ...]:
    """Returns `count` distinct strings, one for each of the `what`."""
    if isinstance(values, str | set | frozenset | dict):
        raise ValueError(
            f"`{argument}` must be a list of names, in order. Received: {argument}={values!r}"
        )
    result = tuple(map(str, values))
    if len(result) != count:
        raise ValueError(
            f"`{argument}` needs one name for each of the {count} {what}. "
            f"Received {len(result)}: {listing(result)}"
        )
    if len(set(result)) < count:
        repeated = [name for name, times in Counter(result).items() if times > 1]
        raise ValueError(f"`{argument}` must not repeat a name. Repeated: {listing(repeated)}")
    return result


def rows(chosen: ArrayLike, total: int) -> Array:
    """A number means the first so many rows, and a list means positions."""
    if np.ndim(chosen) == 0:
        return np.arange(min(integer("rows", chosen), total))
    positions = np.asarray(chosen)
    if positions.dtype.kind == "b" and positions.shape == (total,):
        positions = np.flatnonzero(positions)
    is_list = positions.ndim == 1 and positions.size and positions.dtype.kind in "iu"
    if not is_list or positions.min() < -total or positions.max() >= total:
        raise ValueError(
            f"`rows` must be a count, or a list of positions below {total}. "
            f"Received: rows={chosen!r}"
        )
    return positions % total


def groups(labels: ArrayLike, total: int) -> Array:
    """Numbers the rows' groups from 0."""
    codes = pd.factorize(pd.Series(labels))[0] if np.ndim(labels) == 1 else np.zeros(0)
    if len(codes) != total or (codes < 0).any():
        raise ValueError(
            f"`groups` needs one label for each of the {total} rows, and none may be missing. "
            f"Received shape {np.shape(labels)}"
        )
    return np.asarray(codes)


def same_rows(**arguments: Any) -> None:
    """Refuses pandas objects whose row labels disagree, since rows are paired by position.

    A plain 0, 1, 2... is what a pipeline leaves, so it goes with any labels but those reordered.
    """
    found = {
        n: v if isinstance(v, pd.Index) else getattr(v, "index", None) for n, v in arguments.items()
    }
    indexes = {name: index for name, index in found.items() if isinstance(index, pd.Index)}
    for (first, one), (second, other) in itertools.combinations(indexes.items(), 2):
        if len(one) != len(other) or one.equals(other):
            continue
        plain = pd.RangeIndex(len(one))
        labelled = [index for index in (one, other) if not index.equals(plain)]
        if len(labelled) == 2 or (labelled[0].nlevels == 1 and plain.isin(labelled[0]).all()):
            raise ValueError(
                f"`{first}` and `{second}` have other row labels, or the same in another order: "
                f"{listing(one, 3)}, against {listing(other, 3)}. To match the rows by label, pass "
                f"`{second}.loc[{first}.index]`. To match them by position, pass "
                f"`{second}.to_numpy()`."
            )


def warn(message: str) -> None:
    """A UserWarning, from the nearest line that is not this package's."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    ours = itertools.takewhile(lambda name: name.startswith("cen."), modules)
    warnings.warn(message, stacklevel=1 + len(list(ours)))


def listing(values: Iterable[Any], limit: int = 10) -> str:
    """Lists the first few values for a message."""
    items = list(values)
    shown = ", ".join(repr(one.item() if hasattr(one, "item") else one) for one in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def optional_import(module: str, *, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise ImportError(
            f"This feature needs the `{package}` package. Run `pip install {package}`, or install "
            f'keras-cen with its `{extra}` extra: `pip install ".[{extra}]"`.'
        ) from error
