"""Presents pooled rows as linear models over their words or places, which LIME switches off."""

from typing import cast

import numpy as np

from cen._explain.subject import Subject
from cen._linear.traits import FREE
from cen._types import Array
from cen.explanations._linear_parts import LinearParts
from cen.explanations._pooled_parts import PooledParts


class PlacesSubject(Subject):
    """An attribute is 1 where the row has that word or place, and its weight is the evidence."""

    def __init__(self, whole: Subject, positions: Array) -> None:
        rows = cast(PooledParts, whole.parts.take(positions))
        self.whole, self.positions, self.is_place = whole, positions, rows.is_place
        sources, names = rows.place_names()
        present = rows.is_place.reshape(sources.shape)
        if (present.sum(axis=1) < 2).any():
            raise ValueError(
                "LIME needs two or more words or places in each row. Choose other `rows`."
            )
        used = np.unique(sources[present])
        self.columns = np.searchsorted(used, sources).clip(max=len(used) - 1)
        at = np.nonzero(present)[0], self.columns[present]
        values = np.zeros((len(rows), len(used)))
        weights = np.zeros((*values.shape, rows.num_outputs))
        values[at] = 1
        np.add.at(weights, at, rows.summands()[present])
        self._parts = LinearParts(
            traits=FREE,
            codes=np.eye(len(rows)),
            atoms=weights,
            atom_bias=rows.bias(),
            family=rows.family,
            attributes=values,
            names=rows.names._replace(attributes=tuple(names[i] for i in used)),
            labels=rows.labels,
        )

    @property
    def parts(self) -> LinearParts:
        return self._parts

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        kept = (samples[:, self.columns[row]] != 0).reshape(-1, *self.is_place.shape[1:])
        return self.whole.vary(self.positions[row], step, kept & self.is_place[row], noise, seed)
