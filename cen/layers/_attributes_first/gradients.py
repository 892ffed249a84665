"""Operations whose gradient is not that of their value."""

from typing import Any

from keras import ops

from cen._types import Tensor


def amplify(weight: Tensor, gain: float, slope: float | None = None) -> Tensor:
    """Returns `gain * weight`, which Adam and its kind move `gain` times as fast.

    Plain descent would move it `gain ** 2` times as fast, and diverge. So the gradient is that of
    `slope * weight`. By default that leaves plain descent its usual step. Adam ignores the factor.
    """
    fixed = ops.stop_gradient(weight)
    return gain * fixed + (1 / gain if slope is None else slope) * (weight - fixed)


def charge_by_residuals(scores: Tensor, penalty: Tensor) -> Tensor:
    """Returns `scores`, and trains as if the loss held `penalty` times their gradient's norm.

    A layer sees neither the targets nor the loss, but that gradient is the residuals. A penalty in
    proportion to them, as in the square-root lasso, is free of the units of both.
    """

    @ops.custom_gradient
    def identity(scores: Tensor, penalty: Tensor) -> Any:
        def gradients(*arguments: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor]:
            residuals = arguments[0] if upstream is None else upstream  # PyTorch names it
            return residuals, ops.sqrt(ops.sum(ops.square(residuals)))

        return scores + 0, gradients

    return identity(scores, penalty)


def straight_through(values: Tensor, projected: Tensor) -> Tensor:
    """Returns `projected` with the gradient of `values`, so a weight at its limit can leave it."""
    return ops.stop_gradient(projected) + (values - ops.stop_gradient(values))
