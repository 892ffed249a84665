"""One linear model for all rows, fitted in NumPy: the reference that a context must beat."""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from cen._types import Array


@dataclasses.dataclass(frozen=True)
class Problem:
    """Targets, and how scores predict them.

    For the "linear" and "sigmoid" links the targets are (rows, outputs). For "softmax" and
    "survival" they are (rows, outcomes): how much of each outcome agrees with what was seen.
    """

    link: str
    targets: Array

    @property
    def outputs(self) -> int:
        return int(self.targets.shape[1]) - (self.link == "survival")

    def take(self, rows: Any) -> Self:
        return dataclasses.replace(self, targets=self.targets[rows])

    def predict(self, scores: Array) -> Array:
        """Values or probabilities, shaped like the targets."""
        if self.link == "linear":
            return scores
        if self.link == "sigmoid":
            return np.asarray(special.expit(scores))
        if self.link == "survival":
            scores = np.pad(np.cumsum(scores[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
        return np.asarray(special.softmax(scores, axis=1))

    def loss(self, scores: Array) -> Array:
        """(rows,): the squared error, or the negative log-likelihood."""
        return self.loss_and_gradient(scores)[0]

    def loss_and_gradient(self, scores: Array) -> tuple[Array, Array]:
        predicted = self.predict(scores)
        if self.link == "linear":
            return np.square(scores - self.targets).sum(axis=1), 2 * (scores - self.targets)
        if self.link == "sigmoid":
            loss = np.logaddexp(0, scores) - self.targets * scores
            return loss.sum(axis=1), predicted - self.targets
        joint = (predicted + 1e-300) * self.targets
        likelihood = joint.sum(axis=1, keepdims=True)
        gradient = predicted - joint / likelihood
        if self.link == "survival":
            gradient = np.cumsum(gradient[:, :-1], axis=1)
        return -np.log(likelihood[:, 0]), gradient


def fit(
    problem: Problem,
    features: Array,
    ridge: float,
    *,
    row_weights: Array | None = None,
    smoothness: float = 0.0,
    signs: Array | None = None,
    start: Array | None = None,
) -> Array:
    """Minimises the mean loss plus penalties. Returns (features + 1, outputs), the bias last.

    `smoothness` is on differences between neighbouring outputs. `signs` is (features, outputs).
    """
    shape = (features.shape[1] + 1, problem.outputs)
    shares = np.ones(len(features)) if row_weights is None else row_weights
    shares = shares / shares.sum()
    strength = np.append(np.full(shape[0] - 1, ridge), 1e-6)[:, None]
    # Survival scores are summed over intervals, so the search runs on those sums, whose
    # directions are far less correlated. Sign limits are on the scores themselves.
    basis = np.eye(shape[1])
    if problem.link == "survival" and signs is None:
        basis -= np.eye(shape[1], k=-1)
    # Stiff penalties would likewise slow the weights down against the bias.
    scale = 1 / np.sqrt(
        1 + 10 * (strength + smoothness * (np.arange(shape[0]) < shape[0] - 1)[:, None])
    )

    def objective(flat: Array) -> tuple[float, Array]:
        weights = scale * flat.reshape(shape) @ basis
        loss, slope = problem.loss_and_gradient(apply(weights, features))
        slope *= shares[:, None]
        gradient = np.vstack([features.T @ slope, slope.sum(axis=0)]) + 2 * strength * weights
        steps = np.diff(weights[:-1], axis=1)
        gradient[:-1] -= 2 * smoothness * np.diff(steps, axis=1, prepend=0, append=0)
        penalty = np.sum(strength * weights**2) + smoothness * np.sum(steps**2)
        return shares @ loss + penalty, (scale * gradient @ basis.T).ravel()

    bounds = None
    if signs is not None:
        signs = np.vstack([signs, np.zeros(shape[1])]).ravel()
        bounds = optimize.Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    first = np.zeros(shape) if start is None else start @ np.linalg.inv(basis) / scale
    options = {"maxiter": 300, "ftol": 1e-9, "gtol": 1e-5}
    result = optimize.minimize(
        objective, first.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.asarray(scale * result.x.reshape(shape) @ basis)


def apply(weights: Array, features: Array) -> Array:
    return np.asarray(features @ weights[:-1] + weights[-1])
