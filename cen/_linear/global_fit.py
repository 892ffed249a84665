"""One linear model for all rows, fitted in NumPy: the reference that a context must beat."""

import numpy as np
from scipy import optimize

from cen._families import Family
from cen._types import Array


def fit(
    family: Family,
    targets: Array,
    features: Array,
    ridge: float,
    *,
    row_weights: Array | None = None,
    signs: Array | None = None,
    start: Array | None = None,
    offset: Array | float = 0.0,
    directions: Array | None = None,
) -> Array:
    """Minimises the mean loss plus penalties. Returns (features + 1, outputs), the bias last.

    Where scores accumulate, differences between neighbouring outputs are penalised too.
    `signs` is (features, outputs). With (outputs, n) `directions`, the scores move only along
    those, and the result has n columns.
    """
    moves = np.eye(family.count_outputs(targets)) if directions is None else directions
    shape = (features.shape[1] + 1, moves.shape[1])
    smoothness = 10 * ridge if family.scores_accumulate else 0.0
    shares = np.ones(len(features)) if row_weights is None else row_weights
    shares = shares / shares.sum()
    strength = np.append(np.full(shape[0] - 1, ridge), 1e-6)[:, None]
    # Survival scores are summed over intervals, so the search runs on those sums, whose
    # directions are far less correlated. Sign limits are on the scores themselves.
    basis = np.eye(shape[1])
    if family.scores_accumulate and signs is None:
        basis -= np.eye(shape[1], k=-1)
    # Stiff penalties would likewise slow the weights down against the bias.
    is_weight = np.arange(shape[0])[:, None] < shape[0] - 1
    scale = 1 / np.sqrt(1 + 10 * (strength + smoothness * is_weight))

    def objective(flat: Array) -> tuple[float, Array]:
        weights = scale * flat.reshape(shape) @ basis
        scores = apply(weights @ moves.T, features) + offset
        slope = family.gradient(scores, targets) @ moves * shares[:, None]
        gradient = np.vstack([features.T @ slope, slope.sum(axis=0)]) + 2 * strength * weights
        steps = np.diff(weights[:-1], axis=1)
        gradient[:-1] -= 2 * smoothness * np.diff(steps, axis=1, prepend=0, append=0)
        penalty = np.sum(strength * weights**2) + smoothness * np.sum(steps**2)
        return shares @ family.loss(scores, targets) + penalty, (scale * gradient @ basis.T).ravel()

    bounds = None
    if signs is not None:
        signs = np.vstack([signs, np.zeros(shape[1])]).ravel()
        bounds = optimize.Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    first = np.zeros(shape) if start is None else start @ np.linalg.inv(basis) / scale
    options = {"maxiter": 300, "ftol": 1e-9, "gtol": 1e-5}
    result = optimize.minimize(
        objective, first.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return scale * result.x.reshape(shape) @ basis


def apply(weights: Array, features: Array) -> Array:
    return features @ weights[:-1] + weights[-1]
