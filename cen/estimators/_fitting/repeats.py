"""Finds rows that are copies of each other, which a fit would count as separate evidence."""

import numpy as np
from scipy.sparse import csgraph
from sklearn.neighbors import NearestNeighbors

from cen._additive.likelihood import Sample
from cen._table.columns import Encoded
from cen._types import Array

_MIN_ROWS, _QUERIES, _MAX_COLUMNS, _MIN_GROUPS, _NEIGHBOURS = 60, 400, 50, 8, 20


def find(encoded: Encoded, sample: Sample, scores: Array, is_flexible: bool) -> Array | None:
    """A group for each row, if many are copies.

    Twins are rows far closer than any would be if the columns were unrelated. They are copies if
    they are common, and the model's errors on them agree too.
    """
    rows, rng = len(scores), np.random.default_rng(0)
    if sample.groups is not None or rows < _MIN_ROWS:
        return None
    values = encoded.everything
    if values.shape[1] > _MAX_COLUMNS:  # numbers tell rows apart better than levels and flags do
        kinds = [len(np.unique(one)) for one in values[:200].T]
        values = values[:, np.argsort(np.negative(kinds), kind="stable")[:_MAX_COLUMNS]]
    values = (values / np.maximum(values.std(axis=0), 1e-300)).astype("float32")
    asked = rng.choice(rows, min(rows, _QUERIES), replace=False)
    distances, twins = _nearest(values, asked)
    by_chance = _nearest(rng.permuted(values, axis=0), asked)[0]
    limit = 0.25 * np.median(by_chance)
    is_twin = distances < limit
    if limit < 1e-3 or is_twin.mean() < 0.2 + 1.5 * np.mean(by_chance < limit):
        return None
    family = sample.family
    errors = family.gradient(scores, sample.targets)
    plain = family.gradient(0 * scores + scores.mean(axis=0), sample.targets)
    own, other = errors[asked[is_twin]], errors[twins[is_twin]]
    # One linear model that makes no error has invented nothing. Curves may have learnt the copies.
    is_noisy = is_flexible or np.mean(own**2) > 0.001 * np.mean(plain**2)
    if not is_noisy or np.sum((own - other) ** 2) >= 0.4 * np.sum(own**2 + other**2):
        return None
    distinct, places = np.unique(values, axis=0, return_inverse=True)
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(distinct) - 1)).fit(distinct)
    links = search.kneighbors_graph(mode="distance")
    links.data = (links.data < limit).astype(float)
    links.eliminate_zeros()
    count, groups = csgraph.connected_components(links, directed=False)
    return groups[places].astype(int) if count >= _MIN_GROUPS else None


def _nearest(values: Array, asked: Array) -> tuple[Array, Array]:
    distances, found = (
        NearestNeighbors(n_neighbors=2, algorithm="brute").fit(values).kneighbors(values[asked])
    )
    return distances[:, 1], np.where(found[:, 0] == asked, found[:, 1], found[:, 0])
