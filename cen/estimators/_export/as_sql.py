"""A glass box as one SELECT statement."""

import collections
import itertools
from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.estimators._export import grid, sql_columns
from cen.estimators._export.components import components
from cen.estimators._export.grid import Axis, LevelAxis
from cen.estimators._export.sql import Query, number, quoted, total
from cen.estimators._fitting.fitted import Fitted

_MAX_NAME = 63  # bytes, in PostgreSQL


def statement(fitted: Fitted, table: Any, keep: Any, has_contributions: bool, predict: Any) -> str:
    """The SELECT. `predict` takes a query and its scores' columns, and gives results by name."""
    path = [table] if isinstance(table, str) else table
    if not isinstance(path, list | tuple) or not all(isinstance(p, str) and p for p in path or [0]):
        raise ValueError(
            f'`table` must be a name, or a path such as ("bank", "applicants"). Received {table!r}'
        )
    query, columns = Query(".".join(map(quoted, path))), fitted.columns
    keep = [keep] if isinstance(keep, str) else list(map(str, keep))
    _check_names([columns.headers.get(label, str(label)) for label in columns.needed])
    inputs, offset = sql_columns.read(query, columns, keep)
    names = list(query.carried)
    shares = _shares(fitted, query, inputs, has_contributions)
    scores = [total([*(own[i] for own in shares.values()), *offset]) for i in range(fitted.outputs)]
    explained = _contributions(fitted, shares, offset) if has_contributions else {}
    found = query.stage([*scores, *explained.values()], len(scores) > 1)
    query.carried += found[len(scores) :]
    results = [*zip(keep, names, strict=False), *predict(query, found[: len(scores)]).items()]
    results += zip(explained, found[len(scores) :], strict=True)
    _check_names([name for name, _ in results])
    return query.select([f"{value} AS {quoted(name)}" for name, value in results])


def _check_names(names: list[str]) -> None:
    times = collections.Counter(name.lower() for name in names)
    if bad := [one for one in names if times[one.lower()] > 1 or len(one.encode()) > _MAX_NAME]:
        raise ValueError(
            f"A database would confuse the columns {_checks.listing(bad)}: names must differ in "
            f"more than case, and have at most {_MAX_NAME} bytes. Rename the table's columns or "
            "the classes and refit, or leave out `contributions`."
        )


def _shares(
    fitted: Fitted, query: Query, inputs: dict[str, str], by_owner: bool
) -> dict[Any, list[str]]:
    """Adds a stage with the parts of the scores, and returns their columns for each output.

    A part's key lists the columns that share it, and says whether it changes with time.
    """
    tie = fitted.outcome.family.tie(fitted.outputs)
    parts = collections.defaultdict(list)
    for axes, owners, has_time, values in components(fitted):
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
        lines = [line(0, values[len(knots)]), *lines, line(len(knots) - 1, values[len(knots)])]
    codes = zip(axis.coder.codes[::-1], values[-2::-1], strict=False)
    cases = "".join(f"WHEN {x} = {number(code)} THEN {rest(own)} " for code, own in codes)
    cases += "".join(
        f"WHEN {x} < {number(k)} THEN {one} " for k, one in zip(knots, lines[:-1], strict=False)
    )
    return f"CASE WHEN {x} IS NULL THEN {rest(values[-1])} {cases}ELSE {lines[-1]} END"


def _contributions(
    fitted: Fitted, shares: dict[Any, list[str]], offset: list[str]
) -> dict[str, str]:
    """The contributions' expressions by name, in the outputs that `explain` has."""
    names, result = grid.output_names(fitted.shown), {}
    view = np.eye(len(names))
    if fitted.outcome.is_proportional:
        view = np.array([*fitted.outcome.family.causes().values()])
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
