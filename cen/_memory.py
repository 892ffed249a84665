"""Refuses arrays that cannot fit, before the system starts to swap or kills the process."""

import contextlib
from pathlib import Path

_ALWAYS_FITS = 2**27
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require(size: float, advice: str) -> None:
    if size > _ALWAYS_FITS and size > (free := available()):
        raise MemoryError(
            f"This needs about {size / 1e9:,.1f} GB of memory, and at most {free / 1e9:,.1f} GB is "
            f"free. {advice}"
        )


def available() -> float:
    """The lowest upper bound on free memory that the system gives, in bytes."""
    import psutil

    bounds = [psutil.virtual_memory().available]  # the host's: psutil knows no container limits
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            bounds.append(int(Path(path).read_text()))
    return float(min(bounds))
