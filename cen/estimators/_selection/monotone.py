"""Keeps the prediction monotone in the columns that have a sign."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, optimize

from cen._additive.bases import Column
from cen._additive.terms import Term
from cen._types import Array
from cen.estimators._selection.candidates import Candidates
from cen.estimators._selection.evidence import Quadratic
from cen.estimators._selection.marginals import LINE
from cen.estimators._selection.tuning import TUNING

_MAX_ROUNDS, _MARGIN = 200, 1e-9


def project(model: Quadratic, candidates: Candidates) -> Array:
    """The likeliest coefficients under which no slope has the wrong sign, whatever the row.

    The lowest slope is a minimum over very many rows, so it adds the broken limits, solves the
    dual problem for those, and repeats.
    """
    signed = [one for one in candidates.attributes if candidates.roles[one].signs is not None]
    result, limits = model.mean, np.zeros((0, len(model.mean)))
    for _ in range(_MAX_ROUNDS if signed else 0):
        lowest = np.vstack([row for c in signed for row in _lowest(model, candidates, c, result)])
        lowest /= np.sqrt(np.sum(lowest @ model.covariance * lowest, axis=1, keepdims=True))
        broken = lowest[lowest @ result < -_MARGIN]
        if not len(broken):
            break
        limits = np.vstack([limits, broken])
        gram = limits @ model.covariance @ limits.T + 1e-12 * np.eye(len(limits))
        upper = linalg.cholesky(gram)
        wanted = linalg.solve_triangular(upper, _MARGIN - limits @ model.mean, trans="T")
        forces = optimize.nnls(upper, wanted, maxiter=50 * len(limits))[0]
        result = model.mean + model.covariance @ (forces @ limits)
        limits = limits[forces > 0]
    return result


def contradicted(model: Quadratic, candidates: Candidates, covariance: Array) -> list[str]:
    """The columns whose shared slope, without its limit, would clearly have the other sign."""
    found = []
    for column in candidates.attributes:
        if (signs := candidates.roles[column].signs) is not None:
            line, slopes = candidates.basis(column, LINE), np.zeros((len(signs), len(model.mean)))
            for group in candidates.directions.main:
                loads = candidates.directions.matrix[:, group] * signs[:, None]
                slopes[:, model.places[Term((line,), group)]] = np.kron(loads, line.linear[:, 0])
            errors = np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))
            if (slopes @ model.mean < -TUNING.contradiction * errors).any():
                found.append(column.name)
    return found


def _lowest(
    model: Quadratic, candidates: Candidates, column: Column, coefficients: Array
) -> Iterator[Array]:
    """Yields each output's least signed slopes, as (stretches of the column, coefficients)."""
    terms = [term for term in model.terms if column in term.columns]
    knots = np.unique(np.concatenate([t.bases[0].knots for t in terms if len(t.bases) == 1]))
    points = np.append((knots[1:] + knots[:-1]) / 2, np.inf)  # the last is beyond all knots
    signs = np.asarray(candidates.roles[column].signs)
    for loads in (candidates.directions.matrix * signs[:, None])[signs != 0]:
        rows = np.zeros((len(points), len(coefficients)))
        for term in terms:
            own = next(basis for basis in term.bases if basis.column is column)
            slopes = own.linear[:, :1] + 0 * np.isfinite(points)
            if not own.is_linear:
                bends = np.pad(own.bends, ((0, 0), (1, 1)))
                slopes = slopes + bends[:, np.searchsorted(own.knots, points)]
            load = loads[list(term.directions)]
            if len(term.bases) == 1:
                rows[:, model.places[term]] = np.kron(load[:, None], slopes).T
                continue
            other = next(basis for basis in term.bases if basis is not own)
            values = np.zeros((other.column.stop, (corners := candidates.corners(other)).shape[1]))
            values[other.column.start :] = corners
            pair = [slopes[:, :1] if basis is own else other.at(values) for basis in term.bases]
            options = np.kron(load[:, None], np.kron(*pair)).T
            rows[:, model.places[term]] = options[
                np.argmin(options @ coefficients[model.places[term]])
            ]
        yield rows
