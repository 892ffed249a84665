"""Finds the values of a column that lie apart from the others, such as -99 among ages."""

import numpy as np

from cen import _rounding
from cen._types import Array

# What people write for "unknown". Where the others could be real values, only these are codes.
USUAL_CODES = (-1, *(sign * (10**digits - 1) for digits in range(1, 10) for sign in (-1, 1)))
_WIDTHS, _MIN_ROWS = 8, 30
_MAX_CODES, _MIN_REPEATS, _SPACINGS, _MIN_GAP = 3, 3, 4, 0.05


def limits(numbers: Array) -> tuple[float, float]:
    """Beyond these, a value is an outlier among some sorted distinct numbers.

    They lie eight widths of the range outside it, and further on the side of a long tail.
    """
    low, lower, middle, upper, high = numbers[((len(numbers) - 1) * np.arange(5) + 2) // 4]
    if upper == lower:  # a constant column has no weight to distort
        return -np.inf, np.inf
    tails = np.array([middle - low, high - middle]) / (upper - lower)
    reach = (high - low) * np.maximum(_WIDTHS, tails) * [-1, 1]
    ends = np.array([low, high]) + reach
    below, above = _rounding.between(ends, ends + reach / 8)
    return float(below), float(above)


def find_outliers(numbers: Array, sizes: Array) -> Array:
    """A mask over sorted distinct numbers, which `sizes` rows each hold.

    It starts from the densest three quarters and takes a long tail in step by step, so only a real
    gap sets values apart. Many different values beyond a gap are a second kind of row, and stay.
    """
    count = len(numbers)
    span = max(count // 2, 3 * (count - 1) // 4)
    start = int(np.argmin(numbers[span:] - numbers[: count - span]))
    usual = slice(start, start + span + 1)
    while usual != (wider := slice(*np.searchsorted(numbers, limits(numbers[usual])))):
        usual = wider
    is_far = np.ones(count, bool)
    is_far[usual] = False
    return is_far & (sizes.sum() >= _MIN_ROWS) & (is_far.sum() <= max(5, count / 100))


def find_codes(numbers: Array, sizes: Array, is_outlier: Array) -> Array:
    """Likewise, of the values that repeat beyond a gap at either end."""
    is_code = is_outlier & (sizes >= _MIN_REPEATS)
    for direction in (1, -1):
        left = np.flatnonzero(~is_code & ~is_outlier)[::direction]
        for count in range(min(_MAX_CODES, len(left) - 2), 0, -1):
            outer, rest = left[:count], left[count:]
            if sizes[outer].min() >= _MIN_REPEATS and _stand_apart(numbers, sizes, outer, rest):
                is_code[outer] = True
                break
    return is_code & (sizes.sum() >= _MIN_ROWS)


def _stand_apart(numbers: Array, sizes: Array, outer: Array, rest: Array) -> bool:
    """Both are positions, from one end inward.

    A clinic's rows all repeat its values, so any but a usual code must be round and more common.
    """
    own, others = numbers[outer], numbers[rest]
    gap, spacing = abs(others[0] - own[-1]), np.abs(np.diff(others[:4])).mean()
    width = abs(others[len(rest) // 20] - others[-1 - len(rest) // 20])
    if gap < max(_SPACINGS * spacing, _MIN_GAP * width):
        return False
    is_spike = (sizes[outer] >= 2 * np.median(sizes[rest])) & np.isclose(own, own.round(1), 0, 1e-4)
    is_clear = len(rest) > 3 and gap >= 2 * _SPACINGS * spacing
    return bool(np.all(np.isin(own, USUAL_CODES) | (is_spike & is_clear)))
