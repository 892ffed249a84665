"""Runs LIME on chosen rows, and measures it against the CEN."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _progress
from cen._explain.subject import Subject
from cen._families.opaque import Opaque
from cen._linear.traits import FREE
from cen._types import Array
from cen.analysis._lime_comparison import LimeComparison
from cen.analysis._posthoc import lime_runners
from cen.analysis._posthoc.black_box import black_box
from cen.analysis._posthoc.lime_row import RowComparison
from cen.analysis._posthoc.lime_runners import Options, Predict, Runner
from cen.analysis._posthoc.places import PlacesSubject
from cen.explanations._explanation import Explanation, from_parts
from cen.explanations._linear_parts import LinearParts
from cen.explanations._view import choose_output, locate


def compare(subject: Subject, positions: Array, options: Options, verbose: bool) -> LimeComparison:
    raw = [one for one in (options.texts, options.images) if one is not None]
    if raw and (options.black_box is None or len(raw) > 1 or len(raw[0]) != len(subject.parts)):
        raise ValueError(
            "`texts` or `images` need a `black_box` that takes them, and one entry for each of "
            f"the {len(subject.parts)} rows of `inputs`."
        )
    if subject.parts.place_shape:
        if options.context_noise or options.step is not None or (options.black_box and not raw):
            raise ValueError(
                "With ContextualPooling, LIME switches places off. Leave out `context_noise` and "
                "`step`, and give a `black_box` the `texts` or `images` that it takes."
            )
        subject = PlacesSubject(subject, positions)
        positions = np.arange(len(positions))
    seconds = subject.seconds / len(subject.parts)
    harness = _Harness(subject, options, positions)
    tracked = _progress.track(range(len(positions)), len(positions), "LIME", "row", verbose)
    ours, theirs, defaults, lines = zip(*(harness.compare_row(i) for i in tracked), strict=True)

    chosen = harness.flat_parts()
    index = chosen.labels.as_index()
    default = None
    if options.with_default:
        default = pd.DataFrame(np.array(defaults), index, list(chosen.names.attributes))
    note = subject.parts.caveat
    return LimeComparison(
        _explanation(chosen, ours, note, not subject.parts.is_exact),
        _explanation(chosen, theirs, "LIME's estimate: not exact", True),
        default,
        harness.setting,
        pd.DataFrame(list(lines), index).assign(cen_seconds=seconds),
    )


def _explanation(
    parts: LinearParts, models: Sequence[Array], note: str | None, is_approximate: bool
) -> Explanation:
    """Each row's (attributes + 1, outputs) model becomes an atom that only that row uses."""
    atoms = np.array(models)
    return from_parts(
        parts.replace(
            codes=np.eye(len(atoms)),
            atoms=atoms[:, :-1],
            atom_bias=atoms[:, -1],
            note=note,
            is_approximate=is_approximate,
        )
    )


class _Harness:
    def __init__(self, subject: Subject, options: Options, positions: Array) -> None:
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
        count = len(parts.names.outputs)
        output = options.output
        if output is None and parts.family.time_grid is not None:
            output = count // 2
        if output is not None and output == parts.names.negative:
            output = 0  # the same comparison, with the signs flipped on both sides
        chosen = np.ones(count) if output is None else choose_output(parts, output).signs
        self.outputs = np.flatnonzero(chosen).tolist()
        self.runner = self._runner()
        if options.black_box is None:
            moved = f"perturbed by {options.context_noise:g} standard deviations"
            self.setting = (
                "LIME perturbed the attributes, with the context"
                f" {moved if options.context_noise else 'held fixed'}."
            )
        else:
            self.black_box = black_box(options.black_box, parts)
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
        width, order = (
            parts.attributes.shape[-1],
            self.subject.positions if isinstance(self.subject, PlacesSubject) else slice(None),
        )
        if options.black_box is not None and options.context_noise:
            raise ValueError("A black box has no context to perturb. Leave out `context_noise`.")
        if options.texts is not None:
            return lime_runners.Text(
                np.array(list(options.texts), object)[order],
                parts.names.attributes,
                options.num_samples,
            )
        needed = (
            np.count_nonzero(parts.attributes, axis=-1).max()
            if isinstance(self.subject, PlacesSubject)
            else width
        )
        if options.num_samples <= needed + 1:
            raise ValueError(
                f"LIME needs more samples than the {needed} attributes. Raise `num_samples`."
            )
        if options.images is not None:
            return lime_runners.Image(options.images, order, width, options.num_samples)
        if isinstance(self.subject, PlacesSubject):
            return lime_runners.Presence(parts.attributes, options.num_samples)
        background = parts.flat(parts.attributes)
        runner = lime_runners.Tabular(
            background, dict(zip(self.positions, self.values, strict=True)), options.num_samples
        )
        for matched in (True, False)[: 1 + options.with_default]:
            runner.prepare(matched)
        return runner

    def _predictor(self, row: int, step: int | None) -> Predict:
        def predict(samples: Any) -> tuple[Array, Array]:
            options = self.options
            if options.black_box is None:
                return self.subject.vary(row, step, samples, options.context_noise, options.seed)
            if self.runner.gives_weights:
                samples = self.subject.inputs_with(row, samples)
            return self.black_box(samples)

        return predict

    def compare_row(self, number: int) -> tuple[Array, Array, Array, dict[str, Any]]:
        """CEN's and matched LIME's models, default LIME's coefficients, and the figures."""
        row, step, values = self.positions[number], self.steps[number], self.values[number]
        one = self.parts.layer_view().take(np.array([row])).unconstrained()
        at = locate(one, step)
        ours = one.family.centre(np.vstack([one.weights()[at], one.bias()[at]]).astype(float))
        scores = values @ ours[:-1] + ours[-1]
        output = max(self.outputs, key=lambda position: scores[position])
        run = RowComparison(self.runner, self.options, row, values, self._predictor(row, step))

        theirs, agreement, figures = run.matched(ours[:-1, output], output, self.outputs)
        truth = self.subject.vary(row, step, values[None], 0.0, 0)[0][0, output]
        line = {
            "output": self.parts.names.outputs[output],
            **({} if step is None else {"step": step}),
        }
        line |= agreement | {"cen_error": abs(scores[output] - truth)} | figures
        default = np.zeros(len(values))
        if self.options.with_default:
            default, figures = run.default(ours[:-1, output], output)
            line |= figures
        return ours[:, self.outputs], theirs, self.parts.sum_by_name(default), line

    def flat_parts(self) -> LinearParts:
        """The compared rows, steps and outputs, as a plain explanation that awaits its atoms."""
        parts = self.parts.take(self.positions).detached()
        parts = parts.as_kind(LinearParts) if parts.has_steps else parts
        is_whole = parts.family.activations and len(self.outputs) == len(parts.names.outputs)
        return parts.replace(
            family=parts.family if is_whole or parts.family.is_identity else Opaque(),
            traits=FREE,
            attributes=self.values,
            members=1,
            names=parts.names._replace(outputs=tuple(parts.names.outputs[i] for i in self.outputs)),
            **dict.fromkeys(("log_codes", "spread", "row_bias", "offset", "mask", "interval_bias")),
        )
