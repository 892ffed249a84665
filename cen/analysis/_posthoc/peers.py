"""Post-hoc methods, each giving one number for each of a row's parts."""

import warnings
from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.analysis._posthoc import lime_runners
from cen.analysis._posthoc.removal import RowRemoval


def lime(row: RowRemoval, samples: int, seed: int) -> Array:
    """lime's text explainer serves any input, since each part is a word that is there or not."""

    def predict(texts: list[str]) -> Array:
        return row.scores(lime_runners.presence(texts, len(row)))[:, None]

    text = lime_runners.numbered_text(range(len(row)))
    options = {"num_features": len(row), "num_samples": samples}
    result = lime_runners.explain_text(text, predict, seed, "none", **options)
    found = dict(result.as_list(0))
    return np.array([found[word] for word in text.split()])


def shap(row: RowRemoval, samples: int, seed: int) -> Array:
    """Kernel SHAP, against the row with every part removed."""
    package = _checks.optional_import("shap", extra="shap")
    state = np.random.get_state()  # noqa: NPY002  (shap draws from the global generator)
    np.random.seed(seed)  # noqa: NPY002
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="shap")
            explainer = package.KernelExplainer(row.scores, np.zeros((1, len(row))))
            values: Any = explainer.shap_values(
                np.ones(len(row)), nsamples=samples, l1_reg=False, silent=True
            )
    finally:
        np.random.set_state(state)  # noqa: NPY002
    return np.ravel(values)


def random(row: RowRemoval, samples: int, seed: int) -> Array:
    return np.random.default_rng(seed).standard_normal(len(row))
