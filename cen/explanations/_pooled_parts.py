"""The explanation of a sum over places: words, time steps or an image's patches."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from cen._types import Array
from cen.explanations._evidence_parts import MAX_COLUMNS, PlaceParts
from cen.explanations._linear_parts import LinearParts, Regressors, numbered


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PooledParts(PlaceParts, LinearParts):
    """One pooled prediction a row, from attributes and codes with one or two axes of places."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*LinearParts.ROW_FIELDS, "is_place", "place_bias")
    per_interval = False

    power: float  # of the number of places, which divides their sum
    place_bias: Array | None = None  # (rows, places, outputs), beyond that of the atoms

    @property
    def noun(self) -> str:  # type: ignore[override]
        return "step" if self.is_place.ndim == 2 else "patch"

    def factor(self) -> Array:
        """(rows, places, 1): what pooling multiplies a place's score by. Zero on padding."""
        counts = self.is_place.sum(axis=self._axes, keepdims=True)
        return (self.is_place / counts.clip(1) ** self.power).astype(self.codes.dtype)[..., None]

    def contributions(self) -> Array:
        return super().contributions() * self.factor()[..., None]

    def place_scores(self) -> Array:
        """(rows, places, outputs): each place's scores, before pooling."""
        scores = self._in_chunks(LinearParts._linear_scores, self.atom_bias.size)
        return self._with_place_bias(scores + self.codes @ self.atom_bias)

    def _with_place_bias(self, scores: Array) -> Array:
        return scores if self.place_bias is None else scores + self.place_bias

    def evidence(self) -> Array:
        return self.place_scores() * self.factor()

    def scores(self) -> Array:
        totals = self._in_chunks(lambda chunk: chunk.summands().sum(axis=1), self.atom_bias.size)
        return totals + self.bias()

    def real_codes(self) -> Array:
        return self.codes[self.is_place]

    def totals(self) -> tuple[tuple[str, ...], Array, Array, Array]:
        """The sources of a place that is no word are its attributes."""
        if self.token_ids is not None:
            return super().totals()
        own = self.contributions().sum(axis=self._axes)
        rest = self.evidence().sum(axis=self._axes) - own.sum(axis=1)
        sums = np.concatenate([own, rest[:, None]], axis=1)
        rows, sources = np.indices(sums.shape[:2]).reshape(2, -1)
        return (*self.names.attributes, "(places' bias)"), rows, sources, sums[rows, sources]

    def columns(self) -> tuple[tuple[str, ...], Array]:
        if self.token_ids is not None:
            return super().columns()
        names, _, values, _ = self.regressors(MAX_COLUMNS)
        return names, values

    def design(self) -> Array:
        return self.regressors(MAX_COLUMNS).values

    def regressors(self, count: int) -> Regressors:
        """Regressors of a row's pooled values, with its mean weights over its places."""
        factor = self.factor()
        shares = factor / factor.sum(axis=self._axes, keepdims=True).clip(1e-30)
        weights = np.tensordot((self.codes * shares).sum(axis=self._axes), self.atoms[:, :count], 1)
        values = (self.attributes[..., :count] * factor).sum(axis=self._axes)
        return Regressors(
            self.names.attributes[:count], np.arange(values.shape[1]), values, weights
        )

    def with_mean_codes(self) -> Self:
        mean, bias = self.real_codes().mean(axis=0), self.place_bias
        if bias is not None:
            bias = np.broadcast_to(bias[self.is_place].mean(axis=0), bias.shape)
        return self.replace(codes=np.broadcast_to(mean, self.codes.shape), place_bias=bias)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WordParts(PooledParts):
    """Pooled words: `attributes` are (rows, steps) ids, and `atoms` holds only `known_ids`."""

    known_ids: Array
    vocabulary_size: int

    noun = "word"

    @property
    def token_ids(self) -> Array:
        return self.attributes

    def atom_names(self) -> tuple[str, ...]:
        return tuple(self.names.attributes[word] for word in self.known_ids)

    def to_frame(self, **weights: Array) -> pd.DataFrame:
        return super().to_frame(weight=self.place_scores())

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
        return weights * self.is_place[..., None]

    def contributions(self) -> Array:
        return self.weights() * self.factor()

    def place_scores(self) -> Array:
        return self._with_place_bias(self.weights())

    def word_weights(self, at: tuple[int, ...]) -> Array:
        return self.place_scores()[at]

    def regressors(self, count: int) -> Regressors:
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
        return Regressors(tuple(names[w] for w in chosen), np.arange(len(chosen)), values, weights)


class AveragedParts(PooledParts):
    """An explanation in which the places' predictions are averaged, and not their scores."""

    predicts_from_scores = False

    def predict(self) -> Array:
        return (self.family.predict(self.place_scores().astype(float)) * self.factor()).sum(axis=1)


def pool_steps(parts: LinearParts, power: float, averages_predictions: bool) -> PooledParts:
    """A dense layer's explanation of each step, as that of their pooled output."""
    assert parts.mask is not None
    codes = np.broadcast_to(parts.aligned_codes(), (*parts.mask.shape, len(parts.atoms)))
    extra = [one for one in (parts.full_offset, parts.row_bias) if one is not None]
    return parts.as_kind(
        AveragedParts if averages_predictions else PooledParts,
        codes=codes,
        power=power,
        is_place=parts.mask,
        place_bias=np.broadcast_to(sum(extra), parts.bias().shape) if extra else None,
        mean_codes=None,
        row_bias=np.zeros((len(parts), parts.num_outputs)),
        mask=None,
        offset=None,
    )
