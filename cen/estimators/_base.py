"""What the three estimators share: scikit-learn's protocol, fitting and explaining."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cen import _checks
from cen._explain.names import row_labels
from cen._families import Family
from cen._table import reading
from cen._table.columns import Columns, Encoded, Numeric
from cen._types import Array
from cen.estimators import _options, _stored
from cen.estimators._fitting.ensemble import Ensemble
from cen.estimators._fitting.network import private_seed
from cen.estimators._fitting.trainer import Settings, Trainer
from cen.explanations._explanation import Explanation, from_parts
from cen.explanations._parts import Labels, Names
from cen.explanations._table_parts import TableParts

_NOTES = {
    "weights": None,
    "bias": (
        "All rows share one set of weights: on validation rows, the context helped only the bias"
    ),
    "none": "All rows share one global model: on validation rows, the context did not clearly help",
}

ARGUMENTS = """
    Args:
        context: The columns that the network reads, by name or position. By default, all.
        attributes: The columns that the explanation is stated in. By default, all.
        encoder: `"deterministic"`, `"dictionary"`, `"variational"`, or such an encoder object.
            `"auto"` is deterministic, or a dictionary if there are `signs`.
        n_estimators: How many members are averaged. Their spread is `weights_std`.
        hidden_units: The widths of the context network's layers.
        shrinkage: How strongly rows' weights are pulled toward their common mean.
        signs: A dict from a numeric column to 1 (its weight is never negative) or -1.
        learning_rate: Adam's first learning rate.
        batch_size: Rows in one training step.
        max_epochs: A cap on training, which normally stops earlier by itself.
        random_state: An integer makes the fit repeatable.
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

    def _read_targets(self, y: Any, weights: Array) -> "Targets":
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the model to a table. A fit that fails leaves the estimator as it was."""
        table = reading.as_frame(X, self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        _options.check_rows(table, y)
        _options.check_order(X, y=y, sample_weight=sample_weight)
        weights = _options.row_weights(sample_weight, len(table))
        targets = self._read_targets(y, weights)
        kept = targets.row_weights > 0
        table, weights = table[kept], targets.row_weights[kept]
        columns = Columns.fit(table, self.context, self.attributes)
        encoded, rng = columns.encode(table), _options.generator(self.random_state)
        settings = self._settings(columns, targets)
        ensemble, effect, epochs = Trainer(
            encoded.context,
            encoded.attributes / columns.scales,
            targets.family,
            targets.values[kept],
            weights / weights.mean(),
            settings,
            rng,
        ).fit()

        for name in ("_model", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(targets.fitted)
        self._columns = columns
        self._ensemble = _in_raw_units(ensemble, columns.scales, targets)
        self.context_effect_, self.n_iter_ = effect, epochs
        self.n_features_in_ = table.shape[1]
        if all(isinstance(label, str) for label in columns.labels):
            self.feature_names_in_ = np.array(columns.labels, dtype=object)
        return self

    def _settings(self, columns: Columns, targets: "Targets") -> Settings:
        outputs = targets.family.count_outputs(targets.values)
        signs = _options.sign_table(self.signs, columns, targets.family, outputs)
        movable = np.array([label in columns.context for label in columns.attributes])
        return Settings(
            movable=movable[columns.column_of] & (signs is None or ~signs.any(axis=1)),
            members=_checks.integer("n_estimators", self.n_estimators),
            encoder=_options.encoder(self.encoder, signs is not None),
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
            missing = [label for label in self._columns.coders if label not in table.columns]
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
        return self._ensemble.scores(encoded.context, encoded.attributes)

    def explain(self, X: Any) -> Explanation:
        """Returns an exact `cen.Explanation`, with one entry for each attribute column.

        `attributes` holds the raw values. A numeric column's weight is per raw unit, and its
        contribution is measured from the training mean. A categorical column's weight and
        contribution are both the effect of the row's level, against the average level.
        """
        return from_parts(self._parts(self._encode(X)))

    def _parts(self, encoded: Encoded) -> TableParts:
        ensemble, described = self._ensemble, self._columns.described
        atoms = ensemble.atoms.reshape(-1, *ensemble.atoms.shape[2:])
        return TableParts(
            family=self._family(),
            traits=ensemble.traits,
            attributes=encoded.attributes,
            codes=ensemble.codes(encoded.context),
            atoms=atoms[:, :-1],
            atom_bias=atoms[:, -1],
            row_bias=-encoded.attributes @ ensemble.slopes.mean(axis=0),
            members=len(ensemble),
            note=_NOTES[self.context_effect_],
            names=Names(tuple(coder.name for coder in described)),
            encoded_names=tuple(name for coder in described for name in coder.names),
            raw_values=encoded.raw_values,
            column_of=self._columns.column_of,
            is_numeric=np.array([isinstance(coder, Numeric) for coder in described]),
            labels=row_labels(pd.DataFrame(index=encoded.index)) or Labels(),
        ).named(None, self._names())

    @property
    def model_(self) -> keras.Model:
        """The fitted ensemble as one Keras model, over the arrays from `model_inputs`.

        It is a copy: training it does not change the estimator.
        """
        check_is_fitted(self, "n_features_in_")
        if "_model" not in vars(self):
            with private_seed(0):
                self._model = self._ensemble.to_keras(self._family())
        return self._model

    def model_inputs(self, X: Any) -> list[Array]:
        """Encodes a table as the `[context, attributes]` that `model_` takes."""
        return self._model_inputs(self._encode(X))

    def _model_inputs(self, encoded: Encoded) -> list[Array]:
        context = np.hstack([encoded.context, encoded.attributes[:, self._ensemble.has_slope]])
        return [context.astype("float32"), encoded.attributes.astype("float32")]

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


def _in_raw_units(ensemble: Ensemble, scales: Array, targets: Targets) -> Ensemble:
    atoms = ensemble.atoms / np.append(scales, 1)[:, None] * targets.scale
    atoms[:, :, -1] += ensemble.traits.constant(atoms.shape[1])[:, None] * targets.mean
    slopes = ensemble.slopes / scales[:, None] * targets.scale
    return dataclasses.replace(ensemble, atoms=atoms, slopes=slopes)
