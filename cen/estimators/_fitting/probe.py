"""A quick look at whether the curves left anything that a network could find."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from cen._types import Array
from cen.estimators._selection.likelihood import Sample

_MAX_ROWS, _MAX_DIRECTIONS, _FOLDS, _MIXES, _BINS = 100_000, 10, 4, 24, 64


def gain(values: Array, sample: Sample, scores: Array) -> float:
    """How much boosted trees lower the loss of a held-out row, less one standard error.

    This takes a fraction of a second, and training a network that finds nothing takes several.
    """
    family = sample.family
    directions = family.directions(scores.mean(axis=0))
    matrix = directions.matrix[:, [one for group in directions.main for one in group]]
    if matrix.shape[1] > _MAX_DIRECTIONS:
        return np.inf
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(values))[:_MAX_ROWS]
    values, sample, scores = values[rows], sample.take(rows), scores[rows]
    # Trees cut along columns, and would miss the slanted patterns that a network is best at.
    mixing = rng.normal(size=(values.shape[1], _MIXES)) / (values.std(axis=0)[:, None] + 1e-30)
    # scikit-learn is slow to bin weighted rows, unless a column has few values.
    values = np.transpose([_binned(one) for one in np.hstack([values, values @ mixing]).T])
    is_held = (np.arange(len(rows)) if sample.groups is None else sample.groups) % _FOLDS == 0
    slopes, total = family.gradient(scores, sample.targets) @ matrix, np.zeros(is_held.sum())
    shares = sample.row_weights[is_held] / sample.row_weights[is_held].sum()
    for slope, direction in zip(slopes.T, matrix.T, strict=True):
        curvature = family.information(scores, sample.targets, direction[:, None])[:, 0, 0] + 1e-12
        weights = curvature * sample.row_weights
        trees = HistGradientBoostingRegressor(
            max_iter=60, l2_regularization=20 * weights.mean(), early_stopping=False, random_state=0
        ).fit(values[~is_held], -(slope / curvature)[~is_held], weights[~is_held])
        gains = (  # to second order
            -shares * step * (slope[is_held] + curvature[is_held] * step / 2)
            for step in trees.staged_predict(values[is_held])
        )
        total += max([0 * total, *gains], key=np.sum)
    return float(total.sum() - total.std() * len(total) ** 0.5)


def _binned(column: Array) -> Array:
    edges = np.quantile(column[:5000], np.linspace(0, 1, _BINS), method="lower")
    return np.searchsorted(np.unique(edges), column, "right")
