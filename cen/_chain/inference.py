"""Linear-chain inference. The docstring of `cen.explanations` describes the arguments."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from cen import _backend
from cen._types import Tensor

# Stands for minus infinity, whose differences and products with zero would be NaN.
FORBIDDEN = -1e30


def log_partition(scores: Tensor, transitions: Tensor, mask: Tensor | None = None) -> Tensor:
    """Returns (rows,): the log of the sum over all paths of exp(path score).

    It is zero for a row without real steps, and minus infinity if every path is forbidden.
    """
    scores, transitions, mask = _prepare(scores, transitions, mask)
    messages, shifts = _sweep(scores, transitions, mask, _log_sum_exp)
    total = ops.sum(shifts, axis=0) + _log_sum_exp(messages[-1])
    return _restore_infinity(ops.where(ops.any(mask, axis=1), total, 0.0))


def path_score(
    scores: Tensor, transitions: Tensor, tags: Tensor, mask: Tensor | None = None
) -> Tensor:
    """Returns (rows,): the sum of the scores and transitions along `tags`, (rows, steps).

    Its log-probability is this minus `log_partition`. Tags on padding are ignored. A tag out of
    range on a real step makes its row NaN.
    """
    scores, transitions, mask = _prepare(scores, transitions, mask)
    tags = ops.convert_to_tensor(tags)
    if len(tags.shape) != 2:
        raise ValueError(f"`tags` must be (rows, steps). Received shape {tuple(tags.shape)}")
    chosen, moves = path_counts(tags, mask, scores.shape[-1], scores.dtype)
    total = ops.sum(chosen * scores, axis=(1, 2)) + ops.sum(moves * transitions, axis=(1, 2))
    return ops.where(has_valid_tags(chosen, mask), _restore_infinity(total), np.nan)


def marginals(scores: Tensor, transitions: Tensor, mask: Tensor | None = None) -> Tensor:
    """Returns (rows, steps, tags): each tag's probability at each step.

    They are zero on padding, and in a row whose paths are all forbidden.
    """
    scores, transitions, mask = _prepare(scores, transitions, mask)
    forward, shifts = _sweep(scores, transitions, mask, _log_sum_exp)
    backward, _ = _sweep(scores, ops.swapaxes(transitions, 1, 2), mask, _log_sum_exp, reverse=True)
    # Both sweeps include the step's own scores.
    logits = ops.swapaxes(forward + backward, 0, 1) - scores
    return ops.where(_live_steps(shifts, mask)[..., None], ops.exp(ops.log_softmax(logits)), 0.0)


def viterbi(scores: Tensor, transitions: Tensor, mask: Tensor | None = None) -> Tensor:
    """Returns (rows, steps): the int32 tags of the most probable path.

    They are -1 on padding, and in a row whose paths are all forbidden or whose scores hold NaN.
    """
    scores, transitions, mask = _prepare(scores, transitions, mask)
    fast = _backend.loop_ops()
    best, shifts = _sweep(scores, transitions, mask, lambda values: fast.max(values, axis=1))
    every_tag = ops.arange(scores.shape[-1], dtype="int32")

    def step(following: Tensor, inputs: tuple[Tensor, Tensor]) -> Tensor:
        message, real = inputs
        onward = fast.equal(following[:, None, None], every_tag)  # all False at the last step
        totals = message + fast.sum(fast.where(onward, transitions, 0.0), axis=2)
        return fast.where(real, fast.cast(fast.argmax(totals, axis=1), "int32"), following)

    none = ops.zeros_like(mask[:, 0], dtype="int32") - 1
    tags = _backend.accumulate(step, none, (best, ops.transpose(mask)), reverse=True)
    # Checked apart, because a maximum may swallow NaN. Keras 3.13 on PyTorch needs axes that fall.
    has_nan = ops.any(ops.isnan(scores), axis=(2, 1)) | ops.any(ops.isnan(transitions), axis=(2, 1))
    return ops.where(_live_steps(shifts, mask) & ~has_nan[:, None], ops.transpose(tags), -1)


def step_log_probabilities(
    scores: Tensor, transitions: Tensor, mask: Tensor, tags: Tensor
) -> Tensor:
    """(rows, steps): log p(tag, given the tags before it). They sum to the path's log-probability.

    Padding gives zero. Tags must be in range.
    """
    scores, transitions, mask = _prepare(scores, transitions, mask)
    ahead, _ = _sweep(scores, ops.swapaxes(transitions, 1, 2), mask, _log_sum_exp, reverse=True)
    chosen = _one_hot(ops.where(mask, ops.cast(tags, "float32"), -1.0), scores.shape[-1], "bool")

    def step(last: Tensor, inputs: tuple[Tensor, Tensor]) -> Tensor:
        return _backend.loop_ops().where(inputs[1], inputs[0], last)

    inputs = ops.swapaxes(chosen, 0, 1), ops.transpose(mask)[..., None]
    latest = _backend.accumulate(step, ops.zeros_like(chosen[:, 0]), inputs, reverse=False)
    previous = ops.concatenate([ops.zeros_like(latest[:1]), latest[:-1]], axis=0)
    arriving = ops.sum(ops.where(previous[..., None], transitions, 0.0), axis=2)
    logs = ops.swapaxes(ops.log_softmax(ahead + arriving), 0, 1)
    return ops.sum(ops.where(chosen, logs, 0.0), axis=-1)


def path_counts(tags: Tensor, mask: Tensor, size: int, dtype: str) -> tuple[Tensor, Tensor]:
    """A path as one-hot tags, (rows, steps, size), and counts of its moves, (rows, size, size)."""
    tags = ops.where(mask, ops.cast(tags, "float32"), -1.0)
    steps = ops.shape(mask)[1]
    order = ops.argsort(ops.arange(steps, dtype="int32") + ops.cast(~mask, "int32") * steps, axis=1)
    compact = ops.take_along_axis(tags, order, axis=1)  # real steps first, so holes close up
    previous = ops.concatenate([-ops.ones_like(compact[:, :1]), compact], axis=1)[:, :-1]
    moves = ops.matmul(
        ops.swapaxes(_one_hot(previous, size, dtype), 1, 2), _one_hot(compact, size, dtype)
    )
    return _one_hot(tags, size, dtype), moves


def has_valid_tags(chosen: Tensor, mask: Tensor) -> Tensor:
    """(rows,): whether the one-hot tags from `path_counts` cover every real step."""
    return ops.all((ops.sum(chosen, axis=-1) > 0) | ~mask, axis=1)


def end_steps(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Masks of each row's first and last real step."""
    real = ops.cast(mask, "int32")
    seen = ops.cumsum(real, axis=1)
    return mask & ops.equal(seen, 1), mask & ops.equal(seen, ops.sum(real, axis=1, keepdims=True))


