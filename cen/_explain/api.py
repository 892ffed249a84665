"""`cen.explain` and `cen.explain_batches`."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks, _memory, _progress
from cen._explain import batches, names
from cen._explain.readout import Readout
from cen._types import Array
from cen.explanations._explanation import Explanation, from_parts
from cen.explanations._parts import Labels, Parts
from cen.layers._base import snapshot

_EXTRAS = ("finite", "context", "output", "targets")


def explain(
    model: keras.Model,
    inputs: Any,
    *,
    layer: str | keras.layers.Layer | None = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    batch_size: int = 256,
    verbose: bool = True,
) -> Explanation:
    """Returns the linear model that a contextual layer applied to each row.

    It takes one forward pass, in inference mode. It explains the contextual layer's output: any
    layers after that one are not part of the explanation.

    Args:
        model: A Functional, Sequential or subclassed model that calls a contextual layer, at any
            depth.
        inputs: Whatever `model.predict` takes: arrays, DataFrames, a list or dict of them, a
            `tf.data.Dataset`, a `PyDataset` or another finite iterable of batches.
        layer: The layer or its name, if the model has several.
        attribute_names: By default, the names of the DataFrame columns that the attributes come
            from, or the words of a `TextVectorization` in the model, or else "attribute 0" and so
            on. For token ids, give the vocabulary.
        output_names: One for each output. A lone sigmoid unit also takes both classes' names,
            the negative first.
        batch_size: Rows in one forward pass. A dataset keeps its own batches.
        verbose: Whether a run of more than two seconds shows a progress bar.

    Returns:
        A `cen.Explanation`. A warning names any rows that hold NaN or infinity.

    Example:
        ```python
        explanation = cen.explain(model, [images, surveys], attribute_names=questions)
        print(explanation[0])
        ```
    """
    given = attribute_names, output_names
    return from_parts(read_out(Readout.of(model, layer), inputs, given, verbose, batch_size)[0])


def explain_batches(
    model: keras.Model,
    inputs: Any,
    *,
    layer: str | keras.layers.Layer | None = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    batch_size: int = 4096,
    verbose: bool = True,
) -> Iterator[Explanation]:
    """Yields one Explanation for each batch and keeps none, for data that does not fit in memory.

    The arguments are those of `cen.explain`. Inputs may also be memory-mapped arrays. Row labels
    run on from batch to batch.
    """
    readout, given, start = Readout.of(model, layer), (attribute_names, output_names), 0
    pieces, shared, labels = _start(readout, inputs, given, verbose, batch_size, keeps_all=False)
    for fields in pieces:
        stop = start + len(fields["finite"])
        own = [np.arange(start, stop)] if labels is None else [a[start:stop] for a in labels.levels]
        yield from_parts(
            _assemble(fields, shared, (labels or Labels())._replace(levels=tuple(own)), start)[0]
        )
        start = stop


def read_out(
    readout: Readout, inputs: Any, given_names: Any, verbose: bool, batch_size: int = 256
) -> tuple[Parts, dict[str, Array]]:
    """Returns the explanation's parts, and any `context`, `output` and `targets`."""
    pieces, shared, labels = _start(readout, inputs, given_names, verbose, batch_size, True)
    collected, size, checked = [], 0, 2**28
    for piece in pieces:
        collected.append(piece)
        size += sum(value.nbytes for value in piece.values())
        if size > checked:  # joining the pieces takes as much again
            _memory.require(size, "Go batch by batch with `cen.explain_batches`.")
            checked += 2**28
    fields = {
        name: batches.join([piece.pop(name) for piece in collected]) for name in list(collected[0])
    }
    return _assemble(fields, shared, labels or Labels((np.arange(len(fields["finite"])),)))


