"""Turns columns into the network's context and the layer's attributes.

The fitted state is plain arrays, so that a pickle does not depend on scikit-learn's version.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from cen import _checks
from cen._table import reading, wild
from cen._types import Array

_FEW_LEVELS, _MAX_LEVELS = 50, 500  # a column always has room for the first, and never for more
_ROOM, _MAX_CELLS = 2000, 5 * 10**7  # encoded values: times the outputs, and times the rows
_MIN_PIECES, _MAX_PIECES, _ROWS_PER_PIECE = 12, 32, 1000


@dataclasses.dataclass(frozen=True)
class Numeric:
    name: str
    mean: float
    scale: float
    missing_share: float
    knots: Array  # of the context's piecewise-linear pieces
    usual: tuple[float, float]  # the training values' range, without any wild ones
    iqr: float | None = None  # the distance between their quartiles, which old pickles lack

    @classmethod
    def fit(cls, name: str, values: Array, counts: Array) -> "Numeric":
        seen = values[~np.isnan(values)]
        if not len(seen):
            raise ValueError(f"The column {name!r} has only missing values. Drop it.")
        distinct = np.unique(seen)
        if len(seen) >= 50 and len(distinct) == len(seen) and (np.diff(seen) == 1).all():
            _checks.warn(
                f"The column {name!r} counts up by one from row to row, like an identifier. If it "
                "is one, make it the index: its weight would mean nothing."
            )
        scaler = StandardScaler().fit(seen[:, None], sample_weight=counts[~np.isnan(values)])
        mean = float(scaler.mean_[0] if len(distinct) > 1 else distinct[0])
        pieces = int(np.clip(len(seen) // _ROWS_PER_PIECE, _MIN_PIECES, _MAX_PIECES))
        knots = distinct[:0]
        if 2 < len(distinct) <= max(pieces, min(len(seen) // 200, 5 * pieces)):
            knots = distinct
        elif len(distinct) > 2:
            # Of rows and of values, for columns that are mostly zero.
            shares = np.linspace(0, 1, pieces // 2 + 1)
            knots = np.union1d(np.quantile(seen, shares), np.quantile(distinct, shares))
        missing_share = float(np.average(np.isnan(values), weights=counts))
        usual = wild.usual_range(seen)
        low, high = np.quantile(
            seen, [0.25, 0.75], weights=counts[~np.isnan(values)], method="inverted_cdf"
        )
        scale = float(scaler.scale_[0])
        return cls(name, mean, scale, missing_share, knots, usual, float(high - low))

    @property
    def is_flag(self) -> bool:
        """Only a column of two values has the largest variance that its range and mean allow."""
        low, high = self.usual
        return bool(np.isclose(self.scale**2, (self.mean - low) * (high - self.mean), 1e-9, 0))

    def read(self, column: pd.Series) -> Array:
        return reading.read_numbers(column, self.name)

    @property
    def names(self) -> list[str]:
        return [self.name, f"{self.name} = missing"][: len(self.scales)]

    @property
    def scales(self) -> list[float]:
        return [self.scale, 1.0] if self.missing_share else [self.scale]

    def attributes(self, values: Array) -> Array:
        missing = np.isnan(values)
        columns = [np.where(missing, 0, values - self.mean), missing - self.missing_share]
        return np.stack(columns[: len(self.scales)], axis=1)

    def context(self, values: Array) -> Array:
        filled = np.nan_to_num(values, nan=self.mean)[:, None]
        pieces = ((filled - self.knots[:-1]) / np.diff(self.knots)).clip(0, 1) - 0.5
        return np.hstack([(self.attributes(values) / self.scales).clip(-5, 5), pieces])

    @property
    def pieces(self) -> int:
        return max(len(self.knots) - 1, 0)

    def surprises(self, values: Array) -> list[str]:
        return ["a missing value"] if not self.missing_share and np.isnan(values).any() else []


@dataclasses.dataclass(frozen=True)
class Categorical:
    name: str
    slots: dict[str | None, int]  # None is "missing"; rare levels share the last slot
    names: list[str]
    shares: Array

    @classmethod
    def fit(cls, name: str, values: Array, counts: Array, limit: int) -> "Categorical":
        codes, levels = pd.factorize(values, sort=True)
        if len(levels) > max(20, 0.5 * counts[codes >= 0].sum()):
            raise ValueError(
                f"The column {name!r} has {len(levels):,} different values in {len(values):,} rows,"
                " like an identifier or free text. Drop it, make it the index, or group its"
                " values. If they are amounts, dates or times, turn them into numbers."
            )
        if not len(levels):
            raise ValueError(f"The column {name!r} has only missing values. Drop it.")
        reading.warn_of_spellings(levels, name)
        sizes = np.bincount(codes[codes >= 0], counts[codes >= 0])
        is_rare = sizes <= (np.sort(sizes)[-limit] if len(levels) > limit else 0)
        if (share := sizes @ is_rare / sizes.sum()) > 0.05:
            _checks.warn(
                f"The column {name!r} has {len(levels):,} levels, and this table has room for "
                f"{limit}. The rarest {is_rare.sum():,}, with {share:.0%} of the rows, share one "
                "effect. Group them yourself, or describe them by numbers."
            )
        pooled = levels[is_rare]
        own: list[str | None] = [*levels[~is_rare], *[None] * int(codes.min() < 0)]
        slots = {level: slot for slot, level in enumerate(own)} | dict.fromkeys(pooled, len(own))
        labels = ["(missing)" if level is None else level for level in own]
        names = [f"{name} = {label}" for label in labels + ["(rare levels)"] * bool(len(pooled))]
        shares = np.bincount([slots[value] for value in values], counts) / counts.sum()
        return cls(name, slots, names, shares)

    def read(self, column: pd.Series) -> Array:
        return reading.read_levels(column, self.name)

    @property
    def scales(self) -> list[float]:
        return [1.0] * len(self.names)

    def attributes(self, values: Array) -> Array:
        """Indicators minus their training means. An unseen level is all zero: the average."""
        table = np.vstack([np.eye(len(self.shares)) - self.shares, np.zeros_like(self.shares)])
        return table[[self.slots.get(value, -1) for value in values]]

    context, pieces = attributes, 0

    def surprises(self, values: Array) -> list[str]:
        unseen = [value for value in dict.fromkeys(values) if value not in self.slots]
        return ["a missing value" if one is None else self._describe(one) for one in unseen]

    def _describe(self, unseen: str) -> str:
        """A file that is saved and read again may turn "01" or True into 1."""
        number = reading.as_number(unseen)
        alike = [one for one in self.slots if one and reading.as_number(one) == number]
        if not alike:
            return repr(unseen)
        return (
            f"{unseen!r}, which looks like the level {alike[0]!r} in another type (read the column "
            "as in training, as with `dtype=str`)"
        )


@dataclasses.dataclass(frozen=True)
class Encoded:
    """Some rows' numbers and levels, in the forms that the models take."""

    columns: "Columns"
    values: dict[Any, Array]
    index: pd.Index

    @functools.cached_property
    def context(self) -> Array:
        """For a network."""
        pieces = [self.columns.coders[c].context(self.values[c]) for c in self.columns.context]
        return np.hstack([np.zeros((len(self.index), 0)), *pieces])

    @functools.cached_property
    def everything(self) -> Array:
        """Every column that is in use, in raw units, measured from the training means."""
        return np.hstack([one.attributes(self.values[c]) for c, one in self.columns.coders.items()])

    @functools.cached_property
    def attributes(self) -> Array:
        """Likewise, for the attributes."""
        if self.columns.attributes == list(self.columns.coders):
            return self.everything
        coders = self.columns.coders
        return np.hstack([coders[c].attributes(self.values[c]) for c in self.columns.attributes])

    @property
    def offset(self) -> Array:
        """(rows, 1): the logarithm of any exposure."""
        exposure = self.values.get(self.columns.exposure, np.ones(len(self.index)))
        return np.log(exposure)[:, None]

    @property
    def raw_values(self) -> Array:
        return np.stack([self.values[label] for label in self.columns.attributes], axis=1)

    def take(self, rows: Array) -> "Encoded":
        return Encoded(self.columns, {c: v[rows] for c, v in self.values.items()}, self.index[rows])

    def setting(self, label: Any, value: Any) -> "Encoded":
        column = np.full_like(self.values[label], value)
        return Encoded(self.columns, self.values | {label: column}, self.index)


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns in use, by their label in the training table."""

    labels: list[Any]  # of the whole training table
    coders: dict[Any, Numeric | Categorical]
    context: list[Any]
    attributes: list[Any]
    exposure: Any = None  # it has a coder only if the user lists it among the others too

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        context: Any,
        attributes: Any,
        counts: Array,
        exposure: Any = None,
        outputs: int = 1,
    ) -> "Columns":
        labels = list(table.columns)
        if exposure is not None:
            if np.ndim(exposure):
                raise ValueError("`exposure` must name one column of X. Put its values there.")
            (exposure,) = select("exposure", [exposure], labels)
        others = None if exposure is None else [label for label in labels if label != exposure]
        context, attributes = (others if one is None else one for one in (context, attributes))
        context = [] if np.shape(context) == (0,) else select("context", context, labels)
        attributes = select("attributes", attributes, labels)
        used = list(dict.fromkeys([*context, *attributes]))
        reading.check_layout(table[used])
        names = {one: f"column {one}" if isinstance(one, int) else str(one) for one in used}
        levels = {
            label: reading.read_levels(table[label], name)
            for label, name in names.items()
            if not reading.is_numeric(table[label], name)
        }
        sizes = np.array([len(set(one)) for one in levels.values()])
        room = min(_ROOM // outputs, _MAX_CELLS // len(table))
        room -= 2 * len(used) + sizes[sizes <= _FEW_LEVELS].sum()
        limit = int(np.clip(room / max(np.sum(sizes > _FEW_LEVELS), 1), _FEW_LEVELS, _MAX_LEVELS))
        coders: dict[Any, Numeric | Categorical] = {
            label: Categorical.fit(name, levels[label], counts, limit)
            if label in levels
            else Numeric.fit(name, reading.read_numbers(table[label], name), counts)
            for label, name in names.items()
        }
        for label, values in levels.items():
            if not isinstance(table[label].dtype, pd.CategoricalDtype):
                reading.warn_of_digits(values, names[label])
        return cls(labels, coders, context, attributes, exposure)

    @property
    def needed(self) -> list[Any]:
        return [*self.coders, *[self.exposure] * (self.exposure not in (None, *self.coders))]

    @property
    def described(self) -> list[Numeric | Categorical]:
        return [self.coders[label] for label in self.attributes]

    @property
    def scales(self) -> Array:
        return np.concatenate([coder.scales for coder in self.described])

    @property
    def column_of(self) -> Array:
        return np.repeat(range(len(self.attributes)), [len(c.names) for c in self.described])

    @property
    def bundles(self) -> Array:
        """How many of the context's values go together, in order: a number's pieces, or one."""
        coders = (self.coders[label] for label in self.context)
        sizes = np.array([size for c in coders for size in (*[1] * len(c.names), c.pieces)])
        return sizes[sizes > 0]

    def encode(self, table: pd.DataFrame) -> Encoded:
        """Each column's numbers or levels, with a warning about any that are new or wild."""
        values = {label: coder.read(table[label]) for label, coder in self.coders.items()}
        surprises = [
            f"{coder.name!r} has {', '.join(found[:5])}{' and more' * (len(found) > 5)}"
            for label, coder in self.coders.items()
            if (found := coder.surprises(values[label]))
        ]
        if surprises:
            _checks.warn(
                f"Not seen in training: {'; '.join(surprises)}. Such a value counts as the "
                "training average, and contributes zero."
            )
        self.warn_of_wild(values)
        if self.exposure is not None:
            values[self.exposure] = _read_exposure(table[self.exposure], str(self.exposure))
        return Encoded(self, values, table.index)

    def warn_of_wild(self, values: dict[Any, Array]) -> None:
        found = [
            wild.describe(f"The column {coder.name!r}", values[label], coder.usual)
            for label, coder in self.coders.items()
            if isinstance(coder, Numeric) and label in values
        ]
        wild.warn(found)


