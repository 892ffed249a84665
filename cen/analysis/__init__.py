"""Diagnostics, the comparison with LIME, plots and the report."""

from cen.analysis._chain_plots import plot_tags
from cen.analysis._consistency import consistency
from cen.analysis._diagnose import diagnose
from cen.analysis._diagnosis import Diagnosis
from cen.analysis._dictionary_plots import plot_atom_use, plot_attention_entropy, plot_dictionary
from cen.analysis._lime import compare_with_lime
from cen.analysis._lime_comparison import LimeComparison
from cen.analysis._lime_plots import plot_consistency, plot_lime_comparison
from cen.analysis._population_plots import (
    plot_importance,
    plot_weight_against,
    plot_weight_distribution,
)
from cen.analysis._report import write_report
from cen.analysis._row_plots import plot_contributions, plot_weight_image
from cen.analysis._stability import Stability, stability
from cen.analysis._survival_plots import plot_calibration, plot_survival_curves, plot_time_heatmap

__all__ = [
    "Diagnosis",
    "LimeComparison",
    "Stability",
    "compare_with_lime",
    "consistency",
    "diagnose",
    "plot_atom_use",
    "plot_attention_entropy",
    "plot_calibration",
    "plot_consistency",
    "plot_contributions",
    "plot_dictionary",
    "plot_importance",
    "plot_lime_comparison",
    "plot_survival_curves",
    "plot_tags",
    "plot_time_heatmap",
    "plot_weight_against",
    "plot_weight_distribution",
    "plot_weight_image",
    "stability",
    "write_report",
]
