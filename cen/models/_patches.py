"""Calls image backbones of different makers in one way, with the pixels that each expects."""

import contextlib
import inspect
import re
from typing import Any

import keras
import numpy as np
from keras import ops

from cen._places.places import patch_grid
from cen._types import Array, Tensor
from cen.models import _backbones

_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])  # means and deviations
_CENTRED = ("vit", "siglip", "beit")  # these were trained on pixels from -1 to 1
# A map that is linear, plus a shift, is fixed by what it does to the first four.
_COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [0, 0, 0], [40, 90, 200]], "float32")


def scaling(backbone: Any, preprocess: Any) -> Array:
    """(4, 3): a matrix for the colours, then a shift. Unlike a function, it can be saved."""
    if isinstance(preprocess, list):
        return np.array(preprocess, "float32")
    preprocess = preprocess or _usual_scaling(backbone)
    found = np.asarray(preprocess(_COLOURS[None, None].copy()), float)
    if found.size == _COLOURS.size:
        found = found.reshape(_COLOURS.shape)
        matrix = (found[:3] - found[3]) / 255
        if np.allclose(_COLOURS @ matrix + found[3], found, atol=1e-3):
            return np.vstack([matrix, found[3]]).astype("float32")
    raise ValueError(
        "`preprocess` may only scale, shift and swap the colours of (rows, height, width, 3) "
        "pixels. Put any other step inside the backbone, as a layer."
    )


def _usual_scaling(backbone: Any) -> Any:
    is_module = isinstance(backbone, keras.layers.TorchModuleWrapper)
    kind = type(backbone.module if is_module else backbone)
    if is_module or kind.__module__.startswith("keras_hub"):
        is_centred = kind.__name__.lower().startswith(_CENTRED)
        mean, deviation = (0.5, 0.5) if is_centred else _IMAGENET
        return lambda pixels: (pixels / 255 - mean) / deviation
    # An application's model is named after its constructor, as "resnet50v2" is after ResNet50V2.
    name = re.sub(r"[\W_]", "", backbone.name).lower()
    makers = inspect.getmembers(keras.applications, inspect.isfunction)
    if found := [maker for key, maker in makers if name.startswith(key.lower())]:
        return inspect.getmodule(found[-1]).preprocess_input  # type: ignore[union-attr]
    return np.asarray


def preset_scaling(preset: Any) -> Any:
    """None if KerasHub has none for the preset."""
    with contextlib.suppress(OSError):
        kind = _backbones.keras_hub().layers.ImageConverter
        if (found := _backbones.from_preset(kind, preset)) is not None:
            return lambda pixels: pixels * np.array(found.scale or 1) + np.array(found.offset or 0)
    return None


def fixed_side(backbone: Any) -> int | None:
    """Of the images that a backbone takes, if it insists on one."""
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


class PatchFeatures(keras.layers.Layer):
    """From (rows, side, side, 3) pixels to a grid of features, tile by tile.

    The backbone stays in inference mode: the removal penalty would take dropout's noise for
    patches that interact, and blanked photos would shift batch normalisation's statistics.
    """

    def __init__(self, backbone: Any, tiles: int, scaling: Array) -> None:
        super().__init__(name="patch_features")
        self.backbone, self.tiles, self.scaling = backbone, tiles, scaling

    def build(self, shape: Any) -> None:
        """The first call builds the backbone."""

    def call(self, photos: Tensor) -> Tensor:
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
        accepted = inspect.signature(module.forward).parameters
        options = {key: True for key in ("interpolate_pos_encoding",) if key in accepted}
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
        config = getattr(getattr(self.backbone, "module", None), "config", self.backbone)
        patch = np.max(getattr(config, "patch_size", 1))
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
