"""Contextual layers, and the encoders that turn their context into codes."""

from cen.layers._dense import ContextualDense
from cen.layers._encoders import (
    DeterministicEncoder,
    DictionaryEncoder,
    MixtureEncoder,
    VariationalEncoder,
)

__all__ = [
    "ContextualDense",
    "DeterministicEncoder",
    "DictionaryEncoder",
    "MixtureEncoder",
    "VariationalEncoder",
]
