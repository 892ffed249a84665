"""The values that a column may be changed to, and how far each is from another."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from cen import _checks
from cen._table import dates, outliers, reading, spelling
from cen._table.coders import Categorical, Coder, count_decimals
from cen._types import Array
from cen.analysis._counterfactuals.goal import read_range

_POINTS, _FEW_VALUES, _DAYS = 16, 12, 400
# Of the way from the old value to the new. They crowd near the new, to home in on a boundary.
_NEARER = np.append(np.arange(1, 8) / 8, 1 - 0.5 ** np.arange(4, 9))


@dataclasses.dataclass(frozen=True)
class Choices:
    values: Array  # numbers or levels
    scale: float | None = None  # of a number's change; a level's counts as 1
    decimals: int | None = None  # of the numbers between the values, if those are allowed too
    direction: int = 0
    centre: float = 0.0  # where a change of a missing number is measured from

    @classmethod
    def of_rows(cls, seen: Array) -> Self:
        """Choices from rows, with distances in median absolute deviations (Wachter et al. 2018)."""
        seen = seen[~pd.isna(seen)]
        if not len(seen) or isinstance(seen[0], str):
            return cls(np.unique(seen))
        seen = seen.astype(float)
        scale = float(np.median(np.abs(seen - np.median(seen))) or seen.std() or 1)
        numbers, sizes = np.unique(seen, return_counts=True)
        is_code = outliers.find_odd(numbers, sizes) & np.isin(numbers, outliers.USUAL_CODES)
        distinct = numbers[~is_code & ~outliers.find_outliers(numbers, sizes)]
        centre = float(np.median(seen))
        if len(distinct) <= _FEW_VALUES < len(seen) / 2:
            return cls(distinct, scale, centre=centre)
        inner = np.quantile(distinct, np.linspace(0, 1, _POINTS), method="nearest")
        found = cls(inner, scale, count_decimals(distinct, scale), centre=centre)
        return found._spread(*distinct[[0, -1]])

    @classmethod
    def of_coder(cls, coder: Coder) -> Self:
        """Choices from what an estimator kept of training. Distances are standard deviations."""
        if isinstance(coder, Categorical):
            return cls(np.array(sorted(coder.levels), object))
        if coder.is_flag:
            return cls(np.unique(coder.usual), coder.scale, centre=coder.mean)
        return cls(coder.knots, coder.scale, coder.decimals, centre=coder.mean)._spread(
            *coder.usual
        )

    def in_whole_days(self) -> Self:
        days = dates.to_moments(np.linspace(self.values[0], self.values[-1], _DAYS)).astype(
            "datetime64[D]"
        )
        return dataclasses.replace(self, values=dates.to_years(np.unique(days)), decimals=None)

    def _spread(self, low: float, high: float) -> Self:
        values = np.append(self.values, np.linspace(low, high, _POINTS))
        values = np.append(
            values if self.decimals is None else values.round(self.decimals), [low, high]
        )
        is_whole = (values == values.round()) | bool(self.decimals)
        return dataclasses.replace(
            self, values=np.unique(values[is_whole & (low <= values) & (values <= high)])
        )

    def limited(self, name: str, limit: Any) -> Self:
        subject = f"The limit of {name!r}"
        is_list = isinstance(limit, Sequence | np.ndarray | set) and not isinstance(limit, str)
        if self.scale is None:
            find = spelling.Vocabulary(self.values).find
            levels: Any = np.array(list(map(find, limit if is_list else ())), object)
            if not len(levels) or not set(levels) <= set(self.values):
                known = _checks.listing(self.values, 20)
                raise ValueError(
                    f"{subject} must list some of its levels, {known}. Received: {limit!r}"
                )
            return dataclasses.replace(self, values=np.unique(levels))
        if isinstance(limit, str) and limit in ("increase", "decrease"):
            return dataclasses.replace(self, direction=1 if limit == "increase" else -1)
        if not is_list:
            raise ValueError(
                f'{subject} must be "increase", "decrease", a (low, high) range or a list. '
                f"Received: {limit!r}"
            )
        if len(limit) != 2 or isinstance(limit, set):
            values = reading.read_numbers(pd.Series(list(limit), dtype=object), name)
            return dataclasses.replace(
                self, values=np.unique(values[~np.isnan(values)]), decimals=None
            )
        ends = np.array(read_range(subject, limit))
        low, high = np.where(np.isinf(ends), self.values[[0, -1]], ends)
        if self.decimals is None:
            return dataclasses.replace(
                self, values=self.values[(low <= self.values) & (self.values <= high)]
            )
        return self._spread(low, high)

    def instead_of(self, old: Any, new: Any = None) -> Array:
        """The values that may replace `old`. With `new`, also some on the way there."""
        values = self.values
        if new is not None and self.decimals is not None:
            start = self.centre if pd.isna(old) else old
            between = (start + (new - start) * _NEARER).round(self.decimals)
            values = np.union1d(values, between[(values[0] <= between) & (between <= values[-1])])
        return (
            values[(values - old) * self.direction > 0] if self.direction else values[values != old]
        )

    def distance(self, old: Any, new: Array) -> Array:
        if self.scale is None:
            return np.ones(len(new))
        if pd.isna(old):
            return 1 + np.abs(new - self.centre) / self.scale
        return np.abs(new - old) / self.scale


def allowed(
    names: list[str], usual: list[Choices], mutable: Any, limits: Mapping | None
) -> dict[int, Choices]:
    """The choices for each column that may change, by the column's position."""

    def find(argument: str, name: Hashable) -> int:
        for text in spelling.find_headers([name, f"column {name}"], names).values():
            return names.index(text)
        if isinstance(name, int) and 0 <= name < len(names):
            return name
        raise ValueError(
            f"`{argument}` names {name!r}, and the model reads {_checks.listing(names, 20)}."
        )

    if limits is not None and not isinstance(limits, Mapping):
        raise ValueError(
            f'`limits` must be a dict, such as {{"age": "increase"}}. Received: {limits!r}'
        )
    usual = list(usual)
    for name, limit in (limits or {}).items():
        place = find("limits", name)
        usual[place] = usual[place].limited(names[place], limit)
    mutable = names if mutable is None else [mutable] if np.isscalar(mutable) else mutable
    places = sorted({find("mutable", name) for name in mutable})
    return {place: usual[place] for place in places if len(usual[place].values)}
