"""`cen.explain` and `cen.explain_batches`."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from cen._explain import batches, scaling
from cen._explain.opening import is_plain_keras, open_subject
from cen._explain.reader import Reader
from cen._types import LayerChoice
from cen.explanations._explanation import Explanation, from_parts
from cen.explanations._labels import Labels


def explain(
    model: Any,
    inputs: Any,
    *,
    layer: str | keras.layers.Layer | None = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    scaler: Any = None,
    batch_size: int = 256,
    verbose: bool = True,
) -> Explanation:
    """Returns the linear model that a contextual layer applied to each row.

    It takes one forward pass, in inference mode. It explains the contextual layer's output: any
    layers after that one are not part of the explanation.

    Args:
        model: A Functional, Sequential or subclassed model that calls a contextual layer, at any
            depth. Or a fitted estimator, alone or in a Pipeline or a search.
        inputs: Whatever `model.predict` takes: arrays, DataFrames, a list or dict of them, a
            `tf.data.Dataset`, a `PyDataset` or another finite iterable of batches.
        layer: The layer or its name, if the model has several.
        attribute_names: By default, the names of the DataFrame columns that the attributes come
            from, or the words of a `TextVectorization` in the model, or else "attribute 0" and so
            on. For token ids, give the vocabulary.
        output_names: One for each output. A lone sigmoid unit also takes both classes' names,
            the negative first.
        scaler: How the attributes were standardised: a fitted `StandardScaler`, or a pair (means,
            scales). Displays then use the attributes' own units, as they do unasked for a
            `Normalization` layer in the model. The arrays stay as the layer saw them.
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
    if not is_plain_keras(model):
        subject = open_subject(model, inputs, layer, (attribute_names, output_names), verbose)
        return from_parts(subject.parts)
    reader = Reader(model, layer, (attribute_names, output_names), is_for_one_call=True)
    return from_parts(scaling.apply(reader.read(inputs, verbose, batch_size)[0], scaler))


def explain_batches(
    model: Any,
    inputs: Any,
    *,
    layer: str | keras.layers.Layer | None = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    scaler: Any = None,
    batch_size: int = 4096,
    verbose: bool = True,
) -> Iterator[Explanation]:
    """Yields one Explanation for each batch and keeps none, for data that does not fit in memory.

    The arguments are those of `cen.explain`. Inputs may also be memory-mapped arrays. Row labels
    run on from batch to batch.
    """
    if not is_plain_keras(model):
        yield from _explain_pieces(
            model, inputs, layer, (attribute_names, output_names), batch_size
        )
        return
    reader = Reader(model, layer, (attribute_names, output_names), is_for_one_call=True)
    for parts in reader.read_batches(inputs, verbose, batch_size):
        yield from_parts(scaling.apply(parts, scaler))


def _explain_pieces(
    model: Any, inputs: Any, layer: LayerChoice, names: tuple[Any, Any], size: int
) -> Iterator[Explanation]:
    if batches.is_stream(inputs) and not isinstance(inputs, Sequence):
        pieces = (keras.utils.unpack_x_y_sample_weight(one)[0] for one in batches.items(inputs))
    else:
        rows = getattr(inputs, "iloc", inputs)
        pieces = (rows[start : start + size] for start in range(0, len(inputs), size))
    start = 0
    for piece in pieces:
        parts = open_subject(model, piece, layer, names, False).parts
        positions = Labels((np.arange(start, start := start + len(parts)),))
        yield from_parts(parts if batches.is_pandas(piece) else parts.replace(labels=positions))
