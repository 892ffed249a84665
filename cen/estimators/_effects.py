"""The effects of setting a column, and intervals for each row's prediction."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cen import _checks
from cen._additive.model import Additive
from cen._table import spelling
from cen._table.coders import Categorical, Coder
from cen._table.columns import Encoded, select
from cen._types import Array
from cen.estimators._fitting.fitted import Fitted
from cen.explanations._explanation import INPUTS_HAVE_NONE, NO_INTERVAL

_UNNAMED = ("event", "prediction", "risk", "time")


class Measure(NamedTuple):
    """What an effect is a difference of."""

    of_scores: Callable[[Array], Array]  # from (rows, outputs) to (rows, names)
    names: Sequence[str]
    label: str
    is_ratio: bool = False  # the exponential is reported

    def describe(self, level: float) -> dict[str, Any]:
        """The entries for a table's `attrs`, which plots take their labels from."""
        is_named = len(self.names) == 1 and self.names[0] not in _UNNAMED
        return {"level": level, "label": self.label, "outcome": self.names[0] * is_named}


def with_intervals(fitted: Fitted) -> Additive:
    if fitted.additive is None or fitted.has_network:
        raise ValueError(
            INPUTS_HAVE_NONE if fitted.inputs else f"This model has a network. {NO_INTERVAL}"
        )
    return fitted.additive


def _edits(model: Additive) -> str:
    names = _checks.listing(model.edited)
    return f"The data give no interval for a figure that the edits of {names} are part of."


def exp(values: Array) -> Array:
    with np.errstate(over="ignore"):  # an interval may have no upper end
        return np.exp(values)


def row_intervals(
    fitted: Fitted, encoded: Encoded, of_scores: Callable[[Array], Array], level: float
) -> Array:
    """(2, rows, names): intervals by the delta method. `of_scores` should be close to linear."""
    model, scores = with_intervals(fitted), fitted.scores(encoded)
    if model.edited:
        raise ValueError(_edits(model))
    margins = [model.row_margins(encoded.matrix, one, level) for one in _slopes(of_scores, scores)]
    return of_scores(scores) + np.stack(margins, axis=2) * np.reshape([-1, 1], (2, 1, 1))


def _slopes(of_scores: Callable[[Array], Array], scores: Array) -> Array:
    """(names, rows, outputs): the slopes of `of_scores`, by central differences."""
    size = 1e-4 * max(1, np.abs(scores).mean())
    steps = size * np.eye(scores.shape[1])
    return np.transpose([of_scores(scores + s) - of_scores(scores - s) for s in steps]) / (2 * size)


def read_values(coder: Coder, values: Sequence[Any]) -> Array:
    read, unseen = coder.read(pd.Series(list(values), dtype=object))
    known = ""
    if isinstance(coder, Categorical):
        unseen = [repr(one) for one in read if one not in coder.slots]
        known = f" Its levels of five or more rows are {_checks.listing(coder.slots)}."
    if unseen:
        raise ValueError(f"In training, the column {coder.name!r} never had {unseen[0]}.{known}")
    return read


