"""The one rule by which two texts are the same level, label or header.

They are the same if they differ only in case, Unicode form or white space, or stand for one number.
Two that differ in case stay apart only if both are common in training.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen._rounding import MIN_ROWS
from cen._types import Array

INVISIBLE = "\ufeff\u200b"
GAPS = ["", "?", "-", "--", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"]
GAPS += ["missing", "unknown"]
TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)")
_SPACE = re.compile(rf"[\s{INVISIBLE}]+")
_GRADE_LETTERS = 2  # in texts as short as "Aa", case usually carries meaning
_SHORT_WORDS = ("y", "n", "no", "m", "f", "t", "ok", "si", "ja")


def tidy(label: object) -> Any:
    """A text without the space around it. Anything else stays as it is."""
    return label.strip().strip(INVISIBLE).strip() if isinstance(label, str) else label


def as_text(cell: object) -> str:
    """A cell as text: the same for 2, 2.0 and "2", and for 0.1 in 32 and in 64 bits."""
    if not isinstance(cell, float | np.floating):
        return str(cell)
    if float(cell).is_integer():
        return str(int(cell))
    return str(np.float32(cell) if float(np.float32(cell)) == cell else cell)


def as_number(text: str) -> float:
    """What a text would be in a column of numbers, or else NaN."""
    text = text.lower()
    return float(text) if _NUMBER.fullmatch(text) else TRUTHS.get(text, math.nan)


def is_gap(text: str) -> bool:
    """Whether it is a usual way to write that a value is missing."""
    return text.lower() in GAPS


def spaceless(text: str) -> str:
    return _SPACE.sub("", unicodedata.normalize("NFKC", text))


def fold(text: str) -> str:
    return spaceless(text).casefold()


def _number_key(text: str) -> float:
    number = as_number(text)
    return number if number.is_integer() or abs(number) > 1e30 else float(np.float32(number))


class Vocabulary:
    """Finds the known text that another one stands for. Of several, the earlier one wins."""

    def __init__(self, known: Iterable[str]) -> None:
        known = list(known)[::-1]
        self._tables: list[tuple[Any, dict[Any, str]]] = [
            (key, {key(text): text for text in known}) for key in (str, spaceless, fold)
        ]
        pairs = [(_number_key(text), text) for text in known]
        pairs.sort(key=lambda pair: as_text(pair[0]) == pair[1])  # 1.0 is "1" before it is "01"
        self.numbers = {number: text for number, text in pairs if math.isfinite(number)}
        self._tables.append((_number_key, self.numbers))

    def find(self, cell: object) -> str | None:
        text = as_text(cell)
        return next((table[key(text)] for key, table in self._tables if key(text) in table), None)


def commonest(texts: Sequence[str], sizes: Array, are_labels: bool = False) -> list[str]:
    """The spelling that stands for each distinct training text, which `sizes` rows hold.

    A split level costs little, but a split class spoils the fit, so only short labels stay apart.
    """
    forms: dict[str, dict[str, list[int]]] = {}
    for position in np.argsort(-sizes, kind="stable"):
        own = spaceless(texts[position])
        forms.setdefault(own.casefold(), {}).setdefault(own, []).append(position)
    result = list(texts)
    for folded, cases in forms.items():
        first, *others = sorted(cases.values(), key=lambda positions: -sizes[positions].sum())
        needed = math.inf if are_labels else max(MIN_ROWS, sizes[first].sum() / 3)
        if len(folded) <= _GRADE_LETTERS and folded not in _SHORT_WORDS:
            needed = MIN_ROWS
        for positions in (first, *others):
            winner = positions[0] if sizes[positions].sum() >= needed else first[0]
            for position in positions:
                result[position] = texts[winner]
    return result


def find_headers(wanted: Iterable[Any], present: Iterable[Any]) -> dict[Any, Any]:
    """Maps each wanted header to the present one that is it, or its only spelling, if any."""
    wanted, present = list(wanted), list(present)
    result = {one: present[present.index(one)] for one in set(wanted) & set(present)}
    spellings: dict[str, list[Any]] = {}
    for one in present:
        if one not in result:
            spellings.setdefault(fold(str(one)), []).append(one)
    for one in wanted:
        if one not in result and len(spellings.get(fold(str(one)), ())) == 1:
            result[one] = spellings[fold(str(one))].pop()
    return result


def is_blank_cell(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return bool(pd.api.types.is_scalar(cell) and pd.isna(cell))
