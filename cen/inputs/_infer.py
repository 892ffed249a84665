"""The one place that tells, from its values, what kind of input a user's own model takes."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from cen import _checks
from cen._types import Array
from cen.inputs import _partitions
from cen.inputs._geometry import WHOLE, Frame
from cen.inputs._partitions import Partition, Strings, Tokens
from cen.inputs._texts import Texts, words


class Hints(NamedTuple):
    """What the model says about an input, beyond its values."""

    names: Sequence[str] | None = None  # of its columns
    texts: Texts | None = None  # how the model reads strings
    may_be_ids: bool = False  # the model looks whole numbers up
    has_steps: bool = False  # its layer pools steps, so three axes are a series
    padding: float = 0.0  # the value of a series' padded steps
    frame: Frame = WHOLE


def kind_of(array: Array, hints: Hints) -> Literal["text", "ids", "table", "series", "image"]:
    """The kind of a batch. Unless the model has steps, a square is a grey image."""
    shape = array.shape[1:]
    if array.dtype.kind in "OUS" and array[:1].size == 1:
        return "text"
    if len(shape) not in (1, 2, 3) or array.dtype.kind not in "biuf":
        raise ValueError(
            "Parts can be removed from texts, token ids, images, sequences and tables of numbers. "
            f"Received an input of shape {array.shape} and type {array.dtype}"
        )
    if len(shape) == 1:
        return "ids" if hints.may_be_ids and (array == np.abs(array.round())).all() else "table"
    if len(shape) == 2:
        return "image" if shape[0] == shape[1] >= 8 and not hints.has_steps else "series"
    if shape[0] <= 4 < min(shape[1:]):
        raise ValueError(
            f"Images must have their channels last, and these have shape {array.shape}. Give the "
            "model (rows, height, width, channels), with `keras.layers.Permute((3, 1, 2))` first."
        )
    return "image"


def infer(arrays: list[Array], position: int, hints: Hints, baseline: Any, grid: int) -> Partition:
    """The partition of one of a model's inputs. `baseline` and `grid` are as in `faithfulness`."""
    array = arrays[position]
    match kind_of(array, hints):
        case "text":
            _partitions.refuse_baseline(baseline)
            return Strings(position, hints.texts or Texts(np.zeros(0), words))
        case "ids":
            return Tokens.of(arrays, position, None if baseline is None else int(baseline))
        case "table":
            names = hints.names or [f"column {i}" for i in range(array.shape[1])]
            baseline = array.mean(axis=0, dtype=float) if baseline is None else baseline
            return _partitions.columns(position, array, names, by_name(baseline, names))
        case "series":
            return _partitions.steps(position, array, baseline, hints.padding)
    return _partitions.regions(position, array, baseline, grid, hints.frame)


def by_name(baseline: Any, names: Sequence[str]) -> Any:
    """A row of values in the columns' order. A pandas Series is matched by its labels."""
    if not hasattr(baseline, "rename"):
        return baseline
    baseline = baseline.rename(str)
    if missing := [name for name in names if name not in baseline]:
        raise ValueError(f"`baseline` lacks the columns {_checks.listing(missing)}.")
    return baseline[list(names)].to_numpy()
