"""Keras metrics for the structured layers."""

from typing import Any

import keras
from keras import ops

from cen._chain.packed import Chains
from cen._config import OwnConfig
from cen._families.base import edges
from cen._families.mtlr import Mtlr
from cen._types import Tensor
from cen.survival import _curves, _data, _tensors

__all__ = ["CRFAccuracy", "RelativeAbsoluteError", "SurvivalAccuracy"]


class _MeanOfKnown(OwnConfig, keras.metrics.Mean):
    """A weighted mean over the entries whose outcome is known."""

    def _measure(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the values, and which of them count."""
        raise NotImplementedError

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        y_true, y_pred = (ops.cast(ops.convert_to_tensor(y), self.dtype) for y in (y_true, y_pred))
        values, known = self._measure(y_true, y_pred)
        weights = ops.cast(known, self.dtype)
        if sample_weight is not None:
            given = ops.cast(ops.convert_to_tensor(sample_weight), self.dtype)
            weights = weights * ops.reshape(given, (-1, *[1] * (len(weights.shape) - 1)))
        super().update_state(values, sample_weight=weights)


@keras.saving.register_keras_serializable(package="cen")
class SurvivalAccuracy(_MeanOfKnown):
    """How often S(time) > 0.5 is right about surviving past `time`.

    Rows censored before `time` are left out. The paper's Acc@K has `time` at the K-th percentile
    of the observed times.

    Args:
        time_grid: The layer's `time_grid`.
        time: A time within the grid.
    """

    def __init__(
        self, time_grid: Any, time: float, *, name: str | None = None, dtype: Any = None
    ) -> None:
        grid = _data.check_grid(time_grid)
        time = _curves.within_grid("time", time, grid).item()
        super().__init__(
            name=name or f"survival_accuracy_at_{time:g}".replace("+", ""), dtype=dtype
        )
        self.time_grid, self.time = grid, time
        self._direction = "up"  # tells callbacks that higher is better

    def _measure(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        time, event, nan_if_bad = _tensors.unpack(y_true, y_pred, self.time_grid)
        moment = ops.convert_to_tensor([self.time], dtype=self.dtype)
        shares = Mtlr(self.time_grid).shares_after(moment)
        predicted = ops.sum(ops.exp(y_pred) * shares, axis=1) > 0.5
        survived = (time > moment) | (ops.equal(time, moment) & ~event)
        return ops.cast(ops.equal(predicted, survived), self.dtype) + nan_if_bad, survived | event


@keras.saving.register_keras_serializable(package="cen")
class RelativeAbsoluteError(_MeanOfKnown):
    """The mean over uncensored rows of min(|predicted - actual| / predicted, 1).

    The predicted time is the median. Both times are capped at the end of the grid.

    Args:
        time_grid: The layer's `time_grid`.
    """

    def __init__(
        self, time_grid: Any, *, name: str = "relative_absolute_error", dtype: Any = None
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self.time_grid = _data.check_grid(time_grid)
        self._direction = "down"

    def _measure(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        time, event, nan_if_bad = _tensors.unpack(y_true, y_pred, self.time_grid)
        (left, right), mass = edges(self.time_grid, y_pred), ops.exp(y_pred[:, :-1])
        missing = 0.5 - (ops.cumsum(mass, axis=1) - mass)  # from the median, at an interval's start
        elapsed = ops.clip(missing / ops.maximum(mass, 1e-30), 0.0, 1.0)
        predicted = ops.sum((right - left) * elapsed, axis=1)
        actual = ops.minimum(time, float(self.time_grid[-1]))
        return ops.minimum(ops.abs(predicted - actual) / predicted, 1.0) + nan_if_bad, event


@keras.saving.register_keras_serializable(package="cen")
class CRFAccuracy(_MeanOfKnown):
    """The share of real steps whose tag on `ContextualCRF`'s best path equals the label."""

    def __init__(self, *, name: str = "crf_accuracy", dtype: str | None = None) -> None:
        super().__init__(name=name, dtype=dtype)
        self._direction = "up"

    def _measure(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        chains = Chains.unpack(y_pred)
        is_right = ops.equal(ops.cast(chains.best_path(), self.dtype), chains.as_tags(y_true))
        return ops.cast(is_right, self.dtype), chains.mask
