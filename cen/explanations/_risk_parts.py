"""An explanation in percentage points of risk."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from cen._families.opaque import Points
from cen._types import Array
from cen.explanations._parts import Names, Parts

CONTEXT = "(context)"
_NODES, _STEP = 12, 1e-5


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class RiskParts(Parts):
    """Contributions to a risk. `row_bias` is the reference's risk."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = (*Parts.ROW_FIELDS, "points", "raw_values")
    title, bias_name, score_text = "A view of risk", "reference's risk", "{:.3g}%"

    points: Array  # (rows, attributes, risks)
    raw_values: Array

    def values(self) -> Array:
        return self.raw_values

    def contributions(self) -> Array:
        return self.points


def view(parts: Parts, at: float | None, reference: Parts | None) -> RiskParts:
    """Aumann and Shapley's rule: each contribution, times the risk's mean slope on the way."""
    if parts.has_steps or not parts.is_exact:
        raise ValueError(
            "A view of risk needs one exact linear model for each row, which sequences, mixtures "
            "and LIME lack. For a mixture, use one of its `.components`."
        )
    risks = parts.family.wording.name_risks(parts.names.outputs, at)
    if reference is not None and (len(reference), reference.names) != (1, parts.names):
        raise ValueError(
            "`reference` must be one row's explanation from the same model, such as "
            "`explanation[0]`, with the same names."
        )
    names, values = parts.names.attributes, parts.shown_values()
    if reference is not None:
        names, values = (*names, CONTEXT), np.insert(values.astype(object), len(names), "", axis=1)
    risk = functools.partial(parts.family.risk, at=at)
    found = [_share_out(chunk, reference, risk) for chunk in parts.chunks()]
    points, base = (100 * np.concatenate(one) for one in zip(*found, strict=True))
    whom = (
        f"the same row with {parts.describe_origin()}" if reference is None else "the reference row"
    )
    return RiskParts(
        family=Points(cause_names=tuple(parts.family.causes())),
        attributes=np.ones(points.shape[:2], "float32"),
        row_bias=base,
        points=points,
        raw_values=values,
        names=Names(names, risks),
        labels=parts.labels,
        note=f"Percentage points, against {whom}",
    )


def _share_out(
    parts: Parts, reference: Parts | None, risk: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """The (rows, attributes, risks) shares, and the reference's (rows, risks) risk."""
    moves, start = parts.contributions().astype(float), parts.bias().astype(float)
    if reference is not None:
        context = (start - reference.bias())[:, None]
        moves = np.concatenate([moves - reference.contributions(), context], axis=1)
        start = 0 * start + reference.contributions().sum(axis=1, dtype=float) + reference.bias()
    return moves @ mean_slopes(risk, start, moves.sum(axis=1)), risk(start)


def mean_slopes(risk: Callable[[Array], Array], start: Array, way: Array) -> Array:
    """(rows, outputs, risks): the risk's mean slopes, as the scores go from `start` this far."""
    steps = _STEP * np.eye(start.shape[1])
    slopes: Any = 0.0
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        scores = start + (node + 1) / 2 * way
        changes = np.stack([risk(scores + step) - risk(scores - step) for step in steps], axis=1)
        slopes = slopes + weight / 2 * changes / (2 * _STEP)
    # The least change of the slopes that makes up for the quadrature's error.
    missing = risk(start + way) - risk(start) - (way[:, None] @ slopes)[:, 0]
    length = np.square(way).sum(axis=1, keepdims=True) + 1e-12
    return np.asarray(slopes + (way / length)[..., None] * missing[:, None])
