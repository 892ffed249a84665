"""How one model's input is cut into parts that can be taken out, and what that does to it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cen._types import Array, ArrayLike
from cen.inputs._deletion import blank
from cen.inputs._geometry import WHOLE, Frame, overlaps
from cen.inputs._texts import Texts, as_strings

_MAX_STRETCHES = 32
_LEADING_TOKENS = (0, 1, 2, 5)  # a vision transformer's class, distillation and register tokens


@dataclasses.dataclass
class Partition:
    """The parts of one input. A `row` is a list of all the model's inputs, each with one row."""

    position: int  # of the input that is cut
    noun = "word"

    def names(self, row: list[Array]) -> list[Any]:
        """One for each of the row's parts."""
        raise NotImplementedError

    def keeping(self, row: list[Array], kept: Array) -> dict[int, Array]:
        """The inputs that change, by position: a copy for each line of the (copies, parts) mask."""
        raise NotImplementedError

    def cover(self, row: list[Array], shape: tuple[int, ...]) -> Array | None:
        """(parts, places): how much of each of the layer's places goes with each part, if known."""
        raise NotImplementedError

    def remarks(self, rows: list[list[Array]]) -> list[str]:
        """What was never removed from these rows."""
        return []


@dataclasses.dataclass
class Tokens(Partition):
    """Parts that are ids with all their occurrences. Gaps close, unless an id is to fill them."""

    padding: dict[int, Any]  # for the ids and each input that has an entry for each token
    mask: int | None  # the position of an input that marks the padding
    protected: list[int]
    filler: int | None

    @classmethod
    def of(cls, arrays: list[Array], position: int, filler: int | None) -> "Tokens":
        """Reads the padding and the special tokens off some rows."""
        ids = arrays[position]
        beside = {
            i: one
            for i, one in enumerate(arrays)
            if one.shape == ids.shape and i != position
            if _is_mask(one, ids) or one.dtype.kind in "biu"
            if not (one == np.arange(ids.shape[1])).all()  # positions stay as they are
        }
        mask = next((i for i, one in beside.items() if _is_mask(one, ids)), None)
        is_real = ids != _trailing_id(ids) if mask is None else arrays[mask] != 0
        padding = {i: next(iter(one[~is_real]), 0) for i, one in (beside | {position: ids}).items()}
        # A tokeniser that gives a mask also frames each text with special tokens.
        texts = [one[real] for one, real in zip(ids, is_real, strict=True) if real.any()]
        ends = [{int(text[end]) for text in texts} for end in (0, -1) if mask is not None]
        framing = {one for end in ends if len(end) == 1 for one in end}
        protected = [i for i in sorted(framing) if not any(i in text[1:-1] for text in texts)]
        return cls(position, padding, mask, protected, filler)

    def _is_real(self, row: list[Array]) -> Array:
        at = self.position if self.mask is None else self.mask
        return row[at][0] != self.padding[at]

    def names(self, row: list[Array]) -> list[Any]:
        return list(np.setdiff1d(row[self.position][0][self._is_real(row)], self.protected))

    def cover(self, row: list[Array], shape: tuple[int, ...]) -> Array | None:
        ids = row[self.position][0]
        is_part = (ids == np.array(self.names(row))[:, None]) & self._is_real(row)
        return is_part.astype(float) if shape == ids.shape else None

    def keeping(self, row: list[Array], kept: Array) -> dict[int, Array]:
        ids, is_real = row[self.position], self._is_real(row)
        goes = ~kept @ np.asarray(self.cover(row, ids.shape[1:]), bool)
        if self.filler is not None:
            return {self.position: np.where(goes, self.filler, ids).astype(ids.dtype)}
        stays, pads_left = is_real & ~goes, is_real[-1] and not is_real[0]
        order = np.argsort(stays if pads_left else ~stays, axis=1, kind="stable")
        return {
            i: np.take_along_axis(np.where(stays, row[i], value).astype(row[i].dtype), order, 1)
            for i, value in self.padding.items()
        }

    def remarks(self, rows: list[list[Array]]) -> list[str]:
        ids = " and ".join(map(str, self.protected))
        note = f"Ids that start or end every row were taken for special tokens, and stayed: {ids}."
        return [note] if ids else []


