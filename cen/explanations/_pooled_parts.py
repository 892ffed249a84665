"""The explanation of a sum over places: words, time steps or an image's patches."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cen._linear.traits import FREE
from cen._places.geometry import WHOLE, Frame
from cen._types import Array
from cen.explanations._linear_parts import LinearParts, Regressors, numbered
from cen.explanations._parts import Terms

_MAX_COLUMNS = 300


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PooledParts(LinearParts):
    """Attributes and codes have one or two axes of places. A row makes one prediction."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*LinearParts.ROW_FIELDS, "is_place", "place_bias")
    stored_key, stored_format, per_interval = "is_place", 2, False

    power: float  # of the number of places, which divides their sum
    row_bias: Array
    is_place: Array  # (rows, places), False on padding
    place_bias: Array | None = None  # (rows, places, outputs), beyond that of the atoms
    frame: Frame = WHOLE  # where a grid of places lies in the image

    @property
    def place_shape(self) -> tuple[int, ...]:
        return self.is_place.shape[1:]

    @property
    def noun(self) -> str:
        return "step" if self.is_place.ndim == 2 else "patch"

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(1, self.is_place.ndim))

    def factor(self) -> Array:
        """(rows, places, 1): what pooling multiplies a place's score by. Zero on padding."""
        counts = self.is_place.sum(axis=self._axes, keepdims=True)
        return (self.is_place / counts.clip(1) ** self.power).astype(self.codes.dtype)[..., None]

    def contributions(self) -> Array:
        return super().contributions() * self.factor()[..., None]

    def place_scores(self) -> Array:
        """(rows, places, outputs), before pooling."""
        scores = self._in_chunks(LinearParts._linear_scores, self.atom_bias.size)
        return self._with_place_bias(scores + self.codes @ self.atom_bias)

    def _with_place_bias(self, scores: Array) -> Array:
        return scores if self.place_bias is None else scores + self.place_bias

    def evidence(self) -> Array:
        return self.place_scores() * self.factor()

    def summands(self) -> Array:
        """The evidence as (rows, places, outputs), with an image's patches counted row by row."""
        return self.evidence().reshape(len(self), math.prod(self.place_shape), self.num_outputs)

    def place_names(self) -> tuple[Array, tuple[str, ...]]:
        """For each entry of `summands`, a position in a list of names; and that list."""
        names = tuple(
            f"{self.noun} {at[0] if len(at) == 1 else at}" for at in np.ndindex(self.place_shape)
        )
        return np.broadcast_to(np.arange(len(names)), (len(self), len(names))), names

    def bias(self) -> Array:
        return self.row_bias if self.offset is None else self.row_bias + self.offset

    def scores(self) -> Array:
        totals = self._in_chunks(lambda chunk: chunk.summands().sum(axis=1), self.atom_bias.size)
        return totals + self.bias()

    def real_codes(self) -> Array:
        return self.codes[self.is_place]

    def extras(self) -> dict[str, Callable[[], Any]]:
        own = {
            "evidence": self.evidence,
            "mask": lambda: self.is_place,
            "frame": lambda: self.frame,
        }
        return super().extras() | own

    def to_stored(self) -> dict[str, Any]:
        fields = super().to_stored()
        return {name: one for name, one in fields.items() if name != "frame" or one != WHOLE}

    def by_attribute(self) -> Self:
        raise ValueError(
            "ContextualPooling has weights for each place, and not for each row. Read `evidence` "
            "or `to_frame()`, or use `highlight`, `plot_neighbourhoods` or `plot_overlay`."
        )

    def name_summands(self, predictions: Array, positions: Array) -> dict[str, Any]:
        sources, names = self.place_names()
        named = pd.Categorical.from_codes(sources[predictions, positions], names)
        return {"attribute": named.remove_unused_categories(), "place": positions}

    def to_frame(self, **weights: Array) -> pd.DataFrame:
        evidence, shape = self.evidence(), self.place_shape
        kept = np.broadcast_to(self.is_place[..., None], evidence.shape)
        axes = dict(zip(["step"] if len(shape) == 1 else "yx", map(range, shape), strict=True))
        table = self.labels.long_table(
            kept,
            axes | {"output": self.names.outputs},
            **weights,
            contribution=evidence,
            bias=np.expand_dims(self.bias(), self._axes),
            score=np.expand_dims(self.scores(), self._axes),
        )
        rows, places, _ = np.nonzero(kept.reshape(len(self), math.prod(shape), self.num_outputs))
        table.insert(0, "attribute", self.name_summands(rows, places)["attribute"])
        return table

    def importance(self) -> tuple[Sequence[str], Array]:
        """Of the sources that occur."""
        total, occurs = np.zeros(()), np.zeros((), bool)
        for chunk in self.chunks():
            names, _, sources, sums = chunk.totals()
            total = total + np.zeros((len(names), self.num_outputs))
            np.add.at(total, sources, np.abs(self.family.centre(sums)))
            occurs = occurs | np.isin(range(len(names)), sources)
        return [names[i] for i in np.flatnonzero(occurs)], total[occurs]

    def terms(self, at: tuple[int, ...]) -> Terms:
        return Terms(self.noun, self.place_names()[1], None, None, self.summands()[at])

    def totals(self) -> tuple[tuple[str, ...], Array, Array, Array]:
        """The evidence, summed by row and source: the sources' names, then for each sum its row,
        its source and its (outputs,) values."""
        own = self.contributions().sum(axis=self._axes)
        rest = self.evidence().sum(axis=self._axes) - own.sum(axis=1)
        sums = np.concatenate([own, rest[:, None]], axis=1)
        rows, sources = np.indices(sums.shape[:2]).reshape(2, -1)
        return (*self.names.attributes, "(places' bias)"), rows, sources, sums[rows, sources]

    def columns(self) -> tuple[tuple[str, ...], Array]:
        names, _, values, _ = self.regressors(_MAX_COLUMNS)
        return names, values

    def design(self) -> Array:
        return self.regressors(_MAX_COLUMNS).values

    def regressors(self, count: int) -> Regressors:
        """A row's values are pooled, and its weights are the means over its places."""
        factor = self.factor()
        shares = factor / factor.sum(axis=self._axes, keepdims=True).clip(1e-30)
        weights = np.tensordot((self.codes * shares).sum(axis=self._axes), self.atoms[:, :count], 1)
        values = (self.attributes[..., :count] * factor).sum(axis=self._axes)
        return Regressors(
            self.names.attributes[:count], np.arange(values.shape[1]), values, weights
        )

    def as_presence(self) -> tuple[LinearParts, Array]:
        """An attribute is 1 where the row has that word or place, and its weight is the evidence.

        Also returns each place's attribute, in the shape of `is_place`.
        """
        sources, names = self.place_names()
        present = self.is_place.reshape(sources.shape)
        used = np.unique(sources[present])
        columns = np.searchsorted(used, sources).clip(max=len(used) - 1)
        at, values = (np.nonzero(present)[0], columns[present]), np.zeros((len(self), len(used)))
        weights = np.zeros((*values.shape, self.num_outputs))
        values[at] = 1
        np.add.at(weights, at, self.summands()[present])
        linear = LinearParts(
            family=self.family,
            traits=FREE,
            attributes=values,
            codes=np.eye(len(self)),
            atoms=weights,
            atom_bias=self.bias(),
            names=self.names._replace(attributes=tuple(names[i] for i in used)),
            labels=self.labels,
        )
        return linear, columns.reshape(self.is_place.shape)

    def with_mean_codes(self) -> Self:
        mean, bias = self.real_codes().mean(axis=0), self.place_bias
        if bias is not None:
            bias = np.broadcast_to(bias[self.is_place].mean(axis=0), bias.shape)
        return self.replace(codes=np.broadcast_to(mean, self.codes.shape), place_bias=bias)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WordParts(PooledParts):
    """`attributes` are (rows, steps) ids. `atoms` holds only the words in `known_ids`."""

    known_ids: Array
    vocabulary_size: int

    stored_key, noun = "known_ids", "word"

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

    def place_names(self) -> tuple[Array, tuple[str, ...]]:
        return self.attributes, self.names.attributes

    def terms(self, at: tuple[int, ...]) -> Terms:
        words = [self.names.attributes[word] for word in self.attributes[at]]
        positions = np.arange(len(words))
        return Terms(self.noun, words, positions, self.place_scores()[at], self.evidence()[at])

    def totals(self) -> tuple[tuple[str, ...], Array, Array, Array]:
        keys = np.nonzero(self.is_place)[0] * self.vocabulary_size + self.attributes[self.is_place]
        keys, owner = np.unique(keys, return_inverse=True)
        sums = np.zeros((len(keys), self.num_outputs))
        np.add.at(sums, owner, self.evidence()[self.is_place])
        return self.names.attributes, *np.divmod(keys, self.vocabulary_size), sums

    def columns(self) -> tuple[tuple[str, ...], Array]:
        names, values = super().columns()
        return names, (values > 0).astype(float)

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
    """The places' predictions are averaged, and not their scores."""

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
