"""Keeps shap's names on the right axis when there are as many outputs as attributes."""

from typing import Any

import shap
from slicer import Alias


class SquareExplanation(shap.Explanation):
    """An explanation for shap, which copies one to index it and guesses names' axis by length."""

    def __copy__(self) -> Any:
        copy = super().__copy__()
        copy.__class__ = SquareExplanation
        if self.values.ndim == 2 and self.data.ndim == 1:  # one row: attributes by outputs
            copy.feature_names = Alias(list(self.feature_names), 0)
        return copy
