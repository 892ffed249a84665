"""A table's texts, photos and series, as the page shows them beside a row's columns."""

from typing import Any

import numpy as np

from cen._types import Array
from cen.analysis._explorer.evidence import thumbnail
from cen.analysis._explorer.outcome import Outcome
from cen.explanations._input_evidence import InputEvidence
from cen.inputs import _image_reader

_CHANNELS, _POINTS = 6, 100


def gather(outcome: Outcome) -> dict[str, Any]:
    """Each row's `evidence` is (places, 1 + changed, slots). A missing cell is None."""
    return {"inputs": [_input(name, one, outcome) for name, one in outcome.parts.inputs.items()]}


def _input(name: str, one: InputEvidence, outcome: Outcome) -> dict[str, Any]:
    each = [outcome.shares(own @ one.matrix, row) for row, own in enumerate(one.places)]
    return {
        "name": name,
        "noun": one.noun,
        "changed": one.changed,
        # What gets full colour, unless a row has more. Weak rows then stay pale.
        "scale": float(np.quantile([np.abs(own).max(initial=0) for own in each], 0.75)),
        "rows": [
            None if one.cells[row] is None else _row(one, row, own) for row, own in enumerate(each)
        ],
    }


def _row(one: InputEvidence, row: int, evidence: Array) -> dict[str, Any]:
    cell = one.cells[row]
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
