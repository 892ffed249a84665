"""Finds the columns that are one category's indicators, as `pd.get_dummies` makes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cen._types import Array


def of_rows(names: Sequence[str], seen: Array) -> list[list[int]]:
    """Sets of positions of which every row has exactly one on.

    Columns such as "job_a" and "job_b" also count if no row has both, as a level may be dropped.
    """
    left = [i for i, column in enumerate(seen.T) if set(column.tolist()) == {0, 1}]
    found = []
    while left:
        group, total = left[:1], seen[:, left[0]].astype(int)
        for place in left[1:]:
            if not (total * seen[:, place]).any():
                group, total = [*group, place], total + seen[:, place].astype(int)
        if not total.all():
            stem = names[group[0]].rpartition("_")[0]
            group = [group[0], *(i for i in group[1:] if stem and names[i].startswith(f"{stem}_"))]
        found += [group] if len(group) > 1 else []
        left = [place for place in left if place not in group]
    return found


def of_coders(coders: Sequence[Any]) -> list[list[int]]:
    """Finds indicators from an estimator's training: runs of flags whose shares add up to one."""
    shares = [c.mean if getattr(c, "usual", None) == (0, 1) and c.is_flag else 2 for c in coders]
    found, start = [], 0
    while start < len(shares):
        ends = np.flatnonzero(np.abs(np.cumsum(shares[start:]) - 1) < 1e-9)
        stop = start + 1 + (int(ends[0]) if len(ends) else 0)
        found += [list(range(start, stop))] if len(ends) else []
        start = stop
    return found
