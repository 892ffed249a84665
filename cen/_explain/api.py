"""`cen.explain` and `cen.explain_batches`."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from cen._explain import scaling
from cen._explain.reader import Reader
from cen._explain.subject import open_subject
from cen.explanations._explanation import Explanation, from_parts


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
    if hasattr(model, "get_params"):
        subject = open_subject(model, inputs, layer, (attribute_names, output_names), verbose)
        return from_parts(subject.parts)
    reader = reader_for(model, layer, (attribute_names, output_names))
    return from_parts(scaling.apply(reader.read(inputs, verbose, batch_size)[0], scaler))


def explain_batches(
    model: keras.Model,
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
    reader = reader_for(model, layer, (attribute_names, output_names))
    for parts in reader.read_batches(inputs, verbose, batch_size):
        yield from_parts(scaling.apply(parts, scaler))


@functools.singledispatch
def reader_for(model: Any, layer: Any, given_names: tuple[Any, Any]) -> Any:
    """A `Reader`. A model that takes raw input, such as strings, registers its own."""
    return Reader(model, layer, given_names, is_for_one_call=True)
