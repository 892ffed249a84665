"""Codes that each depend on one feature of the context."""

from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._linear.traits import FREE, SHARED
from cen._types import Array, ArrayLike, Tensor
from cen.layers._encoders.base import Encoder, Encoding


@keras.saving.register_keras_serializable(package="cen")
class AdditiveEncoder(Encoder):
    """Makes each weight, and the bias, a shared value plus one curve for each context feature.

    Give it the table's columns as the context, with no network in between. Then
    `Explanation.by_context` says exactly why a row got its weights. Call `adapt` first, as for
    `keras.layers.Normalization`; without that, it expects standardised features.

    A curve is piecewise linear, and its outer pieces run on without end. The atoms are its rises
    from knot to knot, so a `kernel_regularizer` makes curves flatter.

    Args:
        num_pieces: How many straight pieces a curve has, between quantiles.
        feature_names: Of the context. `adapt` takes them from a DataFrame.

    Example:
        ```python
        encoder = cen.layers.AdditiveEncoder()
        encoder.adapt(table[["age", "income"]])
        output = cen.layers.ContextualDense(1, encoder=encoder)(attributes, context=context)
        ```
    """

    _traits = FREE

    def __init__(self, num_pieces: int = 8, *, feature_names: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dtype_policy = "float64" if self.variable_dtype == "float64" else "float32"
        self.num_pieces = _checks.integer("num_pieces", num_pieces)
        is_list = feature_names is not None and not isinstance(feature_names, str)
        self.feature_names = [str(name) for name in feature_names] if is_list else feature_names

    def _create_weights(self, width: int) -> None:
        if self.feature_names is not None:
            _checks.names("feature_names", self.feature_names, width, "context features")
        self._num_codes = width * self.num_pieces + 1
        shares = np.linspace(0, 1, 1001)[1:-1]
        bell = _pieces(np.log(shares / (1 - shares)) * 3**0.5 / np.pi, self.num_pieces)
        shape = (4, width, self.num_pieces)
        self.pieces = self.add_weight(shape, "zeros", trainable=False, name="pieces")
        self.pieces.assign(np.repeat(bell[:, None], width, axis=1))

    def adapt(self, data: ArrayLike) -> None:
        """Puts the knots at the quantiles of training rows, and centres the curves on those rows.

        The shared value is then the weight's mean. `data` is an array or a DataFrame, with the
        features on its last axis. Of a large data set, a sample will do.
        """
        try:
            values = np.asarray(_backend.to_host(data), float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"`adapt` takes an array or a DataFrame of numbers: {error}. Encode text columns "
                "first, as with `pd.get_dummies`, or use an estimator."
            ) from None
        if values.ndim < 2 or not values.size or not np.isfinite(values).all():
            raise ValueError(
                "`adapt` needs (rows, features) without NaN or infinity. Impute missing values, or "
                f"use an estimator, which takes them. Received shape {values.shape}"
            )
        self._check_width(values.shape)
        if hasattr(data, "columns") and self.feature_names is None:
            width = values.shape[-1]
            self.feature_names = list(_checks.names("data", data.columns, width, "columns"))
        if not self.built:
            self.build((None, values.shape[-1]))
        columns = values.reshape(-1, values.shape[-1]).T
        self.pieces.assign(np.stack([_pieces(one, self.num_pieces) for one in columns], axis=1))

    def _encode(self, context: Tensor, mask: Tensor | None, training: bool) -> Encoding:
        low, high, middle, slope = ops.unstack(ops.cast(self.pieces, context.dtype))
        wide = context[..., None]
        ramps = (ops.where(wide < low, low, ops.where(wide > high, high, wide)) - middle) * slope
        codes = ops.reshape(ramps, (*ops.shape(context)[:-1], self._num_codes - 1))
        return Encoding(ops.concatenate([codes, ops.ones_like(context[..., :1])], axis=-1))

    def _sources(self) -> tuple[str, ...]:
        names = self.feature_names or [f"context {i}" for i in range(self._context_width)]
        return (*(name for name in names for _ in range(self.num_pieces)), SHARED)

    def _copy(self) -> Encoder:
        copy = super()._copy()
        if self.built:  # the knots come from the data, and not from training
            copy.build((None, self._context_width))
            copy.set_weights(self.get_weights())
        return copy


def _pieces(values: Array, count: int) -> Array:
    """(4, count): each ramp's ends, mean and slope. Ties leave some ramps flat."""
    knots = np.unique(values)
    if len(knots) > count + 1:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, count + 1), method="inverted_cdf"))
    result = np.zeros((4, count))
    if len(knots) > 1:
        ends = np.array([-1e30, *knots[1:-1], 1e30])
        means = values[:, None].clip(ends[:-1], ends[1:]).mean(axis=0)
        result[:, : len(means)] = ends[:-1], ends[1:], means, 1 / np.diff(knots)
    return result
