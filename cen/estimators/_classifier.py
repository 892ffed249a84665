"""Classification of a table's rows."""

import dataclasses
import difflib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from cen import _checks
from cen._families import resolve
from cen._table import reading, spelling
from cen._types import Array, ArrayLike, Table
from cen.estimators import _options
from cen.estimators._base import ARGUMENTS, CENEstimator, Targets
from cen.estimators._export import sql
from cen.estimators._fitting.fitted import Outcome

_LARGE_CLASS = 20  # rows


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class CENClassifier(ClassifierMixin, CENEstimator):
    __doc__ = f"""A classifier whose every prediction comes from a logistic model made for that row.

    For two classes, weights, ratios and `signs` speak of `positive_class`. For several labels a
    row, `y` has a column of zeros and ones for each.
    {ARGUMENTS}
        class_weight: `"balanced"`, or a dict from class to weight.
        positive_class: One of two classes, by default `classes_[1]`. It changes no prediction.
    """
    __module__ = "cen.estimators"  # pickles name this path

    class_weight: Any = None
    positive_class: Any = None
    classes_: Array = dataclasses.field(init=False)

    def _read_targets(self, y: Table, weights: Array, counts: Array) -> Targets:
        if np.asarray(y).ndim == 2 and np.asarray(y).shape[1] > 1:
            return self._read_indicators(y, weights)
        labels = _labels(y, warn=True)
        if labels.dtype.kind == "f":
            check_array(labels, ensure_2d=False, input_name="y")
        labels = _respelled(labels, counts * (weights > 0))
        check_classification_targets(labels)
        classes, places = np.unique(labels[weights > 0], return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"y needs two or more classes, and has one class: {_checks.listing(classes)}"
            )
        _refuse_strays(classes, np.bincount(places, counts[weights > 0]))
        classes = self._positive_last(classes)
        indicators = (labels[:, None] == classes).astype(float)
        class_weight = self.class_weight
        if isinstance(class_weight, Mapping):
            places = _find(list(class_weight), classes)
            if (places < 0).all():
                raise ValueError(
                    f"`class_weight` names {_checks.listing(class_weight)}, and the classes are "
                    f"{_checks.listing(classes)}."
                )
            pairs = zip(places, class_weight.items(), strict=True)
            class_weight = {key if at < 0 else classes[at]: one for at, (key, one) in pairs}
        if isinstance(class_weight, str) and class_weight == "balanced":
            weights = weights * (indicators @ (1 / (weights * counts @ indicators)))
        elif class_weight is not None:
            each = compute_class_weight(class_weight, classes=classes, y=labels[weights > 0])
            weights = weights * (indicators @ each)
        outcome = Outcome.of_classes(classes)
        return Targets(outcome, indicators if len(classes) > 2 else indicators[:, 1:], weights)

    def _read_indicators(self, y: Table, weights: Array) -> Targets:
        values = _indicators(y)
        names = tuple(map(str, getattr(y, "columns", (f"label {i}" for i in range(len(values.T))))))
        if self.class_weight is not None or self.positive_class is not None:
            raise ValueError("With several labels a row, omit `class_weight` and `positive_class`.")
        if not (varies := np.ptp(values[weights > 0], axis=0) > 0).all():
            constant = _checks.listing(np.array(names)[~varies])
            raise ValueError(f"The labels {constant} are the same in every row. Drop them.")
        return Targets(Outcome(family=resolve("sigmoid"), columns=names), values, weights)

    def _positive_last(self, classes: Array) -> Array:
        if self.positive_class is None:
            return classes
        (place,) = _find([self.positive_class], classes)
        if len(classes) > 2 or place < 0:
            raise ValueError(
                "`positive_class` must be one of exactly two classes. Received "
                f"{self.positive_class!r}, and y has {_checks.listing(classes)}."
            )
        return classes if place else classes[::-1]

    def _layer_targets(self, y: Table) -> Array:
        if self._fitted.outcome.has_labels:
            return _indicators(_options.by_target(y, self._fitted.outcome.names))
        labels = _labels(y)
        places = _find(labels, self._fitted.outcome.classes)
        if (places < 0).any():
            raise ValueError(
                f"y holds the labels {_checks.listing(pd.unique(labels[places < 0]))}, "
                f"and the model's classes are {_checks.listing(self.classes_)}."
            )
        return places

    @property
    def _direction(self) -> int:
        """scikit-learn's scorers take scores that are toward `classes_[1]`."""
        if self._fitted.outcome.has_labels:
            return 1
        return 1 if np.array_equal(np.asarray(self._fitted.outcome.classes), self.classes_) else -1

    def _link(self, at: float | None) -> Any:
        _options.refuse_time(at)

        def log_odds(scores: Array) -> Array:
            if self._fitted.outcome.has_labels:
                return scores
            if scores.shape[1] == 1:
                return scores * self._direction * np.array([-1, 1])
            others = 1 - np.eye(scores.shape[1])
            return scores - np.transpose([special.logsumexp(scores, 1, one) for one in others])

        return log_odds, special.expit

    def _predict_in_sql(self, query: sql.Query, scores: list[str]) -> dict[str, str]:
        chances = [f"1e0 / (1 + {sql.exp(f'-{score}')})" for score in scores]
        if self._fitted.outcome.has_labels:
            return {
                f"probability of {n}": p
                for n, p in zip(self._fitted.outcome.names, chances, strict=True)
            }
        if len(scores) == 1:
            return {"prediction": chances[0]}
        shares = query.softmax(scores)
        cases = [f"WHEN {shares[0]} IS NULL THEN NULL"]
        for place, label in enumerate(self.classes_[:-1]):
            is_first = " AND ".join(f"{shares[place]} >= {other}" for other in shares[place + 1 :])
            cases.append(f"WHEN {is_first} THEN {sql.literal(label)}")
        chosen = f"CASE {' '.join(cases)} ELSE {sql.literal(self.classes_[-1])} END"
        pairs = zip(self.classes_, shares, strict=True)
        return {"prediction": chosen} | {f"probability of {label}": one for label, one in pairs}

    def decision_function(self, X: Table) -> Array:
        """Returns (rows,) log-odds of `classes_[1]`, or (rows, classes) logits for more."""
        scores = self._scores(X)
        return scores[:, 0] * self._direction if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Table) -> Array:
        """Returns (rows, classes) probabilities, in the order of `classes_`."""
        scores, family = self._scores(X), self._fitted.outcome.family
        if self._fitted.outcome.has_labels:
            return np.asarray(family.predict(scores))
        return family.as_table(family.predict(scores * self._direction))[:, 0]

    def predict(self, X: Table) -> Array:
        """Returns each row's most probable class, or for several labels its zeros and ones."""
        chances = self.predict_proba(X)
        if self._fitted.outcome.has_labels:
            return (chances > 0.5).astype(int)
        return self.classes_[chances.argmax(axis=1)]

    def score(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> float:
        """Returns the accuracy. Of several labels, all must be right."""
        check_is_fitted(self, "_fitted")
        X, y, sample_weight = _options.read_rows(X, y, self, sample_weight=sample_weight)
        labels = self._layer_targets(y)
        if not self._fitted.outcome.has_labels:
            labels = np.asarray(self._fitted.outcome.classes)[labels]
        return float(super().score(X, labels, sample_weight))


def _indicators(y: Table) -> Array:
    _options.require_complete(y)
    if np.ndim(y) != 2 or not np.isin(np.asarray(y, object), (0, 1)).all():
        raise ValueError(
            "Several labels a row need a column of zeros and ones for each, as "
            "`MultiLabelBinarizer` gives. One class a row needs a single column."
        )
    return np.asarray(y, float)


def _labels(y: Table, warn: bool = False) -> Array:
    """One dimension, in a type that NumPy and scikit-learn know."""
    _options.require_complete(y := reading.to_pandas(y))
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


def _find(labels: ArrayLike, classes: Any) -> Array:
    """Each label's place among the classes, however it is spelled, or -1."""
    texts = list(map(spelling.as_text, classes))
    find, (places, distinct) = (
        spelling.Vocabulary(texts).find,
        pd.factorize(np.array(labels, object)),
    )
    found = (find(spelling.tidy(one)) for one in distinct)
    return np.array([-1 if text is None else texts.index(text) for text in found])[places]


def _respelled(labels: Array, counts: Array) -> Array:
    """The labels, with each class in its commonest spelling."""
    places, distinct = pd.factorize(labels)
    if not all(isinstance(one, str) for one in distinct):
        return labels
    texts = spelling.commonest(distinct, np.bincount(places, counts), are_labels=True)
    return np.array(list(map(spelling.tidy, texts)), labels.dtype)[places]


def _refuse_strays(classes: Array, sizes: Array) -> None:
    """Refuses a class of one row if it is spelled much like another, or all others are large."""
    common = sizes[sizes > 1]
    for stray in classes[sizes == 1]:
        letters = {re.sub(r"\d", "", str(one)).lower(): one for one in classes[sizes > 1]}
        own = re.sub(r"\d", "", str(stray)).lower()
        alike = [] if own in letters else difflib.get_close_matches(own, letters, 1, 0.75)
        if alike or (len(common) > 1 and common.min() >= _LARGE_CLASS):
            others = [letters[alike[0]]] if alike else classes[sizes > 1]
            raise ValueError(
                f"Only one row has the class {_checks.listing([stray])}, beside "
                f"{_checks.listing(others)}. If it is a slip, correct it. If not, drop that row: "
                "a class cannot be learnt from one."
            )
