"""Encoders turn a context into codes. They never see the atoms that the codes combine."""

from typing import Any

import keras

from cen._linear.traits import Traits
from cen._types import Array
from cen.layers._encoders.additive import AdditiveEncoder
from cen.layers._encoders.base import Encoder
from cen.layers._encoders.deterministic import DeterministicEncoder
from cen.layers._encoders.dictionary import DictionaryEncoder
from cen.layers._encoders.mixture import MixtureEncoder
from cen.layers._encoders.variational import VariationalEncoder

_BY_NAME = {
    "additive": AdditiveEncoder,
    "deterministic": DeterministicEncoder,
    "dictionary": DictionaryEncoder,
    "mixture": MixtureEncoder,
    "variational": VariationalEncoder,
}


def get_encoder(identifier: Encoder | str | dict, **options: Any) -> Encoder:
    """Resolves a name, a saved config or an encoder, to an encoder that no layer owns yet.

    A second layer gets a fresh copy. Sharing would carry trained weights from one fold's model
    into the next, and Keras could not load the saved file.
    """
    if isinstance(identifier, dict):
        identifier = keras.saving.deserialize_keras_object(identifier)
    if isinstance(identifier, Encoder):
        encoder = identifier._copy() if identifier._is_owned else identifier
    elif isinstance(identifier, str) and identifier in _BY_NAME:
        encoder = _BY_NAME[identifier](**options)
    else:
        raise ValueError(
            f"`encoder` must be one of {list(_BY_NAME)}, or an encoder such as "
            "`cen.layers.DictionaryEncoder(16)`. Your own network goes before the layer: "
            f"`layer(attributes, context=network(inputs))`. Received: encoder={identifier!r}"
        )
    encoder._is_owned = True
    return encoder


def traits_of(encoder: Encoder) -> Traits:
    return encoder._traits


def gate_of(encoder: Encoder) -> tuple[Array, Array] | None:
    """The kernel and the bias of a built encoder's softmax layer, if it has one."""
    return encoder._gate()
