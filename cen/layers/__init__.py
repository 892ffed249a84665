"""Contextual layers, and the encoders that turn their context into codes."""

from cen.layers import _additive_codes  # noqa: F401  (it registers itself)
from cen.layers._crf import ContextualCRF, CRFDecoder
from cen.layers._dense import ContextualDense
from cen.layers._encoders import (
    AdditiveEncoder,
    DeterministicEncoder,
    DictionaryEncoder,
    MixtureEncoder,
    VariationalEncoder,
)
from cen.layers._hazard import ContextualHazard
from cen.layers._pooling import ContextualPooling
from cen.layers._removal_training import RemovalConsistency
from cen.layers._survival import ContextualSurvival
from cen.layers._transitions import bio_transitions

__all__ = [
    "AdditiveEncoder",
    "CRFDecoder",
    "ContextualCRF",
    "ContextualDense",
    "ContextualHazard",
    "ContextualPooling",
    "ContextualSurvival",
    "DeterministicEncoder",
    "DictionaryEncoder",
    "MixtureEncoder",
    "RemovalConsistency",
    "VariationalEncoder",
    "bio_transitions",
]
