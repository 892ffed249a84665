"""A glass box as one SELECT statement."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cen._table import reading
from cen._table.columns import Numeric
from cen._types import Array
from cen.estimators._acting import grid
from cen.estimators._acting.credits import credits
from cen.estimators._acting.grid import Axis, LevelAxis
from cen.estimators._fitting.fitted import Fitted


def number(value: Any) -> str:
    """With an exponent, or some databases would compute in decimals of few digits."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return _quoted(str(value), "'") if isinstance(value, str) else str(value)


def _quoted(text: str, mark: str = '"') -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the null character in {text!r}. Rename it, and refit.")
    return mark + text.replace(mark, mark * 2) + mark


def total(parts: Sequence[str]) -> str:
    """In nested groups, since databases limit an expression's depth."""
    if len(parts) > 50:
        return total([total(parts[start : start + 50]) for start in range(0, len(parts), 50)])
    return f"({' + '.join(parts) or '0e0'})"


def exp(power: str) -> str:
    """Some databases raise an error where the result would overflow."""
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
        return "SELECT\n  " + ",\n  ".join(lines) + f"\nFROM {self._text}"

    def softmax(self, scores: Sequence[str]) -> list[str]:
        return self.stage(
            [f"1e0 / {total([exp(f'{other} - {own}') for other in scores])}" for own in scores],
            True,
        )


def statement(fitted: Fitted, table: Any, keep: Any, has_contributions: bool, predict: Any) -> str:
    """`predict` takes a query and its scores' columns, and returns the results by name."""
    path = [table] if isinstance(table, str) else table
    if not isinstance(path, list | tuple) or not all(isinstance(p, str) and p for p in path or [0]):
        raise ValueError(
            f'`table` must be a name, or a path such as ("bank", "applicants"). Received {table!r}'
        )
    query, columns = Query(".".join(map(_quoted, path))), fitted.columns
    keep = [keep] if isinstance(keep, str) else list(map(str, keep))
    # SQLite would read a bare name that it does not know as a text.
    reads = [f"t.{_quoted(name)}" for name in keep]
    if columns.exposure is not None:
        exposure = _as_number(columns.exposure)
        reads.append(f"LN(CASE WHEN {exposure} > 0 THEN {exposure} END)")
    names = query.stage([*reads, *(_read(label, coder) for label, coder in columns.coders.items())])
    query.carried, offset = names[: len(reads)], names[len(keep) : len(reads)]
    inputs = dict(zip((c.name for c in columns.coders.values()), names[len(reads) :], strict=True))
    shares = _shares(fitted, query, inputs, has_contributions)
    scores = [total([*(own[i] for own in shares.values()), *offset]) for i in range(fitted.outputs)]
    explained = _contributions(fitted, shares, offset) if has_contributions else {}
    found = query.stage([*scores, *explained.values()], len(scores) > 1)
    query.carried += found[len(scores) :]
    results = [*zip(keep, names, strict=False), *predict(query, found[: len(scores)]).items()]
    results += zip(explained, found[len(scores) :], strict=True)
    return query.select([f"{value} AS {_quoted(name)}" for name, value in results])


def _as_text(label: Any) -> str:
    return f"NULLIF(TRIM(CAST(t.{_quoted(str(label))} AS VARCHAR)), '')"


def _as_number(label: Any) -> str:
    """SQLite would read a blank as zero."""
    cast = f"CAST(t.{_quoted(str(label))} AS DOUBLE PRECISION)"
    return f"CASE WHEN {_as_text(label)} IS NOT NULL THEN {cast} END"


def _read(label: Any, coder: Any) -> str:
    """A number; or a level's position, with -1 for an unseen one."""
    if isinstance(coder, Numeric):
        return _as_number(label)
    places: dict[str, int] = {}
    for place, level in enumerate(coder.slots):  # as a database may spell a truth or an integer
        if level in ("True", "False"):
            places |= dict.fromkeys([level.lower(), f"{reading.as_number(level):.0f}"], place)
        elif level is not None and level.removeprefix("-").isdigit():
            places[f"{level}.0"] = place
    places |= {level or "": place for place, level in enumerate(coder.slots)}
    cases = " ".join(f"WHEN {literal(level)} THEN {place}" for level, place in places.items())
    return f"CASE COALESCE({_as_text(label)}, '') {cases} ELSE -1 END"


def _shares(
    fitted: Fitted, query: Query, inputs: dict[str, str], by_owner: bool
) -> dict[Any, list[str]]:
    """Adds a stage with the parts of the scores, and returns their columns for each output.

    A part's key lists the columns that share it, and says whether it changes with time.
    """
    tie = fitted.outcome.family.tie(fitted.outputs)
    parts = collections.defaultdict(list)
    for axes, owners, has_time, values in credits(fitted):
        values = values if has_time else values[tie.argmax(axis=1)]
        key = owners if by_owner else (), has_time
        parts[key].append([_lookup(one, axes, inputs) for one in values])
    sums = {key: list(map(total, zip(*own, strict=True))) for key, own in parts.items()}
    names = iter(query.stage(list(itertools.chain(*sums.values())), by_owner or len(tie.T) > 1))
    found = {key: np.array([next(names) for _ in own]) for key, own in sums.items()}
    return {key: list(own if key[1] else own[tie.argmax(axis=0)]) for key, own in found.items()}


def _lookup(values: Array, axes: list[Axis], inputs: dict[str, str]) -> str:
    """An expression that interpolates in a grid."""
    if not axes or not values.any():
        return number(values.flat[0])
    axis, x = axes[0], inputs[axes[0].column.name]

    def rest(own: Array) -> str:
        return _lookup(own, axes[1:], inputs)

    if isinstance(axis, LevelAxis):
        cases = " ".join(f"WHEN {place} THEN {rest(own)}" for place, own in enumerate(values[:-1]))
        return f"CASE {x} {cases} ELSE {rest(values[-1])} END"
    knots = axis.numbers

    def line(place: int, slope: Array) -> str:
        return f"{rest(values[place])} + ({x} - {number(knots[place])}) * {rest(slope)}"

    lines = [line(i, (values[i + 1] - values[i]) / gap) for i, gap in enumerate(np.diff(knots))]
    if not axis.is_straight:
        lines = [line(0, values[-2]), *lines, line(len(knots) - 1, values[-2])]
    cases = "".join(
        f"WHEN {x} < {number(k)} THEN {one} " for k, one in zip(knots, lines[:-1], strict=False)
    )
    return f"CASE WHEN {x} IS NULL THEN {rest(values[-1])} {cases}ELSE {lines[-1]} END"


def _contributions(
    fitted: Fitted, shares: dict[Any, list[str]], offset: list[str]
) -> dict[str, str]:
    """By name, in the outputs that `explain` has."""
    names, result = grid.output_names(fitted.shown), {}
    view = np.eye(len(names))
    if fitted.outcome.is_proportional:
        view = np.array([*fitted.outcome.family.pools().values()])
    for output, means in zip(names, view, strict=True):
        suffix = f" to {output}" if len(names) > 1 else ""
        sums: dict[str | None, list[str]] = {coder.name: [] for coder in fitted.columns.described}
        sums[None] = list(offset)
        for (owners, _), own in shares.items():
            for owner in owners or [None]:
                factors = means / max(len(owners), 1)
                sums[owner] += [
                    f"{number(f)} * {c}" for f, c in zip(factors, own, strict=True) if f
                ]
        for name, parts in sums.items():
            result[("bias" if name is None else f"contribution of {name}") + suffix] = total(parts)
    return result
