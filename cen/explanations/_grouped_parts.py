"""An explanation in which groups of attributes share one line."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from cen import _checks
from cen._types import Array
from cen.explanations._parts import Parts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class GroupedParts(Parts):
    """Sums of contributions, which have no weights."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*Parts.ROW_FIELDS, "sums", "raw_values")
    title = "A grouped explanation"

    sums: Array  # (rows, lines, outputs)
    raw_values: Array
    origin: str

    def values(self) -> Array:
        return self.raw_values

    def contributions(self) -> Array:
        return self.sums

    def describe_origin(self) -> str:
        return self.origin


def grouped(parts: Parts, groups: Mapping[str, Sequence[str]]) -> GroupedParts:
    if parts.has_steps or not parts.is_exact:
        raise ValueError("Groups need one exact explanation for each row.")
    names = parts.names.attributes
    owners: dict[str, str] = {}
    for group, members in groups.items():
        for member in [members] if isinstance(members, str) else members:
            _checks.choice("groups", member, names)
            if owners.setdefault(member, str(group)) != str(group):
                raise ValueError(f"{member!r} is in two groups. Put it in one.")
    if taken := [group for group in owners.values() if group in names and group not in owners]:
        raise ValueError(f"The group {taken[0]!r} has the name of an attribute outside it.")
    each = [owners.get(name, name) for name in names]
    lines = list(dict.fromkeys(each))
    is_member = np.array(each, object)[:, None] == np.array(lines, object)
    values = parts.shown_values().astype(object)[:, is_member.argmax(axis=0)]
    values[:, is_member.sum(axis=0) > 1] = ""
    sums = [
        np.einsum("rdo,dl->rlo", one.contributions(), 1.0 * is_member) for one in parts.chunks()
    ]
    return GroupedParts(
        family=parts.family,
        attributes=np.ones(values.shape, "float32"),
        row_bias=parts.bias(),
        sums=np.concatenate(sums),
        raw_values=values,
        origin=parts.describe_origin(),
        inputs=parts.inputs,
        names=parts.names._replace(attributes=tuple(lines)),
        labels=parts.labels,
        is_percent=parts.is_percent,
        note=parts.note,
    )
