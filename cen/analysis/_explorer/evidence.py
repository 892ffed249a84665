"""The rows as a page holds them: their values, words or pixels, and what each part adds."""

import base64
import contextlib
import io
import string
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from cen._explain.subject import Subject
from cen._families.base import Views
from cen._types import Array
from cen.analysis._explorer.outcome import Outcome
from cen.analysis._plots import panels, text
from cen.explanations._evidence_parts import FactoredParts
from cen.explanations._linear_parts import LinearParts
from cen.inputs._partitions import patch_grid

_MAX_COLUMNS, _MAX_PANELS, _THUMBNAIL = 300, 60, 160


def gather(subject: Subject, outcome: Outcome, rows: Array, whole: LinearParts) -> dict[str, Any]:
    """The evidence of some of the rows that `whole` explains, in parts.

    Line i's parts are those from `starts[i]` on. Each has a name among the `sources`.
    Without `which`, every line has all sources, in order.
    """
    parts: Any = outcome.parts
    photos = None if parts.has_steps else _photos(subject, rows)
    grid = None if photos is None else patch_grid(parts.place_shape, *photos.shape[1:3])
    if grid is None and len(parts.place_shape) == 2:
        photos, grid = np.zeros((len(rows), *parts.place_shape, 1)), parts.place_shape
    if grid is not None:
        found = _of_patches(parts, outcome, grid)
    elif parts.place_shape or (parts.texts is not None and not parts.has_steps):
        found = _of_words(parts, outcome)
    else:
        found = _of_columns(subject, outcome, rows, whole)
    return found | {"photos": None if photos is None else _thumbnails(photos)}


def _photos(subject: Subject, rows: Array) -> Array | None:
    """The rows' photos, if they give their explanations: a stream may come in another order."""
    with contextlib.suppress(ValueError):
        if (photos := subject.input.photos()) is not None:
            again = subject.explain(subject.input.take(rows[:3])).scores()
            expected = subject.parts.take(rows[:3]).scores()
            return photos[rows] if np.allclose(again, expected, 0.05, 0.05) else None
    return None


def _of_columns(
    subject: Subject, outcome: Outcome, rows: Array, whole: LinearParts
) -> dict[str, Any]:
    """The columns' evidence; of a very wide table, the largest. The page shows the others' sum."""
    parts = outcome.parts
    names, sizes = parts.importance()
    kept = np.sort(np.argsort(-sizes.sum(axis=1), kind="stable")[:_MAX_COLUMNS])
    left_out = set(names) - {names[i] for i in kept} if not subject.input.coders else ()
    calendar = {
        one.name: {"isDate": one.is_date, "season": one.season_of and one.season_of[1]}
        for one in subject.input.coders
    }
    columns = {name: one[rows] for name, one in (subject.input.columns() or {}).items()}
    columns = columns or dict(zip(names, parts.flat(parts.shown_values()).T, strict=True))
    pieces, start = [], 0
    for summands in (one.summands()[:, kept] for one in parts.chunks()):
        pieces.append(outcome.shares(summands, slice(start, start := start + len(summands))))
    return {
        "kind": "table",
        "sources": [names[i] for i in kept],
        "evidence": np.concatenate(pieces),
        "origin": parts.describe_origin(),
        "means": None if outcome.times else _means(whole.unconstrained(), kept, outcome.views),
        "columns": [
            column(name, values) | calendar.get(name, {})
            for name, values in columns.items()
            if name not in left_out
        ],
    }


def _means(parts: LinearParts, kept: Array, views: Views) -> dict[str, Array]:
    """Over all rows: what each source adds, the bias without any offset, and their total."""
    count, offset = parts.observed.sum(), parts.full_offset
    each = sum(one.summands().sum(axis=0, dtype=float) for one in parts.chunks()) / count
    if parts.inputs:  # their lines stay the sums of their words, regions or windows
        each[np.isin(parts.names.attributes, list(parts.inputs))] = 0
    bias = parts.flat(parts.bias() - (0 if offset is None else offset)).mean(axis=0, dtype=float)
    found = {"evidence": each[kept], "bias": bias, "total": bias + each.sum(axis=0)}
    return {name: one @ views.matrix for name, one in found.items()}


