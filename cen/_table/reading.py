"""Reads a table's columns as numbers, dates or levels, and refuses what could be misread."""

import datetime
import decimal
import numbers
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from cen import _checks
from cen._table import dates, spelling
from cen._types import Array

_FORMATTED_NUMBER = re.compile(
    r"[<>≤≥~(]?\s*[-+\u2212]?\s*[$€£]?\s*[-+]?[.,]?\d[\d\s.,'\u2019]*([eE][-+]?\d+)?\s*[%$€£)-]?"
)
_FORMATTED_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ].*)?"
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DIGITS = re.compile(rf"(({_MONTHS})[a-z]*\W*|(usd|eur|gbp|chf|rs)\W*)?\d([\d\W]*\d)?")
_BAND = r"\W?\d{1,3}\s*(-|\u2013|to)\s*[1-9]\d{0,2}\W?( [a-z]+)?"  # as of ages
_FEW_NUMBERED = 12  # levels such as "5 mg" to "60 mg"
_UNNAMED = re.compile(r"(Unnamed: \d+)?")
_LAYOUT = (
    "Read the file with `sep=` if its separator is no comma, with `skiprows=` if it has lines above"
    " its header, or with `index_col=0` if its first column is an index."
)


def to_pandas(values: Any) -> Any:
    """A polars or Arrow table or column as pandas has it. Anything else stays as it is."""
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def as_frame(table: Any, estimator: object) -> pd.DataFrame:
    """A DataFrame whose text labels have no stray spaces. An array's labels are positions."""
    table = to_pandas(table)
    if isinstance(table, pd.Series) and getattr(estimator, "inputs", None):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        if isinstance(table, list | tuple):  # NumPy would turn numbers beside strings into strings
            is_text = np.asarray(table).dtype.kind in "US"
            table = np.array(table, dtype=object if is_text else None)
        if np.ma.is_masked(table):
            table = table.astype(float if table.dtype.kind in "biuf" else object).filled(np.nan)
        array = check_array(table, dtype=None, ensure_all_finite=False, estimator=estimator)
        return pd.DataFrame(array)
    if 0 in table.shape:
        advice = f" {_LAYOUT}" if len(table) else ""
        raise ValueError(f"The table needs rows and columns. Received shape {table.shape}.{advice}")
    table = table.set_axis([spelling.tidy(label) for label in table.columns], axis=1)
    repeated = table.columns[table.columns.map(str).duplicated()]
    if len(repeated):
        raise ValueError(f"Column names must not repeat. Rename: {_checks.listing(repeated)}")
    return table


def _is_unnamed(label: Hashable) -> bool:
    return isinstance(label, str) and bool(_UNNAMED.fullmatch(label))


def without_blank_columns(table: pd.DataFrame) -> list[Any]:
    """The labels, less those of columns with no header and no cell, as a trailing comma makes."""
    return [one for one in table if not (_is_unnamed(one) and is_blank(table[[one]]).all())]


def is_blank(table: pd.DataFrame, has_arrays: bool = False) -> Array:
    """(rows,): whether all cells are missing, or only white space."""
    rows = np.arange(len(table))
    for _, column in table.items():
        if not len(rows):
            break
        if column.dtype.kind in "biufcmM":
            rows = rows[column.isna().to_numpy()[rows]]
        elif has_arrays:
            rows = rows[list(map(spelling.is_blank_cell, column.iloc[rows]))]
        else:
            rows = rows[_distinct(column.iloc[rows], str(column.name))[0] < 0]
    return np.isin(np.arange(len(table)), rows)


def check_layout(table: pd.DataFrame) -> None:
    """Catches a file that was read with the wrong settings."""
    labels = without_blank_columns(table)
    if len(labels) == 1 and re.search(r"[;\t|]|,\S", str(labels[0])):
        raise ValueError(
            f"The only column is {labels[0]!r}, so the file seems to use another separator. Read it"
            ' again with `sep=`, as in `pd.read_csv(path, sep=";")`.'
        )
    if unnamed := list(filter(_is_unnamed, labels)):
        raise ValueError(
            f"The columns {_checks.listing(unnamed)} have no header. Drop or rename them. {_LAYOUT}"
        )


def by_header(table: pd.DataFrame, wanted: list[Any]) -> pd.DataFrame:
    """The table, with the wanted columns' headers spelled as they are wanted."""
    found = spelling.find_headers(wanted, table.columns)
    if missing := [label for label in wanted if label not in found]:
        is_misread = not found or any(map(_is_unnamed, table.columns))
        raise ValueError(
            f"The table lacks the columns {_checks.listing(missing)}, which the model was fitted "
            f"on. It has {_checks.listing(table.columns)}. {_LAYOUT if is_misread else ''}".strip()
        )
    spelled = {own: label for label, own in found.items()}
    return table.set_axis([spelled.get(own, own) for own in table.columns], axis=1)


