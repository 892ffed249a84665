"""How noisy the estimates really are, if rows are grouped, weighted or unequally noisy."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import linalg

from cen._additive.bases import Column
from cen._additive.evidence import Quadratic
from cen._additive.likelihood import Likelihood
from cen._additive.terms import Term
from cen._types import Array

_MAX_LEVERAGED = 400  # coefficients, beyond which all rows count as having the mean leverage
_CLEAR = 4.5  # standard errors
_LEAST = 0.25  # of a variance


def is_needed(likelihood: Likelihood) -> bool:
    """The variance of a class or an event follows from its probability. A number's does not."""
    return is_certain(likelihood) or not likelihood.family.has_events


def is_certain(likelihood: Likelihood) -> bool:
    return likelihood.sample.groups is not None or likelihood.sample.is_weighted


def excess(likelihood: Likelihood, model: Quadratic, scores: Array) -> Array:
    """(terms,): the variance of each term's gradient, over what the likelihood says; at least 1.

    It is the larger of the mean over the term's features, and that along its fitted shape: a term
    that noise has made sits where the noise is largest.
    """
    starts, noise = model.starts[:-1], model.noise[model.direction]
    each, along = np.zeros(len(noise)), np.zeros(len(starts))
    for one in pulls(likelihood, model, scores):
        each += np.einsum("ij,ij->i", one, one)
        along += [np.square(model.mean[own] @ one[own]).sum() for own in model.places.values()]
    each /= np.maximum(np.diag(model.gram), 1e-300) * noise
    means = np.add.reduceat(model.freedom * each, starts) / np.add.reduceat(model.freedom, starts)
    expected = [
        model.mean[own] @ model.gram[own, own] @ model.mean[own] for own in model.places.values()
    ]
    return np.maximum(means, along / (noise[starts] * expected + 1e-300)).clip(1)


def meat(likelihood: Likelihood, model: Quadratic, scores: Array) -> Array:
    """The covariance of the loss's gradient."""
    return np.asarray(sum(one @ one.T for one in pulls(likelihood, model, scores)))


def floored(middle: Array, model: Quadratic) -> Array:
    """Keeps every sandwich error above half of the likelihood's own.

    Rows without any event have no residuals to speak of, and would otherwise look certain.
    """
    precision = model.gram + np.diag(1 / model.variances)
    ratios, axes = linalg.eigh(middle, precision, subset_by_value=(-np.inf, _LEAST))
    lifted = precision @ axes * np.sqrt((_LEAST - ratios).clip(0))
    return middle + lifted @ lifted.T


def pulls(likelihood: Likelihood, model: Quadratic, scores: Array) -> Iterator[Array]:
    """(coefficients, n): the gradients of independent rows or groups, as if each were held out."""
    sample, slopes = likelihood.sample, likelihood.slopes(scores)
    mean_excess = np.average(model.scales / model.noise[model.direction], weights=model.freedom)
    leverage = model.freedom.sum() * mean_excess / likelihood.size / len(likelihood.directions.main)
    slopes = slopes * sample.worth / np.sqrt(1 - min(leverage, 0.75))
    if sample.groups is not None:
        yield from _by_group(likelihood, model, slopes * sample.counts)
        return
    curvatures = likelihood.curvatures(scores) * sample.worth
    for rows, at in likelihood.chunks():
        features, own = likelihood.features(model.terms, rows, at), slopes[:, rows]
        if len(features) <= _MAX_LEVERAGED and likelihood.family.time_grid is None:
            for direction in range(likelihood.width):
                index = np.flatnonzero(model.direction == direction)
                reach = model.covariance[np.ix_(index, index)] @ features[index]
                found = np.sum(reach * features[index], axis=0) * curvatures[direction, rows]
                own[direction] *= np.sqrt(1 - min(leverage, 0.75)) / (1 - found.clip(0, 0.9))
        features *= (own * np.sqrt(sample.counts[rows]))[model.direction if len(own) > 1 else 0]
        yield features


def _by_group(likelihood: Likelihood, model: Quadratic, slopes: Array) -> Iterator[Array]:
    groups = np.asarray(likelihood.sample.groups)
    slopes = slopes * np.sqrt((groups[-1] + 1) / groups[-1])
    unfinished = np.zeros(len(model.mean))
    for rows, at in likelihood.chunks():
        features = likelihood.features(model.terms, rows, at) * slopes[model.direction, rows]
        sums = np.add.reduceat(features, np.unique(groups[rows], return_index=True)[1], axis=1)
        sums[:, 0] += unfinished
        goes_on = rows.stop < len(groups) and groups[rows.stop] == groups[rows.stop - 1]
        unfinished = sums[:, -1] if goes_on else 0 * unfinished
        yield sums[:, :-1] if goes_on else sums


def is_noise_uneven(likelihood: Likelihood, model: Quadratic, scores: Array) -> bool:
    """Whether the squared residuals clearly follow some feature's square (Breusch and Pagan)."""
    counts, curvatures = likelihood.sample.counts, likelihood.curvatures(scores)
    surplus = likelihood.slopes(scores) ** 2 / curvatures / model.noise[:, None]
    # Estimated noise fits the mean by construction. A count's is fixed, and may be too low.
    surplus -= (surplus @ counts / counts.sum())[:, None] if likelihood.family.has_dispersion else 1
    spread = np.square(surplus) @ counts / counts.sum()
    total, variance = np.zeros((2, len(model.mean)))
    for rows, at in likelihood.chunks():
        squares = np.square(likelihood.features(model.terms, rows, at))
        squares *= curvatures[model.direction, rows]
        total += (squares * surplus[model.direction, rows]) @ counts[rows]
        variance += np.square(squares) @ counts[rows]
    return bool((np.abs(total) > _CLEAR * np.sqrt(variance * spread[model.direction])).any())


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
        """From the residuals of a model whose terms have all passed their tests."""
        if self._likelihood.sample.groups is not None:
            slopes = self._likelihood.slopes(scores) * self._likelihood.sample.worth
            self._effect = self._design_effect(slopes)

    def excess(self, term: Term) -> float:
        sameness = math.prod(min(self._sameness[column], 1) for column in term.columns)
        return 1 + (self._effect - 1) * sameness
