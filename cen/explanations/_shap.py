"""An Explanation as shap's."""

from typing import Any

import numpy as np

from cen import _checks
from cen.explanations._parts import Parts


def to_shap(parts: Parts, single: bool) -> Any:
    shap = _checks.optional_import("shap", extra="shap")
    if "components" in parts.extras():
        _checks.warn(
            "A mixture's contributions are the mean of its experts', and do not determine its "
            "prediction. Convert one of `.components` for exact values."
        )
    real = slice(None) if parts.mask is None else parts.mask
    values, data = parts.contributions()[real], np.array(parts.shown_values()[real])
    bias = parts.unconstrained().bias()[real].astype(float)
    rest, names = bias - bias.mean(axis=0), [*parts.names.attributes, "bias (from its mean)"]
    values, bias = np.hstack([values, rest[:, None]]), bias.mean(axis=0) + 0 * rest
    data = np.hstack([data, np.ones((len(data), 1))])
    one_output = values.shape[-1] == 1  # shap's plots want no output axis then
    kind = shap.Explanation
    if not one_output and len(names) == values.shape[-1]:
        from cen.explanations._square_shap import SquareExplanation as kind
    result = kind(
        values=values[..., 0] if one_output else values,
        base_values=bias[..., 0] if one_output else bias,
        data=data,
        feature_names=names,
        output_names=None if one_output else list(parts.names.outputs),
    )
    return result[0] if single and not parts.has_steps else result
