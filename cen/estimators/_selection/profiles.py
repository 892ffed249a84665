"""Finds the shared weights for which Wald's interval fails, and what to use in its place."""

import numpy as np
from scipy import linalg, optimize, special

from cen._additive.intervals import ROOTS, Weak
from cen._additive.terms import Term
from cen._types import Array
from cen.estimators._selection import robust
from cen.estimators._selection.evidence import Quadratic
from cen.estimators._selection.marginals import LINE
from cen.estimators._selection.search import Search
from cen.estimators._selection.tuning import TUNING

_STATIONS = (0.8, 1.5, 2.1, 3, 4.5, 7)  # roots near which a profile is computed


def find(search: Search, wider: Quadratic, covariance: Array, is_robust: bool) -> Weak:
    """Finds the weak contrasts. `covariance` is the intervals', over `wider`'s coefficients."""
    own = _contrasts(search)
    contrasts = np.pad(own, ((0, len(covariance) - len(own)), (0, 0)))
    loadings = covariance @ contrasts
    errors = np.sqrt(np.sum(contrasts * loadings, axis=0))
    dof = np.full(len(errors), np.inf)
    if is_robust:
        dof = robust.dof(search.likelihood, wider, search.scores, contrasts)
    profiles = np.tile(ROOTS, (len(errors), 2, 1))
    skewed = [] if search.likelihood.family.has_dispersion else _skewed(search, own)
    for i in skewed:
        variance = own[:, i] @ search.model.covariance @ own[:, i]
        sides = _sides(search, own[:, i])
        # What the sandwich and the doubtful terms add to the variance stays.
        added = ROOTS**2 * max(errors[i] ** 2 - variance, 0)
        profiles[i] = np.sqrt(np.square(sides) * variance + added) / errors[i]
    fewest = [i for i in np.argsort(dof)[: TUNING.weak_contrasts] if dof[i] < TUNING.ample_dof]
    kept = np.union1d(skewed, fewest).astype(int)
    return Weak((loadings / errors).T[kept], dof[kept], profiles[kept])


def _contrasts(search: Search) -> Array:
    """(coefficients, n): each number's slope, and each level against the commonest."""
    model, candidates, found = search.model, search.candidates, []
    for group in candidates.directions.main:
        loads = candidates.directions.matrix[:, group] if len(group) > 1 else np.ones((1, 1))
        for column in candidates.attributes:
            line = candidates.basis(column, LINE)
            own = np.kron(loads.T, line.linear @ candidates.contrasts(column))
            found.append(np.zeros((len(model.mean), own.shape[1])))
            found[-1][model.places[Term((line,), group)]] = own
    result = np.hstack([np.zeros((len(model.mean), 0)), *found])
    return result[:, np.abs(result).max(axis=0) > 0]


def _skewed(search: Search, contrasts: Array) -> list[int]:
    """The contrasts along which the loss is furthest from a parabola, two standard errors away."""
    steps = search.model.covariance @ contrasts
    steps /= np.sqrt(np.sum(steps * contrasts, axis=0))
    # With no row's score moving far, the loss is nearly quadratic.
    reach = np.zeros(steps.shape[1])
    for _, moved in search.likelihood.moved(search.model.terms, steps):
        reach = np.maximum(reach, np.abs(moved).max(axis=(0, 1)))
    skews = {}
    for i in np.argsort(-reach)[: TUNING.weak_contrasts]:
        if reach[i] > TUNING.quadratic_reach:
            moved = search.likelihood.scores(search.model.terms, steps[:, i])
            down, up = (search.objective(t * steps[:, i], t * moved) for t in (-2, 2))
            least = search.objective(0 * steps[:, i], 0 * moved)
            skews[int(i)] = abs(np.log(max(up - least, 1e-9) / max(down - least, 1e-9))) / 2
    ranked = sorted(skews, key=skews.__getitem__, reverse=True)[: TUNING.profiles]
    return [i for i in ranked if skews[i] > TUNING.skew]


def _sides(search: Search, contrast: Array) -> Array:
    """(2, roots): how many standard errors the contrast must fall or rise to be rejected.

    Under separation the likelihood ratio is the chance of so extreme a table, which gives an exact
    limit. The ratio's usual distribution would call two people without an event significant.
    """
    profiles = [_profile(search, sign * contrast) for sign in (-1, 1)]
    near, far = sorted(np.interp(2, *one) for one in profiles)
    exact = np.sqrt(-2 * special.log_ndtr(-ROOTS)) * (ROOTS > 0)
    wanted = (exact if far > TUNING.separation * near else ROOTS) * np.sqrt(search.design_effect)
    result = []
    for roots, distances in profiles:
        slope = (distances[-1] - distances[-2]) / (roots[-1] - roots[-2])
        result.append(np.interp(wanted, roots, distances) + slope * (wanted - roots[-1]).clip(0))
    return np.array(result)


def _profile(search: Search, contrast: Array) -> tuple[list[float], list[float]]:
    """Roots of the likelihood ratio, and the rises of the contrast that give them."""
    model, likelihood = search.model, search.likelihood
    # In these coordinates the loss is nearly round, and the contrast moves along one axis.
    root = linalg.cholesky(model.covariance + 1e-12 * np.diag(model.variances), lower=True)
    axis = contrast @ root / np.linalg.norm(contrast @ root)
    least = search.objective(0 * axis, 0 * search.scores)

    def rise(others: Array, distance: float) -> tuple[float, Array]:
        step = root @ (distance * axis + others - axis * (axis @ others))
        moved = likelihood.scores(model.terms, step)
        slopes = likelihood.gradient(model.terms, likelihood.slopes(search.scores + moved))
        slopes = (slopes + (search.coefficients + step) / model.variances) @ root
        return search.objective(step, moved) - least, slopes - axis * (axis @ slopes)

    roots, distances, others, heading = [0.0], [0.0], 0 * axis, axis
    for station in _STATIONS:
        here = root @ (distances[-1] * axis + others)
        length = _line_search(search, here, root @ heading, least + station**2 / 2)
        distance, start = distances[-1] + length, others + length * (heading - axis)
        found = optimize.minimize(
            rise, start, (distance,), "L-BFGS-B", True, options={"maxiter": 25, "ftol": 1e-3}
        )
        heading, others = axis + (found.x - others) / length, found.x
        roots.append(max(np.sqrt(2 * max(found.fun, 0)), roots[-1] + 1e-9))
        distances.append(distance)
    return roots, distances


def _line_search(search: Search, start: Array, heading: Array, height: float) -> float:
    """How far from a change of the coefficients, along a heading, the objective is this high."""
    first, along = (search.likelihood.scores(search.model.terms, one) for one in (start, heading))

    def above(length: float) -> float:
        return min(search.objective(start + length * heading, first + length * along) - height, 1e9)

    end = 1.0
    while above(end) < 0:  # the prior makes it rise in the end
        end *= 2
    return max(float(optimize.brentq(above, 0, end, rtol=1e-3)), 1e-9) if above(0) < 0 else 1e-9
