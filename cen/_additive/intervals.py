"""Intervals and p-values for sums of coefficients."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from cen._types import Array

ROOTS = np.array([0, 0.5, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 3, 3.5, 4, 5, 6, 7, 9, 12])
MIN_DOF = 0.5  # with fewer, one row or group decides the estimate, and its error is unknown


class Weak(NamedTuple):
    """Contrasts of the shared weights on which few rows, groups or events bear."""

    loadings: Array  # (contrasts, coefficients): covariances with the standardised contrast
    dof: Array  # (contrasts,): of its sandwich variance
    # (contrasts, 2, roots): how many standard errors below and above its estimate the signed root
    # of the likelihood ratio reaches each of `ROOTS`. Where Wald's formula holds, that is the root.
    profiles: Array

    @classmethod
    def none(cls, coefficients: int) -> "Weak":
        return cls(np.zeros((0, coefficients)), np.zeros(0), np.zeros((0, 2, len(ROOTS))))


@dataclasses.dataclass(frozen=True)
class Estimate:
    """An estimate of any shape. It takes after a weak contrast as far as the two correlate."""

    value: Array
    error: Array
    covariances: Array  # (..., weak contrasts)
    weak: Weak
    residual_dof: float

    @property
    def _correlations(self) -> Array:
        return (self.covariances / self.error.clip(1e-300)[..., None]).clip(-1, 1)

    @property
    def dof(self) -> Array:
        """Satterthwaite's degrees of freedom, if only that contrast's share is estimated."""
        each = self.weak.dof / (self._correlations**4).clip(1e-30)
        return each.min(axis=-1, initial=self.residual_dof)

    def _distances(self, root: Array) -> Array:
        """(2, ...): distances down and up, in errors. Variances add, by Zou and Donner's rule."""
        result = np.array([root, root], float)
        correlations = self._correlations * (self.weak.profiles != ROOTS).any(axis=(1, 2))
        nearest = np.abs(correlations).argmax(axis=-1) if correlations.size else np.zeros(0, int)
        for contrast in np.unique(nearest):
            own = nearest == contrast
            share, beyond = correlations[own, contrast], (root[own] / ROOTS[-1]).clip(1)
            sides = np.array([np.interp(root[own], ROOTS, s) for s in self.weak.profiles[contrast]])
            sides = np.where(share > 0, sides, sides[::-1]) * beyond
            result[:, own] = np.hypot(share * sides, np.sqrt(1 - share**2) * root[own])
        return result

    def margins(self, level: float) -> Array:
        """(2, ...): how far the interval extends down and up."""
        distinct, positions = np.unique(self.dof.clip(MIN_DOF), return_inverse=True)
        root = stats.t.isf((1 - level) / 2, distinct)[positions].reshape(self.error.shape)
        return np.where(self.dof < MIN_DOF, np.inf, self._distances(root) * self.error)

    def interval(self, level: float) -> Array:
        down, up = self.margins(level)
        return np.array([self.value - down, self.value + up])

    def p_value(self) -> Array:
        """One minus the level at which the interval reaches zero. NaN if there is no test."""
        needed = np.abs(self.value) / self.error.clip(1e-300)
        low, high = np.full(needed.shape, -20.0), np.full(needed.shape, 20.0)
        for _ in range(50):  # bisection, on the root's logarithm
            middle = (low + high) / 2
            is_short = np.where(self.value > 0, *self._distances(np.exp(middle))) < needed
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        p_value = 2 * special.stdtr(self.dof.clip(MIN_DOF, 1e12), -np.exp(low))
        return np.where((self.error > 0) & (self.dof >= MIN_DOF), p_value, np.nan)

    def is_skewed(self, factor: float) -> Array:
        """Whether one side of the 95% interval is over this many times as long as the other."""
        sides = self._distances(np.full(self.error.shape, 2.0))
        return sides.max(axis=0) > factor * sides.min(axis=0)