def kind_of(column: pd.Series, name: str) -> Literal["number", "date", "level"]:
    """Decides how a training column is read. Booleans count as numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "level"
    if column.dtype.kind in "biufcmM":
        return "date" if column.dtype.kind == "M" else "number"
    places, cells = _distinct(column, name)
    cells = [one for one in cells if not (isinstance(one, str) and spelling.is_gap(one))]
    if not cells:
        return "level"
    if all(dates.parse(one) is not None for one in cells):
        return "date"
    texts = list(map(spelling.as_text, cells))
    if not any(np.isnan(spelling.as_number(text)) for text in texts):
        is_text = all(isinstance(one, str) for one in cells)
        return "level" if is_text and _are_codes(texts, int(np.sum(places >= 0))) else "number"
    _refuse_formatted(pd.Series(texts, dtype=object), name)
    return "level"


def _are_codes(texts: list[str], rows: int) -> bool:
    """Whether digits are names: they start with 0, or repeat at one length, as postcodes do."""
    if not all(map(str.isdecimal, texts)):
        return False
    lengths = set(map(len, texts))
    is_round = np.mean([text[-1] == "0" for text in texts]) > 0.5
    is_postcode = len(lengths) == 1 and min(lengths) >= 5 and len(texts) <= rows / 2
    return (is_postcode and not is_round) or any(one[0] == "0" and one[1:] for one in texts)


def _refuse_formatted(texts: pd.Series, name: str) -> None:
    """Amounts and dates in any notation but the plain one would become unrelated levels."""
    if texts.map(_FORMATTED_DATE.fullmatch).notna().mean() > 0.5:
        raise _date_error(name, [text for text in texts if dates.parse(text) is None])
    # A few levels such as "1", "2" and ">2" are categories. Many are a column of numbers.
    if len(texts) <= 6 and any(text[0] in "<>≤≥" for text in texts):
        return
    is_amount = texts.map(_FORMATTED_NUMBER.fullmatch).notna()
    if is_amount.all() or (is_amount.mean() > 0.5 and len(texts) > 6):
        raise _number_error(name, texts[texts.map(spelling.as_number).isna()])
    texts = texts[~texts.str.fullmatch(_BAND)]
    # "100 kg", "Apr 2010" and "14:30" have one pattern each. Codes such as "P1234" lead by letters.
    patterns = texts.str.lower().str.replace(_DIGITS, "0", regex=True).value_counts().head(2)
    count = patterns[patterns.index.str.fullmatch(r"\W*0+(\W*[a-z]{0,12}){0,2}\W*")].sum()
    if count > max(_FEW_NUMBERED, len(texts) / 2):
        raise _number_error(name, texts)


def read_numbers(column: pd.Series, name: str) -> Array:
    """Floats, with NaN where a value is missing."""
    if column.dtype.kind in "mM":
        raise ValueError(
            f"The column {name!r} should hold numbers, but holds dates or durations. Give it a "
            'unit, as in `column / pd.Timedelta("1D")`.'
        )
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in the column {name!r}.")
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        places, cells = _distinct(column, name)
        found = [
            float(one) if isinstance(one, numbers.Real) else spelling.as_number(str(one))
            for one in cells
        ]
        _require(cells, np.isnan(found), _number_error, name)
        values = np.append(found, np.nan)[places]
    if np.isinf(values).any():
        raise ValueError(
            f"The column {name!r} holds infinity at positions "
            f"{_checks.listing(np.flatnonzero(np.isinf(values)))}. Use NaN for a missing value."
        )
    return np.asarray(values)


def read_dates(column: pd.Series, name: str) -> Array:
    """Years, with NaN where a value is missing."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_localize(None)
    if column.dtype.kind == "M" and isinstance(column.dtype, np.dtype):
        return dates.to_years(column.to_numpy())
    places, cells = _distinct(column, name)
    found = np.array([*map(dates.parse, cells), None], "datetime64[s]")
    _require(cells, np.isnat(found[:-1]), _date_error, name)
    return dates.to_years(found)[places]


def _require(cells: list[Any], is_unread: Array, error: Callable, name: str) -> None:
    """Raises `error` if any cell but a gap was left unread."""
    if odd := [cells[i] for i in np.flatnonzero(is_unread) if not spelling.is_gap(str(cells[i]))]:
        raise error(name, odd)


def read_levels(column: pd.Series, name: str) -> tuple[Array, list[str]]:
    """Each row's place among some texts, or -1 where a value is missing; and those texts."""
    places, cells = _distinct(column, name)
    return places, list(map(spelling.as_text, cells))


def _distinct(column: pd.Series, name: str) -> tuple[Array, list[Any]]:
    """Each row's place among the distinct tidied cells, and those. Blank ones are missing."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    try:
        places, found = pd.factorize(column if is_categorical else column.to_numpy(dtype=object))
    except TypeError as error:
        raise TypeError(
            f"The column {name!r} holds an {error}, but each cell of the table argument must be a "
            "string or a number. For a column of photos or series, pass `inputs=`."
        ) from None
    cells = [_tidy(cell) for cell in found]
    is_kept = np.array([not (isinstance(cell, str) and not cell) for cell in cells], bool)
    moved = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1)
    return moved[places], [cell for cell, keep in zip(cells, is_kept, strict=True) if keep]


def _tidy(cell: object) -> Any:
    if isinstance(cell, bytes):
        cell = cell.decode()
    if isinstance(cell, pd.Period):
        return cell.to_timestamp()
    if isinstance(cell, datetime.timedelta | datetime.time):
        return str(cell)
    return float(cell) if isinstance(cell, decimal.Decimal) else spelling.tidy(cell)


def _date_error(name: str, examples: Sequence) -> ValueError:
    return ValueError(
        f"The column {name!r} should hold dates such as 2024-03-01, but holds "
        f"{_checks.listing(examples, 3)}. Days and months could be mistaken, so convert it with "
        "`pd.to_datetime(column, format=...)`."
    )


def _number_error(name: str, examples: Sequence) -> ValueError:
    return ValueError(
        f"The column {name!r} should hold numbers, but holds text such as"
        f" {_checks.listing(examples, 3)}. Read the file with the right `decimal=`, `thousands=`"
        " and `na_values=`, or convert it with `pd.to_numeric` or `pd.to_datetime`. If the values"
        ' are codes, fit with the column as `"category"`.'
    )
