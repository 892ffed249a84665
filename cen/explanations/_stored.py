"""An Explanation's pickle format: a flat dict of built-in values and arrays.

Its keys and names never change, so the working classes are free to.
"""

import dataclasses
from typing import Any

from cen._additive import stored as additive
from cen._families import resolve
from cen._linear.traits import ATTENTION, FREE, MIXTURE
from cen.explanations._additive_parts import AdditiveParts
from cen.explanations._chain_parts import ChainParts
from cen.explanations._parts import Labels, Names, Parts
from cen.explanations._pooled_parts import PooledParts, WordParts
from cen.explanations._risk_parts import RiskParts
from cen.explanations._table_parts import TableParts

FORMAT = 3  # format 1 has no offset and no pooling, and format 2 lacks what `version` tests for
_MARKS = {
    "points": RiskParts,
    "model": AdditiveParts,
    "column_of": TableParts,
    "known_ids": WordParts,
    "is_place": PooledParts,
}
_ENCODINGS = {"free": FREE, "attention": ATTENTION, "mixture": MIXTURE}
_NAMES, _LABELS = ("attribute_names", "output_names", "negative_name"), ("labels", "label_names")
_OF_FAMILY = ("time_grid", "time_unit", "is_cumulative", "cause_names", "baseline", "power")
_OLD_LINKS = ("linear", "sigmoid", "softmax", "log_softmax", "survival", "chain", "other")


def dump(parts: Parts) -> dict[str, Any]:
    fields, family = dict(vars(parts)), parts.family
    del fields["traits"], fields["names"]
    if parts.offset is None:
        del fields["offset"]
    if isinstance(parts, AdditiveParts):
        fields["model"] = additive.dump(parts.model)
    return {
        **fields,
        "family": family.name if family.name in ("survival", "chain") else "dense",
        "link": family.name,
        "encoding": next(name for name, one in _ENCODINGS.items() if one == parts.traits),
        **{key: value for key, value in vars(family).items() if key in _OF_FAMILY},
        **dict(zip(_NAMES + _LABELS, parts.names + parts.labels, strict=True)),
    }


def version(fields: dict[str, Any]) -> int:
    """The oldest format that holds these fields, so that older releases open what they can."""
    if "model" in fields or fields["link"] not in _OLD_LINKS:
        return 3
    return 2 if fields.keys() & {"offset", "is_place"} else 1


def load(version: int, fields: dict[str, Any]) -> Parts:
    if version > FORMAT:
        raise ValueError(
            f"This Explanation was saved in format {version}, and this keras-cen reads formats up "
            f"to {FORMAT}. Upgrade keras-cen."
        )
    kind: type[Parts] = next((one for key, one in _MARKS.items() if key in fields), Parts)
    kind = ChainParts if fields["family"] == "chain" else kind
    family = resolve(fields["link"])
    fields = fields | {
        "family": dataclasses.replace(family, **_own_fields(family, fields)),
        "traits": _ENCODINGS[fields["encoding"]],
        "names": Names(*(fields[key] for key in _NAMES)),
        "labels": Labels(*(fields[key] for key in _LABELS)),
    }
    if "model" in fields:
        fields["model"] = additive.load(fields["model"])
    return kind(**_own_fields(kind, fields))


def _own_fields(kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
    return {one.name: fields[one.name] for one in dataclasses.fields(kind) if one.name in fields}
