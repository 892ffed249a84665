"""Contextual layers, and the encoders that turn their context into codes."""

from cen.layers._crf import ContextualCRF
from cen.layers._crf_decoder import CRFDecoder
from cen.layers._dense import ContextualDense
from cen.layers._encoders import (
    DeterministicEncoder,
    DictionaryEncoder,
    MixtureEncoder,
    VariationalEncoder,
)
from cen.layers._survival import ContextualSurvival
from cen.layers._transitions import bio_transitions

__all__ = [
    "CRFDecoder",
    "ContextualCRF",
    "ContextualDense",
    "ContextualSurvival",
    "DeterministicEncoder",
    "DictionaryEncoder",
    "MixtureEncoder",
    "VariationalEncoder",
    "bio_transitions",
]
