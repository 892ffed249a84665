"""The report's sections, as HTML for a reader who does not know the method."""

import base64
import contextlib
import dataclasses
import io
from collections.abc import Callable
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cen._explain.subject import Subject
from cen._types import Array
from cen.analysis._diagnosis.api import diagnose_subject
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._plots.chain import plot_tags
from cen.analysis._plots.dictionary import plot_dictionary
from cen.analysis._plots.mixed import plot_row
from cen.analysis._plots.overlay import plot_overlay
from cen.analysis._plots.peers import plot_faithfulness, plot_lime_comparison
from cen.analysis._plots.population import plot_importance
from cen.analysis._plots.rows import plot_contributions
from cen.analysis._plots.survival import plot_time_heatmap
from cen.analysis._plots.text import highlight
from cen.analysis._posthoc import lime_harness
from cen.analysis._posthoc.faithfulness import draw_rows, measure
from cen.analysis._posthoc.removal import Removal
from cen.analysis._report import performance as scores
from cen.explanations._explanation import Explanation, from_parts
from cen.explanations._linear_parts import LinearParts

_REMOVAL = (
    "A true explanation predicts what happens when a part of the input is taken away and the whole "
    'model runs again. The correlation is 1 if it does so perfectly. "cen" is this model\'s own '
    "explanation, and the others are there for comparison."
)
_ROWS = (
    "The model makes a small linear model for each row. Each contribution below is a part of that "
    "row's score, and together with the bias they make all of it. Red raises the score, and blue "
    "lowers it. They describe the model, and not causes."
)
_EQUATIONS = (
    "Equation numbers refer to Al-Shedivat, Principles of Learning in Multitask Settings (2021), "
    "chapter 7."
)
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


def _text(*sentences: str) -> str:
    return f"<p>{escape(' '.join(sentences))}</p>"


def _table(table: pd.DataFrame, digits: str = ".3g") -> str:
    return _wide(table.to_html(float_format=lambda v: format(v, digits), na_rep="", border=0))


def picture(plot: Callable[..., Axes], *arguments: Any, **options: Any) -> str:
    with plt.ioff():
        ax = plot(*arguments, **options)
    figure: Any = ax.get_figure(root=True)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    plt.close(figure)
    data = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{escape(ax.get_title())}" src="data:image/png;base64,{data}">'


def _wide(html: str) -> str:
    return f'<div class="wide">{html}</div>'


@dataclasses.dataclass
class Sections:
    subject: Subject
    attributes_from: Any
    with_lime: bool
    seed: int
    verbose: bool

    def all(self, data: Observations, subgroups: Any, positions: Array) -> dict[str, str]:
        """The sections, by their headings."""
        subject, performance = self.subject, _performance(data, subgroups)
        diagnosis = diagnose_subject(subject, data, self.attributes_from, self.seed, self.verbose)
        figures = _table(diagnosis.to_frame()[["value"]].rename_axis(None))
        details = _text(_EQUATIONS) + figures + _dictionary(subject.parts)
        return {
            "Verdict": diagnosis._repr_html_(),
            "How well the model predicts": performance,
            "Are the explanations true?": self._faithfulness(),
            "Chosen rows": _text(_ROWS) + "".join(_row(subject, int(one)) for one in positions),
            "What matters overall": picture(plot_importance, from_parts(subject.parts)),
            "Technical details": details + (self._lime(positions) if self.with_lime else ""),
        }

    def _faithfulness(self) -> str:
        against = ["lime", "random"] if self.with_lime else ["random"]
        try:
            removal = Removal(self.subject, self.attributes_from, None)
            rows = draw_rows(20, removal.input.count, self.seed)
            output = None if removal.example.family.has_events else 0
            result = measure(removal, rows, against, output, 1000, self.seed, self.verbose)
        except ValueError as error:
            return _text("This could not be tested by removal.", str(error))
        return _text(_REMOVAL) + _wide(result._repr_html_()) + picture(plot_faithfulness, result)

    def _lime(self, positions: Array) -> str:
        samples = max(5000, 2 * self.subject.parts.attributes.shape[-1])
        options = lime_harness.Options(seed=self.seed, num_samples=samples)
        try:
            comparison = lime_harness.compare(self.subject, positions, options, self.verbose)
        except ValueError as error:
            return _text("There is no comparison with LIME.", str(error))
        plot = picture(plot_lime_comparison, comparison)
        return f"<h3>Comparison with LIME</h3>{_wide(comparison._repr_html_())}{plot}"


def _performance(data: Observations, subgroups: object) -> str:
    table = scores.table(data, subgroups)
    kinds = {name.split(", ")[0] for name in table}
    meanings = [text for name, text in _MEANINGS.items() if name in kinds]
    if table.isna().any(axis=None):
        meanings.append("An empty cell needs more rows of each outcome.")
    counts = {name: int for name in table if name.split(", ")[0] in ("rows", "events")}
    html = _table(table.astype(counts), ".3f") + _text(*meanings)
    with contextlib.suppress(ImportError):
        html += "".join(picture(plot) for plot in scores.plots(data))
    return html


def _row(subject: Subject, position: int) -> str:
    parts = subject.parts.take(np.array([position]))
    row = from_parts(parts, True)
    table = f"<details><summary>As a table</summary>{row._repr_html_()}</details>"
    if parts.mask is not None and not parts.mask.any():
        return row._repr_html_()
    if parts.inputs:
        return picture(lambda: plot_row(row).axes[0]) + table
    if "tags" in parts.extras():
        return picture(plot_tags, row)
    if parts.family.causes():
        return _risks(row) + table
    if parts.family.time_grid is not None:
        return picture(plot_time_heatmap, row.cumulative())
    if parts.token_ids is not None:
        return highlight(row) + table
    if len(parts.place_shape) == 2:
        return picture(plot_overlay, row, _image(subject, position, parts)) + table
    step = None if parts.mask is None else int(parts.mask[0].argmax())
    return picture(plot_contributions, row, step=step) + table


def _risks(row: Explanation) -> str:
    """Pictures of risk by a round time, when about three quarters of the events have happened."""
    if not row.is_exact:
        return picture(plot_contributions, row)
    grid = np.asarray(row.time_grid)
    view = row.risk(min(float(f"{grid[(len(grid) - 1) * 3 // 4]:.2g}"), grid[-1]))
    return "".join(picture(plot_contributions, view, output=name) for name in view.output_names)


def _image(subject: Subject, position: int, parts: LinearParts) -> Array:
    """A row's image, if it gives this explanation: a stream may come back in another order."""
    with contextlib.suppress(ValueError):
        arrays, photos = subject.input.take(slice(position, position + 1)), subject.input.photos()
        is_same = np.allclose(subject.explain(arrays).attributes, parts.attributes, atol=1e-3)
        if is_same and photos is not None:
            return photos[position]
    return np.zeros(parts.place_shape)


def _dictionary(parts: LinearParts) -> str:
    if parts.place_shape or not parts.traits.is_convex:
        return ""
    explanation, outputs = from_parts(parts), [*parts.family.causes()]
    if parts.family.scores_accumulate:
        return picture(
            plot_dictionary, explanation.cumulative(), output=None if parts.per_interval else 0
        )
    chosen: list[Any] = outputs or [int(np.argmax(explanation.importance().sum()))]
    return "".join(picture(plot_dictionary, explanation, output=one) for one in chosen)
