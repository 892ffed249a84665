"""Regresses held-out outcomes on a few terms, with the model's own scores as an offset."""

import numpy as np

from cen._linear import global_fit
from cen._types import Array
from cen.analysis._diagnosis.observations import Observations

_MAX_OUTPUTS, _MAX_CANDIDATES = 12, 200
_RIDGE = 1e-7  # negligible, but it settles repeated controls and the shift that all classes share


class LinearRows:
    """Any explanation as one linear model for each observation.

    Attributes:
        names: Of the attributes, those that matter most first; with their `positions` in the layer.
        values: (n, attributes)
        directions: (outputs, directions): how a correction moves the scores.
        weights: (n, attributes, directions), with a `bias` of (n, directions).
    """

    def __init__(self, data: Observations) -> None:
        parts, family = data.parts, data.family
        self.directions, self.output_names = np.eye(parts.num_outputs), list(parts.names.outputs)
        if family.time_grid is not None:  # too few events fall in one interval to confirm it
            self.output_names, matrix, _ = parts.views()
            self.directions = np.sign(matrix)
        if not parts.is_exact or len(self.output_names) > _MAX_OUTPUTS:
            raise ValueError(
                f"Weights can be confirmed for at most {_MAX_OUTPUTS} outputs, and not for a "
                "mixture, whose weights do not make its prediction."
            )
        names, positions, values, weights = parts.regressors(_MAX_CANDIDATES)
        average = self.directions / self.directions.sum(axis=0)
        weights, values = family.centre(weights.astype(float)) @ average, values.astype(float)
        order = np.argsort(-values.std(axis=0) * np.abs(weights).mean(axis=(0, 2)), kind="stable")
        self.names, self.positions = [names[i] for i in order], positions[order]
        self.values, self.weights = values[:, order], weights[:, order]
        bias = parts.flat(parts.unconstrained().bias()) - data.log_exposure
        self.bias = family.centre(bias) @ average
        self.family, self.targets, self.clusters = family, data.targets, data.clusters()
        self._scores = parts.conditional_scores(data.targets)

    def correct(self, terms: Array, controls: Array) -> tuple[Array, Array] | None:
        """The (terms, directions) coefficients and sandwich errors. None under separation.

        The controls must span a constant.
        """
        family, targets, directions = self.family, self.targets, self.directions
        design = np.hstack([terms, controls])
        scale = np.sqrt(np.square(design).mean(axis=0))
        design = design / np.where(scale > 0, scale, 1)
        size, count, wanted = design.shape[1], directions.shape[1], terms.shape[1]
        fitted = global_fit.fit(
            family, targets, design, _RIDGE / 2, offset=self._scores, directions=directions
        )
        scores = self._scores + global_fit.apply(fitted @ directions.T, design)
        if family.has_distribution and family.loss(scores, targets).sum() < 0.5 * size * count:
            return None
        slopes = family.gradient(scores, targets) @ directions
        curvature = directions.T @ family.curvature(scores, targets) @ directions
        inverse = _inverse_hessian(design, curvature)
        # A step of Newton's removes what the search left, in whatever units the outcome has.
        values = fitted[:-1] - np.einsum("pa,apbq->qb", design.T @ slopes, inverse)
        # A row pulls the fit toward itself, so its residual is too small by its leverage.
        reach = np.einsum("np,apbq->nabq", design, inverse, optimize=True)
        leverage = np.einsum("nabq,nq,nba->n", reach, design, curvature, optimize=True) / count
        slopes = slopes / (1 - leverage.clip(0, 0.9))[:, None]
        totals = np.zeros((self.clusters.max() + 1, wanted, count))
        np.add.at(totals, self.clusters, np.einsum("na,nabq->nqb", slopes, reach[..., :wanted]))
        errors = np.sqrt(np.square(totals).sum(axis=0) * len(totals) / (len(totals) - 1))
        units = np.where(scale > 0, scale, np.nan)[:wanted, None]
        return values[:wanted] / units, errors / units


def _inverse_hessian(design: Array, curvature: Array) -> Array:
    """(directions, terms, directions, terms): the inverse of the Hessian, with a small ridge."""
    count, size = curvature.shape[1], design.shape[1]
    blocks = np.empty((count, size, count, size))
    for a, b in zip(*np.triu_indices(count), strict=True):
        blocks[a, :, b] = blocks[b, :, a] = design.T @ (design * curvature[:, a, b, None])
    hessian = blocks.reshape(count * size, -1) + _RIDGE * len(design) * np.eye(count * size)
    return np.linalg.inv(hessian).reshape(blocks.shape)
