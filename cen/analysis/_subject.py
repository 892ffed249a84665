"""Lets the analyses take a Keras model and a fitted estimator alike."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks
from cen._explain.api import read_out
from cen._explain.readout import Readout
from cen._types import Array
from cen.explanations._export import row_index
from cen.explanations._naming import name_axes
from cen.explanations._parts import Parts
from cen.layers._base import ContextualLayer


@dataclasses.dataclass(frozen=True)
class Subject:
    parts: Parts
    estimator: Any = None
    table: Any = None  # what the estimator received
    layer: ContextualLayer | None = None
    context: Array | None = None  # what the layer received
    seconds: float = 0.0  # that the explanation took, with any compiling
    output: Array | None = None  # the whole Keras model's
    loss: Any = None
    stream_targets: Array | None = None  # read in the same pass as the inputs

    def targets(self, y: Any) -> Any:
        if self.stream_targets is not None and (y is None or _is_shuffle(y, self.stream_targets)):
            return self.stream_targets
        if y is None:
            raise ValueError(
                "`y` is missing. Pass the targets, or a dataset whose batches are (inputs, targets)"
                " with one array of targets."
            )
        warn_if_reordered(self.parts, y, "y")
        if self.estimator is not None:
            return self.estimator._layer_targets(y)
        return _backend.to_host(y) if keras.ops.is_tensor(y) else y


def _is_shuffle(given: Any, streamed: Array) -> bool:
    """Whether both hold the same targets. Only the stream's are sure to be in the rows' order."""
    given = _backend.to_host(given)
    if given.size != streamed.size or given.dtype.kind not in "biuf":
        return False
    return np.allclose(np.sort(given, axis=None), np.sort(streamed, axis=None))


def read(
    model: Any,
    inputs: Any,
    layer: Any = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    *,
    with_layer: bool = False,
    verbose: bool = True,
) -> Subject:
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "named_steps"):  # a scikit-learn Pipeline
        model, inputs = model[-1], model[:-1].transform(inputs) if len(model) > 1 else inputs
    start = time.perf_counter()
    if isinstance(model, keras.Model):
        readout = Readout.of(model, layer, True)
        parts, extras = read_out(readout, inputs, attribute_names, output_names, verbose=verbose)
        _require_finite(parts)
        seconds, loss = time.perf_counter() - start, getattr(model, "loss", None)
        return Subject(
            parts,
            None,
            None,
            readout.layer,
            extras["context"],
            seconds,
            extras.get("output"),
            loss,
            extras.get("targets"),
        )
    if not hasattr(model, "model_inputs"):
        raise TypeError(
            "`model` must be a `keras.Model` with a contextual layer, or a fitted estimator from "
            f"`cen.estimators`. Received a {type(model).__name__}"
        )
    parts = _rename(model.explain(inputs)._parts, attribute_names, output_names)
    if not with_layer:
        return Subject(parts, model, inputs)
    seconds = time.perf_counter() - start
    readout = Readout.of(model.model_, None, True)
    _, extras = read_out(readout, model.model_inputs(inputs), verbose=verbose)
    return Subject(parts, model, inputs, readout.layer, extras["context"], seconds)


def _rename(parts: Parts, attribute_names: Any, output_names: Any) -> Parts:
    if attribute_names is not None:
        count = len(parts.attribute_names)
        names = _checks.names("attribute_names", attribute_names, count, "attribute columns")
        parts = parts.replace(attribute_names=names)
    if output_names is not None:
        named = name_axes(vars(parts), None, output_names)
        parts = parts.replace(**named | {"attribute_names": parts.attribute_names})
    return parts


def _require_finite(parts: Parts) -> None:
    for array in (parts.attributes, parts.codes):
        bad = ~np.isfinite(array).reshape(len(parts), -1).all(axis=1)
        if bad.any():
            raise ValueError(
                f"The rows at positions {_checks.listing(np.flatnonzero(bad))} hold NaN or "
                "infinity, which would spoil every figure. Impute or drop them."
            )


def warn_if_reordered(parts: Parts, values: Any, name: str) -> None:
    if not np.array_equal(parts.labels[0], range(len(parts))):  # positions say nothing
        _checks.same_order(row_index(parts), values, name)


def choose_rows(rows: Any, count: int) -> Array:
    """A number means the first so many rows, and a list means positions."""
    if np.ndim(rows) == 0:
        return np.arange(min(_checks.integer("rows", rows), count))
    positions = np.asarray(rows)
    if positions.dtype.kind == "b" and positions.shape == (count,):
        positions = np.flatnonzero(positions)
    is_list = positions.ndim == 1 and positions.size and positions.dtype.kind in "iu"
    if not is_list or positions.min() < -count or positions.max() >= count:
        raise ValueError(
            f"`rows` must be a count, or a list of positions below {count}. Received: rows={rows!r}"
        )
    return np.asarray(positions % count)
