"""Hard limits on the atoms, for a contextual layer's `kernel_constraint`."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._types import Array, Tensor

__all__ = ["AtomConstraint"]


@keras.saving.register_keras_serializable(package="cen")
class AtomConstraint(keras.constraints.Constraint):
    """Fixes the signs of chosen attributes' weights, or leaves each atom few non-zero weights.

    Attention is never negative, so a sign that holds in every atom holds in every row's weights.
    `DeterministicEncoder` has no attention, and refuses this constraint.

    Args:
        signs: A dict from an attribute's position to `1` (never negative) or `-1` (never
            positive). In place of one sign, a list gives one for each output, with `0` for free.
        max_nonzero: How many attributes each atom may use for each output. After every update
            the largest weights stay and the others become exactly zero.

    Example:
        `ContextualDense(1, kernel_constraint=AtomConstraint(signs={0: 1, 3: -1}, max_nonzero=5))`
    """

    def __init__(
        self, *, signs: Mapping[int, Any] | None = None, max_nonzero: int | None = None
    ) -> None:
        if signs is not None and not isinstance(signs, Mapping):
            raise ValueError(
                "`signs` must be a dict from an attribute's position to 1 or -1, such as "
                f"{{0: 1, 3: -1}}. Received: signs={signs!r}"
            )
        self.signs: dict[int, Any] = {}
        for position, sign in (signs or {}).items():
            if np.ndim(sign) > 1 or not np.isin(sign, (-1, 0, 1)).all():
                raise ValueError(
                    "A sign must be 1, -1 or 0, or a list of these with one for each output. "
                    f"Received {sign!r} for attribute {position!r}"
                )
            key = _checks.integer("position in signs", position, minimum=0)
            self.signs[key] = np.asarray(sign, int).tolist()
        self.max_nonzero = _checks.optional_integer("max_nonzero", max_nonzero)

    def __call__(self, kernel: Tensor) -> Tensor:
        """Projects a kernel of shape (attributes, atoms * outputs)."""
        kernel = ops.convert_to_tensor(kernel)
        width, columns = kernel.shape
        if self.signs:
            signs = ops.convert_to_tensor(self._sign_table(width, columns), dtype=kernel.dtype)
            kernel = ops.where(kernel * signs < 0, ops.zeros_like(kernel), kernel)
        if self.max_nonzero is not None and self.max_nonzero < width:
            # Ranks, because a threshold would keep too many weights when sizes tie.
            ranks = ops.argsort(ops.argsort(-ops.abs(kernel), axis=0), axis=0)
            kernel = ops.where(ranks < self.max_nonzero, kernel, ops.zeros_like(kernel))
        return kernel

    def _sign_table(self, width: int, columns: int) -> Array:
        table = np.zeros((width, columns), "float32")
        for position, sign in self.signs.items():
            table[position] = np.resize(sign, columns)
        return table

    def get_config(self) -> dict[str, Any]:
        # Pairs, because JSON would turn integer keys into strings.
        pairs = [list(pair) for pair in self.signs.items()]
        return {"signs": pairs, "max_nonzero": self.max_nonzero}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "AtomConstraint":
        return cls(signs=dict(config["signs"]), max_nonzero=config["max_nonzero"])
