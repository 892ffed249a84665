"""The columns that a fit reads, and rows that are encoded by them."""

import dataclasses
import functools
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from cen import _checks
from cen._table import dates, reading, spelling
from cen._table.coders import Categorical, Coder, Numeric
from cen._types import Array, ColumnChoice

_FEW_LEVELS, _MAX_LEVELS = 50, 500  # a column always has room for the first, and never for more
_ROOM, _MAX_CELLS = 2000, 5 * 10**7  # encoded values: times the outputs, and times the rows


@dataclasses.dataclass(frozen=True)
class Encoded:
    """Some rows' numbers and levels, in the forms that the models take."""

    columns: "Columns"
    values: dict[Any, Array]
    index: pd.Index
    inputs: dict[Any, Any] = dataclasses.field(default_factory=dict)  # each one's `Reading`

    def _side_by_side(self, pieces: Iterable[Array]) -> Array:
        return np.hstack([np.zeros((len(self.index), 0)), *pieces])

    @functools.cached_property
    def context(self) -> Array:
        """The context columns, encoded for a network."""
        coders = self.columns.coders
        return self._side_by_side(coders[c].context(self.values[c]) for c in self.columns.context)

    @functools.cached_property
    def matrix(self) -> Array:
        """Every column that is in use, in raw units, measured from the training means.

        It lies in memory column by column, as the additive fit reads it, which saves a copy.
        """
        coders = self.columns.coders
        pieces = [one.attributes(self.values[c]) for c, one in coders.items()]
        made = np.empty((len(self.index), sum(one.shape[1] for one in pieces)), order="F")
        return np.concatenate(pieces, axis=1, out=made) if pieces else made

    @functools.cached_property
    def attributes(self) -> Array:
        """The attribute columns in raw units, measured as in `matrix`."""
        if self.columns.attributes == list(self.columns.coders):
            return self.matrix
        coders = self.columns.coders
        return self._side_by_side(
            coders[c].attributes(self.values[c]) for c in self.columns.attributes
        )

    @property
    def offset(self) -> Array:
        """(rows, 1): the logarithm of any exposure."""
        exposure = self.values.get(self.columns.exposure, np.ones(len(self.index)))
        return np.log(exposure)[:, None]

    @property
    def raw_values(self) -> Array:
        """The attributes, with dates as texts."""
        pairs = zip(self.columns.attributes, self.columns.described, strict=True)
        each = (dates.to_texts(self.values[c]) if o.is_date else self.values[c] for c, o in pairs)
        return self._side_by_side(one[:, None] for one in each)

    def take(self, rows: Array) -> "Encoded":
        values, inputs = (
            {c: v[rows] for c, v in one.items()} for one in (self.values, self.inputs)
        )
        return Encoded(self.columns, values, self.index[rows], inputs)

    def setting(self, label: Hashable, value: object) -> "Encoded":
        column = np.full_like(self.values[label], value)
        values = self.columns.with_seasons(self.values | {label: column})
        return dataclasses.replace(self, values=values)


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns in use, by their label in the training table."""

    labels: list[Any]  # of the whole training table
    coders: dict[Any, Coder]  # a date's seasons follow it, under their names
    context: list[Any]
    attributes: list[Any]
    exposure: Any = None  # it has a coder only if the user lists it among the others too
    headers: dict[Any, str] = dataclasses.field(default_factory=dict)  # that had stray spaces
    inputs: Sequence[Any] = ()  # the columns of texts, photos and series, which have no coder

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        context: Any,
        attributes: Any,
        counts: Array,
        exposure: Any = None,
        outputs: int = 1,
        signed: Collection[Any] = (),
        inputs: Sequence[Any] = (),
    ) -> "Columns":
        labels = list(table.columns)
        if exposure is not None:
            if np.ndim(exposure):
                raise ValueError("`exposure` must name one column of X. Put its values there.")
            (exposure,) = select("exposure", [exposure], labels)
        others = [
            label
            for label in reading.without_blank_columns(table)
            if label not in (exposure, *inputs)
        ]
        context, attributes = (others if one is None else one for one in (context, attributes))
        context = [] if np.shape(context) == (0,) else select("context", context, labels)
        is_empty = inputs and np.shape(attributes) == (0,)
        attributes = [] if is_empty else select("attributes", attributes, labels)
        context, attributes = ([c for c in one if c not in inputs] for one in (context, attributes))
        used = list(dict.fromkeys([*context, *attributes]))
        names = {one: f"column {one}" if isinstance(one, int) else str(one) for one in used}
        kinds = {label: reading.kind_of(table[label], name) for label, name in names.items()}
        levels = {c: reading.read_levels(table[c], names[c]) for c in used if kinds[c] == "level"}
        sizes = np.array([len(texts) for _, texts in levels.values()])
        room = min(_ROOM // outputs, _MAX_CELLS // len(table))
        room -= 2 * len(used) + sizes[sizes <= _FEW_LEVELS].sum()
        limit = int(np.clip(room / max(np.sum(sizes > _FEW_LEVELS), 1), _FEW_LEVELS, _MAX_LEVELS))
        coders: dict[Any, Coder] = {}
        for label, name in names.items():
            if label in levels:
                coders[label] = Categorical.fit(name, *levels[label], counts, limit)
                continue
            is_date = kinds[label] == "date"
            values = (reading.read_dates if is_date else reading.read_numbers)(table[label], name)
            coder = Numeric.fit(name, values, counts, label in signed, is_date=is_date)
            coders[label] = coder
            if is_date and label in context and label not in signed:
                seasons = _seasons(label, coder, coder.read(table[label])[0], counts)
                coders |= {one.name: one for one in seasons if one.name not in labels}
        context, attributes = (_insert_seasons(one, coders) for one in (context, attributes))
        return cls(labels, coders, context, attributes, exposure, inputs=inputs)

    def without(self, labels: Collection[Any]) -> Self:
        return dataclasses.replace(
            self,
            coders={label: one for label, one in self.coders.items() if label not in labels},
            context=[label for label in self.context if label not in labels],
            attributes=[label for label in self.attributes if label not in labels],
        )

    def with_coder(self, label: Hashable, coder: Coder) -> Self:
        return dataclasses.replace(self, coders=self.coders | {label: coder})

    def find(self, column: Hashable) -> tuple[Any, Coder]:
        """The label and the coder of a column that the user names."""
        label = select("column", [column], self.labels)[0]
        if label in self.inputs:
            raise ValueError(f"{column!r} has no single value to set. See `explain(X).within`.")
        if label not in self.coders:
            raise ValueError(
                f"The model does not read {column!r}. It reads {_checks.listing(self.needed)}."
            )
        return label, self.coders[label]

    def label_of(self, name: str) -> Any:
        return next(label for label, coder in self.coders.items() if coder.name == name)

    @property
    def needed(self) -> list[Any]:
        """The labels that a table must have."""
        labels = [label for label, coder in self.coders.items() if coder.season_of is None]
        labels += self.inputs
        return labels if self.exposure in (None, *labels) else [*labels, self.exposure]

    @property
    def described(self) -> list[Coder]:
        return [self.coders[label] for label in self.attributes]

    @property
    def scales(self) -> Array:
        return np.concatenate([[], *(coder.scales for coder in self.described)])

    @property
    def column_of(self) -> Array:
        return np.repeat(np.arange(len(self.attributes)), [len(c.names) for c in self.described])

    @property
    def bundles(self) -> Array:
        """How many of the context's values go together, in order: a number's pieces, or one."""
        coders = (self.coders[label] for label in self.context)
        sizes = np.array([size for c in coders for size in (*[1] * len(c.names), c.pieces)])
        return sizes[sizes > 0]

    def encode(self, table: pd.DataFrame, is_training: bool = False) -> Encoded:
        """Each column's numbers or levels, with one warning about any that cannot be used."""
        values, notes = {}, []
        for label, coder in self.coders.items():
            if coder.season_of is None:
                values[label], unseen = coder.read(table[label])
                if unseen and not (is_training and isinstance(coder, Categorical)):
                    more = " and more" if len(unseen) > 5 else ""
                    notes.append(f"{coder.name!r} has {', '.join(unseen[:5])}{more}")
        if notes:
            _checks.warn(
                f"Not seen in training, or too seldom: {'; '.join(notes)}. An outlier counts as "
                "missing, and a level as a rare one. If training had none of those either, the "
                "value counts as the average."
            )
        if self.exposure is not None:
            values[self.exposure] = _read_exposure(table[self.exposure], str(self.exposure))
        return Encoded(self, self.with_seasons(values), table.index)

    def with_seasons(self, values: dict[Any, Array]) -> dict[Any, Array]:
        """The values, with each date's seasons worked out from it."""
        result = dict(values)
        for label, coder in self.coders.items():
            if coder.season_of is not None:
                date, kind = coder.season_of
                source: Any = self.coders[date]
                result[label] = dates.season(source.amounts(values[date]), kind)
        return result


