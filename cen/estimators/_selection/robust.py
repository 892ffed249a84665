"""How noisy the estimates really are, if rows are grouped, weighted or unequally noisy."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import linalg

from cen._additive.bases import Column
from cen._additive.terms import Lookup, Term
from cen._types import Array
from cen.estimators._selection.cells import Cells
from cen.estimators._selection.evidence import Quadratic
from cen.estimators._selection.likelihood import Likelihood
from cen.estimators._selection.tuning import TUNING

_MAX_LEVERAGE, _SERIES = 0.9, 10  # both bound a leverage correction, by a factor of about 10


def is_needed(likelihood: Likelihood) -> bool:
    """Whether to use a sandwich: only for classes and events does the mean give the variance."""
    return is_certain(likelihood) or not likelihood.family.has_events


def is_certain(likelihood: Likelihood) -> bool:
    return likelihood.sample.groups is not None or likelihood.sample.is_weighted


def design_effect(likelihood: Likelihood, model: Quadratic, scores: Array) -> Array:
    """(terms,): the variance of each term's gradient, over what the likelihood says; at least 1.

    It is the larger of the mean over the term's features, and that along its fitted shape: a term
    that noise has made sits where the noise is largest.
    """
    starts, noise = model.starts[:-1], model.dispersion[model.direction]
    each, along = np.zeros(len(noise)), np.zeros(len(starts))
    is_small = len(noise) <= TUNING.leveraged_coefficients and likelihood.sample.groups is None
    arguments = likelihood, model, scores
    if cells := _cells(likelihood, model):
        squares = _squared_slopes(*arguments, cells, 1.0 if is_small else None)
        each, along = cells.sums(squares, 2), cells.squares(squares, model.mean)
    else:
        for one in _adjusted(*arguments, 1.0) if is_small else _inflated(*arguments):
            each += np.einsum("ij,ij->i", one, one)
            along += [np.square(model.mean[own] @ one[own]).sum() for own in model.places.values()]
    each /= np.maximum(np.diag(model.gram), 1e-300) * noise
    means = np.add.reduceat(model.edf * each, starts) / np.add.reduceat(model.edf, starts)
    expected = [
        model.mean[own] @ model.gram[own, own] @ model.mean[own] for own in model.places.values()
    ]
    return np.maximum(means, along / (noise[starts] * expected + 1e-300)).clip(1)


def meat(likelihood: Likelihood, model: Quadratic, scores: Array) -> Array:
    """The covariance of the loss's gradient: HC2, or with groups CR2."""
    if cells := _cells(likelihood, model):
        return cells.gram(_squared_slopes(likelihood, model, scores, cells, 0.5))
    return np.asarray(sum(one @ one.T for one in _adjusted(likelihood, model, scores, 0.5)))


def _cells(likelihood: Likelihood, model: Quadratic) -> Cells | None:
    return likelihood.cells(model.terms) if likelihood.sample.groups is None else None


def _squared_slopes(
    likelihood: Likelihood, model: Quadratic, scores: Array, cells: Cells, power: float | None
) -> Array:
    """(rows,): what `_adjusted` multiplies the features by, squared; or else `_inflated`."""
    weights = likelihood.sample.person_weights
    squares = likelihood.sample.counts * (likelihood.slopes(scores)[0] * weights) ** 2
    if power is None:
        return squares / (1 - _mean_leverage(likelihood, model))
    leverage = cells.leverages(model.covariance, likelihood.curvatures(scores)[0] * weights)
    return squares / (1 - leverage.clip(0, _MAX_LEVERAGE)) ** (2 * power)


def floored(middle: Array, model: Quadratic) -> Array:
    """Keeps every sandwich error above half of the likelihood's own.

    Rows without any event have no residuals to speak of, and would otherwise look certain.
    """
    precision = model.gram + np.diag(1 / model.variances)
    ratios, axes = linalg.eigh(middle, precision, subset_by_value=(-np.inf, TUNING.sandwich_floor))
    lifted = precision @ axes * np.sqrt((TUNING.sandwich_floor - ratios).clip(0))
    return middle + lifted @ lifted.T


