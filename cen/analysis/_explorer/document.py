"""Puts the page's source files and its data into one HTML document."""

import base64
import json
import re
from html import escape
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from cen._types import Array

SAMPLE = 100  # rows, from which a page's size is foreseen
_MAX_BYTES = 60 * 10**6
_SCRIPTS = (  # each may use, as it loads, only those before it
    *("data", "dates", "model", "state", "dom", "charts", "marks", "inputs", "fields", "filters"),
    *("rows", "reasons", "whatif", "row", "overview", "terms", "verdict", "peers", "main"),
)


def _packed(value: Array | np.generic) -> Any:
    """An array as its bytes, which are far shorter and quicker to read than its digits."""
    if isinstance(value, np.generic):
        return value.item()
    kind = {"f4": "<f4", "f8": "<f8"}.get(value.dtype.str[1:], "<i4")
    return {"array": kind, "bytes": base64.b64encode(value.astype(kind).tobytes()).decode()}


def _as_json(content: object) -> str:
    return json.dumps(content, default=_packed, allow_nan=False, separators=(",", ":"))


def require_room(content: object, factor: float, rows: int) -> None:
    """Refuses a page that is too large: the whole is `factor` times this sample's `content`."""
    if (size := len(_as_json(content)) * factor) > _MAX_BYTES:
        raise ValueError(
            f"These {rows:,} rows make a page of about {size / 1e6:,.0f} MB, and the limit is "
            f"{_MAX_BYTES // 10**6} MB. Set `rows={max(1, int(0.8 * rows * _MAX_BYTES / size))}`."
        )


def build(content: dict[str, Any]) -> str:
    def source(name: str) -> str:
        return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")

    # The modules become one script, in which each sees the names of those before it.
    script = "\n".join(source(f"{name}.js") for name in _SCRIPTS)
    script = re.sub(r"^import [^;]*;$|^export ", "", script, flags=re.MULTILINE)
    return Template(source("page.html")).substitute(
        title=escape(content["title"].encode(errors="replace").decode()),
        verdict=escape(content.get("verdict", {}).get("text", "")),
        style=source("page.css"),
        data=_as_json(content).replace("<", "\\u003c"),
        script=script,
    )
