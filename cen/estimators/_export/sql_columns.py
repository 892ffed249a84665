"""Reads a table's columns in SQL as `cen._table` does in Python, whatever types they have there.

Each cell goes through text, since that is the one cast that every database has for every type.
"""

import math
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

from cen._table import dates, spelling
from cen._table.coders import Categorical, Coder, Numeric
from cen._table.columns import Columns
from cen.estimators._export.sql import Query, literal, number, quoted, total

_SPACES = " \t\r\n\xa0\u2009\u202f\u3000" + spelling.INVISIBLE
_DIGITS = "'0123456789'"
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def read(query: Query, columns: Columns, keep: list[str]) -> tuple[dict[str, str], list[str]]:
    """Adds stages, and returns a column for each coder's name, and those to add to every score.

    A level becomes its position, or -1. A cell that `predict` would refuse makes the scores NULL.
    """
    coders = {label: columns.coders.get(label) for label in columns.needed}
    # SQLite would read a bare name that it does not know as a text.
    cells = (f"t.{quoted(columns.headers.get(label, str(label)))}" for label in coders)
    names = query.stage(
        [*(f"t.{quoted(one)}" for one in keep), *map(_text, cells, coders.values())], True
    )
    query.carried, texts = names[: len(keep)], dict(zip(coders, names[len(keep) :], strict=True))
    values, is_unread = {}, []
    for label, coder in coders.items():
        if isinstance(coder, Categorical):
            values[label] = _level(texts[label], coder)
        else:
            is_read, value = (_seconds if coder and coder.is_date else _number)(texts[label])
            values[label] = f"CASE WHEN {is_read} THEN {value} END"
            is_unread.append(f"CASE WHEN {is_read} OR {_is_gap(texts[label])} THEN 0 END")
    years = {c: f"SUBSTR({texts[c]}, 1, 4)" for c, one in coders.items() if one and one.is_date}
    unread, *names = query.stage([total(is_unread), *values.values(), *years.values()], True)
    years = dict(zip(years, names[len(values) :], strict=True))
    values, offset = dict(zip(values, names, strict=False)), [unread]
    if (exposure := values.get(columns.exposure)) is not None:
        offset.append(f"LN(CASE WHEN {exposure} > 0 THEN {exposure} END)")
    inputs = {
        coder.name: _input(label, columns, values, years) for label, coder in columns.coders.items()
    }
    added, *names = query.stage([total(offset), *inputs.values()], True)
    query.carried.append(added)
    return dict(zip(inputs, names, strict=True)), [added]


def _text(cell: str, coder: Coder | None) -> str:
    text = f"COALESCE(CAST({cell} AS VARCHAR), '')"
    if not isinstance(coder, Categorical):
        return f"LOWER(TRIM({text}, {literal(_SPACES)}))"
    for space in _SPACES:
        text = f"REPLACE({text}, {literal(space)}, '')"
    return text


def _is_gap(text: str) -> str:
    return f"LOWER({text}) IN ({', '.join(map(literal, spelling.GAPS))})"


def _number(text: str) -> tuple[str, str]:
    """Whether a text in lower case is a number or a truth, and its value if so."""
    body = f"LTRIM({text}, '+-')"
    rest = f"RTRIM(LTRIM(LTRIM(LTRIM({body}, {_DIGITS}), '.'), {_DIGITS}), {_DIGITS})"
    has_digit = f"SUBSTR(LTRIM({body}, '.'), 1, 1) IN {tuple('0123456789')}"
    is_plain = f"{has_digit} AND {rest} IN ('', 'e', 'e+', 'e-')"
    digits = f"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
    return f"({is_plain} OR {text} IN ('true', 'false'))", f"CAST({digits} AS DOUBLE PRECISION)"


def _seconds(text: str) -> tuple[str, str]:
    """Whether a text is an ISO date, and its value in seconds since 1970."""
    year, month, day, hour, minute, second = (
        f"CAST('0' || SUBSTR({text}, {start}, {4 if start == 1 else 2}) AS DOUBLE PRECISION)"
        for start in (1, 6, 9, 12, 15, 18)
    )
    is_date = f"{text} LIKE '____-__-__%' AND TRIM(SUBSTR({text}, 1, 10), '-' || {_DIGITS}) = ''"
    seconds = f"{_count_days(year, month, day)} * 86400 + {hour} * 3600 + {minute} * 60"
    return (
        f"({is_date})",
        f"{seconds} + CASE SUBSTR({text}, 17, 1) WHEN ':' THEN {second} ELSE 0 END",
    )


