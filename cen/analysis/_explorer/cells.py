"""A table's texts, photos and series, as the page shows them beside a row's columns."""

from typing import Any

import numpy as np

from cen._families.base import Views
from cen._types import Array
from cen.analysis._explorer.evidence import thumbnail
from cen.explanations._input_evidence import InputEvidence
from cen.explanations._parts import Parts
from cen.inputs import _image_reader

_CHANNELS, _POINTS = 6, 100


def gather(parts: Parts, views: Views) -> dict[str, Any]:
    """Each row's `evidence` is (places, 1 + changed, views). A missing cell is None."""
    inputs = [
        {
            "name": name,
            "noun": one.noun,
            "changed": one.changed,
            "scale": _usual_strongest(one, views),
            "rows": [
                None if cell is None else _row(one, row, views)
                for row, cell in enumerate(one.cells)
            ],
        }
        for name, one in parts.inputs.items()
    ]
    return {"inputs": inputs}


def _usual_strongest(one: InputEvidence, views: Views) -> float:
    """The evidence that gets full colour, unless a row has more. Weak rows then stay pale."""
    sizes = [np.abs(own @ one.matrix @ views.matrix).max(initial=0) for own in one.places]
    return float(np.quantile(sizes, 0.75))


def _row(one: InputEvidence, row: int, views: Views) -> dict[str, Any]:
    evidence, cell = (one.places[row] @ one.matrix @ views.matrix).astype("float32"), one.cells[row]
    if one.texts is not None:
        cuts = [0, *(end for word in one.texts.words[row] for end in word[1:]), len(cell)]
        runs = list(map(cell.__getitem__, map(slice, cuts, cuts[1:])))
        return {"evidence": evidence, "words": runs[1::2], "gaps": runs[::2]}
    if one.channels:
        return _series(cell, evidence.swapaxes(0, 1), one.channels)
    photo = thumbnail(_image_reader.upright(cell))
    return {"evidence": evidence, "photo": photo, "patches": evidence.shape[:2]}


def _series(cell: Array, evidence: Array, channels: tuple[str, ...]) -> dict[str, Any]:
    """The channels with most evidence, and the sum of the others. Places go channel by channel."""
    order = np.argsort(-np.abs(evidence).sum(axis=(1, 2, 3)), kind="stable")
    shown, others = np.split(order, [_CHANNELS])
    bands = []
    for channel in shown:
        points = cell[~np.isnan(cell[:, 1 + channel])][:, [0, 1 + channel]]
        points = points[:: max(1, -(-len(points) // _POINTS))].astype("float32")
        bands.append({"name": channels[channel], "times": points[:, 0], "values": points[:, 1]})
    found = evidence[shown]
    if len(others):
        bands.append({"name": "All other channels", "times": [], "values": []})
        found = np.concatenate([found, evidence[others].sum(axis=0, keepdims=True)])
    return {"evidence": found, "bands": bands, "windows": evidence.shape[1]}
