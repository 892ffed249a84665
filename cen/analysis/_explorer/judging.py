"""What a page says about how good the predictions and the explanations are."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from cen import _progress
from cen._explain.subject import Subject
from cen._families.base import Views
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._posthoc.faithfulness import available
from cen.analysis._posthoc.removal import Removal, RowRemoval, correlation
from cen.analysis._report import performance
from cen.explanations._view import RowView, show_value

_ROWS, _SAMPLES, _WORST = 3, 1000, 0.2


def truth(data: Observations, views: Views) -> dict[str, Any]:
    """The rows' true labels, their mistakes and the model's scores.

    `push` is (rows, views): the way in which a mistaken row's scores went wrong, else zero.
    Without classes, the mistakes are the fifth of the rows with the largest residuals.
    """
    family, predicted = data.family, data.predict(data.parts)
    if family.has_classes and (family.is_relative or predicted.shape[1] == 1):
        chosen, true = (
            family.as_table(one)[:, 0].argmax(axis=1) for one in (predicted, data.targets)
        )
        push = np.eye(len(views.names))[chosen] - np.eye(len(views.names))[true]
        push, labels = push if family.is_relative else push / 2, [views.names[i] for i in true]
        order = true
    else:
        residuals = family.gradient(data.parts.scores().astype(float), data.targets) @ views.matrix
        ranks = np.abs(residuals).sum(axis=1).argsort(kind="stable").argsort()
        push = np.sign(residuals) * (ranks >= (1 - _WORST) * len(ranks))[:, None]
        labels = [", ".join(map(show_value, one)) for one in data.targets]
        order = data.y.reshape(len(data), -1)[:, 0]
    if family.time_grid is not None:
        endings = ["no event by", *(f"{name} at" for name in views.names)]
        labels = [f"{endings[int(code)]} {show_value(when)}" for when, code in data.y[:, :2]]
    scores = performance.table(data, None).iloc[0].drop("rows").dropna()
    return {
        "labels": labels,
        "order": order.astype(float),
        "push": push.astype("float32"),
        "scores": list(scores.items()),
    }


def peers(
    subject: Subject, against: list[str], attributes_from: Callable | None, verbose: bool
) -> dict[str, Any]:
    """Each method's view of the first few rows, beside what removing each part does."""
    removal, found = Removal(subject, attributes_from, None), []
    methods, notes = available(removal, against)
    family = subject.parts.family
    output = None if family.has_classes or family.time_grid is not None else 0
    sizes = (
        len(removal.partition.names(removal.input.take([i]))) for i in range(removal.input.count)
    )
    positions = list(itertools.islice((i for i, size in enumerate(sizes) if size > 1), _ROWS))
    for position in _progress.track(positions, None, "Comparing", "row", verbose):
        row = RowRemoval(removal, position, output)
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
        toward = RowView(row.parts).output if family.has_classes else None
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
