"""A model's inputs, as the analyses take rows of them and remove parts from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks
from cen._types import Array, ArrayLike
from cen.inputs._partitions import Partition


class Rows:
    """A model's inputs as a flat list of arrays. Each kind of model says what kind they are."""

    arrays: list[Array]
    index: pd.Index | None = None  # the rows' labels, if they came as pandas objects
    coders: Sequence[Any] = ()  # what an estimator keeps of each column of its first array
    knows_baseline = True  # what stands in for a removed part does not depend on these rows

    @property
    def count(self) -> int:
        return int(self.arrays[0].shape[0])

    def take(self, rows: Array | slice | list[int]) -> list[Array]:
        return [dense(one[rows]) for one in self.arrays]

    def check_labels(self, values: ArrayLike | None, name: str) -> None:
        """Refuses a value for each row whose labels disagree with the rows'."""
        _checks.same_rows(inputs=self.index, **{name: values})

    def partition(self, position: int, baseline: Any = None, grid: int = 4) -> Partition:
        """How one array is cut into parts. The last two are as in `faithfulness`."""
        raise NotImplementedError

    def column_names(self) -> list[list[str] | None]:
        """The names of each array's columns, if it came as a table."""
        return [None] * len(self.arrays)

    def columns(self) -> dict[str, Array] | None:
        """All that an estimator reads of a table, by name."""
        return None

    def photos(self) -> Array | None:
        """The (rows, height, width, channels) input to show, if there is one."""
        return None

    def as_given(self, column: int, value: Any) -> Any:
        """A value of one of the first array's columns, in the type that the user's table has."""
        return value

    def pack(self, arrays: list[Array]) -> Any:
        """Other rows, in the structure that the user's model takes."""
        return arrays[0]

    def encode(self, arrays: list[Array]) -> list[Array]:
        """Other rows, as the flat inputs of the Keras model that computes the scores."""
        return arrays

    def tokens(self, arrays: list[Array]) -> tuple[Array, Array] | None:
        """One row's ids and each one's word or else -1, if the model tokenises the text itself."""
        return None

    def with_attributes(self, row: int, samples: Array) -> Any:
        """Copies of a row with other attributes, as another model of those would take them."""
        return samples


def dense(array: Any) -> Array:
    return np.asarray(array.toarray() if hasattr(array, "toarray") else array)
