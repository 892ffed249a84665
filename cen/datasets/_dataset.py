"""What every loader returns."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cen._types import Array


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Dataset:
    """Rows of context, attributes and targets. Select rows with a slice, positions or a mask.

    Attributes:
        context: (rows, ...), what the network reads.
        attributes: (rows, attributes), what the explanation is stated in.
        targets: (rows, ...), as `model.fit` takes them.
        attribute_names: One name for each attribute.
        vocabulary: For text, the word that each number in the context stands for. Otherwise None.
        true_weights: For synthetic data, the weights that made the targets, shaped like
            `Explanation.weights`. Otherwise None.
        true_bias: Likewise, shaped like `Explanation.bias`.
    """

    context: Array
    attributes: Array
    targets: Array
    attribute_names: list[str]
    vocabulary: list[str] | None = None
    true_weights: Array | None = None
    true_bias: Array | None = None

    @property
    def inputs(self) -> list[Array]:
        """The list `[context, attributes]`, for a model whose inputs are in that order."""
        return [self.context, self.attributes]

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Array | Sequence[int] | slice) -> "Dataset":
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise TypeError(
                "A Dataset is not a tuple. Read `.inputs` and `.targets`, or select rows with a "
                f"slice or a list of positions. Received: {rows!r}"
            )
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)

    def __repr__(self) -> str:
        shapes = (f"{k}={v.shape}" for k, v in vars(self).items() if isinstance(v, np.ndarray))
        return f"Dataset({', '.join(shapes)})"
