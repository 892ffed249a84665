"""Explanations whose score is a sum over places: words, time steps or an image's patches."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cen._types import Array
from cen.explanations._parts import Names, Parts, Terms
from cen.inputs._geometry import WHOLE, Frame
from cen.inputs._series_reader import window_names
from cen.inputs._texts import Texts

MAX_COLUMNS = 300


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PlaceParts(Parts):
    """What follows from each place's `evidence`, however that was made."""

    noun: ClassVar[str]

    row_bias: Array
    is_place: Array  # (rows, places), False on padding
    frame: Frame = WHOLE  # where a grid of places lies in the image

    @property
    def place_shape(self) -> tuple[int, ...]:
        return self.is_place.shape[1:]

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(1, self.is_place.ndim))

    @property
    def axis_labels(self) -> dict[str, Sequence[Any]]:
        """The places' axes, for a long table."""
        shape = self.place_shape
        return dict(zip(["step"] if len(shape) == 1 else "yx", map(range, shape), strict=True))

    def evidence(self) -> Array:
        """(rows, places, outputs): all that each place adds to the score."""
        raise NotImplementedError

    def place_scores(self) -> Array:
        """The evidence before any pooling divides it."""
        return self.evidence()

    def summands(self) -> Array:
        """The evidence as (rows, places, outputs), with an image's patches counted row by row."""
        return self.evidence().reshape(len(self), math.prod(self.place_shape), self.num_outputs)

    def place_names(self) -> tuple[Array, tuple[str, ...]]:
        """The position in a list of names of each entry of `summands`, and that list."""
        if self.token_ids is not None:
            return self.token_ids, self.names.attributes
        names = tuple(
            f"{self.noun} {at[0] if len(at) == 1 else at}" for at in np.ndindex(self.place_shape)
        )
        return np.broadcast_to(np.arange(len(names)), (len(self), len(names))), names

    def bias(self) -> Array:
        return self.row_bias if self.offset is None else self.row_bias + self.offset

    def scores(self) -> Array:
        return self.summands().sum(axis=1) + self.bias()

    def extras(self) -> dict[str, Callable[[], Any]]:
        own = {
            "evidence": self.evidence,
            "mask": lambda: self.is_place,
            "frame": lambda: self.frame,
        }
        return super().extras() | own

    def by_attribute(self) -> Self:
        raise ValueError(
            "This explanation has weights for each place, and not for each row. Read `evidence` "
            "or `to_frame()`, or use `highlight`, `plot_neighbourhoods` or `plot_overlay`."
        )

    def name_summands(self, predictions: Array, positions: Array) -> dict[str, Any]:
        sources, names = self.place_names()
        named = pd.Categorical.from_codes(sources[predictions, positions], names)
        return {"attribute": named.remove_unused_categories(), "place": positions}

    def to_frame(self, **weights: Array) -> pd.DataFrame:
        evidence, shape = self.evidence(), self.place_shape
        kept = np.broadcast_to(self.is_place[..., None], evidence.shape)
        table = self.labels.long_table(
            kept,
            self.axis_labels | {"output": self.names.outputs},
            **weights,
            contribution=evidence,
            bias=np.expand_dims(self.bias(), self._axes),
            score=np.expand_dims(self.scores(), self._axes),
        )
        rows, places, _ = np.nonzero(kept.reshape(len(self), math.prod(shape), self.num_outputs))
        table.insert(0, "attribute", self.name_summands(rows, places)["attribute"])
        return table

    def importance(self) -> tuple[Sequence[str], Array]:
        """The names and the importance of the sources that occur."""
        total, occurs = np.zeros(()), np.zeros((), bool)
        for chunk in self.chunks():
            names, _, sources, sums = chunk.totals()
            total = total + np.zeros((len(names), self.num_outputs))
            np.add.at(total, sources, np.abs(self.family.centre(sums)))
            occurs = occurs | np.isin(range(len(names)), sources)
        return [names[i] for i in np.flatnonzero(occurs)], total[occurs]

    def terms(self, at: tuple[int, ...]) -> Terms:
        if self.token_ids is None:
            return Terms(self.noun, self.place_names()[1], None, None, self.summands()[at])
        words = [self.names.attributes[word] for word in self.token_ids[at]]
        return Terms(
            self.noun, words, np.arange(len(words)), self.word_weights(at), self.evidence()[at]
        )

    def word_weights(self, at: tuple[int, ...]) -> Array | None:
        """(words, outputs): one row's evidence before any pooling divides it."""
        return None

    def totals(self) -> tuple[tuple[str, ...], Array, Array, Array]:
        """The evidence, summed by row and source: the sources' names, then for each sum its row,
        its source and its (outputs,) values. A source is a word, or else a place."""
        sources, names = self.place_names()
        is_place = self.is_place.reshape(sources.shape)
        keys = np.nonzero(is_place)[0] * len(names) + sources[is_place]
        keys, owner = np.unique(keys, return_inverse=True)
        sums = np.zeros((len(keys), self.num_outputs))
        np.add.at(sums, owner, self.summands()[is_place])
        return names, *np.divmod(keys, len(names)), sums

    def columns(self) -> tuple[tuple[str, ...], Array]:
        """The sources with the most evidence, and which rows have each."""
        names, rows, sources, sums = self.totals()
        sizes = np.bincount(sources, np.abs(self.family.centre(sums)).sum(axis=1))
        chosen = np.argsort(-sizes, kind="stable")[: min(MAX_COLUMNS, np.count_nonzero(sizes))]
        values = [np.isin(range(len(self)), rows[sources == one]) for one in chosen]
        return tuple(names[one] for one in chosen), np.reshape(values, (-1, len(self))).T * 1.0


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class EvidenceParts(PlaceParts):
    """The explanation of a text by its own words or sentences, or of a photo by its patches.

    A text's `attributes` number its words, among `names`. A patch's one attribute is 1.
    """

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (
        *Parts.ROW_FIELDS,
        "is_place",
        "place_evidence",
        "cells",
    )

    noun: str  # type: ignore[misc]
    place_evidence: Array
    cells: Array | None = None  # a table's photos or series, for the plots
    channels: tuple[str, ...] = ()  # of a series, whose places are windows by channels
    rest_name: str = "bias"
    crop: tuple[float, float, bool] | None = None  # a `Crop`, if the model saw only part of a photo

    def bias_lines(self) -> dict[str, Array]:
        return {self.rest_name: self.bias()}

    def place_names(self) -> tuple[Array, tuple[str, ...]]:
        sources, names = super().place_names()
        if self.channels:
            names = tuple(window_names(self.place_shape[0], self.channels))
        return sources, names

    @property
    def axis_labels(self) -> dict[str, Sequence[Any]]:
        if not self.channels:
            return super().axis_labels
        return {"window": range(self.place_shape[0]), "channel": self.channels}

    @classmethod
    def of_texts(cls, texts: Texts, evidence: Array, **fields: Any) -> Self:
        """Makes the parts from (rows, places, outputs) evidence, for the texts' words in turn."""
        numbers, ids = {"": 0}, np.zeros(evidence.shape[:2], "int32")
        for row, words in zip(ids, texts.words, strict=True):
            row[: len(words)] = [numbers.setdefault(word.name, len(numbers)) for word in words]
        fields |= {"texts": texts, "names": Names(tuple(numbers))}
        return cls(attributes=ids, is_place=ids > 0, place_evidence=evidence, **fields)

    @classmethod
    def of_places(cls, evidence: Array, noun: str, **fields: Any) -> Self:
        """Makes parts from evidence: (rows, height, width, outputs) or (rows, steps, outputs)."""
        ones = np.ones_like(evidence[..., :1])
        fields |= {"noun": noun, "names": Names((noun,))}
        return cls(attributes=ones, is_place=ones[..., 0] > 0, place_evidence=evidence, **fields)

    def named(self, output_names: Sequence[str] | None) -> Self:
        outputs = self.family.wording.name_outputs(self.row_bias.shape[1], output_names)
        return self.replace(names=Names(self.names.attributes, *outputs))

    @property
    def token_ids(self) -> Array | None:
        return None if self.texts is None else self.attributes

    def evidence(self) -> Array:
        return self.place_evidence * self.is_place[..., None]

    def contributions(self) -> Array:
        """A patch keeps an axis for its one attribute."""
        return self.evidence() if self.texts is not None else self.evidence()[..., None, :]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class FactoredParts(EvidenceParts):
    """Evidence that is kept as a few codes for each place, however many outputs there are.

    `place_evidence` holds the codes: of the `basis`, and last of the row's own `gap`.
    """

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*EvidenceParts.ROW_FIELDS, "gap")

    basis: Array  # (codes - 1, outputs)
    gap: Array  # (rows, outputs): the scores, less the bias

    @classmethod
    def of(cls, codes: EvidenceParts, basis: Array, gap: Array) -> Self:
        fields = {one.name: getattr(codes, one.name) for one in dataclasses.fields(codes)}
        return cls(**fields, basis=basis, gap=gap)

    def scores(self) -> Array:
        return self.gap + self.bias()

    def evidence(self) -> Array:
        self.require_room(2)
        codes = super().evidence()
        return codes[..., :-1] @ self.basis + codes[..., -1:] * np.expand_dims(self.gap, self._axes)
