"""Sets r: how well numbers for a row's parts predict the scores of random sets of them."""

import numpy as np

from cen._explain.opening import open_subject
from cen.analysis._posthoc.removal import Removal, RowRemoval

SETS = 50


def sets_r(row, values, number):
    """`row` has a length, and `scores` for a mask of the parts that stay. Sets have every size."""
    rng = np.random.default_rng(number)
    sets = rng.random((SETS, len(row))) < rng.random((SETS, 1))
    return np.corrcoef(sets @ values, row.scores(sets))[0, 1]


def judge(model, X, with_columns=True):
    """Each row's sets r, over all its parts or over those of its inputs alone."""
    removal = Removal(open_subject(model, X, None, (None, None), False), None, None)
    if not with_columns:
        removal.partition.columns = None
    rows = (RowRemoval(removal, position) for position in range(len(X)))
    return [sets_r(row, row.direct_effects(), i) for i, row in enumerate(rows) if len(row) > 2]
