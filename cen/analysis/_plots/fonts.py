"""Finds installed fonts for the characters that Matplotlib's own font lacks."""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import matplotlib
from matplotlib import font_manager, ft2font
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cen import _checks

_WARNED: "weakref.WeakSet[Any]" = weakref.WeakSet()
_PAGE: ContextVar[Any] = ContextVar("cen_page", default=None)


@contextlib.contextmanager
def one_warning() -> Iterator[None]:
    """Within this, all plots together warn once, and not once each."""
    token = _PAGE.set(Figure())
    try:
        yield
    finally:
        _PAGE.reset(token)


def readable(ax: Axes, texts: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Returns the texts to draw, and the style that draws them as they are, without mathtext."""
    default = font_manager.findfont(font_manager.FontProperties())
    lacking = {
        c for text in texts for c in text if c != "\n" and ord(c) not in _characters(default)
    }
    families = {character: _family_with(character) for character in sorted(lacking)}
    missing = {ord(c): f"[U+{ord(c):04X}]" for c, family in families.items() if family is None}
    page = _PAGE.get() or ax.figure
    if missing and page not in _WARNED:
        _WARNED.add(page)
        _checks.warn(
            "No installed font has some of the names' characters, so plots show their Unicode "
            "numbers. Install a font that has them, such as Noto (on Debian or Colab, `apt install "
            "fonts-noto-core fonts-noto-cjk`), and restart Python."
        )
    style: dict[str, Any] = {"parse_math": False}
    if found := list(dict.fromkeys(filter(None, families.values()))):
        style["fontfamily"] = [*matplotlib.rcParams["font.family"], *found]
    return [text.translate(missing) for text in texts], style


@functools.cache
def _characters(path: str) -> frozenset[int]:
    with contextlib.suppress(OSError, RuntimeError):
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()


@functools.cache
def _family_with(character: str) -> str | None:
    # The system is asked, because Matplotlib's own list misses fonts installed after its first run.
    for path in _system_fonts():
        with contextlib.suppress(OSError, RuntimeError):
            font = ft2font.FT2Font(path)
            if font.scalable and font.get_char_index(ord(character)):
                font_manager.fontManager.addfont(path)
                return str(font.family_name)
    return None


@functools.cache
def _system_fonts() -> list[str]:
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path))
