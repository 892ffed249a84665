"""Plots of the atoms and of how rows use them."""

import numpy as np
from matplotlib.axes import Axes

from cen import _checks
from cen._types import Array
from cen.analysis import _drawing
from cen.explanations._explanation import Explanation
from cen.explanations._parts import Parts
from cen.explanations._view import choose_output, score_units


def plot_dictionary(
    explanation: Explanation,
    *,
    output: str | int | None = None,
    versus: str | int | None = None,
    max_attributes: int = 20,
    max_atoms: int = 16,
    ax: Axes | None = None,
) -> Axes:
    """Draws the atoms as a heat map, most used first, each with its share of the attention.

    An atom with little attention is barely trained and explains few rows: read it with care.

    Args:
        explanation: The rows over which the shares are measured.
        output: A name or position. Needed if there are several outputs.
        versus: Another class of a softmax, whose weights are subtracted.
        max_attributes: How many attributes to show: those with the largest weights.
        max_atoms: How many atoms to show.
        ax: Where to draw. By default, a new figure.
    """
    parts = _drawing.parts_of(explanation)
    shares = real_attention(parts).mean(axis=0)
    if parts.per_interval:
        if output is not None:
            raise ValueError("All intervals share these atoms, so leave out `output`.")
        parts = parts.replace(output_names=("an event in an interval",), is_cumulative=False)
    if output is None and len(parts.output_names) > 1:
        raise ValueError(
            "Each output has its own weights, so choose one with `output=`: "
            f"{_checks.listing(parts.output_names)}."
        )
    chosen = choose_output(parts, 0 if output is None else output, versus)
    weights = parts.dictionary() @ chosen.signs  # (atoms, attributes)

    atoms = np.argsort(-shares, kind="stable")[: _checks.integer("max_atoms", max_atoms)]
    largest = np.argsort(-(shares @ np.abs(weights)), kind="stable")
    attributes = np.sort(largest[: _checks.integer("max_attributes", max_attributes)])
    names = [parts.attribute_names[i] for i in attributes]

    width = 3.5 + 0.08 * min(40, max(map(len, names))) + 0.42 * len(atoms)
    ax = _drawing.axes(ax, width, _drawing.list_height(names) + 0.3)
    legend = _drawing.with_units(f"Weight toward {chosen.name}", score_units(parts))
    _drawing.heat_map(ax, weights[np.ix_(atoms, attributes)].T, legend, aspect="auto")
    _drawing.name_ticks(ax.yaxis, names)
    _drawing.name_ticks(ax.xaxis, [f"{k}\n{shares[k]:.0%}" for k in atoms], fontsize="small")
    title = (
        f"Dictionary: {len(atoms)} of {len(shares)} atoms, "
        f"{len(attributes)} of {weights.shape[1]} attributes"
    )
    _drawing.label(ax, title, "Atom, and its share of the attention", "Attribute")
    return ax


def real_attention(parts: Parts) -> Array:
    """(n, atoms): every attention vector that is not padding."""
    if parts.encoding == "free":
        raise ValueError(
            "This model has no dictionary, because DeterministicEncoder uses no attention. Train "
            "with DictionaryEncoder to get one."
        )
    _drawing.require_finite(parts)
    if parts.mask is not None:
        return parts.codes[parts.mask if parts.codes.ndim == 3 else parts.mask.any(axis=1)]
    return parts.codes.reshape(-1, len(parts.atoms))
