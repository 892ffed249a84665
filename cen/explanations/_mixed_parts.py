"""An estimator's explanation of a table that has texts, photos or series among its columns."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from cen import _checks
from cen._additive.intervals import Estimate
from cen._types import Array
from cen.explanations._additive_parts import AdditiveParts
from cen.explanations._evidence_parts import EvidenceParts
from cen.explanations._linear_parts import Regressors
from cen.explanations._parts import Parts
from cen.explanations._table_parts import TableParts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class MixedParts(AdditiveParts):
    """The inputs are the last columns. Each has one attribute, 1, whose weight is its own part."""

    input_sources: tuple[str, ...]  # of the codes after the additive model's

    def bias_lines(self) -> dict[str, Array]:
        lines = super().bias_lines()
        rest = lines.pop(self.bias_name)
        for name, one in self.inputs.items():
            line = np.outer([cell is None for cell in one.cells], one.missing)
            if line.any():
                lines[f"{name} is missing"], rest = line, rest - line
        return lines | {self.bias_name: rest}

    def describe_origin(self) -> str:
        return f"average attributes and an empty {' and '.join(self.inputs)}"

    def remarks(self) -> list[str]:
        names = _checks.listing(self.inputs)
        return [
            *super().remarks(),
            f"See `.within(...)` for the parts of {names}, which add up to its line.",
        ]

    @property
    def _count(self) -> int:
        """How many of the named attributes are plain columns."""
        return len(self.names.attributes) - len(self.inputs)

    def columns_alone(self) -> TableParts:
        """The plain columns, with the inputs' own parts as an offset."""
        width, count = len(self.column_of) - len(self.inputs), self._count
        own = self.contributions()[:, count:].sum(axis=1)
        return self.as_kind(
            TableParts,
            attributes=self.attributes[:, :width],
            atoms=self.atoms[:, :width],
            row_bias=self.row_bias + own,
            names=self.names._replace(attributes=self.names.attributes[:count]),
            raw_values=self.raw_values[:, :count],
            column_of=self.column_of[:width],
            is_numeric=self.is_numeric[:count],
            encoded_names=self.encoded_names[:width],
        )

    def columns(self) -> tuple[tuple[str, ...], Array]:
        names, values = super().columns()
        return names[: self._count], values[:, : self._count]

    def regressors(self, count: int) -> Regressors:
        return self.columns_alone().regressors(count)

    def _each(self, read: Callable[[Estimate], Array], is_contribution: bool, view: Any) -> Array:
        """Intervals exist only if every input was dropped, and then its line is exactly zero."""
        if not self._count:
            raise ValueError("This model has no plain column, so no weight has an interval.")
        found = super()._each(read, is_contribution, view)
        return np.pad(found, [(0, 0), (0, len(self.inputs)), *[(0, 0)] * (found.ndim - 2)])

    def margins(self, level: float, is_contribution: bool, view: Any = None) -> Array | None:
        return super().margins(level, is_contribution, view) if self._count else None

    def weights_std(self) -> Array | None:
        return super().weights_std() if self._count and not self.input_sources else None

    def weight_sources(self, position: int) -> dict[str, Array]:
        found = {}
        if position < self._count:
            own = slice(self.own_codes)
            arrays = {"atoms": self.atoms[own], "atom_bias": self.atom_bias[own]}
            found = self.as_kind(AdditiveParts, codes=self.codes[:, own], **arrays).weight_sources(
                position
            )
        if (network := self._network()) is not None:
            for name, one in (
                network.replace(sources=self.input_sources).weight_sources(position).items()
            ):
                if one.any():
                    found[name] = found.get(name, 0) + one
        return found


def within(parts: Parts, name: str, weight_of: str | None, is_whole: bool = False) -> EvidenceParts:
    """One input's places. Their bias is all else in the score.

    With `is_whole`, the evidence holds the own part and every change together.
    """
    inputs = parts.inputs
    if not inputs:
        raise ValueError(
            "`within` needs the explanation of an estimator that has `inputs`, and not its `risk`."
        )
    one = inputs[_checks.choice("column", name, inputs)]
    shares, note = np.eye(1 + len(one.changed))[0], f"What {name!r} adds by itself"
    if is_whole:
        shares, note = shares * 0 + 1, f"All that {name!r} adds"
    elif weight_of is not None:
        known = dict.fromkeys([*parts.names.attributes, *one.changed])
        _checks.choice("weight_of", weight_of, [column for column in known if column not in inputs])
        shares = np.array([0.0, *(column == weight_of for column in one.changed)])
        note = f"What {name!r} changes in the contribution of {weight_of!r}"
    evidence = one.padded(shares)
    rest = parts.scores() - evidence.sum(axis=tuple(range(1, evidence.ndim - 1)))
    fields = {"family": parts.family, "row_bias": rest, "labels": parts.labels, "note": note}
    fields |= {"is_percent": parts.is_percent, "rest_name": "everything else"}
    if one.texts is not None:
        found = EvidenceParts.of_texts(one.texts, evidence, noun=one.noun, **fields)
    else:
        found = EvidenceParts.of_places(
            evidence, one.noun, cells=one.cells, channels=one.channels, **fields
        )
    return found.replace(names=parts.names._replace(attributes=found.names.attributes))
