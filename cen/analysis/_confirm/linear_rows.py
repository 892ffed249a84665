"""Any explanation as one linear model for each observation, which a regression can check."""

from typing import NamedTuple

import numpy as np

from cen._types import Array
from cen.analysis._confirm.correction import Outcomes
from cen.analysis._diagnosis.observations import Observations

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
    parts, family = data.parts, data.family
    directions, outputs = np.eye(parts.num_outputs), list(parts.names.outputs)
    if pools := family.pools():  # too few events fall in one interval to confirm its weight
        directions, outputs = np.sign([*pools.values()]).T, list(pools)
    elif family.time_grid is not None:
        directions, outputs = np.ones((parts.num_outputs, 1)), ["mean over the intervals"]
    if not parts.is_exact or len(outputs) > MAX_OUTPUTS:
        raise ValueError(
            f"Weights can be confirmed for at most {MAX_OUTPUTS} outputs, and not for a mixture, "
            "whose weights do not make its prediction."
        )
    names, positions, values, weights = parts.regressors(_MAX_CANDIDATES)
    average = directions / directions.sum(axis=0)
    weights, values = family.centre(weights.astype(float)) @ average, values.astype(float)
    order = np.argsort(-values.std(axis=0) * np.abs(weights).mean(axis=(0, 2)), kind="stable")
    bias = family.centre(parts.flat(parts.unconstrained().bias()) - data.log_exposure) @ average
    outcomes = Outcomes(
        family, parts.conditional_scores(data.targets), data.targets, directions, clusters
    )
    arrays = positions[order], values[:, order], weights[:, order], bias
    return LinearRows([names[i] for i in order], *arrays, outputs, outcomes)
