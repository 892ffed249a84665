"""What a page explains: a score for each class or target, or a risk for each cause and time."""

import functools
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from cen._types import Array
from cen.explanations._parts import OWN, Parts
from cen.explanations._risk_parts import mean_slopes

_LEAST_CHANCE = 1e-6


class Outcome:
    """Turns what adds to the scores into what adds to the figures on the page, its "slots".

    A slot is a view of the family, and for survival that view at one of a few round times. A line
    of the page is a prediction: a row, or one of its steps.
    """

    def __init__(self, parts: Parts) -> None:
        self._whole, self.parts, self.views = parts, parts.unconstrained(), parts.views()
        self._linear = parts.flat(self.parts.scores()).astype(float)
        self._bias = parts.flat(self.parts.bias()).astype(float)
        self.times: list[float] = []
        if (grid := parts.family.time_grid) is not None:
            ticks = MaxNLocator(8, steps=[1, 2, 3, 5, 6, 10]).tick_values(0, grid[-1])
            self.times = [float(f"{one:.6g}") for one in ticks if 0 < one <= grid[-1]]

    def _figures(self, scores: Array) -> Array:
        """(lines, slots)"""
        if not self.times:
            return scores @ self.views.matrix
        return 100 * np.hstack([self.parts.family.risk(scores, at) for at in self.times])

    @functools.cached_property
    def _slopes(self) -> Array:
        """(lines, outputs, slots). For a risk, they are those of `Explanation.risk`."""
        if not self.times:
            return np.broadcast_to(self.views.matrix, (len(self._bias), *self.views.matrix.shape))
        return mean_slopes(self._figures, self._bias, self._linear - self._bias)

    def shares(self, summands: Array, lines: slice | int = slice(None)) -> Array:
        """From (lines, parts, outputs) to (lines, parts, slots), or likewise for one line."""
        return np.asarray(summands @ self._slopes[lines], "float32")

    @functools.cached_property
    def scores(self) -> Array:
        """(lines, outputs): the scores that stand for the model's own prediction."""
        parts = self._whole
        if parts.is_exact and parts.predicts_from_scores:
            return self._linear
        predicted = parts.flat(parts.predict())
        if parts.family.is_relative:  # a forbidden tag would drown out every other figure
            predicted = predicted.clip(_LEAST_CHANCE)
        return np.asarray(parts.family.to_scores(predicted), float)

    def other_lines(self) -> dict[str, Array]:
        """(lines, slots) each: the start, and what else a prediction holds beside its parts."""
        parts, scores, found = self.parts, self._bias, {}
        for name, key in ((OWN, "own"), ("offset", "offset")):
            if name in (lines := parts.bias_lines()):
                rest = scores - parts.flat(lines[name])
                found[key], scores = self._figures(scores) - self._figures(rest), rest
        if self.scores is not self._linear:
            found["gap"] = self._figures(self.scores) - self._figures(self._linear)
        return {
            k: v.astype("float32") for k, v in (found | {"bias": self._figures(scores)}).items()
        }

    def describe(self) -> dict[str, Any]:
        parts, family = self._whole, self.parts.family
        found = {
            "family": "softmax" if family.is_relative else family.name,
            "hasClasses": family.has_classes and (family.is_relative or parts.num_outputs == 1),
            "views": self.views.names,
            "matrix": self.views.matrix.tolist(),
            "units": "percentage points" if self.times else self.views.units,
            "termUnits": self.views.units,
            "note": parts.caveat,
            "scores": self.scores,
            "gap": "Mixing the steps" if parts.is_exact else "Mixing the experts",
            "experts": self._experts(),
        }
        if parts.is_exact and "tags" in parts.extras():
            found["gap"] = "The neighbouring steps"
        if family.causes():  # the page adds each cause's scores to its baseline
            found["baseline"] = family.curves(np.zeros((1, parts.num_outputs)))[0].tolist()
        if self.times:
            found |= {"grid": np.asarray(family.time_grid).tolist(), "times": self.times}
        return found | {"timeUnit": family.time_unit if self.times else None}

    def _experts(self) -> dict[str, Any] | None:
        """A mixture's (lines, experts) shares, and each expert's own scores."""
        if self._whole.is_exact:
            return None
        parts = self._whole.linear()
        each = [Outcome(one).scores.astype("float32") for one in parts.experts()]
        return {"shares": parts.flat(parts.aligned_codes()).astype("float32"), "scores": each}