def column(name: str, values: Array) -> dict[str, Any]:
    if values.dtype.kind != "O":
        return {"name": name, "values": values}
    codes, levels = pd.factorize(values, sort=True)
    return {"name": name, "values": codes, "levels": list(levels)}


def _of_words(parts: LinearParts, outcome: Outcome) -> dict[str, Any]:
    words, gaps, values = [], [], []
    for line in range(len(parts)):
        row = parts.take(slice(line, line + 1))
        if row.texts is not None:
            own, between, sizes = text.as_typed(row, row.texts)
        else:
            own, sizes = text.by_step(row, None)
            between = ["", *[" "] * len(own)]
        words.append(list(map(str, own)))
        gaps.append(between)
        values.append(outcome.shares(sizes, line))
    plain = [one.lower().strip(string.punctuation) or one for own in words for one in own]
    which, sources = pd.factorize(np.array(plain, object))
    return {
        "kind": "text",
        "noun": getattr(parts, "noun", "word"),
        "sources": list(sources),
        "which": which,
        "starts": np.cumsum([0, *map(len, words)]),
        "words": words,
        "gaps": gaps,
        "evidence": np.concatenate(values),
    }


def _of_patches(parts: LinearParts, outcome: Outcome, grid: tuple[int, ...]) -> dict[str, Any]:
    views = outcome.views
    if isinstance(parts, FactoredParts) and len(parts.basis) < parts.num_outputs:
        codes = parts.place_evidence.reshape(len(parts), grid[0] * grid[1], -1)
        factors = {"basis": parts.basis @ views.matrix, "rowGaps": parts.gap @ views.matrix}
        found = {k: one.astype("float32") for k, one in (factors | {"evidence": codes}).items()}
    else:
        found = {"evidence": outcome.shares(parts.summands()[:, -grid[0] * grid[1] :])}
    return found | {
        "kind": "photo",
        "sources": [f"patch ({y}, {x})" for y, x in np.ndindex(grid)],
        "patches": grid,
        "frame": list(map(float, parts.extras()["frame"]())),
    }


def _thumbnails(photos: Array) -> list[str]:
    """The photos, stretched together to the full range of a screen."""
    low, high = float(photos[..., :3].min()), float(photos[..., :3].max())
    return [
        thumbnail((one[..., :3].astype("float32") - low) * 255 / (high - low or 1))
        for one in photos
    ]


def thumbnail(pixels: Array) -> str:
    """A photo as a data URL. A tiny one stays exact, as JPEG would smear its pixels."""
    kind = "jpeg" if max(pixels.shape[:2]) > 32 else "png"
    colours = np.broadcast_to(pixels.clip(0, 255), (*pixels.shape[:2], 3))
    image = Image.fromarray(colours.astype("uint8"))
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(file := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def of_glass_box(subject: Subject, views: Views) -> dict[str, Any]:
    """What the page needs to compute it, and for each view the terms to draw."""
    if (box := subject.fit.glass_box()) is None:
        return {"model": None, "panels": []}
    known = panels.outputs(box.terms)
    drawn = [
        [_panel(one) for one in panels.panels(box.terms, name)[:_MAX_PANELS]]
        if name in known
        else None
        for name in views.names
    ]
    return {"model": {"components": box.components, "exposure": box.exposure}, "panels": drawn}


def _panel(panel: panels.Panel) -> dict[str, Any]:
    sides = [
        {
            "name": s.name,
            "labels": s.labels,
            "positions": s.positions,
            "joined": s.joined,
            "isDate": s.is_date,
        }
        for s in panel.sides
    ]
    grid = dict(
        zip(("weight", "lower", "upper", "rows"), panel.grid.astype("float32"), strict=True)
    )
    return {
        "title": panel.title,
        "columns": panel.columns,
        "sides": sides,
        "isMap": panel.is_map,
    } | grid
