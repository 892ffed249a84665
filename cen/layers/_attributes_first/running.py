"""The running means that the default form keeps of its inputs and of its parts' sizes."""

import math
from typing import NamedTuple, Self

import keras
from keras import ops

from cen._types import Tensor
from cen.layers._masking import flat_weights, zero_padding

_LEAST_AVERAGING_RATE, _SIZE_RATE = 0.003, 0.05


class Sizes(NamedTuple):
    """Root mean squares, in the units of the scores."""

    changes: Tensor  # (attributes,)
    own: Tensor
    shared: Tensor  # of the global weights
    total: Tensor  # of the score, if its terms were independent


class Running(NamedTuple):
    """Means over the training batches so far."""

    steps: Tensor
    mean: Tensor  # (attributes,), like their mean absolute deviation and their variance
    deviation: Tensor
    variance: Tensor
    mean_context: Tensor
    mean_codes: Tensor
    change_sizes: Tensor
    own_size: Tensor
    total_size: Tensor

    def inverse_scale(self) -> Tensor:
        """(attributes,): mean absolute deviation over variance, and zero for a constant.

        Unlike the standard deviation, this scale is the same for rare and common indicators.
        """
        varies = self.deviation > 1e-6 * ops.abs(self.mean)
        return zero_padding(self.deviation / (self.variance + 1e-36), varies)

    def spreads(self) -> Tensor:
        """(attributes,): the variances after scaling, which are 1 for normal attributes."""
        return math.pi / 2 * self.deviation * self.inverse_scale()

    def averaging_rate(self) -> Tensor:
        """The rate for a mean over about the last eighth of the steps."""
        return ops.maximum(8 / (self.steps + 8), _LEAST_AVERAGING_RATE)

    def with_attributes(self, batch: "Batch", is_centred: bool) -> Self:
        rate, mean = batch.is_real() / (self.steps + 1), self.mean
        if is_centred:  # in this form, a constant's mean is exact and stays so
            rough = batch.mean(batch.values)
            mean = mean + rate * (rough + batch.mean(batch.values - rough) - mean)
        distances = ops.abs(batch.values - mean)
        return self._replace(
            mean=mean,
            deviation=toward(self.deviation, batch.mean(distances), rate),
            variance=toward(self.variance, batch.mean(ops.square(distances)), rate),
        )

    def with_context(self, context: "Batch", codes: "Batch") -> Self:
        rate = codes.is_real() * self.averaging_rate()
        return self._replace(
            mean_context=toward(self.mean_context, context.mean(context.values), rate),
            mean_codes=toward(self.mean_codes, codes.mean(codes.values), rate),
        )

    def with_sizes(self, sizes: Sizes) -> Self:
        rate = ops.maximum(1 / (self.steps + 1), _SIZE_RATE)
        sizes = keras.tree.map_structure(ops.stop_gradient, sizes)
        return self._replace(
            change_sizes=toward(self.change_sizes, sizes.changes, rate),
            own_size=toward(self.own_size, sizes.own, rate),
            total_size=toward(self.total_size, sizes.total, rate),
        )


class Batch(NamedTuple):
    """Vectors without a gradient, and each one's share of those that are not padding."""

    values: Tensor  # (n, features)
    shares: Tensor  # (n,)

    @classmethod
    def of(cls, values: Tensor, mask: Tensor | None) -> Self:
        values, weights = ops.stop_gradient(values), flat_weights(values, mask)
        flat = ops.reshape(zero_padding(values, mask), (-1, values.shape[-1]))
        return cls(flat, weights / ops.maximum(ops.sum(weights), 1.0))

    def is_real(self) -> Tensor:
        """One, or zero if all is padding."""
        return ops.sign(ops.sum(self.shares))

    def mean(self, values: Tensor) -> Tensor:
        """The weighted mean of (n, features) values."""
        return ops.sum(self.shares[:, None] * values, axis=0)


def toward(old: Tensor, new: Tensor, rate: Tensor) -> Tensor:
    return (1 - rate) * old + rate * new
