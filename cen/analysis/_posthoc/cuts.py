"""Ways to cut one raw input into parts that can be taken out: words, regions, steps, columns."""

import dataclasses
import re
from typing import Any

import numpy as np

from cen._explain import batches
from cen._types import Array

_MAX_STRETCHES, _MAX_BASELINE_ROWS = 32, 5000
_WORD = re.compile(r"(\w+(?:['\u2019-]\w+)*)")


class Cut:
    noun = "word"

    def names(self, row: Any) -> list[Any]:
        """One for each of the row's parts."""
        raise NotImplementedError

    def keeping(self, row: Any, kept: Array) -> Array:
        """One copy of the row for each line of the (copies, parts) mask `kept`."""
        raise NotImplementedError


@dataclasses.dataclass
class Ids(Cut):
    """A part is a word with all its occurrences. The gaps close, unless an id is to fill them."""

    filler: int | None

    def names(self, row: Array) -> list[Any]:
        return list(np.unique(row[row != 0]))

    def keeping(self, row: Array, kept: Array) -> Array:
        stays = np.pad(kept, ((0, 0), (1, 0)))[:, np.searchsorted([0, *self.names(row)], row)]
        if self.filler is not None:
            return np.where(stays | (row == 0), row, self.filler).astype(row.dtype)
        pads_left = row[0] == 0 and row[-1] != 0
        order = np.argsort(stays if pads_left else ~stays, axis=1, kind="stable")
        return np.take_along_axis(row * stays, order, axis=1)


class Strings(Cut):
    def _pieces(self, row: Any) -> list[str]:
        """Words at the odd positions."""
        text = np.ravel(row)[0]
        return _WORD.split(text.decode() if isinstance(text, bytes) else str(text))

    def names(self, row: Any) -> list[Any]:
        return list(dict.fromkeys(word.lower() for word in self._pieces(row)[1::2]))

    def keeping(self, row: Any, kept: Array) -> Array:
        pieces = np.array(self._pieces(row), object)
        position = {n: i for i, n in enumerate(self.names(row))}
        stays = np.ones((len(kept), len(pieces)), bool)
        stays[:, 1::2] = kept[:, [position[word.lower()] for word in pieces[1::2]]]
        texts = np.array(["".join(pieces[line]) for line in stays], object)
        return texts.reshape(len(kept), *np.shape(row))


@dataclasses.dataclass
class Segments(Cut):
    """A part is a set of entries, which take the baseline's values."""

    segments: Array  # each entry's part, broadcastable to a row
    labels: list[str]
    baseline: Array
    place_axes: int = 0  # 1 for a sequence, 2 for an image
    padding: float = 0.0

    def __post_init__(self) -> None:
        self.noun = ("column", "step", "region")[self.place_axes]

    def _empty(self, row: Array) -> Array:
        if self.place_axes == 1:  # padding stays padding
            return np.where((row != self.padding).any(axis=-1, keepdims=True), self.baseline, row)
        return np.broadcast_to(self.baseline, row.shape)

    def present(self, row: Array) -> Array:
        """The parts whose removal changes anything."""
        return np.unique(np.broadcast_to(self.segments, row.shape)[row != self._empty(row)])

    def names(self, row: Array) -> list[Any]:
        return [self.labels[part] for part in self.present(row)]

    def keeping(self, row: Array, kept: Array) -> Array:
        stays = np.ones((len(kept), len(self.labels)), bool)
        stays[:, self.present(row)] = kept
        return np.where(stays[:, self.segments], row, self._empty(row))

    def over_places(self, row: Array, shape: tuple[int, ...]) -> Array:
        """(parts, places): how much of each place lies in each part, if both cover the input."""
        segments = self.segments.reshape(self.segments.shape[: len(shape)])
        shares = (segments == self.present(row).reshape(-1, *[1] * len(shape))).astype(float)
        for axis, coarse in enumerate(shape):
            fine = self.segments.shape[axis]
            starts = np.arange(fine)[:, None] * coarse / fine - np.arange(coarse)
            shares = np.tensordot(
                shares, (starts + coarse / fine).clip(0, 1) - starts.clip(0, 1), (1, 0)
            )
        return shares.reshape(len(shares), -1)


def choose(
    array: Any,
    names: Any,
    baseline: Any,
    grid: int,
    reads_ids: bool,
    has_steps: bool,
    padding: float,
) -> Cut:
    """`has_steps` settles that three axes are a sequence. Otherwise a square is a grey image."""
    shape = array.shape[1:]
    if array.dtype.kind in "OUS" and baseline is None and np.prod(shape) == 1:
        return Strings()
    sample = batches.dense(array[:: -(-array.shape[0] // _MAX_BASELINE_ROWS)])
    if reads_ids and len(shape) == 1 and (sample == np.abs(sample.round())).all():
        return Ids(None if baseline is None else int(baseline))
    is_image = len(shape) == 3 or (len(shape) == 2 and shape[0] == shape[1] >= 8 and not has_steps)
    if len(shape) not in (1, 2, 3) or (sample.dtype.kind not in "biuf" and baseline is None):
        raise ValueError(
            "Parts can be removed from texts, token ids, images, sequences and tables of numbers. "
            f"Received an input of shape {array.shape} and type {array.dtype}"
        )
    if baseline is None and len(shape) == 2 and not is_image:
        baseline = sample[(sample != padding).any(axis=-1)].mean(axis=0, dtype=float)
    elif baseline is None:
        baseline = sample.mean(axis=0, dtype=float)
    try:
        kind = sample.dtype if sample.dtype.kind in "fO" else "float32"
        baseline = np.broadcast_to(np.asarray(baseline, kind), shape)
    except ValueError:
        raise ValueError(
            f"`baseline` must be a number, or values for one row, of shape {shape}."
        ) from None
    if len(shape) == 1:
        return Segments(
            np.arange(shape[0]), names or [f"column {i}" for i in range(shape[0])], baseline
        )
    if not is_image:
        stretch = np.arange(shape[0]) * min(shape[0], _MAX_STRETCHES) // shape[0]
        labels = [f"steps from {first}" for first in np.unique(stretch, return_index=True)[1]]
        return Segments(stretch[:, None], labels, baseline, 1, padding)
    down, across = (np.arange(side) * grid // side for side in shape[:2])
    segments = (down[:, None] * grid + across).reshape(*shape[:2], *[1] * (len(shape) - 2))
    return Segments(segments, [f"region {at}" for at in np.ndindex(grid, grid)], baseline, 2)
