"""A model with some rows, as the analyses see it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import pandas as pd

from cen import _backend, _checks
from cen._types import Array, ArrayLike
from cen.explanations._linear_parts import LinearParts
from cen.inputs._rows import Rows


class GlassBox(NamedTuple):
    """All that it takes to compute an estimator elsewhere."""

    components: list[dict[str, Any]]
    terms: pd.DataFrame
    exposure: str | None


class FitSummary(NamedTuple):
    """What an estimator's fit knows, and a Keras model does not."""

    classes: Array | None = None  # the labels, in the order of the scores
    has_shared_weights: bool = False  # it found no use for row-specific ones
    glass_box: Callable[[], GlassBox | None] = lambda: None


class Subject:
    """A model's `input`, with the ways to `explain` rows, and to get `scores` and `targets`."""

    input: Rows
    parts: LinearParts  # the explanation of all its rows, made on first use
    fit = FitSummary()

    def explain(self, arrays: list[Array]) -> LinearParts:
        """The explanation of other rows, laid out as `input.arrays`."""
        raise NotImplementedError

    def scores(self, arrays: list[Array]) -> Array:
        """The scores of such rows, at no more cost than a prediction."""
        raise NotImplementedError

    def targets(self, y: ArrayLike | None) -> Any:
        """The rows' targets, in the form that the layer's loss takes."""
        if y is None:
            raise ValueError(
                "`y` is missing. Pass the targets, or a dataset whose batches are (inputs, targets)"
                " with one array of targets."
            )
        _checks.same_rows(inputs=self.input.index, y=y)
        return _backend.to_host(y) if keras.ops.is_tensor(y) else y

    def context_of(self, attribute: int) -> Array | None:
        """What a weight may depend on, or None if that includes the attribute itself."""
        raise NotImplementedError

    def in_keras(self) -> Any:
        """The same model as a `KerasSubject`, which has gradients and takes `input.encode`."""
        raise NotImplementedError
