"""Entropy penalties, for a contextual layer's `entropy_regularizer`.

For L1 and L2 use Keras's own regularisers: as `kernel_regularizer` they act on the atoms, and as
`explanation_regularizer` on the generated weights.
"""

from typing import Any, Self

import keras

from cen import _checks

__all__ = ["AttentionEntropy", "ConditionalEntropy"]


class _EntropyPenalty:
    """Holds options only: the layer computes the penalty, as it depends on the whole pass."""

    def __init__(self, factor: float) -> None:
        self.factor = _checks.non_negative("factor", factor)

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


@keras.saving.register_keras_serializable(package="cen")
class ConditionalEntropy(_EntropyPenalty):
    """Stops the network from giving the answer away through its choice of weights.

    A network that can read the label from the context may pick weights that predict it whatever
    the attributes say. This penalty raises H(y | weights), so the attributes must do the work.
    It adds `factor * (H(y) - H(y | weights))` to the training loss, in nats. Keeping H(y) makes
    the penalty zero for one global model, so rare classes stay rare.

    It costs accuracy where the context rightly shifts the base rate, so it is off by default.

    Args:
        factor: The penalty's strength.
        estimator: How H(y | weights) is estimated from a batch.
            `"atoms"`: from the joint table of atom and prediction. Needs attention.
            `"batch"`: by applying each row's weights to other rows' attributes.
            `"perturb"`: by adding noise to the row's own attributes (Eq. 7.14). This mostly
            lowers confidence, and does not stop spurious explanations.
            `"auto"`: the mean of `"atoms"` and `"batch"`, or `"batch"` without attention.
        num_samples: How many other rows, or noisy copies, each row is given.
        noise_stddev: The noise of `"perturb"`, in the attributes' units.

    Example:
        `ContextualDense(1, "sigmoid", entropy_regularizer=ConditionalEntropy())`

    Reference: Al-Shedivat 2021, section 7.5.3.
    """

    def __init__(
        self,
        factor: float = 3.0,
        *,
        estimator: str = "auto",
        num_samples: int = 32,
        noise_stddev: float = 1.0,
    ) -> None:
        super().__init__(factor)
        self.estimator = _checks.choice(
            "estimator", estimator, ("auto", "atoms", "batch", "perturb")
        )
        self.num_samples = _checks.integer("num_samples", num_samples, minimum=2)
        self.noise_stddev = _checks.non_negative("noise_stddev", noise_stddev)


@keras.saving.register_keras_serializable(package="cen")
class AttentionEntropy(_EntropyPenalty):
    """Makes each row attend to fewer atoms.

    It adds `factor` times the mean entropy of the rows' attention, in nats, to the training loss.

    Args:
        factor: The penalty's strength.

    Example:
        `ContextualDense(1, entropy_regularizer=AttentionEntropy(0.05))`
    """
