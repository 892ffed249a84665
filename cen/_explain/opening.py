"""Makes the Subject of any model. Our own models and estimators make theirs themselves."""

from typing import Any

import keras

from cen import _checks
from cen._explain.keras_subject import KerasSubject
from cen._explain.names import row_labels
from cen._explain.readout import FROM_MODEL
from cen._explain.subject import Subject
from cen._types import LayerChoice


def is_plain_keras(model: object) -> bool:
    """Whether it is a user's own Keras model, which takes arrays."""
    return isinstance(model, keras.Model) and not hasattr(model, "__cen_subject__")


def open_subject(
    model: Any, inputs: Any, layer: LayerChoice, names: tuple[Any, Any], verbose: bool
) -> Subject:
    """Makes a model's Subject. `names` are those of the attributes and of the outputs, or None."""
    labels = row_labels(inputs)
    model, inputs = _unwrap(model, inputs)
    if is_plain_keras(model):
        subject: Subject = KerasSubject(model, inputs, layer, names, verbose)
    elif hasattr(model, "__cen_subject__"):
        subject = model.__cen_subject__(inputs, layer, names, verbose)
    else:
        raise TypeError(
            "`model` must be a `keras.Model` with a contextual layer, or a fitted estimator from "
            f"`cen.estimators`. Received a {type(model).__name__}. {FROM_MODEL}"
        )
    subject.input.index = labels and labels.as_index()
    return subject


def _unwrap(model: Any, inputs: Any) -> tuple[Any, Any]:
    """The estimator inside any scikit-learn searches and Pipelines, and the table that it gets."""
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "named_steps"):
        return model, inputs
    return _unwrap(model[-1], model[:-1].transform(inputs) if len(model) > 1 else inputs)


def read(model: Any, inputs: Any, layer: Any, names: tuple[Any, Any], verbose: bool) -> Subject:
    """Opens the Subject, explains all its rows, and refuses any that hold NaN."""
    subject = open_subject(model, inputs, layer, names, verbose)
    bad = subject.parts.bad_rows()
    if len(bad):
        raise ValueError(
            f"The rows at positions {_checks.listing(bad)} hold NaN or infinity, which would spoil "
            "every figure. Impute or drop them."
        )
    return subject
