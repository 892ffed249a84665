"""What goes into a paper: a table of weights, and the effects of setting a column."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cen import _checks
from cen._additive.model import Additive
from cen._table import reading
from cen._table.columns import Categorical, Columns, Encoded, Numeric, select
from cen._types import Array
from cen.estimators._fitting.fitted import Fitted
from cen.explanations._explanation import NO_INTERVAL

_ENDS = np.array([0, -1, 1])


class Measure(NamedTuple):
    """What an effect is a difference of."""

    of_scores: Callable[[Array], Array]  # from (rows, outputs) to (rows, names)
    names: Sequence[str]
    label: str
    is_ratio: bool = False  # the exponential is reported


def summary(fitted: Fitted, measure: Measure, level: float, given: Any) -> pd.DataFrame:
    """`measure` must be linear."""
    model, columns = fitted.additive, fitted.columns
    if model is None or fitted.ensemble is not None:
        raise ValueError(f"This model has a network. {NO_INTERVAL}")
    model = model.transformed(measure.of_scores(np.eye(len(model.start))))
    references, lines = _references(columns, given), {}
    curved = [model.curved(output) for output in range(len(measure.names))]
    for label, column in zip(columns.attributes, model.attributes, strict=True):
        coder = columns.coders[label]
        contrasts, reference = np.eye(len(coder.names)), ""
        if isinstance(coder, Categorical):
            slot = references.get(label, int(coder.shares.argmax()))
            contrasts = contrasts - contrasts[:, [slot]]
            reference = coder.names[slot].removeprefix(f"{coder.name} = ")
        weights, errors = model.average_effects(column, contrasts)
        for output, output_name in enumerate(measure.names):
            tests = [
                (chance, other, is_kept)
                for name, other, directions, chance, is_kept in fitted.findings.modifiers
                if name == coder.name and model.directions[output, list(directions)].any()
            ]
            real = [other for p, other, is_kept in sorted(tests) if is_kept and p < 1 - level]
            shared = {
                "reference": reference,
                "is_curved": column in curved[output],
                "varies_with": ", ".join(dict.fromkeys(real)),
                "p_varies": min(tests)[0] if tests else np.nan,
            }
            for i, name in enumerate(coder.names):
                line = _line(model, weights[i, output], errors[i, output], level, measure)
                lines[name, output_name] = line | shared
    index = pd.MultiIndex.from_tuples(lines, names=["attribute", "output"])
    table = pd.DataFrame(lines.values(), index)
    table.attrs = {"level": level, "label": measure.label}
    return table.droplevel("output") if len(measure.names) == 1 else table


def _line(
    model: Additive, weight: float, error: float, level: float, measure: Measure
) -> dict[str, Any]:
    ends = weight + _ENDS * model.reach(level) * error
    line = dict(zip(("weight", "lower", "upper"), ends, strict=True))
    if measure.is_ratio:
        line |= dict(zip(("ratio", "ratio_lower", "ratio_upper"), _exp(ends), strict=True))
    chance = 2 * stats.t.sf(abs(weight) / error, model.freedom) if error else np.nan
    return line | {"std_error": error, "p": chance}


def _exp(values: Array) -> Array:
    with np.errstate(over="ignore"):  # an interval may have no upper end
        return np.exp(values)


def _references(columns: Columns, given: Any) -> dict[Any, int]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(
            f'`reference` must be a dict, such as {{"site": "north"}}. Received: {given!r}'
        )
    result = {}
    for key, level in (given or {}).items():
        label = select("reference", [key], columns.labels)[0]
        coder = columns.coders.get(label)
        if label not in columns.attributes or not isinstance(coder, Categorical):
            raise ValueError(f"`reference` names {key!r}, which is no text or category attribute.")
        result[label] = coder.slots[_read_values(coder, [level])[0]]
    return result


def _read_values(coder: Numeric | Categorical, values: Sequence[Any]) -> Array:
    read = coder.read(pd.Series(list(values), dtype=object))
    if unseen := coder.surprises(read):
        known = ""
        if isinstance(coder, Categorical):
            known = f" Its levels are {_checks.listing(coder.slots)}."
        raise ValueError(f"In training, the column {coder.name!r} never had {unseen[0]}.{known}")
    return read


def effect(
    fitted: Fitted,
    encoded: Encoded,
    column: Any,
    values: Any,
    by: pd.DataFrame | None,
    measure: Measure,
    level: float,
) -> pd.DataFrame:
    columns = encoded.columns
    label = select("column", [column], columns.labels)[0]
    if label not in columns.coders:
        raise ValueError(
            f"The model does not read {column!r}. It reads {_checks.listing(columns.coders)}."
        )
    if np.ndim(values) != 1 or len(values) < 2:
        raise ValueError(
            "`values` must list the column's value before and then after, such as (0, 1). "
            f"Received: values={values!r}"
        )
    settings, values = _read_values(columns.coders[label], values), list(values)
    columns.warn_of_wild({label: settings})
    model = fitted.additive if fitted.ensemble is None else None
    if model is None:
        _checks.warn(f"`lower` and `upper` are NaN. {NO_INTERVAL}")
    lines, groups = {}, _groups(by, len(encoded.index))
    for group, rows in groups.items():
        own = encoded.take(rows)
        before = _mean(fitted, model, own.setting(label, settings[0]), measure)
        for value, setting in zip(values[1:], settings[1:], strict=True):
            after = _mean(fitted, model, own.setting(label, setting), measure)
            change = after.value - before.value
            limits = np.full((2, len(change)), np.nan)
            if model is not None:
                limits = _interval(model, before, after, measure, level)
            ends = np.vstack([change, limits]).T
            for name, line in zip(
                measure.names, _exp(ends) if measure.is_ratio else ends, strict=True
            ):
                lines[(*group, value, name)] = (*line, len(rows))
    names = [*(["group"] if by is None else by.columns), "value", "output"]
    index = pd.MultiIndex.from_tuples(lines, names=names)
    lone = [i for i, count in ((-2, len(values) - 1), (-1, len(measure.names))) if count == 1]
    table = pd.DataFrame(
        lines.values(), index.droplevel(lone), ["effect", "lower", "upper", "rows"]
    )
    contrast = f"{values[1]} against {values[0]}" if len(values) == 2 else f"against {values[0]}"
    table.attrs = {"level": level, "label": measure.label, "is_ratio": measure.is_ratio}
    table.attrs["title"] = f"The effect of {columns.coders[label].name}, {contrast}"
    return table


class _Mean(NamedTuple):
    """A measure's mean over some rows."""

    value: Array  # (names,)
    encoded: Encoded
    scores: Array
    slopes: Array  # (names, rows, outputs): of the value, in the scores


