"""An Explanation as other libraries' objects."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.explanations._parts import Parts

if TYPE_CHECKING:
    import pandas as pd


def row_index(parts: Parts) -> "pd.Index":
    import pandas as pd

    levels, titles = parts.labels
    if len(levels) == 1:
        return pd.Index(levels[0], name=titles[0], tupleize_cols=False)
    return pd.MultiIndex.from_arrays(levels, names=titles)


def warn_if_reordered(parts: Parts, values: Any, name: str) -> None:
    if not np.array_equal(parts.labels.levels[0], range(len(parts))):  # positions say nothing
        _checks.same_order(row_index(parts), values, name)


def long_index(
    parts: Parts, rows: Array, axes: dict[str, Any], positions: list[Array]
) -> "pd.MultiIndex":
    """The given rows' labels, then a level for each axis, at the given positions on it."""
    import pandas as pd

    labels = [pd.factorize(level) for level in parts.labels.levels]
    return pd.MultiIndex(
        levels=[*(distinct for _, distinct in labels), *axes.values()],
        codes=[*(codes[rows] for codes, _ in labels), *positions],
        names=[*("row" if name is None else name for name in parts.labels.titles), *axes],
    )


def to_frame(parts: Parts) -> "pd.DataFrame":
    import pandas as pd

    parts.require_room(20)  # the columns, and the index
    weights, std = parts.weights(), parts.weights_std()
    values = parts.values()[..., None]
    columns = {"value": values, "weight": weights} if parts.has_weights else {"value": values}
    if std is not None:
        columns["weight_std"] = std
    columns["contribution"] = parts.contributions()
    columns["bias"] = parts.bias()[..., None, :]
    columns["score"] = parts.scores()[..., None, :]

    real = np.ones(len(parts), bool) if parts.mask is None else parts.mask
    kept = np.broadcast_to(real[..., None, None], weights.shape)
    rows, *positions = np.nonzero(kept)
    axes: dict[str, Any] = {"step": range(weights.shape[1])} if parts.has_steps else {}
    axes |= {"attribute": parts.names.attributes, "output": parts.names.outputs}
    data = {name: np.broadcast_to(column, weights.shape)[kept] for name, column in columns.items()}
    return pd.DataFrame(data, index=long_index(parts, rows, axes, positions))


def to_shap(parts: Parts, single: bool, common_base: bool) -> Any:
    shap = _checks.optional_import("shap", extra="shap")
    if parts.traits.mixes_predictions:
        warnings.warn(
            "A mixture's contributions are the mean of its experts', and do not determine its "
            "prediction. Convert one of `.components` for exact values.",
            stacklevel=3,
        )
    real = slice(None) if parts.mask is None else parts.mask
    values, data = parts.contributions()[real], np.array(parts.values()[real])
    bias, names = np.array(parts.bias()[real]), list(parts.names.attributes)
    if common_base:
        if len(values) < 2:
            raise ValueError(
                "A common base is a mean over rows, so convert first and select afterwards: "
                "`explanation.to_shap(common_base=True)[i]`."
            )
        bias = parts.unconstrained().bias()[real].astype(float)
        rest = bias - bias.mean(axis=0)
        values, bias = np.hstack([values, rest[:, None]]), bias.mean(axis=0) + 0 * rest
        data, names = np.hstack([data, np.ones((len(data), 1))]), [*names, "bias (from its mean)"]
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
