"""Regression on a table's rows."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from cen import _checks
from cen._families import Family, resolve
from cen._families.tweedie import LogMean, Tweedie
from cen._table import outliers, reading
from cen._types import Array, ArrayLike, Table
from cen.estimators import _options
from cen.estimators._base import ARGUMENTS, CENEstimator, Targets
from cen.estimators._export import sql
from cen.estimators._fitting.fitted import Outcome

_FAMILIES = {"gaussian": "linear", "poisson": "poisson", "gamma": "gamma", "tweedie": "tweedie"}


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class CENRegressor(RegressorMixin, CENEstimator):
    __doc__ = f"""A regressor whose every prediction comes from a linear model made for that row.

    The target may have several columns. Explanations are in its own units, or with another
    `family` in those of its logarithm.
    {ARGUMENTS}
        family: `"gaussian"`; `"poisson"` for counts; `"gamma"` for amounts above zero; or
            `"tweedie"` for amounts that may be zero.
        exposure: For those three, a column of X to which the target's mean is proportional, such as
            the years observed. It is no context or attribute, unless you list it there.
        power: For `"tweedie"`, the power of the mean that the variance follows, between 1 and 2.
    """
    __module__ = "cen.estimators"  # pickles name this path

    family: str = "gaussian"
    exposure: Any = None
    power: float = 1.5

    def _new_family(self) -> Family:
        family = resolve(_FAMILIES[_checks.choice("family", self.family, _FAMILIES)])
        if self.exposure is not None and not family.has_exposure:
            raise ValueError('`exposure` needs `family="poisson"`, `"gamma"` or `"tweedie"`.')
        if not isinstance(family, Tweedie):
            return family
        if not 1 < _checks.non_negative("power", self.power) < 2:
            raise ValueError(
                '`power` must lie between 1 and 2. For those ends, use `family="poisson"` or '
                f'`"gamma"`. Received: power={self.power!r}'
            )
        return Tweedie(power=float(self.power))

    def _read_targets(self, y: Table, weights: Array, counts: Array) -> Targets:
        values = _numbers(y)
        seen = values[weights > 0].T
        family, (mean, scale) = self._new_family(), np.array([[0.0], [1.0]])
        for column in values.T:
            _refuse_outliers(column, weights > 0, family.is_identity)
        values = family.check_targets(values, values.shape[1])
        if family.is_identity:
            scaler = StandardScaler().fit(seen.T, sample_weight=counts[weights > 0])
            mean, scale = scaler.mean_, scaler.scale_
            values = (values - mean) / scale
        elif not seen.any(axis=1).all():
            raise ValueError("The target y is zero in every row, so there is no rate to learn.")
        elif family.has_dispersion:  # so that no unit of money changes a network's penalties
            size = np.average(values, 0, weights * counts)
            values, mean = values / size, np.log(size)
        names = [f"output {i}" for i in range(len(seen))] if len(seen) > 1 else ["prediction"]
        if isinstance(y, pd.DataFrame) or getattr(y, "name", None) is not None:
            names = [str(name) for name in pd.DataFrame(y).columns]
        outcome = Outcome(family=family, columns=tuple(names), is_flat=np.asarray(y).ndim == 1)
        return Targets(outcome, values, weights, mean, scale, self.exposure)

    def _layer_targets(self, y: Table) -> Array:
        return _numbers(_options.by_target(y, self._fitted.outcome.names))

    def _link(self, at: float | None) -> Any:
        _options.refuse_time(at)
        return np.asarray, self._means

    def _means(self, scores: Array) -> Array:
        predicted: Array = self._fitted.outcome.family.predict(scores)
        return predicted[:, 0] if self._fitted.outcome.is_flat else predicted

    def _predict_in_sql(self, query: sql.Query, scores: list[str]) -> dict[str, str]:
        outcome = self._fitted.outcome
        means = scores if outcome.family.is_identity else map(sql.exp, scores)
        names = (
            [f"prediction of {name}" for name in outcome.names] if scores[1:] else ["prediction"]
        )
        return dict(zip(names, means, strict=True))

    def predict(self, X: Table) -> Array:
        """Returns predictions, shaped like the training target."""
        return self._means(self._scores(X))

    def score(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> float:
        """Returns R², or with another `family` D²: the share of the deviance that is explained.

        D² is against one rate for all rows, times their `exposure`.
        """
        check_is_fitted(self, "_fitted")
        X, y, sample_weight = _options.read_rows(X, y, self, sample_weight=sample_weight)
        family, targets = self._fitted.outcome.family, self._layer_targets(y)
        if not isinstance(family, LogMean):
            return float(super().score(X, targets, sample_weight))
        encoded = self._encode(X)
        weights = _options.row_weights(sample_weight, len(targets))
        targets = family.check_targets(targets, self._fitted.outputs)
        pairs = zip(family.predict(self._fitted.scores(encoded)).T, targets.T, strict=True)
        each = [family.score(p[:, None], t[:, None], encoded.offset, weights) for p, t in pairs]
        return float(np.mean(each))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


def _numbers(y: Table) -> Array:
    _options.require_complete(y)
    table = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y))
    columns = [
        reading.read_numbers(column, label if isinstance(label, str) else "y")
        for label, column in table.items()
    ]
    values = np.stack(columns, axis=1)
    _options.require_complete(values)
    return values


def _refuse_outliers(values: Array, is_used: Array, is_linear: bool) -> None:
    """Refuses outliers. Under a log link or with an exposure, only codes count as such."""
    numbers, sizes = np.unique(values[is_used], return_counts=True)
    is_far = outliers.find_odd(numbers, sizes) & np.isin(numbers, outliers.USUAL_CODES)
    is_far = (is_far & (np.abs(numbers) > 9)) | (outliers.find_outliers(numbers, sizes) & is_linear)
    if is_far.any():
        rows = np.flatnonzero(np.isin(values, numbers[is_far]) & is_used)
        raise ValueError(
            f"The target y is {_checks.listing(numbers[is_far], 3)} at positions "
            f"{_checks.listing(rows)}, far from its other values, {numbers[~is_far][0]:.4g} to "
            f"{numbers[~is_far][-1]:.4g}. That would decide the whole fit. If it is a code or an "
            "error, drop those rows. If it is real, clip it, or fit the logarithm."
        )
