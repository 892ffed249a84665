"""One row's explanation of one output, as the displays and plots show it."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.explanations._parts import Parts


@dataclasses.dataclass(frozen=True)
class Output:
    """A signed combination of outputs: one class, its opposite, or one against another."""

    name: str
    signs: Array  # (outputs,)


@dataclasses.dataclass(frozen=True)
class RowView:
    subject: str  # which row, and step
    output: str
    units: str
    noun: str  # what the names name
    names: Sequence[str]
    values: Any  # None for places, like the weights
    weights: Any
    contributions: Array
    bias: float  # without the offset
    offset: float | None
    probability: float | None
    bias_name: str
    score_text: str

    @property
    def score(self) -> float:
        return float(self.contributions.sum(dtype=float)) + self.bias + (self.offset or 0)

    @property
    def headline(self) -> str:
        text = f"{self.subject}, {self.output}: {self.score_text.format(self.score)}"
        if self.probability is None:
            return text
        rounded = f"{self.probability:.3f}"
        rounded = {"0.000": "below 0.001", "1.000": "above 0.999"}.get(rounded, rounded)
        return f"{text}, probability {rounded}"

    def largest(self, count: int) -> tuple[Array, str | None, float]:
        """Positions of the largest contributions but zeros, then a label and total for the rest."""
        order = np.argsort(-np.nan_to_num(np.abs(self.contributions), nan=np.inf), kind="stable")
        order = order[self.contributions[order] != 0]
        if len(order) <= count + 1:
            return order, None, 0.0
        others = order[count:]
        total = float(self.contributions[others].sum(dtype=float))
        return order[:count], f"{len(others)} other {plural(self.noun)}", total

    def label(self, position: int) -> str:
        if self.values is None or not show_value(self.values[position]):
            return self.names[position]
        link = "=" if self.noun == "attribute" else "at"
        return f"{self.names[position]} {link} {show_value(self.values[position])}"


def plural(noun: str) -> str:
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def output_choices(parts: Parts) -> list[str]:
    """The names that `Parts.predicted_outputs` counts."""
    return [*parts.names.outputs, *filter(None, [parts.names.negative])]


def leading_cause(parts: Parts) -> str | None:
    """For hazards, the first row's likeliest cause within the grid."""
    causes, grid = list(parts.family.pools()), parts.family.time_grid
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
    if isinstance(output, str) and output in (pools := parts.family.pools()):
        own = np.flatnonzero(pools[output])
        return Output(names[own[0]] if len(own) == 1 else output, pools[output])
    if isinstance(output, bool) or not _is_position(output, len(names)):
        known = dict.fromkeys([*parts.family.pools(), *output_choices(parts)])
        raise ValueError(
            f"`output` must be one of {_checks.listing(known)}, or a position below {len(names)}. "
            f"Received: output={output!r}"
        )
    return Output(names[int(output)], np.eye(len(names))[int(output)])


def required_output(
    parts: Parts, output: str | int | None, versus: str | int | None = None
) -> Output:
    choices = list(parts.family.pools() or parts.names.outputs)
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


def show_value(value: Any, digits: int = 4) -> str:
    """An attribute's value: a number, or a table's level."""
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if value is None or np.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def view_row(
    parts: Parts,
    output: str | int | None = None,
    versus: str | int | None = None,
    step: int | None = None,
) -> RowView:
    """Views the only row of `parts`, by default for the output with the highest prediction."""
    at = locate(parts, step)
    with np.errstate(invalid="ignore"):  # a row with NaN is shown as NaN
        if output is None:
            output = leading_cause(parts)
        if output is None:
            output = output_choices(parts)[max(0, parts.predicted_outputs()[at])]
        chosen, probability = choose_output(parts, output, versus), None
        if parts.family.has_distribution and versus is None:
            predicted = parts.predict()[at][: parts.num_outputs]
            probability = float(predicted @ chosen.signs) + float(chosen.signs.sum() < 0)
    terms, offset = parts.terms(at), None
    if parts.full_offset is not None:
        offset = float(parts.full_offset[at] @ chosen.signs)
    return RowView(
        subject=f"Row {parts.labels.first()}" + ("" if step is None else f", step {step}"),
        output=chosen.name,
        units=parts.family.wording.units,
        noun=terms.noun,
        names=terms.names,
        values=terms.values,
        weights=None if terms.weights is None else terms.weights @ chosen.signs,
        contributions=terms.contributions @ chosen.signs,
        bias=float(np.where(chosen.signs, parts.bias()[at], 0) @ chosen.signs) - (offset or 0),
        offset=offset,
        probability=probability,
        bias_name=parts.bias_name,
        score_text=parts.score_text,
    )


def _is_position(value: Any, count: int) -> bool:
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