def _is_mask(values: Array, ids: Array) -> bool:
    """Whether it is 1 on a row's tokens, and 0 on one id that pads them."""
    is_binary = np.isin(values, (0, 1)).all() and values.any()
    return bool(is_binary and len(np.unique(ids[values == 0])) <= 1)


def _trailing_id(ids: Array) -> Any:
    """The id that runs on to the end wherever it occurs, in several rows. Without one, 0."""
    for one in np.unique(ids[:, -1][(ids[:, -2:] == ids[:, -1:]).all(axis=1)]):
        is_it = ids == one
        if (is_it[:, 1:] >= is_it[:, :-1]).all() and (is_it.any(axis=1).sum() > 1):
            return one
    return 0


@dataclasses.dataclass
class Strings(Partition):
    """Parts that are words or sentences, each with all its occurrences."""

    texts: Texts  # for how the model reads any text
    noun: str = "word"

    def _text(self, row: list[Array]) -> Texts:
        strings = as_strings(row[self.position])
        if list(strings) != list(self.texts.strings):  # one row is asked about many times
            self.texts = dataclasses.replace(self.texts, strings=strings)
        return self.texts

    def _is_part(self, row: list[Array]) -> Array:
        """(parts, the words that the model reads): which part each word is."""
        words = [word.name for word in self._text(row).words[0][: self.texts.limit]]
        return np.array(self.names(row), object)[:, None] == np.array(words, object)

    def names(self, row: list[Array]) -> list[Any]:
        return list(dict.fromkeys(one.name for one in self._text(row).words[0][: self.texts.limit]))

    def keeping(self, row: list[Array], kept: Array) -> dict[int, Array]:
        copies = self._text(row).keeping(kept @ self._is_part(row))
        return {self.position: copies.reshape(len(kept), *row[self.position].shape[1:])}

    def cover(self, row: list[Array], shape: tuple[int, ...]) -> Array | None:
        is_part = self._is_part(row)
        found = (is_part @ self.texts.overlaps()[: is_part.shape[1]])[:, : shape[0]]
        return np.pad(found, ((0, 0), (0, shape[0] - found.shape[1]))).astype(float)

    def remarks(self, rows: list[list[Array]]) -> list[str]:
        limit = self.texts.limit
        unread = sum(len(self._text(row).words[0][limit:]) for row in rows) if limit else 0
        note = f"The model reads a text's first {limit} words, so {unread:,} words were never read."
        return [note] if unread else []


@dataclasses.dataclass
class Segments(Partition):
    """Parts that are sets of entries, which take the baseline's values when removed."""

    segments: Array  # each entry's part, broadcastable to a row
    labels: Sequence[str]
    baseline: Array
    place_axes: int = 0  # 1 for a sequence, 2 for an image
    padding: float = 0.0
    frame: Frame = WHOLE

    def __post_init__(self) -> None:
        self.noun = ("column", "step", "region")[self.place_axes]

    def _empty(self, row: Array) -> Array:
        if self.place_axes == 1:  # padding stays padding
            return np.where((row != self.padding).any(axis=-1, keepdims=True), self.baseline, row)
        return np.broadcast_to(self.baseline, row.shape)

    def _present(self, row: list[Array]) -> Array:
        """The parts whose removal changes anything."""
        own = row[self.position][0]
        return np.unique(np.broadcast_to(self.segments, own.shape)[own != self._empty(own)])

    def names(self, row: list[Array]) -> list[Any]:
        return [self.labels[part] for part in self._present(row)]

    def keeping(self, row: list[Array], kept: Array) -> dict[int, Array]:
        own, stays = row[self.position][0], np.ones((len(kept), len(self.labels)), bool)
        stays[:, self._present(row)] = kept
        return {self.position: np.where(stays[:, self.segments], own, self._empty(own))}

    def cover(self, row: list[Array], shape: tuple[int, ...]) -> Array | None:
        grid = shape if self.place_axes != 2 else patch_grid(shape, *self.segments.shape[:2])
        if grid is None or len(grid) != self.place_axes:
            return None
        segments = self.segments.reshape(self.segments.shape[: len(grid)])
        shares = (segments == self._present(row).reshape(-1, *[1] * len(grid))).astype(float)
        for axis, coarse in enumerate(grid):
            ends = self.frame[2 * axis : 2 * axis + 2]
            shares = np.tensordot(
                shares, overlaps(self.segments.shape[axis], coarse, *ends), (1, 0)
            )
        leading = math.prod(shape) - math.prod(grid)
        return np.pad(shares.reshape(len(shares), -1), ((0, 0), (leading, 0)))