def _start(
    readout: Readout, inputs: Any, given: Any, verbose: bool, batch_size: int, keeps_all: bool
) -> tuple[Iterator[dict[str, Array]], Callable[..., Parts], Labels | None]:
    """Returns each batch's fields, what makes `Parts` of them, and any DataFrame's labels."""
    batch_size = _checks.integer("batch_size", batch_size)
    arrays = None
    if batches.is_stream(inputs):
        count, source = batches.count_batches(inputs), batches.from_stream(inputs)
        if count is None and keeps_all:
            source = batches.limited(inputs, source)
    else:
        arrays = batches.to_arrays(inputs)
        count = -(-batches.count_rows(arrays) // batch_size)
        source = batches.from_arrays(arrays, batch_size)

    tracked = _progress.track(source, count, "Explaining", "batch", verbose, at_once=count is None)
    pieces = _run(readout, tracked)
    first_inputs, first = next(pieces, (None, None))
    if first is None:
        raise ValueError("`inputs` has no rows, so there is nothing to explain.")
    # Names are checked now, so that a slip in them does not cost a long run.
    make, (attribute_names, output_names) = snapshot(readout.layer), given
    if attribute_names is None and arrays is not None:
        attribute_names = names.column_names(readout, inputs, arrays)
    if attribute_names is None:
        attribute_names = names.vocabulary(readout, first_inputs)

    def shared(**fields: Any) -> Parts:
        return make(**fields).named(attribute_names, output_names)

    if count != 1:
        shared(**{name: value for name, value in first.items() if name not in _EXTRAS})
    labels = None if arrays is None else names.row_labels(inputs)
    return itertools.chain([first], (fields for _, fields in pieces)), shared, labels


def _assemble(
    fields: dict[str, Any], shared: Callable[..., Parts], labels: Labels, start: int = 0
) -> tuple[Parts, dict[str, Array]]:
    extras = {name: fields.pop(name) for name in _EXTRAS if name in fields}
    parts = shared(**fields, labels=labels)
    _warn_if_not_finite(parts, extras["finite"], start)
    return parts, extras


def _run(
    readout: Readout, source: Iterable[batches.Batch]
) -> Iterator[tuple[Any, dict[str, Array]]]:
    for inputs, rows, targets in source:
        fields = readout(inputs)
        size = batches.count_rows(inputs)
        if len(fields["attributes"]) != size:
            raise ValueError(
                f"The layer received {len(fields['attributes'])} rows for a batch of {size}, so "
                "its explanations cannot be matched to rows. Contextual layers take a steps axis "
                "themselves: do not fold it into the rows."
            )
        # The inputs too, because a ReLU can turn NaN into a plausible number.
        checked = [
            *keras.tree.flatten(inputs),
            fields["attributes"],
            fields["codes"],
            fields.get("offset"),
        ]
        fields["finite"] = np.logical_and.reduce(
            [_finite_rows(a) for a in checked if isinstance(a, np.ndarray) and a.dtype.kind == "f"]
        )
        if readout.wants.context and getattr(targets, "shape", (None,))[:1] == (size,):
            fields["targets"] = _backend.to_host(targets)
        yield inputs, {name: value[:rows] for name, value in fields.items()}


def _finite_rows(array: Array) -> Array:
    return np.asarray(np.isfinite(array).all(axis=tuple(range(1, array.ndim))))


def _warn_if_not_finite(parts: Parts, finite: Array, start: int) -> None:
    if not all(np.isfinite(array).all() for array in parts.learnt()):
        raise ValueError(
            "The layer's weights hold NaN or infinity, so training went wrong. Check the training "
            "data for missing values, or lower the learning rate, and train a new model."
        )
    if not finite.all():
        positions = np.flatnonzero(~finite)
        where = f"positions {_checks.listing(start + positions)}"
        if not np.array_equal(parts.labels.levels[0][positions], start + positions):
            where += f" (labels {_checks.listing(parts.labels.levels[0][positions])})"
        warnings.warn(
            f"The rows at {where} hold NaN or infinity, in the inputs or inside the model. Do not "
            "trust their explanations; impute or drop those values. Other rows are unaffected.",
            stacklevel=5,
        )
