"""What turns a column of texts, photos or series into features that add up over its parts."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse

from cen._table.spelling import is_blank_cell
from cen._types import Array
from cen.inputs._partitions import Partition
from cen.inputs._texts import Texts


class Design(NamedTuple):
    """Some cells' features, each summed over the cell's parts. Weights are for both, in turn."""

    counts: scipy.sparse.csr_array  # (cells, words)
    features: Array  # (cells, features)
    # (damaged copies, features): the kept parts' features in the whole cell, less the copy's own.
    gaps: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Masked:
    """A cell with some parts removed. A copy of a photo or a series would take more memory."""

    cell: Any
    kept: Array  # a grid of regions, or (windows, channels)


@dataclasses.dataclass(kw_only=True, eq=False)
class Reader:
    """One column's reader. Its fields are learnt by `fit`, and are what a pickle holds."""

    kind: ClassVar[str]  # in pickles

    name: str

    @property
    def noun(self) -> str:
        """What a place of the evidence is."""
        raise NotImplementedError

    def read_cell(self, cell: Any) -> Any:
        """A checked cell, or None if it holds nothing. A ValueError says what the cell is."""
        raise NotImplementedError

    def fit(self, cells: Sequence[Any], rows: Array, verbose: bool) -> Design:
        """Learns from the distinct training cells, which stand for so many `rows` each."""
        raise NotImplementedError

    def evidence(self, cells: Sequence[Any], weights: Array, verbose: bool) -> list[Array]:
        """For each cell, its places' features times the (features, n) weights: (places, n)."""
        raise NotImplementedError

    def partition(self, position: int) -> Partition:
        """How parts are removed from a cell that is not missing."""
        raise NotImplementedError

    def empty_shape(self) -> tuple[int, ...]:
        """The shape of a missing cell's places."""
        return (0,)

    def describe(self, cell: Any) -> str:
        """A cell as a table shows it."""
        raise NotImplementedError

    def texts(self, cells: Array) -> Texts | None:
        """The cells with their words, if they are texts."""
        return None

    def channel_names(self) -> tuple[str, ...]:
        return ()

    def read(self, column: pd.Series) -> Array:
        """The checked cells. A repeated one is read once."""
        cells, found = column.to_numpy(object), {}
        for row, cell in enumerate(cells):
            if (key := _key(cell)) in found:
                continue
            try:
                found[key] = None if is_blank_cell(cell) else self.read_cell(cell)
            except ValueError as error:
                label = column.index[row]
                raise ValueError(
                    f"In the column {self.name!r}, row {label} (position {row}) {error}"
                ) from None
        return objects([found[_key(cell)] for cell in cells])

    def to_stored(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in dataclasses.fields(self)}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


def objects(items: Iterable[Any]) -> Array:
    """A flat array of the items, which may be arrays themselves."""
    return np.fromiter(items, object)


def _key(cell: Any) -> Hashable:
    if isinstance(cell, Masked):
        return _key(cell.cell), cell.kept.tobytes()
    return cell if isinstance(cell, str) else id(cell)


def distinct(cells: Array) -> tuple[list[Any], Array]:
    """The different cells that are not missing, and each row's place among them, or -1."""
    places, _ = pd.factorize(objects(None if one is None else _key(one) for one in cells))
    numbers, firsts = np.unique(places, return_index=True)
    return list(cells[firsts[numbers >= 0]]), places


def batches(sizes: Sequence[int], limit: int) -> list[Array]:
    """The positions of cells of like size, in runs whose sizes add up to about the limit."""
    order = np.argsort(sizes, kind="stable")
    runs = np.cumsum(np.take(sizes, order)) // limit
    return np.split(order, np.flatnonzero(np.diff(runs)) + 1) if len(order) else []


def adding(owners: Array, count: int) -> scipy.sparse.csr_array:
    """(count, items): the matrix that adds each item to its owner. The owner -1 is nobody."""
    items = np.flatnonzero(owners >= 0)
    entries = np.ones(len(items), "float32"), (owners[items], items)
    return scipy.sparse.csr_array(entries, (count, len(owners)))


def no_counts(cells: int) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((cells, 0), dtype="float32")
