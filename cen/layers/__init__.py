"""Contextual layers, and the encoders that turn their context into codes."""

from cen.layers._dense import ContextualDense
from cen.layers._encoders import (
    DeterministicEncoder,
    DictionaryEncoder,
    MixtureEncoder,
    VariationalEncoder,
)
from cen.layers._survival import ContextualSurvival

__all__ = [
    "ContextualDense",
    "ContextualSurvival",
    "DeterministicEncoder",
    "DictionaryEncoder",
    "MixtureEncoder",
    "VariationalEncoder",
]
