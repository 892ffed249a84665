"""A series with each channel's evidence, window by window."""

import numpy as np
from matplotlib.axes import Axes

from cen._types import Array
from cen.analysis._plots import drawing
from cen.explanations._evidence_parts import EvidenceParts
from cen.explanations._view import RowView, show_value

_CHANNELS = 8


def draw_series(parts: EvidenceParts, view: RowView, cell: Array, ax: Axes | None) -> Axes:
    """Draws a band for each of the channels with most evidence. The others share the last."""
    evidence = view.contributions.reshape(parts.place_shape).T
    order = np.argsort(-np.abs(evidence).sum(axis=1), kind="stable")
    shown, others = np.split(order, [_CHANNELS + (len(order) == _CHANNELS + 1)])
    bands = np.vstack([evidence[shown], evidence[others].sum(axis=0)][: 1 + bool(len(others))])
    ax, names = drawing.axes(ax, 8, 1.6 + 0.5 * len(bands)), []
    legend = drawing.with_units(f"Evidence for {view.output}", view.units)
    windows = evidence.shape[1]
    extent = (0.5, windows + 0.5, len(bands) - 0.5, -0.5)
    drawing.heat_map(ax, bands, legend, extent=extent, aspect="auto", alpha=0.75)
    for band, channel in enumerate(shown):
        times, values = cell[~np.isnan(cell[:, 1 + channel])][:, [0, 1 + channel]].T
        span = "not measured"
        if len(values):
            heights = (values - (values.min() + values.max()) / 2) / (np.ptp(values) or 1)
            ax.plot(times + 0.5, band - 0.75 * heights, ".-", color="black", lw=0.8, markersize=3)
            span = " to ".join(dict.fromkeys(show_value(v, 3) for v in (min(values), max(values))))
        names.append(f"{parts.channels[channel]}\n{span}")
    ax.hlines(np.arange(1, len(bands)) - 0.5, *extent[:2], color="white", linewidth=2)
    ax.axis(extent)
    if len(others):
        names.append(f"{len(others)} other channels")
    drawing.name_ticks(ax.yaxis, names, fontsize="small")
    ax.locator_params("x", integer=True)
    return drawing.label(ax, view.headline, "Window of time", "Channel, and its values", parts)
