"""Runs LIME on chosen rows, and measures it against the CEN."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _progress
from cen._explain.keras_subject import KerasSubject
from cen._explain.subject import Subject
from cen._families.opaque import Opaque
from cen._linear.traits import FREE
from cen._types import Array, ArrayLike
from cen.analysis._lime_comparison import LimeComparison
from cen.analysis._posthoc import lime_runners
from cen.analysis._posthoc.lime_runners import Fit, Predict, Runner
from cen.analysis._posthoc.removal import Removal, RowRemoval
from cen.analysis._stability import cosine
from cen.explanations._explanation import Explanation, from_parts
from cen.explanations._linear_parts import LinearParts
from cen.explanations._view import choose_output, locate

_WHOLE = "LIME removed parts of the input, and ran the whole model."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    seed: int = 0
    output: str | int | None = None
    step: int | None = None
    context_noise: float = 0.0
    black_box: Any = None
    num_samples: int = 5000
    num_seeds: int = 3
    top_k: int = 5
    with_default: bool = True

    @property
    def setting(self) -> str:
        if self.black_box is not None:
            return "LIME explained a separate black box, so it measures that model's total effects."
        moved = f"perturbed by {self.context_noise:g} standard deviations"
        context = moved if self.context_noise else "held fixed"
        return f"LIME perturbed the attributes, with the context {context}."


def compare(
    subject: Subject, positions: Array, options: Options, verbose: bool, seconds: float = np.nan
) -> LimeComparison:
    """Compares LIME with the CEN, which took so many `seconds` for each row."""
    harness = _Harness(subject, options, positions)
    tracked = _progress.track(range(len(positions)), len(positions), "LIME", "row", verbose)
    ours, theirs, defaults, lines = zip(*map(harness.compare_row, tracked), strict=True)
    parts, index = harness.parts, subject.parts.labels.take(positions).as_index()
    return LimeComparison(
        harness.explanation(ours, parts.caveat, not parts.is_exact),
        harness.explanation(theirs, "LIME's estimate: not exact", True),
        pd.DataFrame(defaults, index, list(parts.names.attributes))
        if options.with_default
        else None,
        _WHOLE if harness.removals and options.black_box is None else options.setting,
        pd.DataFrame(lines, index).assign(cen_seconds=seconds),
    )


class _Harness:
    """Runs and measures LIME on the compared rows, which it counts from 0."""

    def __init__(self, subject: Subject, options: Options, positions: Array) -> None:
        _check(options, subject.parts)
        self.subject, self.options, self.positions = subject, options, positions
        parts: Any = subject.parts.take(positions)
        self.removals: list[RowRemoval] = []
        if parts.place_shape or parts.inputs:
            removal = Removal(subject, None, None)
            self.removals = [RowRemoval(removal, position, 0) for position in positions]
            parts, self.columns = _as_presence(parts, self.removals)
        self.parts: LinearParts = parts
        self.steps = [self._step(parts.take(slice(i, i + 1))) for i in range(len(parts))]
        where: Any = (range(len(parts)), self.steps) if parts.has_steps else ...
        self.values = parts.attributes[where].astype(float)
        output = options.output
        if output is None and parts.family.time_grid is not None:
            output = parts.num_outputs // 2
        signs = np.ones(parts.num_outputs) if output is None else choose_output(parts, output).signs
        self.outputs = np.flatnonzero(signs).tolist()
        self.runner = self._runner()
        if options.black_box is not None:
            self.black_box = lime_runners.black_box(options.black_box, parts)

    def _step(self, row: LinearParts) -> int | None:
        step = self.options.step
        step = int(row.mask[0].argmax()) if step is None and row.mask is not None else step
        locate(row, step)
        return step

    def _runner(self) -> Runner:
        options, count, width = self.options, self.options.num_samples, self.values.shape[1]
        needed = max(map(len, self.removals), default=width)
        if count <= needed + 1:
            raise ValueError(
                f"LIME needs more samples than the {needed} attributes. Raise `num_samples`."
            )
        if self.removals:
            return lime_runners.Presence(self.values != 0, count)
        background = self.subject.parts.design()
        return lime_runners.Tabular(background, self.values, count, options.with_default)

    def _predict(self, number: int, samples: Array) -> tuple[Array, Array]:
        if self.options.black_box is None:
            return self._vary(number, samples, self.options.context_noise)
        rows = self.subject.input
        if not self.removals:
            return self.black_box(rows.with_attributes(self.positions[number], samples))
        kept = samples[:, self.columns[number]] != 0
        return self.black_box(rows.pack(self.removals[number].inputs(kept)))

    def _vary(self, number: int, samples: Array, noise: float) -> tuple[Array, Array]:
        if self.removals:
            scores = self.removals[number].all_scores(samples[:, self.columns[number]] != 0)
            return self.parts.family.centre(scores), self.parts.family.predict(scores)
        row, step = self.positions[number], self.steps[number]
        return self._in_keras.vary(row, step, samples, noise, self.options.seed)

    @functools.cached_property
    def _in_keras(self) -> KerasSubject:
        return self.subject.in_keras()

    def compare_row(self, number: int) -> tuple[Array, Array, Array, dict[str, Any]]:
        """CEN's and matched LIME's models, default LIME's coefficients, and the figures."""
        runner, step, values = self.runner, self.steps[number], self.values[number]
        one = self.parts.layer_view().take(np.array([number])).unconstrained()
        at = locate(one, step)
        ours = one.family.centre(np.vstack([one.weights()[at], one.bias()[at]]).astype(float))
        scores = values @ ours[:-1] + ours[-1]
        output = max(self.outputs, key=lambda position: scores[position])
        truth = self._vary(number, values[None], 0.0)[0][0, output]
        line: dict[str, Any] = {"output": self.parts.names.outputs[output]}
        if step is not None:
            line["step"] = step

        fits, figures = self._measure(number, output, self.outputs, matched=True)
        # Weights are compared on LIME's scale, so that no attribute counts more for its unit.
        reference = ours[:-1, output] * (runner.scale if runner.gives_weights else values)
        line |= self._agreement(number, reference, fits[output].coefficients * runner.scale)
        line["cen_error"] = abs(scores[output] - truth)
        line |= {f"lime_{name}": value for name, value in figures.items()}
        theirs = np.transpose([self._as_model(fits[other], values) for other in self.outputs])

        default = np.zeros(len(values))
        if self.options.with_default:
            fits, figures = self._measure(number, output, [output], matched=False)
            default = fits[output].coefficients
            # They say what the row's values do against usual ones, as contributions do.
            agreement = self._agreement(number, ours[:-1, output] * (values - runner.mean), default)
            line |= {f"default_{name}": value for name, value in (agreement | figures).items()}
        return ours[:, self.outputs], theirs, self.parts.sum_by_name(default), line

    def _measure(
        self, number: int, output: int, outputs: list[int], matched: bool
    ) -> tuple[dict[int, Fit], dict[str, Any]]:
        """A fit for each of the `outputs`, and LIME's own figures on `output`."""
        fit, seed = functools.partial(self.runner.fit, number, matched=matched), self.options.seed
        predict: Predict = functools.partial(self._predict, number)
        remembered: list[Any] = []  # one seed gives the same samples for every output

        def once(samples: ArrayLike) -> Any:
            remembered[:] = remembered or [predict(samples)]
            return remembered[0]

        start, first = time.perf_counter(), fit(once, output, seed)
        figures = {"error": abs(first.prediction - first.truth), "fidelity": first.fidelity}
        figures["seconds"] = time.perf_counter() - start
        if others := [fit(predict, output, seed + i) for i in range(1, self.options.num_seeds)]:
            runs = np.array([one.coefficients for one in (first, *others)])
            runs *= self.runner.scale if matched else 1
            size = np.square(runs).mean(axis=0).sum()
            figures["spread"] = np.sqrt(runs.var(axis=0, ddof=1).sum() / size) if size else 0.0
        return {i: first if i == output else fit(once, i, seed) for i in outputs}, figures

    def _as_model(self, fit: Fit, values: Array) -> Array:
        weights = fit.coefficients
        if not self.runner.gives_weights:
            weights = np.divide(weights, values, out=np.zeros_like(weights), where=values != 0)
        return np.append(weights, fit.prediction - weights @ values)

    def _agreement(self, number: int, ours: Array, theirs: Array) -> dict[str, float]:
        ours, theirs = (one[self.runner.compared(number)] for one in (ours, theirs))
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

    def explanation(self, models: Sequence[Array], note: str | None, is_rough: bool) -> Explanation:
        """Each row's (attributes + 1, outputs) model becomes an atom that only that row uses."""
        parts, atoms = self.parts.detached(), np.array(models)
        is_whole = parts.family.activations and len(self.outputs) == parts.num_outputs
        flat = parts.as_kind(
            LinearParts if parts.has_steps else type(parts),
            family=parts.family if is_whole or parts.family.is_identity else Opaque(),
            traits=FREE,
            attributes=self.values,
            codes=np.eye(len(atoms)),
            atoms=atoms[:, :-1],
            atom_bias=atoms[:, -1],
            members=1,
            mean_codes=None,
            names=parts.names._replace(outputs=tuple(parts.names.outputs[i] for i in self.outputs)),
            note=note,
            is_approximate=is_rough,
            **dict.fromkeys(("log_codes", "spread", "row_bias", "offset", "mask", "interval_bias")),
        )
        return from_parts(flat)


