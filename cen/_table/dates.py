"""Dates as numbers of years, so that a weight is per year, and their places in the calendar.

A time is read as its clock shows it, whatever its zone.
"""

import datetime
import re
from typing import Any

import numpy as np

from cen._types import Array

SECONDS_A_YEAR = 365.2425 * 86400
# With the days that a column must span for each to be told from its trend.
SEASONS = {"day of year": 540, "day of week": 21, "hour": 3}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def parse(cell: Any) -> np.datetime64 | None:
    """The moment of a date, or of a text like "2024-03-01" or "2024-03-01 14:30"; or None."""
    if isinstance(cell, str) and _ISO.fullmatch(cell):
        try:
            cell = datetime.datetime.fromisoformat(cell)
        except ValueError:
            return None
    if isinstance(cell, datetime.datetime):
        cell = cell.replace(tzinfo=None)
    is_date = isinstance(cell, datetime.date | np.datetime64)
    return np.datetime64(cell, "s") if is_date else None


def to_years(moments: Array) -> Array:
    seconds = (moments.astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return 1970 + seconds / SECONDS_A_YEAR


def to_moments(years: Array) -> Array:
    return np.asarray(np.round((np.float64(years) - 1970) * SECONDS_A_YEAR)).astype("datetime64[s]")


def to_texts(years: Array) -> Array:
    """The dates as an object array of texts, with None if missing, and no time at midnight."""
    texts = np.datetime_as_string(to_moments(years), "auto").tolist()
    return np.array([None if one == "NaT" else one.replace("T", " ") for one in texts], object)


def season(years: Array, kind: str) -> Array:
    """Each date's day of the year or of the week, with 1 January and Monday as 1."""
    moments = to_moments(years)
    days = moments.astype("datetime64[D]")
    if kind == "hour":
        return np.asarray((moments - days) / np.timedelta64(1, "h"))
    if kind == "day of year":
        return np.asarray((days - days.astype("datetime64[Y]")) / np.timedelta64(1, "D") + 1)
    return np.asarray((days - np.datetime64("1970-01-05")) / np.timedelta64(1, "D") % 7 + 1)
