"""An estimator's model: an additive one, an ensemble of networks, or their sum."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np

from cen._additive.model import CHUNK, Additive
from cen._additive.sharing import Layout
from cen._linear.traits import FREE
from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._fitting.ensemble import Ensemble, set_atoms
from cen.layers._additive_codes import AdditiveCodes


@dataclasses.dataclass(frozen=True)
class Fitted:
    additive: Additive | None
    ensemble: Ensemble | None

    @functools.cached_property
    def _layout(self) -> Layout:
        assert self.additive is not None
        return Layout(self.additive)

    @property
    def outputs(self) -> int:
        return (
            len(self._layout.model.start)
            if self.ensemble is None
            else self.ensemble.atoms.shape[-1]
        )

    def transformed(self, matrix: Array) -> "Fitted":
        """With the scores `scores @ matrix`."""
        additive, ensemble = self.additive, self.ensemble
        return Fitted(
            None if additive is None else additive.transformed(matrix),
            None if ensemble is None else ensemble.transformed(matrix),
        )

    @property
    def intercepts(self) -> Array:
        """(outputs,): the biases, up to whatever the outputs' codes add."""
        own = 0 if self.additive is None else self._layout.atoms[-1, -1]
        return np.asarray(own + (0 if self.ensemble is None else self.ensemble.atoms[0, -1, -1]))

    def scores(self, encoded: Encoded) -> Array:
        total = encoded.offset
        if self.additive is not None:
            total = total + self.additive.scores(encoded.everything)
        if self.ensemble is not None:
            total = total + self.ensemble.scores(encoded.context, encoded.attributes)
        return np.asarray(total)

    def fields(self, encoded: Encoded) -> dict[str, Any]:
        """Of the explanation's `Parts`."""
        codes, atoms = [], []
        fields: dict[str, Any] = {}
        if (ensemble := self.ensemble) is not None:
            codes.append(ensemble.codes(encoded.context))
            atoms.append(ensemble.atoms.reshape(-1, *ensemble.atoms.shape[2:]))
            row_bias = -encoded.attributes @ ensemble.slopes.mean(axis=0)
            fields = {"traits": ensemble.traits, "members": len(ensemble), "row_bias": row_bias}
        if self.additive is not None:
            values = encoded.everything
            pieces = np.array_split(values, 1 + len(values) // CHUNK)
            codes.insert(0, np.concatenate([self._layout.codes(piece) for piece in pieces]))
            atoms.insert(0, self._layout.atoms)
            fields |= {"traits": FREE, "model": self.additive, "column_values": values}
            fields["own_codes"] = len(atoms[0])
        if encoded.columns.exposure is not None:
            fields["offset"] = encoded.offset
        joined = np.concatenate(atoms)
        return fields | {
            "codes": np.hstack(codes),
            "atoms": joined[:, :-1],
            "atom_bias": joined[:, -1],
        }

    def keras_context(self, encoded: Encoded) -> Array:
        pieces = []
        if self.ensemble is not None:
            pieces += [encoded.context, encoded.attributes[:, self.ensemble.has_slope]]
        return np.hstack(pieces + ([] if self.additive is None else [encoded.everything]))

    def to_keras(self, head: Any, widths: tuple[int, int]) -> tuple[list[Any], Any]:
        """Builds `head` on the codes of both parts. Returns the inputs, and the codes.

        `widths` are the numbers of encoded values of the attributes and of all columns.
        """
        split = 0 if self.ensemble is None else self.ensemble.keras_width
        context = keras.Input((split + widths[1] * (self.additive is not None),), name="context")
        attributes = keras.Input((widths[0],), name="attributes")
        codes, atoms = [], []
        if self.additive is not None:
            codes.append(AdditiveCodes(self.additive, dtype="float32")(context[:, split:]))
            atoms.append(self._layout.atoms)
        if self.ensemble is None:
            atoms.append(0 * atoms[0][:1])  # for the 1 that the layer's encoder adds
        else:
            own_codes, own_atoms = self.ensemble.in_keras(context[:, :split])
            codes, atoms = [*codes, own_codes], [*atoms, own_atoms]
        joined = keras.ops.concatenate(codes, axis=1)
        head.build(attributes.shape, joined.shape)
        set_atoms(head, np.concatenate(atoms))
        return [context, attributes], joined
