"""A classifier of photos that says what each patch adds."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _checks
from cen._explain import batches
from cen._types import Array, Tensor
from cen.layers import ContextualPooling, DictionaryEncoder, RemovalConsistency
from cen.models import _backbones, _data, _patches, _photos
from cen.models._classifier import Classifier

_SIDE, _TILES = 224, 2
_PENALTY, _HIDDEN_UNITS = 30.0, 512


class PatchEvidence(keras.Model):
    """A patch's score is its contrast times a weight from its features. The logits are the mean.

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

    def build(self, shape: Any) -> None:
        """The first call builds the layers."""

    def call(self, photos: Tensor) -> Tensor:
        hidden = self.hidden(self.features(photos))
        contrast = _photos.contrast(photos, hidden.shape[1])
        return self.head(hidden * ops.cast(contrast, hidden.dtype))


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
        preprocess: A function that scales and shifts NumPy pixels as the backbone expects. By
            default, a model of `keras.applications` gets its own, one from KerasHub or Hugging Face
            the usual one for its kind, and any other the pixels as they are.

    Example:
        ```python
        model = cen.models.ImageClassifier.from_preset("hf://facebook/dinov2-small", 5)
        model.fit(photos, labels, epochs=5)
        cen.analysis.plot_overlay(cen.explain(model, photos[:1])[0], photos[0])
        ```
    """

    _batch_size = 16

    def __init__(
        self,
        backbone: Any,
        num_classes: int,
        *,
        image_size: int | None = None,
        tiles: int = _TILES,
        train_backbone: bool = False,
        class_names: Any = None,
        preprocess: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, train_backbone, class_names, **kwargs)
        backbone = _backbones.as_layer(backbone)
        self.tiles = _checks.integer("tiles", tiles)
        self.image_size = _side(image_size, self.tiles, _patches.fixed_side(backbone))
        self._scaling = _patches.scaling(backbone, preprocess)
        self.network = self._network(_patches.PatchFeatures(backbone, self.tiles, self._scaling))
        self(np.zeros((1, self.image_size, self.image_size, 3), "float32"))
        _backbones.set_trainable(backbone, self.train_backbone)
        self._rate = 1e-4 if self.train_backbone else 1e-2
        self._compile_default()

    def _network(self, features: _patches.PatchFeatures) -> Any:
        network = PatchEvidence(features, self.num_classes)
        return RemovalConsistency(network, _PENALTY, rate=None, share=0.5)

    @classmethod
    def from_preset(cls, preset: Any, num_classes: int, **kwargs: Any) -> "ImageClassifier":
        """Loads the backbone and its scaling of pixels with KerasHub. Needs the `hub` extra.

        Args:
            preset: `"hf://owner/name"`, the name of a KerasHub preset, or a folder.
            num_classes: As in the constructor, like `**kwargs`.
        """
        hub, tiles = _backbones.keras_hub(), _checks.integer("tiles", kwargs.get("tiles", _TILES))
        tile = _side(kwargs.get("image_size"), tiles, None) // tiles
        backbone = _backbones.from_preset(hub.models.Backbone, preset, image_shape=(tile, tile, 3))
        kwargs.setdefault("preprocess", _patches.preset_scaling(preset))
        return cls(backbone, num_classes, **kwargs)

    @property
    def input(self) -> Any:
        """A symbolic input, for photos of any size."""
        return keras.Input((None, None, 3), name="images")

    def encode(self, photos: Any) -> Array:
        """The (rows, side, side, 3) pixels that the backbone's tiles are cut from."""
        return _photos.sized(self._read(photos)[0], self.image_size)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        photos = _photos.resize(ops.cast(inputs, self.compute_dtype), self.image_size)
        return self.network(photos, training=training)

    def _read(self, x: Any, y: Any = None, weights: Any = None) -> tuple[Array, Any, Any]:
        if batches.is_stream(x):
            x, y, weights = _data.whole(x, lambda one: self._read(one)[0])
        photos = _photos.read(x, self.image_size)
        _photos.check_range(photos)
        return photos, y, weights

    def _batches(self, rows: Array, size: int | None) -> _data.Batches:
        size = size or self._batch_size
        return _data.Batches(
            lambda order: np.split(order, range(size, len(order), size)),
            lambda group: _photos.sized(rows[group], self.image_size),
        )

    def _encoded(self, x: Any, has_labels: bool) -> Any:
        """A dataset is never held whole. A first pass finds any bad batch before work starts."""
        if _data.is_encoded(x) or not batches.is_stream(x):
            return x
        stream = list(batches.finite(x)) if isinstance(x, Iterator) else x  # it runs only once

        def each() -> Iterator[Any]:
            for item in batches.finite(stream):
                photos, y, weights = keras.utils.unpack_x_y_sample_weight(item)
                photos = self.encode(photos)
                yield (photos, *self._targets(y, weights, len(photos))) if has_labels else photos

        if not (count := sum(1 for _ in each())):
            raise ValueError("The dataset has no photos. Check its source and any filter.")
        return _data.dataset(each, count)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "backbone": _backbones.to_config(self.backbone),
            "image_size": self.image_size,
            "tiles": self.tiles,
            "preprocess": self._scaling.tolist(),
        }


def _side(image_size: Any, tiles: int, tile: int | None) -> int:
    """`tile` is the side that the backbone insists on, if any."""
    if image_size is None:
        return tile * tiles if tile else -(-_SIDE // tiles) * tiles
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
