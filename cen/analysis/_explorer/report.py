"""The explorer as a report: it judges a model on all rows, and holds only a few of them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cen import _checks
from cen._explain.opening import read
from cen._types import ArrayLike, LayerChoice
from cen.analysis import _files
from cen.analysis._diagnosis import alignment
from cen.analysis._explorer import content, document, verdict
from cen.analysis._posthoc import lime_runners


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
    """Writes the page of `cen.explore`, opened on its verdict and fit to print.

    The verdict, the scores and the test by removal are of all rows. The page holds only the chosen
    rows' labels and values, but treat it as you treat the data.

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
    seed, positions = _checks.integer("seed", seed, 0), _checks.rows(rows, len(subject.parts))
    subject.input.check_labels(subgroups, "subgroups")
    data = alignment.observe(subject, y, groups)
    labels = data.parts.labels.take(positions).as_index()
    outcome, found = content.of_rows(subject, data.parts, positions, labels)
    document.require_room(found, 1, len(positions))
    against = ["lime"] if with_lime else []
    found |= content.of_model(subject, outcome, data, positions, against, attributes_from, verbose)
    found |= {
        "title": str(title),
        "total": len(data.parts),
        "verdict": verdict.gather(subject, data, subgroups, attributes_from, seed, verbose),
        "removal": verdict.removal(subject, [*against, "random"], attributes_from, seed, verbose),
        "overall": verdict.importance(data.parts),
    }
    _files.write(path, document.build(found))
    return path
