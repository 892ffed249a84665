"""What censored outcomes show without any model."""

from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array

_Z = 1.959964  # for 95%


def lifelines() -> Any:
    return _checks.optional_import("lifelines", extra="survival")


class Censoring:
    """Kaplan-Meier's chance of being still uncensored. At one time, events come first."""

    def __init__(self, time: Array, event: Array) -> None:
        # On this clock each distinct time has two ticks: its events, then its censorings.
        self._distinct, rank = np.unique(time, return_inverse=True)
        self._fit = lifelines().KaplanMeierFitter().fit(2 * rank + 2 - event, ~event)

    def before(self, times: Array) -> Array:
        return self._read(2 * np.searchsorted(self._distinct, times) + 1)

    def at(self, times: Array) -> Array:
        """On the last day no row lives longer, so those censored then stand for the survivors."""
        is_last = times == self._distinct[-1]
        return self._read(2 * np.searchsorted(self._distinct, times, "right") - is_last)

    def _read(self, ticks: Array) -> Array:
        return np.asarray(self._fit.survival_function_at_times(ticks))


def aalen_johansen(time: Array, event: Array, is_case: Array, at: float) -> tuple[float, ...]:
    """The share of rows with the cause by `at`, then the ends of its 95% interval.

    The variance is the delta method's, and the interval is symmetric in log(-log(1 - share)), so
    with one cause both are Kaplan-Meier's. lifelines' fitter breaks ties at random.
    """
    distinct, rank, leaving = np.unique(time, return_inverse=True, return_counts=True)
    count = np.searchsorted(distinct, at, "right")
    at_risk = leaving[::-1].cumsum()[::-1][:count].astype(float)
    events, cases = (np.bincount(rank, one)[:count] for one in (event, is_case))
    before = np.append(1, np.cumprod(1 - events / at_risk))[:count]
    steps = before * cases / at_risk
    share = float(steps.sum())
    if not 0 < share < 1 - 1e-12:
        return share, share, share
    later = share - steps.cumsum()
    variance = np.sum(
        later**2 * events / at_risk / np.maximum(at_risk - events, 1)
        + steps * before * (at_risk - cases) / at_risk**2
        - 2 * later * steps / at_risk
    )
    reach = _Z * np.sqrt(max(variance, 0)) / ((1 - share) * -np.log1p(-share))
    return share, *(1 - (1 - share) ** np.exp([-reach, reach]))
