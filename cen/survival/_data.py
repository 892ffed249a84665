"""Checked outcomes and time grids."""

import numbers
import re
from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array, ArrayLike, Table

_TIMESTAMP = 1e8  # seconds since 1970 have been above this since 1973
_EVENT_NAMES = ("status", "fstat", "fustat", "delta", "observed", "outcome", "d", "e", "f", "e tdm")
_EVENT_WORD = re.compile(
    "events?|cause|dea(d|th)|died|deceased|mortality|fail(ed|ure)?|relapsed?|recurre(d|nce)"
    "|progress(ed|ion)|churn(ed)?|default(ed)?|arrest(ed)?|uncensored"
)
_NEGATION = re.compile("no[nt]?|never|without|free|cens.*|cnsr|alive|surviv.*|lost")


def make_targets(*, time: ArrayLike, event: ArrayLike) -> Array:
    """Checks survival outcomes, and returns the (rows, 2) targets for `SurvivalLoss`.

    Args:
        time: Each row's time from the start of follow-up to its event or its censoring.
        event: 1 or True if the event was seen, 0 or False if the row was censored.
    """
    return np.stack(check_outcomes(time, event), axis=1).astype("float32")


def make_time_grid(
    time: ArrayLike,
    event: ArrayLike,
    num_intervals: int = 20,
    *,
    spacing: str = "quantile",
    horizon: float | None = None,
) -> Array:
    """Returns the increasing right edges of time intervals. Give it the training rows only.

    Args:
        time: As in `make_targets`.
        event: As in `make_targets`.
        num_intervals: How many intervals to make. Tied event times can leave fewer.
        spacing: `"quantile"` for equally many events in each interval, `"even"` for equal widths.
        horizon: The last edge. By default, the time of the last event.
    """
    time, event = check_outcomes(time, event)
    count = _checks.integer("num_intervals", num_intervals)
    _checks.choice("spacing", spacing, ("quantile", "even"))
    if horizon is not None:
        horizon = _checks.non_negative("horizon", horizon)
    return counted_grid(time, event, np.ones(len(time)), count, spacing, horizon)


def counted_grid(
    time: Array, event: Array, counts: Array, count: int, spacing: str, horizon: float | None
) -> Array:
    """The grid of `make_time_grid` for rows that each stand for so many people."""
    time, event = time.astype(float), event & (counts > 0)
    end = time[event].max(initial=0) if horizon is None else horizon
    event = event & (time <= end)
    if end == 0 or (spacing == "quantile" and not event.any()):
        raise ValueError(
            "No event falls after time zero and within the horizon, so there is no grid to make. "
            "Check that `event` is 1 for an observed event, and that `horizon` is in `time`'s unit."
        )
    shares = np.arange(1, count) / count
    inner = end * shares
    if spacing == "quantile":
        totals = np.cumsum(counts[event][order := np.argsort(time[event])])
        inner = time[event][order][np.searchsorted(totals, shares * totals[-1])]
    edges = np.append(inner[inner > 0], end)
    # The loss sees float32, in which the edges must still differ.
    return edges[np.append(np.diff(edges.astype("float32")) > 0, True)]


def check_units(time: ArrayLike, event: ArrayLike, grid: Array) -> None:
    """Catches a grid in years for times in days, and the reverse."""
    time, event = check_outcomes(time, event)
    ranges = (
        f"The times run from {time.min():g} to {time.max():g}, and `time_grid` from {grid[0]:g} to "
        f"{grid[-1]:g}. Check that both are in the same unit."
    )
    inside = np.sum(event & (time <= grid[-1]))
    if not inside:
        raise ValueError(f"No event falls within the grid, so there is nothing to learn. {ranges}")
    if len(grid) > 1 and time.max() <= grid[0]:
        raise ValueError(f"All times fall in the grid's first interval. {ranges}")
    if inside < 0.05 * event.sum():
        _checks.warn(f"Only {inside} of the events fall within the grid. {ranges}")


def check_horizon(at: object, grid: Array) -> float:
    if not isinstance(at, numbers.Real) or not 0 < float(at) <= grid[-1] * (1 + 1e-6):
        raise ValueError(
            f"`at` must be a time above zero, and no later than the grid's end, {grid[-1]:g}. "
            f"Received: at={at!r}"
        )
    return min(float(at), float(grid[-1]))


def edge_labels(grid: Array) -> list[str]:
    """Zero and the edges, with as few digits as keep them apart."""
    whole_digits = len(f"{grid[-1]:.0f}")
    for digits in range(max(4, whole_digits), 40):
        labels = [f"{edge:.{digits}g}" for edge in (0, *grid)]
        if len(set(labels)) == len(labels):
            break
    return labels


def field_names(y: Table) -> list[Any] | None:
    names = getattr(y, "columns", getattr(getattr(y, "dtype", None), "names", None))
    return None if names is None else list(names)


