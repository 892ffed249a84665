"""What an encoder's codes are, as far as anything else needs to know."""

import dataclasses

import numpy as np

from cen._types import Array


@dataclasses.dataclass(frozen=True)
class Traits:
    is_convex: bool  # codes are shares that sum to one; otherwise any numbers, the last being 1
    mixes_predictions: bool = False  # each atom predicts, and the codes average the predictions

    def constant(self, count: int) -> Array:
        """(atoms,): how many times to add a model to each atom, so every row gains it once."""
        return np.ones(count) if self.is_convex else np.eye(count)[-1]


FREE, ATTENTION, MIXTURE = Traits(False), Traits(True), Traits(True, mixes_predictions=True)
SHARED, NETWORK = "shared", "network"  # the sources of a weight that are no column of the context
