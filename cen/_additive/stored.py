"""An additive model as built-in values and arrays, for pickles and Keras configs.

The keys never change, so the working classes are free to.
"""

import dataclasses
from typing import Any

from cen._additive.bases import Basis, Column
from cen._additive.intervals import Weak
from cen._additive.model import Additive
from cen._additive.terms import Term

_COLUMN = ("name", "start", "stop", "claim", "is_numeric")  # "claim" is the priority
_BASIS = ("at_average", "linear", "knots", "bends", "trend")
_MODEL = ("coefficients", "directions", "start", "covariance")


def dump(model: Additive) -> dict[str, Any]:
    bases = _numbered([basis for term in model.terms for basis in term.bases])
    columns = _numbered([*model.attributes, *(basis.column for basis in bases)])
    rare = {"weak": len(model.weak.dof) and model.weak._asdict(), "edited": model.edited}
    return {
        "columns": [dict(zip(_COLUMN, dataclasses.astuple(one), strict=True)) for one in columns],
        "attributes": len(model.attributes),
        "bases": [{"column": columns[one.column], **named_fields(one, _BASIS)} for one in bases],
        "terms": [[[bases[b] for b in term.bases], list(term.directions)] for term in model.terms],
        "partners": [model.partners.get(number, []) for number in range(len(model.terms))],
        "freedom": model.dof,
        **named_fields(model, _MODEL),
    } | {name: value for name, value in rare.items() if value}


def load(state: dict) -> Additive:
    columns = [Column(*(one[key] for key in _COLUMN)) for one in state["columns"]]
    bases = [Basis(columns[b["column"]], *(b[key] for key in _BASIS)) for b in state["bases"]]
    return Additive(
        attributes=tuple(columns[: state["attributes"]]),
        terms=tuple(Term(tuple(bases[b] for b in own), tuple(d)) for own, d in state["terms"]),
        partners={number: list(one) for number, one in enumerate(state["partners"]) if one},
        weak=Weak(**state["weak"]) if "weak" in state else Weak.none(len(state["covariance"])),
        edited=dict(state.get("edited", {})),
        dof=state["freedom"],
        **{key: state[key] for key in _MODEL},
    )


def _numbered(items: list[Any]) -> dict[Any, int]:
    return {item: number for number, item in enumerate(dict.fromkeys(items))}


def named_fields(owner: object, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(owner, key) for key in keys}
