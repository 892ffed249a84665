"""Reads a table's columns as numbers or as levels, and refuses what could be misread."""

import numbers
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from cen import _checks
from cen._types import Array

_NUMBER = re.compile(
    r"[<>≤≥~(]?\s*[-+\u2212]?\s*[$€£]?\s*[-+]?[.,]?\d[\d\s.,'\u2019]*([eE][-+]?\d+)?\s*[%$€£)-]?"
)
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ].*)?"
)
_FEW_NUMBERED = 12  # levels such as "stage 1" to "stage 12"
_TRUTH = {"true": 1.0, "false": 0.0}


def as_frame(table: Any, estimator: Any) -> pd.DataFrame:
    """A DataFrame whose text labels have no stray spaces. An array's labels are positions."""
    if not isinstance(table, pd.DataFrame) and hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame):
        if isinstance(table, list | tuple):  # NumPy would turn numbers beside strings into strings
            is_text = np.asarray(table).dtype.kind in "US"
            table = np.array(table, dtype=object if is_text else None)
        if np.ma.is_masked(table):
            table = table.astype(float if table.dtype.kind in "biuf" else object).filled(np.nan)
        array = check_array(table, dtype=None, ensure_all_finite=False, estimator=estimator)
        return pd.DataFrame(array)
    if 0 in table.shape:
        raise ValueError(f"The table needs rows and columns. Received shape {table.shape}")
    table = table.set_axis([tidy(label) for label in table.columns], axis=1)
    repeated = table.columns[table.columns.map(str).duplicated()]
    if len(repeated):
        raise ValueError(f"Column names must not repeat. Rename: {_checks.listing(repeated)}")
    return table


def tidy(label: Any) -> Any:
    return label.lstrip("\ufeff").strip() if isinstance(label, str) else label


def check_layout(table: pd.DataFrame) -> None:
    """Catches a training file that was read with the wrong settings."""
    labels = [label for label in table.columns if isinstance(label, str)]
    if len(labels) == table.shape[1] == 1 and re.search(r"[;\t|]|,\S", labels[0]):
        raise ValueError(
            f"The only column is {labels[0]!r}, so the file seems to use another separator. Read it"
            ' again with `sep=`, as in `pd.read_csv(path, sep=";")`.'
        )
    unnamed = [label for label in labels if re.fullmatch(r"Unnamed: \d+", label)]
    if unnamed:
        raise ValueError(
            f"The columns {_checks.listing(unnamed)} have no header: they may be a saved index, or "
            "the file may have lines above its header. Drop or rename them, or read the file with "
            "`index_col=0` or `skiprows=`."
        )


