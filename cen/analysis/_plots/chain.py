"""Plots of sequence explanations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cen import _checks
from cen.analysis._plots import drawing
from cen.explanations._chain_parts import ChainParts
from cen.explanations._explanation import Explanation


def plot_tags(
    explanation: Explanation,
    *,
    tokens: Sequence[Any] | None = None,
    steps: slice | None = None,
    max_attributes: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draws why each step of one sequence got its tag.

    Each column sets the step's tag against its closest rival, with all other steps' tags held
    fixed. The column adds up to the log-odds by which the tag wins, and red is in its favour.

    Args:
        explanation: One row of a `ContextualCRF`'s explanation, such as `explanation[0]`.
        tokens: A label for each step, or for each real step.
        steps: Which real steps to show, as in `slice(30, 60)`. By default, the first 30.
        max_attributes: How many attributes get a line of their own. The others share one.
        ax: Where to draw. By default, a new figure.
    """
    parts = drawing.one_row(explanation)
    if not isinstance(parts, ChainParts):
        raise ValueError("This plot needs an explanation of a ContextualCRF layer.")
    real = np.flatnonzero(parts.mask[0])
    labels = list(real if tokens is None else tokens)
    if len(labels) == parts.mask.shape[1]:
        labels = [labels[step] for step in real]
    if len(labels) != len(real):
        raise ValueError(
            f"`tokens` needs one label for each of the {len(real)} real steps. "
            f"Received {len(labels)}."
        )
    window = np.arange(len(real))[slice(30) if steps is None else steps]
    tags, transitions = parts.predicted_outputs()[0, real], parts.transitions()[0]
    if not len(window) or (tags < 0).any():
        raise ValueError("There is no tagged step to show. Choose another row, or other `steps`.")

    # Each term is (real steps, tags).
    nothing = np.zeros((1, len(transitions)))
    labels_of = {"bias": "bias (from the context)"}
    terms = {
        **{labels_of.get(name, name): line[0, real] for name, line in parts.bias_lines().items()},
        "previous tag": np.vstack([nothing, transitions[tags[:-1]]]),
        "next tag": np.vstack([transitions[:, tags[1:]].T, nothing]),
    }
    totals = parts.scores()[0, real] + terms["previous tag"] + terms["next tag"]
    totals[np.arange(len(real)), tags] = -np.inf
    rivals = np.where(np.isfinite(totals).any(axis=1), totals.argmax(axis=1), tags)
    own, rival = tags[window], rivals[window]

    weights, values = parts.weights()[0], parts.attributes[0, real[window]]
    lead = (weights[real[window], :, own] - weights[real[window], :, rival]) * values
    order = np.argsort(-np.abs(lead).max(axis=0), kind="stable")
    shown, others = np.split(order, [_checks.integer("max_attributes", max_attributes)])
    names, table = [parts.names.attributes[i] for i in shown], list(lead.T[shown])
    if len(others):
        names.append(f"{len(others)} other attributes")
        table.append(lead[:, others].sum(axis=1))
    names += terms
    table += [term[window, own] - term[window, rival] for term in terms.values()]

    tag_names = parts.names.outputs
    columns = [
        f"{labels[i]}: {tag_names[a]}, " + (f"not {tag_names[b]}" if a != b else "the only choice")
        for i, a, b in zip(window, own, rival, strict=True)
    ]
    ax = drawing.axes(ax, max(7, 4.5 + 0.36 * len(window)), drawing.list_height(names) + 1.3)
    drawing.heat_map(
        ax, np.array(table), "Evidence for the tag over its rival (log-odds)", aspect="auto"
    )
    ax.axhline(len(names) - len(terms) - 0.5, color="black", linewidth=0.8)
    drawing.name_ticks(ax.yaxis, names)
    drawing.name_ticks(ax.xaxis, columns, rotation=50, ha="right", rotation_mode="anchor")
    title = f"Row {parts.labels.first()}: why each step got its tag"
    if len(window) < len(real):
        title += f" ({len(window)} of {len(real)} steps)"
    return drawing.label(ax, title, "Step: its tag, and the closest rival", "Source", parts)
