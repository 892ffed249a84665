"""Resizes and crops photos as a classifier's own processor does, and finds what it keeps."""

import json
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from PIL import Image

from cen import _backend, _checks
from cen._types import Array
from cen.inputs import _patches, _photos
from cen.inputs._geometry import Crop
from cen.models._existing.loading import Loaded

_PROBE = 256


def choose(loaded: Loaded, preprocess: Any, image_size: Any) -> tuple[Any, int]:
    """The processor, or else a dict of the size and the scaling; and the classifier's channels."""
    classifier, own = loaded.classifier, loaded.preprocessor
    own = getattr(own, "image_converter", own)
    is_module = isinstance(classifier, keras.layers.TorchModuleWrapper)
    if hasattr(preprocess, "model_input_names"):
        own, preprocess = preprocess, None
    elif is_module and own is None and preprocess is None and classifier.module.name_or_path:
        own = _processors().from_pretrained(classifier.module.name_or_path)
    resizes = own is not None and (is_module or getattr(own, "image_size", None))
    if resizes and preprocess is None and image_size is None:
        return own, 3
    *size, channels = _input_shape(classifier)
    if image_size is not None:
        sides = image_size if isinstance(image_size, Sequence) else [image_size] * 2
        size = [_checks.integer("image_size", one) for one in sides]
    if len(size) != 2 or None in size:
        raise ValueError(
            "Nothing says which size of photo this classifier was trained on, so pass "
            "`image_size=`: a side, or (height, width)."
        )
    if preprocess is None and own is not None:
        return {"size": size, "scaling": _scaling(own).tolist()}, channels
    return {"size": size, "scaling": _patches.scaling(classifier, preprocess).tolist()}, channels


def _processors() -> Any:
    return _checks.optional_import("transformers", extra="torch").AutoImageProcessor


def _input_shape(classifier: Any) -> tuple[Any, ...]:
    if isinstance(classifier, keras.layers.TorchModuleWrapper):
        config = classifier.module.config
        size = getattr(config, "image_size", None)
        return *(size if isinstance(size, Sequence) else [size] * 2), config.num_channels
    shapes = [one.shape for one in getattr(classifier, "inputs", None) or ()]
    shapes = shapes or [(classifier.get_build_config() or {}).get("input_shape", ())]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][3] not in (1, 3):
        raise ValueError(
            "`classifier` must take photos alone, (rows, height, width, 1 or 3). "
            f"It takes {list(map(tuple, shapes))}"
        )
    return tuple(shapes[0][1:])


def _processed(processor: Any, photo: Array) -> Array:
    """(height, width, 3): one photo as the classifier gets it."""
    if isinstance(processor, keras.Layer):
        return _backend.to_host(processor(photo[None].astype("float32")))[0].astype("float32")
    image = Image.fromarray(photo.round().clip(0, 255).astype("uint8"))
    return _backend.to_host(processor(image)["pixel_values"][0]).transpose(1, 2, 0)


def _scaling(processor: Any) -> Array:
    def of_colours(colours: Array) -> Array:
        flat = (np.full((_PROBE, _PROBE, 3), one) for one in colours.reshape(-1, 3))
        return np.array([_processed(processor, one).mean(axis=(0, 1), dtype=float) for one in flat])

    return _patches.scaling(None, of_colours)


class Framing:
    """Gives the pixels that a classifier sees, from 0 to 255. Their `scaling` is left to the graph.

    Attributes:
        crop: The part of a photo that they show, or None for all of it.
    """

    def __init__(self, processor: Any) -> None:
        self.processor, self.crop = _from_config(processor), None
        if isinstance(self.processor, dict):
            self.size, self.scaling = tuple(processor["size"]), np.array(processor["scaling"], "f4")
            return
        self.scaling = _scaling(self.processor)
        square, wide = (self._ramps(width) for width in (_PROBE, 2 * _PROBE))
        self.size = square.shape[:2]
        if wide.shape != square.shape or np.diff(wide[:, 0, 1]).min() < -8:
            raise ValueError(
                "The classifier's processor pads photos, or gives them different sizes. Pass "
                "`image_size=`, and they are resized to that."
            )
        down, across = _share(square[:, 0, 1]), _share(square[0, :, 0])
        keeps_shape = _share(wide[0, :, 0]) < 0.75 * across
        if keeps_shape or min(down, across) < 0.98:
            self.crop = Crop(min(down, 1.0), min(across, 1.0), keeps_shape)

    def _ramps(self, width: int) -> Array:
        """What is left of a photo whose red rises to the right, and whose green rises downward."""
        across, down = np.meshgrid(*((np.arange(n) + 0.5) * 255 / n for n in (width, _PROBE)))
        return self(np.stack([across, down, 0 * down], axis=2)).astype(float)

    def __call__(self, photo: Array) -> Array:
        if isinstance(self.processor, dict):
            return (
                photo if photo.shape[:2] == self.size else _photos.sized(photo[None], self.size)[0]
            )
        scaling = self.scaling.astype(float)
        pixels = (_processed(self.processor, photo) - scaling[3]) @ np.linalg.inv(scaling[:3])
        is_whole = np.abs(pixels - pixels.round().clip(0, 255)).max() < 1e-3
        return pixels.round().astype("uint8") if is_whole else pixels.astype("float32")

    def to_config(self) -> dict[str, Any]:
        if isinstance(self.processor, keras.Layer):
            return {"layer": keras.saving.serialize_keras_object(self.processor)}
        if isinstance(self.processor, dict):
            return self.processor
        return {"kind": type(self.processor).__name__, "json": self.processor.to_json_string()}


def _from_config(given: Any) -> Any:
    if isinstance(given, dict) and "layer" in given:
        return keras.saving.deserialize_keras_object(given["layer"])
    if isinstance(given, dict) and "json" in given:
        package = _checks.optional_import("transformers", extra="torch")
        return getattr(package, given["kind"]).from_dict(json.loads(given["json"]))
    return given


def _share(ramp: Array) -> float:
    """How much of the whole ramp from 0 to 255 it covers."""
    return float(np.polyfit(np.arange(len(ramp)) / len(ramp), ramp, 1)[0] / 255)
