"""Any explanation as one linear model for each observation, which a regression can check."""

from typing import Any, NamedTuple

import numpy as np

from cen._types import Array
from cen.analysis._confirm.correction import Outcomes
from cen.analysis._diagnosis.observations import Observations
from cen.explanations._chain_parts import ChainParts
from cen.explanations._pooled_parts import PooledParts
from cen.explanations._table_parts import TableParts

MAX_OUTPUTS, _MAX_CANDIDATES = 12, 200


class LinearRows(NamedTuple):
    names: list[str]
    positions: Array  # among the layer's attributes
    values: Array  # (n, attributes)
    weights: Array  # (n, attributes, directions)
    bias: Array  # (n, directions)
    output_names: list[str]
    outcomes: Outcomes


def of(data: Observations, clusters: Array) -> LinearRows:
    """The attributes that matter most come first."""
    parts, family = data.parts.layer_view().unconstrained(), data.family
    directions, outputs = np.eye(parts.num_outputs), list(parts.names.outputs)
    if pools := family.pools():  # too few events fall in one interval to confirm its weight
        directions, outputs = np.sign([*pools.values()]).T, list(pools)
    elif family.time_grid is not None:
        directions, outputs = np.ones((parts.num_outputs, 1)), ["mean over the intervals"]
    if parts.traits.mixes_predictions or len(outputs) > MAX_OUTPUTS:
        raise ValueError(
            f"Weights can be confirmed for at most {MAX_OUTPUTS} outputs, and not for a mixture, "
            "whose weights do not make its prediction."
        )
    if isinstance(parts, PooledParts):
        names, values, weights = parts.pooled_attributes(_MAX_CANDIDATES)
        positions = np.arange(len(names))
    else:
        values = parts.flat(parts.attributes)
        mean = (
            parts.with_mean_codes()
            .take(slice(1))
            .weights()
            .reshape(-1, values.shape[1], parts.num_outputs)[0]
        )
        sizes = values.std(axis=0) * np.abs(family.centre(mean)).sum(axis=1)
        positions = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_CANDIDATES])
        kept = parts.replace(
            attributes=parts.attributes[..., positions], atoms=parts.atoms[:, positions]
        )
        names, values = tuple(parts.names.attributes[i] for i in positions), values[:, positions]
        weights = parts.flat(kept.weights())
        if isinstance(data.parts, TableParts):
            names, positions, values, weights = _against_commonest(
                data.parts, positions, values, weights
            )
    average = directions / directions.sum(axis=0)
    weights, values = family.centre(weights.astype(float)) @ average, values.astype(float)
    order = np.argsort(-values.std(axis=0) * np.abs(weights).mean(axis=(0, 2)), kind="stable")
    scores = parts.flat(parts.scores()).astype(float)
    if isinstance(data.parts, ChainParts):
        scores = _given_neighbours(data.parts, data.targets)
    bias = family.centre(parts.flat(parts.bias()) - data.log_exposure) @ average
    outcomes = Outcomes(family, scores, data.targets, directions, clusters)
    arrays = positions[order], values[:, order], weights[:, order], bias
    return LinearRows([names[i] for i in order], *arrays, outputs, outcomes)


def _against_commonest(parts: TableParts, positions: Array, values: Array, weights: Array) -> Any:
    """A text column's indicators sum to a constant, so only differences of levels have a weight."""
    names, weights = np.array(parts.encoded_names, object)[positions], weights.copy()
    kept, column_of = np.ones(len(positions), bool), parts.column_of[positions]
    for column in np.intersect1d(np.flatnonzero(~parts.is_numeric), column_of):
        levels = np.flatnonzero(column_of == column)
        reference = levels[(values[:, levels] > 0).sum(axis=0).argmax()]
        weights[:, levels] -= weights[:, [reference]]
        level = names[reference].removeprefix(f"{parts.names.attributes[column]} = ")
        names[levels] += f" (against {level})"
        kept[reference] = False
    return tuple(names[kept]), positions[kept], values[:, kept], weights[:, kept]


def _given_neighbours(parts: ChainParts, targets: Array) -> Array:
    """A step's logits, given the true tags of the steps on either side."""
    scores, rows, tags = (
        parts.flat(parts.scores()).astype(float),
        parts.owners(),
        targets.argmax(axis=1),
    )
    steps, transitions = np.flatnonzero(rows[1:] == rows[:-1]), parts.transitions()
    scores[steps + 1] += transitions[rows[steps], tags[steps]]
    scores[steps] += transitions[rows[steps], :, tags[steps + 1]]
    return scores.clip(-1e3)
