"""Runs a model, and returns what one of its contextual layers saw.

A trace freezes all but the variables: Normalization's statistics, a layer's options, a global that
a Lambda reads. So a trace of a user's own model lasts only for the call of `explain`, or the
analysis, that made it.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from cen import _backend, _checks
from cen._types import Array, LayerChoice, Tensor
from cen.layers._base import ContextualLayer
from cen.layers._forward import Explaining, Forward, recording

# What to return, from the layer's call and the whole model's outputs.
Selection = Callable[[Forward, list[Tensor]], dict[str, Tensor]]
FROM_MODEL = (
    "To explain a classifier as it is, use `cen.models.TextClassifier.from_model` or "
    "`ImageClassifier.from_model`."
)


def find_layers(model: keras.Model, kind: type) -> list[Any]:
    return [layer for layer in _backend.all_layers(model) if isinstance(layer, kind)]


def check_model(model: object, layer: object) -> None:
    if not isinstance(model, keras.Model):
        raise TypeError(
            "`model` must be the `keras.Model` that holds the contextual layer. "
            f"Received a {type(model).__name__}. {FROM_MODEL}"
        )
    if not (layer is None or isinstance(layer, str | ContextualLayer)):
        raise TypeError(
            f"`layer` must be a contextual layer or its name. Received: layer={layer!r}"
        )
    if not model.built:
        raise ValueError("The model has no weights yet. Fit it, load it or call it first.")
    if not find_layers(model, Explaining):
        raise _without_layer(model)


def _without_layer(model: keras.Model) -> ValueError:
    kinds = _checks.listing(dict.fromkeys(type(one).__name__ for one in model.layers))
    return ValueError(
        f"The model calls no contextual layer. Found: {kinds}. Replace its last Dense layer with "
        f"`cen.layers.ContextualDense`. {FROM_MODEL}"
    )


def is_wanted(layer: ContextualLayer, wanted: LayerChoice) -> bool:
    return wanted is None or wanted is layer or wanted == layer.name


class Readout:
    """A forward pass, compiled on first use unless `is_traced` is turned off."""

    layer: ContextualLayer  # known once a batch has run

    def __init__(self, model: keras.Model, wanted: LayerChoice, select: Selection) -> None:
        check_model(model, wanted)
        self.model, self._wanted, self._select = model, wanted, select
        self.is_traced = True
        self._called: list[ContextualLayer] = []
        # One for each set of ranks, or TensorFlow would settle on a trace that knows no rank.
        self._traces: dict[tuple[int, ...], Any] = {}

    def __call__(self, inputs: Any) -> dict[str, Array]:
        ranks = tuple(getattr(array, "ndim", 0) for array in keras.tree.flatten(inputs))
        if ranks not in self._traces:
            # TensorFlow warns of a function that is traced often, and a partial is a new one.
            forward = functools.partial(Readout.trace, self)
            self._traces[ranks] = _backend.compile_inference(
                forward, self.model, not self.is_traced
            )
        tensors = keras.tree.map_structure(_backend.from_host, inputs, none_is_leaf=False)
        with _backend.plain_errors():
            fields = self._traces[ranks](tensors)
        self.layer = self.chosen_layer()  # raises out here, where no tracer rewrites the message
        return {name: np.asarray(_backend.to_host(value)) for name, value in fields.items()}

    def trace(self, inputs: Any) -> dict[str, Tensor]:
        """The pass itself, from tensors to tensors."""
        with recording() as calls:
            outputs = keras.tree.flatten(self.model(inputs, training=False))
        self._called = [layer for layer, _ in calls]
        matches = [forward for layer, forward in calls if is_wanted(layer, self._wanted)]
        return self._select(matches[0], outputs) if matches else {}

    def chosen_layer(self) -> ContextualLayer:
        matches = [layer for layer in self._called if is_wanted(layer, self._wanted)]
        if len(matches) == 1:
            return matches[0]
        if not self._called:
            raise _without_layer(self.model)
        found = _checks.listing(sorted({layer.name for layer in self._called}))
        if not matches:
            name = getattr(self._wanted, "name", self._wanted)
            raise ValueError(
                f"The model does not call the contextual layer {name!r}. Found: {found}."
            )
        if len(set(matches)) == 1:
            raise ValueError(
                f"The model calls the layer {matches[0].name!r} {len(matches)} times, so a row has "
                "several explanations. Build a model that makes only the call you want, and "
                "explain that."
            )
        raise ValueError(
            f"The model has {len(set(matches))} contextual layers: {found}. Choose one with "
            "`layer=`, by its name or, if names repeat, by passing the layer itself."
        )