def _seasons(label: Hashable, date: Numeric, years: Array, counts: Array) -> list[Numeric]:
    """A date's seasons that vary, and come round often enough to be told from a trend."""
    days, result = np.ptp(date.usual) * 365, []
    for kind, needed in dates.SEASONS.items():
        values = dates.season(date.amounts(years), kind)
        if days >= needed and len(np.unique(values[~np.isnan(values)])) > 2:
            coder = Numeric.fit(f"{date.name} ({kind})", values, counts, season_of=(label, kind))
            result.append(dataclasses.replace(coder, flags={}))  # the date's own flags say it
    return result


def _insert_seasons(labels: list[Any], coders: dict[Any, Coder]) -> list[Any]:
    """The labels, with each date's seasons after it."""
    groups = {label: [label] for label in labels}
    for label, coder in coders.items():
        if coder.season_of is not None and coder.season_of[0] in groups:
            groups[coder.season_of[0]].append(label)
    return [label for group in groups.values() for label in group]


def _read_exposure(column: pd.Series, name: str) -> Array:
    values = reading.read_numbers(column, name)
    if len(bad := np.flatnonzero(~(values > 0))):
        raise ValueError(
            f"The exposure {name!r} must be above zero, and is not, or is missing, at positions "
            f"{_checks.listing(bad)}. Drop those rows. Give the exposure itself, and not its log."
        )
    return values


def select(argument: str, chosen: ColumnChoice, labels: list[Any]) -> list[Any]:
    """Resolves names, positions or a boolean mask to labels. An integer label beats a position."""
    if chosen is None:
        return labels
    items = [chosen] if isinstance(chosen, str | int | np.integer) else list(chosen)
    if len(items) == len(labels) and all(isinstance(item, bool | np.bool_) for item in items):
        items = [label for label, keep in zip(labels, items, strict=True) if keep]
    result = []
    items = list(map(spelling.tidy, items))
    found = spelling.find_headers(items, labels)
    for item in items:
        if item in found:
            result.append(found[item])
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
