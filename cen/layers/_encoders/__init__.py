"""Encoders turn a context into codes. They never see the atoms that the codes combine."""

from typing import Any, cast

import keras
import numpy as np

from cen import _backend
from cen._linear.traits import Traits
from cen.layers._encoders.additive import AdditiveEncoder
from cen.layers._encoders.base import Encoder, Exported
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


def get_encoder(identifier: Any) -> Encoder:
    """Resolves a name, a saved config or an encoder, to an encoder that no layer owns yet.

    A second layer gets a fresh copy. Sharing would carry trained weights from one fold's model
    into the next, and Keras could not load the saved file.
    """
    if isinstance(identifier, dict):
        identifier = keras.saving.deserialize_keras_object(identifier)
    if isinstance(identifier, Encoder):
        encoder = identifier._copy() if identifier._is_owned else identifier
    elif isinstance(identifier, str) and identifier in _BY_NAME:
        encoder = _BY_NAME[identifier]()
    else:
        raise ValueError(
            f"`encoder` must be one of {list(_BY_NAME)}, or an encoder such as "
            "`cen.layers.DictionaryEncoder(16)`. Your own network goes before the layer: "
            f"`layer(attributes, context=network(inputs))`. Received: encoder={identifier!r}"
        )
    encoder._is_owned = True
    return encoder


def is_additive(given: Any) -> bool:
    """Whether a name or an object asks for the additive encoder."""
    return isinstance(given, AdditiveEncoder) or (isinstance(given, str) and given == "additive")


def traits_of(encoder: Encoder) -> Traits:
    return encoder._traits


def gate_of(encoder: Encoder) -> Any:
    """The softmax layer's arrays, if any, of a built encoder for which `can_export` holds."""
    return cast(Exported, encoder._export()).gate


def can_export(encoder: Encoder) -> bool:
    """Tries a copy with random weights, since a subclass may inherit an export that is not its."""
    copy = encoder.from_config(encoder.get_config() | {"name": "trial"})
    rng = np.random.default_rng(0)
    copy.dtype_policy = "float32"
    copy.build((None, 20))
    for weight in copy.trainable_weights:
        weight.assign(rng.normal(size=weight.shape))
    context, exported = rng.standard_normal((16, 20), "float32"), copy._export()
    codes = _backend.to_host(copy(context))
    expected = np.zeros(0) if exported is None else exported.codes(context)
    return expected.shape == codes.shape and np.allclose(codes, expected, atol=1e-2)
