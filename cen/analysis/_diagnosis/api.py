"""Asks of a model and held-out rows whether its explanations can be believed."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cen import _checks
from cen._explain.keras_subject import KerasSubject
from cen._explain.opening import read
from cen._explain.subject import Subject
from cen._types import ArrayLike, LayerChoice
from cen.analysis._diagnosis import UNEXAMINED, Diagnosis, Finding, alignment
from cen.analysis._diagnosis.attributes import check_attributes, check_offset, check_skill
from cen.analysis._diagnosis.context import NEGLIGIBLE, check_context, check_dictionary
from cen.analysis._diagnosis.inputs import check_input
from cen.analysis._diagnosis.leaks import check_leaks
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._diagnosis.removal import check_removal
from cen.analysis._diagnosis.shares import Split, check_shares
from cen.analysis._diagnosis.weights import check_weights
from cen.explanations._linear_parts import LinearParts
from cen.explanations._pooled_parts import AveragedParts

_MIN_ROWS, _FEW_ROWS, _MAX_OBSERVATIONS = 30, 100, 10_000


def diagnose(
    model: Any,
    inputs: Any,
    y: ArrayLike | None = None,
    *,
    layer: LayerChoice = None,
    attribute_names: Sequence[Any] | None = None,
    seed: int = 0,
    verbose: bool = True,
    attributes_from: Callable[[Any], Any] | None = None,
    groups: ArrayLike | None = None,
) -> Diagnosis:
    """Checks a model's skill, its explanations by shuffling and by removal, its weights, and leaks.

    Give it rows that the model was not trained on: a few hundred or more, and at least 30. Of very
    many, it uses a random 10,000 rows or steps.

    Args:
        model: A Keras model with any contextual layer, or a fitted estimator.
        inputs: As in `cen.explain`, or the estimator's table.
        y: The targets, in the order of the rows. With several outputs, the contextual layer's.
            Leave it out for a dataset of (inputs, targets), which may be shuffled.
        layer: As in `cen.explain`.
        attribute_names: As in `cen.explain`.
        seed: For the shuffles and the folds.
        verbose: Whether a long run shows progress.
        attributes_from: As in `faithfulness`. Without it, a model whose context is a separate
            input is not checked by removal.
        groups: As in `confirm_weights`.
    """
    subject = read(model, inputs, layer, (attribute_names, None), verbose)
    data = alignment.observe(subject, y, groups)
    return diagnose_subject(subject, data, attributes_from, seed, verbose)


def diagnose_subject(
    subject: Subject, data: Observations, attributes_from: Callable | None, seed: int, verbose: bool
) -> Diagnosis:
    rng = np.random.default_rng(_checks.integer("seed", seed, minimum=0))
    if len(data) < _MIN_ROWS or data.clusters().max() < 3:
        groups = ", and any `groups` must be 4 or more" * (len(data) >= _MIN_ROWS)
        raise ValueError(
            f"A diagnosis needs at least {_MIN_ROWS} rows{groups}. Received {len(data.parts)} rows."
        )
    if len(data) > _MAX_OBSERVATIONS:
        count = max(4, len(data.parts) * _MAX_OBSERVATIONS // len(data))
        data = data.take(np.sort(rng.choice(len(data.parts), count, replace=False)))
    data, is_shifted = alignment.match_base_rate(data)
    own = data.predict(data.parts)
    skill, nothing = check_skill(data, own, rng)
    if is_shifted:
        note = (
            " The model's probabilities are off the classes' shares in these rows, as after "
            "training with class weights. All figures are for probabilities shifted to match."
        )
        skill = dataclasses.replace(skill, answer=skill.answer + note)
    findings, is_pooled = [skill], bool(data.parts.place_shape)
    is_keras, has_weights = isinstance(subject, KerasSubject), isinstance(data.parts, LinearParts)
    has_skill = skill.status != "problem"
    inputs = list(data.parts.inputs)
    has_columns = len(data.parts.names.attributes) > len(inputs)
    if not (
        is_pooled or inputs
    ):  # there a place's bias is evidence too, so only removal can judge it
        reference = nothing if has_skill else None
        findings.append(check_attributes(data, own, reference, is_keras, rng, verbose))
    elif is_pooled and data.parts.offset is not None:
        findings.append(check_offset(data))
    if has_skill:
        findings += check_removal(subject, attributes_from, rng)
    is_spurious = any(one.status == "problem" for one in findings[1:])
    is_global = subject.fit.has_shared_weights or (not is_pooled and len(data.parts.atoms) == 1)
    # An estimator's weights hold each column's own curve, which is no change by the context.
    has_split = is_keras and data.parts.is_exact and not (is_pooled or is_global)
    split = Split.of(data) if has_split else None
    findings += [check_input(data, own, name) for name in inputs]
    if has_weights and not inputs:
        findings.append(check_context(data, own, nothing, is_global, split, rng))
    if split is not None:
        findings.append(check_shares(split, own))
    if not has_skill:
        question = "Do removal and these rows' outcomes bear the weights out?"
        answer = "Without skill there is nothing to bear out."
        findings.append(Finding(question, UNEXAMINED, answer, "Get a better model first."))
    elif has_weights and has_columns and not isinstance(data.parts, AveragedParts):
        findings.append(check_weights(subject, data, verbose))
    # The default form sets unearned changes to zero, and its atoms then have nothing to say.
    is_idle = split and data.parts.mean_codes is not None and split.shares()[1] < NEGLIGIBLE
    if not (subject.fit.has_shared_weights or is_idle or is_pooled):
        findings += check_dictionary(data, own)
    suspects: list[str] = []
    if has_columns:
        leaks, suspects = check_leaks(data)
        findings.append(leaks)
    if len(data) < _FEW_ROWS:
        answer = f"With {len(data)} rows, only gross faults show."
        findings.append(Finding("Are there subtler faults?", UNEXAMINED, answer, "Pass more rows."))
    return Diagnosis(findings, is_spurious, suspects)
