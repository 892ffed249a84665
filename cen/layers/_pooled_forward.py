"""One call of `ContextualPooling`."""

import dataclasses
from functools import cached_property

import numpy as np
from keras import ops

from cen import _backend
from cen._linear import products
from cen._types import Tensor
from cen.layers._forward import Forward, top_entries
from cen.layers._masking import zero_padding

_FEW_OUTPUTS = 8
_BAD_IDS = (
    "Token ids must be whole numbers from 0 to vocabulary_size - 1. Raise `vocabulary_size`, or map"
    " unknown words to one id. Received:"
)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PooledForward(Forward):
    power: float  # of the number of places, which divides their sum
    place_kernel: Tensor

    @cached_property
    def _place_axes(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.codes.shape) - 1))

    @cached_property
    def factor(self) -> Tensor:
        """(rows, 1): what pooling multiplies a place's score by."""
        places = zero_padding(ops.ones_like(self.codes[..., :1]), self.mask)
        return ops.power(ops.maximum(ops.sum(places, axis=self._place_axes), 1.0), -self.power)

    def _own_scores(self) -> Tensor:
        """(rows, places, outputs): weight times value."""
        projected = products.project(self.attributes, self.atoms)
        return ops.sum(self.codes[..., None] * projected, axis=-2)

    @cached_property
    def place_scores(self) -> Tensor:
        scores = self._own_scores() + ops.matmul(self.codes, self.atom_bias)
        if self.place_kernel is not None:
            scores = scores + ops.matmul(self.context, self.place_kernel)
        return zero_padding(scores, self.mask)

    def evidence(self) -> Tensor:
        """(rows, places, outputs): each place's score, after pooling's factor."""
        return self.place_scores * ops.expand_dims(self.factor, self._place_axes)

    @cached_property
    def scores(self) -> Tensor:
        return self._total()

    def _total(self) -> Tensor:
        return ops.sum(self.place_scores, axis=self._place_axes) * self.factor + self.bias()

    def bias(self) -> Tensor:
        return self.row_bias if self.offset is None else self.row_bias + self.offset

    def row_fields(self) -> dict[str, Tensor]:
        fields = super().row_fields()
        fields["is_place"] = fields.pop("mask")
        fields["row_bias"] = ops.zeros_like(self.factor) + self.row_bias
        if self.place_kernel is not None:
            fields["place_bias"] = ops.matmul(self.context, self.place_kernel)
        return fields

    def served(self) -> dict[str, Tensor]:
        bias = ops.zeros_like(self.scores) + self.bias()
        fields = {"evidence": self.evidence(), "bias": bias, "scores": self.scores}
        return fields | ({"attention": self.codes} if self.traits.is_convex else {})

    def largest(self, count: int) -> dict[str, Tensor]:
        """The places with the most evidence. An id is a position, row by row in an image."""
        evidence = self.evidence()
        if len(evidence.shape) == 4:
            evidence = ops.reshape(evidence, (ops.shape(evidence)[0], -1, evidence.shape[-1]))
        ids, contributions = top_entries(evidence, count)
        return {"ids": ids, "contributions": contributions}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WordForward(PooledForward):
    """One call on words: the attributes are (rows, steps, 1) ids, whose atoms are looked up."""

    kernel: Tensor
    gains: Tensor

    @cached_property
    def _checked_ids(self) -> tuple[Tensor, Tensor]:
        """Ids that are safe to look up, and (rows, 1): whether a row had no others."""
        ids = self.attributes[..., 0]
        is_valid = (ids >= 0) & (ids < self.kernel.shape[0]) & ops.equal(ids, ops.floor(ids))
        with _backend.require(
            ops.all(is_valid), _BAD_IDS, ops.max(ops.where(is_valid, -np.inf, ids))
        ):
            safe = ops.cast(zero_padding(ids, is_valid), "int32")
        return safe, ops.all(is_valid, axis=1, keepdims=True)

    @cached_property
    def scores(self) -> Tensor:
        # XLA cannot raise. Unlike an added NaN, a chosen one sends no gradient to the weights.
        return ops.where(self._checked_ids[1], self._total(), np.nan)

    def evidence(self) -> Tensor:
        return ops.where(self._checked_ids[1][..., None], super().evidence(), np.nan)

    def _own_scores(self) -> Tensor:
        return self._look_up(self.codes)

    def _look_up(self, codes: Tensor) -> Tensor:
        count, outputs = self.atom_bias.shape
        found = ops.take(self.kernel, self._checked_ids[0], axis=0)
        if outputs > _FEW_OUTPUTS:
            found = ops.reshape(found, (*ops.shape(found)[:2], count, outputs))
            return ops.sum(codes[..., None] * self.gains * found, axis=-2)
        # Products, because broadcasting and summing along such short axes is slow.
        repeat = ops.repeat(ops.eye(count, dtype=codes.dtype) * self.gains, outputs, axis=1)
        total = ops.tile(ops.eye(outputs, dtype=codes.dtype), (count, 1))
        return ops.matmul(ops.matmul(codes, repeat) * found, total)

    def weights(self, codes: Tensor) -> Tensor:
        return ops.expand_dims(self._look_up(codes), -2)

    def squared_norms(self, codes: Tensor) -> Tensor:
        return ops.sum(ops.square(self.weights(codes)), axis=(-2, -1))

    def largest(self, count: int) -> dict[str, Tensor]:
        fields = super().largest(count)
        places = fields["ids"]
        flat = ops.reshape(places + 1, (-1, count * places.shape[-1]))
        padded = ops.pad(self._checked_ids[0], [(0, 0), (1, 0)], constant_values=-1)
        ids = ops.reshape(ops.take_along_axis(padded, flat, axis=1), (-1, count, places.shape[-1]))
        return fields | {"ids": ids, "places": places}
