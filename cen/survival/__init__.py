"""Time grids, targets, curves and scores for censored times to an event.

A time grid lists increasing right edges. Its intervals are [0, t1], (t1, t2], and so on.
*Predictions* have one of two forms. `ContextualHazard` gives (rows, causes, intervals) log hazards,
each constant inside its interval. `ContextualSurvival` gives (rows, intervals + 1)
log-probabilities, the last for "beyond the grid", each spread evenly over its interval.
"""

from cen.survival._baselines import baseline_predictions
from cen.survival._causes import make_hazard_targets
from cen.survival._curves import (
    cumulative_incidence,
    median_time,
    predictions_from_curves,
    predictions_from_incidence,
    restricted_mean_time,
    survival_function,
)
from cen.survival._data import make_targets, make_time_grid
from cen.survival._scores import (
    accuracy,
    brier_score,
    calibration,
    concordance_index,
    cumulative_dynamic_auc,
    incidence_concordance,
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
    "cumulative_dynamic_auc",
    "cumulative_incidence",
    "incidence_concordance",
    "integrated_brier_score",
    "make_hazard_targets",
    "make_targets",
    "make_time_grid",
    "median_time",
    "predictions_from_curves",
    "predictions_from_incidence",
    "restricted_mean_time",
    "score_table",
    "survival_function",
    "time_dependent_concordance",
]
