"""Plots of explanations."""

from cen.analysis._dictionary_plots import plot_dictionary
from cen.analysis._row_plots import plot_contributions, plot_weight_image

__all__ = ["plot_contributions", "plot_dictionary", "plot_weight_image"]
