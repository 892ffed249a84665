"""One HTML page about a model and its data."""

import os
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from cen import _checks
from cen._explain.opening import read
from cen._types import ArrayLike, LayerChoice
from cen.analysis import _files
from cen.analysis._diagnosis import alignment
from cen.analysis._posthoc import lime_runners
from cen.analysis._report.sections import Sections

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
.wide {{overflow-x: auto; overflow-wrap: normal; margin: 1em 0}}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""


def write_report(
    model: Any,
    inputs: Any,
    y: ArrayLike | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    rows: int | Sequence[int] = 3,
    title: str = "Explanation report",
    layer: LayerChoice = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    with_lime: bool = True,
    seed: int = 0,
    verbose: bool = True,
    subgroups: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    attributes_from: Callable[[Any], Any] | None = None,
) -> Path:
    """Writes one self-contained HTML file: verdict, performance, faithfulness and some rows.

    The page shows the chosen rows' labels and values, so treat it as you treat the data.

    Args:
        model: As in `diagnose`, like `inputs`, `y`, `layer`, `attribute_names`, `seed`, `groups`
            and `attributes_from`.
        path: The file to write. An existing one is replaced once the new page is complete.
        rows: How many of the first rows to show, or a list of positions.
        title: The page's heading.
        output_names: As in `cen.explain`.
        with_lime: Whether to set LIME beside the CEN, which needs the `lime` extra.
        verbose: Whether a long run shows progress.
        subgroups: A label for each row, such as its sex or site. Each gets its own performance.

    Returns:
        The path.
    """
    if path is None:
        raise TypeError('`path` is missing. Name the file to write, as in `path="report.html"`.')
    path = _files.checked(path)
    if with_lime:
        try:
            lime_runners.lime("lime_tabular")
        except ImportError as error:
            raise ImportError(f"{error} Or pass `with_lime=False`.") from error
    subject = read(model, inputs, layer, (attribute_names, output_names), verbose)
    positions = _checks.rows(rows, len(subject.parts))
    subject.input.check_labels(subgroups, "subgroups")
    data = alignment.observe(subject, y, groups)
    sections = Sections(subject, attributes_from, with_lime, seed, verbose)
    html = sections.all(data, subgroups, positions)
    body = "".join(f"\n<h2>{name}</h2>{section}" for name, section in html.items())
    _files.write(path, _PAGE.format(title=escape(title), body=body))
    return path
