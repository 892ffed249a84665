"""Any layer's targets and predictions, as one flat table with a line for each row or real step."""

import dataclasses
from typing import Any

import numpy as np

from cen import _backend, _checks
from cen._global_fit import Problem
from cen._types import Array
from cen.explanations import _outcomes
from cen.explanations._parts import Parts
from cen.survival import _data


@dataclasses.dataclass(frozen=True)
class Observations:
    parts: Parts
    problem: Problem
    y: Array  # as the layer's loss takes it

    @classmethod
    def of(cls, parts: Parts, y: Any) -> "Observations":
        if parts.link == "other":
            raise ValueError(
                "The layer's activation must be none, sigmoid, softmax or log_softmax, so that its "
                "output can be set against `y`."
            )
        if parts.time_grid is not None:
            time, event = _data.split_outcomes(y)
            y = _data.make_targets(time=time, event=event)
        y = _backend.to_host(y.to_numpy() if hasattr(y, "to_numpy") else y)
        axes = parts.attributes.shape[:-1]
        if y.shape[: len(axes)] != axes:
            raise ValueError(
                f"`y` must hold the targets of the same rows, in a shape that starts with {axes}. "
                f"Received shape {y.shape}"
            )
        if parts.time_grid is not None:
            return cls(
                parts,
                Problem("survival", _data.possible_outcomes(y[:, 0], y[:, 1], parts.time_grid)),
                y,
            )
        flat = y if parts.mask is None else y[parts.mask]
        return cls(parts, _problem(parts, flat.reshape(len(flat), -1)), y)

    def __len__(self) -> int:
        return len(self.problem.targets)

    def flat(self, values: Array) -> Array:
        """(rows, [steps], ...) as (observations, ...)."""
        mask = self.parts.mask
        return (
            values
            if mask is None
            else np.broadcast_to(values, (*mask.shape, *values.shape[2:]))[mask]
        )

    @property
    def rows(self) -> Array:
        """The row that each observation belongs to."""
        mask = self.parts.mask
        return np.arange(len(self.parts)) if mask is None else np.nonzero(mask)[0]

    def predict(self, parts: Parts) -> Array:
        """Values or probabilities, shaped like the problem's targets."""
        if parts.link == "linear":
            return self.flat(parts.scores()).astype(float)
        table = np.exp(self.flat(_outcomes.log_probabilities(parts)))
        return table[..., 1] if parts.link == "sigmoid" else table[:, 0]

    def loss(self, predicted: Array) -> Array:
        """Squared error, which a few overconfident rows cannot dominate. For survival, log loss."""
        if self.problem.link == "survival":
            return -np.log(np.maximum((predicted * self.problem.targets).sum(axis=1), 1e-12))
        return np.asarray(np.square(predicted - self.problem.targets).sum(axis=1))

    @property
    def has_classes(self) -> bool:
        return self.problem.link in ("sigmoid", "softmax")

    def mistakes(self, predicted: Array) -> Array:
        """For classes: the share of each observation's labels that is predicted wrongly."""
        if self.problem.link == "sigmoid":
            return np.asarray(((predicted > 0.5) != (self.problem.targets > 0.5)).mean(axis=1))
        return np.asarray(predicted.argmax(axis=1) != self.problem.targets.argmax(axis=1), float)

    @property
    def score_name(self) -> str:
        return {"linear": "R²", "survival": "log-likelihood"}.get(self.problem.link, "accuracy")

    def score(self, predicted: Array) -> float:
        if self.has_classes:
            return float(1 - self.mistakes(predicted).mean())
        loss = float(self.loss(predicted).mean())
        return (
            -loss
            if self.problem.link == "survival"
            else 1 - loss / self.problem.targets.var(axis=0).sum()
        )


def _problem(parts: Parts, flat: Array) -> Problem:
    outputs = len(parts.output_names)
    try:
        flat = flat.astype(float)
    except (TypeError, ValueError):
        raise ValueError("`y` must hold the numbers that the model was trained on.") from None
    if not np.isfinite(flat).all():
        raise ValueError("`y` holds NaN or infinity. Drop those rows.")
    link = parts.link if parts.link in ("linear", "sigmoid") else "softmax"
    if link == "softmax" and flat.shape[1] == 1:
        if not np.isin(flat, range(outputs)).all():
            raise ValueError(
                f"`y` must hold classes from 0 to {outputs - 1}. "
                f"Received {_checks.listing(np.unique(flat))}"
            )
        flat = (flat == np.arange(outputs)).astype(float)
    if flat.shape[1] != outputs or (link != "linear" and not 0 <= flat.min() <= flat.max() <= 1):
        wanted = "" if link == "linear" else ", each from 0 to 1"
        raise ValueError(
            f"`y` needs {outputs} values a row, one for each output{wanted}. Received "
            f"{flat.shape[1]}, from {flat.min():g} to {flat.max():g}."
        )
    if not np.ptp(flat, axis=0).any():
        raise ValueError("`y` is the same in every row. Pass rows with different outcomes.")
    return Problem(link, flat)
