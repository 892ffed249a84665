"""Classification of a table's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from cen import _checks
from cen._global_fit import Problem
from cen._types import Array
from cen.estimators import _options
from cen.estimators._base import ARGUMENTS, CENEstimator, Targets


class CENClassifier(ClassifierMixin, CENEstimator):
    __doc__ = f"""A classifier whose every prediction comes from a logistic model made for that row.

    For two classes, explanations and `signs` are toward `classes_[1]`.
    {ARGUMENTS}
        class_weight: `"balanced"`, or a dict from class to weight.
    """
    __module__ = "cen.estimators"  # pickles name this path

    classes_: Array

    def __init__(
        self,
        *,
        class_weight: Any = None,
        context: Any = None,
        attributes: Any = None,
        encoder: Any = "auto",
        n_estimators: int = 5,
        hidden_units: tuple[int, ...] = (32, 32),
        shrinkage: float = 0.3,
        signs: Mapping[Any, Any] | None = None,
        learning_rate: float = 0.01,
        batch_size: int = 256,
        max_epochs: int = 200,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            context=context,
            attributes=attributes,
            encoder=encoder,
            n_estimators=n_estimators,
            hidden_units=hidden_units,
            shrinkage=shrinkage,
            signs=signs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            max_epochs=max_epochs,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def _read_targets(self, y: Any, weights: Array) -> Targets:
        labels = _labels(y, warn=True)
        if labels.dtype.kind == "f":
            check_array(labels, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
        classes = np.unique(labels[weights > 0])
        if len(classes) < 2:
            raise ValueError(
                f"y needs two or more classes, and has one class: {_checks.listing(classes)}"
            )
        if len({str(one).strip().casefold() for one in classes}) < len(classes):
            raise ValueError(
                f"Some classes in y differ only by spaces or case: {_checks.listing(classes)}. "
                "Clean them, as in `y.str.strip().str.lower()`, or rename them."
            )
        indicators = (labels[:, None] == classes).astype(float)
        if isinstance(self.class_weight, Mapping) and not set(self.class_weight) & set(classes):
            raise ValueError(
                f"`class_weight` names {_checks.listing(self.class_weight)}, and the classes are "
                f"{_checks.listing(classes)}."
            )
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            weights = weights * (indicators @ (1 / (weights @ indicators)))
        elif self.class_weight is not None:
            seen = labels[weights > 0]
            weights = weights * (
                indicators @ compute_class_weight(self.class_weight, classes=classes, y=seen)
            )
        problem = (
            Problem("softmax", indicators)
            if len(classes) > 2
            else Problem("sigmoid", indicators[:, 1:])
        )
        return Targets(
            problem=problem,
            for_keras=problem.targets,
            row_weights=weights,
            fitted={"classes_": classes},
        )

    def _layer_targets(self, y: Any) -> Array:
        labels = _labels(y)
        matches = labels[:, None] == self.classes_
        if not matches.any(axis=1).all():
            raise ValueError(
                f"y holds the labels {_checks.listing(pd.unique(labels[~matches.any(axis=1)]))}, "
                f"and the model's classes are {_checks.listing(self.classes_)}."
            )
        return np.asarray(matches.argmax(axis=1))

    def _describe(self) -> dict[str, Any]:
        is_text = isinstance(self.classes_[0], str)
        names = tuple(str(one) if is_text else f"class {one}" for one in self.classes_)
        if len(names) > 2:
            return {"family": "dense", "link": "softmax", "output_names": names}
        return {
            "family": "dense",
            "link": "sigmoid",
            "output_names": names[1:],
            "negative_name": names[0],
        }

    def decision_function(self, X: Any) -> Array:
        """Returns (rows,) log-odds of `classes_[1]`, or (rows, classes) logits for more."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> Array:
        """Returns (rows, classes) probabilities, in the order of `classes_`."""
        return np.asarray(special.softmax(_logits(self._scores(X)), axis=1))

    def predict(self, X: Any) -> Array:
        """Returns each row's most probable class."""
        positions = _logits(self._scores(X)).argmax(axis=1)
        return np.asarray(self.classes_[positions])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy."""
        _options.check_order(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, _labels(y), sample_weight))


def _labels(y: Any, warn: bool = False) -> Array:
    """One dimension, in a type that NumPy and scikit-learn know."""
    _options.require_complete(y)
    labels = np.asarray(column_or_1d(y, warn=warn))
    dtype = getattr(y, "dtype", None)
    dtype = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    if isinstance(dtype, pd.IntervalDtype):
        return labels.astype(str)
    if not isinstance(dtype, np.dtype) and getattr(dtype, "kind", "O") in "biu":  # nullable
        return labels.astype(bool if getattr(dtype, "kind", "") == "b" else int)
    return labels


def _logits(scores: Array) -> Array:
    return np.pad(scores, ((0, 0), (1, 0))) if scores.shape[1] == 1 else scores
