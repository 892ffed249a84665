"""Hazards for events that are known only to lie in a window of time. For fitting alone."""

import dataclasses
from typing import Any

import numpy as np

from cen._families.base import Family
from cen._families.hazard import Hazard
from cen._types import Array


@dataclasses.dataclass(frozen=True, eq=False)
class WindowedHazard(Hazard):
    """Hazards for events that are known only to lie in a window.

    An event of cause k in (l, u] has the likelihood S(l) (1 - exp(-B)) B_k / B.
    B_k is that cause's hazard summed over the window, and B that of all causes. Targets have each
    interval's share of the window in place of the event's mark, the time at risk up to l, and last
    the window's width. With a width of zero this is the likelihood of an exact time.
    """

    @property
    def exact(self) -> Hazard:
        return Hazard(**{one.name: getattr(self, one.name) for one in dataclasses.fields(self)})

    def with_windows(self, outcomes: Array, lower: Array) -> Array:
        """Targets, from (rows, 2 or 3) outcomes whose time is the end of any window."""
        exact, start = self.exact, np.array(outcomes)
        events, at_risk = exact.split(exact.check_targets(outcomes, 0))
        start[:, 0] = np.where(events.any(axis=(1, 2)), lower, outcomes[:, 0])
        before = exact.split(exact.check_targets(start, 0))[1]
        width = (at_risk - before).sum(axis=2, keepdims=True)
        shares = events.sum(axis=2, keepdims=True) * (at_risk - before) / width.clip(1e-300)
        events = np.where(width > 0, shares, events)
        return np.hstack([self._flat(events), before[:, 0], width[:, 0]])

    def split(self, targets: Array) -> tuple[Array, Array]:
        return super().split(targets[..., :-1])

    def _window(self, scores: Array, targets: Array) -> tuple[Array, Array, Array]:
        """The hazards, each interval's (rows, 1, intervals) time in the window, and B."""
        hazards = self.by_cause(self.predict(scores))
        spans = self.split(targets)[0].sum(axis=1, keepdims=True) * targets[:, -1:, None]
        return hazards, spans, np.sum(hazards * spans, axis=(1, 2)).clip(1e-300)

    def loss(self, scores: Array, targets: Array) -> Array:
        (hazards, _, total), (shares, at_risk) = self._window(scores, targets), self.split(targets)
        own = np.sum(hazards * shares, axis=(1, 2)) + ~shares.any(axis=(1, 2))
        logs = np.log(own.clip(1e-300)) + np.log(-np.expm1(-total) / total)
        return np.sum(hazards * at_risk, axis=(1, 2)) - logs

    def _completed(self, scores: Array, targets: Array) -> Array:
        """Exact targets with the same gradient: the expected events and times at risk."""
        hazards, spans, total = self._window(scores, targets)
        shares, at_risk = self.split(targets)
        events = shares * hazards
        events /= events.sum(axis=(1, 2), keepdims=True).clip(1e-300)
        at_risk = at_risk + _derivatives(total)[0][:, None, None] * spans
        return np.hstack([self._flat(events), at_risk[:, 0]])

    def gradient(self, scores: Array, targets: Array) -> Array:
        return self.exact.gradient(scores, self._completed(scores, targets))

    def information(self, scores: Array, targets: Array, directions: Array) -> Array:
        """The curvature, less a negative part that acts only between one window's intervals."""
        hazards, spans, total = self._window(scores, targets)
        along = self._flat(hazards * spans) @ directions
        lost = _derivatives(total)[1][:, None, None] * along[:, None] * along[..., None]
        return self.exact.information(scores, self._completed(scores, targets), directions) + lost

    def curvature(self, scores: Array, targets: Array) -> Array:
        return self.information(scores, targets, np.eye(scores.shape[1]))

    def start(self, targets: Array, weights: Array | None = None, offset: Any = 0.0) -> Array:
        low = np.full((len(targets), self.count_outputs(targets)), -60.0)  # half of each window
        return self.exact.start(self._completed(low, targets), weights)

    def tied(self, targets: Array, offset: Array) -> tuple[Family, Array, Array]:
        scores = offset + np.zeros(self.count_outputs(targets))
        return self.exact.tied(self._completed(scores, targets), offset)


def _derivatives(total: Array) -> tuple[Array, Array]:
    """The first and the second of log(B / (1 - exp(-B)))."""
    safe = total.clip(1e-3)
    odds = np.exp(-safe) / -np.expm1(-safe)
    first = np.where(total < 1e-3, 1 / 2 - total / 12, 1 / safe - odds)
    return first, np.where(total < 1e-3, -1 / 12, odds * (1 + odds) - safe**-2)
