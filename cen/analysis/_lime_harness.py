"""Runs LIME on chosen rows, and measures it against the CEN."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _progress
from cen._types import Array
from cen.analysis import _lime_runs, _lime_targets, _subject
from cen.analysis._lime_comparison import LimeComparison
from cen.analysis._lime_runs import Predict, Runner
from cen.analysis._stability import cosine
from cen.explanations._explanation import Explanation
from cen.explanations._export import row_index
from cen.explanations._parts import Parts
from cen.explanations._view import choose_output, locate


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    seed: int = 0
    output: str | int | None = None
    step: int | None = None
    context_noise: float = 0.0
    black_box: Any = None
    texts: Any = None
    images: Any = None
    num_samples: int = 5000
    num_seeds: int = 3
    top_k: int = 5
    with_default: bool = True


def compare(
    subject: _subject.Subject, positions: Array, options: Options, verbose: bool
) -> LimeComparison:
    seconds = subject.seconds / len(subject.parts)
    harness = _Harness(subject, options, positions)
    tracked = _progress.track(range(len(positions)), len(positions), "LIME", "row", verbose)
    ours, theirs, defaults, lines = zip(*(harness.compare_row(i) for i in tracked), strict=True)

    chosen = harness.flat_parts()
    index = row_index(chosen)
    default = None
    if options.with_default:
        default = pd.DataFrame(np.array(defaults), index, list(chosen.attribute_names))
    note = subject.parts.caveat
    return LimeComparison(
        _explanation(chosen, ours, note, subject.parts.encoding == "mixture"),
        _explanation(chosen, theirs, "LIME's estimate: not exact", True),
        default,
        harness.setting,
        pd.DataFrame(list(lines), index).assign(cen_seconds=seconds),
    )


def _explanation(
    parts: Parts, models: Sequence[Array], note: str | None, is_approximate: bool
) -> Explanation:
    """Each row's (attributes + 1, outputs) model becomes an atom that only that row uses."""
    atoms = np.array(models)
    return Explanation._of(
        parts.replace(
            codes=np.eye(len(atoms)),
            atoms=atoms[:, :-1],
            atom_bias=atoms[:, -1],
            note=note,
            is_approximate=is_approximate,
        )
    )