def split_outcomes(y: Any, max_code: int = 1) -> tuple[Any, Any]:
    """Finds the time and the event in a structured array, a DataFrame or (rows, 2) targets."""
    names = field_names(y)
    if names is None and np.ndim(y) == 2 and np.shape(y)[1] == 2:
        return tuple(np.asarray(y).T)
    if names is None or len(names) != 2:
        raise ValueError(
            "A survival target needs two fields, the time and the event. Pass a DataFrame of those "
            "two columns, or `cen.survival.make_targets(time=..., event=...)`. For delayed entry, "
            "use `CENHazard`."
        )
    is_event = [np.asarray(y[name]).dtype.kind == "b" or _kind(y[name]) == "b" for name in names]
    if sum(is_event) != 1:
        counts = [len(np.unique(as_numbers(str(name), y[name]))) for name in names]
        is_event = [count <= max_code + 2 and count < max(counts) for count in counts]  # with NaN
    if sum(is_event) != 1:
        raise ValueError(
            f"Cannot tell which of {_checks.listing(names)} is the event: it should hold only 0 and"
            " 1. Use `cen.survival.make_targets(time=..., event=...)`. For competing causes, name "
            "the columns `time` and `event`, and use `CENHazard`."
        )
    time, event = names[is_event.index(False)], names[is_event.index(True)]
    if isinstance(event, str) and not _names_an_event(event):
        raise ValueError(
            f"Cannot tell whether 1 in the field {event!r} marks an event or a censored row. Name "
            "the field `event`, with 1 for an event and 0 for censoring, or pass "
            "`cen.survival.make_targets(time=..., event=...)`."
        )
    return y[time], y[event]


def _names_an_event(name: str) -> bool:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if any(map(_NEGATION.fullmatch, words)):
        return False
    return " ".join(words) in _EVENT_NAMES or any(map(_EVENT_WORD.fullmatch, words))


def check_grid(time_grid: ArrayLike) -> Array:
    grid = as_numbers("time_grid", time_grid)
    is_finite = len(grid) and np.isfinite(grid).all()
    if not is_finite or (np.diff(grid.astype("float32"), prepend=0) <= 0).any():
        raise ValueError(
            "`time_grid` must list the intervals' right edges: above zero, finite and strictly "
            "increasing. Leave out the leading 0, or use `cen.survival.make_time_grid`. "
            f"Received: [{_checks.listing(grid)}]"
        )
    return grid


def check_outcomes(time: ArrayLike, event: ArrayLike) -> tuple[Array, Array]:
    """Returns float times and boolean events."""
    _checks.same_rows(time=time, event=event)
    time, event = as_numbers("time", time), as_numbers("event", event)
    if len(time) != len(event) or not len(time):
        raise ValueError(
            "`time` and `event` need one entry for each row, and at least one row. "
            f"Received {len(time)} and {len(event)}."
        )
    refuse_rows("`time` is negative, infinite or missing", ~(np.isfinite(time) & (time >= 0)))
    refuse_rows("`event` is missing", np.isnan(event))
    if not np.isin(event, (0, 1)).all():
        codes = np.unique(event)
        advice = f"Recode it, as in `event == {codes[-1]:g}` if that code marks the event."
        if len(codes) > 2:
            advice += (
                " If the codes are competing causes, use `CENHazard` or `ContextualHazard`, and "
                "make their grid from `event > 0`."
            )
        if np.isin(time, (0, 1)).all():
            advice = "It looks as if `time` and `event` are swapped."
        raise ValueError(
            "`event` must be 1 for an observed event and 0 for censoring. Received the codes "
            f"{_checks.listing(codes)}. {advice}"
        )
    if time.min() > _TIMESTAMP:
        raise ValueError(
            "`time` looks like timestamps, which float32 cannot hold precisely. Subtract each "
            "row's start of follow-up, and use a unit such as days."
        )
    return time, event == 1


def as_numbers(name: str, values: ArrayLike) -> Array:
    """A one-dimensional float array. A lone number or a single column will do."""
    array = np.asarray(values)
    if _kind(values) in "mM" or array.dtype.kind in "mM":
        raise ValueError(
            f"`{name}` holds dates or durations. Convert it to numbers in a unit of your choice, "
            "as in `(end - start) / np.timedelta64(1, 'D')`."
        )
    if hasattr(values, "isna"):
        array = np.where(values.isna(), np.nan, array.astype(object))
    try:
        array = np.atleast_1d(array.astype(float))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`{name}` must hold numbers: {error}. Convert it, as in `pd.to_numeric(column)` or "
            '`column == "dead"`.'
        ) from None
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"`{name}` must be one-dimensional. Received shape {array.shape}")
    return array.reshape(-1)


def _kind(values: object) -> str:
    """The kind of a pandas dtype, which NumPy would read as objects."""
    return str(getattr(getattr(values, "dtype", None), "kind", "O"))


def refuse_rows(problem: str, bad: Array) -> None:
    if bad.any():
        raise ValueError(
            f"{problem} in the rows at positions {_checks.listing(np.flatnonzero(bad))}. "
            "Correct or drop them."
        )
