"""A classifier of photos that says what each patch adds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import psutil
from keras import ops

from cen import _checks
from cen._types import Array, Tensor
from cen.inputs import _frozen, _patches, _photos, _presets
from cen.models._classifier import Classifier
from cen.models._existing import loading
from cen.models._existing.model import ExistingClassifier
from cen.models._image_input import ImageInput, checked_side
from cen.models._input import Batches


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
        image_size: Photos are resized to a square of this side. By default 224. If the backbone
            was made for one size, as a ViT is, each tile has that size.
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
            preset, checked_side(kwargs.get("image_size"), tiles, None) // tiles
        )
        kwargs["preprocess"] = kwargs.get("preprocess") or _presets.scaling(preset)
        return cls(backbone, num_classes, **kwargs)

    @staticmethod
    def from_model(
        classifier: Any,
        *,
        preprocess: Callable | None = None,
        image_size: int | Sequence[int] | None = None,
        class_names: Sequence[str] | None = None,
        activation: str | None = None,
    ) -> ExistingClassifier:
        """Explains a classifier that you already have, as `TextClassifier.from_model` does.

        Photos have pixels from 0 to 255. They are resized, cropped and scaled as the classifier's
        own processor does. Without one, they are resized to its input's size.

        Args:
            classifier: A Hugging Face module or pipeline, which needs `KERAS_BACKEND=torch`; a
                KerasHub classifier; the name or folder of either; or any Keras model of photos.
            preprocess: As in the constructor, or a Hugging Face image processor.
            image_size: A side, or (height, width), if the classifier takes any size.
            class_names: As in `TextClassifier.from_model`, like `activation`.
        """
        return ExistingClassifier.of(
            loading.IMAGE, classifier, activation, class_names, preprocess, image_size
        )

    @property
    def input(self) -> Any:
        """A symbolic input, for photos of any size."""
        return keras.Input((None, None, 3), name="images")

    def encode(self, photos: Any) -> Array:
        """The (rows, side, side, 3) pixels that the backbone's tiles are cut from."""
        return super().encode(photos)

    def _cut(self, rows: Array, size: int, epochs: int) -> Batches:
        """A frozen backbone reads each whole photo once, if its features fit in memory."""
        cut = super()._cut(rows, size, epochs)
        if epochs < 2 or self.backbone.trainable_weights:
            return cut
        read, features = _frozen.Frozen(self.network.model.features).run, None
        for group in cut.groups(np.arange(len(rows))):
            found = read(cut.inputs(group))
            if (
                features is None
                and 2 * len(rows) * found[0].size < psutil.virtual_memory().available / 4
            ):
                features = np.empty((len(rows), *found.shape[1:]), "float16")
            if features is None or np.abs(found).max() > np.finfo("float16").max:
                return cut
            features[group] = found
        assert features is not None
        return cut._replace(inputs=lambda group: (cut.inputs(group), features[group]))

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        if isinstance(inputs, tuple | list) and len(inputs) == 2:
            # Keras builds outside training, where no damaged copy would be left to read.
            with self.network.model.features.knowing(inputs[1] if training else None):
                return self.call(inputs[0], training)
        photos = _photos.resize(ops.cast(inputs, self.compute_dtype), self._input.side)
        return self.network(photos, training=training)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "image_size": self.image_size,
            "tiles": self.tiles,
            "preprocess": self._input.scaling.tolist(),
        }
