"""Reads a column of photos: what a backbone makes of each patch, against a blank photo's."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from cen import _backend, _progress
from cen._types import Array
from cen.inputs import _backbones, _frozen, _patches, _photos, _presets, _reader
from cen.inputs._geometry import overlaps
from cen.inputs._partitions import Partition
from cen.inputs._reader import Design, Masked, Reader

GREY = 128  # what a removed region becomes
_BATCH, _CHECKED_SIDE = 16, 16
_TILE, _LARGE_TILE = 64, 128  # pixels


@dataclasses.dataclass(kw_only=True, eq=False)
class ImageReader(Reader):
    """A part is a tile, which the backbone reads alone. Files are read batch by batch."""

    kind = "image"

    backbone: Any
    scaling: Array
    side: int
    tiles: int

    @classmethod
    def of(cls, name: str, backbone: Any, preprocess: Any) -> Self:
        if isinstance(backbone, str | Path):
            layer = _presets.image_backbone(backbone, _patches.SIDE // _patches.TILES)
            layer = _presets.image_backbone(backbone, _whole_patches(layer))
            preprocess = preprocess or _presets.scaling(backbone)
        else:
            _build(layer := _backbones.as_layer(backbone))
        tile, scaling = _tile(layer), _patches.scaling(layer, preprocess)
        tiles = 4 if tile <= _LARGE_TILE else 2
        return cls(name=name, backbone=layer, scaling=scaling, side=tile * tiles, tiles=tiles)

    @property
    def noun(self) -> str:
        return "patch"

    def read_cell(self, cell: Any) -> Any:
        cell = os.fspath(cell) if isinstance(cell, os.PathLike) else cell
        try:
            photo = pixels(cell, _CHECKED_SIDE)
            _photos.check_range(photo[None])
        except OSError as error:
            raise ValueError(
                f"holds {cell!r:.200}, which is no image that can be read: {error}"
            ) from None
        except (TypeError, ValueError):
            raise ValueError(
                "must hold a path, a PIL image, or (height, width, 3) finite pixels from 0 to 255. "
                f"Received a {type(cell).__name__} of shape {getattr(cell, 'shape', ())}"
            ) from None
        return cell

    def empty_shape(self) -> tuple[int, ...]:
        return self._blank.shape[1:3]

    def describe(self, cell: Any) -> str:
        return Path(cell).name if isinstance(cell, str) else "a photo"

    def partition(self, position: int) -> Partition:
        return Regions(position, self.tiles)

    @functools.cached_property
    def _network(self) -> _frozen.Frozen:
        return _frozen.Frozen(_patches.PatchFeatures(self.backbone, self.tiles, self.scaling))

    @functools.cached_property
    def _blank(self) -> Array:
        return self._network.run(np.full((1, self.side, self.side, 3), GREY, "float32"))

    def _features(self, cells: Sequence[Any]) -> Array:
        """(photos, height, width, features), which add up to their mean over the patches."""
        photos = np.stack([pixels(one, self.side) for one in cells]).astype("float32")
        found = self._network.run(photos) - self._blank
        return found / np.float32(found.shape[1] * found.shape[2])

    def _batches(self, cells: Sequence[Any], verbose: bool) -> Iterator[Array]:
        starts = range(0, len(cells), _BATCH)
        for start in _progress.track(starts, len(starts), f"Reading {self.name}", "batch", verbose):
            yield self._features(cells[start : start + _BATCH])

    def fit(self, cells: Sequence[Any], rows: Array, verbose: bool) -> Design:
        sums = np.vstack([batch.sum(axis=(1, 2)) for batch in self._batches(cells, verbose)])
        return Design(_reader.no_counts(len(cells)), sums, sums[:0])

    def evidence(self, cells: Sequence[Any], weights: Array, verbose: bool) -> list[Array]:
        if not weights.any():
            return [np.zeros((*self.empty_shape(), weights.shape[1]), "float32")] * len(cells)
        return [one for batch in self._batches(cells, verbose) for one in batch @ weights]

    def to_stored(self) -> dict[str, Any]:
        return super().to_stored() | {"backbone": _frozen.dump(self.backbone)}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields | {"backbone": _frozen.load(fields["backbone"], _build)})


@dataclasses.dataclass
class Regions(Partition):
    """Parts that are a photo's regions, so many a side."""

    grid: int
    noun = "region"

    def names(self, row: list[Array]) -> list[Any]:
        return [f"region {at}" for at in np.ndindex(self.grid, self.grid)]

    def keeping(self, row: list[Array], kept: Array) -> dict[int, Array]:
        cell, masks = row[self.position][0], kept.reshape(-1, self.grid, self.grid)
        return {self.position: _reader.objects(Masked(cell, mask) for mask in masks)}

    def cover(self, row: list[Array], shape: tuple[int, ...]) -> Array:
        return np.kron(overlaps(self.grid, shape[0]), overlaps(self.grid, shape[1]))


def upright(cell: Any) -> Array:
    """A cell's (height, width, 3) pixels, at their own size."""
    from PIL import Image

    if not isinstance(cell, str | Path):
        return _photos.as_rgb(cell)
    with Image.open(cell) as image:
        return _photos.as_rgb(image)


def pixels(cell: Any, side: int) -> Array:
    """A cell's (side, side, 3) pixels."""
    if isinstance(cell, Masked):
        lines = np.arange(side) * len(cell.kept) // side
        return np.where(cell.kept[lines][:, lines, None], pixels(cell.cell, side), GREY)
    return _backend.to_host(_photos.shrunk(upright(cell), side)[0])


def _whole_patches(backbone: keras.Layer) -> int:
    """The usual side of a tile, rounded to the backbone's patches."""
    patch = _patches.patch_size(backbone)
    return -(-_TILE // patch) * patch


def _tile(backbone: keras.Layer) -> int:
    return _patches.fixed_side(backbone) or _whole_patches(backbone)


def _build(backbone: keras.Layer) -> None:
    features = _patches.PatchFeatures(backbone, 1, np.eye(4, 3, dtype="float32"))
    features(np.zeros((1, _tile(backbone), _tile(backbone), 3), "float32"))
