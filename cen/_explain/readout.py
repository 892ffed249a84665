"""Runs a model, and returns what one of its contextual layers saw."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._explain.frozen_state import FrozenState
from cen._types import Array, LayerChoice, Tensor
from cen.layers._base import ContextualLayer, copy_weights
from cen.layers._forward import Explaining, Forward, recording

# What to return, from the layer's call and the whole model's outputs.
Selection = Callable[[Forward, list[Tensor]], dict[str, Tensor]]
_WEIGHTS, _MAX_WEIGHTS = "all weights", 2**20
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


def check_weights(*arrays: Array) -> None:
    if not np.isfinite([[one.min(initial=0), one.max(initial=0)] for one in arrays]).all():
        raise ValueError(
            "The layer's weights hold NaN or infinity, so training went wrong. Check the training "
            "data for missing values, or lower the learning rate, and train a new model."
        )


def is_wanted(layer: ContextualLayer, wanted: LayerChoice) -> bool:
    return wanted is None or wanted is layer or wanted == layer.name


class _Copied(NamedTuple):
    """Copies of a layer's weights, and what shows whether they still hold."""

    values: list[tuple[Tensor, Array]]  # of the variables that a change would replace
    seen: Array  # all others in one array
    fields: dict[str, Any]

    def holds(self, values: list[Tensor], seen: Any) -> bool:
        pairs = zip(values, self.values, strict=True)
        return (seen is self.seen or np.array_equal(seen, self.seen)) and all(
            new is old or np.array_equal(new, copy) for new, (old, copy) in pairs
        )


class _Kept:
    """A model's passes, in an object that Keras neither tracks nor saves."""

    def __init__(self) -> None:
        self.readouts: dict[Any, Any] = {}


class Readout:
    """A forward pass, compiled on first use unless `is_traced` is turned off."""

    layer: ContextualLayer  # known once a batch has run
    state: FrozenState | None = None  # of the model, if the pass is kept with it
    uses = 1  # how many callers it has had

    def __init__(self, model: keras.Model, wanted: LayerChoice, select: Selection) -> None:
        check_model(model, wanted)
        self.model, self._wanted, self._select = model, wanted, select
        self.is_traced = True
        self._called: list[ContextualLayer] = []
        # One for each set of ranks, or TensorFlow would settle on a trace that knows no rank.
        self._traces: dict[tuple[int, ...], Any] = {}
        self._seen: Array | None = None  # the layer's weights in the last pass, if they are few
        self._copied: _Copied | None = None
        self._kinds: dict[type, list[Any]] = {}

    @classmethod
    def kept(cls, model: keras.Model, wanted: LayerChoice, select: Selection) -> "Readout":
        """The pass that an earlier call made, unless the model has changed under it."""
        if not isinstance(model, keras.Model) or not isinstance(wanted, Hashable):
            check_model(model, wanted)
        kept = vars(model).setdefault("_kept_readouts", _Kept()).readouts
        if (found := kept.get((wanted, select))) and found.state.holds():
            found.uses += 1
        else:
            found = kept[wanted, select] = cls(model, wanted, select)
            found.state = FrozenState(model)
        return found

    def layers(self, kind: type) -> list[Any]:
        """The model's layers of one kind."""
        if kind not in self._kinds:
            self._kinds[kind] = find_layers(self.model, kind)
        return self._kinds[kind]

    @functools.cached_property
    def needs_trace(self) -> bool:
        """Untraced, a recurrent layer's steps run in Python, and half precision rounds anew."""
        is_half = any("16" in str(one.compute_dtype) for one in self.layers(keras.Layer))
        return is_half or bool(self.layers(keras.layers.RNN))

    def __call__(self, inputs: Any) -> dict[str, Array]:
        ranks = tuple(getattr(array, "ndim", 0) for array in keras.tree.flatten(inputs))
        ranks += (self.is_traced,)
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
        fields = {name: np.asarray(_backend.to_host(value)) for name, value in fields.items()}
        self._seen = fields.pop(_WEIGHTS, None)
        return fields

    def weights(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Checked copies of the layer's weights, which explanations share until those change."""
        values = [one.value for one in self.layer.weights if _backend.is_replaced(one)]
        if self._copied and self._copied.holds(values, self._seen):
            self._seen = self._copied.seen
            return self._copied.fields
        check_weights(*map(_backend.view, self.layer.weights))
        found, self._copied = copy_weights(self.layer, fields), None
        if self._seen is not None and "known_ids" not in fields:
            self._copied = _Copied([(one, np.array(one)) for one in values], self._seen, found)
        return found

    def trace(self, inputs: Any) -> dict[str, Tensor]:
        """The pass itself, from tensors to tensors."""
        with recording() as calls:
            outputs = keras.tree.flatten(self.model(inputs, training=False))
        self._called = [layer for layer, _ in calls]
        matches = [forward for layer, forward in calls if is_wanted(layer, self._wanted)]
        if not matches:
            return {}
        fields = self._select(matches[0], outputs)
        layer = next(layer for layer, forward in calls if forward is matches[0])
        weights = [one for one in layer.weights if not _backend.is_replaced(one)]
        if self.state and sum(math.prod(one.shape) for one in weights) <= _MAX_WEIGHTS:
            # Reading each of them afterwards would take as long as a small model's whole pass.
            flat = [ops.cast(ops.reshape(one, (-1,)), layer.variable_dtype) for one in weights]
            fields = fields | {
                _WEIGHTS: ops.concatenate([*flat, ops.zeros(1, layer.variable_dtype)])
            }
        return fields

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
