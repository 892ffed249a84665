"""Presents pooled rows as linear models over their words or places, which LIME switches off."""

import numpy as np

from cen._explain.subject import Subject
from cen._linear.traits import FREE
from cen._types import Array
from cen.explanations._parts import Parts
from cen.explanations._pooled_parts import PooledParts


class PlacesSubject(Subject):
    """An attribute is 1 where the row has that word or place, and its weight is the evidence."""

    def __init__(self, whole: Subject, pooled: PooledParts, positions: Array) -> None:
        self.whole, self.positions, rows = whole, positions, pooled.take(positions)
        self.seconds = whole.seconds * len(positions) / len(pooled)
        (sources, names), self.is_place = rows.place_names(), rows.is_place
        present = rows.is_place.reshape(sources.shape)
        if (present.sum(axis=1) < 2).any():
            raise ValueError(
                "LIME needs two or more words or places in each row. Choose other `rows`."
            )
        used = np.unique(sources[present])
        self.columns = np.searchsorted(used, sources).clip(max=len(used) - 1)
        at = np.nonzero(present)[0], self.columns[present]
        values, weights = (
            np.zeros((len(rows), len(used))),
            np.zeros((len(rows), len(used), rows.num_outputs)),
        )
        values[at] = 1
        np.add.at(weights, at, rows.by_place()[present])
        self._parts = Parts(
            family=rows.family,
            traits=FREE,
            atoms=weights,
            atom_bias=rows.bias(),
            attributes=values,
            codes=np.eye(len(rows)),
            names=rows.names._replace(attributes=tuple(names[i] for i in used)),
            labels=rows.labels,
        )

    @property
    def parts(self) -> Parts:
        return self._parts

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        kept = (samples[:, self.columns[row]] != 0).reshape(-1, *self.is_place.shape[1:])
        return self.whole.vary_places(self.positions[row], kept & self.is_place[row])
