"""The explorer's entry point, and the page that it returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cen import _checks
from cen._explain import batches
from cen._explain.names import row_labels
from cen._explain.opening import is_plain_keras, read
from cen._table import reading
from cen._types import Array, ArrayLike, LayerChoice
from cen.analysis import _files
from cen.analysis._diagnosis import alignment
from cen.analysis._explorer import content, document, evidence, verdict
from cen.analysis._posthoc.faithfulness import PEERS, draw_rows

_MAX_ROWS = 50_000


class Explorer:
    """A page in which to browse a model. It shows itself in a notebook."""

    def __init__(self, html: str) -> None:
        self._html = html

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes one HTML file, which needs no server or network. It contains the rows' data."""
        _files.write(path := _files.checked(path), self._html)
        return path

    def _repr_html_(self) -> str:
        """The page in a frame, to keep its styles and scripts from the notebook and other pages."""
        return (
            "<p><small>If no explorer shows below, trust this notebook or run the cell again. Or "
            "call its <code>save</code>, and open the file.</small></p>"
            '<div style="height:760px;resize:vertical;overflow:hidden"><iframe title="Explorer" '
            'sandbox="allow-scripts" style="width:100%;height:100%;border:0" '
            f'srcdoc="{escape(self._html)}"></iframe></div>'
        )

    def __repr__(self) -> str:
        return (
            f"<An explorer of {len(self._html) / 1e6:.1f} MB. Show it in a notebook, or `save` it.>"
        )


def explore(
    model: Any,
    inputs: Any,
    y: Any = None,
    *,
    rows: int | Sequence[int] = 2000,
    against: Sequence[str] = (),
    title: str | None = None,
    layer: LayerChoice = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    attributes_from: Callable[[Any], Any] | None = None,
    subgroups: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    verbose: bool = True,
) -> Explorer:
    """Returns a page in which to browse a model, its rows and their explanations.

    It shows itself in a notebook, and `save(path)` writes it as one file that opens offline. The
    page contains its rows' values, texts or photos, so treat it as you treat the data.

    Args:
        model: A fitted estimator, or a Keras model with any contextual layer.
        inputs: The estimator's table, or the model's arrays, texts or photos.
        y: The targets, for the verdict of `diagnose`, the scores and the mistakes.
        rows: How many rows to draw at random, or a list of positions. At most 50,000, and at
            most 60 MB of data. Of sequences, enough are drawn for about so many steps.
        against: Which of `"lime"`, `"shap"`, `"gradient"` and `"random"` to set beside the
            explanations of three rows.
        title: The page's heading.
        layer: As in `cen.explain`, like `attribute_names` and `output_names`.
        attributes_from: As in `faithfulness`, for the verdict and for `against`.
        subgroups: A label for each row, such as its sex or site. Each gets its own scores.
        groups: As in `diagnose`.
        verbose: Whether a long run shows progress.
    """
    against = [_checks.choice("against", one, PEERS) for one in np.atleast_1d(against).tolist()]
    total = _count(model, inputs)
    positions = draw_rows(rows, total, 0)
    if len(positions) > _MAX_ROWS:
        raise ValueError(f"A page holds at most {_MAX_ROWS:,} rows. Set `rows` lower.")
    given = {"y": y, "subgroups": subgroups, "groups": groups}
    for name, values in given.items():
        if isinstance(values, str):
            raise TypeError(f"`{name}` takes a value for each row, such as `X[{values!r}]`.")
        if values is not None and len(values) != total:
            raise ValueError(
                f"`{name}` needs one {'target' if values is y else 'label'} for each of the "
                f"{total:,} rows. Received {len(values):,}"
            )
    _checks.same_rows(inputs=(index := row_labels(inputs)) and index.as_index(), **given)
    inputs = reading.to_pandas(inputs)

    def open_rows(chosen: Array) -> Any:
        names = attribute_names, output_names
        return read(model, _take_inputs(model, inputs, chosen), layer, names, verbose)

    asked = len(positions)
    if asked > document.SAMPLE:
        sample = open_rows(positions[:: len(positions) // document.SAMPLE])
        count = len(sample.parts)
        if sample.parts.has_steps and not np.ndim(rows):
            steps = max(sample.parts.observed.sum() / count, 1)
            positions = draw_rows(max(1, int(np.divide(rows, steps))), total, 0)
            asked = int(len(positions) * steps)
        found = content.of_rows(sample, sample.parts, np.arange(count), range(count))[1]
        document.require_room(found, len(positions) / count, asked)
    subject, own = open_rows(positions), np.arange(len(positions))
    subject.input.index = None  # the labels were compared on all rows
    y, subgroups, groups = (
        None if one is None else _take(reading.to_pandas(one), positions) for one in given.values()
    )
    data = None if y is None else alignment.observe(subject, y, groups)
    parts = content.matched(subject, data)
    is_numbered = np.array_equal(parts.labels.levels[0], own) and not hasattr(inputs, "iloc")
    labels = positions if is_numbered else parts.labels.as_index()
    outcome, found = content.of_rows(subject, parts, own, labels)
    document.require_room(found, 1, asked)
    found |= content.of_model(subject, outcome, data, own, against, attributes_from, verbose)
    found |= {"title": "Model explorer" if title is None else str(title), "total": total}
    if subgroups is not None:
        names = np.array(list(map(str, subgroups)), object)
        found["subgroups"] = evidence.column("Subgroup", names[parts.owners])
    if data is not None:
        found["verdict"] = verdict.gather(subject, data, subgroups, attributes_from, 0, verbose)
    return Explorer(document.build(found))


def _is_several(model: object, inputs: Any) -> bool:
    """Whether it holds a model's inputs, and not its rows."""
    if isinstance(inputs, Mapping):
        return True
    has_several = is_plain_keras(model)
    return (
        has_several
        and isinstance(inputs, list | tuple)
        and all(hasattr(one, "shape") for one in inputs)
    )


def _count(model: object, inputs: Any) -> int:
    if isinstance(inputs, str) or (batches.is_stream(inputs) and not isinstance(inputs, Sequence)):
        raise TypeError(
            "`inputs` must be a table, arrays, or a list of texts or photos. From a dataset, take "
            f"some batches first. Received a {type(inputs).__name__}"
        )
    each = keras.tree.flatten(inputs) if _is_several(model, inputs) else [inputs]
    counts = {
        one.shape[0] if hasattr(one, "shape") else len(one) for one in each if one is not None
    }
    if len(counts) != 1 or 0 in counts:
        raise ValueError(
            f"All inputs need the same number of rows, above 0. Received {sorted(counts) or 0}"
        )
    return int(counts.pop())


def _take_inputs(model: object, inputs: Any, positions: Array) -> Any:
    if not _is_several(model, inputs):
        return _take(inputs, positions)
    return keras.tree.map_structure(
        lambda one: one if one is None else _take(one, positions), inputs
    )


def _take(values: Any, positions: Array) -> Any:
    if hasattr(values, "iloc"):
        return values.iloc[positions]
    if isinstance(values, Sequence):
        return [values[int(position)] for position in positions]
    return (
        keras.ops.take(values, positions, 0) if keras.ops.is_tensor(values) else values[positions]
    )
