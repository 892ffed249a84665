"""One HTML page about a model and its data."""

import base64
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from cen import _checks
from cen._explain.subject import read
from cen.analysis._diagnosis.api import diagnose_subject
from cen.analysis._plots import fonts
from cen.analysis._plots.chain import plot_tags
from cen.analysis._plots.dictionary import plot_dictionary
from cen.analysis._plots.lime import plot_lime_comparison
from cen.analysis._plots.population import plot_importance
from cen.analysis._plots.rows import plot_contributions
from cen.analysis._plots.survival import plot_time_heatmap
from cen.analysis._posthoc import lime_harness, lime_runners
from cen.explanations._chain_parts import ChainParts
from cen.explanations._explanation import Explanation, from_parts, parts_of

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{font: 16px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em;
  color: #222; background: #fff; overflow-wrap: anywhere}}
h2 {{border-bottom: 1px solid #ccc; margin-top: 2em}}
img {{max-width: 100%; display: block; margin: 1em 0}}
table {{border-collapse: collapse; font-size: 14px}}
td, th {{padding: 0.2em 0.7em; border-bottom: 1px solid #eee; text-align: right}}
tbody th {{text-align: left; font-weight: normal}}
p {{margin: 0.4em 0}}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""
_INTRODUCTION = (
    "<p>For each row, a network read the context and produced a linear model. That model made the "
    "prediction from the attributes. A contribution is an attribute's weight times its value; the "
    "contributions and the bias add up to the score. They describe the model, not causes.</p>"
)


def write_report(
    model: Any,
    inputs: Any,
    y: Any = None,
    path: str | os.PathLike[str] | None = None,
    *,
    rows: int | Sequence[int] = 3,
    title: str = "Explanation report",
    layer: Any = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    with_lime: bool = True,
    seed: int = 0,
    verbose: bool = True,
) -> Path:
    """Writes one self-contained HTML file: the verdict, the dictionary, chosen rows, and LIME.

    The page shows the chosen rows' labels and values, so treat it as you treat the data.

    Args:
        model: As in `diagnose`, like `inputs`, `y`, `layer`, `attribute_names` and `seed`.
        path: The file to write. An existing one is replaced once the new page is complete.
        rows: How many of the first rows to show, or a list of positions.
        title: The page's heading.
        output_names: As in `cen.explain`.
        with_lime: Whether to compare the rows with LIME, which needs the `lime` extra.
        verbose: Whether a long run shows progress.

    Returns:
        The path.
    """
    if path is None and isinstance(y, str | os.PathLike):  # a dataset brings its own targets
        y, path = None, y
    if path is None:
        raise TypeError('`path` is missing. Name the file to write, as in `path="report.html"`.')
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"`path` must name a file in a folder that exists. Received: {path}")
    if with_lime:
        try:
            lime_runners.lime("lime_tabular")
        except ImportError as error:
            raise ImportError(f"{error} Or pass `with_lime=False`.") from error
    subject = read(model, inputs, layer, (attribute_names, output_names), verbose)
    positions = _checks.rows(rows, len(subject.parts))
    diagnosis, explanation = (
        diagnose_subject(subject, y, seed, verbose),
        from_parts(subject.parts),
    )
    figures = (
        diagnosis.to_frame()[["value"]]
        .rename_axis(None)
        .to_html(float_format="{:.3g}".format, border=0, header=False)
    )
    comparison = None
    if with_lime:
        options = lime_runners.Options(
            seed=seed, num_samples=max(5000, 2 * subject.parts.attributes.shape[-1])
        )
        comparison = lime_harness.compare(subject, positions, options, verbose)
    with fonts.one_warning():
        sections = {
            "Verdict": diagnosis._repr_html_()
            + f"<details><summary>All figures</summary>{figures}</details>",
            "What matters overall": _picture(plot_importance, explanation),
            "Dictionary": _dictionary(explanation),
            "Chosen rows": "".join(_row(explanation[int(row)]) for row in positions),
        }
        if comparison is not None:
            picture = _picture(plot_lime_comparison, comparison)
            sections["Comparison with LIME"] = comparison._repr_html_() + picture
    body = _INTRODUCTION + "".join(f"\n<h2>{name}</h2>{html}" for name, html in sections.items())
    _write_whole(path.resolve(), _PAGE.format(title=escape(title), body=body))
    return path


def _write_whole(path: Path, text: str) -> None:
    """Keeps the old file, and its mode, until the new one is whole."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        partial = Path(scratch, path.name)
        partial.write_text(text, encoding="utf-8")
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)


def _dictionary(explanation: Explanation) -> str:
    parts = parts_of(explanation)
    if not parts.traits.is_convex:
        return "<p>This model has no dictionary: its encoder makes each row's weights directly.</p>"
    if parts.family.time_grid is not None:
        output = None if parts.per_interval else 0
        return _picture(plot_dictionary, explanation.cumulative(), output=output)
    output = int(np.argmax(explanation.importance().sum()))
    return _picture(plot_dictionary, explanation, output=output)


def _row(row: Explanation) -> str:
    parts = parts_of(row)
    if parts.mask is not None and not parts.mask.any():
        return row._repr_html_()
    if isinstance(parts, ChainParts):
        return _picture(plot_tags, row)
    if parts.family.time_grid is not None:
        return _picture(plot_time_heatmap, row.cumulative())
    step = None if parts.mask is None else int(parts.mask[0].argmax())
    return (
        _picture(plot_contributions, row, step=step)
        + f"<details><summary>As a table</summary>{row._repr_html_()}</details>"
    )


def _picture(plot: Callable[..., Axes], *arguments: Any, **options: Any) -> str:
    with plt.ioff():
        ax = plot(*arguments, **options)
    figure: Any = ax.figure
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    plt.close(figure)
    data = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{escape(ax.get_title())}" src="data:image/png;base64,{data}">'
