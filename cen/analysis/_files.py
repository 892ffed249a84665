"""Writes a page without losing the file that it replaces."""

import os
import shutil
import tempfile
from pathlib import Path


def checked(given: str | os.PathLike[str]) -> Path:
    path = Path(given)
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"`path` must name a file in a folder that exists. Received: {path}")
    return path


def write(path: Path, text: str) -> None:
    """Keeps the old file, and its mode, until the new one is whole."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        partial = Path(scratch, path.name)
        partial.write_text(text, encoding="utf-8")
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
