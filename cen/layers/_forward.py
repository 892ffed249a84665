"""One call of a contextual layer, as penalties, read-outs and serving see it."""

import contextlib
import dataclasses
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import keras
from keras import ops

from cen import _backend
from cen._families import Family
from cen._linear import products
from cen._linear.traits import Traits
from cen._types import Tensor


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Forward:
    """One call of a layer. If only the attributes have steps, the codes get a steps axis of one."""

    family: Family
    traits: Traits
    activation: Any = None  # from scores to the layer's output, unless `output` is overridden
    attributes: Tensor
    context: Tensor
    atoms: Tensor  # (attributes, atoms, outputs)
    atom_bias: Tensor  # (atoms, outputs)
    codes: Tensor
    log_codes: Tensor  # or None, like the fields below
    spread: Tensor
    mask: Tensor  # which attribute vectors are not padding
    code_mask: Tensor
    seed: Any  # the layer's generator, if a penalty asked for one
    row_bias: Tensor = (
        None  # any that does not come from the atoms, shaped like `codes @ atom_bias`
    )
    attribute_scales: Tensor = None  # (attributes,), if the layer standardises them
    offset: Tensor = None  # with as many axes as the scores of one expert

    @cached_property
    def scores(self) -> Tensor:
        """(..., outputs): the scores, or a mixture's (..., experts, outputs)."""
        if self.traits.mixes_predictions:
            return products.project(self.attributes, self.atoms) + self.bias()
        return products.scores(self.attributes, self.codes, self.atoms) + self.bias()

    def bias(self) -> Tensor:
        """The part of the scores that no attribute contributes, broadcastable to them."""
        if self.traits.mixes_predictions:
            return self.atom_bias + (0.0 if self.offset is None else self.offset[..., None, :])
        bias = ops.matmul(self.codes, self.atom_bias)
        bias = bias if self.row_bias is None else bias + self.row_bias
        return bias if self.offset is None else bias + self.offset

    def output(self) -> Tensor:
        return self._mix(self.activation(self.scores), self.log_codes)

    def predict(self, scores: Tensor) -> Tensor:
        """The family's predictions from other scores, which may have an extra first axis."""
        return self._mix(self.family.predict(scores), None)

    def _mix(self, values: Tensor, log_gate: Tensor) -> Tensor:
        is_mixture = self.traits.mixes_predictions
        return self.family.mix(values, self.codes, log_gate) if is_mixture else values

    def row_fields(self) -> dict[str, Tensor]:
        """The fields of an explanation's `Parts` that have a rows axis."""
        fields = {"codes": self.codes, "log_codes": self.log_codes, "spread": self.spread}
        fields = {name: value for name, value in fields.items() if value is not None}
        if len(self.codes.shape) > len(self.context.shape):  # the steps axis of length one
            fields = {name: value[:, 0] for name, value in fields.items()}
        fields["attributes"] = _backend.densify(self.attributes)
        if self.row_bias is not None:
            fields["row_bias"] = self.row_bias
        if self.offset is not None:
            fields["offset"] = self.offset
        if len(self.attributes.shape) > 2:
            everything = ops.ones_like(self.attributes[..., 0], dtype="bool")
            fields["mask"] = everything if self.mask is None else self.mask
        return fields

    def score_fields(self) -> dict[str, Tensor]:
        """The scores alone. A mixture has none of its own, and gives its predictions."""
        if self.traits.mixes_predictions:
            return {"predicted": self.predict(self.scores)}
        return {"scores": self.scores}

    def weights(self, codes: Tensor) -> Tensor:
        """(..., attributes, outputs): the weights that these codes stand for."""
        return products.weights(codes, self.atoms)

    def squared_norms(self, codes: Tensor) -> Tensor:
        return products.squared_norms(codes, self.atoms)

    def standard_atoms(self) -> Tensor:
        """The atoms for standardised attributes, if the layer knows their scales."""
        scales = self.attribute_scales
        return self.atoms if scales is None else self.atoms * scales[:, None, None]

    def linear_model(self) -> tuple[Tensor, Tensor]:
        """Each row's weights and bias."""
        return self.weights(self.codes), self.bias()

    def served(self) -> dict[str, Tensor]:
        """The explanation, as `serving_model` returns it."""
        attributes, (weights, bias) = _backend.densify(self.attributes), self.linear_model()
        contributions = weights * ops.expand_dims(attributes, -1)
        total = ops.sum(contributions, axis=-2)
        if len(attributes.shape) == 3:  # all steps may share the codes
            weights, bias = weights + ops.zeros_like(contributions), bias + ops.zeros_like(total)
        fields = {"weights": weights, "bias": bias, "contributions": contributions}
        attention = {"attention": self.row_fields()["codes"]} if self.traits.is_convex else {}
        return fields | {"scores": total + bias} | attention

    def largest(self, count: int) -> dict[str, Tensor]:
        """The largest contributions to each output, (..., count, outputs), and whose they are."""
        ids, contributions = top_entries(self.served()["contributions"], count)
        return {"ids": ids, "contributions": contributions}

    def decode(self, output: Tensor) -> Tensor:
        """One of the whole model's outputs, as it is served."""
        return output


def top_entries(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Positions and values of the largest entries on axis -2. Zeros get the position -1."""
    values = ops.swapaxes(values, -1, -2)
    values = ops.pad(values, [(0, 0)] * (len(values.shape) - 1) + [(0, count)])  # for short rows
    positions = ops.top_k(ops.abs(values), count)[1]
    values = ops.take_along_axis(values, positions, axis=-1)
    positions = ops.where(ops.equal(values, 0), -1, ops.cast(positions, "int32"))
    return ops.swapaxes(positions, -1, -2), ops.swapaxes(values, -1, -2)


class Explaining:
    """A layer that records each of its calls."""

    name: str

    def __cen_check_servable__(self) -> None:
        """Raises if it has no explanation to serve."""


_CALLS: ContextVar[list[tuple[Any, Forward]] | None] = ContextVar("cen_calls", default=None)


@contextlib.contextmanager
def recording() -> Iterator[list[tuple[Any, Forward]]]:
    """Yields a list that gains each contextual layer's call. It needs no graph."""
    calls: list[tuple[Any, Forward]] = []
    token = _CALLS.set(calls)
    try:
        yield calls
    finally:
        _CALLS.reset(token)


def record(layer: keras.Layer, forward: Any) -> None:
    if (calls := _CALLS.get()) is not None:
        calls.append((layer, forward))
