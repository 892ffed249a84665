"""Runs both kinds of LIME on one row, and measures them against the CEN's weights."""

import dataclasses
import time
from typing import Any

import numpy as np

from cen._types import Array
from cen.analysis._posthoc.lime_runners import Fit, Options, Predict, Runner
from cen.analysis._stability import cosine

Figures = dict[str, Any]


@dataclasses.dataclass
class RowComparison:
    runner: Runner
    options: Options
    row: int
    values: Array
    predict: Predict

    def matched(
        self, ours: Array, output: int, outputs: list[int]
    ) -> tuple[Array, Figures, Figures]:
        """The (attributes + 1, outputs) model, its agreement on `output`, and its own figures."""
        remembered: list[Any] = []  # one seed gives the same samples for every output

        def once(samples: Any) -> Any:
            remembered[:] = remembered or [self.predict(samples)]
            return remembered[0]

        first, figures = self._measure(once, output, True)
        fits = (
            first
            if other == output
            else self.runner.fit(self.row, once, other, self.options.seed, True)
            for other in outputs
        )
        # Weights are compared on LIME's scale, so that no attribute counts more for its unit.
        reference = ours * (self.runner.scale if self.runner.gives_weights else self.values)
        agreement = self._agreement(reference, first.coefficients * self.runner.scale)
        model = np.stack([self._as_model(fit) for fit in fits], axis=1)
        return model, agreement, {f"lime_{name}": value for name, value in figures.items()}

    def default(self, ours: Array, output: int) -> tuple[Array, Figures]:
        fit, figures = self._measure(self.predict, output, False)
        # Its coefficients say what the row's values do against usual ones, as contributions do.
        figures = (
            self._agreement(ours * (self.values - self.runner.mean), fit.coefficients) | figures
        )
        return fit.coefficients, {f"default_{name}": value for name, value in figures.items()}

    def _measure(self, predict: Predict, output: int, matched: bool) -> tuple[Fit, Figures]:
        start, seed = time.perf_counter(), self.options.seed
        first = self.runner.fit(self.row, predict, output, seed, matched)
        figures = {"error": abs(first.prediction - first.truth), "fidelity": first.fidelity}
        figures["seconds"] = time.perf_counter() - start
        if seeds := range(seed + 1, seed + self.options.num_seeds):
            fits = [self.runner.fit(self.row, self.predict, output, one, matched) for one in seeds]
            runs = np.array([fit.coefficients for fit in (first, *fits)])
            runs *= self.runner.scale if matched else 1
            size = np.square(runs).mean(axis=0).sum()
            figures["spread"] = np.sqrt(runs.var(axis=0, ddof=1).sum() / size) if size else 0.0
        return first, figures

    def _as_model(self, fit: Fit) -> Array:
        weights, values = fit.coefficients, self.values
        if not self.runner.gives_weights:
            weights = np.divide(weights, values, out=np.zeros_like(weights), where=values != 0)
        return np.append(weights, fit.prediction - weights @ values)

    def _agreement(self, ours: Array, theirs: Array) -> Figures:
        ours, theirs = (one[self.runner.compared(self.row)] for one in (ours, theirs))
        count = min(self.options.top_k, len(ours))
        tops = [np.argsort(-np.abs(one), kind="stable")[:count] for one in (ours, theirs)]
        # Signs count where LIME gave a coefficient and the CEN's entry is more than rounding.
        both = (theirs != 0) & (np.abs(ours) > 1e-4 * np.abs(ours).max())
        same_sign = np.sign(ours[both]) == np.sign(theirs[both])
        return {
            "cosine": float(cosine(ours, theirs)),
            "sign_agreement": same_sign.mean() if both.any() else float(not ours.any()),
            "top_k_agreement": len(np.intersect1d(tops[0], tops[1])) / count,
        }
