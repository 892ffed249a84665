"""Losses for the structured layers."""

from typing import Any

import keras

from cen._types import Tensor
from cen.explanations._packed import Chains
from cen.survival import _data, _likelihood

__all__ = ["CRFLoss", "SurvivalLoss"]


@keras.saving.register_keras_serializable(package="cen")
class SurvivalLoss(keras.losses.Loss):
    """The negative log-likelihood of right-censored outcomes, for `ContextualSurvival`.

    An event counts the interval that holds it. A censored row counts everything later, including
    the unelapsed share of its own interval. Any time past the grid means "survived the grid".

    Targets come from `cen.survival.make_targets`. Invalid ones raise an error, or give a NaN loss
    under XLA and JAX. Weight rows with `sample_weight`: `class_weight` misreads these targets.

    Args:
        time_grid: The layer's `time_grid`.

    Reference: Al-Shedivat 2021, Eq. 7.22.
    """

    def __init__(self, time_grid: Any, *, name: str = "survival_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.time_grid = _data.check_grid(time_grid)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return _likelihood.negative_log_likelihood(y_true, y_pred, self.time_grid)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "time_grid": self.time_grid.tolist()}


@keras.saving.register_keras_serializable(package="cen")
class CRFLoss(keras.losses.Loss):
    """The negative log-likelihood of each sequence's tags, for `ContextualCRF`.

    Labels are integer tags, (rows, steps), and are ignored on padded steps. A tag out of range on
    a real step, or a forbidden path, raises an error, or gives a NaN loss under XLA and JAX.
    Sample weights are one for each sequence; `class_weight` misreads these labels.
    """

    def __init__(self, *, name: str = "crf_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        if sample_weight is not None:
            sample_weight = keras.ops.convert_to_tensor(sample_weight)
            if tuple(sample_weight.shape[1:]) not in ((), (1,)):
                raise ValueError(
                    "A CRF scores whole sequences, so `sample_weight` must be (rows,). To leave "
                    f"steps out, mask them. Received shape {tuple(sample_weight.shape)}"
                )
        return super().__call__(y_true, y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return Chains.unpack(y_pred).negative_log_likelihood(y_true)