def _count_days(year: str, month: str, day: str) -> str:
    """The days since 1970. Years start in March here, so that a leap day comes last."""
    is_early = f"CASE WHEN {month} < 3 THEN 1 ELSE 0 END"
    year, month = f"({year} - {is_early})", f"({month} - 3 + 12 * {is_early})"
    leaps = f"FLOOR({year} / 4e0) - FLOOR({year} / 1e2) + FLOOR({year} / 4e2)"
    return f"(365 * {year} + {leaps} + FLOOR((153 * {month} + 2) / 5e0) + {day} - 719469)"


def _input(label: Hashable, columns: Columns, values: dict[Any, str], years: dict[Any, str]) -> str:
    """A column's expression: outliers as NULL, codes exact, a date in years, and its seasons."""
    coder = columns.coders[label]
    if not isinstance(coder, Numeric):
        return values[label]
    source, kind = coder.season_of or (label, None)
    own: Any = columns.coders[source]
    x = seconds = values[source]
    if own.is_date:
        x = f"(1970 + {seconds} / {number(dates.SECONDS_A_YEAR)})"
    cases = [
        f"WHEN ABS({x} - {number(code)}) <= {number(own.tolerance)} "
        f"THEN {'NULL' if kind else number(code)}"
        for code in own.codes
    ]
    if all(map(math.isfinite, own.limits)):
        low, high = map(number, own.limits)
        cases.append(f"WHEN {x} NOT BETWEEN {low} AND {high} THEN NULL")
    if own.blanks:
        cases.append(f"WHEN {x} IN ({', '.join(map(number, own.blanks))}) THEN NULL")
    days = f"FLOOR({seconds} / 86400)"
    if kind == "hour":
        x = f"{seconds} / 3600 - 24 * {days}"
    elif kind == "day of week":
        x = f"{days} + 4 - 7 * FLOOR(({days} + 3) / 7)"
    elif kind == "day of year":
        year = f"CAST(CASE WHEN {seconds} IS NOT NULL THEN {years[source]} END AS DOUBLE PRECISION)"
        x = f"{days} + 1 - {_count_days(year, '1', '1')}"
    return f"CASE {' '.join(cases)} ELSE {x} END" if cases else x


def _level(text: str, coder: Categorical) -> str:
    """A level's position, found as by `Vocabulary`: by its letters, in any case, as a number."""
    places = {level: place for place, level in enumerate(coder.slots)}
    keys = {level: spelling.spaceless(level) for level in coder.levels}
    folded = {key.casefold(): level for level, key in reversed(keys.items())}
    cased = {key: places[level] for level, key in keys.items() if folded[key.casefold()] != level}
    lowered = {"": places.get(coder.gap, -1)}
    for level in folded.values():
        lowered |= dict.fromkeys(_spellings(level), places[level])
    is_read, value = _number(f"LOWER({text})")
    cases = [f"WHEN {_is_gap(text)} THEN {places.get(None, -1)}"]
    if numbers := coder.vocabulary.numbers:
        whole = {number(x): places[level] for x, level in numbers.items() if x.is_integer()}
        near = " ".join(  # a fraction may have been through 32 bits
            f"WHEN ABS({value} - {number(x)}) <= {number(1.2e-7 * abs(x))} THEN {places[level]}"
            for x, level in numbers.items()
            if not x.is_integer()
        )
        rest = f"CASE {near} ELSE -1 END" if near else "-1"
        cases.append(f"WHEN {is_read} THEN {_choose(value, whole.items(), rest)}")
    rest = _choose(f"LOWER({text})", _literals(lowered), f"CASE {' '.join(cases)} ELSE -1 END")
    return _choose(text, _literals(cased), rest)


def _spellings(level: str) -> list[str]:
    """What LOWER makes of a level's usual forms. In SQLite, it knows only the letters of ASCII."""
    forms = [level, *(unicodedata.normalize(form, level) for form in ("NFKC", "NFD"))]
    forms.append(forms[1].translate(_FULL_WIDTH))
    forms += [case(one) for one in forms for case in (str.lower, str.upper, str.title)]
    forms = ["".join(one.split()) for one in forms]
    return [
        *(one.encode().lower().decode() for one in forms),
        *("".join(letter.lower()[0] for letter in one) for one in forms),
        *map(str.lower, forms),
    ]


def _literals(table: dict[str, int]) -> list[tuple[str, int]]:
    """The shortest first, as they are the likeliest."""
    return [(literal(key), table[key]) for key in sorted(table, key=lambda one: len(one.encode()))]


def _choose(value: str, pairs: Iterable[tuple[str, int]], otherwise: str) -> str:
    cases = " ".join(f"WHEN {key} THEN {place}" for key, place in pairs)
    return f"CASE {value} {cases} ELSE {otherwise} END" if cases else otherwise
