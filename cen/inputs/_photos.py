"""Turns photos as people hold them into the pixels that an image model reads."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._types import Array, Tensor
from cen.inputs._geometry import overlaps

_USUAL_CONTRAST = 30.0
_FORM = (
    "Pass one or more photos: (rows, height, width, 3), or a list of arrays or PIL images. Grey "
    "and RGBA work too, with the channels last. For one photo, pass `[photo]`."
)


def read(photos: Any, side: int) -> Array:
    """Checked (rows, height, width, 3) pixels. Large or unequal photos are resized."""
    if isinstance(photos, Sequence) or str(getattr(photos, "dtype", "")) == "object":
        each = [as_rgb(one)[None] for one in photos]
    else:
        each = [batch_as_rgb(_backend.to_host(photos))]
    if not (each and each[0].size):
        raise ValueError(f"{_FORM} Received none.")
    if len({one.shape[1:] for one in each}) > 1 or np.prod(each[0].shape[1:3]) > side**2:
        each = [shrunk(photo, side) for one in each for photo in one]
    return each[0] if len(each) == 1 else np.concatenate(each)


def check_range(photos: Array) -> None:
    """Checks the pixels' range over all the photos together, since a single one may be dark."""
    if photos.dtype == np.uint8:
        return
    lows, highs = photos.min(axis=(1, 2, 3)), photos.max(axis=(1, 2, 3))
    if len(bad := np.flatnonzero(~np.isfinite(lows + highs))):
        raise ValueError(
            f"The photos at positions {_checks.listing(bad)} hold NaN or infinity. Drop them."
        )
    # Bicubic resizing and changes of contrast overshoot a little.
    if lows.min() < -32 or highs.max() > 287 or 0 < highs.max() < 4:
        raise ValueError(
            "Pixels must run from 0 to 255, since the model scales them for its backbone. These "
            f"run from {lows.min():.3g} to {highs.max():.3g}. Multiply photos scaled to 0 to 1 by "
            "255, and leave out any `preprocess_input`."
        )


def as_rgb(photo: Any) -> Array:
    """One array's or PIL image's (height, width, 3) pixels."""
    return batch_as_rgb(_pixels(photo)[None])[0]


def _pixels(photo: Any) -> Array:
    from PIL import Image, ImageOps

    if not isinstance(photo, Image.Image):
        return _backend.to_host(photo)
    upright: Any = ImageOps.exif_transpose(photo)
    if photo.mode.startswith("I"):  # PIL would clip 16 bits to white
        return np.asarray(upright, "float32") / (
            257 if photo.mode != "I" or np.max(upright) > 255 else 1
        )
    return np.asarray(upright if photo.mode == "F" else upright.convert("RGBA"))


def batch_as_rgb(photos: Array) -> Array:
    """The photos in RGB. What is transparent becomes white, as on a page."""
    shape = photos.shape
    if photos.dtype == np.uint16 and photos.max(initial=0) > 255:
        photos = photos / np.float32(257)
    if photos.ndim == 3 and shape[2] > 4:
        photos = photos[..., None]
    if photos.dtype.kind not in "iuf" or photos.ndim != 4 or photos.shape[3] not in (1, 3, 4):
        raise ValueError(f"{_FORM} Received {photos.dtype} values of shape {shape}")
    if photos.shape[3] < 4:
        return np.broadcast_to(photos, (*photos.shape[:3], 3))
    colours, opacity = photos[..., :3], photos[..., 3:]
    if (opacity == 255).all():
        return colours
    check_range(opacity)
    return 255 + (colours - np.float32(255)) * opacity / 255


def shrunk(photo: Array, side: int) -> Array:
    """(1, side, side, 3): a resized photo. Whole numbers stay whole, at a quarter of the memory."""
    from PIL import Image

    if photo.dtype == np.uint8:
        resized = Image.fromarray(photo).resize((side, side), Image.Resampling.BILINEAR)
        return np.asarray(resized)[None]
    return sized(photo[None], side)


def sized(photos: Array, side: int | tuple[int, ...]) -> Array:
    """The resized photos as floats, so that the model is compiled for one type and one size."""
    return _backend.to_host(resize(photos.astype("float32"), side))


def resize(photos: Tensor, side: int | tuple[int, ...]) -> Tensor:
    """Resizes as PIL does: bilinear, antialiased. TensorFlow's cannot be compiled or exported."""
    size = side if isinstance(side, tuple) else (side, side)
    if tuple(photos.shape[1:3]) == size:
        return photos
    down, across = (
        _filter(length, new, keras.backend.standardize_dtype(photos.dtype))
        for length, new in zip(ops.shape(photos)[1:3], size, strict=True)
    )
    return ops.einsum("xw,nywc->nyxc", across, ops.einsum("yh,nhwc->nywc", down, photos))


def _filter(length: Tensor, side: int, dtype: str) -> Tensor:
    """(side, length): how much each old pixel adds to each new one."""
    scale = ops.cast(length, "float32") / side
    old, new = (ops.cast(ops.arange(count), "float32") + 0.5 for count in (length, side))
    weights = ops.relu(1 - ops.abs(old - new[:, None] * scale) / ops.maximum(scale, 1))
    return ops.cast(weights / ops.sum(weights, axis=1, keepdims=True), dtype)


def contrast(photos: Tensor, count: int) -> Tensor:
    """(rows, count, count, 1): the standard deviation of each patch's pixels. About 1 is usual.

    It is never quite zero, so that a model can still learn from flat colours.
    """
    pixels, shares = ops.cast(photos, "float32") - 128, overlaps(count, photos.shape[1])
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype("float32")
    mean, square = (
        ops.einsum("xw,nywc->nyxc", shares, ops.einsum("yh,nhwc->nywc", shares, one))
        for one in (pixels, ops.square(pixels))
    )
    variance = ops.mean(square - ops.square(mean), axis=3, keepdims=True)
    return ops.sqrt(ops.relu(variance) + 1) / _USUAL_CONTRAST
