"""One column's distribution in training, and the bases that are made from it."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from cen import _rounding
from cen._additive.bases import Basis, Column, ramps
from cen._types import Array
from cen.estimators._selection.tuning import TUNING


class Shape(NamedTuple):
    """A kind of basis."""

    knots: int
    is_smooth: bool = True  # its prior is on second differences too, and not on steps alone
    functions: int | None = None  # only so many of the slowest are kept
    gaps: tuple[int, int] | None = None  # a step spans these gaps between the distinct numbers


LINE, CURVE, COARSE = Shape(0), Shape(20), Shape(20, functions=7)
RANK = Shape(20, functions=1)  # it rises steadily with the number's rank
BOUNDED = Shape(2)  # a line that is flat beyond the training range
ROUGH, MEDIUM, FINE = Shape(32, False), Shape(32, False, 13), Shape(128, False)
SLOW = Shape(32, False, 5)
_MAX_POINTS = 20_000


class Marginal:
    """One column's distinct encoded values and their shares, from which it makes bases."""

    def __init__(
        self, values: Array, counts: Array, scales: Array, is_numeric: bool, mean: float = 0.0
    ) -> None:
        """Tallies the values. `mean` is what a number's first encoded value is measured from."""
        is_on = values[int(is_numeric) :] > 0  # a flag or a level
        keys = np.arange(1, len(is_on) + 1) @ is_on
        if is_numeric:  # flagged rows come last
            top = np.abs(values[0]).max() or 1
            keys = np.where(keys > 0, top * (1 + keys), values[0])
        inverse, distinct = pd.factorize(keys, sort=True)
        first = np.empty(len(distinct), int)
        first[inverse] = np.arange(len(keys))
        self._sizes, self._mean = np.bincount(inverse, counts), mean
        self.points, self.shares = values[:, first], self._sizes / self._sizes.sum()
        self.places = inverse.astype("int32")  # of the rows, among the points
        self.numbers = distinct[distinct <= top] if is_numeric else np.zeros(0)
        self.scales, self.is_continuous = scales, len(self.numbers) > 2

    @functools.cached_property
    def is_skewed(self) -> bool:
        """Whether a few far values would decide a straight line."""
        if not self.is_continuous:
            return False
        shares = self.shares[: len(self.numbers)]
        moments = np.cov(self.numbers, shares.cumsum() - shares / 2, aweights=shares)
        return bool(moments[0, 1] < TUNING.rank_correlation * np.sqrt(np.diag(moments).prod()))

    def _quantiles(self, count: int) -> Array:
        """Places among the numbers: closer in the tails, and with tied values counting for less."""
        if len(self.numbers) <= count:
            return np.arange(len(self.numbers))
        even = np.linspace(0, 1, count)
        levels = (even + (1 - np.cos(np.pi * even)) / 2) / 2
        totals = np.sqrt(self.shares[: len(self.numbers)]).cumsum()
        return np.unique([0, *np.searchsorted(totals, levels[1:-1] * totals[-1]), len(totals) - 1])

    def knots(self, shape: Shape) -> Array:
        """The knots of a basis, none of which is a value that only a few rows have."""
        numbers, sizes = self.numbers + self._mean, self._sizes[: len(self.numbers)]
        if shape.gaps is None:
            places = self._quantiles(shape.knots) if shape.knots else np.zeros(0, int)
            rounded = _rounding.knots(numbers, sizes, places)
        else:
            places, inner = np.add(shape.gaps, [0, 1]), np.add(shape.gaps, [1, 0])
            rounded = _rounding.between(numbers[places], (numbers[places] + numbers[inner]) / 2)
        is_common = sizes[places] >= _rounding.MIN_ROWS
        return np.unique(np.where(is_common, self.numbers[places], rounded - self._mean))

    def bins(self, count: int) -> tuple[Array, Array]:
        """Each row's bin, and the bins' mean (encoded values, bins). A level or a flag is a bin."""
        if len(self.numbers) <= count:
            return self.places, self.points
        own = np.searchsorted(self._quantiles(count), np.arange(len(self.numbers)))
        own = np.append(own, own[-1] + 1 + np.arange(len(self.shares) - len(own)))
        sums = np.array([np.bincount(own, one * self.shares) for one in self.points])
        return own.astype("int16")[self.places], sums / np.bincount(own, self.shares)

    def corners(self, knots: Array) -> Array:
        """(encoded values, points): at the knots, and at each flag or level."""
        at_knots = self.points[:, [0] * len(knots)]
        at_knots[0] = knots
        return np.hstack([at_knots, self.points[:, len(self.numbers) :]])

    def basis(self, column: Column, shape: Shape, without_trend: bool = False) -> Basis:
        """A basis whose functions are uncorrelated over the rows. The slowest come first."""
        width, knots = len(self.points), self.knots(shape)
        steps = max(len(knots) - 1, 0)
        # The moments of the encoded values, and then of the ramps.
        mean, square = np.zeros(width + steps), np.zeros((width + steps,) * 2)
        for start in range(0, len(self.shares), _MAX_POINTS):
            rows = slice(start, start + _MAX_POINTS)
            raw = np.vstack([self.points[:, rows], ramps(self.points[0, rows], knots)])
            mean += raw @ self.shares[rows]
            square += (raw * self.shares[rows]) @ raw.T
        covariance = square - np.outer(mean, mean)
        units = np.outer(self.scales, self.scales)
        slopes = covariance[:, :width] @ (
            np.linalg.pinv(covariance[:width, :width] / units, 1e-12, hermitian=True) / units
        )
        root = _prior_root(knots, width, shape, covariance) if steps else np.diag(1 / self.scales)
        if without_trend:  # between the outer knots, the ramps add up to the number itself
            trend = root @ slopes
            root = root - np.hstack([0 * trend[:, :1], trend[:, 1:], trend[:, [0] * steps]])
        sizes, turns = np.linalg.eigh(root @ covariance @ root.T)
        kept = np.flatnonzero(sizes > 1e-12)[::-1][: shape.functions]
        root = turns[:, kept].T @ root
        at_average = -root @ mean if steps else np.zeros(len(root))
        return Basis(column, at_average, root[:, :width], knots, root[:, width:], root @ slopes)


def _prior_root(knots: Array, width: int, shape: Shape, covariance: Array) -> Array:
    """(functions, values and ramps): under independent unit coefficients, a curve of variance 1."""
    steps = len(knots) - 1
    turns = np.diff(np.eye(steps), axis=0) * float(shape.is_smooth)
    penalty = turns.T @ turns + TUNING.step_penalty * np.eye(steps)
    bends = np.linalg.inv(np.linalg.cholesky(penalty)) / np.diff(knots)
    bends /= np.trace(bends @ covariance[width:, width:] @ bends.T) ** 0.5
    missing = np.eye(width + steps)[1:width]
    return np.vstack([np.pad(bends, ((0, 0), (width, 0))), missing])
