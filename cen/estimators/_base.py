"""What the estimators share: scikit-learn's protocol, fitting and explaining."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cen import _checks
from cen._explain.subject import Subject
from cen._table import reading
from cen._table.columns import Columns, Encoded
from cen._types import Array, ArrayLike, Table
from cen.estimators import _effects, _options, _stored, _summary
from cen.estimators._effects import Measure
from cen.estimators._export import as_json, as_sql, editing, grid, sql
from cen.estimators._export import table as term_table
from cen.estimators._fitting import procedure
from cen.estimators._fitting.ensemble import HEAD_OPTIONS
from cen.estimators._fitting.fitted import Fitted, Outcome
from cen.estimators._fitting.network import private_seed
from cen.estimators._selection.likelihood import Sample
from cen.estimators._subject import EstimatorSubject
from cen.explanations._explanation import Explanation, from_parts
from cen.inputs._columns import Input
from cen.layers import ContextualDense

ARGUMENTS = """
    Args:
        context: The columns that the weights may depend on, by name or position. By default, all.
            With `[]`, all rows share one global model.
        attributes: The columns that the explanation is stated in. By default, all.
        inputs: A dict from a column to a `cen.inputs.Text`, `Image` or `Series`. The other columns
            get their glass box, and these learn what is left. Each may change weights, unless a
            `context` leaves it out.
        encoder: `"additive"` makes each weight a sum of curves, with intervals. `"auto"` adds a
            network to those if held-out rows confirm it, unless there are `signs`.
            `"deterministic"`, `"dictionary"` or `"variational"` is only a network.
        unpenalized: Attributes, such as a treatment, whose shared weight is never shrunk, and
            whose weight holds the whole of their interactions.
        keep_network: True or False overrides what the held-out rows say.
        n_estimators: How many networks are averaged.
        hidden_units: The widths of the context network's layers.
        shrinkage: How strongly a network's weights are pulled toward their common mean.
        signs: A dict from a numeric column to 1, so that the score never falls with it, or -1.
        learning_rate: Adam's first learning rate.
        batch_size: Rows in one training step.
        max_epochs: A cap on training, which normally stops earlier by itself.
        random_state: An integer makes a network's fit repeatable.
        verbose: Whether long work shows progress. By default, only with `inputs`."""


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class CENEstimator(BaseEstimator):
    """The estimators' base class. Subclasses say what the outcome is, with the first four methods.

    The fields are the parameters. An old pickle that lacks a new one reads the class's default.
    """

    context: Any = None
    attributes: Any = None
    inputs: Mapping[Any, Input] | None = None
    encoder: str = "auto"
    n_estimators: int = 5
    hidden_units: tuple[int, ...] = (64, 64)
    shrinkage: float = 0.3
    signs: Mapping[Any, Any] | None = None
    learning_rate: float = 0.01
    batch_size: int = 128
    max_epochs: int = 200
    random_state: Any = None
    verbose: bool | None = None
    unpenalized: Any = None
    keep_network: Any = "auto"

    def _read_targets(self, y: Table, weights: Array, counts: Array) -> "Targets":
        """Checks the training targets of the rows with positive weight, and changes nothing."""
        raise NotImplementedError

    def _layer_targets(self, y: Table) -> Any:
        """Targets as `model_` would take them."""
        raise NotImplementedError

    def _link(self, at: float | None) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """Maps from scores to an unbounded scale, and on to what `predict_interval` gives."""
        raise NotImplementedError

    def _predict_in_sql(self, query: sql.Query, scores: list[str]) -> dict[str, str]:
        """The results by name, from the columns that hold the scores."""
        raise NotImplementedError

    def _head(self, **options: Any) -> Any:
        """The layer that ends `model_`."""
        family = self._fitted.outcome.family
        activation = "exponential" if family.has_exposure else family.activations[0]
        return ContextualDense(self._fitted.outputs, activation, **options)

    def _to_keras(self) -> keras.Model:
        head = self._head(encoder="deterministic", name="explained", **HEAD_OPTIONS)
        return self._fitted.shown.to_keras(head)

    def _measure(self, scale: str, at: float | None) -> Measure:
        """What `effect` takes differences of."""
        outcome = self._fitted.outcome
        family, wording = outcome.family, outcome.family.wording
        _checks.choice(
            "scale", scale, ("score", "difference", *(["ratio"] if wording.ratio else []))
        )
        _options.refuse_time(at)
        names = wording.name_outputs(self._fitted.outputs, outcome.names)[0]
        if scale == "ratio":
            return Measure(family.centre, names, wording.ratio, is_ratio=True)
        if scale == "score":
            return Measure(
                family.centre, names, f"Difference in {wording.units or 'the prediction'}"
            )
        subject = "probability" if family.has_distribution else "the prediction"
        return Measure(family.predict, names, f"Difference in {subject}")

    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> Self:
        """Fits the model to a table. A fit that fails leaves the estimator as it was.

        Args:
            X: A DataFrame or an array.
            y: The targets.
            sample_weight: Relative weights. Scaling them changes nothing.
            groups: A label for each row, where several rows come from one person or site.
            counts: How many people each row stands for. This equals repeating the row.
        """
        table, y, sample_weight, groups, counts = _options.read_rows(
            X, y, self, sample_weight=sample_weight, groups=groups, counts=counts
        )
        if self.context is None or self.attributes is None:  # so all columns are read
            reading.check_layout(table)
        media = list(_options.named_inputs(self.inputs, list(table.columns)))
        plain = table.drop(columns=media) if media else table
        weights, counts = _options.weigh_rows(plain, sample_weight, counts)
        targets = self._read_targets(y, weights, counts)
        kept = targets.row_weights > 0
        family = targets.family or targets.outcome.family
        outputs = family.directions(np.zeros(family.count_outputs(targets.values))).count_main()
        signed = _options.signed(self.signs, list(table.columns))
        columns = Columns.fit(
            table[kept],
            self.context,
            self.attributes,
            counts[kept],
            targets.exposure,
            outputs,
            signed,
            media,
        )
        typed = zip(
            table.columns, getattr(X, "column_names", getattr(X, "columns", ())), strict=False
        )
        columns = dataclasses.replace(columns, headers={a: b for a, b in typed if a != b})
        if not _options.has_curves(self.encoder):  # a network could undo a sign through the context
            columns = dataclasses.replace(
                columns, context=[c for c in columns.context if c not in signed]
            )
        encoded = columns.encode(table[kept], is_training=True)
        sample = Sample(
            family=family,
            targets=targets.values[kept],
            weights=targets.row_weights[kept] / targets.row_weights.max(),
            counts=counts[kept],
            groups=_options.row_groups(groups, kept),
            offset=encoded.offset,
            precision=family.precision(encoded.offset),
        )
        settings_for = functools.partial(_options.settings, self)
        inputs = _options.read_inputs(self.inputs, self.context, table, kept)
        problem = procedure.Problem(encoded, sample, targets.outcome, settings_for, inputs)
        fitted = procedure.fit(problem)
        if fitted.ensemble is None:
            fitted = fitted.replace(rows=grid.count_rows(fitted, encoded.values, sample.counts))
        self._hold(fitted.transformed(targets.scale * np.eye(sample.outputs), targets.mean))
        return self

    def _hold(self, fitted: Fitted) -> None:
        """Keeps the fit, and shows some of it in scikit-learn's manner."""
        for name in ("_model", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._fitted, labels = fitted, fitted.columns.labels
        self.context_effect_, self.n_iter_ = fitted.effect, fitted.epochs
        self.n_features_in_ = len(labels)
        if all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)
        self.__dict__.update(_stored.shown_outcome(fitted.outcome))

    def _encode(self, X: Table) -> Encoded:
        table = self._align(X)
        return self._fitted.encode(table, _options.is_verbose(self))

    def _align(self, X: Table) -> pd.DataFrame:
        """The table under the training table's labels."""
        check_is_fitted(self, "_fitted")
        table, labels = reading.as_frame(X, self), self._fitted.columns.labels
        # A DataFrame is matched by label, unless it or the training table had only positions.
        if list(range(len(labels))) != labels and (
            isinstance(X, pd.Series) or hasattr(X, "columns") or hasattr(X, "to_pandas")
        ):
            table = reading.by_header(table, self._fitted.columns.needed)
        elif table.shape[1] != len(labels):
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(labels)} features as input."
            )
        elif set(table.columns) != set(labels) or not hasattr(X, "columns"):
            if hasattr(self, "feature_names_in_"):
                _checks.warn(
                    f"X does not have valid feature names, but {type(self).__name__} was fitted "
                    f"with feature names. Its columns are read as {_checks.listing(labels)}."
                )
            table = table.set_axis(labels, axis=1)
        return table

    def _scores(self, X: Table) -> Array:
        encoded = self._encode(X)
        return self._fitted.scores(encoded)

    def explain(self, X: Table) -> Explanation:
        """Returns an exact `cen.Explanation`, with one entry for each attribute column.

        `attributes` holds the raw values. A numeric column's weight is per raw unit, and its
        contribution is measured from the training mean. A categorical column's weight and
        contribution are both the effect of the row's level, against the average level.
        """
        encoded = self._encode(X)
        return from_parts(self._fitted.shown.explain(encoded))

    def summary(
        self, level: float = 0.95, *, reference: Any = None, per: Any = None
    ) -> pd.DataFrame:
        """A line for each number or level: its mean weight, with an interval, and what changes it.

        A number's `weight` is for `per` units; if `is_curved`, it is the slope of the straight line
        that is closest to the curve. A level's is against the `reference` level. Odds, rates and
        hazards also get a `ratio`. `varies_with` names the columns that really modify the effect,
        and `p_varies` is the smallest of their p-values, corrected for all the table's tests.
        `p_term` tests the whole column: its levels, its curve and its modifiers. `note` says where
        a weight cannot be estimated.

        Args:
            level: The intervals' coverage. One minus it is the chance of any false modifier.
            reference: A dict from a text column to a level. By default, the commonest.
            per: A dict from a numeric column to the amount that its weight is for; by default, 1.
                `"sd"` or `"iqr"` takes the standard deviation or the interquartile range, of one
                column or of all that have more than two values.
        """
        check_is_fitted(self, "_fitted")
        scale = "ratio" if self._fitted.outcome.family.wording.ratio else "score"
        measure = self._measure(scale, None)
        return _summary.summary(self._fitted, measure, _checks.level(level), reference, per)

    def predict_interval(
        self, X: Table, level: float = 0.95, *, at: float | None = None
    ) -> tuple[Array, Array]:
        """The lower and upper ends of an interval for each row's mean, probabilities or risk.

        It says how sure the model is of that figure, and not where one outcome will fall. The ends
        are shaped as `predict`, or for a classifier as `predict_proba`. A model with a network has
        no interval, and raises an error.

        Args:
            X: The rows.
            level: The intervals' coverage.
            at: For survival, the time that the risk is by. Several causes each get a column.
        """
        encoded, (link, inverse) = self._encode(X), self._link(at)
        ends = _effects.row_intervals(self._fitted, encoded, link, _checks.level(level))
        return inverse(ends[0]), inverse(ends[1])

    def effect(
        self,
        X: Table,
        column: Hashable,
        values: ArrayLike,
        *,
        by: Any = None,
        scale: str = "score",
        at: float | None = None,
        level: float = 0.95,
        sample_weight: ArrayLike | None = None,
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
            sample_weight: Each row's weight in the mean. Pass the `sample_weight` or `counts` that
                you fitted with, to get the mean over the people that the rows stand for.
        """
        table = self._align(X)
        encoded, groups = self._fitted.encode(table), _effects.read_by(by, table)
        measure, level = self._measure(scale, at), _checks.level(level)
        _checks.same_rows(X=X, by=by, sample_weight=sample_weight)
        weights = _options.row_weights(sample_weight, len(table))
        return _effects.effect(
            self._fitted, encoded, column, values, groups, measure, level, weights
        )

    @property
    def selection_(self) -> pd.DataFrame:
        """What the fit tried: each term's `evidence`, what it `needed`, and whether it was kept.

        For a curve or surface, the evidence is a log Bayes factor. For a network, it is a lower
        bound on the loss that it saves on a held-out row. One of the `inputs` has a line, and one
        such as "size and title" for each weight that it might change. Their evidence is how far
        they follow held-out rows' residuals, in standard errors.
        """
        check_is_fitted(self, "_fitted")
        kinds = {"term": str, "evidence": float, "needed": float, "is_kept": bool}
        table = pd.DataFrame(self._fitted.findings.terms, columns=list(kinds))
        return table.astype(kinds).set_index("term")

    @property
    def is_glass_box_(self) -> bool:
        """Whether the fit has no network, so that it has intervals and can be read whole."""
        check_is_fitted(self, "_fitted")
        return not self._fitted.has_network

    def _glass_box(self) -> Fitted:
        """The fit, if its columns' terms can be listed."""
        check_is_fitted(self, "_fitted")
        if self._fitted.ensemble is not None:
            raise ValueError(
                "This model has a network, which no table of terms can hold. For a glass box, fit "
                'with `encoder="additive"`.'
            )
        return self._fitted

    def _refuse_inputs(self, what: str) -> None:
        check_is_fitted(self, "_fitted")
        if self._fitted.inputs:
            raise ValueError(
                f"{what} cannot hold the network that reads {_checks.listing(self._fitted.inputs)}."
                " Pickle the estimator, or fit one without `inputs` and those columns."
            )

    def terms(self, level: float = 0.95) -> pd.DataFrame:
        """The whole glass box as a table, in the columns' own units and levels.

        A term reads up to three columns, and has a line for each `value` or `level` of them. The
        line gives the `weight` that the term adds to the score there, an interval, and how many
        training `rows` lie nearest. Between two values, the weight follows a straight line. The
        largest term comes first, and the intercept last.
        """
        return term_table.terms(self._glass_box(), _checks.level(level))

    def __cen_terms__(self, level: float = 0.95) -> pd.DataFrame:
        """`terms()`, with points between the two ends of a straight line."""
        return term_table.terms(self._glass_box(), _checks.level(level), to_draw=True)

    def with_terms(self, table: pd.DataFrame) -> Self:
        """Returns a new estimator, from a copy of `terms()` with other weights or fewer terms.

        Nothing is fitted again, so the other terms do not make up for an edit.
        """
        fitted, result = editing.with_terms(self._glass_box(), table), copy.copy(self)
        result._hold(fitted)
        return result

    @property
    def edited_terms_(self) -> list[str]:
        """The terms that `with_terms` has changed or deleted since the fit."""
        check_is_fitted(self, "_fitted")
        return [] if self._fitted.additive is None else list(self._fitted.additive.edited)

    def to_json(self) -> str:
        """The whole glass box as text, for `cen.estimators.from_json`. Reading it runs no code."""
        self._refuse_inputs("JSON")
        own = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        kind = next(one for one in type(self).__mro__ if one.__module__ == "cen.estimators")
        return as_json.dump(kind.__name__, _stored.dump(own | {"_fitted": self._glass_box()}))

    def to_sql(self, table: Any, *, contributions: bool = False, keep: Any = ()) -> str:
        """One SELECT that gives the glass box's `prediction` for each row of a table.

        For two classes that is the probability of the positive one, and otherwise as `predict`.
        It runs in SQLite, DuckDB and PostgreSQL.

        Args:
            table: Its name, or a path such as `("bank", "applicants")`.
            contributions: Whether to add each attribute's contribution, and the bias.
            keep: Columns to pass through, such as a key. A database may return rows in any order.
        """
        self._refuse_inputs("SQL")
        return as_sql.statement(self._glass_box(), table, keep, contributions, self._predict_in_sql)

    @property
    def model_(self) -> keras.Model:
        """The fitted model in Keras, over the arrays from `model_inputs`.

        It is a copy: training it does not change the estimator.
        """
        self._refuse_inputs("One Keras model of arrays")
        if "_model" not in vars(self):
            with private_seed(0):
                self._model = self._to_keras()
        return self._model

    def model_inputs(self, X: Table) -> list[Array]:
        """Encodes a table as the `[context, attributes]` that `model_` takes.

        With an `exposure`, its logarithm comes third.
        """
        self._refuse_inputs("One Keras model of arrays")
        encoded = self._encode(X)
        return self._fitted.keras_inputs(encoded)

    def __cen_subject__(self, inputs: Any, layer: Any, names: Any, verbose: bool) -> Subject:
        return EstimatorSubject(self, inputs, names, verbose)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return _stored.dump(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_stored.load(state))


class Targets(NamedTuple):
    outcome: Outcome
    values: Array  # shaped like the family's predictions
    row_weights: Array
    mean: Any = 0.0  # what was removed from a regression's targets
    scale: Any = 1.0
    exposure: Any = None  # a column of X
    family: Any = None  # whose likelihood is fitted, if that is not the outcome's