def _read_exposure(column: pd.Series, name: str) -> Array:
    values = reading.read_numbers(column, name)
    if len(bad := np.flatnonzero(~(values > 0))):
        raise ValueError(
            f"The exposure {name!r} must be above zero, and is not, or is missing, at positions "
            f"{_checks.listing(bad)}. Drop those rows. Give the exposure itself, and not its log."
        )
    return values


def select(argument: str, chosen: Any, labels: list[Any]) -> list[Any]:
    """Resolves names, positions or a boolean mask to labels. An integer label beats a position."""
    if chosen is None:
        return labels
    items = [chosen] if isinstance(chosen, str | int | np.integer) else list(chosen)
    if len(items) == len(labels) and all(isinstance(item, bool | np.bool_) for item in items):
        items = [label for label, keep in zip(labels, items, strict=True) if keep]
    result = []
    for item in map(reading.tidy, items):
        if item in labels:
            result.append(labels[labels.index(item)])
        elif isinstance(item, int | np.integer) and -len(labels) <= item < len(labels):
            result.append(labels[item])
        else:
            raise ValueError(
                f"`{argument}` lists {item!r}, which is neither a column's name nor a position. "
                f"The columns are {_checks.listing(labels, 20)}."
            )
    if not result or len(set(result)) < len(result):
        raise ValueError(
            f"`{argument}` must list one or more columns, each once. Received:"
            f" {argument}={chosen!r}"
        )
    return result
