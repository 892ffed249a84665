"""The style in which plots draw users' names."""

import functools
from typing import Any

import matplotlib
from matplotlib import font_manager

# Matplotlib takes each character from the first family that has it, and warns if none does.
_FALLBACKS = ("Noto Sans", "PingFang", "Hiragino Sans", "Microsoft YaHei", "Malgun", "Nirmala")


def style() -> dict[str, Any]:
    """The style that draws names as they are: no mathtext, and any script an installed font has."""
    return {"parse_math": False, "fontfamily": [*matplotlib.rcParams["font.family"], *_installed()]}


@functools.cache
def _installed() -> list[str]:
    names = font_manager.get_font_names()
    return sorted(name for name in names if name.startswith((*_FALLBACKS, "STIXGeneral")))
