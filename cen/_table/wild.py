"""One rule for values so far from a column's others that they would dominate a linear model.

A value is wild if it lies more than eight times the width of the usual range outside that range.
"""

import numpy as np

from cen import _checks
from cen._types import Array

_WIDTHS, _MIN_ROWS = 8, 30


def usual_range(values: Array) -> tuple[float, float]:
    """Starts from the densest three quarters of the distinct values, and grows.

    A long tail is taken in step by step, so only a real gap sets values apart. Counting distinct
    values lets a code such as -9999 stand out in any share of the rows.
    """
    distinct = np.unique(values)
    if len(values) < _MIN_ROWS:
        return float(distinct[0]), float(distinct[-1])
    span = max(len(distinct) // 2, 3 * (len(distinct) - 1) // 4)
    start = int(np.argmin(distinct[span:] - distinct[: len(distinct) - span]))
    usual = float(distinct[start]), float(distinct[start + span])
    while True:
        near = distinct[~is_wild(distinct, usual)]
        if (near[0], near[-1]) == usual:
            return usual
        usual = float(near[0]), float(near[-1])


def is_wild(values: Array, usual: tuple[float, float]) -> Array:
    low, high = usual
    reach = _WIDTHS * (high - low) or np.inf  # a constant column has no weight to distort
    return (values < low - reach) | (values > high + reach)


def describe(subject: str, values: Array, usual: tuple[float, float]) -> str | None:
    found = values[is_wild(values, usual)]
    if not len(found):
        return None
    distinct = np.unique(found)
    shown = ", ".join(f"{value:g}" for value in distinct[:3]) + (
        " and more" if distinct[3:].size else ""
    )
    return (
        f"{subject} has the value{'s' if len(distinct) > 1 else ''} {shown} in {len(found):,} of "
        f"its rows, far outside the usual {usual[0]:.4g} to {usual[1]:.4g}."
    )


def warn(descriptions: list[str | None]) -> None:
    if any(descriptions):
        _checks.warn(
            f"{' '.join(filter(None, descriptions))} Such values distort the weights in training, "
            "and give absurd predictions later. If they are errors or codes, make them NaN; "
            "otherwise clip them or take logarithms."
        )
