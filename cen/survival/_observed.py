"""What censored outcomes show without any model."""

from typing import Any, Literal

import numpy as np

from cen import _checks
from cen._types import Array

_Z = 1.959964  # for 95%


def lifelines() -> Any:
    return _checks.optional_import("lifelines", extra="survival")


class Censoring:
    """The chance of being under observation: entered, and not yet censored.

    It is the share of rows at risk, over Kaplan-Meier's survival. At one time, events come first.
    """

    def __init__(self, time: Array, event: Array, entry: Array | None = None) -> None:
        self._time, self._entry = np.sort(time), None if entry is None else np.sort(entry)
        self._distinct, rank = np.unique(time, return_inverse=True)
        hazards = np.bincount(rank, event) / _at_risk(
            self._time, self._entry, self._distinct, "left"
        )
        self._survival = np.append(1, np.cumprod(1 - hazards))
        if not self._survival[:-1].all():
            raise ValueError(
                f"All rows at risk had their event by {self._distinct[hazards.argmax()]:g}, before "
                "others entered. Score from a later time: drop the rows that end by then."
            )

    def before(self, times: Array) -> Array:
        return self._read(times, "left")

    def at(self, times: Array) -> Array:
        """The chance at each time. Those censored on the last day stand for the survivors."""
        return np.where(times == self._time[-1], self.before(times), self._read(times, "right"))

    def _read(self, times: Array, side: Literal["left", "right"]) -> Array:
        survival = self._survival[np.searchsorted(self._distinct, times, side)].clip(1e-300)
        return _at_risk(self._time, self._entry, times, side) / len(self._time) / survival


def _at_risk(time: Array, entry: Array | None, moments: Array, side: Any) -> Array:
    """Counts the rows at risk just before each moment or after, from sorted times and entries."""
    entered = len(time) if entry is None else np.searchsorted(entry, moments, side)
    return np.asarray(entered - np.searchsorted(time, moments, side), float)


def aalen_johansen(
    time: Array, event: Array, is_case: Array, at: float, entry: Array | None = None
) -> tuple[float, ...]:
    """The share of rows with the cause by `at`, then the ends of its 95% interval.

    The variance is the delta method's, and the interval is symmetric in log(-log(1 - share)), so
    with one cause both are Kaplan-Meier's. lifelines' fitter breaks ties at random.
    """
    distinct, rank = np.unique(time, return_inverse=True)
    count = np.searchsorted(distinct, at, "right")
    at_risk = _at_risk(
        np.sort(time), None if entry is None else np.sort(entry), distinct[:count], "left"
    )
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
