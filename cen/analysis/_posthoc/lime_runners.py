"""Points the `lime` package at a model, one row at a time, and returns plain arrays."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LinearRegression

from cen import _backend, _checks
from cen._types import Array, ArrayLike
from cen.explanations._linear_parts import LinearParts

# From a batch of LIME's samples to (samples, outputs) scores, and the outputs as users see them.
Predict = Callable[[Any], tuple[Array, Array]]
_MATCHED = {
    "discretize_continuous": False,
    "feature_selection": "none",
    "sample_around_instance": True,
}


class Fit(NamedTuple):
    """One surrogate model of one output."""

    coefficients: Array  # (attributes,)
    prediction: float  # at the row itself
    truth: float  # what the model gave there
    fidelity: float  # the weighted R² over LIME's samples


def lime(module: str) -> Any:
    return _checks.optional_import(f"lime.{module}", extra="lime")


class Runner:
    """Runs LIME on a row. All rows meet the same random numbers, so their order does not matter."""

    gives_weights = False  # otherwise, coefficients are contributions

    def __init__(self, width: int, num_samples: int) -> None:
        self.width, self.num_samples = width, num_samples
        self.mean, self.scale = np.zeros(width), np.ones(width)  # of LIME's own attributes

    def _explain(self, row: int, function: Callable, seed: int, matched: bool) -> tuple[Any, Any]:
        """Returns lime's explanation, and (attribute, coefficient) pairs."""
        raise NotImplementedError

    def _options(self, matched: bool) -> dict[str, Any]:
        plain = {"model_regressor": LinearRegression(), "num_features": self.width}
        return {"num_samples": self.num_samples} | (plain if matched else {})

    def fit(self, row: int, predict: Predict, output: int, seed: int, matched: bool) -> Fit:
        seen: list[float] = []

        def function(samples: ArrayLike) -> Array:
            values = np.asarray(predict(samples)[not matched][:, output], float)
            seen.append(values[0])  # lime's first sample is the row itself
            return values[:, None]

        result, pairs = self._explain(row, function, seed, matched)
        coefficients = np.zeros(self.width)
        for position, value in pairs:
            coefficients[position] += value
        return Fit(
            coefficients, float(np.ravel(result.local_pred)[0]), seen[0], float(result.score)
        )

    def compared(self, row: int) -> Array:
        """Which attributes LIME can say anything about."""
        return np.ones(self.width, bool)


class Tabular(Runner):
    gives_weights = True

    def __init__(self, attributes: Array, rows: Any, num_samples: int, with_default: bool) -> None:
        super().__init__(attributes.shape[1], num_samples)
        self.rows = rows
        # lime reads only each column's distribution. Sorted, that is the same in any row order.
        background = np.sort(attributes.astype(float), axis=0)
        sample = background[:: -(-len(background) // 10_000)]
        self.mean, spread = background.mean(axis=0), background.std(axis=0)
        # A step too small for float32 to resolve would read as a weight of zero, or as noise.
        size = np.abs(self.mean)
        self.scale = np.where(spread > 0, np.maximum(spread, 1e-3 * size), np.maximum(size, 1))
        self._explainers = {True: _tabular_explainer(sample, **_MATCHED)}
        self._explainers[True].scaler.scale_ = self.scale
        if with_default:
            self._explainers[False] = _tabular_explainer(sample)

    def _explain(self, row: int, function: Callable, seed: int, matched: bool) -> tuple[Any, Any]:
        explainer = self._explainers[matched]
        explainer.random_state.seed(seed)
        result = explainer.explain_instance(self.rows[row], function, **self._options(matched))
        scale = self.scale if matched else np.ones(self.width)
        # In regression mode, entry 0 has the opposite sign.
        return result, [(i, value / scale[i]) for i, value in result.local_exp[1]]


def _tabular_explainer(sample: Array, **options: Any) -> Any:
    kind = lime("lime_tabular").LimeTabularExplainer
    return kind(sample, "regression", random_state=np.random.RandomState(0), **options)


class Presence(Runner):
    """A runner that switches a row's parts off. `present` says which of all parts each row has."""

    def __init__(self, present: Array, num_samples: int) -> None:
        super().__init__(present.shape[1], num_samples)
        self.present = present

    def compared(self, row: int) -> Array:
        return self.present[row]

    def _explain(self, row: int, function: Callable, seed: int, matched: bool) -> tuple[Any, Any]:
        text, selection = (
            numbered_text(np.flatnonzero(self.present[row])),
            "none" if matched else "auto",
        )
        result = explain_text(
            text,
            lambda texts: function(presence(texts, self.width)),
            seed,
            selection,
            **self._options(matched),
        )
        return result, [(int(word), value) for word, value in result.as_list(0)]


def numbered_text(positions: Iterable) -> str:
    """Writes parts as a text of their numbers, so that LIME can switch any of them off."""
    return " ".join(map(str, positions))


def presence(texts: list[str], width: int) -> Array:
    """Which words of a `numbered_text` each of LIME's samples still has."""
    kept = np.zeros((len(texts), width), bool)
    for line, text in zip(kept, texts, strict=True):
        line[list(map(int, text.split()))] = True
    return kept


def explain_text(text: str, function: Callable, seed: int, selection: str, **options: Any) -> Any:
    explainer = lime("lime_text").LimeTextExplainer(
        split_expression=str.split, feature_selection=selection, random_state=seed
    )
    return explainer.explain_instance(text, function, labels=(0,), **options)


def black_box(model: object, parts: LinearParts) -> Predict:
    """Takes a Keras model, a scikit-learn estimator or a function, of the outcome in `parts`."""
    methods, family = ("predict_on_batch", "predict_proba", "predict", "__call__"), parts.family
    function = next((getattr(model, name) for name in methods if hasattr(model, name)), None)
    if function is None or parts.has_steps or not family.has_likelihood:
        raise ValueError(
            "`black_box` must be a function or a fitted model, and the CEN a regression, "
            "classification or survival model without steps."
        )
    wanted = family.predict(np.zeros(parts.num_outputs)).size

    def predict(samples: Array) -> tuple[Array, Array]:
        values = _backend.to_host(function(samples)).astype(float).reshape(len(samples), -1)
        values = family.read_predictions(values, parts.num_outputs)
        is_valid, kind = bool(np.isfinite(values).all()), "finite values"
        if family.has_distribution:
            is_valid, kind = 0 <= values.min() <= values.max() <= 1 + 1e-6, "probabilities"
        if values.shape[1] != wanted or not is_valid:
            raise ValueError(
                f"`black_box` must return {wanted} {kind} for each sample. "
                f"Received {values.shape[1]}, from {values.min():g} to {values.max():g}."
            )
        return family.to_scores(values), values

    return predict
