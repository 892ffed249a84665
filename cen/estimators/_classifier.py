"""Classification of a table's rows."""

import dataclasses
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
from cen._types import Array
from cen.estimators import _options
from cen.estimators._acting import as_sql
from cen.estimators._base import ARGUMENTS, CENEstimator, Targets
from cen.estimators._fitting.fitted import Outcome


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class _OwnParameters:  # a base of its own, because then its parameter comes first
    class_weight: Any = None


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class CENClassifier(ClassifierMixin, CENEstimator, _OwnParameters):
    __doc__ = f"""A classifier whose every prediction comes from a logistic model made for that row.

    For two classes, weights, ratios and `signs` speak of `positive_class`.
    {ARGUMENTS}
        class_weight: `"balanced"`, or a dict from class to weight.
        positive_class: One of two classes, by default `classes_[1]`. It changes no prediction.
    """
    __module__ = "cen.estimators"  # pickles name this path

    positive_class: Any = None
    classes_: Array = dataclasses.field(init=False)

    def _read_targets(self, y: Any, weights: Array, counts: Array) -> Targets:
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
        classes = self._positive_last(classes)
        indicators = (labels[:, None] == classes).astype(float)
        if isinstance(self.class_weight, Mapping) and not set(self.class_weight) & set(classes):
            raise ValueError(
                f"`class_weight` names {_checks.listing(self.class_weight)}, and the classes are "
                f"{_checks.listing(classes)}."
            )
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            weights = weights * (indicators @ (1 / (weights * counts @ indicators)))
        elif self.class_weight is not None:
            each = compute_class_weight(self.class_weight, classes=classes, y=labels[weights > 0])
            weights = weights * (indicators @ each)
        outcome = Outcome.of_classes(classes)
        return Targets(outcome, indicators if len(classes) > 2 else indicators[:, 1:], weights)

    def _positive_last(self, classes: Array) -> Array:
        if self.positive_class is None:
            return classes
        if len(classes) > 2 or self.positive_class not in classes.tolist():
            raise ValueError(
                "`positive_class` must be one of exactly two classes. Received "
                f"{self.positive_class!r}, and y has {_checks.listing(classes)}."
            )
        return classes[::-1] if classes[0] == self.positive_class else classes

    def _layer_targets(self, y: Any) -> Array:
        labels = _labels(y)
        matches = labels[:, None] == self._fitted.outcome.classes
        if not matches.any(axis=1).all():
            raise ValueError(
                f"y holds the labels {_checks.listing(pd.unique(labels[~matches.any(axis=1)]))}, "
                f"and the model's classes are {_checks.listing(self.classes_)}."
            )
        return matches.argmax(axis=1)

    @property
    def _direction(self) -> int:
        """scikit-learn's scorers take scores that are toward `classes_[1]`."""
        return 1 if np.array_equal(np.asarray(self._fitted.outcome.classes), self.classes_) else -1

    def _link(self, at: Any) -> Any:
        _options.refuse_time(at)

        def log_odds(scores: Array) -> Array:
            if scores.shape[1] == 1:
                return scores * self._direction * np.array([-1, 1])
            others = 1 - np.eye(scores.shape[1])
            return scores - np.transpose([special.logsumexp(scores, 1, one) for one in others])

        return log_odds, special.expit

    def _predict_in_sql(self, query: as_sql.Query, scores: list[str]) -> dict[str, str]:
        if len(scores) == 1:
            return {"prediction": f"1e0 / (1 + {as_sql.exp(f'-{scores[0]}')})"}
        shares, cases = query.softmax(scores), []
        for place, label in enumerate(self.classes_[:-1]):
            is_first = " AND ".join(f"{shares[place]} >= {other}" for other in shares[place + 1 :])
            cases.append(f"WHEN {is_first} THEN {as_sql.literal(label)}")
        chosen = f"CASE {' '.join(cases)} ELSE {as_sql.literal(self.classes_[-1])} END"
        pairs = zip(self.classes_, shares, strict=True)
        return {"prediction": chosen} | {f"probability of {label}": one for label, one in pairs}

    def decision_function(self, X: Any) -> Array:
        """Returns (rows,) log-odds of `classes_[1]`, or (rows, classes) logits for more."""
        scores = self._scores(X)
        return scores[:, 0] * self._direction if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> Array:
        """Returns (rows, classes) probabilities, in the order of `classes_`."""
        scores, family = self._scores(X), self._fitted.outcome.family
        return family.as_table(family.predict(scores * self._direction))[:, 0]

    def predict(self, X: Any) -> Array:
        """Returns each row's most probable class."""
        positions = self.predict_proba(X).argmax(axis=1)
        return self.classes_[positions]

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
    if labels.dtype.kind == "O" and not any(isinstance(one, str) for one in labels):
        return np.array(labels.tolist())  # as `dropna` leaves True and False
    return labels
