"""Lets `cen.explain` see what contextual layers receive during a forward pass.

Recording works on any kind of model, because it needs no graph.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

_CALLS: ContextVar[list[tuple[Any, Any]] | None] = ContextVar("cen_calls", default=None)


@contextlib.contextmanager
def recording() -> Iterator[list[tuple[Any, Any]]]:
    """Yields a list that gains a (layer, `Pass`) pair for each contextual call."""
    calls: list[tuple[Any, Any]] = []
    token = _CALLS.set(calls)
    try:
        yield calls
    finally:
        _CALLS.reset(token)


def record(layer: Any, state: Any) -> None:
    calls = _CALLS.get()
    if calls is not None:
        calls.append((layer, state))
