"""Summaries of an explanation that never hold all its contributions at once."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cen import _checks
from cen.explanations._export import long_index
from cen.explanations._parts import Parts
from cen.explanations._view import choose_output

if TYPE_CHECKING:
    import pandas as pd


def importance(parts: Parts) -> "pd.DataFrame":
    import pandas as pd

    _require_rows(parts)
    total, count = np.zeros((len(parts.attribute_names), len(parts.output_names))), 0
    for chunk in parts.chunks(total.size):
        contributions = chunk.centre(chunk.contributions())
        contributions = contributions if chunk.mask is None else contributions[chunk.mask]
        total += np.abs(contributions).sum(axis=0)
        count += len(contributions)
    index = pd.Index(parts.attribute_names, name="attribute")
    table = pd.DataFrame(total / count, index, pd.Index(parts.output_names, name="output"))
    return table.iloc[np.argsort(-total.sum(axis=1), kind="stable")]


def top_attributes(parts: Parts, count: int, output: str | int | None) -> "pd.DataFrame":
    import pandas as pd

    _require_rows(parts)
    count = min(_checks.integer("count", count), len(parts.attribute_names))
    chosen = None if output is None else choose_output(parts, output)
    if chosen is None and parts.link in ("linear", "other") and len(parts.output_names) > 1:
        raise ValueError(
            "These outputs have their own units, so choose one with `output=`: "
            f"{_checks.listing(parts.output_names)}."
        )
    pieces = []
    for chunk in parts.chunks(len(parts.attribute_names) * len(parts.output_names)):
        real: Any = slice(None) if chunk.mask is None else chunk.mask
        contributions = chunk.contributions()[real]
        if chosen is None and parts.negative_name:
            outputs = (chunk.scores()[real][:, 0] < 0).astype(int)
            values = contributions[..., 0] * (1 - 2 * outputs[:, None]).astype(contributions.dtype)
        elif chosen is None:
            ranked = chunk.replace(is_cumulative=True) if chunk.link == "survival" else chunk
            outputs = ranked.scores()[real].argmax(axis=1)
            values = contributions[np.arange(len(outputs)), :, outputs]
        else:
            outputs, values = np.zeros(len(contributions), int), contributions @ chosen.signs
        order = np.argsort(-np.abs(values), axis=1)[:, :count].astype("int32")
        pieces.append((outputs.repeat(count), order, np.take_along_axis(values, order, axis=1)))
    outputs, attributes, values = (np.concatenate(one).ravel() for one in zip(*pieces, strict=True))

    real = np.ones(len(parts), bool) if parts.mask is None else parts.mask
    rows, *positions = np.nonzero(np.broadcast_to(real[..., None], (*real.shape, count)))
    axes: dict[str, Any] = {"step": range(real.shape[1])} if parts.has_steps else {}
    output_names = [*parts.output_names, *filter(None, [parts.negative_name])]
    output_names = output_names if chosen is None else [chosen.name]
    columns = {
        "output": pd.Categorical.from_codes(outputs, list(output_names)),
        "attribute": pd.Categorical.from_codes(attributes, list(parts.attribute_names)),
        "contribution": values,
    }
    index = long_index(parts, rows, axes | {"rank": range(1, count + 1)}, positions)
    return pd.DataFrame(columns, index)[values != 0]


def _require_rows(parts: Parts) -> None:
    if not len(parts) or (parts.mask is not None and not parts.mask.any()):
        raise ValueError("The explanation has no rows or steps, so there is nothing to summarise.")
    bad = ~np.isfinite(parts.attributes.reshape(len(parts), -1).sum(axis=1))
    bad |= ~np.isfinite(parts.codes.reshape(len(parts), -1).sum(axis=1))
    if bad.any():
        raise ValueError(
            f"The rows at positions {_checks.listing(np.flatnonzero(bad))} hold NaN or infinity. "
            "Impute their inputs, or select the other rows."
        )