def is_numeric(column: pd.Series, name: str) -> bool:
    """Decides how a training column is read. Booleans count as numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    _refuse_dates(column, name)
    if column.dtype.kind in "biufc":
        return True
    cells = _cells(column, name).dropna()
    if len(cells) and cells.map(lambda cell: isinstance(cell, numbers.Real | np.bool_)).all():
        return True
    texts = pd.Series(cells.unique()).map(str)
    if len(texts) and texts.str.lower().isin(_TRUTH).all():
        return True
    if len(texts) and texts.map(lambda text: bool(_DATE.fullmatch(text))).mean() > 0.5:
        raise _date_error(name)
    looks_numeric = texts.map(lambda text: bool(_NUMBER.fullmatch(text))).to_numpy(bool)
    is_plain = pd.to_numeric(texts, errors="coerce").notna().to_numpy()
    # A few levels such as "1", "2" and ">2" are categories. Many are a column of numbers.
    if len(texts) <= 6 and texts.map(lambda text: text[0] in "<>≤≥").any():
        return False
    if looks_numeric.sum() > len(texts) / 2 and (looks_numeric.all() or len(texts) > 6):
        odd = texts[~looks_numeric] if not looks_numeric.all() else texts[~is_plain]
        raise _text_error(name, odd if len(odd) else texts)
    return False


def read_numbers(column: pd.Series, name: str) -> Array:
    """Floats, with NaN where a value is missing."""
    _refuse_dates(column, name)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in the column {name!r}.")
    if column.dtype.kind not in "biuf":
        cells = _cells(column, name).map(
            lambda c: _TRUTH.get(c.lower(), c) if isinstance(c, str) else c
        )
        texts = cells[cells.map(lambda cell: isinstance(cell, str)).to_numpy(bool)]
        if len(texts):
            odd = texts[pd.to_numeric(texts, errors="coerce").isna().to_numpy()]
            raise _text_error(name, (odd if len(odd) else texts).unique())
        column = cells.astype(float)
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(
            f"The column {name!r} holds infinity at positions "
            f"{_checks.listing(np.flatnonzero(np.isinf(values)))}. Use NaN for a missing value."
        )
    return np.asarray(values)


def read_levels(column: pd.Series, name: str) -> Array:
    """Strings, with None where a value is missing. 2, 2.0 and "2" are one level."""
    if isinstance(column.dtype, pd.CategoricalDtype):  # each level is then cleaned only once
        used = column.cat.remove_unused_categories().cat
        return np.append(read_levels(pd.Series(used.categories), name), np.array([None]))[
            used.codes
        ]
    codes, distinct = pd.factorize(_cells(column, name))
    texts = [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in distinct]
    return np.array([*texts, None], dtype=object)[codes]


def as_number(level: str) -> float:
    """What a level would be in a column of numbers, or else NaN."""
    return float(pd.to_numeric(_TRUTH.get(level.lower(), level), errors="coerce"))


def _cells(column: pd.Series, name: str) -> pd.Series:
    """Objects, with text stripped and blank or missing cells as None."""

    def clean(cell: Any) -> Any:
        if isinstance(cell, bytes):
            cell = cell.decode()
        if isinstance(cell, str):
            return cell.strip() or None
        if isinstance(cell, list | dict | set | tuple | np.ndarray):
            raise TypeError(
                f"The column {name!r} holds a {type(cell).__name__}, but each cell of the table "
                "argument must be a string or a number."
            )
        if hasattr(cell, "isoformat") and not pd.isna(cell):
            raise _date_error(name)
        is_decimal = isinstance(cell, numbers.Number) and not isinstance(cell, numbers.Complex)
        return None if pd.isna(cell) else float(str(cell)) if is_decimal else cell

    return pd.Series([clean(cell) for cell in column.to_numpy(dtype=object)], dtype=object)


def _refuse_dates(column: pd.Series, name: str) -> None:
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        raise _date_error(name)


def _date_error(name: str) -> ValueError:
    return ValueError(
        f"The column {name!r} holds dates or durations. Turn it into what matters, such as days "
        "since a start or `.dt.month`, or leave it out."
    )


def _text_error(name: str, examples: Any) -> ValueError:
    return ValueError(
        f"The column {name!r} should hold numbers, but holds text such as"
        f" {_checks.listing(examples, 3)}. Read the file with the right `decimal=`, `thousands=`"
        " and `na_values=`, or use `pd.to_numeric`. If the values are codes, fit with the column"
        ' as `"category"`.'
    )


def warn_of_spellings(levels: Array, name: str) -> None:
    """Only a warning, because case can carry meaning, as in the genotypes "Aa" and "AA"."""
    plain = pd.Series([unicodedata.normalize("NFKC", level).casefold() for level in levels])
    alike = levels[plain.duplicated(keep=False).to_numpy()]
    if len(alike):
        _checks.warn(
            f"The column {name!r} has levels that differ only in case or in Unicode form: "
            f"{_checks.listing(alike)}. Each gets its own effect. If they mean the same, use "
            '`column.str.normalize("NFKC").str.lower()`.'
        )


def warn_of_digits(values: Array, name: str) -> None:
    """Many levels that differ only in their digits are amounts, dates or times, or else codes."""
    levels = pd.Series(values).dropna().drop_duplicates()
    patterns = levels.str.replace(r"\d([\d\W]*\d)?", "0", regex=True)
    if len(levels) > max(_FEW_NUMBERED, 1.9 * patterns.nunique()):
        _checks.warn(
            f"The column {name!r} is read as {len(levels):,} unrelated categories, but holds text "
            f"such as {_checks.listing(levels, 3)}. If it should hold numbers, such as amounts, "
            "dates or times, convert it, as with `pd.to_numeric` or `pd.to_datetime`. If the "
            'values are codes, fit with the column as `"category"`.'
        )