def effect(
    fitted: Fitted,
    encoded: Encoded,
    column: Hashable,
    values: Any,
    by: pd.DataFrame | None,
    measure: Measure,
    level: float,
    weights: Array,
) -> pd.DataFrame:
    label, coder = encoded.columns.find(column)
    if np.ndim(values) != 1 or len(values) < 2:
        raise ValueError(
            "`values` must list the column's value before and then after, such as (0, 1). "
            f"Received: values={values!r}"
        )
    settings, values = read_values(coder, values), list(values)
    model = None if fitted.has_network else fitted.additive
    if model is None:
        _checks.warn(
            f"`lower` and `upper` are NaN. {INPUTS_HAVE_NONE if fitted.inputs else NO_INTERVAL}"
        )
    elif model.edited:
        _checks.warn(f"`lower` and `upper` are NaN. {_edits(model)}")
        model = None
    lines, groups = {}, _groups(by, len(encoded.index))
    for group, rows in groups.items():
        if not weights[rows].any():
            _checks.warn(f"The group {_checks.listing(group)} is left out: all its weights are 0.")
            continue
        own, shares = encoded.take(rows), weights[rows] / weights[rows].sum()
        before = _mean(fitted, model, own.setting(label, settings[0]), shares, measure)
        for value, setting in zip(values[1:], settings[1:], strict=True):
            after = _mean(fitted, model, own.setting(label, setting), shares, measure)
            change = after.value - before.value
            limits = np.full((2, len(change)), np.nan)
            if model is not None:
                limits = _interval(model, before, after, measure, level)
            ends = np.vstack([change, limits]).T
            for name, line in zip(
                measure.names, exp(ends) if measure.is_ratio else ends, strict=True
            ):
                lines[(*group, value, name)] = (*line, len(rows))
    names = [*(["group"] if by is None else by.columns), "value", "output"]
    index = pd.MultiIndex.from_tuples(lines, names=names)
    lone = [i for i, count in ((-2, len(values) - 1), (-1, len(measure.names))) if count == 1]
    table = pd.DataFrame(
        lines.values(), index.droplevel(lone), ["effect", "lower", "upper", "rows"]
    )
    contrast = f"{values[1]} against {values[0]}" if len(values) == 2 else f"against {values[0]}"
    table.attrs = measure.describe(level) | {"is_ratio": measure.is_ratio}
    table.attrs["title"] = f"The effect of {coder.name}, {contrast}"
    return table


class _Mean(NamedTuple):
    """A measure's mean over some rows."""

    value: Array  # (names,)
    encoded: Encoded
    shares: Array  # of the rows
    scores: Array
    slopes: Array  # (names, rows, outputs): of the value, in the scores


def _mean(
    fitted: Fitted, model: Additive | None, encoded: Encoded, shares: Array, measure: Measure
) -> _Mean:
    scores = fitted.scores(encoded)
    slopes = np.zeros(0) if model is None else _slopes(measure.of_scores, scores) * shares[:, None]
    return _Mean(shares @ measure.of_scores(scores), encoded, shares, scores, slopes)


def _interval(
    model: Additive, before: _Mean, after: _Mean, measure: Measure, level: float
) -> Array:
    """(2, names): the delta method's, widened to what the ends of the scores' own interval give.

    The first alone is far too sure where a risk is estimated at zero, since its slope vanishes.
    """

    def gradient(first: Array, second: Array) -> Array:
        gained = model.gradient(after.encoded.matrix, second)
        return gained - model.gradient(before.encoded.matrix, first)

    result, shares = [], before.shares
    for i, change in enumerate(after.value - before.value):
        slopes = gradient(before.slopes[i], after.slopes[i])
        ends = list(change + model.estimate(slopes[:, None]).margins(level)[:, 0] * [-1, 1])
        even = np.outer(shares, (before.slopes[i] + after.slopes[i]).sum(axis=0) / 2)
        if np.isfinite(ends).all() and not np.allclose(
            after.slopes[i], even, 1e-6, 1e-9 * np.abs(even).max()
        ):
            slopes = gradient(even, even)
            estimate = model.estimate(slopes[:, None])
            step = model.covariance @ slopes / max(estimate.error[0] ** 2, 1e-300)
            moved = dataclasses.replace(model, coefficients=step, start=0 * model.start)
            shifts = [(one.scores, moved.scores(one.encoded.matrix)) for one in (before, after)]
            for length in estimate.margins(level)[:, 0].clip(max=1e6) * [-1, 1]:
                means = [shares @ measure.of_scores(s + length * d)[:, i] for s, d in shifts]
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
    series = pd.Series(by).reset_index(drop=True)
    return series.to_frame("group" if series.name is None else spelling.tidy(series.name))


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
