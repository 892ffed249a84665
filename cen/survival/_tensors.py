"""Checks a batch of survival targets inside a Keras loss or metric."""

import numpy as np
from keras import ops

from cen import _backend
from cen._types import Array, Tensor

_BAD_TARGETS = (
    "Survival targets must be (time, event), with a finite time of zero or more and an event of 0 "
    "or 1. Build them with cen.survival.make_targets, which names the rows at fault."
)


def unpack(targets: Tensor, predictions: Tensor, grid: Array) -> tuple[Tensor, Tensor, Tensor]:
    """Checks a batch. Returns times, events, and a term that is NaN on invalid rows, else zero.

    The term keeps invalid rows visible under compilers that cannot raise an error.
    """
    if len(predictions.shape) != 2 or predictions.shape[1] != len(grid) + 1:
        raise ValueError(
            f"A time grid of {len(grid)} intervals needs predictions of shape (rows, "
            f"{len(grid) + 1}). Received {tuple(predictions.shape)}. Use the layer's own "
            "`time_grid` here."
        )
    if len(targets.shape) != 2 or targets.shape[1] not in (2, None):
        raise ValueError(f"{_BAD_TARGETS} Received shape {tuple(targets.shape)}")
    time, event = targets[:, 0], targets[:, 1]
    valid = (time >= 0) & ops.isfinite(time) & (ops.equal(event, 0) | ops.equal(event, 1))
    _backend.require(ops.all(valid), _BAD_TARGETS)
    poison = ops.cast(ops.where(valid, 0.0, np.nan), time.dtype)
    return ops.where(valid, time, 0.0), valid & (event > 0), poison
