"""Regression on a table's rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.preprocessing import StandardScaler

from cen._families import Family, resolve
from cen._table import reading, wild
from cen._types import Array
from cen.estimators import _options
from cen.estimators._base import ARGUMENTS, CENEstimator, Targets


class CENRegressor(RegressorMixin, CENEstimator):
    __doc__ = f"""A regressor whose every prediction comes from a linear model made for that row.

    The target may have several columns. Explanations are in its own units.
    {ARGUMENTS}
    """
    __module__ = "cen.estimators"  # pickles name this path

    _output_names: tuple[str, ...]
    _is_flat: bool

    def _read_targets(self, y: Any, weights: Array, counts: Array) -> Targets:
        values = _numbers(y)
        seen = values[weights > 0].T
        wild.warn([wild.describe("The target y", one, wild.usual_range(one)) for one in seen])
        family, mean, scale = self._family(), 0.0, 1.0
        if family.is_identity:
            scaler = StandardScaler().fit(seen.T, sample_weight=counts[weights > 0])
            mean, scale = scaler.mean_, scaler.scale_
        names = (
            [f"output {i}" for i in range(values.shape[1])]
            if values.shape[1] > 1
            else ["prediction"]
        )
        if isinstance(y, pd.DataFrame) or getattr(y, "name", None) is not None:
            names = [str(name) for name in pd.DataFrame(y).columns]
        return Targets(
            family=family,
            values=family.check_targets((values - mean) / scale, values.shape[1]),
            row_weights=weights,
            fitted={"_output_names": tuple(names), "_is_flat": np.asarray(y).ndim == 1},
            mean=mean,
            scale=scale,
        )

    def _layer_targets(self, y: Any) -> Array:
        if isinstance(y, pd.DataFrame) and sorted(map(str, y)) == sorted(self._output_names):
            y = y.rename(columns=str)[list(self._output_names)]
        return _numbers(y)

    def _family(self) -> Family:
        return resolve("linear")

    def _names(self) -> tuple[str, ...]:
        return self._output_names

    def predict(self, X: Any) -> Array:
        """Returns predictions, shaped like the training target."""
        predicted: Array = self._family().predict(self._scores(X))
        return predicted[:, 0] if self._is_flat else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns R²."""
        _options.check_order(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, self._layer_targets(y), sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _numbers(y: Any) -> Array:
    _options.require_complete(y)
    table = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y))
    columns = [
        reading.read_numbers(column, label if isinstance(label, str) else "y")
        for label, column in table.items()
    ]
    values = np.stack(columns, axis=1)
    _options.require_complete(values)
    return values
