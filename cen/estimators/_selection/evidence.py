"""Sets each term's prior variance by the evidence, on a quadratic model of the loss."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from cen._additive import terms as algebra
from cen._additive.terms import Term
from cen._types import Array


@dataclasses.dataclass
class Prior:
    """A term's prior: independent normal coefficients, with variances in units of the noise."""

    variance: float
    floor: float
    ceiling: float
    pool: Any  # terms with equal pools have one variance
    is_optional: bool = False
    is_random: bool = False  # a random effect, which itself models what a level's rows share
    # How much noisier the term's estimates are than the likelihood assumes, as when rows repeat.
    design_effect: float = 1.0


@dataclasses.dataclass(kw_only=True)
class Quadratic:
    """The loss around `centre`, and the posterior that it gives with the priors."""

    priors: dict[Term, Prior]
    gram: Array
    centre: Array
    gradient: Array
    dispersion: Array  # (directions,)
    # To estimate the noise: each direction's sum of squared Pearson residuals, and the rows.
    residuals: tuple[Array, float] | None
    least_dispersion: Array

    def __post_init__(self) -> None:
        self._right_side = self.gram @ self.centre - self.gradient
        self._index()
        self.solve()

    def _index(self) -> None:
        self.terms = list(self.priors)
        self.starts, self.direction = algebra.offsets(self.terms), algebra.directions_of(self.terms)
        self.places = dict(zip(self.terms, map(slice, self.starts, self.starts[1:]), strict=False))

    def each(self, values: Sequence[float] | Array) -> Array:
        """Repeats each term's number for each of its coefficients."""
        return np.repeat(values, np.diff(self.starts))

    @property
    def variances(self) -> Array:
        return self.each([prior.variance for prior in self.priors.values()])

    @property
    def scales(self) -> Array:
        """(coefficients,): the noise that each is estimated under."""
        return self.dispersion[self.direction] * self.each(
            [p.design_effect for p in self.priors.values()]
        )

    def solve(self) -> None:
        """Sets the posterior's `mean`, and each coefficient's effective degrees of freedom."""
        spreads = np.sqrt(self.variances)
        matrix = self.gram * spreads
        matrix *= spreads[:, None]
        matrix.flat[:: len(matrix) + 1] += 1
        lower = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        self._root = linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
        self.mean = spreads * ((self._root @ (spreads * self._right_side)) @ self._root)
        self.edf = np.maximum(1 - np.einsum("ij,ij->j", self._root, self._root), 1e-12)
        self._covariance: Array | None = None

    @property
    def covariance(self) -> Array:
        """The posterior's covariance, in units of the noise."""
        if self._covariance is None:
            scaled = self._root * np.sqrt(self.variances)
            lower = linalg.lapack.dlauum(scaled, lower=True, overwrite_c=True)[0]
            self._covariance = np.ascontiguousarray(lower.T + lower)
            self._covariance.flat[:: len(lower) + 1] /= 2
        return self._covariance

    def tune(self, growth: float) -> None:
        """MacKay's rule: a variance is its squared coefficients over their degrees of freedom.

        No variance grows by more than the factor `growth`.
        """
        priors = list(self.priors.values())
        ceilings = [min(prior.ceiling, growth * prior.variance) for prior in priors]
        numbers: dict[Any, int] = {}
        pools = np.array([numbers.setdefault(prior.pool, len(numbers)) for prior in priors])
        pool_of = self.each(pools)
        for _ in range(int(np.clip(3e9 / len(self.mean) ** 3, 3, 100))):
            change = self._tune_dispersion()
            edf = np.bincount(pool_of, self.edf)
            wanted = np.bincount(pool_of, self.mean**2 / self.scales) / edf
            for prior, pool, ceiling in zip(priors, pools, ceilings, strict=True):
                new = min(max(wanted[pool], prior.floor), ceiling)
                change = max(change, abs(np.log(new / prior.variance)) * min(1, edf[pool]))
                prior.variance = new
            self.solve()
            if change < 0.03:
                break
        self._tune_dispersion()

    def _tune_dispersion(self) -> float:
        if self.residuals is None:
            return 0.0
        (squares, rows), step = self.residuals, self.mean - self.centre
        squares = squares + np.bincount(
            self.direction, step * (2 * self.gradient + self.gram @ step)
        )
        left = np.maximum(rows - np.bincount(self.direction, self.edf), 0.5)
        old, self.dispersion = self.dispersion, np.maximum(squares / left, self.least_dispersion)
        return float(np.abs(np.log(self.dispersion / old)).max())

    def evidence(self, terms: Sequence[Term]) -> float:
        """The log Bayes factor for these terms, given all others."""
        return self._evidence(self.indices(terms), self.variances, self.scales)

    def occam(self, terms: Sequence[Term]) -> float:
        """The part of `evidence` that is the price of their freedom. Wald's χ² / 2 is the rest."""
        return self._evidence(self.indices(terms), self.variances, np.inf * self.scales)

    def _evidence(self, index: Array, variances: Array, scales: Array) -> float:
        spreads = np.sqrt(variances[index])
        own = self.covariance[np.ix_(index, index)] / spreads / spreads[:, None]
        own.flat[:: len(own) + 1] += 1e-14
        lower = linalg.cholesky(own, lower=True, check_finite=False)
        whitened = self.mean[index] / spreads / np.sqrt(scales[index])
        whitened = linalg.solve_triangular(lower, whitened, lower=True, check_finite=False)
        return float(whitened @ whitened / 2 + np.log(np.diag(lower)).sum())

    def indices(self, terms: Sequence[Term]) -> Array:
        return np.concatenate([np.arange(self.places[t].start, self.places[t].stop) for t in terms])

    def prune(self, needed: Callable[[Term], float]) -> dict[Term, float]:
        """Drops terms that lack evidence, the weakest first, and returns all optional terms'.

        One at a time, because two terms that say the same each look useless beside the other.
        """
        variances, scales, covariance = self.variances, self.scales, self.covariance
        left = {t: self.indices([t]) for t, prior in self.priors.items() if prior.is_optional}
        found = {term: self._evidence(index, variances, scales) for term, index in left.items()}
        while weak := [term for term in left if found[term] < needed(term)]:
            # Dropping a term seldom weakens the others, so only the weak are looked at again.
            worst = min(weak, key=lambda term: found[term] - needed(term))
            index = left.pop(worst)
            own = covariance[np.ix_(index, index)]
            gain = np.linalg.solve(own + 1e-14 * np.diag(variances[index]), covariance[index])
            self.mean = self.mean - self.mean[index] @ gain
            linalg.blas.dgemm(-1, gain.T, covariance[index].T, 1, covariance.T, 0, 1, 1)
            found |= {t: self._evidence(left[t], variances, scales) for t in weak if t in left}
        if len(left) < len(found):
            found |= {t: self._evidence(index, variances, scales) for t, index in left.items()}
            self._keep([term for term in self.terms if term in left or term not in found])
        return found

    def without(self, term: Term) -> "Quadratic":
        result = copy.copy(self)
        result._keep([one for one in self.terms if one != term])
        return result

    def _keep(self, terms: list[Term]) -> None:
        index, centre = self.indices(terms), self.centre.copy()
        centre[np.setdiff1d(np.arange(len(centre)), index)] = 0
        step = centre - self.centre
        if self.residuals is not None:
            moved = np.bincount(self.direction, step * (2 * self.gradient + self.gram @ step))
            self.residuals = self.residuals[0] + moved, self.residuals[1]
        self.gradient = (self.gradient + self.gram @ step)[index]
        self.gram, self.centre = self.gram[np.ix_(index, index)], centre[index]
        self.priors = {term: self.priors[term] for term in terms}
        self.__post_init__()
