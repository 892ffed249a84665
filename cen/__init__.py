"""Contextual Explanation Networks for Keras 3.

A network reads the context and produces a simple model over interpretable attributes. That
model makes the prediction, so it is an exact explanation of it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from cen import (
    constraints,
    explanations,
    inputs,
    layers,
    losses,
    metrics,
    models,
    regularizers,
    survival,
)
from cen._explain.api import explain, explain_batches
from cen._explain.serving import serving_model
from cen.explanations._explanation import Explanation

if TYPE_CHECKING:
    from cen import analysis, datasets, estimators
    from cen.analysis._explorer.api import explore

__version__ = "0.1.0"

__all__ = [
    "Explanation",
    "analysis",
    "constraints",
    "datasets",
    "estimators",
    "explain",
    "explain_batches",
    "explanations",
    "explore",
    "inputs",
    "layers",
    "losses",
    "metrics",
    "models",
    "regularizers",
    "serving_model",
    "survival",
]

_LAZY = ("analysis", "datasets", "estimators")


def __getattr__(name: str) -> Any:
    if name == "explore":
        globals()[name] = importlib.import_module("cen.analysis._explorer.api").explore
        return globals()[name]
    if name in _LAZY:
        return importlib.import_module(f"cen.{name}")
    raise AttributeError(f"module 'cen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
