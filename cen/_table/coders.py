"""What a fit keeps of one column, to encode it as the network's context and as attributes.

The state is plain values and arrays, so that a pickle does not depend on scikit-learn's version.
"""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import pandas as pd

from cen import _checks, _rounding
from cen._rounding import MIN_ROWS
from cen._table import dates, outliers, reading, spelling
from cen._types import Array

AVERAGE = " average"  # a level that no table has, which stands for the average one
_MIN_PIECES, _MAX_PIECES, _ROWS_PER_PIECE = 12, 32, 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Numeric:
    """A number or a date. Its encoded values are its distance from the mean, and then flags."""

    name: str
    mean: float
    scale: float
    # The values that are no amounts, each with its share of the rows: None is missing, and the
    # others are codes, such as -99. Each has a flag, and counts as the mean.
    flags: dict[float | None, float]
    knots: Array  # of the context's piecewise-linear pieces
    usual: tuple[float, float]  # about the training values' range
    limits: tuple[float, float]  # beyond these, a value counts as missing
    blanks: list[float]  # so do these codes, which training had seldom or never
    decimals: int  # that the training values have
    iqr: float | None  # the distance between their quartiles, which old pickles lack
    is_date: bool = False  # its values are years
    season_of: tuple[Any, str] | None = None  # the label of a date, and which season of it this is

    @classmethod
    def fit(
        cls, name: str, values: Array, counts: Array, is_signed: bool = False, **kind: Any
    ) -> Self:
        is_seen = ~np.isnan(values)
        numbers, places = np.unique(values[is_seen], return_inverse=True)
        if not len(numbers):
            raise ValueError(f"The column {name!r} has only missing values. Drop it.")
        if len(values) >= 50 and (np.diff(values) == 1).all():
            _checks.warn(
                f"The column {name!r} counts up by one from row to row, like an identifier. If it "
                "is one, make it the index: its weight would mean nothing."
            )
        sizes = np.bincount(places, counts[is_seen])
        is_odd, is_usual = outliers.find_odd(numbers, sizes), np.isin(numbers, outliers.USUAL_CODES)
        if is_signed:  # a real value with an effect of its own could break the sign
            is_odd &= is_usual | (outliers.find_outliers(numbers, sizes) & (sizes >= MIN_ROWS))
        is_odd &= "season_of" not in kind
        is_code = is_odd & (sizes >= MIN_ROWS)
        missing = counts[~is_seen].sum() + sizes[is_odd & ~is_code].sum()
        pairs = [(None, missing), *zip(numbers[is_code].tolist(), sizes[is_code], strict=True)]
        flags = {flag: float(size / counts.sum()) for flag, size in pairs if size}
        limits = outliers.limits(numbers[~is_odd | (is_code & ~is_usual)])
        rare_codes = numbers[is_odd & ~is_code & is_usual].tolist()
        numbers, sizes = numbers[~is_odd], sizes[~is_odd]
        mean = float(np.average(numbers, weights=sizes) if len(numbers) > 1 else numbers[0])
        scale = float(np.average((numbers - mean) ** 2, weights=sizes) ** 0.5) or 1.0
        low, high = numbers[np.searchsorted(sizes.cumsum(), sizes.sum() * np.array([0.25, 0.75]))]
        usual, decimals = _rounding.ends(numbers, sizes), count_decimals(numbers, scale)
        is_count = not (decimals or is_signed)
        unlikely = outliers.unlikely_codes(numbers[0], numbers[-1], is_count)
        unlikely = unlikely[is_signed | ((limits[0] <= unlikely) & (unlikely <= limits[1]))]
        return cls(
            name=name,
            mean=mean,
            scale=scale,
            flags=flags,
            knots=_knots(numbers, sizes),
            usual=usual,
            limits=(-np.inf, np.inf) if is_signed else limits,  # a large value must keep the sign
            blanks=sorted({*unlikely.tolist(), *rare_codes} - set(flags)),
            decimals=decimals,
            iqr=float(high - low),
            **kind,
        )

    @property
    def is_flag(self) -> bool:
        """Whether it has two values, and so the largest variance that its range and mean allow."""
        low, high = self.usual
        return bool(np.isclose(self.scale**2, (self.mean - low) * (high - self.mean), 1e-9, 0))

    @property
    def codes(self) -> list[float]:
        return [flag for flag in self.flags if flag is not None]

    @property
    def tolerance(self) -> float:
        """The distance within which a value is a code that has lost digits on its way."""
        return 1e-4 * self.scale

    def read(self, column: pd.Series) -> tuple[Array, list[str]]:
        """The values, and those among them that training gave no way to use."""
        values = (reading.read_dates if self.is_date else reading.read_numbers)(column, self.name)
        unseen = ["a missing value"] if not self.flags.get(None) and np.isnan(values).any() else []
        for code in self.codes:
            values = np.where(np.abs(values - code) <= self.tolerance, code, values)
        is_far = (
            (values < self.limits[0]) | (values > self.limits[1]) | np.isin(values, self.blanks)
        )
        if is_far.any():
            is_far &= ~np.isin(values, self.codes)
            unseen += [f"the outlier {self.show(one)}" for one in np.unique(values[is_far])[:6]]
        return np.where(is_far, np.nan, values), unseen

    def show(self, value: float) -> str:
        return str(dates.to_texts(np.array([value]))[0]) if self.is_date else f"{value:.12g}"

    def amounts(self, values: Array) -> Array:
        """The values, with NaN for a code."""
        return np.where(np.isin(values, self.codes), np.nan, values) if self.codes else values

    @property
    def names(self) -> list[str]:
        flags = ("missing" if flag is None else self.show(flag) for flag in self.flags)
        return [self.name, *(f"{self.name} = {flag}" for flag in flags)]

    @property
    def scales(self) -> list[float]:
        return [self.scale, *[1.0] * len(self.flags)]

    def attributes(self, values: Array) -> Array:
        flags = (
            (np.isnan(values) if flag is None else values == flag) - share
            for flag, share in self.flags.items()
        )
        return np.stack([np.nan_to_num(self.amounts(values) - self.mean), *flags], axis=1)

    def context(self, values: Array) -> Array:
        filled = np.nan_to_num(self.amounts(values), nan=self.mean)[:, None]
        pieces = ((filled - self.knots[:-1]) / np.diff(self.knots)).clip(0, 1) - 0.5
        return np.hstack([(self.attributes(values) / self.scales).clip(-5, 5), pieces])

    @property
    def pieces(self) -> int:
        return max(len(self.knots) - 1, 0)