def _sweep(
    scores: Tensor,
    transitions: Tensor,
    mask: Tensor,
    combine: Callable[[Tensor], Tensor],
    reverse: bool = False,
) -> tuple[Tensor, Tensor]:
    """Passes messages along the chain. `combine` reduces axis 1.

    Each message is shifted to a maximum of zero, which keeps long chains precise. Returns the
    messages, (steps, rows, tags), and the shifts, (steps, rows). Padding repeats the last message.
    """
    fast = _backend.loop_ops()

    def step(carry: tuple[Tensor, Tensor], inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        previous, (own, real, is_first) = carry[0], inputs
        message = own + fast.where(is_first, 0.0, combine(previous[:, :, None] + transitions))
        shift = fast.max(fast.stop_gradient(message), axis=1, keepdims=True)
        message = fast.maximum(message - shift, FORBIDDEN)
        return fast.where(real, message, previous), fast.where(real, shift, 0.0)

    start = ops.zeros_like(scores[:, 0])
    first = end_steps(mask)[reverse]
    inputs = tuple(ops.swapaxes(one, 0, 1) for one in (scores, mask[..., None], first[..., None]))
    messages, shifts = _backend.accumulate(step, (start, start[:, :1]), inputs, reverse=reverse)
    return messages, shifts[..., 0]


def _log_sum_exp(values: Tensor) -> Tensor:
    """Log-sum-exp over axis 1. Values are finite, so it skips the guards of `ops.logsumexp`."""
    fast = _backend.loop_ops()
    top = fast.max(fast.stop_gradient(values), axis=1, keepdims=True)
    return fast.log(fast.sum(fast.exp(values - top), axis=1)) + top[:, 0]


def _one_hot(tags: Tensor, size: int, dtype: str) -> Tensor:
    """One-hot tags, which are all zero for a tag out of range, on every back end."""
    return ops.cast(ops.equal(tags[..., None], ops.cast(ops.arange(size), tags.dtype)), dtype)


def _live_steps(shifts: Tensor, mask: Tensor) -> Tensor:
    """The real steps of rows that have some allowed path."""
    return mask & ~ops.any(shifts < FORBIDDEN / 2, axis=0)[:, None]


def _restore_infinity(values: Tensor) -> Tensor:
    return ops.where(values < FORBIDDEN / 2, -np.inf, values)


def _prepare(
    scores: Tensor, transitions: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    scores, transitions = ops.convert_to_tensor(scores), ops.convert_to_tensor(transitions)
    size = scores.shape[-1]
    if (
        len(scores.shape) != 3
        or scores.shape[1] == 0
        or len(transitions.shape) > 3
        or tuple(transitions.shape[-2:]) != (size, size)
    ):
        raise ValueError(
            "`scores` must be (rows, steps, tags) with at least one step, and `transitions` "
            f"(tags, tags) or (rows, tags, tags). Received shapes {tuple(scores.shape)} and "
            f"{tuple(transitions.shape)}"
        )
    mask = ops.ones_like(scores[..., 0], dtype="bool") if mask is None else ops.cast(mask, "bool")
    if len(mask.shape) != 2:
        raise ValueError(f"`mask` must be (rows, steps). Received shape {tuple(mask.shape)}")
    dtype = "float64" if keras.backend.standardize_dtype(scores.dtype) == "float64" else "float32"
    scores, transitions = (_floor(ops.cast(one, dtype)) for one in (scores, transitions))
    transitions = transitions[None] if len(transitions.shape) == 2 else transitions
    return ops.where(mask[..., None], scores, 0.0), transitions, mask


def _floor(values: Tensor) -> Tensor:
    return ops.where(values < FORBIDDEN, FORBIDDEN, values)  # unlike a maximum, this keeps NaN
