"""The discrete-time survival model, as tensor functions."""

import numpy as np
from keras import ops

from cen import _backend
from cen._types import Array, Tensor

_BAD_TARGETS = (
    "Survival targets must be (time, event), with a finite time of zero or more and an event of 0 "
    "or 1. Build them with cen.survival.make_targets, which names the rows at fault."
)


def log_probabilities(scores: Tensor) -> Tensor:
    """From (..., m) interval scores to (..., m + 1) outcomes.

    Eq. 7.20 allows only label sequences that switch from 0 to 1 once, so an event in interval j
    collects the scores from j to the end, and no recursion is needed.
    """
    totals = ops.flip(ops.cumsum(ops.flip(scores, -1), axis=-1), -1)
    return ops.log_softmax(ops.concatenate([totals, ops.zeros_like(scores[..., :1])], axis=-1))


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


def edges(grid: Array, dtype: str) -> tuple[Tensor, Tensor]:
    """The intervals' left and right edges."""
    left = np.append(0, grid[:-1])
    return ops.convert_to_tensor(left, dtype=dtype), ops.convert_to_tensor(grid, dtype=dtype)


def shares_after(time: Tensor, grid: Array) -> Tensor:
    """(rows, m + 1): how much of each outcome lies after each time."""
    left, right = edges(grid, time.dtype)
    inside = ops.clip((right - time[:, None]) / (right - left), 0.0, 1.0)
    return ops.concatenate([inside, ops.ones_like(time[:, None])], axis=1)


def negative_log_likelihood(targets: Tensor, predictions: Tensor, grid: Array) -> Tensor:
    """(rows,). A censored row counts every outcome that is still possible for it."""
    time, event, poison = unpack(targets, predictions, grid)
    _, right = edges(grid, time.dtype)
    interval = ops.sum(ops.cast(right < time[:, None], "int32"), axis=1)
    exact = ops.one_hot(interval, len(grid) + 1, dtype=time.dtype)
    shares = ops.where(event[:, None], exact, shares_after(time, grid))
    terms = ops.where(shares > 0, predictions + ops.log(ops.maximum(shares, 1e-30)), -np.inf)
    return poison - ops.logsumexp(terms, axis=1)


def capped_median(predictions: Tensor, grid: Array) -> Tensor:
    """(rows,): the median time, or the end of the grid if that comes first."""
    left, right = edges(grid, predictions.dtype)
    mass = ops.exp(predictions[:, :-1])
    missing = 0.5 - (ops.cumsum(mass, axis=1) - mass)  # at each interval's start
    return ops.sum((right - left) * ops.clip(missing / ops.maximum(mass, 1e-30), 0.0, 1.0), axis=1)
