"""Asks of a model and held-out rows whether its explanations can be believed."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cen import _checks
from cen._explain.subject import Subject, read
from cen.analysis._diagnosis import Diagnosis, alignment
from cen.analysis._diagnosis.attributes import check_attributes
from cen.analysis._diagnosis.context import check_context, check_dictionary
from cen.analysis._diagnosis.leaks import check_leaks
from cen.analysis._diagnosis.observations import Observations

_MIN_ROWS, _MAX_OBSERVATIONS = 30, 10_000


def diagnose(
    model: Any,
    inputs: Any,
    y: Any = None,
    *,
    layer: Any = None,
    attribute_names: Sequence[Any] | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> Diagnosis:
    """Checks whether the attributes and the context matter, the dictionary, and leaks.

    Give it rows that the model was not trained on: a few hundred or more. Of very many, it uses a
    random 10,000 rows or steps.

    Args:
        model: A Keras model with any contextual layer, or a fitted estimator.
        inputs: As in `cen.explain`, or the estimator's table.
        y: The targets, in the order of the rows. With several outputs, the contextual layer's.
            Leave it out for a dataset of (inputs, targets), which may be shuffled.
        layer: As in `cen.explain`.
        attribute_names: As in `cen.explain`.
        seed: For the shuffles and the folds.
        verbose: Whether a long run shows progress.
    """
    subject = read(model, inputs, layer, (attribute_names, None), verbose)
    return diagnose_subject(subject, y, seed, verbose)


def diagnose_subject(subject: Subject, y: Any, seed: int, verbose: bool) -> Diagnosis:
    rng = np.random.default_rng(_checks.integer("seed", seed, minimum=0))
    data = Observations.of(*alignment.match_output(subject, subject.targets(y)))
    if len(data) < _MIN_ROWS or len(data.parts) < 4:
        raise ValueError(
            f"A diagnosis needs at least {_MIN_ROWS} rows. Received {len(data.parts)}."
        )
    if len(data) > _MAX_OBSERVATIONS:
        count = max(4, len(data.parts) * _MAX_OBSERVATIONS // len(data))
        rows = np.sort(rng.choice(len(data.parts), count, replace=False))
        data = Observations.of(data.parts.take(rows), data.y[rows])
    data, is_shifted = alignment.match_base_rate(data)
    own = data.predict(data.parts)
    attributes, is_spurious = check_attributes(data, own, subject.takes_penalties, rng, verbose)
    if is_shifted:
        note = (
            " The model's probabilities are off the classes' shares in these rows, as after "
            "training with class weights. All figures are for probabilities shifted to match."
        )
        attributes = dataclasses.replace(attributes, answer=attributes.answer + note)
    leaks, suspects = check_leaks(data)
    context = check_context(data, own, subject.has_shared_weights, rng)
    dictionary = [] if subject.has_shared_weights else check_dictionary(data, own)
    return Diagnosis([attributes, context, *dictionary, leaks], is_spurious, suspects)