def _knots(numbers: Array, sizes: Array) -> Array:
    rows, count = int(sizes.sum()), len(numbers)
    pieces = int(np.clip(rows // _ROWS_PER_PIECE, _MIN_PIECES, _MAX_PIECES))
    places = np.arange(count if count > 2 else 0)
    if count > max(pieces, min(rows // 200, 5 * pieces)):
        # Quantiles of the rows and of the values, for columns that are mostly zero.
        shares = np.linspace(0, 1, pieces // 2 + 1)
        of_rows = np.searchsorted(sizes.cumsum()[:-1], shares * sizes.sum())
        places = np.union1d(of_rows, (shares * (count - 1)).round().astype(int))
    return np.unique(_rounding.knots(numbers, sizes, places))


def count_decimals(numbers: Array, scale: float) -> int:
    """Counts the numbers' decimals, down to no finer than a thousandth of their scale."""
    most, some = max(1, int(np.ceil(3 - np.log10(scale)))), numbers[:: 1 + len(numbers) // 100]
    is_enough = (np.abs(some.round(n) - some) <= 1e-7 * np.abs(some) for n in range(most))
    return next((n for n, each in enumerate(is_enough) if each.all()), most)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Categorical:
    """A column of levels, encoded as an indicator for each slot, less its training mean."""

    name: str
    slots: dict[str | None, int]  # None is missing. Levels for which there is no room share one
    names: list[str]
    shares: Array
    other: int | None = None  # the slot of any other level. Without one, that counts as the average

    @classmethod
    def fit(cls, name: str, places: Array, texts: list[str], counts: Array, limit: int) -> Self:
        """Takes what `read_levels` returns. A level of fewer than five rows is not named."""
        sizes = np.bincount(places + 1, counts, len(texts) + 1)
        totals = pd.Series(sizes[1:]).groupby(spelling.commonest(texts, sizes[1:])).sum()
        if len(totals) > max(20, 0.5 * totals.sum()):
            raise ValueError(
                f"The column {name!r} has {len(totals):,} different values in {len(places):,} rows,"
                " like an identifier or free text. For free text or paths of photos, pass"
                f" `inputs={{{name!r}: cen.inputs.Text()}}` or `Image`. Otherwise drop it, make it"
                " the index, or group its values. If they are amounts, dates or times, turn them"
                " into numbers."
            )
        if not len(totals):
            raise ValueError(f"The column {name!r} has only missing values. Drop it.")
        common = totals[totals >= MIN_ROWS]
        is_own = common > (np.sort(common)[-limit] if len(common) > limit else 0)
        lines = [(level, [level], size) for level, size in common[is_own].items()]  # one a slot
        if sizes[0] >= MIN_ROWS:
            lines.append(("(missing)", [None], sizes[0]))
        rare = counts.sum() - common.sum() - (sizes[0] if sizes[0] >= MIN_ROWS else 0)
        other = len(lines) if rare >= MIN_ROWS or rare == counts.sum() else None
        if other is not None:
            lines.append(("(rare levels)", [], rare))
        if not is_own.all():
            lines.append(("(group 1)", list(common.index[~is_own]), common[~is_own].sum()))
        if rare > 0.2 * counts.sum():
            _checks.warn(
                f"In the column {name!r}, {rare / counts.sum():.0%} of the rows have a level that "
                f"fewer than {MIN_ROWS} rows share. Those levels get one effect, and are not named."
            )
        slots = {level: slot for slot, (_, own, _) in enumerate(lines) for level in own}
        shares = np.array([size for *_, size in lines], float)
        names = [f"{name} = {label}" for label, *_ in lines]
        return cls(name=name, slots=slots, names=names, shares=shares / shares.sum(), other=other)

    @functools.cached_property
    def levels(self) -> list[str]:
        """The known levels, the commonest first."""
        known = (level for level in self.slots if level is not None)
        return sorted(known, key=lambda level: -self.shares[self.slots[level]])

    @functools.cached_property
    def vocabulary(self) -> spelling.Vocabulary:
        return spelling.Vocabulary(self.levels)

    @functools.cached_property
    def gap(self) -> str | None:
        """The level of a missing cell: a file that is read again may turn "NA" into one."""
        return None if None in self.slots else next(filter(spelling.is_gap, self.levels), None)

    def read(self, column: pd.Series) -> tuple[Array, list[str]]:
        """Levels as training spelled them, with None for a missing one; and the unseen ones."""
        places, texts = reading.read_levels(column, self.name)
        found = [
            self.vocabulary.find(text) or (None if spelling.is_gap(text) else text)
            for text in texts
        ]
        levels = np.array([*found, self.gap], object)
        is_unseen = np.array([level not in self.slots for level in levels])[places]
        expected = 0 if self.other is None else self.shares[self.other] * len(places)
        if expected and is_unseen.sum() <= 2 * expected + MIN_ROWS:
            return levels[places], []
        unseen = dict.fromkeys(levels[places[is_unseen]])
        return levels[places], ["a missing value" if one is None else repr(one) for one in unseen]

    @property
    def scales(self) -> list[float]:
        return [1.0] * len(self.names)

    def slots_of(self, values: Array) -> Array:
        """Each value's slot, with -1 for the average."""
        places, levels = pd.factorize(values)
        other = -1 if self.other is None else self.other
        found = [-1 if one == AVERAGE else self.slots.get(one, other) for one in (*levels, None)]
        return np.array(found)[places]

    def attributes(self, values: Array) -> Array:
        table = np.vstack([np.eye(len(self.shares)) - self.shares, np.zeros_like(self.shares)])
        return table.take(self.slots_of(values), axis=0)

    context, pieces, season_of, is_date = attributes, 0, None, False


Coder = Numeric | Categorical
