"""An Explanation's pickle format: a flat dict of built-in values and arrays.

Its keys and names never change, so the working classes are free to.
"""

import dataclasses
from typing import Any

from cen._families import resolve
from cen._places.texts import Texts
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts
from cen.explanations._parts import KINDS, Names, Parts, fields_for

FORMAT = 4  # format 1 has no offset, and format 2 only the old links. A kind names its own
_NAMES, _LABELS = ("attribute_names", "output_names", "negative_name"), ("labels", "label_names")
_OF_FAMILY = ("time_grid", "time_unit", "is_cumulative", "cause_names", "baseline", "power")
_OLD_LINKS = ("linear", "sigmoid", "softmax", "log_softmax", "survival", "chain", "other")


def dump(parts: Parts) -> tuple[int, dict[str, Any]]:
    """With the oldest format that holds the fields, so that older releases open what they can."""
    fields, family = parts.to_stored(), parts.family
    del fields["names"]
    if parts.offset is None:
        del fields["offset"]
    if (texts := fields.pop("texts")) is not None:
        fields["texts"] = texts.to_stored()
    fields |= {key: getattr(family, key) for key in _OF_FAMILY if key in vars(family)}
    fields |= zip(_NAMES + _LABELS, parts.names + parts.labels, strict=True)
    fields["family"] = family.name if family.name in ("survival", "chain") else "dense"
    fields["link"] = family.name
    needed = 3 if family.name not in _OLD_LINKS else 2 if "offset" in fields else 1
    return max(needed, parts.stored_format), fields


def load(version: int, fields: dict[str, Any]) -> Parts:
    if version > FORMAT:
        raise ValueError(
            f"This Explanation was saved in format {version}, and this keras-cen reads formats up "
            f"to {FORMAT}. Upgrade keras-cen."
        )
    # A kind has its bases' keys too, and registers after them.
    keys = [key for key in KINDS if fields.get(key) is not None]
    kind = KINDS[keys[-1]] if keys else LinearParts
    family = resolve(fields["link"])
    fields = fields | {
        "family": dataclasses.replace(family, **fields_for(family, fields)),
        "names": Names(*(fields[key] for key in _NAMES)),
        "texts": Texts.from_stored(fields["texts"]) if "texts" in fields else None,
        "labels": Labels(*(fields[key] for key in _LABELS)),
    }
    return kind.from_stored(fields)
