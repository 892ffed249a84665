"""The explanation of a layer: a linear model for each row, kept as codes and atoms."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from cen import _checks
from cen._families.arrays import NUMPY
from cen._linear.traits import ATTENTION, FREE, MIXTURE, NETWORK, SHARED, Traits
from cen._types import Array
from cen.explanations._parts import Names, Parts, Terms, fields_for

_SPREAD_DRAWS = 512
_OWN_UNITS = "Weights are for each attribute's own unit. Contributions are measured from its mean."
_ENCODINGS = {"free": FREE, "attention": ATTENTION, "mixture": MIXTURE}  # in pickles


class Regressors(NamedTuple):
    """Some attributes, in the form that a regression on them can check."""

    names: tuple[str, ...]
    positions: Array  # among the layer's attributes
    values: Array  # (predictions, attributes)
    weights: Array  # (predictions, attributes, outputs)


class Scaling(NamedTuple):
    """The layer's attributes are the user's values, less `mean`, over `scale`."""

    mean: Array
    scale: Array


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LinearParts(Parts):
    """Linear models with weights `codes @ atoms`. `row_bias` is any bias not from the atoms."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*Parts.ROW_FIELDS, "codes", "log_codes", "spread")

    traits: Traits
    atoms: Array  # (atoms, d, outputs)
    atom_bias: Array  # (atoms, outputs)
    interval_bias: Array | None = None  # (intervals,), where intervals share the atoms
    members: int = 1  # an ensemble's members own equal, consecutive blocks of the codes
    sources: tuple[str, ...] | None = None  # what each code depends on, if not on a network
    mean_codes: Array | None = None  # (atoms,): those that give the global weights, if any
    scaling: Scaling | None = None  # for displays
    codes: Array  # (rows, [steps or intervals], atoms)
    log_codes: Array | None = None
    spread: Array | None = None  # of the variational logits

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

    @property
    def per_interval(self) -> bool:
        """Whether each survival interval has its own codes, over atoms with one output."""
        return self.codes.ndim > self.attributes.ndim

    # The numbers.

    def weights(self) -> Array:
        """(rows, [steps], d, outputs): each prediction's weights."""
        self.require_room()
        weights = self._arrange(np.tensordot(self.aligned_codes(), self.atoms, axes=1))
        return np.broadcast_to(weights, (*self.attributes.shape, weights.shape[-1]))

    def bias(self) -> Array:
        """(rows, [steps], outputs): the part of the score that no attribute contributes."""
        bias = self.aligned_codes() @ self.atom_bias
        if self.interval_bias is not None:
            bias = bias + self.interval_bias[:, None]
        bias = self._arrange(bias if self.row_bias is None else bias + self.row_bias)
        bias = bias if self.offset is None else bias + self.offset
        return np.broadcast_to(bias, (*self.attributes.shape[:-1], bias.shape[-1]))

    def global_weights(self) -> Array | None:
        """(d, outputs): the weights that all rows start from, or None."""
        if self.mean_codes is None:
            return None
        weights = np.tensordot(self.mean_codes, self.atoms, axes=1)
        return self.family.view(np.broadcast_to(weights, (len(weights), self.num_outputs)))

    def own(self) -> Array | None:
        if self.mean_codes is None or self.row_bias is None:
            return None
        own = self._arrange(self.row_bias)
        own = np.broadcast_to(own, (*self.attributes.shape[:-1], own.shape[-1]))
        return own if self.mask is None else np.where(self.mask[..., None], own, 0)

    def shown_values(self) -> Array:
        if self.scaling is None:
            return self.values()
        values = self.values() * self.scaling.scale + self.scaling.mean
        return np.where(np.abs(values) < 1e-6 * np.abs(self.scaling.mean), 0, values)  # rounding

    def describe_origin(self) -> str:
        return super().describe_origin() if self.scaling is None else "average attributes"

    def at_mean_attributes(self) -> Self:
        """Each row's own model, applied to the rows' mean attributes."""
        mean = self.flat(self.attributes).mean(axis=0, dtype=float).astype(self.attributes.dtype)
        return self.replace(attributes=np.broadcast_to(mean, self.attributes.shape))

    def in_own_units(self, weights: Array) -> Array:
        """(..., d, outputs) weights, for each unit of the attributes as the user knows them."""
        return weights if self.scaling is None else weights / self.scaling.scale[:, None]

    def contributions(self) -> Array:
        self.require_room()
        return self._in_chunks(self.__class__._weighted, 64 * self.atoms[0].size)

    def _weighted(self) -> Array:
        return self.weights() * self.attributes[..., None]

    def scores(self) -> Array:
        """(rows, [steps], outputs): the scores, found without building the weights."""
        return self._in_chunks(LinearParts._linear_scores, self.atom_bias.size) + self.bias()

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
        """The dictionary, if it lines up with `attribute_names`."""
        return self.dictionary()

    def aligned_codes(self) -> Array:
        return self.codes[:, None] if self.codes.ndim < self.attributes.ndim else self.codes

    def real_codes(self) -> Array:
        """(n, atoms): every code that is not of padding."""
        if self.mask is None:
            return self.codes.reshape(-1, len(self.atoms))
        return self.codes[self.mask if self.codes.ndim == 3 else self.mask.any(axis=1)]

    def bad_rows(self) -> Array:
        """The positions of the rows that hold NaN or infinity."""
        arrays = (one for one in (self.attributes, self.codes, self.offset) if one is not None)
        sums = (one.sum(axis=tuple(range(1, one.ndim))) for one in arrays)
        return np.flatnonzero(~np.isfinite(sum(sums)))

    def extras(self) -> dict[str, Callable[[], Any]]:
        found = super().extras() | {"mask": lambda: self.mask, "weights_std": self.weights_std}
        found |= {"own": self.own, "global_weights": self.global_weights}
        if self.traits.is_convex:
            found |= {"attention": lambda: self.codes, "atoms": self.named_atoms}
        if self.is_mixture:
            found["components"] = self.experts
        if self.is_mixture and self.family.has_distribution:
            found["posterior"] = self.posterior
        return found

    # A mixture, whose weights are only its experts' mean.

    @property
    def is_mixture(self) -> bool:
        return self.traits.mixes_predictions

    @property
    def is_exact(self) -> bool:
        return super().is_exact and not self.is_mixture

    @property
    def caveat(self) -> str | None:
        return "Mean of a mixture's experts: not exact" if self.is_mixture else self.note

    def remarks(self) -> list[str]:
        remarks = [f"{self.caveat}. See `.components`."] if self.is_mixture else super().remarks()
        return remarks if self.scaling is None else [*remarks, _OWN_UNITS]

    def experts(self) -> Iterator[Self]:
        """Yields each expert as a model of its own."""
        for position in range(len(self.atoms)):
            codes = np.zeros_like(self.codes)
            codes[..., position] = 1
            yield self.replace(traits=ATTENTION, codes=codes, log_codes=None)

    def predict(self) -> Array:
        if not self.is_mixture:
            return super().predict()
        experts = np.stack([expert.predict() for expert in self.experts()], axis=-2)
        return self.family.mix(experts, self.aligned_codes())

    def posterior(self) -> Array:
        """(rows, [steps], experts): for a mixture, p(expert given the predicted outcome)."""
        predicted = self.family.as_table(self.predict()).argmax(axis=-1, keepdims=True)
        tables = (self.family.as_table(expert.predict()) for expert in self.experts())
        chances = np.stack([np.take_along_axis(one, predicted, -1)[..., 0] for one in tables], -1)
        logs = np.log(chances.clip(1e-300)).sum(axis=-2) + np.log(self.aligned_codes().clip(1e-37))
        return NUMPY.softmax(logs).astype(self.codes.dtype)

    # Other views of the same explanation.

    def linear(self) -> Self:
        return self

    def layer_view(self) -> "LinearParts":
        """The parts with one name for each attribute that the layer received."""
        return self

    def as_kind(self, kind: type, **changes: Any) -> Any:
        """The parts as another class, without the fields that `kind` lacks."""
        return kind(**fields_for(kind, vars(self)) | changes)

    def detached(self) -> "LinearParts":
        """The parts without what stops being true when the codes and atoms are replaced."""
        return self.replace(sources=None)

    def with_mean_codes(self) -> Self:
        """One global model: every row gets the rows' mean weights and bias."""
        mean = self.flat(self.aligned_codes()).mean(axis=0, dtype=float).astype(self.codes.dtype)
        codes, bias = np.broadcast_to(mean, self.codes.shape), self.row_bias
        bias = None if bias is None else np.broadcast_to(self.flat(bias).mean(axis=0), bias.shape)
        return self.replace(codes=codes, log_codes=np.log(codes.clip(1e-30)), row_bias=bias)

    # What the analyses ask.

    def sum_by_name(self, values: Array) -> Array:
        """Sums a number for each of the layer's attributes into one for each named attribute."""
        return values

    def is_categorical(self, position: int) -> bool:
        """Whether an attribute's weight is that of the row's own level."""
        return False

    def spreads(self) -> Array:
        """(d,): what to multiply weights by, to compare attributes that have different units."""
        spreads = self.flat(self.attributes).std(axis=0, dtype=float)
        return np.asarray(spreads if spreads.any() else spreads + 1)

    def atom_names(self) -> tuple[str, ...]:
        """One for each attribute of an atom."""
        return self.layer_view().names.attributes

    def columns(self) -> tuple[tuple[str, ...], Array]:
        """Names, and (predictions, names) values as the user knows them."""
        return self.names.attributes, self.flat(self.values())

    def design(self) -> Array:
        """(predictions, n): what one linear model for all rows would read."""
        return self.flat(self.attributes)

    def regressors(self, count: int) -> Regressors:
        """The attributes that matter most under the mean weights, up to `count`."""
        values = self.design()
        mean = self.with_mean_codes().take(slice(1)).weights()
        mean = mean.reshape(-1, values.shape[1], self.num_outputs)[0]
        sizes = values.std(axis=0) * np.abs(self.family.centre(mean)).sum(axis=1)
        chosen = np.sort(np.argsort(-sizes, kind="stable")[:count])
        kept = self.replace(attributes=self.attributes[..., chosen], atoms=self.atoms[:, chosen])
        names = tuple(self.names.attributes[i] for i in chosen)
        return Regressors(names, chosen, values[:, chosen], self.flat(kept.weights()))

    def conditional_scores(self, targets: Array) -> Array:
        """(predictions, outputs): each one's scores, given the true outcomes of the others."""
        return self.flat(self.scores()).astype(float)

    def weight_sources(self, position: int) -> dict[str, Array]:
        """An attribute's weights, (rows, [steps], outputs), split by what they depend on."""
        sources, found = np.array(self.sources or [NETWORK] * len(self.atoms)), {}
        codes = self.codes if self.mean_codes is None else self.codes - self.mean_codes
        pieces = {
            name: codes * (sources == name) for name in dict.fromkeys([sources[-1], *sources])
        }
        if self.mean_codes is not None:
            pieces = {SHARED: 0} | pieces | {SHARED: np.broadcast_to(self.mean_codes, codes.shape)}
        for name, piece in pieces.items():
            own = self.replace(codes=piece)
            size = self.atoms.shape[1] * self.num_outputs
            found[str(name)] = own._in_chunks(lambda c: c.weights()[..., position, :].copy(), size)
        return found

    def weights_std(self) -> Array | None:
        if self.members == 1 and self.spread is None:
            return None
        self.require_room(2)
        if self.members > 1:
            return self._in_chunks(LinearParts._members_std, self.atoms[0].size * self.members)
        return self._in_chunks(LinearParts._sampled_std, _SPREAD_DRAWS * len(self.atoms))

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

    def _in_chunks(self, function: Callable[[Any], Array], size_per_vector: int) -> Array:
        vectors = max(math.prod(one.shape[1:-1]) for one in (self.attributes, self.codes))
        result, start = np.zeros(0), 0
        for found in map(function, self.chunks(vectors * size_per_vector)):
            result = result if start else np.empty((len(self), *found.shape[1:]), found.dtype)
            result[start : start + len(found)], start = found, start + len(found)
        return result

    # The table, the display and the pickle.

    def terms(self, at: tuple[int, ...]) -> Terms:
        terms, shared = super().terms(at), self.global_weights()
        return terms._replace(
            weights=self.in_own_units(self.weights()[at]),
            global_weights=None if shared is None else self.in_own_units(shared),
        )

    def to_frame(self, **weights: Array) -> pd.DataFrame:
        self.require_room(20)
        spread = {} if (std := self.weights_std()) is None else {"weight_std": std}
        return super().to_frame(weight=self.weights(), **spread)

    def to_stored(self) -> dict[str, Any]:
        fields = super().to_stored()
        traits, fields["scaling"] = fields.pop("traits"), self.scaling and tuple(self.scaling)
        return fields | {"encoding": next(k for k, one in _ENCODINGS.items() if one == traits)}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        scaling = fields.get("scaling") and Scaling(*fields["scaling"])
        traits = _ENCODINGS[fields["encoding"]]
        return super().from_stored(fields | {"traits": traits, "scaling": scaling})


@functools.lru_cache(maxsize=8)
def numbered(noun: str, count: int) -> tuple[str, ...]:
    return tuple(f"{noun} {i}" for i in range(count))
