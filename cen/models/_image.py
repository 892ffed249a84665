"""A classifier of photos that says what each patch adds."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._types import Array, Shape, Tensor
from cen.explanations._evidence_parts import EvidenceParts
from cen.inputs import _backbones, _partitions, _patches, _photos, _presets
from cen.layers import ContextualPooling, DictionaryEncoder, RemovalConsistency
from cen.models._classifier import Classifier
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


class ImageInput(Input):
    """Photos, which are resized to a square and read in tiles. A part is a region."""

    def __init__(self, backbone: Any, side: Any, tiles: int, preprocess: Any) -> None:
        self.backbone, self.tiles = _backbones.as_layer(backbone), _checks.integer("tiles", tiles)
        self.side = _side(side, self.tiles, _patches.fixed_side(self.backbone))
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

    def explain(self, rows: Array, found: Iterable[Found], **fields: Any) -> EvidenceParts:
        evidence = np.concatenate([one.evidence for one in found])
        return EvidenceParts.of_places(evidence, "patch", **fields)

    def partition(self, rows: Array, baseline: Any, grid: int) -> _partitions.Partition:
        return _partitions.regions(0, rows, baseline, grid)

    def photos(self, rows: Array) -> Array:
        return rows


@keras.saving.register_keras_serializable(package="cen")
class ImageClassifier(Classifier):
    """Classifies photos with a pretrained backbone, and explains itself in their own patches.

    The logits are a bias plus each patch's evidence. Training also blanks random regions and makes
    the logits fall by just their evidence, so that the explanation is true as well as exact.

    `fit`, `evaluate` and `predict` take photos of any size with pixels from 0 to 255: an array, a
    list of arrays or PIL images, or a dataset. The labels are class numbers, or another model's
    probabilities. It comes compiled with AdamW, whose rate rises and falls over each call of `fit`.
    Call `compile` to choose otherwise. A batch holds 16 photos by default.

    Args:
        backbone: Gives features for each patch: a KerasHub backbone, one of `keras.applications`
            without its top, any Keras model or layer of images, or on the PyTorch back end a
            Hugging Face module.
        num_classes: Two or more.
        image_size: Photos are resized to a square of this side. By default 224, or what a backbone
            with a fixed input size needs.
        tiles: The square is cut into this many tiles a side, which the backbone reads apart. More
            give truer evidence, and at some point more errors.
        train_backbone: Whether the backbone is fine-tuned.
        class_names: One for each class, for the explanations.
        preprocess: A function that scales and shifts NumPy pixels as the backbone expects. It
            is needed unless the backbone starts by rescaling them, or its preset's files say how.

    Example:
        ```python
        model = cen.models.ImageClassifier.from_preset("hf://facebook/dinov2-small", 5)
        model.fit(photos, labels, epochs=5)
        cen.analysis.plot_overlay(cen.explain(model, photos[:1])[0], photos[0])
        ```
    """

    _input: ImageInput

    def __init__(
        self,
        backbone: Any,
        num_classes: int,
        *,
        image_size: int | None = None,
        tiles: int = _patches.TILES,
        train_backbone: bool = False,
        class_names: Sequence[str] | None = None,
        preprocess: Callable | list | None = None,
        **kwargs: Any,
    ) -> None:
        preprocessor = ImageInput(backbone, image_size, tiles, preprocess)
        super().__init__(preprocessor, num_classes, class_names, train_backbone, **kwargs)
        self.image_size, self.tiles = preprocessor.side, preprocessor.tiles

    @classmethod
    def from_preset(cls, preset: str | Path, num_classes: int, **kwargs: Any) -> "ImageClassifier":
        """Loads the backbone and its scaling of pixels with KerasHub. Needs the `hub` extra.

        Args:
            preset: `"hf://owner/name"`, the name of a KerasHub preset, or a folder.
            num_classes: As in the constructor, like `**kwargs`.
        """
        tiles = _checks.integer("tiles", kwargs.get("tiles", _patches.TILES))
        backbone = _presets.image_backbone(
            preset, _side(kwargs.get("image_size"), tiles, None) // tiles
        )
        kwargs["preprocess"] = kwargs.get("preprocess") or _presets.scaling(preset)
        return cls(backbone, num_classes, **kwargs)

    @property
    def input(self) -> Any:
        """A symbolic input, for photos of any size."""
        return keras.Input((None, None, 3), name="images")

    def encode(self, photos: Any) -> Array:
        """The (rows, side, side, 3) pixels that the backbone's tiles are cut from."""
        return super().encode(photos)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        photos = _photos.resize(ops.cast(inputs, self.compute_dtype), self._input.side)
        return self.network(photos, training=training)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "image_size": self.image_size,
            "tiles": self.tiles,
            "preprocess": self._input.scaling.tolist(),
        }


def _side(image_size: int | Sequence[int] | None, tiles: int, tile: int | None) -> int:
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
