"""Summaries of an explanation that never hold all its contributions at once."""

import numpy as np
import pandas as pd

from cen import _checks
from cen.explanations._linear_parts import LinearParts
from cen.explanations._parts import Parts
from cen.explanations._view import choose_attribute, choose_output, output_choices, required_output

_SIGNS = {"both": 0, "positive": 1, "negative": -1}


def importance(parts: Parts) -> pd.DataFrame:
    _require_rows(parts)
    names, total = parts.importance()
    axes = pd.Index(names, name="attribute"), pd.Index(parts.names.outputs, name="output")
    table = pd.DataFrame(total / parts.observed.sum(), *axes)
    return table.iloc[np.argsort(-total.sum(axis=1), kind="stable")]


def top_attributes(
    parts: Parts, count: int, output: str | int | None, direction: str
) -> pd.DataFrame:
    sign = _SIGNS[_checks.choice("direction", direction, _SIGNS)]
    _require_rows(parts)
    count = min(_checks.integer("count", count), parts.take(slice(1)).summands().shape[1])
    chosen = None if output is None else choose_output(parts, output)
    if chosen is None and parts.family.causes():
        chosen = required_output(parts, None)
    if chosen is None and not parts.family.has_distribution and len(parts.names.outputs) > 1:
        raise ValueError(
            "These outputs have their own units, so choose one with `output=`: "
            f"{_checks.listing(parts.names.outputs)}."
        )
    pieces = []
    for chunk in parts.chunks():
        contributions = chunk.summands()
        if chosen is None:
            outputs = chunk.flat(chunk.predicted_outputs()).clip(0)
            if parts.names.negative:
                contributions = np.concatenate([contributions, -contributions], axis=-1)
            values = contributions[np.arange(len(outputs)), :, outputs]
        else:
            outputs, values = np.zeros(len(contributions), int), contributions @ chosen.signs
        values = np.where(values * sign < 0, 0, values)
        order = np.argsort(-np.abs(values), axis=1)[:, :count].astype("int32")
        pieces.append((outputs.repeat(count), order, np.take_along_axis(values, order, axis=1)))
    outputs, attributes, values = (np.concatenate(one).ravel() for one in zip(*pieces, strict=True))

    kept = np.broadcast_to(parts.observed[..., None], (*parts.observed.shape, count))
    output_names = output_choices(parts) if chosen is None else [chosen.name]
    columns = {
        "output": pd.Categorical.from_codes(outputs, output_names),
        **parts.name_summands(np.arange(len(values)) // count, attributes),
        "contribution": values,
    }
    index = parts.labels.long_index(kept, parts.step_axis | {"rank": range(1, count + 1)})
    return pd.DataFrame(columns, index)[values != 0]


def by_context(parts: LinearParts, attribute: str | int, output: str | int | None) -> pd.DataFrame:
    _require_rows(parts)
    position, signs = choose_attribute(parts, attribute), required_output(parts, output).signs
    found = {name: parts.flat(one) @ signs for name, one in parts.weight_sources(position).items()}
    index = parts.labels.as_index()
    if parts.has_steps:
        index = parts.labels.long_index(parts.observed, parts.step_axis)
    return pd.DataFrame(found, index).rename_axis(columns="source")


def _require_rows(parts: Parts) -> None:
    if not parts.observed.any():
        raise ValueError("The explanation has no rows or steps, so there is nothing to summarise.")
    if len(bad := parts.bad_rows()):
        raise ValueError(
            f"The rows at positions {_checks.listing(bad)} hold NaN or infinity. "
            "Impute their inputs, or select the other rows."
        )
