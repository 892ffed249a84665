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
from cen._types import Array, LayerChoice
from cen.analysis import _files
from cen.analysis._diagnosis import alignment
from cen.analysis._explorer import cells, document, evidence, judging, outcome
from cen.analysis._posthoc.faithfulness import PEERS, draw_rows
from cen.explanations._labels import Labels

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
    verbose: bool = True,
) -> Explorer:
    """Returns a page in which to browse a model, its rows and their explanations.

    It shows itself in a notebook, and `save(path)` writes it as one file that opens offline. The
    page contains its rows' values, texts or photos, so treat it as you treat the data.

    Args:
        model: A fitted estimator, or a Keras model with one prediction a row.
        inputs: The estimator's table, or the model's arrays, texts or photos.
        y: The targets, to show how well the model does and where it errs.
        rows: How many rows to draw at random, or a list of positions. At most 50,000, and at
            most 60 MB of data.
        against: Which of `"lime"`, `"shap"`, `"gradient"` and `"random"` to set beside the
            explanations of three rows.
        title: The page's heading.
        layer: As in `cen.explain`, like `attribute_names` and `output_names`.
        attributes_from: As in `faithfulness`, for `against`.
        verbose: Whether a long run shows progress.
    """
    against = [_checks.choice("against", one, PEERS) for one in np.atleast_1d(against).tolist()]
    total = _count(model, inputs)
    positions = draw_rows(rows, total, 0)
    if len(positions) > _MAX_ROWS:
        raise ValueError(f"A page holds at most {_MAX_ROWS:,} rows. Set `rows` lower.")
    if y is not None and len(y) != total:
        raise ValueError(
            f"`y` needs one target for each of the {total:,} rows. Received {len(y):,}"
        )
    _checks.same_rows(inputs=(given := row_labels(inputs)) and given.as_index(), y=y)
    inputs, y = reading.to_pandas(inputs), reading.to_pandas(y)

    def open_rows(chosen: Array) -> Any:
        names = attribute_names, output_names
        return read(model, _take_inputs(model, inputs, chosen), layer, names, verbose)

    if len(positions) > document.SAMPLE:
        sample = open_rows(positions[:: len(positions) // document.SAMPLE])
        views = outcome.views(sample.parts)
        document.require_room(
            evidence.gather(sample, sample.parts, views) | cells.gather(sample.parts, views),
            len(positions) / len(sample.parts),
            len(positions),
        )
    subject = open_rows(positions)
    subject.input.index = None  # the labels were compared on all rows
    data = None if y is None else alignment.observe(subject, _take(y, positions), None)
    try:
        parts = alignment.match(subject, subject.parts)[0]
    except ValueError:
        parts = subject.parts.replace(note="The model goes on to change the scores shown here")
    views, labels = outcome.views(parts), parts.labels
    if np.array_equal(labels.levels[0], range(len(parts))) and not hasattr(inputs, "iloc"):
        labels = Labels((positions,))
    content = {
        "title": "Model explorer" if title is None else str(title),
        "total": total,
        "labels": list(map(str, labels.as_index())),
        "outcome": outcome.describe(parts, views),
        **evidence.gather(subject, parts, views),
        **cells.gather(parts, views),
        **evidence.of_glass_box(subject, views),
        "truth": None if data is None else judging.truth(data, views),
        "peers": judging.peers(subject, against, attributes_from, verbose) if against else None,
    }
    document.require_room(content, 1, len(positions))
    return Explorer(document.build(content))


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
