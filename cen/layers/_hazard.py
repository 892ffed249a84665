"""Hazards of one or several causes, with log hazard ratios for each row."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._families.arrays import ops_for
from cen._families.hazard import Hazard
from cen._linear import products
from cen._types import Array, ArrayLike, Shape, Tensor
from cen.explanations._linear_parts import LinearParts
from cen.layers._base import ContextualLayer
from cen.layers._encoders import Encoder
from cen.layers._forward import Forward
from cen.layers._penalties import Penalty
from cen.layers._validation import shape_offset
from cen.survival import _causes, _data

# The baseline's weights count so many times, so that it is learnt before the atoms can stand in.
_LEVEL_GAIN, _SHAPE_GAIN = 6.0, 3.0


@keras.saving.register_keras_serializable(package="cen")
class ContextualHazard(ContextualLayer):
    """Predicts each cause's hazard in each time interval. A weight is a log hazard ratio.

    Train it with `cen.losses.HazardLoss`. It learns its baseline hazard along the way, in any unit
    of time. With `DictionaryEncoder(1)` and `proportional=True` it is close to Cox's model.

    Args:
        time_grid: The intervals' right edges, from `cen.survival.make_time_grid`.
        num_causes: How many competing causes there are.
        proportional: Whether an effect is the same at all times. An explanation then has one
            output for each cause, and otherwise one for each cause and interval.
        encoder: As in `ContextualDense`. A mixture averages its experts' hazards.
        time_knots: Unless it is proportional, an effect is set at so many evenly spaced intervals,
            and is a straight line between them.
        smoothness: The penalty on each row's squared steps from knot to knot, of the weights of
            standardised attributes. In the paper's form, the attributes count as they are.
        cause_names: A name for each cause, for the explanations' labels.
        time_unit: A word such as "days", likewise.
        **kwargs: `attributes_first`, `use_bias`, the initialisers, the regularisers and
            `kernel_constraint`, as in `ContextualDense`.

    Shapes:
        attributes: (rows, d).
        context: (rows, h).
        offset: Optional, and added to the log hazards: (rows,) or (rows, causes).
        output: (rows, causes, intervals) log hazards.

    Example:
        ```python
        output = cen.layers.ContextualHazard(grid, num_causes=2)(attributes, context=h)
        model = keras.Model(inputs, output)
        model.compile("adam", cen.losses.HazardLoss(grid))
        ```
    """

    _family: Hazard

    def __init__(
        self,
        time_grid: ArrayLike,
        *,
        num_causes: int = 1,
        proportional: bool = False,
        encoder: str | Encoder = "dictionary",
        time_knots: int = 4,
        smoothness: float = 0.01,
        cause_names: Sequence[str] | None = None,
        time_unit: str | None = None,
        **kwargs: Any,
    ) -> None:
        grid, unit = _data.check_grid(time_grid), None if time_unit is None else str(time_unit)
        names = _causes.cause_names(cause_names, _checks.integer("num_causes", num_causes))
        if not isinstance(proportional, bool | np.bool_):
            raise ValueError(
                '`proportional` must be True or False. Only `CENHazard` takes "auto". '
                f"Received: proportional={proportional!r}"
            )
        super().__init__(Hazard(grid, unit, names), encoder=encoder, **kwargs)
        self.time_grid, self.time_unit, self.cause_names = grid.copy(), unit, names
        self.num_causes, self.proportional = len(names), bool(proportional)
        self.time_knots = _checks.integer("time_knots", time_knots)
        self.smoothness = _checks.non_negative("smoothness", smoothness)
        self._knots = 1 if proportional else min(self.time_knots, len(grid))
        self._num_outputs = self.num_causes * self._knots
        places = np.linspace(0, self._knots - 1, len(grid))
        hats = (1 - np.abs(places - np.arange(self._knots)[:, None])).clip(0)
        self._to_intervals = np.kron(np.eye(len(names)), hats)
        # Half an event for each row, spread evenly over the causes and the intervals.
        self._first_guess = np.log(0.5 / (np.diff(grid, prepend=0) * len(grid) * len(names)))

    def _check_ranks(self, attributes_shape: Shape, context_shape: Shape) -> None:
        if len(attributes_shape) != 2 or len(context_shape) != 2:
            raise ValueError(
                "`attributes` and `context` must each be one vector for each row. Pool a series "
                "first, or give values that change their own rows, with an `entry` time. "
                f"Received shapes {attributes_shape} and {context_shape}"
            )

    def build(self, attributes_shape: Shape, context_shape: Shape | None = None) -> None:
        super().build(attributes_shape, context_shape)
        self.baseline_level = self.add_weight((self.num_causes, 1), "zeros", name="baseline_level")
        self.baseline_shape = self.add_weight(self._family.shape, "zeros", name="baseline_shape")

    def compute_output_shape(
        self, attributes_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        return (attributes_shape[0], *self._family.shape)

    def _complete(self, fields: dict[str, Any], level: Tensor, shape: Tensor) -> dict[str, Any]:
        """Brings in the baseline and the course in time, for tensors and for arrays."""
        own, bias = ops_for(level), fields["atom_bias"]

        def constant(values: Array) -> Tensor:
            return own.convert_to_tensor(values, dtype=bias.dtype)

        baseline = constant(self._first_guess) + _LEVEL_GAIN * level + _SHAPE_GAIN * shape
        if self.proportional:
            return fields | {"family": dataclasses.replace(self._family, baseline=baseline)}
        matrix = constant(self._to_intervals)
        shares = constant(fields["traits"].constant(bias.shape[0])[:, None])
        return fields | {
            "atoms": own.matmul(fields["atoms"], matrix),
            "atom_bias": own.matmul(bias, matrix) + shares * own.reshape(baseline, (1, -1)),
        }

    def _forward(self, table: Tensor, **fields: Any) -> Forward:
        weights = map(ops.convert_to_tensor, (self.baseline_level, self.baseline_shape))
        fields = self._complete(fields, *weights)
        if fields["row_bias"] is not None and not self.proportional:
            matrix = self._to_intervals.astype(self.dtype)
            fields["row_bias"] = ops.matmul(fields["row_bias"], matrix)
        return Forward(activation=fields["family"].logs, **fields)

    def _parts(self, table: Array | None, **fields: Any) -> LinearParts:
        weights = _backend.copy(self.baseline_level), _backend.copy(self.baseline_shape)
        return LinearParts(**self._complete(fields, *weights))

    def _shape_offset(self, offset: Tensor, forward: Forward) -> Tensor:
        offset = shape_offset(offset, (forward.attributes.shape[0], self.num_causes), self.dtype)
        if self.proportional or offset.shape[1] == 1:
            return offset
        return ops.repeat(offset, len(self.time_grid), axis=1)

    def _output(self, forward: Forward) -> Tensor:
        return self._family.by_cause(forward.output())

    def _penalties(self) -> list[Penalty]:
        is_smoothed = self.smoothness and self._knots > 1
        # Each step between knots is spread over several intervals, which shrinks its square.
        factor = self.smoothness * (len(self.time_grid) - 1) / max(self._knots - 1, 1)
        return super()._penalties() + ([_Drift(factor)] if is_smoothed else [])


class _Drift(Penalty):
    """The squared steps from interval to interval, of each cause's weights."""

    _in_training_only = False

    def _compute(self, forward: Forward) -> Tensor:
        assert isinstance(forward.family, Hazard)
        steps = ops.diff(forward.family.by_cause(forward.standard_atoms()), axis=-1)
        steps = ops.reshape(steps, (*forward.atoms.shape[:2], -1))
        return self.factor * ops.mean(products.squared_norms(forward.codes, steps))


def set_baseline(layer: ContextualHazard, logs: Array) -> None:
    layer.baseline_level.assign(np.zeros(layer.baseline_level.shape))
    layer.baseline_shape.assign((logs - layer._first_guess) / _SHAPE_GAIN)