class _Units:
    """Some rows' independent units: whole groups, or else each row's people."""

    def __init__(self, likelihood: Likelihood, model: Quadratic, rows: slice, at: Lookup) -> None:
        sample, self._direction = likelihood.sample, model.direction if likelihood.width > 1 else 0
        self.features, self.rows = likelihood.features(model.terms, rows, at), rows
        self.weights, self.counts = sample.person_weights[rows], sample.counts[rows]
        self.is_grouped, self.owners = sample.groups is not None, np.arange(len(self.counts))
        if sample.groups is not None:
            _, self._starts, self.owners = np.unique(sample.groups[rows], True, True)

    def gradients(self, slopes: Array) -> Array:
        """(coefficients, units): the gradients, from one person's (directions, rows) slopes."""
        if not self.is_grouped:
            return self.features * (slopes * self.weights)[self._direction]
        each = self.features * (slopes * self.weights * self.counts)[self._direction]
        return np.add.reduceat(each, self._starts, axis=1)

    def counted(self, gradients: Array) -> Array:
        """Scales the gradients so that their squares add up over all people."""
        return gradients if self.is_grouped else gradients * np.sqrt(self.counts)


def _units(likelihood: Likelihood, model: Quadratic) -> Iterator[_Units]:
    return (_Units(likelihood, model, *one) for one in likelihood.chunks(whole_groups=True))


def _adjusted(
    likelihood: Likelihood, model: Quadratic, scores: Array, power: float
) -> Iterator[Array]:
    """(coefficients, units): each unit's gradient times (1 - its leverage) to minus this power.

    A power of 1 gives the gradient as if the unit were held out. A group's leverage is a matrix,
    so the binomial series applies it.
    """
    slopes = likelihood.slopes(scores)
    by_direction = np.eye(likelihood.width)[:, model.direction]
    for units in _units(likelihood, model):
        information, features = likelihood.information(scores, units.rows), units.features
        total = term = units.gradients(slopes[:, units.rows])
        if likelihood.width == 1 and not units.is_grouped:
            variances = np.sum(features * (model.covariance @ features), axis=0)
            leverage = variances * information[0, 0] * units.weights
            yield units.counted(total / (1 - leverage.clip(0, _MAX_LEVERAGE)) ** power)
            continue
        for order in range(1, _SERIES):
            moved = by_direction @ (features * (model.covariance @ term)[:, units.owners])
            term = units.gradients(np.einsum("abn,bn->an", information, moved))
            total = total + (term := term * (power + order - 1) / order)
            if (np.square(term).sum(axis=1) <= 1e-5 * np.square(total).sum(axis=1)).all():
                break
        yield units.counted(total)


def _inflated(likelihood: Likelihood, model: Quadratic, scores: Array) -> Iterator[Array]:
    """The gradients, inflated by the mean leverage: much as with a power of 1, at less cost."""
    slopes = likelihood.slopes(scores) / (1 - _mean_leverage(likelihood, model)) ** 0.5
    return (one.counted(one.gradients(slopes[:, one.rows])) for one in _units(likelihood, model))


def _mean_leverage(likelihood: Likelihood, model: Quadratic) -> float:
    effect = np.average(model.scales / model.dispersion[model.direction], weights=model.edf)
    leverage = model.edf.sum() * effect / likelihood.size / len(likelihood.directions.main)
    return min(float(leverage), 0.75)


