"""The paper's survival model: the classes are a grid's intervals, then "beyond the grid"."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from cen._families.arrays import ops_for
from cen._families.base import Directions, Views, edges, waves
from cen._families.categorical import Categorical
from cen._families.wording import Intervals
from cen._types import Array, ArrayLike, Tensor
from cen.survival import _data


@dataclasses.dataclass(frozen=True, eq=False)
class Mtlr(Categorical):
    """Eq. 7.20 allows only label sequences that switch from 0 to 1 once. So an event in interval j
    collects the scores from j to the end, and no recursion is needed."""

    name, activations, logit_losses = "survival", (), ()
    has_classes = is_relative = False
    emits_logs = scores_accumulate = True
    is_cumulative: bool = False  # the scores are those sums already

    @property
    def wording(self) -> Intervals:
        other = "surviving the whole grid" if self.is_cumulative else "the next interval"
        return Intervals(
            grid=self.time_grid, time_unit=self.time_unit, units=f"log-odds against {other}"
        )

    def cumulative(self) -> Self:
        return dataclasses.replace(self, is_cumulative=True)

    def view(self, values: Array) -> Array:
        return np.asarray(_sum_to_end(values)) if self.is_cumulative else values

    def logits(self, scores: Tensor) -> Tensor:
        ops, totals = ops_for(scores), scores if self.is_cumulative else _sum_to_end(scores)
        return ops.concatenate([totals, ops.zeros_like(scores[..., :1])], axis=-1)

    def pull_back(self, slopes: Array) -> Array:
        return slopes[..., :-1] if self.is_cumulative else slopes[..., :-1].cumsum(axis=-1)

    def to_scores(self, predicted: Array) -> Array:
        return self.view(-np.diff(np.log(predicted.clip(1e-30)), axis=1))

    def information(self, scores: Array, targets: Array, directions: Array) -> Array:
        """The information of one yes-or-no outcome for each interval at risk.

        Its mean is the curvature's, which censoring can make negative for a row.
        """
        chances = self.predict(scores) + 1e-300
        later = _sum_to_end(chances)
        hazard, logits = (chances / later)[:, :-1], self.logits(directions.T)
        means = _sum_to_end(chances[:, None] * logits) / later[:, None]
        slopes = logits[:, :-1] - means[..., 1:]
        weights = sum(_exposure(targets)) * hazard * (1 - hazard)
        return (slopes * weights[:, None]) @ slopes.swapaxes(1, 2)

    def directions(self, start: Array) -> Directions:
        """How the scores move with each interval's log hazard: all together, or in waves."""
        later = _sum_to_end(self.predict(start))
        totals, (changes, slow) = -np.diff(np.log(later)), waves(len(start))
        passed = np.cumsum(totals[:, None] * changes, axis=0)
        logs = (totals / -np.expm1(-totals))[:, None] * changes - passed
        matrix = -np.diff(np.vstack([logs, -passed[-1]]), axis=0)
        return Directions(self.view(matrix.T).T, [(0,)], [tuple(range(1, slow + 1))] * bool(slow))

    def start(self, targets: Array, weights: Array | None = None, offset: Any = 0.0) -> Array:
        """The life-table estimate, smoothed so that no score is infinite."""
        weights = np.ones(len(targets)) if weights is None else weights
        events, survived = (weights @ one for one in _exposure(targets))
        hazard = (events + 0.5) / (events + survived + 1)
        logs = np.log(np.append(hazard, 1)) + np.append(0, np.log1p(-hazard).cumsum())
        return self.view(-np.diff(logs))

    def shares_after(self, time: Tensor) -> Tensor:
        """(rows, m + 1): how much of each outcome lies after each time."""
        ops, (left, right) = ops_for(time), edges(self.time_grid, time)
        inside = ops.clip((right - time[:, None]) / (right - left), 0.0, 1.0)
        return ops.concatenate([inside, ops.ones_like(time[:, None])], axis=1)

    def possible_outcomes(self, time: Tensor, event: Tensor) -> Tensor:
        """(rows, m + 1) targets. A censored row counts all that is still possible for it."""
        ops, later = ops_for(time), self.shares_after(time)
        reached = ops.concatenate(
            [edges(self.time_grid, time)[1] >= time[:, None], later[:, -1:] > 0], axis=1
        )
        ones = ops.where(reached, ops.ones_like(later), ops.zeros_like(later))
        return ops.where(event[:, None], ops.where(ops.cumsum(ones, axis=1) > 1, 0.0, ones), later)

    def count_outputs(self, targets: Array) -> int:
        return int(targets.shape[-1]) - 1

    def as_array(self, y: ArrayLike) -> Array:
        time, event = _data.split_outcomes(y)
        return _data.make_targets(time=time, event=event)

    def check_targets(self, y: Array, outputs: int) -> Array:
        time = y[:, 0].astype("float32")  # as the loss sees it
        return np.asarray(self.possible_outcomes(time, y[:, 1] > 0), float)

    def error(self, predicted: Array, targets: Array) -> Array:
        return -np.log(np.maximum((predicted * targets).sum(axis=1), 1e-12))

    mistakes = error

    def views(self, names: Sequence[str], negative: str | None) -> Views:
        matrix = self.cumulative().view(np.eye(len(names))).mean(axis=1, keepdims=True)
        return Views(["the event"], matrix, "log-odds against surviving, averaged over time")

    def curves(self, scores: Array) -> Array:
        return np.asarray(self.log_probabilities(scores))

    def risk(self, scores: Array, at: float | None) -> Array:
        return 1 - self.predict(scores) @ self.shares_after(np.array([at], float)).T


def _sum_to_end(values: Tensor) -> Tensor:
    ops = ops_for(values)
    return ops.flip(ops.cumsum(ops.flip(values, -1), axis=-1), -1)


def _exposure(targets: Array) -> tuple[Array, Array]:
    """(rows, intervals) twice: where the event fell, and how much of each interval was survived."""
    inside, is_event = targets[:, :-1], targets[:, -1:] == 0
    return inside * is_event, np.where(is_event, inside.cumsum(axis=1) == 0, 1 - inside)
