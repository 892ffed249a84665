"""Photos as a model's input, and the network that gives their evidence."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._types import Array, Shape, Tensor
from cen.explanations._evidence_parts import EvidenceParts
from cen.inputs import _backbones, _partitions, _patches, _photos
from cen.layers import ContextualPooling, DictionaryEncoder, RemovalConsistency
from cen.models._input import Found, Input

_PENALTY, _HIDDEN_UNITS = 30.0, 512


class PatchEvidence(keras.Model):
    """Scores patches: contrast times a weight from their features. The logits are the mean.

    So a blanked patch adds next to nothing, whatever it has taken in from its neighbours.
    """

    def __init__(self, features: _patches.PatchFeatures, num_classes: int) -> None:
        super().__init__(name="evidence")
        self.features = features
        # A frozen backbone cannot learn to be additive, so the head must have room to.
        self.hidden = keras.layers.Dense(_HIDDEN_UNITS, "gelu")
        self.head = ContextualPooling(
            num_classes, pooling="mean", encoder=DictionaryEncoder(1), name="explained"
        )

    def build(self, shape: Shape) -> None:
        """Does nothing, since the first call builds the layers."""

    def call(self, photos: Tensor) -> Tensor:
        hidden = self.hidden(self.features(photos))
        contrast = _photos.contrast(photos, hidden.shape[1])
        return self.head(hidden * ops.cast(contrast, hidden.dtype))


class PixelInput(Input):
    """Photos. A part is a region."""

    def explain(self, rows: Array, found: Iterable[Found], **fields: Any) -> EvidenceParts:
        evidence = np.concatenate([one.evidence for one in found])
        return EvidenceParts.of_places(evidence, "patch", **fields)

    def partition(self, rows: Array, baseline: Any, grid: int) -> _partitions.Partition:
        return _partitions.regions(0, rows, baseline, grid)

    def photos(self, rows: Array) -> Array:
        return rows


class ImageInput(PixelInput):
    """Photos that are resized to a square, and read in tiles."""

    def __init__(self, backbone: Any, side: Any, tiles: int, preprocess: Any) -> None:
        self.backbone, self.tiles = _backbones.as_layer(backbone), _checks.integer("tiles", tiles)
        if side is None and (own := _patches.trained_side(self.backbone)):
            side = own * self.tiles
        self.side = checked_side(side, self.tiles, _patches.fixed_side(self.backbone))
        self.scaling = _patches.scaling(self.backbone, preprocess)

    def read(self, x: Any) -> Array:
        photos = _photos.read(x, self.side)
        _photos.check_range(photos)
        return photos

    def encode(self, rows: Array) -> Array:
        return _photos.sized(rows, self.side)

    def inputs_of(self, rows: Array) -> Array:
        return rows.astype("float32")  # the model resizes them, so gradients reach their own pixels

    def example(self) -> Array:
        return np.zeros((1, self.side, self.side, 3), "float32")

    def network(self, outputs: int) -> keras.layers.Layer:
        features = _patches.PatchFeatures(self.backbone, self.tiles, self.scaling)
        return RemovalConsistency(PatchEvidence(features, outputs), _PENALTY, rate=None, share=0.5)

    def learning_rate(self) -> float:
        return 1e-4 if self.backbone.trainable_weights else 1e-2


def checked_side(image_size: int | Sequence[int] | None, tiles: int, tile: int | None) -> int:
    """The images' checked side. `tile` is the side that the backbone insists on, if any."""
    if image_size is None:
        return tile * tiles if tile else -(-_patches.SIDE // tiles) * tiles
    if isinstance(image_size, tuple | list) and len(set(image_size)) == 1:
        image_size = image_size[0]
    side = _checks.integer("image_size", image_size)
    if side % tiles or tile not in (None, side // tiles):
        needed = f"{tile} times `tiles`, as the backbone takes that size" if tile else None
        raise ValueError(
            f"`image_size` must be {needed or 'a multiple of `tiles`'}. "
            f"Received: image_size={side}, tiles={tiles}"
        )
    return side
