"""Summaries of an explanation that never hold all its contributions at once."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cen import _checks
from cen.explanations import _place_tables
from cen.explanations._export import long_index, row_index
from cen.explanations._parts import Parts
from cen.explanations._pooled_parts import PooledParts
from cen.explanations._view import choose_attribute, choose_output, output_choices, required_output

if TYPE_CHECKING:
    import pandas as pd

_SIGNS = {"both": 0, "positive": 1, "negative": -1}


def importance(parts: Parts) -> "pd.DataFrame":
    import pandas as pd

    _require_rows(parts)
    if isinstance(parts, PooledParts):
        names, total = _place_tables.importance(parts)
    else:
        names, size = list(parts.names.attributes), len(parts.names.attributes) * parts.num_outputs
        centred = (one.flat(one.family.centre(one.contributions())) for one in parts.chunks(size))
        total = np.asarray(sum(np.abs(one).sum(axis=0).astype(float) for one in centred))
    index, count = pd.Index(names, name="attribute"), len(parts.owners())
    table = pd.DataFrame(total / count, index, pd.Index(parts.names.outputs, name="output"))
    return table.iloc[np.argsort(-total.sum(axis=1), kind="stable")]


def top_attributes(
    parts: Parts, count: int, output: str | int | None, direction: str
) -> "pd.DataFrame":
    import pandas as pd

    sign = _SIGNS[_checks.choice("direction", direction, _SIGNS)]
    _require_rows(parts)
    width = (
        parts.is_place[0].size if isinstance(parts, PooledParts) else len(parts.names.attributes)
    )
    count = min(_checks.integer("count", count), width)
    chosen = None if output is None else choose_output(parts, output)
    if chosen is None and parts.family.pools():
        chosen = required_output(parts, None)
    if chosen is None and not parts.family.has_distribution and len(parts.names.outputs) > 1:
        raise ValueError(
            "These outputs have their own units, so choose one with `output=`: "
            f"{_checks.listing(parts.names.outputs)}."
        )
    pieces = []
    for chunk in parts.chunks(
        parts.atom_bias.size if isinstance(parts, PooledParts) else width * parts.num_outputs
    ):
        contributions = (
            chunk.by_place()
            if isinstance(chunk, PooledParts)
            else chunk.flat(chunk.contributions())
        )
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

    real = np.ones(len(parts), bool) if parts.mask is None else parts.mask
    rows, *positions = np.nonzero(np.broadcast_to(real[..., None], (*real.shape, count)))
    axes: dict[str, Any] = {"step": range(real.shape[1])} if parts.has_steps else {}
    output_names = output_choices(parts) if chosen is None else [chosen.name]
    columns = {"output": pd.Categorical.from_codes(outputs, list(output_names))}
    if isinstance(parts, PooledParts):
        columns |= {
            "attribute": _place_tables.name_places(parts, rows, attributes),
            "place": attributes,
        }
    else:
        columns["attribute"] = pd.Categorical.from_codes(attributes, list(parts.names.attributes))
    columns["contribution"] = values
    index = long_index(parts, rows, axes | {"rank": range(1, count + 1)}, positions)
    return pd.DataFrame(columns, index)[values != 0]


def by_context(parts: Parts, attribute: str | int, output: str | int | None) -> "pd.DataFrame":
    import pandas as pd

    _require_rows(parts)
    position, signs = choose_attribute(parts, attribute), required_output(parts, output).signs
    found = {name: parts.flat(one) @ signs for name, one in parts.weight_sources(position).items()}
    index = row_index(parts)
    if parts.mask is not None:
        rows, steps = np.nonzero(parts.mask)
        index = long_index(parts, rows, {"step": range(parts.mask.shape[1])}, [steps])
    return pd.DataFrame(found, index).rename_axis(columns="source")


def _require_rows(parts: Parts) -> None:
    if not len(parts) or (parts.mask is not None and not parts.mask.any()):
        raise ValueError("The explanation has no rows or steps, so there is nothing to summarise.")
    if len(bad := parts.bad_rows()):
        raise ValueError(
            f"The rows at positions {_checks.listing(bad)} hold NaN or infinity. "
            "Impute their inputs, or select the other rows."
        )
