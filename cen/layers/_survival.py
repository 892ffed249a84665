"""Survival analysis with weights for each row and each time interval."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._families.arrays import ops_for
from cen._families.mtlr import Mtlr
from cen._linear import products
from cen._types import Array, ArrayLike, Shape, Tensor
from cen.explanations._linear_parts import LinearParts
from cen.layers._attributes_first import gradients
from cen.layers._base import ContextualLayer
from cen.layers._encoders import Encoder
from cen.layers._forward import Forward
from cen.layers._masking import masked_mean
from cen.layers._penalties import Penalty
from cen.survival import _data


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class IntervalForward(Forward):
    """One call in which each interval has its own codes, so scores are (rows, intervals, 1)."""

    interval_bias: Tensor

    @functools.cached_property
    def scores(self) -> Tensor:
        # The codes are the largest tensor here, so they are read once, for weights and bias alike.
        atom_scores = products.project(self.attributes, self.atoms) + self.atom_bias
        scores = ops.matmul(self.codes, atom_scores) + self.interval_bias
        return scores if self.row_bias is None else scores + self.row_bias

    def bias(self) -> Tensor:
        return super().bias() + self.interval_bias

    def output(self) -> Tensor:
        return self.activation(self.scores[..., 0])

    def predict(self, scores: Tensor) -> Tensor:
        return super().predict(scores[..., 0])

    def linear_model(self) -> tuple[Tensor, Tensor]:
        weights, bias = super().linear_model()
        return ops.swapaxes(weights[..., 0], 1, 2), bias[..., 0]


_CURVE_GAIN = 30.0  # how much faster than a Dense kernel it learns. Saved files need it


@keras.saving.register_keras_serializable(package="cen")
class ContextualSurvival(ContextualLayer):
    """Predicts when an event happens, with a linear model for each row and each time interval.

    An interval's score is the log-odds of the event falling in that interval and not in the next.
    Its weights are not hazard ratios; `Explanation.cumulative()` is the easier view. Train it with
    `cen.losses.SurvivalLoss`. With `DictionaryEncoder(1)` it is multi-task logistic regression
    (MTLR), the paper's plain CRF.

    Args:
        time_grid: The intervals' right edges, from `cen.survival.make_time_grid`.
        encoder: As in `ContextualDense`. A mixture needs one context for each row.
        smoothness: The penalty on squared differences between neighbouring intervals' weights,
            averaged over rows: C2 of Eq. 7.21, divided by the number of training rows. For C1, pass
            `explanation_regularizer=L2(C1 / rows)`. By default it is 1 in the paper's form.
            Otherwise none is needed, as the weights are learnt as smooth curves over time.
        time_unit: A word such as "days", for the explanations' labels.
        **kwargs: `attributes_first`, `use_bias`, the initialisers, the regularisers and
            `kernel_constraint`, as in `ContextualDense`.

    Shapes:
        attributes: (rows, d).
        context: (rows, h), and each atom is a model of all m intervals; or (rows, m, h), and each
            interval attends to atoms that all intervals share (Eq. 7.24).
        output: (rows, m + 1) log-probabilities: the m intervals, then "beyond the grid".

    Example:
        ```python
        output = cen.layers.ContextualSurvival(grid, time_unit="days")(attributes, context=h)
        model = keras.Model(inputs, output)
        model.compile("adam", cen.losses.SurvivalLoss(grid))
        ```

    Reference: Al-Shedivat 2021, section 7.6.3.
    """

    _family: Mtlr

    def __init__(
        self,
        time_grid: ArrayLike,
        *,
        encoder: str | Encoder = "dictionary",
        smoothness: float | None = None,
        time_unit: str | None = None,
        **kwargs: Any,
    ) -> None:
        grid, unit = _data.check_grid(time_grid), None if time_unit is None else str(time_unit)
        super().__init__(Mtlr(grid, unit), encoder=encoder, **kwargs)
        self.time_grid, self.time_unit = grid.copy(), unit
        is_given = smoothness is not None
        self.smoothness = _checks.non_negative("smoothness", smoothness) if is_given else None
        is_zero = isinstance(self.bias_initializer, keras.initializers.Zeros)
        self._has_first_guess = self.use_bias and is_zero
        # Half of the rows outlast the grid, and the others spread evenly over its intervals.
        self._first_guess = np.zeros(len(grid))
        self._first_guess[-1] = -np.log(len(grid)) if self._has_first_guess else 0

    def _check_ranks(self, attributes_shape: Shape, context_shape: Shape) -> None:
        intervals = len(self.time_grid)
        if len(attributes_shape) != 2:
            raise ValueError(
                "`attributes` must be (rows, attributes). Summarise a time series first, for "
                f"example by its last values. Received shape {attributes_shape}"
            )
        if context_shape[1:-1] not in ((), (intervals,)):
            raise ValueError(
                f"`context` must be (rows, features), or (rows, {intervals}, features) with one "
                "vector for each interval of the grid. Pool or flatten it first. "
                f"Received shape {context_shape}"
            )
        if len(context_shape) == 3 and self.encoder._traits.mixes_predictions:
            raise ValueError(
                "A mixture of survival models needs one context for each row, (rows, features). "
                f"Pool the context, or use DictionaryEncoder. Received shape {context_shape}"
            )

    def _outputs_per_atom(self, context_shape: Shape) -> int:
        return 1 if len(context_shape) == 3 else len(self.time_grid)

    def _first_bias(self, outputs: int) -> Any:
        if self._has_first_guess and outputs == len(self.time_grid):
            return keras.initializers.Constant(self._first_guess)
        return self.bias_initializer

    def _basis(self, outputs: int) -> Array:
        """Waves of the log hazard over time, of which the slow ones are learnt first."""
        intervals = len(self.time_grid)
        if outputs < intervals:  # the intervals share their atoms, and an outcome sums over them
            return np.array([[2 / intervals]])
        start = np.append(np.zeros(intervals - 1), -np.log(intervals))
        return self._family.directions(start).matrix.T / np.arange(1, intervals + 1)[:, None] ** 0.5

    def _table_shape(self) -> tuple[int, ...] | None:
        """Each interval's log-odds against surviving the grid."""
        return (len(self.time_grid),) if self.use_bias else None

    def _with_table(self, table: Tensor, fields: dict[str, Any]) -> dict[str, Any]:
        """Adds the global curve to the bias, for tensors and for arrays."""
        if table is None:
            return fields
        own = ops_for(table)
        scores = table - own.pad(table[1:], [(0, 1)])
        if self._per_interval:
            interval_bias = fields["interval_bias"]
            return fields | {
                "interval_bias": interval_bias + own.reshape(scores, interval_bias.shape)
            }
        shares = fields["traits"].constant(fields["atom_bias"].shape[0])[:, None]
        shares = own.convert_to_tensor(shares, dtype=table.dtype)
        return fields | {"atom_bias": fields["atom_bias"] + shares * scores}

    def build(self, attributes_shape: Shape, context_shape: Shape | None = None) -> None:
        super().build(attributes_shape, context_shape)
        self._per_interval = self._context_rank == 3
        self.interval_bias = None
        if self._per_interval and self.use_bias:  # shared atoms cannot hold the baseline curve
            first = keras.initializers.Constant(self._first_guess[:, None])
            shape = (len(self.time_grid), 1)
            self.interval_bias = self.add_weight(shape, first, name="interval_bias")
        self.curve = None  # a mixture and a lone atom have no global part to hold it
        if self.attributes_first and self.use_bias and self._split_in_use() is None:
            self.curve = self.add_weight((len(self.time_grid),), "zeros", name="curve")

    def load_own_variables(self, store: Any) -> None:
        """Loads the weights. A subclassed model's file may lack the curve, which comes last."""
        values = {key: store[key] for key in store.keys()}  # noqa: SIM118  (it cannot be iterated)
        if self.curve is not None and len(values) == 2 + (self.interval_bias is not None):
            values[str(len(values))] = np.zeros(len(self.time_grid))
        super().load_own_variables(values)

    def start_from_baseline(self, *, time: ArrayLike, event: ArrayLike) -> None:
        """Sets the bias so that the untrained layer predicts the population's survival curve.

        Call it on the built layer, with the training rows' outcomes, before `fit`. In the paper's
        form, the first epochs otherwise go into learning that curve, and on small data the weights
        overfit meanwhile. The default form learns it quickly.
        """
        if not self.built or self.bias is None:
            raise ValueError(
                "`start_from_baseline` needs a built layer with `use_bias=True`. Call the layer on "
                "its inputs first."
            )
        _data.check_units(time, event, self.time_grid)
        targets = self._family.possible_outcomes(*_data.check_outcomes(time, event))
        scores = self._family.start(targets)
        if self.interval_bias is not None:
            self.interval_bias.assign(scores[:, None])
            scores = np.zeros(1)
        if (split := self._split_in_use()) is not None:
            split.start.assign(scores)
        else:
            shares = self.encoder._traits.constant(self.encoder._num_codes)
            self.bias.assign(np.kron(shares, scores))

    def compute_output_shape(
        self, attributes_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        return (attributes_shape[0], len(self.time_grid) + 1)

    def _forward(self, table: Tensor, **fields: Any) -> Forward:
        fields["activation"] = self._family.log_probabilities
        if self.curve is not None:
            table = gradients.amplify(ops.convert_to_tensor(self.curve), _CURVE_GAIN)
        if not self._per_interval:
            return Forward(**self._with_table(table, fields))
        bias = 0.0 if self.interval_bias is None else self.interval_bias
        return IntervalForward(**self._with_table(table, fields | {"interval_bias": bias}))

    def _penalties(self) -> list[Penalty]:
        factor = self.smoothness
        if factor is None:
            factor = 1.0 if self._split_in_use() is None else 0.0
        is_smoothed = factor and len(self.time_grid) > 1
        return super()._penalties() + ([_Roughness(factor)] if is_smoothed else [])

    def _parts(self, table: Array | None, **fields: Any) -> LinearParts:
        if self.curve is not None:
            table = _CURVE_GAIN * _backend.copy(self.curve)
        bias = None if self.interval_bias is None else _backend.copy(self.interval_bias)[:, 0]
        return LinearParts(**self._with_table(table, fields | {"interval_bias": bias}))


class _Roughness(Penalty):
    """The squared differences between neighbouring intervals' weights."""

    _in_training_only = False

    def _compute(self, forward: Forward) -> Tensor:
        codes, atoms = forward.codes, forward.atoms
        if len(codes.shape) == 3:
            steps = ops.sum(products.squared_norms(codes[:, 1:] - codes[:, :-1], atoms), axis=1)
        else:
            steps = products.squared_norms(codes, atoms[..., 1:] - atoms[..., :-1])
        return self.factor * masked_mean(steps, forward.mask)
