"""Runs a frozen classifier, for its logits and some of its hidden states."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from cen import _backend
from cen._families import resolve
from cen._types import Array, Tensor
from cen.inputs import _backbones
from cen.inputs._geometry import overlaps
from cen.inputs._partitions import patch_grid

_DEPTHS = (0.2, 0.5, 0.8, 1.0)  # of the states that the head reads
_MAX_SIDE, _GREY = 16, np.array([[0.299], [0.587], [0.114]], "float32")
_OUTPUTS: ContextVar[list[tuple[Any, Tensor]] | None] = ContextVar("cen_outputs", default=None)


class Reading(NamedTuple):
    logits: Tensor  # (rows, outputs)
    states: Callable[[], Tensor]  # (rows, places, features), which a prediction does not need
    is_read: Tensor  # (rows, places): False on padding
    is_part: Tensor  # like it, and False on special tokens too
    which_empty: Tensor  # (rows,): the row that is left without its parts, among the input's
    grid: tuple[int, ...] | None = None
    widths: tuple[int, ...] = ()  # of each depth's features, for a photo


class Reader(keras.layers.Layer):
    """Holds our copy of a classifier."""

    def __init__(self, classifier: Any) -> None:
        super().__init__(name="reader", dtype="float32")
        self.classifier = classifier
        self.classifier.trainable = False
        self.is_module = isinstance(classifier, keras.layers.TorchModuleWrapper)
        self.last: int | None = None  # the id of the layer that gives the logits, if more follows
        self.takes_logs = False  # it ends in a softmax of what no layer gives
        for layer in () if self.is_module else dict.fromkeys(_steps(classifier)):
            layer.call = _recorded(layer, layer.call)

    def read(self, inputs: Any) -> Reading:
        raise NotImplementedError

    def given(self, inputs: Any) -> Any:
        """What the classifier itself takes."""
        raise NotImplementedError

    def last_kernel(self) -> Array | None:
        """(features, outputs): the classifier's last matrix."""
        found = [one for one in self.classifier.weights if len(one.shape) == 2]
        if not found:
            return None
        return _backend.copy(found[-1]).T if self.is_module else _backend.copy(found[-1])

    def remove_activation(self, example: Any) -> str | None:
        """Makes a Keras classifier end in its logits, and names the activation that it had."""
        output, steps = self.run(self.given(example))
        output = _backend.to_host(output)
        alike = [
            (layer, _backend.to_host(one).reshape(output.shape))
            for layer, one in steps
            if math.prod(one.shape) == output.size and not self.is_module
        ]
        for layer, found in alike:  # the first to give it: reshaping or dropout may follow
            name = getattr(getattr(layer, "activation", None), "__name__", None)
            if name in ("softmax", "log_softmax", "sigmoid") and np.array_equal(found, output):
                layer.activation = keras.activations.linear
                return "sigmoid" if name == "sigmoid" else "softmax"
        for (layer, found), name in itertools.product(alike[::-1], ("sigmoid", "softmax")):
            is_input = np.allclose(resolve(name).predict(found.astype(float)), output, 1e-4, 1e-7)
            if is_input and not np.allclose(found, output):
                self.last = id(layer)
                return name
        is_shares = output.shape[1] > 1 and output.min() >= 0 and abs(output.sum() - 1) < 1e-5
        self.takes_logs = bool(is_shares and not self.is_module)
        return "softmax" if self.takes_logs else None

    def run(self, given: Any) -> tuple[Tensor, list[tuple[Any, Tensor]]]:
        """The classifier's output, and each of its layers with what it returned."""
        steps: list[tuple[Any, Tensor]] = []
        if self.is_module:
            found = self.classifier.module.eval()(
                **given, output_hidden_states=True, return_dict=True
            )
            states = found.get("hidden_states") or found.get("encoder_hidden_states") or ()
            output, steps = found.get("logits"), [(None, one) for one in states]
        else:
            token = _OUTPUTS.set(steps)
            try:
                output = self.classifier(given, training=False)
            finally:
                _OUTPUTS.reset(token)
        if len(getattr(output, "shape", ())) != 2:
            raise ValueError(
                "`classifier` must give one array of scores, (rows, outputs). For a backbone "
                "without a trained head, use the constructor or `from_preset`."
            )
        if found := [one for layer, one in steps if id(layer) == self.last]:
            output = ops.reshape(found[-1], (-1, output.shape[1]))
        output = ops.cast(output, "float32")
        return ops.log(ops.maximum(output, 1e-37)) if self.takes_logs else output, steps


