"""Plots of explanations."""

from cen.analysis._chain_plots import plot_tags
from cen.analysis._dictionary_plots import plot_dictionary
from cen.analysis._row_plots import plot_contributions, plot_weight_image
from cen.analysis._survival_plots import plot_calibration, plot_survival_curves, plot_time_heatmap

__all__ = [
    "plot_calibration",
    "plot_contributions",
    "plot_dictionary",
    "plot_survival_curves",
    "plot_tags",
    "plot_time_heatmap",
    "plot_weight_image",
]
