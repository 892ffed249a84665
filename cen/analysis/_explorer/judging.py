"""What a page says about how good the predictions and the explanations are."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cen import _progress
from cen._explain.subject import Subject
from cen._types import Array
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._posthoc.faithfulness import available
from cen.analysis._posthoc.removal import Removal, RowRemoval, correlation
from cen.explanations._view import RowView

_ROWS, _SAMPLES = 3, 1000


def truth(data: Observations, rows: Array) -> dict[str, Array]:
    """What came true of each line: a class; a time, a cause and an entry; or numbers."""
    family, parts = data.family, data.parts.take(rows)
    if family.time_grid is not None:
        time, code, *entry = data.y[rows].astype(float).T
        return {"times": time, "codes": code, "entries": entry[0] if entry else 0 * time}
    lines = (
        np.concatenate([np.flatnonzero(data.parts.owners == row) for row in rows])
        if parts.has_steps
        else rows
    )
    targets = data.targets[lines].astype(float)
    if family.has_classes and (family.is_relative or parts.num_outputs == 1):
        return {"classes": family.as_table(targets)[:, 0].argmax(axis=1)}
    return {"values": targets}


def peers(
    subject: Subject,
    rows: Array,
    against: Sequence[str],
    attributes_from: Callable | None,
    verbose: bool,
) -> dict[str, Any]:
    """Each method's view of the first few of these rows, beside what removing each part does."""
    try:
        return _compared(Removal(subject, attributes_from, None), rows, against, verbose)
    except ValueError as error:
        return {"rows": [], "notes": [f"There is no comparison. {error}"]}


def _compared(
    removal: Removal, rows: Array, against: Sequence[str], verbose: bool
) -> dict[str, Any]:
    subject, found = removal.subject, []
    methods, notes = available(removal, against)
    family = subject.parts.family
    output = None if family.has_classes or family.time_grid is not None else 0
    sizes = (len(removal.partition.names(removal.input.take([i]))) for i in rows)
    positions = list(itertools.islice((i for i, size in enumerate(sizes) if size > 1), _ROWS))
    for position in _progress.track(positions, None, "Comparing", "row", verbose):
        row = RowRemoval(removal, int(rows[position]), output)
        views = row.parts.views()
        along = row.direction @ views.matrix
        view = int(np.abs(along).argmax())
        if not family.has_classes:  # so that the signs are those of the row's reasons
            row.direction = row.direction * np.sign(along[view])
        losses, results = row.losses(), []
        for name, method in methods.items():
            if name not in ("lime", "shap"):
                method(row, _SAMPLES, 0)  # compiling is not part of an explanation's time
            start, values = time.perf_counter(), method(row, _SAMPLES, 0)
            seconds, values = (
                time.perf_counter() - start,
                row.direct_effects() if name == "cen" else values,
            )
            r = correlation(values, losses)
            results.append(
                {
                    "name": name,
                    "values": np.asarray(values, float),
                    "seconds": seconds,
                    "r": None if np.isnan(r) else r,
                }
            )
        toward = RowView(row.parts).output if family.has_classes else views.names[view]
        parts = list(map(str, row.labels()))
        found.append(
            {
                "row": position,
                "toward": toward,
                "parts": parts,
                "lost": losses.astype(float),
                "methods": results,
            }
        )
    return {"rows": found, "notes": notes, "noun": removal.partition.noun, "samples": _SAMPLES}
