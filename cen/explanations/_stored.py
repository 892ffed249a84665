"""An Explanation's pickle format: a flat dict of built-in values and arrays.

Its keys and names never change, so the working classes are free to.
"""

import dataclasses
from typing import Any

from cen._families import resolve
from cen.explanations._additive_parts import AdditiveParts
from cen.explanations._chain_parts import ChainParts
from cen.explanations._evidence_parts import EvidenceParts, FactoredParts
from cen.explanations._grouped_parts import GroupedParts
from cen.explanations._input_evidence import InputEvidence
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts
from cen.explanations._mixed_parts import MixedParts
from cen.explanations._parts import Names, Parts, fields_for
from cen.explanations._pooled_parts import PooledParts, WordParts
from cen.explanations._risk_parts import RiskParts
from cen.explanations._table_parts import TableParts
from cen.inputs._texts import Texts

FORMAT = 5
KINDS: dict[str, type[Parts]] = {
    "linear": LinearParts,
    "chain": ChainParts,
    "pooled": PooledParts,
    "words": WordParts,
    "table": TableParts,
    "additive": AdditiveParts,
    "risk": RiskParts,
    "evidence": EvidenceParts,
    "factored": FactoredParts,
    "mixed": MixedParts,
    "grouped": GroupedParts,
}
# Up to format 4, the first of these fields that a pickle has says its kind.
_MARKS = {"points": "risk", "model": "additive", "column_of": "table", "transition_atoms": "chain"}
_MARKS |= {"unit": "evidence", "tiles": "evidence", "known_ids": "words", "is_place": "pooled"}
_NAMES, _LABELS = ("attribute_names", "output_names", "negative_name"), ("labels", "label_names")
_OF_FAMILY = ("time_grid", "time_unit", "is_cumulative", "cause_names", "baseline", "power")


def dump(parts: Parts) -> dict[str, Any]:
    fields, family = parts.to_stored(), parts.family
    del fields["names"], fields["family"]
    if (texts := fields.pop("texts")) is not None:
        fields["texts"] = texts.to_stored()
    fields["inputs"] = {name: one.to_stored() for name, one in parts.inputs.items()}
    fields |= {key: getattr(family, key) for key in _OF_FAMILY if key in vars(family)}
    fields |= zip(_NAMES + _LABELS, parts.names + parts.labels, strict=True)
    kind = next(name for name, one in KINDS.items() if one is type(parts))
    return fields | {"kind": kind, "link": family.name}


def load(version: int, fields: dict[str, Any]) -> Parts:
    if version > FORMAT:
        raise ValueError(
            f"This Explanation was saved in format {version}, and this keras-cen reads formats up "
            f"to {FORMAT}. Upgrade keras-cen."
        )
    fields = fields if "kind" in fields else _with_kind(fields)
    family = resolve(fields["link"])
    fields = fields | {
        "family": dataclasses.replace(family, **fields_for(family, fields)),
        "names": Names(*(fields[key] for key in _NAMES)),
        "texts": Texts.from_stored(fields["texts"]) if "texts" in fields else None,
        "inputs": {k: InputEvidence.from_stored(v) for k, v in fields.get("inputs", {}).items()},
        "labels": Labels(*(fields[key] for key in _LABELS)),
    }
    return KINDS[fields["kind"]].from_stored(fields)


def _with_kind(fields: dict[str, Any]) -> dict[str, Any]:
    """Names the kind. Up to format 4, a text's evidence was a bias, and a photo's was codes."""
    marks = (kind for mark, kind in _MARKS.items() if fields.get(mark) is not None)
    if "unit" in fields:
        fields = fields | {"place_evidence": fields["place_bias"], "noun": fields["unit"]}
    elif "tiles" in fields:
        fields = fields | {"place_evidence": fields["codes"], "noun": "patch"}
    return fields | {"kind": next(marks, "linear")}
