"""Losses for the structured layers."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks
from cen._chain.packed import Chains
from cen._config import OwnConfig
from cen._families.hazard import Hazard
from cen._families.mtlr import Mtlr
from cen._types import ArrayLike, Tensor
from cen.survival import _causes, _data, _tensors

__all__ = ["CRFLoss", "HazardLoss", "SurvivalLoss"]


@keras.saving.register_keras_serializable(package="cen")
class HazardLoss(OwnConfig, keras.losses.Loss):
    """The negative log-likelihood of censored times, for `ContextualHazard`.

    It is each hazard times the time at risk, minus the log hazard of the event that was seen. An
    event past the grid counts as censored at its end. The value may be negative, and moves by a
    constant with the unit of time.

    Targets come from `cen.survival.make_hazard_targets`. Invalid ones raise an error, or give a NaN
    loss under XLA and JAX. Weight rows with `sample_weight`: `class_weight` is refused.

    Args:
        time_grid: The layer's `time_grid`.
    """

    def __init__(self, time_grid: ArrayLike, *, name: str = "hazard_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.time_grid = _data.check_grid(time_grid)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        _refuse_class_weight("Weight rows with `sample_weight`.")
        y_pred = y_pred[:, None] if len(y_pred.shape) == 2 else y_pred  # one cause
        outcomes, nan_if_bad = _tensors.unpack_causes(y_true, y_pred, self.time_grid)
        family = Hazard(self.time_grid, None, _causes.cause_names(None, y_pred.shape[1]))
        logs = keras.ops.reshape(y_pred, (-1, y_pred.shape[1] * y_pred.shape[2]))
        return nan_if_bad + family.loss(logs, family.spread(outcomes))


@keras.saving.register_keras_serializable(package="cen")
class SurvivalLoss(OwnConfig, keras.losses.Loss):
    """The negative log-likelihood of right-censored outcomes, for `ContextualSurvival`.

    An event counts the interval that holds it. A censored row counts everything later, including
    the unelapsed share of its own interval. Any time past the grid means "survived the grid".

    Targets come from `cen.survival.make_targets`. Invalid ones raise an error, or give a NaN loss
    under XLA and JAX. Weight rows with `sample_weight`: `class_weight` is refused.

    Args:
        time_grid: The layer's `time_grid`.

    Reference: Al-Shedivat 2021, Eq. 7.22.
    """

    def __init__(self, time_grid: ArrayLike, *, name: str = "survival_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.time_grid = _data.check_grid(time_grid)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        _refuse_class_weight("Weight rows with `sample_weight`.")
        time, event, nan_if_bad = _tensors.unpack(y_true, y_pred, self.time_grid)
        family = Mtlr(self.time_grid)
        return nan_if_bad + family.loss_of_logs(y_pred, family.possible_outcomes(time, event))


@keras.saving.register_keras_serializable(package="cen")
class CRFLoss(OwnConfig, keras.losses.Loss):
    """The negative log-likelihood of each sequence's tags, for `ContextualCRF`.

    Labels are integer tags, (rows, steps), and are ignored on padded steps. A tag out of range on
    a real step, or a forbidden path, raises an error, or gives a NaN loss under XLA and JAX.
    Sample weights are one for each sequence. `class_weight` is refused.

    Args:
        tag_weights: One number for each tag, to make rare tags count more. The likelihood is the
            product over steps of p(tag, given the tags before it), and each step's term gets its
            tag's weight. Weights of one give the plain loss.
    """

    def __init__(
        self, *, tag_weights: Sequence[float] | None = None, name: str = "crf_loss", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.tag_weights = None
        if tag_weights is not None:
            if isinstance(tag_weights, Mapping) or np.ndim(tag_weights) != 1:
                raise ValueError(
                    "`tag_weights` must be a list with one number for each tag, in the tags' "
                    f"order. Received: tag_weights={tag_weights!r}"
                )
            self.tag_weights = [_checks.non_negative("tag_weights", one) for one in tag_weights]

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
        _refuse_class_weight("Weight tags with `CRFLoss(tag_weights=[...])`.")
        chains, weights = Chains.unpack(y_pred), None
        if self.tag_weights is not None:
            if len(self.tag_weights) != chains.scores.shape[-1]:
                raise ValueError(
                    f"`tag_weights` needs one number for each of the {chains.scores.shape[-1]} "
                    f"tags. Received {len(self.tag_weights)}."
                )
            weights = keras.ops.convert_to_tensor(self.tag_weights, dtype=self.dtype)
        return chains.negative_log_likelihood(y_true, weights)


def _refuse_class_weight(advice: str) -> None:
    if _backend.is_fitting_with_class_weight():
        raise ValueError(
            "`class_weight` misreads these targets: it takes the position of each row's largest "
            f"number for its class. Leave it out. {advice}"
        )
