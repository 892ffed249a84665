"""Calls image backbones of different makers in one way, with the pixels that each expects."""

import contextlib
import contextvars
import inspect
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from cen._types import Array, Shape, Tensor
from cen.inputs import _presets
from cen.inputs._partitions import patch_grid

SIDE, TILES = 224, 2  # by default, a photo's pixels and tiles a side
_KNOWN: contextvars.ContextVar[Tensor] = contextvars.ContextVar("features", default=None)
_KEEP_PIXELS = ("Input", "Resizing", "CenterCrop", "Random")
# A map that is linear, plus a shift, is fixed by what it does to the first four.
_COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [0, 0, 0], [40, 90, 200]], "float32")


def scaling(backbone: keras.Layer, preprocess: Callable | list | None) -> Array:
    """(4, 3): a matrix for the colours, then a shift. Unlike a function, it can be saved."""
    if isinstance(preprocess, list):
        return np.array(preprocess, "float32")
    preprocess = preprocess or _own_scaling(backbone)
    # A function that looks at the whole photo would scale a darker one in another way.
    colours = np.stack([_COLOURS, _COLOURS // 3])
    found = np.array([preprocess(one[None, None].copy()) for one in colours], float)
    if found.size == colours.size:
        both = found.reshape(colours.shape)
        found = both[0]
        matrix = (found[:3] - found[3]) / 255
        if np.allclose(colours @ matrix + found[3], both, atol=1e-3):
            return np.vstack([matrix, found[3]]).astype("float32")
    raise ValueError(
        "`preprocess` may only scale, shift and swap the colours of (rows, height, width, 3) "
        "pixels. Put any other step inside the backbone, as a layer."
    )


def _own_scaling(backbone: keras.Layer) -> Any:
    """The scaling in a Hugging Face module's files, or none if the backbone scales by itself."""
    if isinstance(backbone, keras.layers.TorchModuleWrapper):
        name = backbone.module.config.name_or_path
        found = name and _presets.hugging_face_scaling(
            name if Path(name).is_dir() else f"hf://{name}"
        )
    else:
        found = np.asarray if _scales_pixels(backbone) else None
    if not found:
        raise ValueError(
            "Nothing says which pixels this backbone was trained on, so pass `preprocess=`: a "
            "function of pixels from 0 to 255, such as `keras.applications.resnet.preprocess_input`"
            ", or `lambda pixels: pixels` if it takes them as they are."
        )
    return found


def _scales_pixels(layer: keras.Layer) -> bool:
    """Whether its first step, after any resizing or augmenting, is for pixels from 0 to 255."""
    if isinstance(layer, keras.layers.Rescaling):
        return bool(np.max(layer.scale) < 0.1)
    if isinstance(layer, keras.layers.Normalization):
        return bool(layer.input_mean is not None and np.min(layer.input_mean) > 1)
    steps = getattr(layer, "operations", None) or getattr(layer, "layers", ())
    first = (one for one in steps if not type(one).__name__.startswith(_KEEP_PIXELS))
    return any(map(_scales_pixels, itertools.islice(first, 1)))


def fixed_side(backbone: keras.Layer) -> int | None:
    """The side of the images that a backbone takes, if it insists on one."""
    inputs = getattr(backbone, "inputs", None) or []
    if isinstance(backbone, keras.layers.TorchModuleWrapper) or not inputs:
        return None
    shape = tuple(inputs[0].shape)
    if len(inputs) > 1 or len(shape) != 4 or shape[1] != shape[2] or shape[3] != 3:
        raise ValueError(
            "`backbone` must take square colour images, (rows, side, side, 3), or those of any "
            f"size. It takes {[tuple(one.shape) for one in inputs]}"
        )
    return shape[1]


def trained_side(backbone: keras.Layer) -> int | None:
    """The side of a module's table of positions, if it takes other sizes only when asked to."""
    module = getattr(backbone, "module", None)
    if (
        module is None
        or "interpolate_pos_encoding" not in inspect.signature(module.forward).parameters
    ):
        return None
    return int(np.max(getattr(module.config, "image_size", SIDE)))


def patch_size(backbone: keras.Layer) -> int:
    """The side of a vision transformer's patches, or else 1."""
    config = getattr(getattr(backbone, "module", None), "config", backbone)
    return int(np.max(getattr(config, "patch_size", 1)))


class PatchFeatures(keras.layers.Layer):
    """Turns (rows, side, side, 3) pixels into a grid of features, tile by tile.

    The backbone stays in inference mode: the removal penalty would take dropout's noise for
    patches that interact, and blanked photos would shift batch normalisation's statistics.
    """

    def __init__(self, backbone: keras.Layer, tiles: int, scaling: Array) -> None:
        super().__init__(name="patch_features")
        self.backbone, self.tiles, self.scaling = backbone, tiles, scaling

    def build(self, shape: Shape) -> None:
        """The first call builds the backbone."""

    @contextlib.contextmanager
    def knowing(self, features: Tensor) -> Iterator[None]:
        """A scope in which the first rows have these features, and only the others are read."""
        token = _KNOWN.set(features)
        try:
            yield
        finally:
            _KNOWN.reset(token)

    def call(self, photos: Tensor) -> Tensor:
        if (known := _KNOWN.get()) is None:
            return self._read(photos)
        rest = self._read(photos[ops.shape(known)[0] :])
        return ops.concatenate([ops.cast(known, rest.dtype), rest])

    def _read(self, photos: Tensor) -> Tensor:
        scaling, tiles = ops.convert_to_tensor(self.scaling, self.compute_dtype), self.tiles
        side = photos.shape[1] // tiles
        pixels = _swapped(ops.matmul(photos, scaling[:3]) + scaling[3], (tiles, side, tiles, side))
        grids = self._as_grid(self._features(ops.reshape(pixels, (-1, side, side, 3))), side)
        count, width = grids.shape[2:]
        joined = _swapped(grids, (tiles, tiles, count, count))
        return ops.reshape(joined, (-1, tiles * count, tiles * count, width))

    def _features(self, pixels: Tensor) -> Tensor:
        if not isinstance(self.backbone, keras.layers.TorchModuleWrapper):
            wanted = getattr(self.backbone, "input", None)
            given = dict.fromkeys(wanted, pixels) if isinstance(wanted, dict) else pixels
            return self.backbone(given, training=False)
        module = self.backbone.module.eval()  # its wrapper would pass on tensors alone
        options = {"interpolate_pos_encoding": True} if trained_side(self.backbone) else {}
        found = module(ops.transpose(pixels, (0, 3, 1, 2)), **options)["last_hidden_state"]
        return ops.transpose(found, (0, 2, 3, 1)) if len(found.shape) == 4 else found

    def _as_grid(self, found: Any, side: int) -> Tensor:
        shape = tuple(getattr(found, "shape", ()))
        grid = patch_grid(shape[1:-1], side, side) if len(shape) in (3, 4) else None
        if grid is None or grid[0] != grid[1]:
            raise ValueError(
                "`backbone` must give features for each patch, (rows, height, width, features) or "
                "(rows, patches, features), so leave out its pooling and its head, as with "
                f"`include_top=False`. Received {shape or type(found).__name__}"
            )
        patch = patch_size(self.backbone)
        if side % patch:
            raise ValueError(
                f"The backbone reads patches of {patch} pixels, and would miss the edge of a tile "
                f"of {side}. Make `image_size` a multiple of {patch * self.tiles}."
            )
        if len(shape) == 4:
            return found
        return ops.reshape(found[:, -grid[0] * grid[1] :], (-1, *grid, shape[-1]))


def _swapped(values: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Splits the axes into four of these sizes, between rows and features. The middle two swap."""
    return ops.transpose(ops.reshape(values, (-1, *sizes, values.shape[-1])), (0, 1, 3, 2, 4, 5))
