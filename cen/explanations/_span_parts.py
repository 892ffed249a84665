"""The explanation of a text by its own words or sentences."""

import dataclasses
from typing import Any

import numpy as np

from cen._linear.traits import FREE
from cen._places.texts import Texts
from cen._types import Array
from cen.explanations._parts import Names
from cen.explanations._pooled_parts import WordParts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class SpanParts(WordParts):
    """The evidence is all in `place_bias`, and the vocabulary is these texts' own."""

    stored_key, stored_format = "unit", 4

    unit: str
    place_bias: Array

    @classmethod
    def of(cls, texts: Texts, evidence: Array, **fields: Any) -> "SpanParts":
        """`evidence` is (rows, places, outputs), for each of the texts' words in turn."""
        numbers, ids = {"": 0}, np.zeros(evidence.shape[:2], "int32")
        for row, words in zip(ids, texts.words, strict=True):
            row[: len(words)] = [numbers.setdefault(word.name, len(numbers)) for word in words]
        return cls(
            traits=FREE,
            texts=texts,
            attributes=ids,
            is_place=ids > 0,
            place_bias=evidence,
            power=0.0,
            codes=np.ones((*ids.shape, 1), evidence.dtype),
            atoms=np.zeros((1, 0, evidence.shape[2]), evidence.dtype),
            atom_bias=np.zeros((1, evidence.shape[2]), evidence.dtype),
            known_ids=np.zeros(0, "int32"),
            vocabulary_size=len(numbers),
            names=Names(tuple(numbers)),
            **fields,
        )

    @property
    def noun(self) -> str:  # type: ignore[override]
        return self.unit

    def weights(self) -> Array:
        return self.place_bias * self.is_place[..., None]

    place_scores = weights