def _steps(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from _steps(layer)
        else:
            yield layer


def _recorded(layer: keras.Layer, call: Callable) -> Callable:
    """A subclassed model has no graph to take its states from."""

    @functools.wraps(call)
    def recording(*arguments: Any, **keywords: Any) -> Any:
        output = call(*arguments, **keywords)
        if (steps := _OUTPUTS.get()) is not None and hasattr(output, "shape"):
            steps.append((layer, output))
        return output

    return recording


def _spread(states: list[Tensor]) -> list[Tensor]:
    """A few of them, from all depths."""
    return [states[i] for i in sorted({round(one * (len(states) - 1)) for one in _DEPTHS})]


class TextReader(Reader):
    def __init__(self, classifier: Any, padding: int, frame: int) -> None:
        """Takes the id that pads, and how many special tokens frame a single text."""
        super().__init__(classifier)
        self.padding, self.frame = padding, frame

    def given(self, inputs: dict[str, Tensor]) -> Any:
        ids = ops.where(inputs["padding_mask"] > 0, inputs["token_ids"], self.padding)
        return _backbones.named_tokens(self.classifier, inputs | {"token_ids": ids})

    def read(self, inputs: dict[str, Tensor]) -> Reading:
        logits, steps = self.run(self.given(inputs))
        is_read, is_word = (inputs[name][:, 0] > 0 for name in ("padding_mask", "word_ids"))

        def states() -> Tensor:
            found = [one for _, one in steps if len(one.shape) == 3]
            return ops.concatenate([ops.cast(one, "float32") for one in _spread(found)], axis=2)

        special = ops.sum(ops.cast(is_read & ~is_word, "int32"), axis=1)
        return Reading(logits, states, is_read, is_word, ops.cast(special > self.frame, "int32"))


class PhotoReader(Reader):
    def __init__(
        self, classifier: Any, scaling: Array, size: tuple[int, ...], channels: int
    ) -> None:
        super().__init__(classifier)
        # What a removed region becomes.
        self.blank = self.add_weight((*size, 3), "zeros", trainable=False, name="blank")
        self.scaling = scaling if channels == 3 else scaling @ _GREY

    def _scaled(self, photos: Tensor) -> Tensor:
        scaling = ops.convert_to_tensor(self.scaling, "float32")
        return ops.matmul(ops.cast(photos, "float32"), scaling[:3]) + scaling[3]

    def given(self, photos: Tensor) -> Any:
        pixels = self._scaled(photos)
        if self.is_module:
            pixels = ops.transpose(pixels, (0, 3, 1, 2))
            return {"pixel_values": pixels.to(self.classifier.module.dtype)}
        wanted = getattr(self.classifier, "input", None)
        return dict.fromkeys(wanted, pixels) if isinstance(wanted, dict) else pixels

    def read(self, photos: Tensor) -> Reading:
        logits, steps = self.run(self.given(photos))
        each = (self._as_grid(one, photos.shape[1:3]) for _, one in steps)
        grids = _spread([one for one in each if one is not None] or [self._scaled(photos)])
        # No coarser than the regions that training removes.
        fine = [one for one in grids if min(one.shape[1:3]) >= 4] or [photos]
        grid = tuple(min(side, _MAX_SIDE) for side in fine[-1].shape[1:3])

        def states() -> Tensor:
            joined = ops.concatenate([_pooled(one, grid) for one in grids], axis=3)
            return ops.reshape(joined, (-1, math.prod(grid), joined.shape[3]))

        is_part = ops.tile(ops.ones_like(logits[:, :1]), (1, math.prod(grid))) > 0
        first = ops.zeros_like(logits[:, 0], "int32")
        return Reading(
            logits, states, is_part, is_part, first, grid, tuple(one.shape[3] for one in grids)
        )

    def _as_grid(self, state: Tensor, sides: tuple[int, ...]) -> Tensor | None:
        """(rows, height, width, features), if it has a place for each patch."""
        if len(state.shape) == 4:
            state = ops.transpose(state, (0, 2, 3, 1)) if self.is_module else state
            return state if min(state.shape[1:3]) > 1 else None
        if len(state.shape) == 3 and (grid := patch_grid(tuple(state.shape[1:2]), *sides)):
            return ops.reshape(state[:, -math.prod(grid) :], (-1, *grid, state.shape[2]))
        return None


def _pooled(state: Tensor, grid: tuple[int, ...]) -> Tensor:
    """The mean of a grid's features in each cell of another."""
    state = ops.cast(state, "float32")
    if tuple(state.shape[1:3]) == grid:
        return state
    shares = (overlaps(new, old) for new, old in zip(grid, state.shape[1:3], strict=True))
    down, across = ((one / one.sum(axis=1, keepdims=True)).astype("float32") for one in shares)
    return ops.einsum("xw,nywc->nyxc", across, ops.einsum("yh,nhwc->nywc", down, state))
