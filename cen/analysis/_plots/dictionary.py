"""Plots of the atoms and of how rows use them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from cen import _checks
from cen._types import ArrayLike
from cen.analysis._plots import drawing
from cen.explanations._explanation import Explanation, parts_of
from cen.explanations._linear_parts import LinearParts
from cen.explanations._view import required_output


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
    parts = _with_dictionary(explanation)
    shares = parts.real_codes().mean(axis=0)
    if parts.per_interval:
        if output is not None:
            raise ValueError("All intervals share these atoms, so leave out `output`.")
        lone = parts.names._replace(outputs=("an event in an interval",))
        parts = parts.replace(names=lone, family=type(parts.family)(parts.family.time_grid))
    chosen = required_output(parts, output, versus)
    weights = parts.dictionary() @ chosen.signs  # (atoms, attributes)

    atoms = np.argsort(-shares, kind="stable")[: _checks.integer("max_atoms", max_atoms)]
    largest = np.argsort(-(shares @ np.abs(weights)), kind="stable")
    attributes = np.sort(largest[: _checks.integer("max_attributes", max_attributes)])
    names = list(np.array(parts.atom_names(), object)[attributes])

    width = 3.5 + 0.08 * min(40, max(map(len, names))) + 0.42 * len(atoms)
    ax = drawing.axes(ax, width, drawing.list_height(names) + 0.3)
    legend = drawing.with_units(f"Weight toward {chosen.name}", parts.family.wording.units)
    drawing.heat_map(ax, weights[np.ix_(atoms, attributes)].T, legend, aspect="auto")
    drawing.name_ticks(ax.yaxis, names)
    drawing.name_ticks(ax.xaxis, [f"{k}\n{shares[k]:.0%}" for k in atoms], fontsize="small")
    title = (
        f"Dictionary: {len(atoms)} of {len(shares)} atoms, "
        f"{len(attributes)} of {weights.shape[1]} attributes"
    )
    return drawing.label(ax, title, "Atom, and its share of the attention", "Attribute")


def plot_atom_use(
    explanation: Explanation, groups: Any, *, max_atoms: int = 16, ax: Axes | None = None
) -> Axes:
    """Draws each group's mean attention on each atom, as in the paper's Fig. 7.5b.

    Args:
        explanation: Many rows.
        groups: A label for each row, such as its class or region.
        max_atoms: How many of the most used atoms to show.
        ax: Where to draw. By default, a new figure.
    """
    parts = _with_dictionary(explanation)
    order = np.argsort(-parts.real_codes().mean(axis=0), kind="stable")
    atoms = order[: _checks.integer("max_atoms", max_atoms)]
    members = drawing.split_groups(groups, len(parts))
    shares = [parts.take(rows).real_codes().mean(axis=0)[atoms] for rows in members.values()]
    names = [f"{name} ({rows.sum():,} rows)" for name, rows in members.items()]
    ax = drawing.axes(ax, 4.5 + 0.3 * len(atoms), drawing.list_height(names))
    image = ax.imshow(100 * np.array(shares), cmap="Blues", vmin=0, aspect="auto")
    drawing.colour_bar(ax, image, "Mean attention (%)")
    drawing.name_ticks(ax.yaxis, names)
    drawing.name_ticks(ax.xaxis, map(str, atoms))
    return drawing.label(ax, "Which group uses which atom", "Atom", "Group")


def plot_attention_entropy(
    explanation: Explanation, *, groups: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draws how undecided the attention is, as in the paper's Fig. E.1e.

    Args:
        explanation: Many rows.
        groups: A label for each row, such as whether its prediction was right.
        ax: Where to draw. By default, a new figure.
    """
    parts = _with_dictionary(explanation)
    members = drawing.split_groups(groups, len(parts))
    entropies = [
        special.entr(parts.take(rows).real_codes()).sum(axis=1) for rows in members.values()
    ]
    edges = np.linspace(0, np.log(max(len(parts.atoms), 2)) + 1e-5, 31)
    ax, marks = drawing.axes(ax, 7.5, 3.8), {}
    for name, values, style in zip(members, entropies, drawing.LINE_STYLES, strict=False):
        shares = 100 * np.histogram(values, edges)[0] / len(values)
        marks[f"{name} (mean {values.mean():.2f})"] = ax.stairs(shares, edges, linewidth=2, **style)
    drawing.legend(ax, marks)
    x = f"Attention entropy (nats): 0 is one atom, {edges[-1]:.2f} is all alike"
    return drawing.label(ax, "How firmly rows choose their atoms", x, "Share of the group (%)")


def _with_dictionary(explanation: Explanation) -> LinearParts:
    parts = parts_of(explanation).linear()
    if not parts.traits.is_convex:
        raise ValueError(
            "This model has no dictionary, because DeterministicEncoder uses no attention. Train "
            'with `encoder="dictionary"` to get one.'
        )
    drawing.require_finite(parts)
    return parts
