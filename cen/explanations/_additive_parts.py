"""An estimator's explanation that knows the curves behind its weights, and how sure they are."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from cen import _checks
from cen._additive import sharing, stored
from cen._additive.intervals import Estimate
from cen._additive.model import Additive
from cen._linear.traits import NETWORK, SHARED
from cen._types import Array
from cen.explanations._linear_parts import LinearParts
from cen.explanations._table_parts import TableParts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class AdditiveParts(TableParts):
    """An additive model's explanation. Its codes come first, and any others are a network's."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*TableParts.ROW_FIELDS, "column_values")

    model: Additive
    column_values: Array  # (rows, the encoded values of all columns)
    own_codes: int

    def detached(self) -> LinearParts:
        return self.as_kind(TableParts)

    def _network(self) -> LinearParts | None:
        rest = slice(self.own_codes, None)
        if not self.atoms[rest].size:
            return None
        arrays = {"atoms": self.atoms[rest], "atom_bias": self.atom_bias[rest]}
        return self.detached().replace(codes=self.codes[:, rest], **arrays)

    def remarks(self) -> list[str]:
        if not (curved := [column.name for column in self.model.curved()]):
            return super().remarks()
        return [
            *super().remarks(),
            f"The effect is curved for {_checks.listing(curved, 8)}. There a weight is the mean "
            "slope from the average to this row's value, and one more unit may do the opposite: "
            "see `plot_effect`.",
        ]

    def to_stored(self) -> dict[str, Any]:
        return super().to_stored() | {"model": stored.dump(self.model)}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        return super().from_stored(fields | {"model": stored.load(fields["model"])})

    def _viewed(self) -> Additive:
        return self.model.transformed(self.family.view(np.eye(len(self.model.start))))

    def _each(self, read: Callable[[Estimate], Array], is_contribution: bool, view: Any) -> Array:
        """(rows, attributes, outputs, ...): what `read` gives, for the scores times `view`."""
        self.require_room(4)
        model = self._viewed() if view is None else self._viewed().transformed(view)

        def of_chunk(parts: AdditiveParts) -> Array:
            rows, found = sharing.Rows(self.model, parts.column_values.T), []
            for column in model.attributes:
                features = {0: np.zeros((1, len(parts)))}  # so that a constant column has some
                for number, place in sharing.shares_of(model, column):
                    features[number] = rows.features(number, place, is_contribution)
                each = (model.contrasts(features, output) for output in range(len(model.start)))
                found.append([read(model.estimate(*one)).T for one in each])
            return np.moveaxis(np.array(found), 2, 0)

        return self._in_chunks(of_chunk, len(self.model.coefficients))

    def weights_std(self) -> Array | None:
        if self.model.edited:
            return None
        network = self._network()
        spread = None if network is None else network.weights_std()
        errors = self._each(lambda one: one.error, False, None)
        return errors if spread is None else np.hypot(errors, spread)

    def margins(self, level: float, is_contribution: bool, view: Any = None) -> Array | None:
        if self._network() is not None or self.model.edited:
            return None
        return self._each(lambda one: one.margins(level), is_contribution, view)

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
