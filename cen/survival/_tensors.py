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
    nan_if_bad = ops.cast(ops.where(valid, 0.0, np.nan), time.dtype)
    return ops.where(valid, time, 0.0), valid & (event > 0), nan_if_bad


def unpack_causes(targets: Tensor, predictions: Tensor, grid: Array) -> tuple[Tensor, Tensor]:
    """Checks hazards' batch as `unpack` does: (rows, 3) times, codes and entries, and its term."""
    if len(predictions.shape) != 3 or predictions.shape[2] != len(grid):
        raise ValueError(
            f"A time grid of {len(grid)} intervals needs log hazards of shape (rows, causes, "
            f"{len(grid)}). Received {tuple(predictions.shape)}. Use `ContextualHazard`, and its "
            "own `time_grid` here."
        )
    message = (
        "Hazard targets must be (time, event) or (time, event, entry), with a finite time, an "
        f"event from 0 to the layer's `num_causes` ({predictions.shape[1]}), and an entry from "
        "zero to before the time. Build them with cen.survival.make_hazard_targets, which names "
        "the rows at fault."
    )
    if len(targets.shape) != 2 or targets.shape[1] not in (2, 3):
        raise ValueError(f"{message} Received shape {tuple(targets.shape)}")
    time, code, entry = targets[:, 0], targets[:, 1], ops.zeros_like(targets[:, 0])
    valid = (time >= 0) & ops.isfinite(time)
    valid &= ops.equal(code, ops.clip(ops.round(code), 0, predictions.shape[1]))
    if targets.shape[1] == 3:
        entry = targets[:, 2]
        valid &= (entry >= 0) & (entry < time)
    _backend.require(ops.all(valid), message)
    nan_if_bad = ops.cast(ops.where(valid, 0.0, np.nan), time.dtype)
    return ops.where(valid[:, None], ops.stack([time, code, entry], axis=1), 0.0), nan_if_bad
