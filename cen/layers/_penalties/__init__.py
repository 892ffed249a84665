"""Terms that a contextual layer adds to the loss."""

from typing import Any, ClassVar, Self

import keras
from keras import ops

from cen import _checks
from cen._families import Family
from cen._linear.traits import Traits
from cen._types import Tensor
from cen.layers._forward import Forward
from cen.layers._masking import flat_weights, zero_padding


class Penalty:
    """Holds options only, which are also its config."""

    _in_training_only: ClassVar[bool] = True
    _needs_seed = False

    def __init__(self, factor: float) -> None:
        self.factor = _checks.non_negative("factor", factor)

    def _check(self, family: Family, traits: Traits) -> None:
        """Raises if the penalty makes no sense for this outcome or encoder."""

    def _compute(self, forward: Forward) -> Tensor:
        """A scalar mean over the rows and steps that are not padding."""
        raise NotImplementedError

    def _require_attention(self, traits: Traits) -> None:
        if not traits.is_convex:
            raise ValueError(
                f"This {type(self).__name__} needs attention, which DeterministicEncoder does not "
                'have. Use DictionaryEncoder, or `ConditionalEntropy(estimator="batch")`.'
            )

    def __call__(self, *_: Any) -> None:
        raise TypeError(
            f"{type(self).__name__} cannot penalise a weight or an activity. Pass it to a "
            "contextual layer as `entropy_regularizer`."
        )

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class WeightPenalty(Penalty):
    """A Keras regulariser, averaged over rows."""

    _in_training_only = False

    def __init__(self, regularizer: keras.Regularizer) -> None:
        self.regularizer = regularizer

    def _compute(self, forward: Forward) -> Tensor:
        codes, atoms = zero_padding(forward.codes, forward.code_mask), forward.atoms
        if type(self.regularizer) is keras.regularizers.L2:
            total = self.regularizer.l2 * ops.sum(forward.squared_norms(codes))
        else:
            total = ops.cast(self.regularizer(forward.weights(codes)), atoms.dtype)
        count = ops.sum(flat_weights(forward.codes, forward.code_mask))
        if len(codes.shape) > len(forward.attributes.shape):
            count = count / codes.shape[1]  # a row's intervals are one explanation
        return ops.divide_no_nan(total, count)
