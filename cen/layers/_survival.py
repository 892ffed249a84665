"""Survival analysis with weights for each row and each time interval."""

from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._types import Shape, Tensor
from cen.explanations import _linear
from cen.layers._base import ContextualLayer, Pass, copy_to_numpy
from cen.layers._encoders import Encoder
from cen.layers._masking import masked_mean
from cen.survival import _data, _likelihood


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
            `explanation_regularizer=L2(C1 / rows)`.
        time_unit: A word such as "days", for the explanations' labels.
        **kwargs: `use_bias`, the initialisers, the regularisers and `kernel_constraint`, as in
            `ContextualDense`.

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

    def __init__(
        self,
        time_grid: Any,
        *,
        encoder: str | Encoder = "dictionary",
        smoothness: float = 1.0,
        time_unit: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder=encoder, **kwargs)
        self.time_grid = _data.check_grid(time_grid)
        self.smoothness = _checks.non_negative("smoothness", smoothness)
        self.time_unit = None if time_unit is None else str(time_unit)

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
        if len(context_shape) == 3 and self.encoder._kind == "mixture":
            raise ValueError(
                "A mixture of survival models needs one context for each row, (rows, features). "
                f"Pool the context, or use DictionaryEncoder. Received shape {context_shape}"
            )

    def _outputs_per_atom(self, context_shape: Shape) -> int:
        return 1 if len(context_shape) == 3 else len(self.time_grid)

    def build(self, attributes_shape: Shape, context_shape: Shape | None = None) -> None:
        super().build(attributes_shape, context_shape)
        self._per_interval = self._context_rank == 3
        self.interval_bias = None
        if self._per_interval and self.use_bias:  # shared atoms cannot hold the baseline curve
            self.interval_bias = self.add_weight(
                (len(self.time_grid), 1), "zeros", name="interval_bias"
            )

    def start_from_baseline(self, *, time: Any, event: Any) -> None:
        """Sets the bias so that the untrained layer predicts the population's survival curve.

        Call it on the built layer, with the training rows' outcomes, before `fit`. Otherwise the
        first epochs go into learning that curve, and on small data the weights overfit meanwhile.
        """
        if not self.built or self.bias is None:
            raise ValueError(
                "`start_from_baseline` needs a built layer with `use_bias=True`. Call the layer on "
                "its inputs first."
            )
        _data.check_units(time, event, self.time_grid)
        scores = _data.baseline_scores(time, event, self.time_grid)
        bias = np.zeros((self.encoder._num_codes, 1 if self._per_interval else len(scores)))
        if self.interval_bias is not None:
            self.interval_bias.assign(scores[:, None])
        else:
            bias[-1 if self.encoder._kind == "free" else slice(None)] = scores
        self.bias.assign(bias.reshape(-1))

    def compute_output_shape(
        self, attributes_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        return (attributes_shape[0], len(self.time_grid) + 1)

    def _scores(self, state: Pass) -> Tensor:
        if not self._per_interval:
            return super()._scores(state)
        # The codes are the largest tensor here, so they are read once, for weights and bias alike.
        atom_scores = _linear.project(state.attributes, self._atoms()) + self._atom_bias()
        scores = ops.matmul(state.codes, atom_scores)
        return scores if self.interval_bias is None else scores + self.interval_bias

    def _bias(self, state: Pass) -> Tensor:
        bias = super()._bias(state)
        return bias if self.interval_bias is None else bias + self.interval_bias

    def _predict(self, scores: Tensor, state: Pass) -> Tensor:
        if self.smoothness and len(self.time_grid) > 1:
            self._penalise(self.smoothness * masked_mean(self._roughness(state), state.real))
        return self._log_probabilities(scores, state)

    def _roughness(self, state: Pass) -> Tensor:
        codes, atoms = state.codes, self._atoms()
        if self._per_interval:
            return ops.sum(_linear.squared_norms(codes[:, 1:] - codes[:, :-1], atoms), axis=1)
        return _linear.squared_norms(codes, atoms[..., 1:] - atoms[..., :-1])

    def _log_probabilities(self, scores: Tensor, state: Pass) -> Tensor:
        output = _likelihood.log_probabilities(scores[..., 0] if self._per_interval else scores)
        if self.encoder._kind == "mixture":
            return ops.logsumexp(output + ops.expand_dims(state.log_codes, -1), axis=-2)
        return output

    def _probabilities(self, scores: Tensor, state: Pass) -> Tensor:
        return ops.expand_dims(ops.exp(self._log_probabilities(scores, state)), -2)

    def _describe(self) -> dict[str, Any]:
        bias = None if self.interval_bias is None else copy_to_numpy(self.interval_bias)[:, 0]
        return {
            "family": "survival",
            "link": "survival",
            "time_grid": self.time_grid.copy(),
            "time_unit": self.time_unit,
            "interval_bias": bias,
        }

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "time_grid": self.time_grid.tolist(),
            "smoothness": self.smoothness,
            "time_unit": self.time_unit,
        }
