"""Diagnostics, the comparison with LIME, plots and the report."""

from cen.analysis._confirm.api import confirm_weights
from cen.analysis._counterfactuals.api import counterfactuals
from cen.analysis._diagnosis import Diagnosis
from cen.analysis._diagnosis.api import diagnose
from cen.analysis._explorer.report import write_report
from cen.analysis._faithfulness import Faithfulness
from cen.analysis._lime_comparison import LimeComparison
from cen.analysis._plots.chain import plot_tags
from cen.analysis._plots.dictionary import plot_atom_use, plot_attention_entropy, plot_dictionary
from cen.analysis._plots.effects import plot_effect, plot_forest
from cen.analysis._plots.mixed import plot_row
from cen.analysis._plots.overlay import plot_overlay
from cen.analysis._plots.peers import plot_consistency, plot_faithfulness, plot_lime_comparison
from cen.analysis._plots.population import (
    plot_importance,
    plot_weight_against,
    plot_weight_distribution,
)
from cen.analysis._plots.rows import plot_contributions, plot_weight_image
from cen.analysis._plots.survival import (
    plot_calibration,
    plot_cumulative_incidence,
    plot_survival_curves,
    plot_time_heatmap,
)
from cen.analysis._plots.terms import plot_terms
from cen.analysis._plots.text import highlight, plot_neighbourhoods
from cen.analysis._posthoc.consistency import consistency
from cen.analysis._posthoc.faithfulness import faithfulness
from cen.analysis._posthoc.lime_api import compare_with_lime
from cen.analysis._stability import Stability, stability

__all__ = [
    "Diagnosis",
    "Faithfulness",
    "LimeComparison",
    "Stability",
    "compare_with_lime",
    "confirm_weights",
    "consistency",
    "counterfactuals",
    "diagnose",
    "faithfulness",
    "highlight",
    "plot_atom_use",
    "plot_attention_entropy",
    "plot_calibration",
    "plot_consistency",
    "plot_contributions",
    "plot_cumulative_incidence",
    "plot_dictionary",
    "plot_effect",
    "plot_faithfulness",
    "plot_forest",
    "plot_importance",
    "plot_lime_comparison",
    "plot_neighbourhoods",
    "plot_overlay",
    "plot_row",
    "plot_survival_curves",
    "plot_tags",
    "plot_terms",
    "plot_time_heatmap",
    "plot_weight_against",
    "plot_weight_distribution",
    "plot_weight_image",
    "stability",
    "write_report",
]