def _as_presence(parts: LinearParts, rows: list[RowRemoval]) -> tuple[LinearParts, list[Array]]:
    """A linear model whose attributes say which parts a row has, and each row's attributes."""
    if min(map(len, rows)) < 2:
        raise ValueError(
            "LIME needs two or more words or regions in each row. Choose other `rows`."
        )
    labels = [list(map(str, row.labels())) for row in rows]
    names = pd.Index(dict.fromkeys(itertools.chain(*labels)))
    columns = [names.get_indexer(own) for own in labels]
    values = np.zeros((len(rows), len(names)))
    weights = np.zeros((*values.shape, parts.num_outputs))
    for number, (row, own) in enumerate(zip(rows, columns, strict=True)):
        values[number, own], weights[number, own] = 1, row.all_direct_effects()
    linear = LinearParts(
        family=parts.family,
        traits=FREE,
        attributes=values,
        codes=np.eye(len(rows)),
        atoms=weights,
        atom_bias=parts.scores() - weights.sum(axis=1),
        names=parts.names._replace(attributes=tuple(names)),
        labels=parts.labels,
    )
    return linear, columns


def _check(options: Options, parts: LinearParts) -> None:
    if (parts.place_shape or parts.inputs) and (options.context_noise or options.step is not None):
        raise ValueError("Here LIME removes words or regions. Omit `context_noise` and `step`.")
    if options.black_box is not None and parts.inputs:
        raise ValueError("A table with `inputs` cannot be given to a `black_box`. Leave it out.")
    if options.black_box is not None and options.context_noise:
        raise ValueError("A black box has no context to perturb. Leave out `context_noise`.")
