"""A CRF's explanation, whose steps are tied together by transitions."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from keras import ops

from cen import _backend
from cen._chain.inference import FORBIDDEN
from cen._chain.packed import Chains
from cen._families.arrays import NUMPY
from cen._types import Array
from cen.explanations._linear_parts import LinearParts


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ChainParts(LinearParts):
    predicts_from_scores = False

    mask: Array
    transition_atoms: Array  # (atoms or 1, from, to)
    boundary_atoms: Array | None  # (atoms or 1, start and end, tags)
    allowed: Array | None  # (from and start, to and end)

    def unconstrained(self) -> Self:
        return self.replace(allowed=None)

    def extras(self) -> dict[str, Callable[[], Any]]:
        return super().extras() | {"transitions": self.transitions, "tags": self.predicted_outputs}

    def conditional_scores(self, targets: Array) -> Array:
        """Each step's scores, given the true tags of the steps on either side."""
        scores, transitions = super().conditional_scores(targets), self.transitions()
        rows, tags = np.nonzero(self.mask)[0], targets.argmax(axis=1)
        steps = np.flatnonzero(rows[1:] == rows[:-1])
        scores[steps + 1] += transitions[rows[steps], tags[steps]]
        scores[steps] += transitions[rows[steps], :, tags[steps + 1]]
        return scores.clip(-1e3)

    def bias(self) -> Array:
        """The bias, with the start and end scores, and zero on padding."""
        bias, seen = super().bias(), self.mask.cumsum(axis=1)
        ends = np.stack([seen == 1, seen == seen[:, -1:]], axis=-1)  # (rows, steps, 2)
        if self.boundary_atoms is not None:
            bias = bias + ends @ self._for_each_row(self.boundary_atoms)
        if self.allowed is not None:
            barred = ends @ ~np.stack([self.allowed[-1, :-1], self.allowed[:-1, -1]])
            bias = np.where(barred, -np.inf, bias)
        return np.where(self.mask[..., None], bias, 0)

    def transitions(self) -> Array:
        """(rows, from, to): the transition scores, minus infinity where forbidden."""
        table = self._for_each_row(self.transition_atoms)
        return table if self.allowed is None else np.where(self.allowed[:-1, :-1], table, -np.inf)

    def _for_each_row(self, atoms: Array) -> Array:
        if self.codes.ndim == 3:  # a context for each step, so all rows share one table
            return np.broadcast_to(atoms, (len(self), *atoms.shape[1:]))
        return np.tensordot(self.codes, atoms, axes=1)

    def predict(self) -> Array:
        return np.asarray(_backend.to_host(self._chains().marginals()), float)

    def predicted_outputs(self) -> Array:
        """The tags, as `CRFDecoder` gives them."""
        return np.asarray(_backend.to_host(self._chains().best_path()))

    def posterior(self) -> Array:
        """Each expert's posterior. The outcome is the whole path, so there is no steps axis."""
        chains = self._chains()
        return NUMPY.softmax(_backend.to_host(chains.joint(chains.best_path())))

    def _chains(self) -> Chains:
        experts = list(self.experts()) if self.is_mixture else [self]
        scores = np.stack([one.scores() for one in experts], axis=2).clip(FORBIDDEN)
        transitions = np.stack([one.transitions() for one in experts], axis=1).clip(FORBIDDEN)
        log_gate = self.log_codes if self.is_mixture else np.zeros((len(self), 1), scores.dtype)
        arrays = (scores, transitions, log_gate, self.mask)
        return Chains(*(ops.convert_to_tensor(np.array(array)) for array in arrays))
