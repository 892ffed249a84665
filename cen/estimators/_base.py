"""What the estimators share: scikit-learn's protocol, fitting and explaining."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cen import _checks
from cen._additive.likelihood import Sample
from cen._explain.names import row_labels
from cen._families import Family
from cen._linear.traits import SHARED
from cen._table import reading
from cen._table.columns import Columns, Encoded, Numeric
from cen._types import Array
from cen.estimators import _effects, _options, _stored
from cen.estimators._effects import Measure
from cen.estimators._fitting import procedure
from cen.estimators._fitting.ensemble import HEAD_OPTIONS
from cen.estimators._fitting.fitted import Fitted
from cen.estimators._fitting.network import private_seed
from cen.estimators._fitting.trainer import Settings
from cen.explanations._additive_parts import AdditiveParts
from cen.explanations._explanation import NO_INTERVAL, Explanation, from_parts
from cen.explanations._labels import Labels
from cen.explanations._parts import Names
from cen.explanations._table_parts import TableParts
from cen.layers import ContextualDense

_NOTES = {
    "weights": None,
    "bias": "All rows share one set of weights: the context clearly helped only the bias",
    "none": "All rows share one global model: the context did not clearly help",
}

ARGUMENTS = """
    Args:
        context: The columns that the weights may depend on, by name or position. By default, all.
            With `[]`, all rows share one global model.
        attributes: The columns that the explanation is stated in. By default, all.
        encoder: `"additive"` makes each weight a sum of curves, with intervals. `"auto"` adds a
            network to those if held-out rows confirm it; with `signs`, it is a dictionary.
            `"deterministic"`, `"dictionary"`, `"variational"` or such an object is only a network.
        unpenalized: Attributes, such as a treatment, whose shared weight is never shrunk, and
            whose weight holds the whole of their interactions.
        keep_network: True or False overrides what the held-out rows say.
        n_estimators: How many networks are averaged.
        hidden_units: The widths of the context network's layers.
        shrinkage: How strongly a network's weights are pulled toward their common mean.
        signs: A dict from a numeric column to 1 (its weight is never negative) or -1. With the
            additive encoder, the prediction is monotone in that column.
        learning_rate: Adam's first learning rate.
        batch_size: Rows in one training step.
        max_epochs: A cap on training, which normally stops earlier by itself.
        random_state: An integer makes a network's fit repeatable.
        verbose: Whether a long fit shows progress."""


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class CENEstimator(BaseEstimator):
    """Subclasses say what the outcome is, with the first four methods.

    The fields are the parameters. An old pickle that lacks a new one reads the class's default.
    """

    context: Any = None
    attributes: Any = None
    encoder: Any = "auto"
    n_estimators: int = 5
    hidden_units: tuple[int, ...] = (32, 32)
    shrinkage: float = 0.3
    signs: Mapping[Any, Any] | None = None
    learning_rate: float = 0.01
    batch_size: int = 256
    max_epochs: int = 200
    random_state: Any = None
    verbose: bool = False
    unpenalized: Any = None
    keep_network: Any = "auto"

    def _read_targets(self, y: Any, weights: Array, counts: Array) -> "Targets":
        """Checks the training targets of the rows with positive weight, and changes nothing."""
        raise NotImplementedError

    def _family(self) -> Family:
        """Of the fitted model."""
        raise NotImplementedError

    def _names(self) -> Any:
        """Of the fitted model's outputs, as `cen.explain` takes them."""
        raise NotImplementedError

    def _layer_targets(self, y: Any) -> Any:
        """Targets as `model_` would take them."""
        raise NotImplementedError

    def _shown(self) -> tuple[Fitted, Family]:
        """The fitted model in the outputs that explanations and `model_` have."""
        return self._fitted, self._family()

    def _head(self, outputs: int, **options: Any) -> Any:
        """The layer that ends `model_`."""
        return ContextualDense(outputs, self._family().activations[0], **options)

    def _finish_head(self, head: Any) -> None:
        """Sets any weights that the built layer has beside its atoms."""

    def _measure(self, scale: str, at: Any) -> Measure:
        """What `effect` takes differences of."""
        family = self._family()
        _checks.choice(
            "scale", scale, ("score", "difference", *["ratio"] * bool(family.wording.ratio))
        )
        if at is not None:
            raise ValueError(f"`at` is a time, for survival models. Received: at={at!r}")
        names = family.wording.name_outputs(self._fitted.outputs, self._names())[0]
        if scale == "difference":
            subject = "probability" if family.has_distribution else "the prediction"
            return Measure(family.predict, names, f"Difference in {subject}")
        label = (
            family.wording.ratio
            if scale == "ratio"
            else f"Difference in {family.wording.units or 'the prediction'}"
        )
        return Measure(family.centre, names, label, scale == "ratio")

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, counts: Any = None
    ) -> Self:
        """Fits the model to a table. A fit that fails leaves the estimator as it was.

        Args:
            X: A DataFrame or an array.
            y: The targets.
            sample_weight: Relative weights. Scaling them changes nothing.
            groups: A label for each row, where several rows come from one person or site.
            counts: How many people each row stands for. This equals repeating the row.
        """
        table = reading.as_frame(X, self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        _options.check_rows(table, y)
        _options.check_order(X, y=y, sample_weight=sample_weight, groups=groups, counts=counts)
        weights = _options.row_weights(sample_weight, len(table))
        if counts is None:
            _options.warn_of_counts(weights, table)
        counts = _options.row_counts(counts, len(table))
        targets = self._read_targets(
            y, _options.row_weights(weights * (counts > 0), len(table)), counts
        )
        kept = targets.row_weights > 0
        table = table[kept]
        columns = Columns.fit(table, self.context, self.attributes, counts[kept], targets.exposure)
        encoded, rng = columns.encode(table), _options.generator(self.random_state)
        sample = Sample(
            family=targets.family,
            targets=targets.values[kept],
            weights=targets.row_weights[kept] / targets.row_weights.max(),
            counts=counts[kept],
            groups=_options.row_groups(groups, kept),
            offset=encoded.offset,
        )
        settings = self._settings(columns, sample)
        roles = _options.roles(columns, self.unpenalized, settings.signs)
        result = procedure.fit(encoded, roles, sample, settings, rng)
        result = procedure.in_raw_units(result, columns.scales, targets.mean, targets.scale)

        for name in ("_model", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(targets.fitted)
        self._columns, self._findings = columns, result.findings
        self._fitted = Fitted(result.additive, result.ensemble)
        self.context_effect_, self.n_iter_ = result.effect, result.epochs
        self.n_features_in_ = table.shape[1]
        if all(isinstance(label, str) for label in columns.labels):
            self.feature_names_in_ = np.array(columns.labels, dtype=object)
        return self

    def _settings(self, columns: Columns, sample: Sample) -> Settings:
        signs = _options.sign_table(self.signs, columns, sample.family, sample.outputs)
        is_additive, encoder = _options.encoder(self.encoder, signs is not None)
        movable = np.array([label in columns.context for label in columns.attributes])
        return Settings(
            movable=movable[columns.column_of] & (signs is None or ~signs.any(axis=1)),
            members=_checks.integer("n_estimators", self.n_estimators),
            is_additive=is_additive,
            encoder=encoder,
            keep_network=_options.switch("keep_network", self.keep_network),
            hidden_units=_options.widths(self.hidden_units),
            shrinkage=_checks.non_negative("shrinkage", self.shrinkage),
            learning_rate=_checks.non_negative("learning_rate", self.learning_rate),
            batch_size=_checks.integer("batch_size", self.batch_size, minimum=2),
            max_epochs=_checks.integer("max_epochs", self.max_epochs),
            signs=signs,
            verbose=bool(self.verbose),
        )

    def _encode(self, X: Any) -> Encoded:
        table = self._align(X)
        return self._columns.encode(table)

    def _align(self, X: Any) -> pd.DataFrame:
        """The table under the training table's labels."""
        check_is_fitted(self, "n_features_in_")
        table, labels = reading.as_frame(X, self), self._columns.labels
        # A DataFrame is matched by label, unless it or the training table had only positions.
        if list(range(len(labels))) != labels and (
            hasattr(X, "columns") or hasattr(X, "to_pandas")
        ):
            missing = [label for label in self._columns.needed if label not in table.columns]
            if missing:
                raise ValueError(
                    f"The table lacks the columns {_checks.listing(missing)}, which the model was "
                    f"fitted on. It has {_checks.listing(table.columns)}."
                )
        elif table.shape[1] != len(labels):
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(labels)} features as input."
            )
        elif set(table.columns) != set(labels) or not hasattr(X, "columns"):
            table = table.set_axis(labels, axis=1)
        return table

    def _scores(self, X: Any) -> Array:
        encoded = self._encode(X)
        return self._fitted.scores(encoded)

    def explain(self, X: Any) -> Explanation:
        """Returns an exact `cen.Explanation`, with one entry for each attribute column.

        `attributes` holds the raw values. A numeric column's weight is per raw unit, and its
        contribution is measured from the training mean. A categorical column's weight and
        contribution are both the effect of the row's level, against the average level.
        """
        return from_parts(self._parts(self._encode(X)))

    def _parts(self, encoded: Encoded) -> TableParts:
        fitted, family = self._shown()
        described, fields = self._columns.described, fitted.fields(encoded)
        is_shared = self.context_effect_ != "weights"
        return (TableParts if self._fitted.additive is None else AdditiveParts)(
            **fields,
            family=family,
            attributes=encoded.attributes,
            sources=(SHARED,) * len(fields["atoms"])
            if is_shared and self._fitted.additive is None
            else None,
            note=_NOTES[self.context_effect_],
            names=Names(tuple(coder.name for coder in described)),
            encoded_names=tuple(name for coder in described for name in coder.names),
            raw_values=encoded.raw_values,
            column_of=self._columns.column_of,
            is_numeric=np.array([isinstance(coder, Numeric) for coder in described]),
            labels=row_labels(pd.DataFrame(index=encoded.index)) or Labels(),
        ).named(None, self._names())

    def summary(self, level: float = 0.95, *, reference: Any = None) -> pd.DataFrame:
        """A line for each number or level: its mean weight, with an interval, and what changes it.

        A number's `weight` is for one unit; if `is_curved`, it is the slope of the straight line
        that is closest to the curve. A level's is against the `reference` level. Odds, rates and
        hazards also get a `ratio`. `varies_with` names the columns that really modify the effect,
        and `p_varies` is the smallest of their p-values, corrected for all the table's tests.

        Args:
            level: The intervals' coverage. One minus it is the chance of any false modifier.
            reference: A dict from a text column to a level. By default, the commonest.
        """
        check_is_fitted(self, "n_features_in_")
        if self._fitted.additive is None or self._fitted.ensemble is not None:
            raise ValueError(f"This model has a network. {NO_INTERVAL}")
        measure = self._measure("ratio" if self._family().wording.ratio else "score", None)
        return _effects.summary(
            self._fitted.additive,
            self._columns,
            self._findings,
            measure,
            _checks.level(level),
            reference,
        )

    def effect(
        self,
        X: Any,
        column: Any,
        values: Any,
        *,
        by: Any = None,
        scale: str = "score",
        at: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Sets a column to one value and then another in every row, and averages the difference.

        It returns `effect`, `lower`, `upper` and the number of `rows`. A model with a network has
        no interval: it warns, and gives NaN for both ends.

        Args:
            X: The rows to average over.
            column: Its name or position.
            values: The value before, and the value after. Further ones each get a line.
            by: Columns of X, or a label for each row. Each group gets a line.
            scale: `"score"`; `"ratio"`, of odds, rates or hazards; `"difference"`, of the
                prediction, or for survival of the risk by time `at`; or `"rmst"`, of the
                event-free time up to `at`.
            at: A time, for survival.
            level: The intervals' coverage.
        """
        table = self._align(X)
        return _effects.effect(
            self._fitted,
            self._columns.encode(table),
            column,
            values,
            _effects.read_by(by, table),
            self._measure(scale, at),
            _checks.level(level),
        )

    @property
    def selection_(self) -> pd.DataFrame:
        """What the fit tried: each term's `evidence`, what it `needed`, and whether it was kept.

        For a curve or surface, the evidence is a log Bayes factor. For a network, it is a lower
        bound on the loss that it saves on a held-out row.
        """
        check_is_fitted(self, "n_features_in_")
        kinds = {"term": str, "evidence": float, "needed": float, "is_kept": bool}
        table = pd.DataFrame(self._findings.terms, columns=list(kinds))
        return table.astype(kinds).set_index("term")

    @property
    def model_(self) -> keras.Model:
        """The fitted model in Keras, over the arrays from `model_inputs`.

        It is a copy: training it does not change the estimator.
        """
        check_is_fitted(self, "n_features_in_")
        if "_model" not in vars(self):
            fitted, columns = self._shown()[0], self._columns
            everything = sum(len(coder.names) for coder in columns.coders.values())
            with private_seed(0):
                options = {"encoder": "deterministic", "name": "explained", **HEAD_OPTIONS}
                head = self._head(fitted.outputs, **options)
                inputs, codes = fitted.to_keras(head, (len(columns.scales), everything))
                self._finish_head(head)
                offset = None if columns.exposure is None else keras.Input((1,), name="offset")
                output = head(inputs[1], context=codes, offset=offset)
                self._model = keras.Model(inputs + [offset] * (offset is not None), output)
        return self._model

    def model_inputs(self, X: Any) -> list[Array]:
        """Encodes a table as the `[context, attributes]` that `model_` takes.

        With an `exposure`, its logarithm comes third.
        """
        return self._model_inputs(self._encode(X))

    def _model_inputs(self, encoded: Encoded) -> list[Array]:
        arrays = [self._fitted.keras_context(encoded), encoded.attributes]
        arrays += [encoded.offset] * (self._columns.exposure is not None)
        return [one.astype("float32") for one in arrays]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return _stored.dump(dict(vars(self)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_stored.load(state))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Targets:
    family: Family
    values: Array  # shaped like the family's predictions
    row_weights: Array
    fitted: dict[str, Any]  # the estimator's new attributes
    mean: Any = 0.0  # what was removed from a regression's targets
    scale: Any = 1.0
    exposure: Any = None  # a column of X
