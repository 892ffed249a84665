"""Time grids, targets, curves and scores for right-censored survival data.

A time grid lists increasing right edges. Its intervals are [0, t1], (t1, t2], ..., and one more
outcome stands for "beyond the grid". *Predictions* are (rows, intervals + 1) log-probabilities of
these outcomes, as `ContextualSurvival` returns them. Probability is uniform inside an interval.
"""

from cen.survival._baselines import baseline_predictions
from cen.survival._curves import (
    median_time,
    predictions_from_curves,
    restricted_mean_time,
    survival_function,
)
from cen.survival._data import make_targets, make_time_grid
from cen.survival._scores import (
    accuracy,
    brier_score,
    calibration,
    concordance_index,
    integrated_brier_score,
    score_table,
    time_dependent_concordance,
)

__all__ = [
    "accuracy",
    "baseline_predictions",
    "brier_score",
    "calibration",
    "concordance_index",
    "integrated_brier_score",
    "make_targets",
    "make_time_grid",
    "median_time",
    "predictions_from_curves",
    "restricted_mean_time",
    "score_table",
    "survival_function",
    "time_dependent_concordance",
]
