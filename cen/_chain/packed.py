"""A batch of mixtures of chains, and the one tensor that carries it between layers.

Keras hands a loss one tensor, and would multiply a per-row loss by a per-step mask. So the
transitions, the gate and the padding all travel inside the output, whose shape says how to read
it: (rows, tags + steps, experts, tags + 1). The first `tags` slices hold the transitions, then the
log gate in the last column. The others hold each step's scores, then its mask. Without a mixture
there is one expert.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops

from cen import _backend
from cen._chain import inference
from cen._types import Shape, Tensor

_BAD_TAGS = (
    "Each real step needs an integer tag from 0 to num_tags - 1. Labels such as -1 or -100 are "
    "ignored only on masked steps: mask the attributes or the context, as with layers.Masking()."
)
_FORBIDDEN_PATH = (
    "A row's tags break `allowed_transitions`, so their probability is zero. Repair the labels "
    "(in BIO, I-X may only follow B-X or I-X), or allow that transition."
)


def check_shape(shape: Shape) -> int:
    """Returns the number of tags."""
    if len(shape) != 4 or (shape[-1] or 0) < 2:
        raise ValueError(
            "Expected the output of a ContextualCRF layer, unchanged: compile and decode that "
            f"tensor, and not a CRFDecoder's output. Received shape {tuple(shape)}"
        )
    return int(shape[-1] or 0) - 1


class Chains(NamedTuple):
    scores: Tensor  # (rows, steps, experts, tags)
    transitions: Tensor  # (rows, experts, from, to)
    log_gate: Tensor  # (rows, experts)
    mask: Tensor  # (rows, steps)

    def pack(self) -> Tensor:
        transitions = ops.swapaxes(self.transitions, 1, 2)
        gate = ops.zeros_like(transitions[..., :1]) + self.log_gate[:, None, :, None]
        mask = ops.cast(self.mask, self.scores.dtype)[..., None, None]
        pairs = [transitions, gate], [self.scores, ops.zeros_like(self.scores[..., :1]) + mask]
        blocks = [ops.concatenate(pair, axis=-1) for pair in pairs]
        return ops.concatenate(blocks, axis=1)

    @classmethod
    def unpack(cls, packed: Tensor) -> "Chains":
        size = check_shape(tuple(packed.shape))
        head, steps = packed[:, :size], packed[:, size:]
        transitions = ops.reshape(
            ops.swapaxes(head[..., :-1], 1, 2), (-1, packed.shape[2], size, size)
        )
        return cls(steps[..., :-1], transitions, head[:, 0, :, -1], steps[:, :, 0, -1] > 0.5)

    def marginals(self) -> Tensor:
        """(rows, steps, tags): each tag's probability at each step."""
        gate = ops.exp(self.log_gate)[..., None, None]
        return ops.sum(self._each(inference.marginals) * gate, axis=1)

    def best_path(self) -> Tensor:
        """(rows, steps): the best path; for a mixture, the likeliest of its experts' best."""
        paths = self._each(inference.viterbi)
        if self.scores.shape[2] == 1:
            return paths[:, 0]
        winner = ops.argmax(ops.logsumexp(self._joint(paths)[0], axis=2), axis=1)
        is_winner = ops.equal(winner[:, None], ops.cast(ops.arange(paths.shape[1]), winner.dtype))
        return ops.sum(ops.where(is_winner[..., None], paths, 0), axis=1)

    def joint(self, tags: Tensor) -> Tensor:
        """(rows, experts): log p(expert, tags). NaN where a real step's tag is out of range."""
        joint, valid = self._joint(tags[:, None])
        return ops.where(valid, joint[:, 0], np.nan)

    def negative_log_likelihood(self, labels: Tensor, tag_weights: Tensor = None) -> Tensor:
        """(rows,): the loss. Bad labels raise where the back end can, and give NaN elsewhere."""
        tags = self.as_tags(labels)
        joint, valid = self._joint(tags[:, None])
        loss = -ops.logsumexp(joint[:, 0], axis=1)
        allowed = ~(loss > -inference.FORBIDDEN / 2)
        _backend.require(ops.all(valid), _BAD_TAGS)
        _backend.require(ops.all(allowed), _FORBIDDEN_PATH)
        if tag_weights is not None:
            known = ops.clip(ops.cast(tags, "int32"), 0, self.scores.shape[-1] - 1)
            loss = -ops.sum(ops.take(tag_weights, known) * self._step_terms(tags), axis=1)
        loss = ops.where(loss < 0, 0.0, loss)  # a difference of two large sums can round below zero
        return ops.where(valid[:, 0] & allowed, loss, np.nan)

    def _step_terms(self, tags: Tensor) -> Tensor:
        """(rows, steps): log p(tag, given the tags before it)."""
        repeated = _repeat_rows(tags, self.scores.shape[2])
        terms = self._each(functools.partial(inference.step_log_probabilities, tags=repeated))
        # The earlier tags also say which expert is at work.
        earlier = ops.cumsum(terms, axis=2) - terms + self.log_gate[..., None]
        return ops.logsumexp(ops.log_softmax(earlier, axis=1) + terms, axis=1)

    def as_tags(self, labels: Tensor) -> Tensor:
        """Checks the labels' shape, and returns them as (rows, steps)."""
        tags = labels[..., 0] if len(labels.shape) == 3 and labels.shape[-1] == 1 else labels
        steps = {tags.shape[-1], self.mask.shape[1]} - {None}
        if len(tags.shape) != 2 or len(steps) > 1:
            raise ValueError(
                f"Labels must be integer tags of shape (rows, steps), {tuple(self.mask.shape)}, "
                f"and not one-hot. Received shape {tuple(labels.shape)}"
            )
        return tags

    def _joint(self, paths: Tensor) -> tuple[Tensor, Tensor]:
        """The log p(expert, path) of (rows, paths, steps), and which paths' tags are in range."""
        count, size = paths.shape[1], self.scores.shape[-1]
        mask = _repeat_rows(self.mask, count)
        chosen, moves = inference.path_counts(_merge_rows(paths), mask, size, self.scores.dtype)
        valid = _split_rows(inference.has_valid_tags(chosen, mask), count)
        chosen, moves = _split_rows(chosen, count), _split_rows(moves, count)
        # Not matrix products, whose operands accelerators round while the partition's stay whole.
        totals = ops.sum(chosen[:, :, :, None] * self.scores[:, None], axis=(2, 4))
        totals = totals + ops.sum(moves[:, :, None] * self.transitions[:, None], axis=(3, 4))
        partition = self._each(inference.log_partition)
        partition = ops.where(partition == -np.inf, 0.0, partition)  # no path is allowed anyway
        return totals + (self.log_gate - partition)[:, None], valid

    def _each(self, function: Callable[..., Tensor]) -> Tensor:
        """Applies a chain function to every expert, whose axis follows the rows in the result."""
        experts = self.scores.shape[2]
        scores = _merge_rows(ops.swapaxes(self.scores, 1, 2))
        result = function(scores, _merge_rows(self.transitions), _repeat_rows(self.mask, experts))
        return _split_rows(result, experts)


def _merge_rows(values: Tensor) -> Tensor:
    return ops.reshape(values, (-1, *ops.shape(values)[2:]))


def _split_rows(values: Tensor, count: int) -> Tensor:
    return ops.reshape(values, (-1, count, *ops.shape(values)[1:]))


def _repeat_rows(mask: Tensor, count: int) -> Tensor:
    return _merge_rows(ops.tile(mask[:, None], (1, count, 1)))
