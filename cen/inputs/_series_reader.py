"""Reads a column of time series: what each channel does in each window of time."""

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks, _progress
from cen._table import spelling
from cen._types import Array
from cen.inputs import _reader
from cen.inputs._partitions import Partition
from cen.inputs._reader import Design, Masked, Reader

_VALUES, _SAMPLE = 2**19, 2**24  # that are read at once, and that set the channels' quantiles
_LEVELS = (np.arange(32) + 0.5) / 32
_WAVES, _FAR = np.arange(1, 5), 4.0


@dataclasses.dataclass(kw_only=True, eq=False)
class SeriesReader(Reader):
    """A part is one channel in one window, and is read alone. Removing it leaves a gap.

    A read cell is (steps, 1 + channels). Its first column is the time, counted in windows.
    """

    kind = "series"

    channels: list[Hashable] | None
    windows: int
    quantiles: Array | None = None  # (levels, channels)
    centre: Array | None = None  # (channels, features) of a part that was measured

    def __post_init__(self) -> None:
        self._is_choosing = self.channels is not None  # otherwise the first cell names them

    @property
    def noun(self) -> str:
        return "window"

    def channel_names(self) -> tuple[str, ...]:
        return tuple(f"channel {c}" if isinstance(c, int) else str(c) for c in self.channels or ())

    def empty_shape(self) -> tuple[int, ...]:
        return self.windows, len(self.channels or ())

    def describe(self, cell: Any) -> str:
        return "a series"

    def read_cell(self, cell: Any) -> Array | None:
        if isinstance(cell, pd.Series):
            cell = cell.to_frame(0 if self.channels is None else self.channels[0])
        if np.ndim(cell) not in (1, 2) or isinstance(cell, str):
            raise ValueError("must hold a (steps, channels) array or DataFrame.")
        if not len(cell):
            return None
        times = _times(cell)
        values = self._by_name(cell) if isinstance(cell, pd.DataFrame) else _numbers(cell)
        self.channels = self.channels or list(range(values.shape[1]))
        if values.shape[1] != len(self.channels):
            raise ValueError(
                f"has {values.shape[1]} channels, and {len(self.channels)} are expected. A series "
                "is (steps, channels)."
            )
        if np.isnan(values).all():
            return None
        if len(times) < self.windows:  # a step then lasts for several windows
            centres = (np.arange(self.windows) + 0.5) / self.windows
            times, values = centres, values[np.abs(centres[:, None] - times).argmin(axis=1)]
        return np.c_[times * self.windows, values][np.argsort(times, kind="stable")]

    def _by_name(self, frame: pd.DataFrame) -> Array:
        labels = list(frame.columns)
        self.channels = self.channels or labels
        if labels != self.channels and self.channels != list(range(len(self.channels))):
            found = spelling.find_headers(self.channels, labels)
            has_more = len(labels) > len(found) and not self._is_choosing and self.centre is None
            if len(found) < len(self.channels) or has_more:
                raise ValueError(
                    f"has the channels {_checks.listing(labels)}, and "
                    f"{_checks.listing(self.channels)} are expected. Give every series the same "
                    "ones, with NaN where one was not measured, or choose some with `channels=`."
                )
            frame = frame[[found[one] for one in self.channels]]
        return _numbers(frame)

    def partition(self, position: int) -> Partition:
        return Windows(position, self.windows, self.channel_names())

    def _features(self, cells: Sequence[Array]) -> Array:
        """(cells, windows, channels, features). The first is 1 if the part was measured."""
        steps = np.vstack(cells)
        window, values = steps[:, 0].astype(int), steps[:, 1:]
        owners = np.repeat(range(len(cells)), list(map(len, cells))) * self.windows + window
        add = _reader.adding(owners, len(cells) * self.windows)

        def mean(each: Array) -> Array:
            is_seen = ~np.isnan(each)
            return np.asarray(add @ np.where(is_seen, each, 0) / (add @ is_seen).clip(1))

        size, rank = self._scaled(values)
        level, counts = mean(size), add @ ~np.isnan(values)
        when = 2 * (steps[:, :1] - window[:, None]) - 1 + 0 * size
        moves = np.abs(np.diff(size, axis=0, prepend=np.nan))
        moves[1:][np.diff(owners) != 0] = np.nan
        features = [counts > 0, np.log1p(counts) / 2, level / 2]
        features += [mean(np.cos(np.pi * wave * rank)) * 1.4 / wave for wave in _WAVES]
        features.append(np.sqrt(mean((size - level[owners]) ** 2)))
        features += [mean((size - level[owners]) * when), mean(moves)]
        return np.stack(features, axis=-1, dtype="float32").reshape(
            len(cells), self.windows, values.shape[1], -1
        )

    def _scaled(self, values: Array) -> tuple[Array, Array]:
        """The values on a scale that tames outliers, and their ranks among the training values."""
        assert self.quantiles is not None
        ranks = np.empty_like(values)
        for channel, knots in enumerate(self.quantiles.T):
            points, places = np.unique(knots, return_inverse=True)
            levels = np.bincount(places, _LEVELS) / np.bincount(places)
            ranks[:, channel] = np.interp(values[:, channel], points, levels)
        spread = self.quantiles.std(axis=0)
        size = (values - self.quantiles.mean(axis=0)) / np.where(spread > 0, spread, 1)
        return (2 * np.arcsinh(size / 2)).clip(-_FAR, _FAR), ranks + 0 * values

    def _centred(self, features: Array) -> Array:
        return np.asarray(features - features[..., :1] * self.centre)

    @functools.cached_property
    def _smoothing(self) -> Array:
        """(windows, windows): a root of the weights' prior. Near windows have like weights."""
        steps = np.arange(self.windows)
        prior = np.exp(-np.abs(steps - steps[:, None]) / self.windows)
        prior[-1, -1] += 1  # the latest state often says most
        return np.linalg.cholesky(prior).astype("float32")

    def _batches(self, cells: Sequence[Array], verbose: bool) -> Iterator[tuple[Array, Array]]:
        runs = _reader.batches([max(len(c), self.windows) * c.shape[1] for c in cells], _VALUES)
        for run in _progress.track(runs, len(runs), f"Reading {self.name}", "batch", verbose):
            yield run, self._features([cells[i] for i in run])

    def fit(self, cells: Sequence[Array], rows: Array, verbose: bool) -> Design:
        values = np.vstack(cells[:: -(-sum(one.size for one in cells) // _SAMPLE)])[:, 1:]
        seen = (one[~np.isnan(one)] for one in values.T)
        self.quantiles = np.transpose(
            [np.quantile(v, _LEVELS) if len(v) else 0 * _LEVELS for v in seen]
        )
        found = np.zeros(0, "float32")
        for run, features in self._batches(cells, verbose):
            found = found if len(found) else np.empty((len(cells), *features.shape[1:]), "float32")
            found[run] = features
        totals = found.sum(axis=(0, 1), dtype=float)
        self.centre = centre = (totals / totals[:, :1].clip(1)).astype("float32")
        centre[:, 0] = 0
        for row in found:  # in place, since this is the fit's largest array
            row[:] = np.tensordot(self._smoothing, self._centred(row), (0, 0))
        flat = found.reshape(len(cells), -1)
        return Design(_reader.no_counts(len(cells)), flat, flat[:0])

    def evidence(self, cells: Sequence[Any], weights: Array, verbose: bool) -> list[Array]:
        assert self.centre is not None
        own = np.tensordot(
            self._smoothing, weights.reshape(self.windows, *self.centre.shape, -1), 1
        )
        whole, places = _reader.distinct(
            _reader.objects(c.cell if isinstance(c, Masked) else c for c in cells)
        )
        found = np.empty((len(whole), *own.shape[:2], weights.shape[1]), "float32")
        for run, features in self._batches(whole, verbose):
            found[run] = np.einsum("nwcf,wcfk->nwck", self._centred(features), own, optimize=True)
        return [
            found[place] * cell.kept[..., None] if isinstance(cell, Masked) else found[place]
            for cell, place in zip(cells, places, strict=True)
        ]


@dataclasses.dataclass
class Windows(Partition):
    """Parts that are a channel in a window, where that was measured."""

    windows: int
    channels: Sequence[str]
    noun = "window"

    def _measured(self, row: list[Array]) -> Array:
        return measured(row[self.position][0], self.windows).ravel()

    def names(self, row: list[Array]) -> list[Any]:
        return list(np.array(window_names(self.windows, self.channels))[self._measured(row)])

    def keeping(self, row: list[Array], kept: Array) -> dict[int, Array]:
        cell, masks = (
            row[self.position][0],
            np.zeros((len(kept), self.windows, len(self.channels)), bool),
        )
        masks.reshape(len(kept), -1)[:, self._measured(row)] = kept
        return {self.position: _reader.objects(Masked(cell, mask) for mask in masks)}

    def cover(self, row: list[Array], shape: tuple[int, ...]) -> Array:
        return np.eye(self.windows * len(self.channels))[self._measured(row)]


def measured(cell: Array, windows: int) -> Array:
    """(windows, channels): which parts of a read cell have any value."""
    return np.asarray(_reader.adding(cell[:, 0].astype(int), windows) @ ~np.isnan(cell[:, 1:]) > 0)


def window_names(windows: int, channels: Sequence[str]) -> list[str]:
    return [f"{name}, window {w + 1} of {windows}" for w in range(windows) for name in channels]


def _numbers(cell: Any) -> Array:
    """A cell's (steps, channels) values."""
    is_frame = isinstance(cell, pd.DataFrame)
    try:
        if any(
            one.kind in "mMc" for one in set(cell.dtypes if is_frame else [np.asarray(cell).dtype])
        ):
            raise TypeError("it holds dates or durations")
        if is_frame:
            values = cell.to_numpy(float, na_value=np.nan)
        else:
            values = np.ma.filled(np.ma.asarray(cell, float), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"must hold only numbers, with NaN for a gap ({error}). Make any time the index."
        ) from None
    if np.isinf(values).any():
        raise ValueError("holds infinity. Use NaN for a gap.")
    return np.asarray(values.reshape(len(values), -1))


def _times(cell: Any) -> Array:
    """Each step's time, as a share of the series' span. A step lies in the middle of its turn."""
    times, index = np.arange(len(cell), dtype=float), getattr(cell, "index", None)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.Index) and index.dtype.kind in ("mMfiu" if index.name else "mMf"):
        if index.hasnans:
            raise ValueError("has steps without a time in its index. Drop those.")
        if index.nunique() > 1:
            times = np.asarray((index - index.min()) / (index.max() - index.min())) * times[-1]
    return (times + 0.5) / len(cell)
