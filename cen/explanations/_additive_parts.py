"""An estimator's explanation that knows the curves behind its weights, and how sure they are."""

import dataclasses
from typing import ClassVar

import numpy as np

from cen._additive import sharing
from cen._additive.model import Additive
from cen._linear.traits import NETWORK, SHARED
from cen._types import Array
from cen.explanations._parts import Parts
from cen.explanations._table_parts import TableParts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class AdditiveParts(TableParts):
    """The additive model's codes come first. Any others are a network's."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*TableParts.ROW_FIELDS, "column_values")

    model: Additive
    column_values: Array  # (rows, the encoded values of all columns)
    own_codes: int

    def detached(self) -> Parts:
        fields = (field.name for field in dataclasses.fields(TableParts))
        return TableParts(**{name: getattr(self, name) for name in fields})

    def _network(self) -> Parts | None:
        rest = slice(self.own_codes, None)
        if not self.atoms[rest].size:
            return None
        arrays = {"atoms": self.atoms[rest], "atom_bias": self.atom_bias[rest]}
        return self.detached().replace(codes=self.codes[:, rest], **arrays)

    def curved_names(self) -> list[str]:
        return [column.name for column in self.model.curved()]

    def _viewed(self) -> Additive:
        return self.model.transformed(self.family.view(np.eye(len(self.model.start))))

    def _errors(self) -> Array:
        self.require_room(2)
        return self._in_chunks(AdditiveParts._chunk_errors, len(self.model.coefficients))  # type: ignore[arg-type]

    def _chunk_errors(self) -> Array:
        model, rows = self._viewed(), sharing.Rows(self.model, self.column_values.T)
        errors = np.zeros((len(self), len(model.attributes), self.num_outputs))
        for position, column in enumerate(model.attributes):
            if features := {n: rows.features(n, i) for n, i in sharing.shares_of(model, column)}:
                errors[:, position] = model.estimate(features)[1]
        return errors

    def weights_std(self) -> Array:
        network = self._network()
        spread = None if network is None else network.weights_std()
        return self._errors() if spread is None else np.hypot(self._errors(), spread)

    def margins(self, level: float) -> Array | None:
        return self.model.reach(level) * self._errors() if self._network() is None else None

    def weight_sources(self, position: int) -> dict[str, Array]:
        model, found = self._viewed(), {SHARED: np.zeros((len(self), self.num_outputs))}
        for number, place in sharing.shares_of(model, model.attributes[position]):
            term, own = model.terms[number], model.pieces[number]
            if own.any():
                loads = (model.directions[:, term.directions] @ own.reshape(len(own), -1)).T
                pieces = [
                    sharing.Rows(model, values.T).features(number, place).T @ loads
                    for values in np.array_split(self.column_values, 1 + len(self) // 4096)
                ]
                name = sharing.source_name(term, place)
                found[name] = found.get(name, 0) + np.concatenate(pieces)
        if (network := self._network()) is not None:
            found[NETWORK] = found.get(NETWORK, 0) + network.weight_sources(position)[NETWORK]
        return found
