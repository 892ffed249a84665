"""A page's first view: whether to believe the model, and how well it predicts."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cen._explain.subject import Subject
from cen.analysis._diagnosis.api import diagnose_subject
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._explorer import performance
from cen.analysis._plots.population import ranked_importance
from cen.analysis._posthoc.faithfulness import draw_rows, measure
from cen.analysis._posthoc.removal import Removal
from cen.explanations._parts import Parts

_REMOVED_ROWS, _SAMPLES, _MOST_IMPORTANT = 20, 1000, 15
_MEANINGS = {
    "AUC": "AUC is how often a case ranks above a non-case: 0.5 is chance, and 1 is perfect.",
    "Brier score": "The Brier score is the squared error of the probabilities. Lower is better.",
    "calibration error": "The calibration error is the mean gap between stated and true chances.",
    "C": "C is how often the earlier of two events had the higher risk: 0.5 is chance.",
    "integrated Brier score": "The Brier score is the curves' squared error. Lower is better.",
    "R²": "R² is the share of the outcome's variation that the model accounts for.",
    "D²": "D² is the share of the deviance, a measure of misfit, that the model accounts for.",
    "expected events": "Expected events are what the model predicts over the same follow-up.",
    "mean error": "A positive mean error means that predictions are too high.",
}


def gather(
    subject: Subject,
    data: Observations,
    subgroups: Any,
    attributes_from: Callable | None,
    seed: int,
    verbose: bool,
) -> dict[str, Any]:
    table = performance.table(data, subgroups)
    kinds = {name.split(", ")[0] for name in table}
    notes = [text for name, text in _MEANINGS.items() if name in kinds]
    if table.isna().any(axis=None):
        notes.append("An empty cell needs more rows of each outcome.")
    found = {"scores": _table(table, notes), "plots": list(map(_picture, performance.plots(data)))}
    try:
        diagnosis = diagnose_subject(subject, data, attributes_from, seed, verbose)
    except ValueError as error:
        return found | {"text": f"There is no verdict. {error}", "findings": []}
    keys = ("question", "status", "answer", "advice")
    return found | {
        "text": diagnosis.verdict,
        "findings": [{key: getattr(one, key) for key in keys} for one in diagnosis._findings],
        "figures": _table(diagnosis.to_frame()[["value"]], []),
    }


def removal(
    subject: Subject,
    against: Sequence[str],
    attributes_from: Callable | None,
    seed: int,
    verbose: bool,
) -> dict[str, Any]:
    """The table of `faithfulness`."""
    try:
        cut = Removal(subject, attributes_from, None)
        rows = draw_rows(_REMOVED_ROWS, cut.input.count, seed)
        output = None if cut.example.family.has_events else 0
        result = measure(cut, rows, against, output, _SAMPLES, seed, verbose)
    except ValueError as error:
        return _table(pd.DataFrame(), [f"This could not be tested by removal. {error}"])
    return _table(result._shown(), result.notes)


def importance(parts: Parts) -> dict[str, Any]:
    """What moves the scores most over all rows, for a page that holds only a few of them."""
    every = ranked_importance(parts, np.full(parts.num_outputs, 1 / parts.num_outputs))
    sizes = every[:_MOST_IMPORTANT]
    return {"names": list(sizes.index), "sizes": sizes.tolist(), "of": len(every)}


def _table(table: pd.DataFrame, notes: list[str]) -> dict[str, Any]:
    cells = table.replace([np.inf, -np.inf], np.nan).astype(object)
    lines = cells.where(cells.notna(), None).to_numpy().tolist()
    names = list(map(str, table.index))
    return {"headers": list(table), "names": names, "lines": lines, "notes": notes}


def _picture(plot: Callable[[], Axes]) -> dict[str, str]:
    with plt.ioff():
        ax = plot()
    figure: Any = ax.get_figure(root=True)
    figure.savefig(image := io.BytesIO(), format="png", dpi=100)
    plt.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return {"alt": ax.get_title(), "src": source}
