"""`confirm_weights`: held-out intervals for any CEN's weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cen import _checks, _progress
from cen._explain.opening import read
from cen._explain.subject import Subject
from cen._types import Array, ArrayLike, LayerChoice
from cen.analysis._confirm.check import WeightCheck
from cen.analysis._confirm.correction import LinearRows
from cen.analysis._diagnosis import alignment
from cen.analysis._diagnosis.observations import Observations

_MIN_CLUSTERS = 20
_COLUMNS = ["predicted", "weight", "lower", "upper", "p_varies", "note"]


def confirm_weights(
    model: Any,
    inputs: Any,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    level: float = 0.95,
    max_attributes: int = 20,
    layer: LayerChoice = None,
    attribute_names: Sequence[Any] | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Estimates the true weights from rows that the model was not trained on.

    The outcomes are regressed on each attribute, with the model's score as an offset. That corrects
    the model's weights, so the intervals hold even if the model is poor.

    Args:
        model: As in `diagnose`, like `inputs`, `y`, `layer` and `attribute_names`.
        groups: A label for each row, where several rows come from one person, site or source.
        level: The intervals' coverage.
        max_attributes: How many attributes to check: those that contribute most.
        verbose: Whether a long run shows progress.

    Returns:
        A line for each attribute and `group`: `"all"` rows, and the thirds with the `"low"`,
        `"middle"` and `"high"` predicted weights. Several outputs add an `output` level.
        `predicted` is the model's mean weight there. `weight` estimates those rows' true mean
        weight, from `lower` to `upper`. A small `p_varies` shows that the true weight is higher
        where the model says so. Where a figure is NaN, `note` says why.
    """
    level = _checks.level(level)
    subject = read(model, inputs, layer, (attribute_names, None), verbose)
    data = alignment.observe(subject, y, groups)
    count = _checks.integer("max_attributes", max_attributes)
    return confirm(subject, data, level, count, verbose, means_only=False).drop(columns="spread")


def confirm(
    subject: Subject, data: Observations, level: float, count: int, verbose: bool, means_only: bool
) -> pd.DataFrame:
    """The table of `confirm_weights`, with each attribute's standard deviation as `spread`."""
    clusters = data.clusters()
    if clusters.max() + 1 < _MIN_CLUSTERS:
        raise ValueError(
            f"Intervals need at least {_MIN_CLUSTERS} independent rows or groups. "
            f"Received {clusters.max() + 1}."
        )
    rows, lines = LinearRows(data), {}
    width, spreads = stats.t.isf((1 - level) / 2, clusters.max()), rows.values.std(axis=0)
    chosen = range(min(count, len(rows.names)))
    for column in _progress.track(chosen, len(chosen), "Confirming", "attribute", verbose):
        check = WeightCheck(rows, column, _context(subject, data, rows, column))
        for output, group, line in check.means() if means_only else check.lines():
            ends = line.predicted + line.correction + width * line.error * np.array([0, -1, 1])
            figures = (line.predicted, *ends, line.p_varies, line.note, spreads[column])
            lines[rows.names[column], output, group] = figures
    table = pd.DataFrame(lines.values(), pd.MultiIndex.from_tuples(lines), [*_COLUMNS, "spread"])
    table = table.rename_axis(["attribute", "output", "group"])
    return table.droplevel("output") if len(rows.output_names) == 1 else table


def _context(subject: Subject, data: Observations, rows: LinearRows, column: int) -> Array | None:
    """A row's context, if the model makes any use of it."""
    is_used = np.ptp(rows.weights, axis=0).max() + np.ptp(rows.bias, axis=0).max() > 1e-6
    if data.parts.place_shape or not is_used:
        return np.zeros((len(data), 0))
    context = subject.context_of(rows.positions[column])
    if context is None:
        return None
    context = context[data.chosen]
    if data.parts.has_steps:
        return data.parts.flat(context[:, None] if context.ndim == 2 else context).astype(float)
    return context.reshape(len(context), -1).astype(float)
