"""Measures the CEN's explanations and post-hoc ones by removal."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks, _progress
from cen._explain.opening import open_subject
from cen._types import Array, ArrayLike, LayerChoice
from cen.analysis._faithfulness import Faithfulness
from cen.analysis._posthoc import lime_runners, peers
from cen.analysis._posthoc.peers import IntegratedGradients
from cen.analysis._posthoc.removal import Removal, RowRemoval, correlation

Method = Callable[[RowRemoval, int, int], Array]
PEERS = ("lime", "shap", "gradient", "random")
_SHARES = np.linspace(0, 1, 21)


def faithfulness(
    model: Any,
    inputs: Any,
    *,
    rows: int | Sequence[int] = 100,
    against: Sequence[str] = PEERS,
    attributes_from: Callable[[Any], Any] | None = None,
    baseline: ArrayLike | None = None,
    seed: int = 0,
    layer: LayerChoice = None,
    output: str | int | None = None,
    grid: int = 4,
    num_samples: int = 5000,
    verbose: bool = True,
    vocabulary: Sequence[str] | None = None,
) -> Faithfulness:
    """Tests explanations by taking words, regions or columns out of the raw input.

    The whole model runs again, so the context changes too. Every method ranks the same parts of
    the same rows, and is judged on the same score.

    Args:
        model: A Keras model with one prediction a row, or a fitted estimator.
        inputs: As in `cen.explain`, or the estimator's table.
        rows: How many rows to draw at random, or a list of positions.
        against: Which of `"lime"`, `"shap"` (Kernel SHAP), `"gradient"` (integrated gradients) and
            `"random"` to measure too. One that is not installed is left out, with a note.
        attributes_from: If the model takes context and attributes as two inputs, and the second is
            computed from the first: that function, from one batch to the other.
        baseline: What a removed part becomes: a number or a row of values; for token ids, an id. By
            default, words are deleted, and all else takes its mean over `inputs`.
        seed: For the rows and the methods' samples.
        layer: As in `cen.explain`.
        output: The output whose score is followed. By default, each row's predicted class; for
            survival, the mean of the cumulative view.
        grid: An image is cut into this many regions a side.
        num_samples: How often LIME and SHAP may each run the model for one row. They always
            get ten runs for each part.
        verbose: Whether a long run shows progress.
        vocabulary: For token ids, the word that each stands for, to name the parts by.
    """
    against = [against] if isinstance(against, str) else against
    against = [_checks.choice("against", name, PEERS) for name in against]
    seed = _checks.integer("seed", seed, 0)
    samples = _checks.integer("num_samples", num_samples, 10)
    if baseline is not None and hasattr(getattr(model, "best_estimator_", model), "named_steps"):
        raise ValueError(
            "A Pipeline's columns are removed after its transformers, so `baseline` would be in "
            "other units. Pass `pipeline[-1]`, with the transformed table and baseline."
        )
    subject = open_subject(model, inputs, layer, (None, None), verbose)
    removal = Removal(subject, attributes_from, baseline, _checks.integer("grid", grid, 2))
    positions = draw_rows(rows, removal.input.count, seed)
    return measure(removal, positions, against, output, samples, seed, verbose, vocabulary)


def draw_rows(rows: ArrayLike, count: int, seed: int) -> Array:
    positions = _checks.rows(rows, count)
    if np.ndim(rows):
        return positions
    return np.sort(np.random.default_rng(seed).choice(count, len(positions), replace=False))


def measure(
    removal: Removal,
    positions: Array,
    against: Sequence[str],
    output: str | int | None,
    samples: int,
    seed: int,
    verbose: bool,
    vocabulary: Sequence[str] | None = None,
) -> Faithfulness:
    methods, notes = available(removal, against)
    labels = range(removal.input.count) if removal.input.index is None else removal.input.index
    lines, curves, effects = [], [], []
    for position in _progress.track(positions, len(positions), "Removing", "row", verbose):
        row = RowRemoval(removal, position, output)
        if len(row) < 2:
            continue
        direct, losses, label = row.direct_effects(), row.losses(), labels[position]
        table = {
            "row": [label] * len(row),
            "part": row.labels(vocabulary),
            "lost": losses,
            "direct": direct,
        }
        effects.append(pd.DataFrame(table | {"through_context": losses - direct}))
        for name, method in methods.items():
            if not effects[1:] and name not in ("lime", "shap"):
                method(row, samples, seed)  # compiling is not part of an explanation's time
            start, values = time.perf_counter(), method(row, samples, seed + int(position))
            seconds, values = time.perf_counter() - start, direct if name == "cen" else values
            both = _curves(row, values)
            curves += [("deletion", name, *both[0]), ("insertion", name, *both[1])]
            areas = np.trapezoid(both, _SHARES)
            lines.append((label, name, correlation(values, losses), *areas, seconds))
    if not lines:
        raise ValueError(
            f"No chosen row has two or more {removal.partition.noun}s that could be removed."
        )
    columns = ["row", "method", "correlation", "deletion", "insertion", "seconds"]
    means = pd.DataFrame(curves, columns=["curve", "method", *_SHARES.round(2)])
    found = pd.concat(effects).set_index(["row", "part"])
    notes += removal.partition.remarks([removal.input.take([position]) for position in positions])
    if max(map(len, effects)) < 3:
        notes.append(f"A correlation needs three {removal.partition.noun}s. Compare the areas.")
    if samples < (most := peers.enough_for(max(map(len, effects)))) and {"lime", "shap"} & {
        *methods
    }:
        notes.append(f"LIME and SHAP needed more than `num_samples`, and got up to {most:,}.")
    return Faithfulness(
        means.groupby(["curve", "method"], sort=False).mean(),
        found,
        [_describe(removal, found, len(effects)), *notes],
        pd.DataFrame(lines, columns=columns).set_index(["row", "method"]),
    )


def available(removal: Removal, against: Sequence[str]) -> tuple[dict[str, Method], list[str]]:
    methods: dict[str, Method] = {"cen": lambda row, *_: row.explain()}
    notes = []
    if removal.is_context_fixed:
        notes.append(
            "The context was held fixed, so the CEN is right by construction. If the attributes "
            "are computed from the context, pass that function as `attributes_from`."
        )
    for name in against:
        try:
            if name == "lime":
                lime_runners.lime("lime_text")
            elif name == "shap":
                _checks.optional_import("shap", extra="shap")
            is_ours = name == "gradient"
            methods[name] = IntegratedGradients(removal) if is_ours else getattr(peers, name)
        except (ImportError, ValueError) as error:
            notes.append(f"Left out {name!r}: {str(error).rstrip('.')}.")
    return methods, notes


def _curves(row: RowRemoval, values: Array) -> Array:
    """(2, shares): the score as the highest-ranked parts are deleted, and as they are inserted."""
    ranks = np.argsort(np.argsort(-values, kind="stable"))
    counts = np.unique((_SHARES * len(row)).round())
    is_top = ranks < counts[:, None]
    scores = row.scores(np.vstack([~is_top, is_top])).reshape(2, -1)
    return np.array([np.interp(_SHARES * len(row), counts, one) for one in scores])


def _describe(removal: Removal, effects: pd.DataFrame, rows: int) -> str:
    direct, indirect = effects[["direct", "through_context"]].abs().sum()
    route = "the context" if removal.example.offset is None else "the context or the offset"
    return (
        f"{removal.partition.noun.capitalize()}s were removed from {_checks.count(rows, 'row')}. "
        "A higher correlation and insertion area are better, and a lower deletion area. Of the "
        f"effects of removal, {indirect / (direct + indirect or 1):.0%} went through {route}."
    )
