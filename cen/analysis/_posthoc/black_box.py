"""Wraps another model, so that LIME can be pointed at it."""

from typing import Any

import numpy as np

from cen import _backend
from cen._types import Array
from cen.analysis._posthoc.lime_runners import Predict
from cen.explanations._linear_parts import LinearParts


def black_box(model: Any, parts: LinearParts) -> Predict:
    """Takes a Keras model, a scikit-learn estimator or a function, of the outcome in `parts`."""
    methods, family = ("predict_on_batch", "predict_proba", "predict", "__call__"), parts.family
    function = next((getattr(model, name) for name in methods if hasattr(model, name)), None)
    if function is None or parts.has_steps or not family.has_likelihood:
        raise ValueError(
            "`black_box` must be a function or a fitted model, and the CEN a regression, "
            "classification or survival model without steps."
        )
    wanted = family.predict(np.zeros(parts.num_outputs)).size

    def predict(samples: Any) -> tuple[Array, Array]:
        values = _backend.to_host(function(samples)).astype(float).reshape(len(samples), -1)
        values = family.read_predictions(values, parts.num_outputs)
        is_valid, kind = bool(np.isfinite(values).all()), "finite values"
        if family.has_distribution:
            is_valid, kind = 0 <= values.min() <= values.max() <= 1 + 1e-6, "probabilities"
        if values.shape[1] != wanted or not is_valid:
            raise ValueError(
                f"`black_box` must return {wanted} {kind} for each sample. "
                f"Received {values.shape[1]}, from {values.min():g} to {values.max():g}."
            )
        return family.to_scores(values), values

    return predict
