"""All that a page holds about its rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cen._explain.subject import Subject
from cen._types import Array
from cen.analysis._diagnosis import alignment
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._explorer import cells, evidence, judging
from cen.analysis._explorer.outcome import Outcome
from cen.explanations._linear_parts import LinearParts


def matched(subject: Subject, data: Observations | None) -> LinearParts:
    """The explanation, with whatever activation or pooling follows the layer."""
    if data is not None:
        return data.parts
    try:
        return alignment.match(subject, subject.parts)[0]
    except ValueError:
        return subject.parts.replace(note="The model goes on to change the scores shown here")


def of_rows(
    subject: Subject, whole: LinearParts, rows: Array, labels: Any
) -> tuple[Outcome, dict[str, Any]]:
    """The predictions and the reasons of some of the subject's rows, which have these labels."""
    outcome = Outcome(parts := whole.take(rows))
    names = [str(labels[row]) for row in parts.owners]
    if parts.has_steps:
        steps = np.nonzero(parts.observed)[1]
        names = [f"{name}, step {step}" for name, step in zip(names, steps, strict=True)]
    found = {
        "labels": names,
        "owners": parts.owners if parts.has_steps else None,
        "held": len(rows),
        "outcome": outcome.describe(),
        **outcome.other_lines(),
        **evidence.gather(subject, outcome, rows, whole),
        **cells.gather(outcome),
    }
    return outcome, found


def of_model(
    subject: Subject,
    outcome: Outcome,
    data: Observations | None,
    rows: Array,
    against: Sequence[str],
    attributes_from: Callable | None,
    verbose: bool,
) -> dict[str, Any]:
    """A glass box's terms, the rows' outcomes, and other methods' explanations."""
    return evidence.of_glass_box(subject, outcome.views) | {
        "truth": None if data is None else judging.truth(data, rows),
        "peers": judging.peers(subject, rows, against, attributes_from, verbose)
        if against
        else None,
    }
