"""Regresses held-out outcomes on a few terms, with the model's own scores as an offset."""

import dataclasses
from typing import NamedTuple

import numpy as np

from cen._families import Family
from cen._types import Array


class Correction(NamedTuple):
    values: Array  # (terms, directions)
    errors: Array


@dataclasses.dataclass(frozen=True)
class Outcomes:
    family: Family
    scores: Array  # (n, outputs)
    targets: Array
    directions: Array  # (outputs, directions): how a correction moves the scores
    clusters: Array  # (n,), numbered from 0

    def correct(self, terms: Array, controls: Array) -> Correction | None:
        """The terms' coefficients, with sandwich errors. None if the data cannot settle them."""
        design = np.hstack([terms, controls])
        scale = np.sqrt(np.square(design).mean(axis=0))
        design = design / np.where(scale > 0, scale, 1)
        size, count = design.shape[1], self.directions.shape[1]
        # Negligible, but it settles repeated controls and the shift that all classes share.
        ridge, values = 1e-7 * len(design), np.zeros((size, count))

        def loss(values: Array) -> float:
            total = self.family.loss(self._shifted(design @ values), self.targets).sum()
            return float(total + ridge * np.square(values).sum() / 2)

        for _ in range(30):
            slopes, curvature = self._derivatives(design @ values)
            hessian = _hessian(design, curvature) + ridge * np.eye(size * count)
            gradient = (design.T @ slopes + ridge * values).T.ravel()
            step = np.linalg.solve(hessian, gradient).reshape(count, size).T
            if abs(gradient @ step.T.ravel()) < 1e-8 * loss(values):
                break
            before = loss(values)
            values = values - next(
                (s for s in (step / 2**i for i in range(20)) if loss(values - s) < before), 0
            )
        else:
            return None
        if self.family.has_distribution and loss(values) < 0.5 * size * count:  # separation
            return None
        wanted, inverse = terms.shape[1], np.linalg.inv(hessian).reshape(count, size, count, size)
        # A row pulls the fit toward itself, so its residual is too small by its leverage.
        reach = np.einsum("np,apbq->nabq", design, inverse, optimize=True)
        leverage = np.einsum("nabq,nq,nba->n", reach, design, curvature, optimize=True) / count
        slopes = slopes / (1 - leverage.clip(0, 0.9))[:, None]
        influence = np.einsum("na,nabq->nqb", slopes, reach[..., :wanted])
        totals = np.zeros((self.clusters.max() + 1, wanted, count))
        np.add.at(totals, self.clusters, influence)
        errors = np.sqrt(np.square(totals).sum(axis=0) * len(totals) / (len(totals) - 1))
        units = np.where(scale > 0, scale, np.nan)[:wanted, None]
        return Correction(values[:wanted] / units, errors / units)

    def _shifted(self, shifts: Array) -> Array:
        return np.asarray(self.scores + shifts @ self.directions.T)

    def _derivatives(self, shifts: Array) -> tuple[Array, Array]:
        scores = self._shifted(shifts)
        curvature = (
            self.directions.T @ self.family.curvature(scores, self.targets) @ self.directions
        )
        return self.family.gradient(scores, self.targets) @ self.directions, curvature


def _hessian(design: Array, curvature: Array) -> Array:
    """Ordered by direction, then by term."""
    count, size = curvature.shape[1], design.shape[1]
    blocks = np.empty((count, size, count, size))
    for a, b in zip(*np.triu_indices(count), strict=True):
        blocks[a, :, b] = blocks[b, :, a] = design.T @ (design * curvature[:, a, b, None])
    return blocks.reshape(count * size, count * size)