def _mean(fitted: Fitted, model: Additive | None, encoded: Encoded, measure: Measure) -> _Mean:
    scores = fitted.scores(encoded)
    size = 1e-4 * max(1, np.abs(scores).mean())
    slopes = [
        (measure.of_scores(scores + step) - measure.of_scores(scores - step))
        / (2 * size * len(scores))
        for step in size * np.eye(scores.shape[1])
        if model is not None
    ]
    return _Mean(measure.of_scores(scores).mean(axis=0), encoded, scores, np.transpose(slopes))


def _interval(
    model: Additive, before: _Mean, after: _Mean, measure: Measure, level: float
) -> Array:
    """(2, names): the delta method's, widened to what the ends of the scores' own interval give.

    The first alone is far too sure where a risk is estimated at zero, since its slope vanishes.
    """

    def gradient(first: Array, second: Array) -> Array:
        gained = model.gradient(after.encoded.everything, second)
        return gained - model.gradient(before.encoded.everything, first)

    reach, result = model.reach(level), []
    for i, change in enumerate(after.value - before.value):
        slopes = gradient(before.slopes[i], after.slopes[i])
        width = reach * np.sqrt(max(slopes @ model.covariance @ slopes, 0))
        ends = [change - width, change + width]
        even = (before.slopes[i] + after.slopes[i]).mean(axis=0)
        is_linear = np.allclose(after.slopes[i], even / 2, 1e-6, 1e-9 * np.abs(even).max())
        if not is_linear:
            slopes = gradient(*[even + 0 * after.scores] * 2)
            step = model.covariance @ slopes
            step *= reach / np.sqrt(max(slopes @ step, 1e-300))
            moved = dataclasses.replace(model, coefficients=step, start=0 * model.start)
            shifts = [(one.scores, moved.scores(one.encoded.everything)) for one in (before, after)]
            for sign in (-1, 1):
                means = [measure.of_scores(s + sign * shift)[:, i].mean() for s, shift in shifts]
                ends.append(means[1] - means[0])
        result.append((min(ends), max(ends)))
    return np.transpose(result)


def read_by(by: Any, table: pd.DataFrame) -> pd.DataFrame | None:
    """Columns of the table by name, or else a label for each row."""
    if by is None:
        return None
    if np.ndim(by) == 0 or (isinstance(by, list | tuple) and all(one in table for one in by)):
        return table[select("by", by, list(table.columns))]
    if np.ndim(by) != 1 or len(by) != len(table):
        raise ValueError(
            f"`by` must name columns of X, or give a label for each of its {len(table)} rows. "
            f"The columns are {_checks.listing(table.columns)}."
        )
    _checks.same_order(table.index, by, "by")
    series = pd.Series(by).reset_index(drop=True)
    return series.to_frame("group" if series.name is None else reading.tidy(series.name))


def _groups(by: pd.DataFrame | None, rows: int) -> dict[tuple[Any, ...], Array]:
    if by is None:
        return {("all",): np.arange(rows)}
    grouped = by.reset_index(drop=True).groupby(list(by.columns), dropna=False, observed=True)
    if grouped.ngroups > 100:
        raise ValueError(
            f"`by` makes {grouped.ngroups:,} groups, and the limit is 100. Bin it first, as in "
            '`by=pd.qcut(X["age"], 4)`.'
        )
    return {key: part.index.to_numpy() for key, part in grouped}
