"""What the search misses on a small table: curves too weak to be admitted one by one."""

import copy

import numpy as np

from cen._additive.terms import Term
from cen._types import Array
from cen.estimators._selection.marginals import LINE
from cen.estimators._selection.search import Search
from cen.estimators._selection.tuning import TUNING


def with_weak_curves(search: Search) -> tuple[Search, float, float]:
    """Gives every column a slow curve, all with one variance, if they have the evidence together.

    Returns the search with or without them, that evidence, and what was needed. Survival models go
    without: their ratios are there to be set beside Cox's.
    """
    candidates, room = search.candidates, search.room
    curves = []
    for term in candidates.weak_curves(search.strongest()):
        if term not in search.model.priors and (room := room - term.size) >= 0:
            curves.append(term)
    if not curves or search.likelihood.family.time_grid is not None:
        return search, 0.0, TUNING.threshold
    trial = copy.copy(search)
    trial.add({term: TUNING.first_variance * search.unit(term) for term in curves})
    for term in curves:
        prior = trial.model.priors[term]
        prior.pool, prior.is_optional = ("curves", term.directions), False
        (column,) = term.columns
        line = trial.model.priors.get(Term((candidates.basis(column, LINE),), term.directions))
        if line and candidates.is_ranked(column):
            # Far rows decide a skewed column's slope, so it may shrink if a curve does its work.
            line.pool, line.floor = ("slopes", term.directions), prior.floor
            line.variance = min(line.variance, TUNING.first_variance * prior.variance)
    trial.model.solve()
    trial.settle()
    evidence = trial.model.evidence(curves)
    needed = max(TUNING.threshold, search.negligible * sum(term.size for term in curves))
    return (trial if evidence > needed else search), evidence, needed


def relaxed(search: Search) -> Search:
    """Widens all priors for as long as that clearly lowers the loss of rows that are left out.

    Where classes are nearly separable, Laplace's approximation asks for too much shrinkage.
    """
    likelihood = search.likelihood
    if not likelihood.family.has_classes or likelihood.sample.groups is not None:
        return search
    counts = likelihood.sample.counts
    information = np.sum(likelihood.curvatures(search.scores) @ likelihood.sample.row_weights)
    if search.model.edf.sum() < TUNING.laplace * information:
        return search
    losses = left_out_losses(search)
    for _ in range(TUNING.widenings):
        trial = search.widened(TUNING.widening)
        gains = losses - (own := left_out_losses(trial))
        error = np.sqrt(counts @ (gains - np.average(gains, weights=counts)) ** 2)
        if counts @ gains < max(error, TUNING.clear_gain * counts @ losses):
            break
        search, losses = trial, own
    return search


def left_out_losses(search: Search) -> Array:
    """(rows,): one person's weighted loss if they were left out of the fit, by a Newton step."""
    likelihood, model, scores = search.likelihood, search.model, search.scores.copy()
    weights, owned = likelihood.sample.person_weights, np.eye(likelihood.width)[:, model.direction]
    slopes = likelihood.slopes(scores) * weights
    for rows, at in likelihood.chunks():
        features = likelihood.features(model.terms, rows, at)
        spreads = (model.covariance[:, own > 0] @ features[own > 0] for own in owned)
        variances = np.array([owned @ (one * features) for one in spreads]).T
        information = (likelihood.information(scores, rows) * weights[rows]).T
        rest = np.eye(likelihood.width) - information @ variances
        scores[:, rows] += (variances @ np.linalg.solve(rest, slopes.T[rows, :, None]))[..., 0].T
    return weights * likelihood.losses(scores)
