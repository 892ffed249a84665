"""The rows' labels, and the tables that they index."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cen._types import Array


class Labels(NamedTuple):
    levels: tuple[Array, ...] = ()  # one array of the rows' labels for each level of their index
    titles: tuple[Any, ...] = (None,)

    @classmethod
    def of(cls, index: pd.Index) -> "Labels":
        levels = (index.get_level_values(i).to_numpy(copy=True) for i in range(index.nlevels))
        return cls(tuple(levels), tuple(index.names))

    def take(self, rows: Array | slice) -> "Labels":
        return Labels(tuple(level[rows] for level in self.levels), self.titles)

    def as_index(self) -> pd.Index:
        if len(self.levels) == 1:
            return pd.Index(self.levels[0], name=self.titles[0], tupleize_cols=False)
        return pd.MultiIndex.from_arrays(self.levels, names=self.titles)

    def first(self) -> str:
        label = ", ".join(str(level[0]) for level in self.levels)
        return label if len(self.levels) == 1 else f"({label})"

    def long_index(self, kept: Array, axes: dict[str, Any]) -> pd.MultiIndex:
        """A line for each True entry of `kept`, which has the rows, and then the `axes`."""
        rows, *positions = np.nonzero(kept)
        labels = [pd.factorize(level) for level in self.levels]
        return pd.MultiIndex(
            levels=[*(distinct for _, distinct in labels), *axes.values()],
            codes=[*(codes[rows] for codes, _ in labels), *positions],
            names=[*("row" if name is None else name for name in self.titles), *axes],
        )

    def long_table(self, kept: Array, axes: dict[str, Any], **columns: Array) -> pd.DataFrame:
        """A table on `long_index`, with columns that are broadcast to the shape of `kept`."""
        data = {name: np.broadcast_to(one, kept.shape)[kept] for name, one in columns.items()}
        return pd.DataFrame(data, self.long_index(kept, axes))