@dataclasses.dataclass
class Joined(Partition):
    """The parts of a table's columns, and then those of its texts, photos and series."""

    columns: Partition | None
    inputs: dict[str, Partition]
    noun = "part"

    def _pieces(self, row: list[Array]) -> Iterator[tuple[str | None, Partition, list[Any]]]:
        """The partitions of the cells that are not missing, each with its parts."""
        if self.columns is not None:
            yield None, self.columns, self.columns.names(row)
        for name, one in self.inputs.items():
            if row[one.position][0] is not None:
                yield name, one, [f"{name}: {part}" for part in one.names(row)]

    def names(self, row: list[Array]) -> list[Any]:
        return [name for _, _, names in self._pieces(row) for name in names]

    def keeping(self, row: list[Array], kept: Array) -> dict[int, Array]:
        changed = {i: one.repeat(len(kept), 0) for i, one in enumerate(row)}
        start = 0
        for _, one, names in self._pieces(row):
            changed |= one.keeping(row, kept[:, start : (start := start + len(names))])
        return changed

    def add_up(self, row: list[Array], evidence: dict[str, Array], outputs: int) -> Array:
        """(parts, outputs), from each input's (places, outputs) evidence. A column has none."""
        found = [np.zeros((0, outputs))]
        for name, one, names in self._pieces(row):
            if name is None:
                found.append(np.zeros((len(names), outputs)))
            else:
                own = evidence[name]
                found.append(one.cover(row, own.shape[:-1]) @ own.reshape(-1, outputs))
        return np.vstack(found)


def patch_grid(shape: tuple[int, ...], height: int, width: int) -> tuple[int, ...] | None:
    """The places' rows and columns. A flat list of patches may follow a few other tokens.

    None if no grid fits the list, or if two do.
    """
    if len(shape) != 1:
        return shape or None
    found = set()
    # The picture may have been resized to a square. Registers would fit other shapes by chance.
    for ratio, leads in ((1, _LEADING_TOKENS), (width / height, (0, 1))):
        for count in (shape[0] - leading for leading in leads if leading < shape[0] - 1):
            down = max(1, round(math.sqrt(count / ratio)))
            if down * round(down * ratio) == count:
                found.add((down, count // down))
    return found.pop() if len(found) == 1 else None


def refuse_baseline(baseline: ArrayLike | None) -> None:
    if baseline is not None:
        raise ValueError("Words are deleted, and nothing takes their place. Omit `baseline`.")


def _one_row(baseline: ArrayLike | None, sample: Array) -> Array:
    try:
        kind = sample.dtype if sample.dtype.kind in "fO" else "float32"
        return np.broadcast_to(np.asarray(baseline, kind), sample.shape[1:])
    except ValueError:
        raise ValueError(
            f"`baseline` must be a number, or values for one row, of shape {sample.shape[1:]}."
        ) from None


def columns(position: int, sample: Array, names: Sequence[str], baseline: Any) -> Segments:
    """A table's columns."""
    return Segments(position, np.arange(len(names)), names, _one_row(baseline, sample))


def steps(position: int, sample: Array, baseline: ArrayLike | None, padding: float) -> Segments:
    """Stretches of a series. By default, a removed step becomes the mean step."""
    if baseline is None:
        baseline = sample[(sample != padding).any(axis=-1)].mean(axis=0, dtype=float)
    length = sample.shape[1]
    stretch = np.arange(length) * min(length, _MAX_STRETCHES) // length
    labels = [f"steps from {first}" for first in np.unique(stretch, return_index=True)[1]]
    return Segments(position, stretch[:, None], labels, _one_row(baseline, sample), 1, padding)


def regions(
    position: int, sample: Array, baseline: ArrayLike | None, grid: int, frame: Frame = WHOLE
) -> Segments:
    """An image's regions, so many a side. By default, a removed one is blanked as in training."""
    down, across = (np.arange(side) * grid // side for side in sample.shape[1:3])
    owners = (down[:, None] * grid + across).reshape(*sample.shape[1:3], *[1] * (sample.ndim - 3))
    baseline = _one_row(blank(sample) if baseline is None else baseline, sample)
    labels = [f"region {at}" for at in np.ndindex(grid, grid)]
    return Segments(position, owners, labels, baseline, 2, frame=frame)
