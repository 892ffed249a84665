"""Finds a data set's file, in `CEN_DATA` or in a download cache."""

import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pooch

Content = TypeVar("Content")

_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error)
_READ_ERRORS = (OSError, EOFError, ValueError, KeyError, *_ARCHIVE_ERRORS)


def folder(dataset: str) -> Path:
    if os.environ.get("CEN_DATA"):
        return Path(os.environ["CEN_DATA"]).expanduser() / dataset
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache) / "keras-cen" / dataset


def load(
    dataset: str, url: str, read: Callable[[Path], Content], *, also: tuple[str, ...] = ()
) -> Content:
    """Reads the file that `url` serves, or a file with one of the names in `also`.

    `read` must check the content and raise ValueError if it is wrong: publishers repack files, so
    a checksum would not last. With `CEN_DATA` set, nothing is downloaded.
    """
    target = folder(dataset) / url.rpartition("/")[2]
    advice = f"Download {url} and save it as {target}"
    for path in (target, *(target.with_name(name) for name in also)):
        if path.exists():
            try:
                return read(path)
            except _READ_ERRORS as error:
                raise ValueError(
                    f"{path} is damaged or is not the expected file: {error}. {advice}"
                ) from error
    if os.environ.get("CEN_DATA"):
        raise FileNotFoundError(
            f"CEN_DATA is set, but holds no {dataset} data. {advice}, or unset CEN_DATA to have it "
            "downloaded."
        )
    try:
        return _download(url, target, read)
    except _READ_ERRORS as error:
        raise OSError(f"Could not fetch the {dataset} data: {error}. {advice}") from error


def _download(url: str, target: Path, read: Callable[[Path], Content]) -> Content:
    """Downloads and reads a file, which gets its real name only once it has been read whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        partial = Path(scratch) / target.name
        # Compression in transit would be undone, and a .tar.gz would arrive as a plain tar.
        headers = {"Accept-Encoding": "identity"}
        fetch = pooch.HTTPDownloader(True, 2**20, timeout=60, headers=headers)
        fetch(url, str(partial), None)
        content = read(partial)
        partial.replace(target)
    return content
