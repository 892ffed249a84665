"""Round numbers that a stored model holds in place of its training rows' own values."""

import numpy as np

from cen._types import Array

MIN_ROWS = 5  # a value, level or count that fewer rows share could identify someone


def between(low: Array, high: Array) -> Array:
    """The number with the fewest digits that lies strictly between the two of each pair."""
    middle, reach = (low + high)[:, None] / 2, 0.49 * np.abs(high - low)[:, None]
    powers = np.floor(np.log10(np.maximum(reach, 1e-300))) + np.array([2, 1, 0])
    # Dividing by a whole number gives 0.3, where multiplying by 0.1 gives 0.30000000000000004.
    up, down = 10 ** np.maximum(-powers, 0), 10 ** np.maximum(powers, 0)
    rounded = np.round(middle * up / down) * down / up
    return rounded[np.arange(len(rounded)), np.argmax(np.abs(rounded - middle) <= reach, axis=1)]


def knots(numbers: Array, sizes: Array, places: Array) -> Array:
    """The knots `numbers[places]`, of sorted distinct numbers that `sizes` rows each hold.

    A rare one moves into the gap above it, and the lowest into the gap below, so that the knots
    still span all rows. The two values of a flag stay.
    """
    result = numbers[places]
    is_rare = (sizes[places] < MIN_ROWS) & (not _is_flag(numbers))
    if is_rare.any():
        first, last = np.diff(numbers[:5]).mean(), np.diff(numbers[-5:]).mean()
        inner = numbers[1:-1] + np.diff(numbers[1:]) / 5  # any further, and a sharp bend is lost
        neighbours = np.concatenate([[numbers[0] - first], inner, [numbers[-1] + last]])
        result[is_rare] = between(result[is_rare], neighbours[places[is_rare]])
    return result


def ends(numbers: Array, sizes: Array) -> tuple[float, float]:
    """The lowest and the highest, of which a rare one moves inward."""
    result = numbers[[0, -1]]
    if not _is_flag(numbers):
        result = np.where(sizes[[0, -1]] < MIN_ROWS, between(result, numbers[[1, -2]]), result)
    return float(result[0]), float(result[1])


def _is_flag(numbers: Array) -> bool:
    return len(numbers) == 1 or (len(numbers) == 2 and set(numbers.round(9)) <= {-1, 0, 1, 2})
