"""How far several fits agree on the same rows' weights."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cen._types import Array
from cen.analysis._plots import drawing
from cen.explanations._explanation import Explanation, parts_of
from cen.explanations._linear_parts import LinearParts


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """Means over all pairs of fits, on weights scaled by their attributes' standard deviations.

    The row-specific part of a weight is its distance from that attribute's mean weight. Where two
    fits have none, they agree on that, and the correlation is 1. Where only one has, it is 0.

    Attributes:
        correlation: Of the row-specific parts, over all rows and attributes.
        rows: For each row, the `cosine` and the `sign_agreement` of its weights.
        attributes: For each attribute, the `correlation` of its row-specific part, the
            `sign_agreement`, and the weights' standard deviation `across_rows` and `across_fits`.
    """

    correlation: float
    rows: pd.DataFrame
    attributes: pd.DataFrame

    def __repr__(self) -> str:
        lead = f"Rows' weights have a mean cosine of {self.rows['cosine'].mean():.2f} between fits."
        if not self.attributes["across_rows"].any():
            return f"{lead} No fit has row-specific weights."
        advice = "agree" if self.correlation >= 0.8 else "depend on the fit: do not read them"
        return (
            f"{lead} Their row-specific parts correlate {self.correlation:.2f}, so differences"
            f" between rows {advice}."
        )


def stability(explanations: Sequence[Explanation]) -> Stability:
    """Compares explanations of the same rows from two or more fits, such as different seeds."""
    if isinstance(explanations, Explanation) or len(explanations) < 2:
        raise ValueError(
            "Pass a list of two or more explanations of the same rows, one from each fit."
        )
    first, *others = all_parts = [parts_of(one).by_attribute().linear() for one in explanations]
    for parts in others:
        is_alike = (
            parts.names[:2] == first.names[:2] and parts.values().shape == first.values().shape
        )
        if not is_alike or not parts.labels.as_index().equals(first.labels.as_index()):
            raise ValueError(
                "The explanations must have the same rows, attributes and outputs, in the same"
                " order. Survival models need one `time_grid` for that."
            )
    scaled, specific = zip(*(_scaled_weights(parts) for parts in all_parts), strict=True)
    pairs = list(itertools.combinations(range(len(scaled)), 2))

    def agreement(values: tuple[Array, ...], axes: tuple[int, ...]) -> Array:
        return np.mean([cosine(values[a], values[b], axes) for a, b in pairs], axis=0)

    signs = np.mean([np.sign(scaled[a]) == np.sign(scaled[b]) for a, b in pairs], axis=0)
    rows = pd.DataFrame({"cosine": agreement(scaled, (1, 2)), "sign_agreement": signs.mean((1, 2))})
    rows = (
        rows.groupby(first.owners).mean().set_axis(first.labels.as_index()[np.unique(first.owners)])
    )
    columns = {
        "correlation": agreement(specific, (0, 2)),
        "sign_agreement": signs.mean(axis=(0, 2)),
        "across_rows": np.sqrt(np.square(specific).mean(axis=(0, 1, 3))),
        "across_fits": np.sqrt(np.var(scaled, axis=0, ddof=1).mean(axis=(0, 2))),
    }
    attributes = pd.DataFrame(columns, pd.Index(first.names.attributes, name="attribute"))
    return Stability(float(agreement(specific, (0, 1, 2))), rows, attributes)


def cosine(left: Array, right: Array, axes: tuple[int, ...] | None = None) -> Array:
    """The cosine similarity. Two zero vectors agree. A zero vector and another do not."""
    sizes = [np.sqrt(np.square(one).sum(axis=axes)) for one in (left, right)]
    product = sizes[0] * sizes[1]
    ratio = (left * right).sum(axis=axes) / np.where(product > 0, product, 1)
    return np.where((sizes[0] == 0) & (sizes[1] == 0), 1.0, ratio)


def _scaled_weights(parts: LinearParts) -> tuple[Array, Array]:
    """The weights and their row-specific part, both (rows or real steps, attributes, outputs)."""
    drawing.require_finite(parts)
    # A categorical column's weight changes with the level even in a global model, and that is not
    # the context's doing. So the part to remove is what the mean codes give.
    weights, mean = (
        parts.family.centre(one.flat(one.weights())) * parts.spreads()[:, None]
        for one in (parts, parts.with_mean_codes())
    )
    specific = weights - mean
    is_rounding = np.abs(specific).max(axis=(0, 2)) <= 1e-5 * np.abs(weights).max()
    return weights, np.where(is_rounding[:, None], 0, specific)
