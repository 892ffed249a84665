"""Finds the values of a column that lie apart from the others, such as -99 among ages."""

import numpy as np

from cen import _rounding
from cen._types import Array

_NINES = [10**digits - 1 for digits in range(2, 10)]
_LONG_CODES = [code for n in _NINES for code in (n, n - 1, n - 2, n // 9 * 8, n // 9 * 7, n + 0.9)]
# What people write for "unknown".
USUAL_CODES = np.array([*range(-9, 0), 8, 9, *_LONG_CODES, *np.negative(_LONG_CODES)])
_WIDTHS, _MIN_ROWS = 8, 30
_MAX_CODES, _USUAL_SPACINGS, _SPACINGS, _MIN_GAP = 6, 3, 8, 0.05


def limits(numbers: Array) -> tuple[float, float]:
    """The limits beyond which a value is an outlier among some sorted distinct numbers.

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


def find_odd(numbers: Array, sizes: Array) -> Array:
    """A mask of the outliers and of the codes: values that repeat beyond a gap at either end."""
    is_odd = find_outliers(numbers, sizes)
    for direction in (1, -1):
        left = np.flatnonzero(~is_odd)[::direction]
        for count in range(min(_MAX_CODES, len(left) - 2), 0, -1):
            outer, rest = left[:count], left[count:]
            if _are_codes(numbers, sizes, outer, rest):
                is_odd[outer] = True
                break
    return is_odd & (sizes.sum() >= _MIN_ROWS)


def _are_codes(numbers: Array, sizes: Array, outer: Array, rest: Array) -> bool:
    """Whether the `outer` values are codes. It and `rest` are positions, from one end inward.

    A clinic's rows all repeat its values, so any but a usual code must be round and more common.
    """
    own, gap = numbers[outer], abs(numbers[rest[0]] - numbers[outer[-1]])
    is_negative = own[-1] < 0 < numbers[rest[0]]
    if not is_negative and sizes[outer].min() < _rounding.MIN_ROWS:
        return False
    if gap < _MIN_GAP * abs(numbers[rest[len(rest) // 20]] - numbers[rest[-1 - len(rest) // 20]]):
        return False
    spacings = gap / np.abs(np.diff(numbers[rest[:4]])).mean()
    if np.isin(own, USUAL_CODES).all():
        return bool(
            spacings >= _USUAL_SPACINGS or (is_negative and len(rest) > 3 and spacings >= 2)
        )
    is_spike = sizes[outer] >= max(_rounding.MIN_ROWS, 2 * np.median(sizes[rest]))
    is_round = np.isclose(own, own.round(1), 0, 1e-4)
    return bool(len(rest) > 3 and spacings >= _SPACINGS and (is_spike & is_round).all())


def unlikely_codes(low: float, high: float, is_count: bool) -> Array:
    """The usual codes that no value of a column with this range is likely to be."""
    is_far = (low - (high - low) > USUAL_CODES) | (high + (high - low) < USUAL_CODES)
    is_long = np.abs(USUAL_CODES) > 9
    return USUAL_CODES[(is_long & is_far) | ((USUAL_CODES < 0) & (is_count and low > 0))]
