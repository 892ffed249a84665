"""Finds rows that are copies of each other, which a fit would count as separate evidence."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._selection.likelihood import Sample

_MIN_ROWS, _MIN_GROUPS, _QUERIES, _MAX_COLUMNS, _NEIGHBOURS = 60, 8, 400, 50, 50
_NEARER, _SHARE, _SLAB = 0.25, 0.2, 50_000


def find(encoded: Encoded, sample: Sample, scores: Array, is_flexible: bool) -> Array | None:
    """A group for each row, if many have a twin, and the model's errors on twins agree."""
    if sample.groups is not None or len(scores) < _MIN_ROWS or not encoded.matrix.size:
        return None
    values = encoded.matrix
    if values.shape[1] > _MAX_COLUMNS:  # numbers tell rows apart better than levels and flags do
        values = values[:, np.argsort(np.negative(_kinds(values)), kind="stable")[:_MAX_COLUMNS]]
    errors = sample.family.gradient(scores, sample.targets)
    plain = sample.family.gradient(0 * scores + scores.mean(axis=0), sample.targets)
    # One linear model that makes no error has invented nothing. Curves may have learnt the copies.
    if not is_flexible and np.mean(errors**2) <= 0.001 * np.mean(plain**2):
        return None
    for groups in (
        finder(values, np.stack([errors, plain], axis=1))
        for finder in (_near_copies, _joined_copies)
    ):
        if groups is not None and groups.max() + 1 >= _MIN_GROUPS:
            return groups.astype(int)
    return None


def _kinds(values: Array) -> list[int]:
    """How many values each column has, in a few rows from all over the table."""
    return [len(np.unique(one)) for one in values[:: 1 + len(values) // 200].T]


def _agree(own: Array, other: Array) -> bool:
    """Whether twins' errors, or else their outcomes, differ by far less than those errors' size.

    Both are (rows, 2, outputs). Curves that have learnt the copies leave errors that differ.
    """
    differences = np.sum((own - other) ** 2, axis=(0, 2))
    return bool(differences.min() < 0.4 * np.sum(own[:, 0] ** 2 + other[:, 0] ** 2))


def _near_copies(values: Array, errors: Array) -> Array | None:
    """Groups twins: rows far nearer than their next neighbours, or any in shuffled columns."""
    rows, rng = len(values), np.random.default_rng(0)
    if rows > 2 * _SLAB:  # twins stay together in a slab, where it is far quicker to find none
        order = np.argsort(values[:, np.argmax(_kinds(values))], kind="stable")
        slab = order[(rows - _SLAB) // 2 :][:_SLAB]
        if _near_copies(values[slab], errors[slab]) is None:
            return None
    values = (values / np.maximum(values.std(axis=0), 1e-300)).astype("float32")
    asked = rng.choice(rows, min(rows, _QUERIES), replace=False)
    by_chance = _nearest(rng.permuted(values, axis=0), asked, 1)[0]
    if (limit := _NEARER * np.median(by_chance)) < 1e-3:
        return None
    needed = _SHARE + 1.5 * np.mean(by_chance < limit)
    if np.mean(_nearest(values, asked, 1)[0] < limit) < needed:
        return None
    neighbours, are_twins = _twins(values, asked, limit)
    has_twin = are_twins[:, 0]
    if has_twin.mean() < needed or not _agree(
        errors[asked[has_twin]], errors[neighbours[has_twin, 0]]
    ):
        return None
    neighbours, are_twins = _twins(values, np.arange(rows), limit)
    pairs = np.nonzero(are_twins)[0], neighbours[are_twins]
    links = sparse.coo_array((np.ones(len(pairs[0])), pairs), (rows, rows))
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1])


def _joined_copies(values: Array, errors: Array) -> Array | None:
    """Groups twins that share several many-valued columns, as after a join, and no more."""
    half = len(values) // 2
    by_chance = (values[:half] == values[-half:]).mean(axis=0)
    ordered = np.sort(values := values[:, by_chance < 0.05], axis=0)
    counts = 1 + np.count_nonzero(np.diff(ordered, axis=0), axis=0)
    repeating = np.flatnonzero(counts <= (1 - _SHARE / 2) * len(values))
    for column in repeating[np.argsort(-counts[repeating])][:3]:
        order = np.argsort(values[:, column], kind="stable")
        ties = np.flatnonzero(np.diff(ordered[:, column]) == 0)
        first, second = order[ties], order[ties + 1]
        is_same = values[first][:, repeating] == values[second][:, repeating]
        is_shared = is_same.mean(axis=0) > 0.5
        are_twins = is_same[:, is_shared].all(axis=1)
        if is_shared.sum() > 1 and _agree(errors[first[are_twins]], errors[second[are_twins]]):
            return np.unique(values[:, repeating[is_shared]], axis=0, return_inverse=True)[1]
    return None


def _twins(values: Array, asked: Array, limit: float) -> tuple[Array, Array]:
    """The neighbours' positions, and which come before a wide gap: each (asked, neighbours)."""
    distances, found = _nearest(values, asked, _NEIGHBOURS)
    near, further = distances[:, :-1], distances[:, 1:]
    is_last = (near < limit) & ((near < _NEARER * further) | (near < 0.01 * limit))
    return found[:, :-1], np.logical_or.accumulate(is_last[:, ::-1], axis=1)[:, ::-1]


def _nearest(values: Array, asked: Array, count: int) -> tuple[Array, Array]:
    """The distances and the positions of other rows."""
    algorithm = "brute" if len(asked) <= _QUERIES else "auto"
    search = NearestNeighbors(n_neighbors=count + 1, algorithm=algorithm).fit(values)
    distances, found = search.kneighbors(values[asked])
    return distances[:, 1:], np.where(found == asked[:, None], found[:, :1], found)[:, 1:]
