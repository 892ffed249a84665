"""The global model of a table that is too wide for a Gram matrix."""

import functools

import numpy as np

from cen._additive.likelihood import Sample
from cen._linear import global_fit
from cen._types import Array

_FOLDS = 5


def fit(attributes: Array, sample: Sample, signs: Array | None) -> Array:
    """(attributes + 1, outputs): a ridge model, at the strength that a fifth of the rows prefer."""
    family, rows = sample.family, len(attributes)
    is_held = (np.arange(rows) if sample.groups is None else sample.groups) % _FOLDS == 0
    solve = functools.partial(
        global_fit.fit, family, sample.targets, attributes, signs=signs, offset=sample.offset
    )
    best, chosen, model = np.inf, 0.0, None
    for ridge in np.logspace(5, -2, 8) / rows:
        model = solve(ridge, row_weights=sample.mass * ~is_held, start=model)
        scores = global_fit.apply(model, attributes) + sample.offset
        loss = (sample.mass * is_held) @ family.loss(scores, sample.targets)
        if loss > 1.05 * best:
            break
        best, chosen = min((best, chosen), (float(loss), ridge))
    return solve(chosen, row_weights=sample.mass, start=model)
