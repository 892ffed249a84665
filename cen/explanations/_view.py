"""One row's explanation of one output, as the displays and plots show it."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.explanations import _outcomes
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
    names: tuple[str, ...]
    values: Array
    weights: Array
    contributions: Array
    bias: float
    probability: float | None

    @property
    def score(self) -> float:
        return float(self.contributions.sum(dtype=float)) + self.bias

    @property
    def headline(self) -> str:
        text = f"{self.subject}, {self.output}: score {self.score:.4g}"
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
        return order[:count], f"{len(others)} other attributes", total


def score_units(parts: Parts) -> str:
    if parts.link == "survival":
        other = "surviving the whole grid" if parts.is_cumulative else "the next interval"
        return f"log-odds against {other}"
    known = {"linear": "", "other": "before the activation", "sigmoid": "log-odds"}
    return known.get(parts.link, "logits")


def choose_output(parts: Parts, output: str | int, versus: str | int | None = None) -> Output:
    """Resolves an output's name or position, or the negative class's name."""
    if versus is not None:
        first, second = choose_output(parts, output), choose_output(parts, versus)
        if parts.link not in ("softmax", "log_softmax", "chain"):
            raise ValueError("`versus` compares two softmax classes or tags. This model has none.")
        return Output(f"{first.name} against {second.name}", first.signs - second.signs)
    names = parts.output_names
    if isinstance(output, str) and output == parts.negative_name:
        return Output(output, -np.ones(1))
    if isinstance(output, str) and output in names:
        output = names.index(output)
    if isinstance(output, bool) or not _is_position(output, len(names)):
        known = [*([parts.negative_name] if parts.negative_name else []), *names]
        raise ValueError(
            f"`output` must be one of {_checks.listing(known)}, or a position below {len(names)}. "
            f"Received: output={output!r}"
        )
    return Output(names[int(output)], np.eye(len(names))[int(output)])


def show_value(value: Any, digits: int = 4) -> str:
    """An attribute's value: a number, or a table's level."""
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if value is None or np.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def row_label(parts: Parts) -> Any:
    """The first row's label."""
    label = tuple(str(level[0]) for level in parts.labels)
    return label[0] if len(label) == 1 else f"({', '.join(label)})"


def view_row(
    parts: Parts,
    output: str | int | None = None,
    versus: str | int | None = None,
    step: int | None = None,
) -> RowView:
    """Views the only row of `parts`, by default for the output with the highest prediction."""
    at = locate(parts, step)
    probabilities = None
    if _outcomes.has_distribution(parts):
        with np.errstate(invalid="ignore"):  # a row with NaN is shown as NaN
            table = np.exp(_outcomes.log_probabilities(parts)[at])
        probabilities = table[:, 1] if parts.link == "sigmoid" else table[0]
        probabilities = probabilities[: len(parts.output_names)]  # without "beyond the grid"
    if output is None and parts.family == "chain":
        output = max(0, int(_outcomes.best_path(parts)[at]))
    elif output is None and parts.negative_name and parts.scores()[at] < 0:
        output = parts.negative_name
    elif output is None:
        output = int(np.argmax(parts.scores()[at] if probabilities is None else probabilities))
    chosen = choose_output(parts, output, versus)
    probability = None
    if probabilities is not None and versus is None:
        probability = float(probabilities @ chosen.signs) + float(chosen.signs.sum() < 0)
    weights = parts.weights()[at] @ chosen.signs
    return RowView(
        subject=f"Row {row_label(parts)}" + ("" if step is None else f", step {step}"),
        output=chosen.name,
        units=score_units(parts),
        names=parts.attribute_names,
        values=parts.values()[at],
        weights=weights,
        contributions=parts.contributions()[at] @ chosen.signs,
        bias=float(np.where(chosen.signs, parts.bias()[at], 0) @ chosen.signs),
        probability=probability,
    )


def _is_position(value: Any, count: int) -> bool:
    return isinstance(value, numbers.Integral) and -count <= int(value) < count


def locate(parts: Parts, step: int | None) -> tuple[int, ...]:
    if not parts.has_steps:
        if step is not None:
            raise ValueError(f"This explanation has no steps. Received: step={step!r}")
        return (0,)
    assert parts.mask is not None
    if step is None or not _is_position(step, parts.mask.shape[1]) or not parts.mask[0, step]:
        raise ValueError(
            "This row is a sequence, so `step` must name one of its real steps: "
            f"{_checks.listing(np.flatnonzero(parts.mask[0]))}. Received: step={step!r}"
        )
    return (0, step)
