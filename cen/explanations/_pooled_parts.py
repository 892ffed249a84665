"""The explanation of a sum over places: words, time steps or an image's patches."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np

from cen._types import Array
from cen.explanations._parts import Parts, Terms, numbered


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PooledParts(Parts):
    """Attributes and codes have one or two axes of places. A row makes one prediction."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*Parts.ROW_FIELDS, "is_place", "place_bias")

    power: float  # of the number of places, which divides their sum
    row_bias: Array
    is_place: Array  # (rows, places), False on padding
    place_bias: Array | None = None  # (rows, places, outputs), beyond that of the atoms

    has_steps = per_interval = False

    @property
    def noun(self) -> str:
        return "step" if self.is_place.ndim == 2 else "patch"

    def factor(self) -> Array:
        """(rows, places, 1): what pooling multiplies a place's score by. Zero on padding."""
        counts = self.is_place.sum(axis=tuple(range(1, self.is_place.ndim)), keepdims=True)
        return (self.is_place / counts.clip(1) ** self.power).astype(self.codes.dtype)[..., None]

    def contributions(self) -> Array:
        return super().contributions() * self.factor()[..., None]

    def place_scores(self) -> Array:
        """(rows, places, outputs), before pooling."""
        scores = self._in_chunks(Parts._linear_scores, self.atom_bias.size)
        return self._with_place_bias(scores + self.codes @ self.atom_bias)

    def _with_place_bias(self, scores: Array) -> Array:
        return scores if self.place_bias is None else scores + self.place_bias

    def evidence(self) -> Array:
        return self.place_scores() * self.factor()

    def by_place(self) -> Array:
        """The evidence as (rows, places, outputs), with an image's patches counted row by row."""
        count = math.prod(self.is_place.shape[1:])
        return self.evidence().reshape(len(self), count, self.num_outputs)

    def place_names(self) -> tuple[Array, tuple[str, ...]]:
        """For each entry of `by_place`, a position in a list of names; and that list."""
        shape = self.is_place.shape[1:]
        names = tuple(f"{self.noun} {at[0] if len(at) == 1 else at}" for at in np.ndindex(shape))
        return np.broadcast_to(np.arange(len(names)), (len(self), len(names))), names

    def bias(self) -> Array:
        return self.row_bias if self.offset is None else self.row_bias + self.offset

    def scores(self) -> Array:
        totals = [chunk.by_place().sum(axis=1) for chunk in self.chunks(self.atom_bias.size)]
        return np.asarray(np.concatenate(totals) + self.bias())

    def terms(self, at: tuple[int, ...]) -> Terms:
        return Terms(self.noun, self.place_names()[1], None, None, self.by_place()[at])

    def totals(self) -> tuple[tuple[str, ...], Array, Array, Array]:
        """The evidence, summed by row and source: the sources' names, then for each sum its row,
        its source and its (outputs,) values."""
        places = tuple(range(1, self.is_place.ndim))
        own = self.contributions().sum(axis=places)
        rest = self.evidence().sum(axis=places) - own.sum(axis=1)
        sums = np.concatenate([own, rest[:, None]], axis=1)
        rows, sources = np.indices(sums.shape[:2]).reshape(2, -1)
        return (*self.names.attributes, "(places' bias)"), rows, sources, sums[rows, sources]

    def pooled_attributes(self, count: int) -> tuple[tuple[str, ...], Array, Array]:
        """Up to `count` attributes' names, their (rows, count) pooled values, and their weights.

        A row's weights, (rows, count, outputs), are the means over its places.
        """
        places, factor = tuple(range(1, self.is_place.ndim)), self.factor()
        shares = factor / factor.sum(axis=places, keepdims=True).clip(1e-30)
        weights = np.tensordot((self.codes * shares).sum(axis=places), self.atoms[:, :count], 1)
        values = (self.attributes[..., :count] * factor).sum(axis=places)
        return self.names.attributes[:count], values, weights

    def with_mean_codes(self) -> Self:
        mean = self.codes[self.is_place].mean(axis=0)
        bias = self.place_bias
        bias = (
            None if bias is None else np.broadcast_to(bias[self.is_place].mean(axis=0), bias.shape)
        )
        return self.replace(codes=np.broadcast_to(mean, self.codes.shape), place_bias=bias)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WordParts(PooledParts):
    """`attributes` are (rows, steps) ids. `atoms` holds only the words in `known_ids`."""

    known_ids: Array
    vocabulary_size: int

    noun = "word"

    def default_names(self) -> tuple[str, ...]:
        return numbered("token", self.vocabulary_size)

    def named_atoms(self) -> None:
        return None

    def weights(self) -> Array:
        """(rows, steps, outputs): a word's weight in its place, with its atoms' bias."""
        self.require_room(2)
        positions = np.searchsorted(self.known_ids, self.attributes)
        weights = self.codes @ self.atom_bias
        for codes, atom in zip(np.moveaxis(self.codes, -1, 0), self.atoms, strict=True):
            weights = weights + codes[..., None] * atom[positions]
        return np.asarray(weights * self.is_place[..., None])

    def contributions(self) -> Array:
        return self.weights() * self.factor()

    def place_scores(self) -> Array:
        return self._with_place_bias(self.weights())

    def place_names(self) -> tuple[Array, tuple[str, ...]]:
        return self.attributes, self.names.attributes

    def terms(self, at: tuple[int, ...]) -> Terms:
        words = [self.names.attributes[word] for word in self.attributes[at]]
        positions = np.arange(len(words))
        return Terms("word", words, positions, self.place_scores()[at], self.evidence()[at])

    def totals(self) -> tuple[tuple[str, ...], Array, Array, Array]:
        keys = np.nonzero(self.is_place)[0] * self.vocabulary_size + self.attributes[self.is_place]
        keys, owner = np.unique(keys, return_inverse=True)
        sums = np.zeros((len(keys), self.num_outputs))
        np.add.at(sums, owner, self.evidence()[self.is_place])
        return self.names.attributes, *np.divmod(keys, self.vocabulary_size), sums

    def pooled_attributes(self, count: int) -> tuple[tuple[str, ...], Array, Array]:
        """The words with the most evidence. Where a row lacks one, its weight is the mean."""
        names, rows, words, sums = self.totals()
        sizes = np.bincount(words, np.abs(self.family.centre(sums)).sum(axis=1))
        chosen = np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]
        factor = self.factor()[..., 0]
        values = np.zeros((len(self), len(chosen)))
        weights = np.zeros((*values.shape, self.num_outputs))
        for column, word in enumerate(chosen):
            values[:, column] = (factor * (self.attributes == word)).sum(axis=1)
            own = sums[words == word] / values[rows[words == word], column, None]
            weights[:, column] = own.mean(axis=0)
            weights[rows[words == word], column] = own
        return tuple(names[word] for word in chosen), values, weights


class AveragedParts(PooledParts):
    """The places' predictions are averaged, and not their scores."""

    def predict(self) -> Array:
        return np.asarray(
            (self.family.predict(self.place_scores().astype(float)) * self.factor()).sum(axis=1)
        )


def pool_steps(parts: Parts, power: float, averages_predictions: bool) -> PooledParts:
    """A dense layer's explanation of each step, as that of their pooled output."""
    assert parts.mask is not None
    codes = np.broadcast_to(parts.aligned_codes(), (*parts.mask.shape, len(parts.atoms)))
    fields: dict[str, Any] = vars(parts.plain()) | {"mask": None, "offset": None, "codes": codes}
    fields["row_bias"] = np.zeros((len(parts), parts.num_outputs))
    offset = None if parts.offset is None else np.broadcast_to(parts.offset, parts.bias().shape)
    kind = AveragedParts if averages_predictions else PooledParts
    return kind(**fields, power=power, is_place=parts.mask, place_bias=offset)
