"""Seeded data whose true weights are known."""

from typing import Any

import numpy as np

from cen import _checks
from cen._types import Array
from cen.datasets._dataset import Dataset


def make_varying_coefficients(
    num_rows: int = 5000, *, noise: float = 0.5, seed: int = 0
) -> Dataset:
    """Regression data whose weights are functions of the context.

    Five context variables c are uniform on [-1, 1]. Ten standard normal attributes have the
    weights 2 c0, sin(pi c1), 2 c2^2, 2 c0 c3, sign(c4), 1, -0.5, c1 - c2, 0 and 0. The bias is
    0.5 c0.

    Args:
        num_rows: How many rows to draw.
        noise: The standard deviation of the Gaussian noise on the targets.
        seed: The random seed.
    """
    num_rows, noise = _checks.integer("num_rows", num_rows), _checks.non_negative("noise", noise)
    rng = np.random.default_rng(seed)
    context = rng.uniform(-1, 1, (num_rows, 5))
    attributes = rng.standard_normal((num_rows, 10))
    c0, c1, c2, c3, c4 = context.T
    varying = [2 * c0, np.sin(np.pi * c1), 2 * c2**2, 2 * c0 * c3, np.sign(c4)]
    weights = np.stack(np.broadcast_arrays(*varying, 1, -0.5, c1 - c2, 0, 0), axis=1)
    targets = (weights * attributes).sum(axis=1) + 0.5 * c0 + rng.normal(0, noise, num_rows)
    return _dataset(
        targets.astype("float32"),
        context=context,
        attributes=attributes,
        true_weights=weights[..., None],
        true_bias=0.5 * c0[:, None],
    )


def make_label_leak(
    num_rows: int = 5000,
    *,
    num_classes: int = 2,
    leak: bool = True,
    noise: float = 0.1,
    seed: int = 0,
) -> Dataset:
    """Classification data whose context gives the label away.

    Each row is in one of two regimes, each a linear model over six standard normal attributes,
    and the label is the class with the highest score. For two classes the regimes' weights are
    (2, -2, 1, 0, 0, 0) and (-2, 2, 0, 1, 0, 0), toward class 1. For more they are fixed draws
    that do not depend on `seed`. The context holds the regime, one-hot, and then the label.

    An honest model falls to chance when the attributes are shuffled across rows.

    Args:
        num_rows: How many rows to draw.
        num_classes: With two, `true_weights` has one output, as a sigmoid unit has.
        leak: If False, the context holds the regime only.
        noise: The standard deviation of the Gaussian noise on the context.
        seed: The random seed.
    """
    num_rows, noise = _checks.integer("num_rows", num_rows), _checks.non_negative("noise", noise)
    num_classes = _checks.integer("num_classes", num_classes, minimum=2)
    if num_classes == 2:
        regimes = np.array([[2.0, -2, 1, 0, 0, 0], [-2, 2, 0, 1, 0, 0]])[..., None]
    else:
        regimes = np.random.default_rng(num_classes).standard_normal((2, 6, num_classes))
        regimes -= regimes.mean(axis=2, keepdims=True)
        regimes *= 3 / np.linalg.norm(regimes, axis=1, keepdims=True)  # classes of similar size
    rng = np.random.default_rng(seed)
    regime = rng.integers(2, size=num_rows)
    attributes = rng.standard_normal((num_rows, 6))
    scores = np.einsum("nd,ndu->nu", attributes, regimes[regime])
    labels = (scores[:, 0] > 0 if num_classes == 2 else scores.argmax(axis=1)).astype("int32")
    context = np.eye(2)[regime]
    if leak:
        context = np.hstack([context, np.eye(num_classes)[labels]])
    return _dataset(
        labels,
        context=context + rng.normal(0, noise, context.shape),
        attributes=attributes,
        true_weights=regimes[regime],
        true_bias=np.zeros_like(scores),
    )


def _dataset(targets: Array, **arrays: Array) -> Dataset:
    fields: dict[str, Any] = {name: array.astype("float32") for name, array in arrays.items()}
    names = [f"x{i}" for i in range(arrays["attributes"].shape[1])]
    return Dataset(targets=targets, attribute_names=names, **fields)