class _Harness:
    def __init__(self, subject: _subject.Subject, options: Options, positions: Array) -> None:
        self.subject, self.options, self.positions = subject, options, positions
        self.parts = parts = subject.parts
        self.steps = [self._step(row) for row in positions]
        self.values = np.array(
            [
                parts.attributes[row][step or 0] if parts.has_steps else parts.attributes[row]
                for row, step in zip(positions, self.steps, strict=True)
            ],
            float,
        )
        count = len(parts.output_names)
        output = (
            count // 2 if options.output is None and parts.link == "survival" else options.output
        )
        if output is not None and output == parts.negative_name:
            output = 0  # the same comparison, with the signs flipped on both sides
        self.outputs = (
            list(range(count))
            if output is None
            else [int(choose_output(parts, output).signs.argmax())]
        )
        self.runner = self._runner()
        self.layer = _lime_targets.LayerTarget(subject, options.context_noise, options.seed)
        if options.black_box is None:
            moved = f"perturbed by {options.context_noise:g} standard deviations"
            self.setting = (
                "LIME perturbed the attributes, with the context"
                f" {moved if options.context_noise else 'held fixed'}."
            )
        else:
            link = "chain" if parts.has_steps else parts.link
            self.black_box = _lime_targets.black_box(options.black_box, link, count)
            self.setting = (
                "LIME explained a separate black box, so it measures that model's total effects."
            )

    def _step(self, row: int) -> int | None:
        step, mask = self.options.step, self.parts.mask
        step = int(mask[row].argmax()) if step is None and mask is not None else step
        locate(self.parts.take(np.array([row])), step)
        return step

    def _runner(self) -> Runner:
        options, parts = self.options, self.parts.layer_view()
        width, raw = (
            parts.attributes.shape[-1],
            [one for one in (options.texts, options.images) if one is not None],
        )
        if options.black_box is not None and options.context_noise:
            raise ValueError("A black box has no context to perturb. Leave out `context_noise`.")
        if raw and (options.black_box is None or len(raw) > 1 or len(raw[0]) != len(parts)):
            raise ValueError(
                "`texts` or `images` need a `black_box` that takes them, and one entry for each of "
                f"the {len(parts)} rows of `inputs`."
            )
        if options.texts is not None:
            return _lime_runs.Text(options.texts, parts.attribute_names, options.num_samples)
        if options.num_samples <= width + 1:
            raise ValueError(
                f"LIME needs more samples than the {width} attributes. Raise `num_samples`."
            )
        if options.images is not None:
            return _lime_runs.Image(options.images, width, options.num_samples)
        background = parts.attributes if parts.mask is None else parts.attributes[parts.mask]
        runner = _lime_runs.Tabular(
            background, dict(zip(self.positions, self.values, strict=True)), options.num_samples
        )
        for matched in (True, False)[: 1 + options.with_default]:
            runner.prepare(matched)
        return runner

    def _predictor(self, row: int, step: int | None) -> Predict:
        def predict(samples: Any) -> tuple[Array, Array]:
            if self.options.black_box is None:
                return self.layer(row, step, samples)
            if self.subject.estimator is not None and self.runner.gives_weights:
                samples = self.subject.estimator._table_with(self.subject.table, row, samples)
            return self.black_box(samples)

        return predict

    def compare_row(self, number: int) -> tuple[Array, Array, Array, dict[str, Any]]:
        options, runner = self.options, self.runner
        row, step, values = self.positions[number], self.steps[number], self.values[number]
        one = self.parts.layer_view().take(np.array([row])).replace(allowed=None)
        at = locate(one, step)
        ours = one.centre(np.vstack([one.weights()[at], one.bias()[at]]).astype(float))[
            :, self.outputs
        ]
        scores = values @ ours[:-1] + ours[-1]
        focus, predict, compared = (
            int(scores.argmax()),
            self._predictor(row, step),
            runner.compared(row),
        )
        output = self.outputs[focus]
        truth = self.layer(row, step, values[None])[0][0, output]

        remembered: list[
            tuple[Array, Array]
        ] = []  # one seed gives the same samples for every output

        def once(samples: Any) -> tuple[Array, Array]:
            remembered[:] = remembered or [predict(samples)]
            return remembered[0]

        start = time.perf_counter()
        first = runner.fit(row, once, output, options.seed, True)
        seconds = time.perf_counter() - start
        fits = [
            first if other == output else runner.fit(row, once, other, options.seed, True)
            for other in self.outputs
        ]
        theirs = np.stack([self._as_model(fit, values) for fit in fits], axis=1)

        # Weights are compared on LIME's scale, so that no attribute counts more for its unit.
        scale = runner.scale if isinstance(runner, _lime_runs.Tabular) else np.ones(len(values))
        reference = (ours[:-1, focus] * (scale if runner.gives_weights else values))[compared]
        line = {
            "output": self.parts.output_names[output],
            **({} if step is None else {"step": step}),
        }
        line |= self._agreement(reference, (first.coefficients * scale)[compared])
        line["cen_error"] = abs(scores[focus] - truth)
        line |= self._figures("lime_", first, seconds, (row, predict, output), scale, True)
        default = np.zeros(len(values))
        if options.with_default:
            start = time.perf_counter()
            fit = runner.fit(row, predict, output, options.seed, False)
            seconds, default = time.perf_counter() - start, fit.coefficients
            # Its coefficients say what the row's values do against usual ones, as contributions do.
            origin = runner.mean if isinstance(runner, _lime_runs.Tabular) else 0
            agreement = self._agreement(
                (ours[:-1, focus] * (values - origin))[compared], default[compared]
            )
            line |= {f"default_{name}": value for name, value in agreement.items()}
            line |= self._figures("default_", fit, seconds, (row, predict, output), 1.0, False)
        return (
            ours,
            theirs,
            np.bincount(getattr(self.parts, "column_of", range(len(values))), default),
            line,
        )

    def _as_model(self, fit: _lime_runs.Fit, values: Array) -> Array:
        weights = fit.coefficients
        if not self.runner.gives_weights:
            weights = np.divide(weights, values, out=np.zeros_like(weights), where=values != 0)
        return np.append(weights, fit.prediction - weights @ values)

    def _agreement(self, ours: Array, theirs: Array) -> dict[str, Any]:
        count = min(self.options.top_k, len(ours))
        tops = [np.argsort(-np.abs(one), kind="stable")[:count] for one in (ours, theirs)]
        # Signs count where LIME gave a coefficient and the CEN's entry is more than rounding.
        both = (theirs != 0) & (np.abs(ours) > 1e-4 * np.abs(ours).max())
        return {
            "cosine": float(cosine(ours, theirs)),
            "sign_agreement": (
                np.mean(np.sign(ours[both]) == np.sign(theirs[both]))
                if both.any()
                else float(not ours.any())
            ),
            "top_k_agreement": len(np.intersect1d(tops[0], tops[1])) / count,
        }

    def _figures(
        self,
        prefix: str,
        first: _lime_runs.Fit,
        seconds: float,
        task: tuple[int, Predict, int],
        scale: Any,
        matched: bool,
    ) -> dict[str, Any]:
        figures = {
            "error": abs(first.prediction - first.truth),
            "fidelity": first.fidelity,
            "seconds": seconds,
        }
        seeds = range(self.options.seed + 1, self.options.seed + self.options.num_seeds)
        if seeds:
            runs = np.array(
                [
                    fit.coefficients * scale
                    for fit in (first, *(self.runner.fit(*task, seed, matched) for seed in seeds))
                ]
            )
            size = np.square(runs).mean(axis=0).sum()
            figures["spread"] = np.sqrt(runs.var(axis=0, ddof=1).sum() / size) if size else 0.0
        return {prefix + name: value for name, value in figures.items()}

    def flat_parts(self) -> Parts:
        """The compared rows, steps and outputs, as a plain explanation that awaits its atoms."""
        parts = self.parts.take(self.positions)
        is_whole = parts.family == "dense" and len(self.outputs) == len(parts.output_names)
        unused = (
            "log_codes",
            "spread",
            "row_bias",
            "mask",
            "time_grid",
            "interval_bias",
            "transition_atoms",
            "boundary_atoms",
            "allowed",
        )
        return parts.replace(
            family="dense",
            link=parts.link if is_whole or parts.link == "linear" else "other",
            encoding="free",
            attributes=self.values,
            members=1,
            output_names=tuple(parts.output_names[i] for i in self.outputs),
            **dict.fromkeys(unused),
        )
