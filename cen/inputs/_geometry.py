"""Where in an image a grid of places lies, from the layers that lead to it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from cen._types import Array, Tensor

# The top, bottom, left and right edges of the places' cells, as shares of the image's sides.
Frame = tuple[float, ...]
WHOLE: Frame = (0.0, 1.0, 0.0, 1.0)


class Crop(NamedTuple):
    """The middle of a photo, which a processor keeps."""

    down: float  # shares of the sides of a square photo
    across: float
    keeps_shape: bool  # of any other, these are shares of the shorter side

    def frame(self, height: int, width: int) -> Frame:
        shares = np.array([self.down, self.across])
        if self.keeps_shape:
            shares *= min(height, width) / np.array([height, width])
        return tuple((0.5 + np.outer(shares, [-0.5, 0.5])).ravel().tolist())


def overlaps(parts: int, cells: int, first: float = 0.0, last: float = 1.0) -> Array:
    """(parts, cells): each cell's share in each even part of a side, if cells lie between these."""
    edges = np.linspace(first, last, cells + 1).clip(0, 1) * parts
    lengths = np.diff((edges - np.arange(parts)[:, None]).clip(0, 1), axis=1)
    return lengths / lengths.sum(axis=0).clip(1e-9)


def frame_of(layer: keras.Layer) -> Frame:
    """The part of an image that places cover: all if sizes are unknown, less unpadded margins."""
    calls = layer._inbound_nodes
    steps = list(_trace_back(calls[0].input_tensors[0])) if len(calls) == 1 else []
    if not steps or any(None in (*before, *after) for _, before, after in steps):
        return WHOLE
    edges = np.array([[0, 0], steps[0][2]], float)  # in the coordinates of each step in turn
    for operation, before, after in steps:
        scale, shift = _mapping(operation, np.array(before), np.array(after))
        edges = edges * scale + shift
    return tuple((edges / steps[-1][1]).T.ravel().tolist())


def _trace_back(tensor: Tensor) -> Iterator[tuple[Any, tuple[Any, ...], tuple[Any, ...]]]:
    """Each operation from a grid back to the image, with the sides of its input and output."""
    while True:
        operation, call, position = tensor._keras_history
        grids = [one for one in operation._inbound_nodes[call].input_tensors if len(one.shape) == 4]
        if not grids:
            return
        source = max(grids, key=lambda one: one.shape[1] or 0)
        if isinstance(operation, keras.Model) and hasattr(operation, "outputs"):
            yield from _trace_back(operation.outputs[position])
        else:
            yield operation, source.shape[1:3], tensor.shape[1:3]
        tensor = source


def _mapping(operation: keras.Layer, before: Array, after: Array) -> tuple[Any, Any]:
    """The scale and the shift from an output's coordinates to the input's."""
    if isinstance(operation, keras.layers.ZeroPadding2D):
        return 1, -np.array(operation.padding)[:, 0]
    if isinstance(operation, keras.layers.Cropping2D):
        return 1, np.array(operation.cropping)[:, 0]
    window = getattr(operation, "kernel_size", getattr(operation, "pool_size", None))
    if window is None or isinstance(operation, keras.layers.Conv2DTranspose):
        return before / after, 0
    reach = (np.array(window) - 1) * getattr(operation, "dilation_rate", 1) + 1
    strides = np.array(operation.strides)
    padding = np.maximum((after - 1) * strides + reach - before, 0) // 2
    return strides, (reach - strides) / 2 - padding
