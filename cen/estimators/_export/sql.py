"""Pieces of SQL that SQLite, DuckDB and PostgreSQL read alike."""

from collections.abc import Sequence

import numpy as np

_MAX_COLUMNS = 1600


def number(value: float) -> str:
    """A number with an exponent, or some databases would compute in decimals of few digits."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def literal(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return quoted(str(value), "'") if isinstance(value, str) else str(value)


def quoted(text: str, mark: str = '"') -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the null character in {text!r}. Rename it, and refit.")
    return mark + text.replace(mark, mark * 2) + mark


def total(parts: Sequence[str]) -> str:
    """A sum in nested groups, since databases limit an expression's depth."""
    if len(parts) > 50:
        return total([total(parts[start : start + 50]) for start in range(0, len(parts), 50)])
    return f"({' + '.join(parts) or '0e0'})"


def exp(power: str) -> str:
    """A clipped exponential, since some databases raise an error where it would overflow."""
    return f"EXP(CASE WHEN {power} > 300 THEN 300 WHEN {power} < -300 THEN -300 ELSE {power} END)"


class Query:
    """Nested SELECTs, each of which computes some columns from those of the last."""

    def __init__(self, source: str) -> None:
        self._text, self._count = f"{source} AS t", 0
        self.carried: list[str] = []  # columns that pass through all later stages

    def stage(self, expressions: Sequence[str], is_reused: bool = False) -> list[str]:
        """Returns the new columns' names.

        SQLite would paste an expression in wherever it is used, but not across a window function.
        """
        names = [f"c{i}" for i in range(self._count, self._count + len(expressions))]
        lines = [*self.carried, *map("{} AS {}".format, expressions, names)]
        lines += ["ROW_NUMBER() OVER () AS n"] * is_reused
        self._text, self._count = f"({self.select(lines)}) AS t", self._count + len(names)
        return names

    def select(self, lines: Sequence[str]) -> str:
        if len(lines) > _MAX_COLUMNS:
            raise ValueError(
                f"The query needs {len(lines):,} columns, and databases take {_MAX_COLUMNS:,}. "
                "Leave out `contributions`, or fit on fewer columns."
            )
        return "SELECT\n  " + ",\n  ".join(lines) + f"\nFROM {self._text}"

    def softmax(self, scores: Sequence[str]) -> list[str]:
        return self.stage(
            [f"1e0 / {total([exp(f'{other} - {own}') for other in scores])}" for own in scores],
            True,
        )
