"""What an encoder must say about itself."""

from typing import ClassVar, NamedTuple

import keras

from cen._config import OwnConfig
from cen._linear.traits import Traits
from cen._types import Array, Shape, Tensor


class Encoding(NamedTuple):
    codes: Tensor  # (..., atoms)
    log_codes: Tensor | None = None  # a mixture's log gate
    spread: Tensor | None = None  # the standard deviation of variational logits
    penalty: Tensor | None = None  # a scalar, in training only


class Encoder(OwnConfig, keras.layers.Layer):
    """What a contextual layer needs from an encoder."""

    _traits: ClassVar[Traits]
    _num_codes: int
    _is_owned = False

    def build(self, context_shape: Shape) -> None:
        self._context_width = int(context_shape[-1] or 0)
        self._create_weights(self._context_width)

    def _check_width(self, context_shape: Shape) -> None:
        if self.built and context_shape[-1] != self._context_width:
            raise ValueError(
                f"The encoder was built for a context of {self._context_width} features. "
                f"Received shape {context_shape}"
            )

    def _create_weights(self, width: int) -> None:
        raise NotImplementedError

    def _encode(self, context: Tensor, mask: Tensor | None, training: bool) -> Encoding:
        raise NotImplementedError

    def _gate(self) -> tuple[Array, Array] | None:
        return None

    def _sources(self) -> tuple[str, ...] | None:
        """The one part of the context that each code depends on; or None."""
        return None

    def _copy(self) -> "Encoder":
        """An untrained one with the same settings."""
        return self.from_config(self.get_config())

    def call(self, context: Tensor, training: bool = False) -> Tensor:
        """Returns the codes, (..., atoms)."""
        return self._encode(context, None, training).codes
