"""The small arrays that an Explanation stores, and the NumPy maths that expands them."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np

from cen import _memory
from cen._types import Array

_CHUNK_SIZE = 2**22  # elements in a temporary array
_SPREAD_DRAWS = 512


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Parts:
    """Everything an Explanation knows. These fields are its pickle format: add, never rename."""

    _ROW_FIELDS: ClassVar[tuple[str, ...]] = (
        "attributes",
        "codes",
        "log_codes",
        "spread",
        "mask",
        "row_bias",
    )

    family: str  # "dense", "survival" or "chain"
    link: str  # "linear", "sigmoid", "softmax", "log_softmax", "survival", "chain" or "other"
    encoding: str  # "free", "attention" or "mixture"
    attributes: Array  # (rows, [steps], d)
    codes: Array  # (rows, [steps or intervals], atoms)
    atoms: Array  # (atoms, d, outputs)
    atom_bias: Array  # (atoms, outputs)
    log_codes: Array | None = None
    spread: Array | None = None  # of the variational logits
    mask: Array | None = None  # (rows, steps), False on padding
    time_grid: Array | None = None
    time_unit: str | None = None
    interval_bias: Array | None = None  # (intervals,), where intervals share the atoms
    is_cumulative: bool = False
    transition_atoms: Array | None = None  # (atoms or 1, from, to)
    boundary_atoms: Array | None = None  # (atoms or 1, start and end, tags)
    allowed: Array | None = None  # (from and start, to and end)
    attribute_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    negative_name: str | None = None  # the other class of a lone sigmoid unit
    labels: tuple[Array, ...] = ()  # the rows' labels, one array for each index level
    label_names: tuple[Any, ...] = (None,)
    row_bias: Array | None = None  # (rows, outputs): bias that does not come from the atoms
    members: int = 1  # an ensemble's members own equal, consecutive blocks of the codes
    is_approximate: bool = False  # made by LIME
    note: str | None = None  # for displays and plots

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
        return "Mean of a mixture's experts: not exact" if self.encoding == "mixture" else self.note

    def layer_view(self) -> "Parts":
        """The parts with one name for each attribute that the layer received."""
        return self

    def values(self) -> Array:
        """(rows, [steps], d): the attributes as the user knows them."""
        return self.attributes

    def is_categorical(self, position: int) -> bool:
        """Whether an attribute's weight is that of the row's own level."""
        return False

    def spreads(self) -> Array:
        """(d,): what to multiply weights by, to compare attributes that have different units."""
        spreads = (self.attributes if self.mask is None else self.attributes[self.mask]).std(
            axis=0, dtype=float
        )
        return np.asarray(spreads if spreads.any() else spreads + 1)

    def contributions(self) -> Array:
        self.require_room(2)
        return self.weights() * self.attributes[..., None]

    def require_room(self, copies: float = 1) -> None:
        """Refuses at once if arrays of the weights' shape cannot fit in memory."""
        outputs = self.codes.shape[1] if self.per_interval else self.atoms.shape[-1]
        size = math.prod(self.attributes.shape) * outputs * self.codes.itemsize
        _memory.require(
            size * copies,
            "Select rows first, as in `explanation[:1000]`; summarise with `importance()` or "
            "`top_attributes()`; or go batch by batch with `cen.explain_batches`.",
        )

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def take(self, rows: Array | slice) -> Self:
        present = (name for name in self._ROW_FIELDS if getattr(self, name) is not None)
        return self.replace(
            **{name: getattr(self, name)[rows] for name in present},
            labels=tuple(level[rows] for level in self.labels),
        )

    def expert(self, position: int) -> Self:
        """One expert of a mixture, as a model of its own."""
        codes = np.zeros_like(self.codes)
        codes[..., position] = 1
        return self.replace(encoding="attention", codes=codes, log_codes=None)

    def experts(self) -> Iterator[Self]:
        return (self.expert(position) for position in range(len(self.atoms)))

    def weights(self) -> Array:
        """(rows, [steps], d, outputs)"""
        self.require_room()
        weights = self._arrange(np.tensordot(self._aligned_codes(), self.atoms, axes=1))
        return np.broadcast_to(weights, (*self.attributes.shape, weights.shape[-1]))

    def bias(self) -> Array:
        """(rows, [steps], outputs)"""
        bias = self._aligned_codes() @ self.atom_bias
        if self.interval_bias is not None:
            bias = bias + self.interval_bias[:, None]
        bias = self._arrange(bias if self.row_bias is None else bias + self.row_bias)
        bias = np.broadcast_to(bias, (*self.attributes.shape[:-1], bias.shape[-1]))
        return self._with_boundaries(bias) if self.family == "chain" else bias

    def _with_boundaries(self, bias: Array) -> Array:
        """Adds a chain's start and end scores, and zeroes its padding."""
        assert self.mask is not None
        seen = self.mask.cumsum(axis=1)
        ends = np.stack([seen == 1, seen == seen[:, -1:]], axis=-1)  # (rows, steps, 2)
        if self.boundary_atoms is not None:
            bias = bias + ends @ self._for_each_row(self.boundary_atoms)
        if self.allowed is not None:
            barred = ends @ ~np.stack([self.allowed[-1, :-1], self.allowed[:-1, -1]])
            bias = np.where(barred, -np.inf, bias)
        return np.where(self.mask[..., None], bias, 0)

    def transitions(self) -> Array:
        """(rows, from, to), minus infinity where forbidden."""
        assert self.transition_atoms is not None
        table = self._for_each_row(self.transition_atoms)
        return table if self.allowed is None else np.where(self.allowed[:-1, :-1], table, -np.inf)

    def _for_each_row(self, atoms: Array) -> Array:
        if self.codes.ndim == 3:  # a context for each step, so all rows share one table
            return np.broadcast_to(atoms, (len(self), *atoms.shape[1:]))
        return np.tensordot(self.codes, atoms, axes=1)

    def scores(self) -> Array:
        """(rows, [steps], outputs), without building the weights."""
        return self._in_chunks(Parts._linear_scores, self.atom_bias.size) + self.bias()

    def _linear_scores(self) -> Array:
        used = self.codes.reshape(-1, len(self.atoms)).any(axis=0)  # one atom, for an expert
        projected = np.tensordot(self.attributes, self.atoms[used], axes=([-1], [1]))
        projected = projected[:, None] if self.per_interval else projected
        codes = self._aligned_codes()[..., used]
        return self._arrange(np.einsum("...k,...ku->...u", codes, projected))

    def _arrange(self, values: Array) -> Array:
        """Makes survival intervals the last axis, summed to the end in the cumulative view."""
        if self.per_interval:
            values = np.moveaxis(values[..., 0], 1, -1)
        return sum_to_end(values) if self.is_cumulative else values

    def dictionary(self) -> Array:
        """The atoms, in the same view as the weights."""
        return sum_to_end(self.atoms) if self.is_cumulative else self.atoms

    def named_atoms(self) -> Array | None:
        """The dictionary, if there is one that lines up with `attribute_names`."""
        return None if self.encoding == "free" else self.dictionary()

    def centre(self, values: Array) -> Array:
        """Removes from the last axis the shift that all classes or tags share."""
        is_relative = self.link in ("softmax", "log_softmax", "chain")
        return values - values.mean(axis=-1, keepdims=True) if is_relative else values

    def _aligned_codes(self) -> Array:
        return self.codes[:, None] if self.codes.ndim < self.attributes.ndim else self.codes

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
        draws = np.exp(
            log_softmax(self.log_codes[..., None, :] + self.spread[..., None, :] * noise)
        )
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


def sum_to_end(values: Array) -> Array:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


def log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
