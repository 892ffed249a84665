"""The paper's Fig. 7.9: what happens to CEN and to LIME when the attributes are damaged."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _backend, _checks, _progress
from cen._types import Array, Tensor
from cen.analysis._posthoc import lime_runners
from cen.datasets import Dataset


def consistency(
    fit: Callable[[list[Array], Array], Any],
    black_box: Any,
    train: Dataset,
    test: Dataset,
    *,
    noise: Sequence[float] = (0, 1, 3, 10),
    keep: Sequence[float] = (1, 0.3, 0.1, 0.03),
    rows: int | Sequence[int] = 50,
    num_samples: int = 1000,
    seed: int = 0,
    verbose: bool = True,
) -> pd.DataFrame:
    """Damages the attributes, retrains a CEN, and fits LIME to a black box through the same damage.

    A CEN predicts through its attributes, so bad ones should show in its error. LIME's surrogate
    may go on reproducing the black box. Its samples are blends of a row with other rows, up to
    half way, which keeps context and attributes in step. For classifiers; needs the `lime` extra.

    Args:
        fit: Takes `[context, attributes]` and the targets, and returns a trained Keras model.
        black_box: A trained Keras model or a function, from the context alone to probabilities.
        train: A `cen.datasets.Dataset` with a floating-point context and integer classes.
        test: Likewise.
        noise: Levels of Gaussian noise, as multiples of the attributes' typical standard deviation.
        keep: Shares of the attributes to keep, chosen at random.
        rows: The test rows that LIME explains: a count, or a list of positions.
        num_samples: LIME's samples for one explanation.
        seed: For the damage and the samples.
        verbose: Whether to show progress.

    Returns:
        A line for each `damage` and `level`: `cen_error` on all test rows; then, on `rows`,
        `black_box_error`, `lime_error`, `lime_agreement` (how often the surrogate predicts the
        black box's class) and `lime_fidelity` (its weighted R² on its own samples).
    """
    lime_runners.lime("lime_base")
    if train.context.dtype.kind != "f" or test.targets.ndim != 1 or test.attributes.ndim != 2:
        raise ValueError(
            "`consistency` needs a floating-point context, (rows, d) attributes and one class for"
            " each row."
        )
    if not all(0 < share <= 1 for share in keep):
        raise ValueError(f"`keep` must list shares above 0 and up to 1. Received: keep={keep!r}")
    levels = [("noise", _checks.non_negative("noise", level)) for level in noise]
    levels += [("keep", share) for share in keep]
    rng = np.random.default_rng(_checks.integer("seed", seed, minimum=0))
    positions, width = _checks.rows(rows, len(test)), train.attributes.shape[1]
    predict = getattr(black_box, "predict_on_batch", black_box)
    size = _checks.integer("num_samples", num_samples, minimum=10)
    others, blend = rng.integers(len(train), size=size), np.append(0, rng.uniform(0, 0.5, size - 1))

    def around(values: Array, pool: Array) -> Array:
        shares = blend.reshape(-1, *[1] * values.ndim)
        return np.asarray(values + shares * (pool[others] - values), values.dtype)

    labels = [_probabilities(predict(around(test.context[i], train.context))) for i in positions]
    spread, order = np.sqrt(train.attributes.var(axis=0).mean()), rng.permutation(width)
    lines = {}

    def damaged(kind: str, level: float, attributes: Array) -> Array:
        if kind == "keep":
            return attributes[:, np.sort(order[: max(1, round(level * width))])]
        return (attributes + level * spread * rng.standard_normal(attributes.shape)).astype(
            "float32"
        )

    for kind, level in _progress.track(levels, len(levels), "Retraining", "model", verbose):
        damage = functools.partial(damaged, kind, level)
        model = fit([train.context, damage(train.attributes)], train.targets)
        predicted = model.predict([test.context, damage(test.attributes)], 512, verbose=0)
        runs = [
            _surrogate(damage(around(test.attributes[row], train.attributes)), own, blend)
            for row, own in zip(positions, labels, strict=True)
        ]
        surrogate, truth, fidelity = np.array(runs).T
        lines[kind, level] = {
            "cen_error": np.mean(_probabilities(predicted).argmax(axis=1) != test.targets),
            "black_box_error": np.mean(truth != test.targets[positions]),
            "lime_error": np.mean(surrogate != test.targets[positions]),
            "lime_agreement": np.mean(surrogate == truth),
            "lime_fidelity": fidelity.mean(),
        }
    return pd.DataFrame.from_dict(lines, "index").rename_axis(["damage", "level"])


def _probabilities(output: Tensor) -> Array:
    values = _backend.to_host(output).astype(float)
    values = values.reshape(len(values), -1)
    values = np.exp(values) if values.max() <= 0 and values.shape[1] > 1 else values
    if not 0 <= values.min() <= values.max() <= 1 + 1e-6:
        raise ValueError("Both models must return probabilities or log-probabilities, without NaN.")
    return np.hstack([1 - values, values]) if values.shape[1] == 1 else values


def _surrogate(attributes: Array, probabilities: Array, blend: Array) -> tuple[int, int, float]:
    """The surrogate's class at the row, the black box's class, and the surrogate's R² for it."""
    base = lime_runners.lime("lime_base").LimeBase(
        lambda distance: np.exp(-((distance / 0.25) ** 2))
    )
    # The black box's class and its two closest rivals nearby.
    truth = int(probabilities[0].argmax())
    classes = list(dict.fromkeys([truth, *np.argsort(-probabilities.mean(axis=0))[:3]]))
    samples = attributes.astype(float), probabilities, blend
    fits = [base.explain_instance_with_data(*samples, label, 0, "none") for label in classes]
    return classes[int(np.argmax([fit[3][0] for fit in fits]))], truth, fits[0][2]
