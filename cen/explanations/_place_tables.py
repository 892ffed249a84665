"""A pooled explanation's tables, which speak of words and places."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cen._types import Array
from cen.explanations._export import long_index
from cen.explanations._pooled_parts import PooledParts, WordParts

if TYPE_CHECKING:
    import pandas as pd


def importance(parts: PooledParts) -> tuple[list[str], Array]:
    """The sources that occur, and their summed absolute evidence."""
    total, occurs = np.zeros(()), np.zeros((), bool)
    for chunk in parts.chunks(
        parts.atom_bias.size + parts.attributes.shape[-1] * parts.num_outputs
    ):
        names, _, sources, sums = chunk.totals()
        total = total + np.zeros((len(names), parts.num_outputs))
        np.add.at(total, sources, np.abs(parts.family.centre(sums)))
        occurs = occurs | np.isin(range(len(names)), sources)
    return [names[i] for i in np.flatnonzero(occurs)], total[occurs]


def name_places(parts: PooledParts, rows: Array, places: Array) -> Any:
    import pandas as pd

    positions, names = parts.place_names()
    return pd.Categorical.from_codes(positions[rows, places], names).remove_unused_categories()


def to_frame(parts: PooledParts) -> "pd.DataFrame":
    import pandas as pd

    evidence, shape = parts.by_place(), parts.is_place.shape[1:]
    kept = np.broadcast_to(parts.is_place.reshape(*evidence.shape[:2], 1), evidence.shape)
    rows, places, outputs = np.nonzero(kept)
    columns = {"attribute": name_places(parts, rows, places)}
    if isinstance(parts, WordParts):
        columns["weight"] = parts.place_scores()[kept]
    columns["contribution"] = evidence[kept]
    columns |= {"bias": parts.bias()[rows, outputs], "score": parts.scores()[rows, outputs]}
    axes: dict[str, Any] = dict(
        zip(["step"] if len(shape) == 1 else "yx", map(range, shape), strict=True)
    )
    positions = [*np.unravel_index(places, shape), outputs]
    return pd.DataFrame(
        columns, long_index(parts, rows, axes | {"output": parts.names.outputs}, positions)
    )
