"""The small arrays that an Explanation stores, and the NumPy maths that expands them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cen import _checks, _memory
from cen._families import Family
from cen._families.arrays import NUMPY
from cen._linear.traits import ATTENTION, NETWORK, Traits
from cen._types import Array

_CHUNK_SIZE = 2**22  # elements in a temporary array
_SPREAD_DRAWS = 512


class Names(NamedTuple):
    attributes: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    negative: str | None = None  # the other class of a lone yes-or-no output


class Labels(NamedTuple):
    levels: tuple[Array, ...] = ()  # one array of the rows' labels for each level of their index
    titles: tuple[Any, ...] = (None,)

    def take(self, rows: Array | slice) -> "Labels":
        return Labels(tuple(level[rows] for level in self.levels), self.titles)


class Terms(NamedTuple):
    noun: str
    names: Sequence[str]
    values: Array | None  # (terms,); a word's is its position
    weights: Array | None  # (terms, outputs)
    contributions: Array


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Parts:
    """Everything an Explanation knows. `_stored.py` says how it is pickled."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (
        *("attributes", "mask", "row_bias", "offset"),
        *("codes", "log_codes", "spread"),
    )

    has_weights: ClassVar[bool] = True
    bias_name: ClassVar[str] = "bias"  # for displays, like the next
    score_text: ClassVar[str] = "score {:.4g}"

    family: Family
    traits: Traits
    atoms: Array  # (atoms, d, outputs)
    atom_bias: Array  # (atoms, outputs)
    interval_bias: Array | None = None  # (intervals,), where intervals share the atoms
    members: int = 1  # an ensemble's members own equal, consecutive blocks of the codes
    sources: tuple[str, ...] | None = None  # what each code depends on, if not on a network

    attributes: Array  # (rows, [steps], d)
    mask: Array | None = None  # (rows, steps), False on padding
    row_bias: Array | None = None  # (rows, outputs): bias that does not come from the atoms
    offset: Array | None = None  # what the caller added to the scores, broadcastable to them
    codes: Array  # (rows, [steps or intervals], atoms)
    log_codes: Array | None = None
    spread: Array | None = None  # of the variational logits

    names: Names = dataclasses.field(default_factory=Names)
    labels: Labels = dataclasses.field(default_factory=Labels)
    is_approximate: bool = False  # made by LIME
    note: str | None = None  # for displays and plots

    def named(self, attribute_names: Any, output_names: Any) -> Self:
        """Checks the given names. Where there are none, and the parts have none, it makes some."""
        attributes, *outputs = self.names
        attributes = attributes or self.default_names()
        width = len(attributes)
        if attribute_names is not None:
            attributes = _checks.names("attribute_names", attribute_names, width, "attributes")
        if output_names is not None or not self.names.outputs:
            outputs = list(self.family.wording.name_outputs(self.num_outputs, output_names))
        return self.replace(names=Names._make([attributes, *outputs]))

    def default_names(self) -> tuple[str, ...]:
        return numbered("attribute", self.atoms.shape[1])

    @property
    def num_outputs(self) -> int:
        return int(self.codes.shape[1] if self.per_interval else self.atoms.shape[-1])

    def __len__(self) -> int:
        return len(self.attributes)

    @property
    def has_steps(self) -> bool:
        return self.attributes.ndim == 3

    @property
    def per_interval(self) -> bool:
        """Whether each survival interval has its own codes, over atoms with one output."""
        return self.codes.ndim > self.attributes.ndim

    @property
    def caveat(self) -> str | None:
        is_mixture = self.traits.mixes_predictions
        return "Mean of a mixture's experts: not exact" if is_mixture else self.note

    def flat(self, values: Array) -> Array:
        """(rows, [steps], ...) with one entry for each row, or for each step that is no padding."""
        if self.mask is None:
            return values
        return np.asarray(np.broadcast_to(values, (*self.mask.shape, *values.shape[2:]))[self.mask])

    def owners(self) -> Array:
        """The row that each entry of a `flat` array belongs to."""
        return np.arange(len(self)) if self.mask is None else np.nonzero(self.mask)[0]

    def unconstrained(self) -> Self:
        """The same without whatever sets a bias to minus infinity."""
        return self

    def layer_view(self) -> "Parts":
        """The parts with one name for each attribute that the layer received."""
        return self

    def detached(self) -> "Parts":
        """Without what stops being true when the codes and atoms are replaced."""
        return self.replace(sources=None)

    def curved_names(self) -> list[str]:
        """The attributes whose weight is a slope from the mean, along a curve of their own."""
        return []

    def plain(self) -> "Parts":
        """Without what a subclass adds."""
        return Parts(
            **{field.name: getattr(self, field.name) for field in dataclasses.fields(Parts)}
        )

    def sum_by_name(self, values: Array) -> Array:
        """From one number for each of the layer's attributes to one for each named attribute."""
        return values

    def values(self) -> Array:
        """(rows, [steps], d): the attributes as the user knows them."""
        return self.attributes

    def is_categorical(self, position: int) -> bool:
        """Whether an attribute's weight is that of the row's own level."""
        return False

    def spreads(self) -> Array:
        """(d,): what to multiply weights by, to compare attributes that have different units."""
        spreads = self.flat(self.attributes).std(axis=0, dtype=float)
        return np.asarray(spreads if spreads.any() else spreads + 1)

    def contributions(self) -> Array:
        self.require_room(2)
        return self.weights() * self.attributes[..., None]

    def require_room(self, copies: float = 1) -> None:
        """Refuses at once if arrays of the weights' shape cannot fit in memory."""
        size = math.prod(self.attributes.shape) * self.num_outputs * self.codes.itemsize
        _memory.require(
            size * copies,
            "Select rows first, as in `explanation[:1000]`; summarise with `importance()` or "
            "`top_attributes()`; or go batch by batch with `cen.explain_batches`.",
        )

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def take(self, rows: Array | slice) -> Self:
        present = (name for name in self.ROW_FIELDS if getattr(self, name) is not None)
        return self.replace(
            **{name: getattr(self, name)[rows] for name in present},
            labels=self.labels.take(rows),
        )

    def expert(self, position: int) -> Self:
        """One expert of a mixture, as a model of its own."""
        codes = np.zeros_like(self.codes)
        codes[..., position] = 1
        return self.replace(traits=ATTENTION, codes=codes, log_codes=None)

    def experts(self) -> Iterator[Self]:
        return (self.expert(position) for position in range(len(self.atoms)))

    def weights(self) -> Array:
        """(rows, [steps], d, outputs)"""
        self.require_room()
        weights = self._arrange(np.tensordot(self.aligned_codes(), self.atoms, axes=1))
        return np.broadcast_to(weights, (*self.attributes.shape, weights.shape[-1]))

    def bias(self) -> Array:
        """(rows, [steps], outputs)"""
        bias = self.aligned_codes() @ self.atom_bias
        if self.interval_bias is not None:
            bias = bias + self.interval_bias[:, None]
        bias = self._arrange(bias if self.row_bias is None else bias + self.row_bias)
        bias = bias if self.offset is None else bias + self.offset
        return np.broadcast_to(bias, (*self.attributes.shape[:-1], bias.shape[-1]))

    def predict(self) -> Array:
        """(rows, [steps], ...): values or probabilities."""
        if not self.traits.mixes_predictions:
            return np.asarray(self.family.predict(self.scores().astype(float)))
        experts = np.stack([expert.predict() for expert in self.experts()], axis=-2)
        return np.asarray(self.family.mix(experts, self.aligned_codes()))

    def predicted_outputs(self) -> Array:
        """(rows, [steps]): the likeliest class or interval, or else the highest score.

        A lone yes-or-no output gives 1 for "no".
        """
        if not self.family.has_distribution:
            return np.asarray(self.scores().argmax(axis=-1))
        predicted = self.predict()[..., : self.num_outputs]
        if self.names.negative:
            return (predicted[..., 0] < 0.5).astype(int)
        return np.asarray(predicted.argmax(axis=-1))

    def posterior(self) -> Array:
        """(rows, [steps], experts): for a mixture, p(expert given the predicted outcome)."""
        predicted = self.family.as_table(self.predict()).argmax(axis=-1, keepdims=True)
        tables = (self.family.as_table(expert.predict()) for expert in self.experts())
        chances = np.stack([np.take_along_axis(one, predicted, -1)[..., 0] for one in tables], -1)
        logs = np.log(chances.clip(1e-300)).sum(axis=-2) + np.log(self.aligned_codes().clip(1e-37))
        return NUMPY.softmax(logs).astype(self.codes.dtype)

    def with_mean_codes(self) -> Self:
        """One global model: every row gets the rows' mean weights and bias."""
        mean = self.flat(self.aligned_codes()).mean(axis=0, dtype=float).astype(self.codes.dtype)
        codes, bias = np.broadcast_to(mean, self.codes.shape), self.row_bias
        bias = None if bias is None else np.broadcast_to(bias.mean(axis=0), bias.shape)
        return self.replace(codes=codes, log_codes=np.log(codes.clip(1e-30)), row_bias=bias)

    def terms(self, at: tuple[int, ...]) -> "Terms":
        """What one prediction's contributions belong to."""
        arrays = self.values()[at], self.weights()[at], self.contributions()[at]
        return Terms("attribute", self.names.attributes, *arrays)

    def shares(self) -> Array:
        """How much of the scores' size is due to the attributes, the offset and the other bias."""
        assert self.offset is not None
        bias = self.flat(self.bias()).astype(float)
        offset = self.flat(np.broadcast_to(self.offset, self.bias().shape))
        pieces = (self.flat(self.scores()) - bias, offset, bias - offset)
        sizes = np.array([np.abs(self.family.centre(piece)).sum() for piece in pieces])
        return np.asarray(sizes / (sizes.sum() or 1))

    def learnt(self) -> list[Array]:
        return [self.atoms, self.atom_bias]

    def bad_rows(self) -> Array:
        """The positions of the rows that hold NaN or infinity."""
        arrays = (one for one in (self.attributes, self.codes, self.offset) if one is not None)
        sums = (one.sum(axis=tuple(range(1, one.ndim))) for one in arrays)
        return np.flatnonzero(~np.isfinite(sum(sums)))

    def scores(self) -> Array:
        """(rows, [steps], outputs), without building the weights."""
        return self._in_chunks(Parts._linear_scores, self.atom_bias.size) + self.bias()

    def _linear_scores(self) -> Array:
        used = self.codes.reshape(-1, len(self.atoms)).any(axis=0)  # one atom, for an expert
        projected = np.tensordot(self.attributes, self.atoms[used], axes=([-1], [1]))
        projected = projected[:, None] if self.per_interval else projected
        codes = self.aligned_codes()[..., used]
        return self._arrange(np.einsum("...k,...ku->...u", codes, projected))

    def _arrange(self, values: Array) -> Array:
        """Makes survival intervals the last axis, summed to the end in the cumulative view."""
        if self.per_interval:
            values = np.moveaxis(values[..., 0], 1, -1)
        return self.family.view(values)

    def dictionary(self) -> Array:
        """The atoms, in the same view as the weights."""
        return self.family.view(self.atoms)

    def named_atoms(self) -> Array | None:
        """The dictionary, if there is one that lines up with `attribute_names`."""
        return self.dictionary() if self.traits.is_convex else None

    def aligned_codes(self) -> Array:
        return self.codes[:, None] if self.codes.ndim < self.attributes.ndim else self.codes

    def weight_sources(self, position: int) -> dict[str, Array]:
        """An attribute's weights, (rows, [steps], outputs), split by what they depend on."""
        sources, found = np.array(self.sources or [NETWORK] * len(self.atoms)), {}
        for name in dict.fromkeys([sources[-1], *sources]):
            own = self.replace(codes=self.codes * (sources == name))
            size = self.atoms.shape[1] * self.num_outputs
            found[str(name)] = own._in_chunks(lambda c: c.weights()[..., position, :].copy(), size)
        return found

    def margins(self, level: float) -> Array | None:
        """Half the width of each weight's interval, if a calibrated one exists."""
        return None

    def weights_std(self) -> Array | None:
        if self.members == 1 and self.spread is None:
            return None
        self.require_room(2)
        if self.members > 1:
            return self._in_chunks(Parts._members_std, self.atoms[0].size * self.members)
        return self._in_chunks(Parts._sampled_std, _SPREAD_DRAWS * len(self.atoms))

    def _members_std(self) -> Array:
        owner = np.arange(len(self.atoms)) * self.members // len(self.atoms)
        blocks = (self.codes * (owner == member) for member in range(self.members))
        weights = [self.replace(codes=block).weights() * self.members for block in blocks]
        return np.std(weights, axis=0, ddof=1)

    def _sampled_std(self) -> Array:
        assert self.log_codes is not None
        assert self.spread is not None
        # All rows share the draws, so a row's result does not depend on its neighbours.
        noise = np.random.default_rng(0).standard_normal((_SPREAD_DRAWS // 2, len(self.atoms)))
        noise = np.concatenate([noise, -noise])
        draws = NUMPY.softmax(self.log_codes[..., None, :] + self.spread[..., None, :] * noise)
        draws -= draws.mean(axis=-2, keepdims=True)
        # Weights are linear in attention, so a square root of its covariance stands in for draws.
        factor = np.asarray(np.linalg.qr(draws / _SPREAD_DRAWS**0.5, mode="r"), self.codes.dtype)
        variance = sum(self.replace(codes=f).weights() ** 2 for f in np.moveaxis(factor, -2, 0))
        return np.sqrt(variance)

    def chunks(self, size_per_vector: int) -> Iterator[Self]:
        """Runs of rows, short enough that so many numbers for each vector take little memory."""
        vectors = max(np.prod(a.shape[1:-1], dtype=int) for a in (self.attributes, self.codes))
        rows = max(1, _CHUNK_SIZE // max(1, int(vectors) * size_per_vector))
        starts = range(0, max(len(self), 1), rows)
        return (self.take(slice(start, start + rows)) for start in starts)

    def _in_chunks(self, function: Callable[["Parts"], Array], size_per_vector: int) -> Array:
        return np.concatenate([function(chunk) for chunk in self.chunks(size_per_vector)])


@functools.lru_cache(maxsize=8)
def numbered(noun: str, count: int) -> tuple[str, ...]:
    return tuple(f"{noun} {i}" for i in range(count))
