"""Gives effects to the levels that a column has no room for, such as thousands of postcodes.

Each gets a shrunk mean of a first fit's residuals, as a random effect, and levels with like means
form a group, which the second fit takes for one level. In that fit a row is grouped by the mean of
its level's other rows, as in leave-one-out target encoding, so its own noise does not place it.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from cen._additive.model import Additive
from cen._additive.terms import offsets
from cen._table.coders import Categorical
from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._selection.likelihood import Sample

_GROUPS, _MAX_CLUSTERED = 40, 20_000


class Grouping(NamedTuple):
    """One column's levels, in groups."""

    coder: Categorical
    values: Array  # for each training row, a level of the group that it is fitted in
    variances: Array  # (main directions, slots): of a level's own effect around its group's


def group(encoded: Encoded, sample: Sample, scores: Array) -> dict[Any, Grouping]:
    """The groupings by label, for the columns whose last slot holds several levels."""
    result = {}
    for label, coder in encoded.columns.coders.items():
        if isinstance(coder, Categorical):
            levels = [one for one, slot in coder.slots.items() if slot == len(coder.names) - 1]
            if len(levels) > 1:
                result[label] = _group(coder, levels, encoded.values[label], sample, scores)
    return result


def _group(
    coder: Categorical, levels: list[Any], values: Array, sample: Sample, scores: Array
) -> Grouping:
    first = len(coder.names) - 1
    rows = np.flatnonzero(coder.slots_of(values) == first)
    places = np.searchsorted(np.array(levels, object), values[rows])
    of_levels, of_rows, variances = _effects(places, sample.take(rows), scores[rows])
    some = of_rows[np.lexsort(of_rows.T)][:: 1 + len(rows) // _MAX_CLUSTERED]
    distinct = np.unique((some / (np.abs(some).max() or 1)).round(3), axis=0)
    count = min(_GROUPS, len(rows) // 50 + 1, len(distinct) // 2 + 1)
    centres = KMeans(count, n_init=1, random_state=0).fit(some).cluster_centers_
    centres = centres[np.unique(_nearest(of_levels, centres))]
    centres = centres[np.argsort(centres[:, 0])]
    groups, row_groups = _nearest(of_levels, centres), _nearest(of_rows, centres)
    sizes = np.bincount(row_groups, sample.counts[rows], len(centres))
    grouped = dataclasses.replace(
        coder,
        slots=coder.slots | dict(zip(levels, (first + groups).tolist(), strict=True)),
        names=coder.names[:first] + [f"{coder.name} = (group {i + 1})" for i in range(len(sizes))],
        shares=np.append(coder.shares[:first], coder.shares[first] * sizes / sizes.sum()),
    )
    values = values.copy()
    values[rows] = np.array(levels, object)[np.unique(groups, return_index=True)[1]][row_groups]
    spreads = _sums(groups, variances + (of_levels - centres[groups]) ** 2).T / np.bincount(groups)
    return Grouping(grouped, values, np.pad(spreads, ((0, 0), (first, 0))))


def _main(sample: Sample) -> tuple[Array, list[int]]:
    """The scores' (outputs, directions), and those directions in which every column acts."""
    start = sample.family.start(sample.targets, sample.row_weights, sample.offset)
    directions = sample.family.directions(start)
    return directions.matrix, [one for group in directions.main for one in group]


def _effects(places: Array, sample: Sample, scores: Array) -> tuple[Array, Array, Array]:
    """Each level's shrunk effect, each row's from its level's other rows, and the first's variance.

    They are one Newton step from the scores. The variance between levels is the moment estimate.
    """
    (matrix, main), family, weights = _main(sample), sample.family, sample.row_weights[:, None]
    slopes = -family.gradient(scores, sample.targets) @ matrix[:, main] * weights
    information = family.information(scores, sample.targets, matrix[:, main])
    information = np.maximum(np.diagonal(information, axis1=1, axis2=2) * weights, 1e-12)
    totals, known, noise = _sums(places, slopes), _sums(places, information), np.ones(len(main))
    if family.has_dispersion:
        within = (slopes**2 / information).sum(axis=0) - (totals**2 / known).sum(axis=0)
        noise = np.maximum(within / max(len(places) - len(totals), 1), 1e-12)
    between = np.maximum((totals**2 / known - noise).sum(axis=0) / known.sum(axis=0), 1e-12)
    precision = known + noise / between
    if sample.groups is not None:  # a person's other rows are left out too
        cells = np.unique(places * (sample.groups.max() + 1) + sample.groups, return_inverse=True)
        slopes, information = (_sums(cells[1], one)[cells[1]] for one in (slopes, information))
    else:  # but not the other people that a row stands for
        slopes, information = (one / sample.counts[:, None] for one in (slopes, information))
    of_rows = (totals[places] - slopes) / (precision[places] - information)
    return totals / precision, of_rows, noise / precision


def _sums(places: Array, values: Array) -> Array:
    return np.stack([np.bincount(places, one) for one in values.T], axis=1)


def _nearest(points: Array, centres: Array) -> Array:
    return np.argmin(np.sum(centres**2, axis=1) - 2 * points @ centres.T, axis=1)


def widen(model: Any, sample: Sample, groupings: Iterable[Grouping]) -> Additive:
    """The model, with intervals that are for a level's own effect, and not for its group's mean."""
    covariance, main = model.covariance.copy(), _main(sample)[1]
    by_name = {grouping.coder.name: grouping for grouping in groupings}
    for term, start in zip(model.terms, offsets(model.terms), strict=False):
        if len(term.bases) == 1 and (grouping := by_name.get(term.bases[0].column.name)):
            linear = term.bases[0].linear
            inverse = np.linalg.pinv(linear - (linear @ grouping.coder.shares)[:, None])
            for place, direction in enumerate(term.directions):
                if direction in main:
                    own = slice(start + place * len(linear), start + (place + 1) * len(linear))
                    variances = grouping.variances[main.index(direction)]
                    covariance[own, own] += inverse.T * variances @ inverse
    return dataclasses.replace(model, covariance=covariance)
