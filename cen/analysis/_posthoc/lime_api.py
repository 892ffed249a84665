"""Sets a CEN's explanations beside LIME's."""

import time
from collections.abc import Sequence
from typing import Any

from cen import _checks
from cen._explain.opening import read
from cen._types import LayerChoice
from cen.analysis._lime_comparison import LimeComparison
from cen.analysis._posthoc import lime_runners
from cen.analysis._posthoc.lime_harness import Options, compare


def compare_with_lime(
    model: Any,
    inputs: Any,
    *,
    rows: int | Sequence[int] = 5,
    seed: int = 0,
    layer: LayerChoice = None,
    attribute_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    output: str | int | None = None,
    step: int | None = None,
    context_noise: float = 0.0,
    black_box: object = None,
    num_samples: int = 5000,
    num_seeds: int = 3,
    top_k: int = 5,
    with_default: bool = True,
    verbose: bool = True,
) -> LimeComparison:
    """Explains some rows with the `lime` package, and measures how far it agrees with the CEN.

    LIME runs twice. *Matched* LIME fits the scores around the row, with every attribute and no
    penalty, so that with the context fixed it should find the CEN's weights (Theorem 7.1).
    *Default* LIME is what people usually run. Needs the `lime` extra. From a text, a series or an
    image, LIME removes the parts that `faithfulness` removes, and the whole model runs again.

    Args:
        model: A Keras model with any contextual layer, or a fitted estimator.
        inputs: As in `cen.explain`, or the estimator's table. All its rows set the scale of LIME's
            perturbations, so pass more than the rows to compare.
        rows: How many of the first rows to compare, or a list of positions.
        seed: For LIME's samples.
        layer: As in `cen.explain`, like `attribute_names` and `output_names`.
        output: The one output to compare. By default all are explained, and the figures are for
            each row's highest-scoring one. For survival, the default is the middle interval.
        step: For sequences, the step to compare. By default, each row's first real one.
        context_noise: How much the layer's context is perturbed too, in standard deviations.
        black_box: Points LIME at this function or fitted model. It takes a batch of attributes (for
            an estimator, a table of complete numbers), and returns probabilities, or values for
            regression. For a model of words or regions, it takes what the model takes.
        num_samples: LIME's samples for one explanation.
        num_seeds: How many runs measure LIME's spread. With one, the spread is left out.
        top_k: How many of the largest entries `top_k_agreement` compares.
        with_default: Whether default LIME runs too.
        verbose: Whether a long run shows progress.
    """
    lime_runners.lime("lime_tabular")
    options = Options(
        seed=_checks.integer("seed", seed, minimum=0),
        output=output,
        step=step,
        context_noise=_checks.non_negative("context_noise", context_noise),
        black_box=black_box,
        num_samples=_checks.integer("num_samples", num_samples, minimum=10),
        num_seeds=_checks.integer("num_seeds", num_seeds),
        top_k=_checks.integer("top_k", top_k),
        with_default=with_default,
    )
    start = time.perf_counter()
    subject = read(model, inputs, layer, (attribute_names, output_names), verbose)
    seconds = (time.perf_counter() - start) / len(subject.parts)
    return compare(subject, _checks.rows(rows, len(subject.parts)), options, verbose, seconds)
