"""Events that are known only to lie in a window: by the user's word, or since times are rounded."""

from typing import Any

import numpy as np

from cen._types import Array
from cen.survival import _data

_TIED_SHARE, _TIED_EVENTS = 0.01, 5  # a time with fewer events does not make the scale coarse
_INSTANT = 1e-3  # of the first time above zero


def read(fields: dict[str, Any]) -> tuple[Array, Array, Array]:
    """Reads each row's `lower` end, time or upper end, and event's code, from columns by name."""
    lower, upper = (_data.as_numbers(name, fields[name]) for name in ("lower", "upper"))
    is_timed = np.isnan(lower) & np.isnan(upper) & ("time" in fields)
    if is_timed.any():
        time = _data.as_numbers("time", fields["time"])
        lower, upper = np.where(is_timed, time, lower), np.where(is_timed, time, upper)
    is_open = np.isnan(upper) | (upper == np.inf)
    _data.refuse_rows("`lower` is negative, infinite or missing", ~(lower >= 0) | np.isinf(lower))
    _data.refuse_rows("`upper` is before `lower`", upper < lower)
    codes = _data.as_numbers("event", fields.get("event", ~is_open))
    _data.refuse_rows("`event` marks an event that has no `upper`", (codes > 0) & is_open)
    _data.refuse_rows(
        "`event` is 0, though `upper` says that one happened,",
        (codes == 0) & ~is_open & (upper > lower),
    )
    return lower, np.where(is_open, lower, upper), codes


def of_ties(time: Array, event: Array, counts: Array) -> tuple[Array, Array]:
    """Each row's lower and upper end. On a coarse scale, a tie lies after the time before it.

    Events at time zero get a first instant.
    """
    distinct, sizes, ends = _ties(time, event, counts)
    if sizes.max() < max(_TIED_EVENTS, _TIED_SHARE * sizes.sum()):
        return time, time
    position = np.searchsorted(distinct, time).clip(max=len(distinct) - 1)
    lower, upper = np.where(event & (sizes[position] > 1), ends[:, position], time)
    return lower, upper


def with_own_intervals(grid: Array, time: Array, event: Array, counts: Array, count: int) -> Array:
    """Gives a time with an interval's worth of events an interval, as the curve drops there."""
    edges = np.union1d(grid, heavy_ties(time, event, counts, count))
    return edges[np.diff(edges.astype("float32"), prepend=0) > 0]


def heavy_ties(time: Array, event: Array, counts: Array, count: int) -> Array:
    """(2, times): the windows that hold one in `count` of all events, or more."""
    _, sizes, ends = _ties(time, event, counts)
    return ends[:, sizes >= max(_TIED_EVENTS, sizes.sum() / count)]


def _ties(time: Array, event: Array, counts: Array) -> tuple[Array, Array, Array]:
    """The distinct times, their numbers of events, and their (2, times) windows."""
    distinct, position = np.unique(time[counts > 0], return_inverse=True)
    upper = distinct.clip(_INSTANT * distinct[distinct > 0].min(initial=distinct[-1]))
    sizes = np.bincount(position, (counts * event)[counts > 0])
    return distinct, sizes, np.array([np.append(0, upper[:-1]), upper])
