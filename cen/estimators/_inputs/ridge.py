"""A penalised regression on an input's features, for all folds at once.

It minimises the loss, plus a ridge, plus the squared gap between what removing parts does to a
score and those parts' evidence. Both penalties are quadratic, so the problem is convex.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from cen._types import Array
from cen.estimators._selection.likelihood import Sample
from cen.inputs._reader import Design, adding

_REMOVAL = 3.0  # a squared gap counts as so many squared errors
_CONSTANT_VARIANCE = 100.0  # the prior's, over the noise of one row


class Solution(NamedTuple):
    """Each fold's model. The last fold has all the rows."""

    weights: Array  # (features, folds, regressors, n)
    constants: Array  # (flags, folds, regressors, n)
    scores: Array  # (rows, folds, n): what it adds


@dataclasses.dataclass
class Folds:
    """The training rows, and which of them each fold fits."""

    sample: Sample
    fitted: Array  # (rows, folds), the last all True

    def losses(self, scores: Array) -> Array:
        """(rows, folds): each row's weighted loss."""
        family, targets = self.sample.family, self.sample.targets
        with np.errstate(over="ignore", invalid="ignore"):
            found = [family.loss(one, targets) for one in np.moveaxis(scores, 1, 0)]
        return np.asarray(np.transpose(found) * self.sample.row_weights[:, None])

    def held_loss(self, scores: Array) -> float:
        """The loss of the rows, each in the fold that holds it out."""
        return float(self.losses(scores)[~self.fitted].sum())

    def slopes(self, scores: Array, chosen: Array) -> Array:
        """The slopes of the weighted loss, of the (rows, folds) that are chosen."""
        family, targets = self.sample.family, self.sample.targets
        found = np.stack([family.gradient(one, targets) for one in np.moveaxis(scores, 1, 0)], 1)
        return np.asarray(found * (chosen * self.sample.row_weights[:, None])[..., None])

    def information(self, scores: Array) -> float:
        """The loss's curvature in one score, summed over the rows."""
        some = self.sample.take(np.arange(0, len(scores), -(-len(scores) // 1000)))
        own = scores[:: -(-len(scores) // 1000), -1]
        each = np.trace(some.family.curvature(own, some.targets), axis1=1, axis2=2) / own.shape[1]
        return float(
            max(np.average(each, weights=some.row_weights), 1e-6) * self.sample.row_weights.sum()
        )


class Features:
    """An input's design, with each row's cell. Its dense features are centred, in place."""

    def __init__(self, design: Design, places: Array) -> None:
        self.counts, self.dense, self.gaps = design
        self.places = places
        shares = np.bincount(places[places >= 0]).astype("float32") / len(places)
        self.mean = shares @ self.dense
        self.dense -= self.mean
        rare = self.counts.T @ shares
        squares = (
            self.counts.power(2).T @ shares,
            np.einsum("r,rf,rf->f", shares, self.dense, self.dense),
        )
        self.squares = np.concatenate(squares, dtype=float)
        self.variance = max(float(self.squares.sum() - rare @ rare), 1e-30)
        self.gaps = self.gaps / np.float32(max(len(self.gaps), 1) ** 0.5)
        self.words = self.counts.shape[1]

    def apply(self, weights: Array) -> Array:
        """(rows, n): the features times (features, n) weights. A missing cell's are zero."""
        own, shared = np.split(weights.astype("float32"), [self.words])
        return np.vstack([self.counts @ own + self.dense @ shared, -self.mean @ shared])[
            self.places
        ]

    def pull_back(self, slopes: Array) -> Array:
        """The transpose of `apply`."""
        each = np.asarray(self._by_cell @ slopes, "float32")
        shared = self.dense.T @ each[:-1] - np.outer(self.mean, each[-1])
        return np.vstack([self.counts.T @ each[:-1], shared])

    @functools.cached_property
    def _by_cell(self) -> sparse.csr_array:
        return adding(self.places % (len(self.dense) + 1), len(self.dense) + 1)


@dataclasses.dataclass
class Term:
    """An input's own part, or its change of one column's weight."""

    features: Features
    regressors: Array  # (rows, k), which multiply the features
    flags: Array  # (rows, any): ones, and whatever else is hardly penalised, such as missing cells
    folds: Folds

    def solve(self, offset: Array, strength: float, start: Solution | None = None) -> Solution:
        """`strength` is the prior variance of what the features add, over the noise's."""
        problem = _Problem(self, offset, strength)
        first = np.zeros(problem.shape)
        if start is not None:
            first[: len(start.weights)], first[problem.count :] = start.weights, start.constants
        with np.errstate(over="ignore", invalid="ignore"):  # a rash step is then refused
            found = optimize.minimize(
                problem.objective,
                (first / problem.scales).ravel(),
                jac=True,
                method="L-BFGS-B",
                options={"ftol": 1e-6, "maxiter": 300, "maxcor": 8},
            )
        return problem.solution(found.x)

    def centred(self, solution: Solution) -> Solution:
        """A change with the constant that leaves the glass box's weight as the column's mean."""
        weights, squares = solution.weights, self.regressors**2
        added = self.features.apply(weights.reshape(len(weights), -1)).reshape(
            -1, *weights.shape[1:]
        )
        mean = np.einsum("rfkn,rk->fkn", added, squares / squares.sum(axis=0).clip(1e-30))
        return Solution(
            weights, -mean[None], np.einsum("rfkn,rk->rfn", added - mean, self.regressors)
        )


class _Problem:
    """One term's objective. Each coefficient is scaled by its curvature, which saves many steps."""

    def __init__(self, term: Term, offset: Array, strength: float) -> None:
        self.term, self.offset, features = term, offset, term.features
        self.count = len(features.squares) if strength else 0  # without one, constants alone
        information = term.folds.information(offset)
        self.information = information * np.square(term.regressors).mean(axis=0)[:, None]
        ridges = [features.variance / (strength or 1)] * self.count
        ridges += [1 / _CONSTANT_VARIANCE] * term.flags.shape[1]
        self.ridges = np.reshape(ridges, (-1, 1, 1, 1)) * information / term.folds.sample.size
        gaps = np.pad(np.square(features.gaps).sum(axis=0), (features.words, 0))
        squares = np.append(
            (features.squares + _REMOVAL * gaps)[: self.count], np.mean(term.flags**2, axis=0)
        )
        self.scales = (self.information * squares[:, None, None, None] + self.ridges) ** -0.5
        self.shape = len(ridges), offset.shape[1], term.regressors.shape[1], offset.shape[2]

    def solution(self, flat: Array) -> Solution:
        weights, constants = np.split(flat.reshape(self.shape) * self.scales, [self.count])
        added = self.term.flags @ constants.reshape(len(constants), -1)
        if self.count:
            added += self.term.features.apply(weights.reshape(self.count, -1))
        added = added.reshape(-1, *self.shape[1:])
        return Solution(weights, constants, np.einsum("rfkn,rk->rfn", added, self.term.regressors))

    def objective(self, flat: Array) -> tuple[float, Array]:
        features, folds = self.term.features, self.term.folds
        coefficients = flat.reshape(self.shape) * self.scales
        slopes, dense = self.ridges * coefficients, slice(features.words, self.count)
        if self.count and len(features.gaps):
            gaps = features.gaps @ coefficients[dense].reshape(features.gaps.shape[1], -1).astype(
                "float32"
            )
            slopes[dense] += (
                _REMOVAL * self.information * (features.gaps.T @ gaps).reshape(-1, *self.shape[1:])
            )
        scores = self.offset + self.solution(flat).scores
        value = np.vdot(slopes, coefficients) / 2 + folds.losses(scores)[folds.fitted].sum()
        each = np.einsum("rfn,rk->rfkn", folds.slopes(scores, folds.fitted), self.term.regressors)
        each = each.reshape(len(scores), -1)
        slopes[self.count :] += (self.term.flags.T @ each).reshape(-1, *self.shape[1:])
        if self.count:
            slopes[: self.count] += features.pull_back(each).reshape(-1, *self.shape[1:])
        return float(value), (slopes * self.scales).ravel()
