"""Losses for the structured layers."""

from typing import Any

import keras

from cen._types import Tensor
from cen.survival import _data, _likelihood

__all__ = ["SurvivalLoss"]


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
