"""What a counterfactual must reach."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cen import _checks, survival
from cen._table import spelling
from cen._types import Array
from cen.explanations._linear_parts import LinearParts

# A prediction must clear its boundary by this much, or other rounding could undo it.
_CLEARANCE = 1e-5


class Goal(NamedTuple):
    """What to reach, as two functions that take (copies, outputs) scores and give (copies,)."""

    margin: Callable[[Array], Array]  # it rises toward the goal, and is positive there
    prediction: Callable[[Array], Array]

    def is_met(self, scores: Array) -> Array:
        """Whether a row meets the goal as it is, for which it needs no clearance."""
        return self.margin(scores) > -_CLEARANCE

    def slopes(self, scores: Array) -> Array:
        """(outputs,): the slopes of one row's margin."""
        steps = 1e-3 * np.eye(len(scores)) * max(1, np.abs(scores).max())
        return self.margin(scores + steps) - self.margin(scores - steps)


def read(target: Any, parts: LinearParts, classes: Any, output: Any, at: Any) -> Goal:
    """The goal for a target. `classes` are an estimator's, in the order of its scores."""
    family = parts.family
    if at is not None and family.time_grid is None:
        raise ValueError(f"`at` is a time, for survival models. Received: at={at!r}")
    if isinstance(target, tuple | list) and len(target) == 2:
        return _of_range(read_range("`target`", target), _predictor(parts, classes, output, at))
    if not family.has_classes or (parts.num_outputs > 1 and not family.is_relative):
        raise ValueError(
            f"Here `target` must be a (low, high) range of the prediction. Received: {target!r}"
        )
    place = _class("target", target, parts, classes)

    def margin(scores: Array) -> Array:
        logits = scores if family.is_relative else np.hstack([0 * scores, scores])
        return logits[:, place] - np.delete(logits, place, axis=1).max(axis=1) - _CLEARANCE

    return Goal(margin, lambda scores: family.as_table(family.predict(scores))[:, 0, place])


def read_range(name: str, ends: Sequence) -> tuple[float, float]:
    """Checks a (low, high) range. None is an open end."""
    low, high = (
        limit if one is None else one for one, limit in zip(ends, (-np.inf, np.inf), strict=True)
    )
    if not (isinstance(low, numbers.Real) and isinstance(high, numbers.Real) and low <= high):
        raise ValueError(f"{name} must be two numbers, the lower one first. Received: {ends!r}")
    return float(low), float(high)


def _of_range(ends: tuple[float, float], predict: Callable[[Array], Array]) -> Goal:
    def margin(scores: Array) -> Array:
        values = predict(scores)
        gaps = np.minimum(values - ends[0], ends[1] - values)
        return gaps / unit - _CLEARANCE

    # An end at 0 or 1 is often only the edge of what a probability can be.
    finite = [abs(one) for one in ends if one and np.isfinite(one)]
    unit = min(max(finite, default=1.0), ends[1] - ends[0]) or 1.0
    ends = (
        ends[0] - 2 * _CLEARANCE * unit * (ends[0] == 0),
        ends[1] + 2 * _CLEARANCE * unit * (ends[1] == 1),
    )
    return Goal(margin, predict)


def _class(argument: str, label: object, parts: LinearParts, classes: Array | None) -> int:
    names = list(parts.names.outputs)
    names = names if names[1:] else [parts.names.negative or f"not {names[0]}", *names]
    for options in (names, list(range(len(names)))) if classes is None else (classes.tolist(),):
        texts = list(map(spelling.as_text, options))
        if (found := spelling.Vocabulary(texts).find(label)) is not None:
            return texts.index(found)
    known = _checks.listing(names if classes is None else classes, 20)
    raise ValueError(f"`{argument}` must be one of the classes {known}. Received: {label!r}")


def _predictor(parts: LinearParts, classes: Any, output: Any, at: Any) -> Callable[[Array], Array]:
    family = parts.family
    if family.time_grid is not None and at is None:
        if output is not None:
            raise ValueError("For the risk of one cause, also pass the time that it is by, `at=`.")
        return lambda s: -survival.restricted_mean_time(family.curves(s), family.time_grid)
    if family.has_classes and output is not None and (family.is_relative or parts.num_outputs == 1):
        place = _class("output", output, parts, classes)
        return lambda scores: family.as_table(family.predict(scores))[:, 0, place]
    names = list(parts.names.outputs)
    if at is not None:
        family.wording.name_risks(parts.names.outputs, at)
        names = list(family.causes()) or ["risk"]
    if isinstance(output, int) and at is None and output in range(len(names)):
        output = names[output]
    if output not in names and (output is not None or len(names) > 1):
        raise ValueError(f"Say what the range is of, with `output=`: {_checks.listing(names, 20)}.")
    place = 0 if output is None else names.index(output)
    return lambda scores: family.risk(scores, at)[:, place]
