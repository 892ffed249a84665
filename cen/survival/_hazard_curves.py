"""What follows from hazards that are constant inside each interval, in closed form."""

import numpy as np

from cen._types import Array

_STEPS = 4  # straight pieces that stand in for an interval's curve


class HazardCurves:
    """Past the grid, every curve keeps its last value."""

    def __init__(self, logs: Array, grid: Array) -> None:
        """`logs` are (rows, causes, intervals) log hazards."""
        hazards = np.exp(logs.clip(-300, 300))
        self.edges, self.num_causes = np.append(0, grid), logs.shape[1]
        self._total, self._widths = hazards.sum(axis=1), np.diff(self.edges)
        self._shares = hazards / self._total[:, None]
        self._passed = np.pad(np.cumsum(self._total * self._widths, axis=1), ((0, 0), (1, 0)))

    def __len__(self) -> int:
        return len(self._total)

    def _locate(self, times: Array) -> tuple[Array, Array]:
        """Each time's interval, and the (rows, times) hazard that has built up inside it."""
        times = np.minimum(times, self.edges[-1])
        interval = np.searchsorted(self.edges[1:], times)
        return interval, self._total[:, interval] * (times - self.edges[interval])

    def survival(self, times: Array) -> Array:
        interval, inside = self._locate(times)
        return np.exp(-self._passed[:, interval] - inside)

    def incidence(self, times: Array) -> Array:
        """(rows, causes, times)"""
        interval, inside = self._locate(times)
        exposed = self._shares * np.exp(-self._passed[:, None, :-1])
        steps = exposed * -np.expm1(-self._total * self._widths)[:, None]
        before = np.pad(steps.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        return before[..., interval] - exposed[..., interval] * np.expm1(-inside)[:, None]

    def restricted_mean(self, end: float) -> Array:
        spent = (end - self.edges[:-1]).clip(0, self._widths)
        areas = np.exp(-self._passed[:, :-1]) * -np.expm1(-self._total * spent) / self._total
        return areas.sum(axis=1)

    def median(self) -> Array:
        spent = ((np.log(2) - self._passed[:, :-1]) / self._total).clip(0, self._widths)
        return np.where(self._passed[:, -1] >= np.log(2), spent.sum(axis=1), np.inf)

    def as_lines(self) -> tuple[Array, Array]:
        """Times, and each row's survival at them, close enough to join by straight lines."""
        positions = np.arange(len(self._widths) * _STEPS + 1) / _STEPS
        knots = np.interp(positions, np.arange(len(self.edges)), self.edges)
        return knots, self.survival(knots)
