"""Outcomes with a cause, and perhaps a late start of follow-up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cen import _checks
from cen._table import spelling
from cen._types import Array, ArrayLike, Table
from cen.survival import _data, _windows

MAX_CAUSES, _MIN_EVENTS = 10, 5
_FIELDS, _ENDS = ("time", "event", "entry"), ("lower", "upper")


def make_hazard_targets(
    *, time: ArrayLike, event: ArrayLike, entry: ArrayLike | None = None
) -> Array:
    """Checks outcomes, and returns the (rows, 2) or (rows, 3) targets for `HazardLoss`.

    Args:
        time: Each row's time of its event or its censoring.
        event: 0 if the row was censored, or else the event's cause: 1, 2 and so on.
        entry: When the row came under observation, on the same clock. By default, zero.
    """
    return stack(time, event, entry).astype("float32")


def stack(time: ArrayLike, event: ArrayLike, entry: ArrayLike | None = None) -> Array:
    _checks.same_rows(time=time, event=event, entry=entry)
    time, codes = check_causes(time, event)
    return np.column_stack([time, codes, *([] if entry is None else [check_entry(entry, time)])])


def check_causes(time: ArrayLike, event: ArrayLike) -> tuple[Array, Array]:
    """Returns float times and integer codes."""
    _checks.same_rows(time=time, event=event)
    codes = _data.as_numbers("event", event)
    if not np.isin(codes[~np.isnan(codes)], range(MAX_CAUSES + 1)).all():
        raise ValueError(
            f"`event` must be 0 for censoring, or a cause from 1 to at most {MAX_CAUSES}. Received "
            f"the codes {_checks.listing(np.unique(codes))}. Recode it, and check that `time` and "
            "`event` are not swapped."
        )
    return _data.check_outcomes(time, codes.clip(0, 1))[0], codes.astype(int)


def check_entry(entry: ArrayLike, time: Array) -> Array:
    values = _data.as_numbers("entry", entry)
    if len(values) != len(time):
        raise ValueError(
            f"`entry` needs one time for each of the {len(time)} rows. Received {len(values)}."
        )
    _data.refuse_rows("`entry` is negative or missing", ~(values >= 0))
    # As the loss sees them.
    is_late = values.astype("float32") >= time.astype("float32")
    _data.refuse_rows("`entry` is at or after `time`, which leaves no time at risk,", is_late)
    return values


def read(y: Table) -> Array:
    """(rows, 2 or 3): the outcomes. An event that lies in a window counts as in its middle."""
    outcomes, lower = read_windows(y)
    if lower is not None:
        outcomes[:, 0] = (lower + outcomes[:, 0]) / 2
    return outcomes


def read_windows(y: Any) -> tuple[Array, Array | None]:
    """The outcomes, with any window's `upper` end as the time; and `lower`, if `y` has it."""
    names = _data.field_names(y) or []
    fields = {spelling.fold(str(name)): y[name] for name in names}
    if len(fields) < len(names) or not {*_ENDS} <= set(fields) <= {*_ENDS, *_FIELDS}:
        return _read_times(y), None
    lower, upper, codes = _windows.read(fields)
    outcomes = stack(upper, codes, fields.get("entry"))
    _data.refuse_rows("`entry` is after `lower`", outcomes[:, 2:].max(axis=1, initial=0) > lower)
    return outcomes, lower


def _read_times(y: Any) -> Array:
    """Reads outcomes from a table with named fields, or from whatever `CENSurvival` takes."""
    names = _data.field_names(y)
    if names is None and np.ndim(y) == 2 and np.shape(y)[1] in (2, 3):
        return stack(*np.asarray(y).T)
    fields = {spelling.fold(str(name)): name for name in names or ()}
    if set(fields) in ({*_FIELDS}, {*_FIELDS[:2]}) and len(fields) == len(names or ()):
        return stack(*(y[fields[name]] for name in _FIELDS if name in fields))
    if names is None or len(names) != 2:
        found = f"Received the columns {_checks.listing(names)}." if names else ""
        raise ValueError(
            "The target needs the columns `time`, `event` and perhaps `entry`, and no others. "
            "`lower` and `upper` may stand for `time`. "
            f"Rename them, or use `cen.survival.make_hazard_targets`. {found}".strip()
        )
    return stack(*_data.split_outcomes(y, MAX_CAUSES))


def count_causes(codes: Array, are_named: bool) -> int:
    """Counts the causes of training rows, which must hold every cause."""
    seen = np.unique(codes).astype(int)
    if missing := sorted(set(range(1, max(seen[-1], 1) + 1)) - set(seen)):
        raise ValueError(
            f"No row has the event code {_checks.listing(missing)}. Code censoring as 0 and the "
            f"causes as 1, 2 and so on, with no gap. Received the codes {_checks.listing(seen)}."
        )
    if seen[0] == 1 and len(seen) == 2 and not are_named:
        raise ValueError(
            "`event` holds 1 and 2 and no 0. If 1 means censored, as it often does in R, subtract "
            "one. If they are two causes and no row is censored, give `cause_names`."
        )
    return int(seen[-1])


def warn_of_rare(names: tuple[str, ...], codes: Array, counts: Array) -> None:
    rare = [name for i, name in enumerate(names, 1) if counts @ (codes == i) < _MIN_EVENTS]
    if rare and len(names) > 1:
        _checks.warn(
            f"{_checks.listing(rare)} happened fewer than {_MIN_EVENTS} times. Its weights are "
            "shrunk to about zero, and their intervals say nothing. Merge it with another cause."
        )


def cause_names(given: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if given is None:
        return ("event",) if count == 1 else tuple(f"cause {i + 1}" for i in range(count))
    return _checks.names("cause_names", given, count, "causes")
