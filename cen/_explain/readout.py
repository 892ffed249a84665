"""Runs a model, and returns what one of its contextual layers saw."""

from typing import Any, NamedTuple

import keras
import numpy as np

from cen import _backend, _checks
from cen._explain.watch import Watch
from cen._types import Array, Tensor
from cen.layers._base import ContextualLayer
from cen.layers._forward import recording

_CACHE = "_cen_readouts"


class Wants(NamedTuple):
    explanation: bool  # otherwise only the scores, or a mixture's predictions
    context: bool = False  # and the whole model's output


EXPLANATION, EVERYTHING, SCORES = Wants(True), Wants(True, context=True), Wants(False)


def find_layers(layer: Any, kind: type) -> list[Any]:
    if isinstance(layer, kind):
        return [layer]
    held = layer.layers if isinstance(layer, keras.Model) else vars(layer).values()
    children = [one for one in held if isinstance(one, keras.layers.Layer)]
    return list({id(one): one for child in children for one in find_layers(child, kind)}.values())


class _Cache:
    """Lives on the model, and so dies with it. Keras would try to track and save a plain dict."""

    def __init__(self) -> None:
        self.readouts: dict[Any, Readout] = {}


class Readout:
    """A compiled forward pass, which is thrown away when the model changes."""

    def __init__(self, model: keras.Model, wanted: Any, wants: Wants) -> None:
        self.model, self._wanted, self.wants = model, wanted, wants
        self._called: list[ContextualLayer] = []
        self.column_sources: dict[Any, Any] = {}  # see `names.py`
        self._watch, self._has_run = Watch(model, _CACHE), False
        # One for each set of ranks, or TensorFlow would settle on a trace that knows no rank.
        self._runs: dict[tuple[int, ...], Any] = {}

    @classmethod
    def of(cls, model: Any, layer: Any, wants: Wants = EXPLANATION) -> "Readout":
        if not isinstance(model, keras.Model):
            raise TypeError(
                "`model` must be the `keras.Model` that holds the contextual layer. "
                f"Received a {type(model).__name__}. An estimator has its own `explain(X)`."
            )
        if not (layer is None or isinstance(layer, str | ContextualLayer)):
            raise TypeError(
                f"`layer` must be a contextual layer or its name. Received: layer={layer!r}"
            )
        if not model.built:
            raise ValueError("The model has no weights yet. Fit it, load it or call it first.")
        readouts = vars(model).setdefault(_CACHE, _Cache()).readouts
        key = (layer if isinstance(layer, str) else id(layer), wants)
        if key not in readouts or not readouts[key]._watch.is_unchanged():
            readouts[key] = cls(model, layer, wants)
        return readouts[key]

    @property
    def layer(self) -> ContextualLayer:
        """The chosen layer, known once a batch has run."""
        matches = self._matches()
        if len(matches) != 1:
            raise ValueError(self._problem())
        return self._called[matches[0]]

    def __call__(self, inputs: Any) -> dict[str, Array]:
        tensors = keras.tree.map_structure(
            lambda array: None if array is None else _backend.from_host(array), inputs
        )
        ranks = tuple(getattr(array, "ndim", 0) for array in keras.tree.flatten(inputs))
        if ranks not in self._runs:
            self._runs[ranks] = _backend.compile_inference(
                self._forward,
                self._watch.variables,
                jit_compile=bool(self.model.jit_compile),
                eagerly=self.model.run_eagerly or not self._watch.is_complete,
            )
        with _backend.plain_errors():
            fields = self._runs[ranks](tensors)
        if not self._has_run:  # a first call may build layers, or set their attributes
            self._watch, self._has_run = Watch(self.model, _CACHE), True
        if not fields:
            raise ValueError(self._problem())
        return {name: np.asarray(_backend.to_host(value)) for name, value in fields.items()}

    def _forward(self, inputs: Any) -> dict[str, Tensor]:
        with recording() as calls:
            outputs = keras.tree.flatten(self.model(inputs, training=False))
        self._called = [layer for layer, _ in calls]
        matches = self._matches()
        if len(matches) != 1:
            return {}  # raised outside, where no tracer rewrites the message
        forward = calls[matches[0]][1]
        if not self.wants.explanation:
            if forward.traits.mixes_predictions:
                return {"predicted": forward.predict(forward.scores)}
            return {"scores": forward.scores}
        fields: dict[str, Tensor] = forward.row_fields()
        if self.wants.context:
            fields["context"] = forward.context
            if len(outputs) == 1 and len(outputs[0].shape) in (2, len(forward.scores.shape)):
                fields["output"] = outputs[0]
        return fields

    def _matches(self) -> list[int]:
        wanted = self._wanted
        return [
            position
            for position, layer in enumerate(self._called)
            if wanted is None or wanted is layer or wanted == layer.name
        ]

    def _problem(self) -> str:
        called = self._called
        matched = {id(called[position]): called[position] for position in self._matches()}
        found = _checks.listing(sorted({layer.name for layer in called}))
        if not called:
            kinds = _checks.listing(dict.fromkeys(type(one).__name__ for one in self.model.layers))
            return (
                f"The model calls no contextual layer. Found: {kinds}. "
                "Replace its last Dense layer with `cen.layers.ContextualDense`."
            )
        if not matched:
            name = self._wanted if isinstance(self._wanted, str) else self._wanted.name
            return f"The model does not call the contextual layer {name!r}. Found: {found}."
        if len(matched) == 1:
            return (
                f"The model calls the layer {next(iter(matched.values())).name!r} "
                f"{len(self._matches())} times, so a row has several explanations. Build a model "
                "that makes only the call you want, and explain that."
            )
        return (
            f"The model has {len(matched)} contextual layers: {found}. Choose one with `layer=`, "
            "by its name or, if names repeat, by passing the layer itself."
        )
