"""One row's explanation of one output, as the displays and plots show it."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from cen import _checks
from cen._types import Array
from cen.explanations._parts import Parts, percent

_LONGEST = 60  # characters of a value that a display shows


class Output(NamedTuple):
    """A signed combination of outputs: one class, its opposite, or one against another."""

    name: str
    signs: Array  # (outputs,)


class RowView:
    """The only row of `parts`, by default for the output with the highest prediction."""

    def __init__(
        self, parts: Parts, output: Any = None, versus: Any = None, step: int | None = None
    ) -> None:
        at = locate(parts, step)
        with np.errstate(invalid="ignore"):  # a row with NaN is shown as NaN
            output = leading_cause(parts) if output is None else output
            if output is None:
                output = output_choices(parts)[max(0, parts.predicted_outputs()[at])]
            self.output, self.signs = choose_output(parts, output, versus)
            chance = self._probability(parts, at) if versus is None else ""
        # A softmax ignores what a word adds to all classes alike, so that must not count for one.
        self.is_centred = parts.family.is_relative and bool(parts.place_shape or parts.texts)
        self.signs = parts.family.centre(self.signs) if self.is_centred else self.signs
        self.subject = f"Row {parts.labels.first()}" + ("" if step is None else f", step {step}")
        self.units, terms = parts.family.wording.units, parts.terms(at)
        self.is_percent = parts.is_percent
        self.noun, self.names = terms.noun, terms.names
        self.values: Any = terms.values  # None for places, like the weights
        self.weights: Any = None if terms.weights is None else terms.weights @ self.signs
        self.contributions = terms.contributions @ self.signs
        self.bias = float(np.where(self.signs, parts.bias()[at], 0) @ self.signs)
        self._closing = [
            (name, float(np.where(self.signs, line[at], 0) @ self.signs))
            for name, line in parts.bias_lines().items()
        ]
        self.global_weights: Any = None  # like the changes, unless the layer has them
        self.changes: Any = None
        self.change_contributions: Any = None
        if terms.global_weights is not None:
            self.global_weights = terms.global_weights @ self.signs
            changes = self.weights - self.global_weights
            rounding = 1e-5 * np.abs(terms.global_weights) @ np.abs(self.signs)
            self.changes = np.where(np.abs(changes) <= rounding, 0, changes)
            scales = 1 / parts.linear().in_own_units(np.ones((len(changes), 1)))[:, 0]
            self.change_contributions = self.changes * scales * parts.attributes[at]
        score = parts.score_text.format(self.contributions.sum(dtype=float) + self.bias)
        self.headline = f"{self.subject}, {self.output}: {score}{chance}"

    def _probability(self, parts: Parts, at: tuple[int, ...]) -> str:
        if not parts.family.has_distribution:
            return ""
        signed = parts.predict()[at][: parts.num_outputs] @ self.signs
        rounded = f"{signed + (self.signs.sum() < 0):.3f}"
        return ", probability " + {"0.000": "below 0.001", "1.000": "above 0.999"}.get(
            rounded, rounded
        )

    def largest(self, count: int) -> tuple[Array, list[tuple[str, float]]]:
        """Positions of the largest contributions but zeros, and all else that makes the score."""
        order = np.argsort(-np.nan_to_num(np.abs(self.contributions), nan=np.inf), kind="stable")
        order = order[self.contributions[order] != 0]
        if len(order) <= count + 1:
            return order, self._closing
        others, plural = order[count:], "patches" if self.noun == "patch" else f"{self.noun}s"
        total = float(self.contributions[others].sum(dtype=float))
        return order[:count], [(f"{len(others)} other {plural}", total), *self._closing]

    def write(self, contribution: float) -> str:
        """A contribution as a label, in percent if the explanation is."""
        return f"{percent(contribution):+,.1f}%" if self.is_percent else f"{contribution:+.3g}"

    def label(self, position: int) -> str:
        if self.values is None or not show_value(self.values[position]):
            return self.names[position]
        link = "=" if self.noun == "attribute" else "at"
        return f"{self.names[position]} {link} {show_value(self.values[position])}"


def output_choices(parts: Parts) -> list[str]:
    """The names that `Parts.predicted_outputs` counts."""
    return [*parts.names.outputs, *filter(None, [parts.names.negative])]


def leading_cause(parts: Parts) -> str | None:
    """The first row's likeliest cause within the grid, for hazards."""
    causes, grid = list(parts.family.causes()), parts.family.time_grid
    if not causes or grid is None:
        return None
    return causes[parts.family.risk(parts.scores()[:1].astype(float), grid[-1]).argmax()]


def choose_output(parts: Parts, output: str | int, versus: str | int | None = None) -> Output:
    """Resolves an output's name or position, or the negative class's name."""
    if versus is not None:
        first, second = choose_output(parts, output), choose_output(parts, versus)
        if not parts.family.is_relative:
            raise ValueError("`versus` compares two softmax classes or tags. This model has none.")
        return Output(f"{first.name} against {second.name}", first.signs - second.signs)
    names = parts.names.outputs
    if isinstance(output, str) and output == parts.names.negative:
        return Output(output, -np.ones(1))
    if isinstance(output, str) and output in names:
        output = names.index(output)
    if isinstance(output, str) and output in (causes := parts.family.causes()):
        own = np.flatnonzero(causes[output])
        return Output(names[own[0]] if len(own) == 1 else output, causes[output])
    if isinstance(output, bool) or not _is_position(output, len(names)):
        known = dict.fromkeys([*parts.family.causes(), *output_choices(parts)])
        raise ValueError(
            f"`output` must be one of {_checks.listing(known)}, or a position below {len(names)}. "
            f"Received: output={output!r}"
        )
    return Output(names[int(output)], np.eye(len(names))[int(output)])


def required_output(
    parts: Parts, output: str | int | None, versus: str | int | None = None
) -> Output:
    choices = list(parts.family.causes() or parts.names.outputs)
    if output is None and len(choices) > 1:
        raise ValueError(
            "Each output has its own weights, so choose one with `output=`: "
            f"{_checks.listing(choices)}."
        )
    return choose_output(parts, choices[0] if output is None else output, versus)


def choose_attribute(parts: Parts, attribute: str | int) -> int:
    names = parts.names.attributes
    position: Any = names.index(attribute) if attribute in names else attribute
    if not _is_position(position, len(names)):
        raise ValueError(
            f"`attribute` must be one of {_checks.listing(names)}, or a position. Received:"
            f" attribute={attribute!r}"
        )
    return int(position) % len(names)


def show_value(value: str | float | None, digits: int = 4) -> str:
    """An attribute's value: a number, or a table's level."""
    if isinstance(value, str | bool | np.bool_):
        text = " ".join(str(value).split())
        return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."
    if value is None or np.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _is_position(value: object, count: int) -> bool:
    return isinstance(value, numbers.Integral) and -count <= int(value) < count


def locate(parts: Parts, step: int | None) -> tuple[int, ...]:
    if parts.mask is None:
        if step is not None:
            raise ValueError(f"This explanation has no steps. Received: step={step!r}")
        return (0,)
    if step is None or not _is_position(step, parts.mask.shape[1]) or not parts.mask[0, step]:
        raise ValueError(
            "This row is a sequence, so `step` must name one of its real steps: "
            f"{_checks.listing(np.flatnonzero(parts.mask[0]))}. Received: step={step!r}"
        )
    return (0, step)
