"""What the outcomes that are censored times share."""

from typing import Any

import numpy as np

from cen._families.arrays import ops_for
from cen._types import Array, Tensor
from cen.survival import _data


def edges(grid: Any, like: Tensor) -> tuple[Tensor, Tensor]:
    """The intervals' left and right edges, in the type of `like`."""
    convert = ops_for(like).convert_to_tensor
    return convert(np.append(0, grid[:-1]), dtype=like.dtype), convert(grid, dtype=like.dtype)


def name_intervals(grid: Any, unit: str | None) -> list[str]:
    labels, unit = _data.edge_labels(grid), f" {unit}" if unit else ""
    return [f"{'(' if i else '['}{labels[i]}, {labels[i + 1]}]{unit}" for i in range(len(grid))]


def name_time(at: Any, grid: Any, unit: str | None) -> str:
    at = _data.check_horizon(at, grid)
    return f"{at:g} {unit}" if unit else f"time {at:g}"


def known_outcomes(time: Array, event: Array) -> list[tuple[Array, Array]]:
    """Whether an event was seen at all, and by each of three times."""
    result = [(np.ones(len(time), bool), event[:, None].astype(float))]
    for moment in np.quantile(time[event], (0.25, 0.5, 0.75)) if event.any() else ():
        known = event | (time > moment)
        result.append((known, (time[known, None] <= moment).astype(float)))
    return result