def dof(likelihood: Likelihood, model: Quadratic, scores: Array, contrasts: Array) -> Array:
    """The degrees of freedom of each (coefficients, n) contrast's sandwich: effective units - 1.

    That number is Carter, Schnepel and Steigerwald's. The prior's part of a variance is known.
    """
    sample, steps = likelihood.sample, model.covariance @ contrasts
    total, squares = (1 / model.variances) @ steps**2, np.zeros(steps.shape[1])
    by_group = np.zeros((0 if sample.groups is None else sample.groups[-1] + 1, len(total)))
    for rows, moved in likelihood.moved(model.terms, steps):
        weighted = np.einsum("abn,bnm->anm", likelihood.information(scores, rows), moved)
        shares = np.sum(weighted * moved, axis=0) * sample.person_weights[rows, None] ** 2
        shares /= sample.precision[rows, None]
        total = total + sample.counts[rows] @ shares
        if sample.groups is None:
            squares += sample.counts[rows] @ shares**2
        else:
            np.add.at(by_group, sample.groups[rows], shares * sample.counts[rows, None])
    squares += np.square(by_group).sum(axis=0)
    return (total**2 / squares.clip(1e-300) - 1).clip(0.01)


def is_noise_uneven(likelihood: Likelihood, model: Quadratic, scores: Array) -> bool:
    """Whether the squared residuals clearly follow some feature or its square (Breusch, Pagan).

    For counts, also whether they are too large on the whole (Pearson).
    """
    counts, curvatures = likelihood.sample.counts, likelihood.curvatures(scores)
    surplus = likelihood.slopes(scores) ** 2 / curvatures / model.dispersion[:, None]
    surplus *= likelihood.sample.precision
    mean = np.average(surplus, 1, counts)
    surplus -= mean[:, None]
    spread = np.average(surplus**2, 1, counts)
    # Estimated noise fits the mean by construction. A count's is fixed, and may be too low.
    error = np.sqrt((spread + (mean - 1) ** 2) / counts.sum())
    if not likelihood.family.has_dispersion and (mean - 1 > TUNING.overdispersion * error).any():
        return True
    scale = curvatures * likelihood.sample.precision
    weights = counts * np.array([np.sqrt(scale) * surplus, scale * surplus, scale, scale**2])
    total, variance = np.split(likelihood.sums(model.terms, weights, (1, 2, 2, 4)), 2)
    errors = np.sqrt(variance * spread[model.direction])
    return bool((np.abs(total) > TUNING.uneven_noise * errors).any())


class Grouping:
    """How much less a term's rows say when they come in groups, before the term is fitted.

    Afterwards it is too late to ask: a flexible term absorbs what a group's rows share, and leaves
    residuals that look independent.
    """

    def __init__(self, likelihood: Likelihood, columns: Iterable[Column]) -> None:
        self._likelihood, self._effect = likelihood, 1.0
        self._sameness = dict.fromkeys(columns, 0.0)  # each column's correlation within groups
        if likelihood.sample.groups is not None:
            counts = likelihood.sample.counts
            most = self._design_effect(np.ones((1, likelihood.rows)))
            for column in self._sameness if most > 1 else ():
                values = likelihood.values[column.start : column.stop]
                centred = values - (values @ counts / counts.sum())[:, None]
                self._sameness[column] = (self._design_effect(centred) - 1) / (most - 1)

    def _design_effect(self, values: Array) -> float:
        """The variance of the sums of (n, rows) values, over what it would be without groups."""
        counts, groups = self._likelihood.sample.counts, np.asarray(self._likelihood.sample.groups)
        grouped = sum(np.square(np.bincount(groups, one * counts)).sum() for one in values)
        return max(1.0, float(grouped / (np.square(values).sum(axis=0) @ counts + 1e-300)))

    def measure(self, scores: Array) -> None:
        """Measures the design effect, from the residuals of a model whose terms have all passed."""
        if self._likelihood.sample.groups is not None:
            slopes = self._likelihood.slopes(scores) * self._likelihood.sample.person_weights
            self._effect = self._design_effect(slopes)

    def design_effect(self, term: Term) -> float:
        sameness = math.prod(min(self._sameness[column], 1) for column in term.columns)
        return 1 + (self._effect - 1) * sameness
