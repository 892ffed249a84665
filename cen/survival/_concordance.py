"""Counts concordant pairs without listing them.

A pair is comparable if one row has an event that the other outlives. A row censored at a moment
outlives the events of that moment.
"""

import numpy as np

from cen._types import Array
from cen.survival._curves import interpolate

_NO_PAIRS = "No row has an event before another row's time, so concordance is undefined."
_SPANS, _MAX_COMPARED = 256, 2048


def harrell(
    time: Array, event: Array, risk: Array, weights: Array, entry: Array | None = None
) -> float:
    """Harrell's C. A row is compared only with the events that it was under observation for."""
    weights, cases = weights / weights.max(), np.flatnonzero(event)
    rank = np.unique(risk, return_inverse=True)[1]
    return _share(_count_outliving(time, event, rank, weights, entry, cases) @ weights[cases])


def wolbers(
    time: Array,
    codes: Array,
    is_case: Array,
    is_rival: Array,
    risk: Array,
    weights: Array,
    entry: Array | None,
) -> float:
    """Wolbers' C, in which a case is also compared with the rows that a rival cause took first.

    `weights` are one over the chance of being under observation just before the row's time. A row
    that is censored at a case's time outlives it, so that chance is its own too.
    """
    rank, cases = np.unique(risk, return_inverse=True)[1], np.flatnonzero(is_case)
    later = _count_outliving(time, codes > 0, rank, np.ones(len(time)), entry, cases)
    order = np.argsort(-time)
    starts = np.searchsorted(-time[order], -time[cases])
    earlier = _count_lower(rank[order], (weights * is_rival)[order], rank[cases], starts)
    return _share((later * weights[cases] + earlier) @ weights[cases])


def _count_outliving(
    time: Array, event: Array, rank: Array, weights: Array, entry: Array | None, cases: Array
) -> Array:
    """The counts of `_count_lower`, over the rows under observation that outlived each case."""
    order, outliving = _in_time_order(time, event)
    starts = outliving[np.argsort(order)[cases]]
    counts = _count_lower(rank[order], weights[order], rank[cases], starts)
    if entry is not None:
        order = np.argsort(entry)
        waiting = np.searchsorted(entry[order], time[cases])
        counts -= _count_lower(rank[order], weights[order], rank[cases], waiting)
    return counts


def _share(counts: Array) -> float:
    if not counts[1] > 0:
        raise ValueError(_NO_PAIRS)
    return float(counts[0] / counts[1])


def _count_lower(rank: Array, weights: Array, own_ranks: Array, starts: Array) -> Array:
    """(2, cases): from each start on, the weight of lower ranks (ties count half), and of all."""

    def with_key(keys: Array, wanted: Array) -> Array:
        codes = keys * (len(keys) + 1) + np.arange(len(keys))
        by_code = np.argsort(codes)
        totals, first = np.append(0, weights[by_code].cumsum()), wanted * (len(keys) + 1)
        start, stop = np.searchsorted(codes[by_code], [first + starts, first + len(keys)])
        return totals[stop] - totals[start]

    lower = with_key(rank, own_ranks) / 2
    # A lower rank shares the case's leading bits, and then has a 0 where the case has a 1.
    for bit in range(int(rank.max()).bit_length()):
        own = own_ranks >> bit
        lower += (own & 1) * with_key(rank >> bit, own ^ 1)
    return np.array([lower, with_key(0 * rank, 0 * starts)])


def antolini(knots: Array, curves: Array, time: Array, event: Array) -> float:
    """Cuts time into short spans, in each of which few curves cross any given one."""
    order, outliving = _in_time_order(time, event)
    time, curves = time[order], curves[order]
    cases = np.flatnonzero(event[order] & (time <= knots[-1]))
    pairs = int(np.sum(len(time) - outliving[cases]))
    if not pairs:
        raise ValueError(_NO_PAIRS)
    spans = cases * _SPANS // len(time) + np.searchsorted(knots, time[cases])
    agreeing = 0.0
    for span in np.split(cases, np.flatnonzero(np.diff(spans)) + 1):
        first, last = time[span[[0, -1]]]
        # No knot lies inside a span, so each curve is the straight line between these two values.
        lines = interpolate(knots, curves[span[0] :], np.array([first, last]))
        shares = (time[span] - first) / (last - first or 1)
        agreeing += _count_above(lines, span - span[0], shares, outliving[span] - span[0])
    return agreeing / pairs


def _count_above(lines: Array, cases: Array, shares: Array, outliving: Array) -> float:
    """Sums over the cases how many later rows' lines lie above the case's own, at its share."""
    # Rows that outlive the whole span are sorted. Outside a window, a line is above or below the
    # case's own at both ends, and needs no look.
    far = lines[outliving[-1] :]
    far = far[np.argsort(far.sum(axis=1))]
    highest, lowest = np.maximum.accumulate(far), np.minimum.accumulate(far[::-1])[::-1]
    own = lines[cases]
    starts = np.minimum(*(np.searchsorted(highest[:, i], own[:, i], "left") for i in (0, 1)))
    stops = np.maximum(*(np.searchsorted(lowest[:, i], own[:, i], "right") for i in (0, 1)))
    total = float(np.sum(len(far) - stops))
    near, far = lines[: outliving[-1]].T.copy(), far.T.copy()
    for case, share, later, start, stop in zip(own, shares, outliving, starts, stops, strict=True):
        total += _compare(near[:, later:], case, share) + _compare(far[:, start:stop], case, share)
    return total


def _compare(others: Array, own: Array, share: float) -> float:
    """How many lines are above `own`, ties counting half. Of many, an even sample stands in."""
    count = others.shape[1]
    if not count:
        return 0.0
    stride = -(-count // _MAX_COMPARED)
    left, right = others[:, stride // 2 :: stride]
    gaps = (left - own[0]) * (1 - share) + (right - own[1]) * share
    return float(count * (1 + np.sign(gaps).sum() / len(gaps)) / 2)


def _in_time_order(time: Array, event: Array) -> tuple[Array, Array]:
    """The rows' order, and in that order each row's first position that outlives it."""
    ticks = 2 * np.unique(time, return_inverse=True)[1] + ~event
    order = np.argsort(ticks, kind="stable")
    return order, np.searchsorted(ticks[order], ticks[order], "right")
