"""Events of one or several causes, whose hazards are constant inside each interval."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cen import _checks
from cen._families.arrays import ops_for
from cen._families.base import Directions, Family, Views, diagonal, edges, waves, weighted_products
from cen._families.tweedie import Poisson
from cen._families.wording import Causes
from cen._types import Array, ArrayLike, Tensor
from cen.survival import _causes
from cen.survival._curves import HazardCurves


@dataclasses.dataclass(frozen=True, eq=False)
class Hazard(Family):
    """Hazards, scored in logs: one for each cause and interval, or a cause's above `baseline`.

    Predictions are the hazards, cause after cause. Targets mark the event in that layout, and then
    give the time at risk in each interval.
    """

    name, emits_logs = "hazard", True

    cause_names: tuple[str, ...] = ("event",)
    baseline: Any = None  # (causes, intervals), if effects are proportional
    varies_in_time: bool | None = None  # in the additive fit; None leaves it to the evidence

    @property
    def wording(self) -> Causes:
        return Causes(
            grid=self.time_grid,
            time_unit=self.time_unit,
            causes=self.cause_names,
            is_proportional=self.baseline is not None,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cause_names), len(np.asarray(self.time_grid))

    def by_cause(self, flat: Tensor) -> Tensor:
        """Reshapes the last axis, to give (..., causes, intervals)."""
        ops = ops_for(flat)
        return ops.reshape(flat, (*ops.shape(flat)[:-1], *self.shape))

    def _flat(self, values: Tensor) -> Tensor:
        ops = ops_for(values)
        return ops.reshape(values, (*ops.shape(values)[:-2], self.shape[0] * self.shape[1]))

    def logs(self, scores: Tensor) -> Tensor:
        """The predictions' logarithms."""
        if self.baseline is None:
            return scores
        baseline = ops_for(scores).convert_to_tensor(self.baseline, dtype=scores.dtype)
        return self._flat(scores[..., None] + baseline)

    def predict(self, scores: Tensor) -> Tensor:
        ops = ops_for(scores)
        return ops.exp(ops.minimum(self.logs(scores), 60.0))

    def to_scores(self, predicted: Array) -> Array:
        logs = np.log(predicted.clip(1e-300))
        return logs if self.baseline is None else np.mean(self.by_cause(logs) - self.baseline, -1)

    def spread(self, outcomes: Tensor) -> Tensor:
        """Targets, from (rows, 3) times, codes and entries. An event past the grid is censored."""
        ops, (left, right) = ops_for(outcomes), edges(self.time_grid, outcomes)
        time, code, entry = outcomes[:, :1], outcomes[:, 1:2], outcomes[:, 2:]
        at_risk = ops.maximum(ops.minimum(time, right) - ops.maximum(entry, left), 0.0)
        is_inside = (time <= right) & ((time > left) | ops.equal(left, 0))
        events = [
            ops.where(is_inside & ops.equal(code, cause + 1), ops.ones_like(at_risk), 0.0)
            for cause in range(self.shape[0])
        ]
        return ops.concatenate([*events, at_risk], axis=1)

    def split(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The (..., causes, intervals) events, and the (..., 1, intervals) time at risk."""
        count = self.shape[1]
        return self.by_cause(targets[..., :-count]), targets[..., None, -count:]

    def expected(self, scores: Tensor, targets: Tensor) -> Tensor:
        """(..., causes, intervals): each hazard times the time at risk."""
        return self.by_cause(self.predict(scores)) * self.split(targets)[1]

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        seen = self.split(targets)[0] * self.by_cause(self.logs(scores))
        return ops_for(scores).sum(self.expected(scores, targets) - seen, axis=(-2, -1))

    def _per_score(self, values: Array) -> Array:
        return np.asarray(self._flat(values) if self.baseline is None else values.sum(axis=-1))

    def gradient(self, scores: Array, targets: Array) -> Array:
        return self._per_score(self.expected(scores, targets) - self.split(targets)[0])

    def curvature(self, scores: Array, targets: Array) -> Array:
        return diagonal(self._per_score(self.expected(scores, targets)))

    def information(self, scores: Array, targets: Array, directions: Array) -> Array:
        return weighted_products(self._per_score(self.expected(scores, targets)), directions)

    def directions(self, start: Array) -> Directions:
        """The directions that move a cause's hazard in all intervals together, or in waves."""
        causes = self.shape[0]
        changes, slow = waves(len(start) // causes)
        firsts = range(0, len(start), len(changes))
        slow *= self.varies_in_time is not False
        return Directions(
            np.kron(np.eye(causes), changes),
            [(first,) for first in firsts],
            [tuple(range(first + 1, first + 1 + slow)) for first in firsts if slow],
            bool(self.varies_in_time),
        )

    def start(self, targets: Array, weights: Array | None = None, offset: Any = 0.0) -> Array:
        """Events over time at risk. An interval with little of either is near its cause's mean."""
        total = targets.sum(axis=0) if weights is None else weights @ targets
        events, at_risk = self.split(total)
        shape = np.exp(0.0 if self.baseline is None else self.baseline)
        means = events.sum(axis=1).clip(0.5) / np.sum(at_risk * shape, axis=1).clip(1e-30)
        if self.baseline is not None:
            return np.log(means)
        rates = (events + 0.25) / (at_risk + 0.25 / means[:, None])
        # Before anyone has entered nothing is known, so curves start from there, as Kaplan-Meier's.
        return np.log(rates * np.where(at_risk.cumsum() + events.sum(axis=0) > 0, 1, 1e-7)).ravel()

    def plainest(self, targets: Array) -> "Hazard":
        free = dataclasses.replace(self, baseline=None)
        return dataclasses.replace(self, baseline=self.by_cause(free.start(targets)))

    def tie(self, outputs: int) -> Array:
        return np.repeat(np.eye(self.shape[0]), outputs // self.shape[0], axis=1)

    def tied(self, targets: Array, offset: Array) -> tuple[Family, Array, Array]:
        """Event counts, with the expected count as exposure, as a proportional effect sees them."""
        expected = self.expected(offset + np.zeros(self.count_outputs(targets)), targets)
        events = self.split(targets)[0].sum(axis=-1)
        return Poisson(), events, np.log(expected.sum(axis=-1).clip(1e-9))

    def causes(self) -> dict[str, Array]:
        """Each cause's shares of the outputs, which give its mean over the intervals."""
        tie = self.tie(self.count_outputs(np.zeros(0)))
        return dict(zip(self.cause_names, tie / tie.sum(axis=1, keepdims=True), strict=True))

    def views(self, names: Sequence[str], negative: str | None) -> Views:
        causes, units = self.causes(), self.wording.units
        units += "" if len(names) == len(causes) else ", averaged over time"
        return Views(list(causes), np.transpose([*causes.values()]), units)

    def curves(self, scores: Array) -> Array:
        return np.asarray(self.by_cause(self.logs(scores)))

    def risk(self, scores: Array, at: float | None) -> Array:
        curves = HazardCurves(self.curves(scores), np.asarray(self.time_grid))
        return curves.incidence(np.array([at], float))[..., 0]

    def count_events(self, targets: Array) -> float:
        return float(self.split(targets)[0].sum(axis=(0, 2)).min())

    def count_outputs(self, targets: Array) -> int:
        return self.shape[0] * (self.shape[1] if self.baseline is None else 1)

    def as_array(self, y: ArrayLike) -> Array:
        return _causes.read(y)

    def check_targets(self, y: Array, outputs: int) -> Array:
        if y[:, 1].max() > self.shape[0]:
            raise ValueError(
                f"`y` holds the event code {y[:, 1].max():g}, and the model has "
                f"{_checks.count(self.shape[0], 'cause')}. Use the codes that it was trained on."
            )
        outcomes = np.pad(y, ((0, 0), (0, 3 - y.shape[1]))).astype("float32")  # as the loss does
        return np.asarray(self.spread(outcomes), float)

    def read_predictions(self, values: Array, outputs: int) -> Array:
        return np.exp(values)

    def error(self, predicted: Array, targets: Array) -> Array:
        """The loss, with each interval as the unit of time, so that no unit changes it."""
        hazards, (events, at_risk) = self.by_cause(predicted), self.split(targets)
        chances = hazards * np.diff(np.asarray(self.time_grid), prepend=0)
        losses = np.sum(hazards * at_risk - events * np.log(chances.clip(1e-12)), (1, 2))
        return np.minimum(losses, -np.log(1e-12))

    def distance(self, predicted: Array, others: Array) -> Array:
        return np.square(self.to_scores(predicted) - self.to_scores(others)).mean(1)
