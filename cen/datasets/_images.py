"""Interpretable attributes of grey images, (rows, height, width)."""

import numpy as np
from PIL import Image

from cen._types import Array

_CELL = 3
_ORIENTATIONS = 9


def pixels(images: Array, side: int) -> tuple[Array, list[str]]:
    """The images, resized bicubically and flattened row by row."""
    resized = [
        np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC))
        for image in images
    ]
    names = [f"pixel ({row}, {column})" for row in range(side) for column in range(side)]
    return np.reshape(resized, (len(images), -1)).astype("float32"), names


def oriented_gradients(images: Array) -> tuple[Array, list[str]]:
    """Histograms of oriented gradients: nine directions in each 3 x 3 cell, L2-normalised.

    The values equal scikit-image's `hog`, which takes one image at a time and is far slower.
    """
    rows, columns = images.shape[1] // _CELL, images.shape[2] // _CELL
    chunks = [_histograms(images[i : i + 2000], rows, columns) for i in range(0, len(images), 2000)]
    cells = np.ndindex(rows, columns, _ORIENTATIONS)
    names = [f"cell ({y}, {x}) at {turn * 180 // _ORIENTATIONS}°" for y, x, turn in cells]
    return np.concatenate(chunks), names


def _histograms(images: Array, rows: int, columns: int) -> Array:
    grey = images.astype(float)
    down, right = np.zeros((2, *grey.shape))
    down[:, 1:-1] = grey[:, 2:] - grey[:, :-2]
    right[:, :, 1:-1] = grey[:, :, 2:] - grey[:, :, :-2]
    down, right = (one[:, : rows * _CELL, : columns * _CELL] for one in (down, right))

    bins = (np.rad2deg(np.arctan2(down, right)) % 180 // (180 / _ORIENTATIONS)).astype(int)
    image, y, x = np.indices(bins.shape, sparse=True)
    slots = ((image * rows + y // _CELL) * columns + x // _CELL) * _ORIENTATIONS + bins
    size = len(images) * rows * columns * _ORIENTATIONS
    totals = np.bincount(slots.ravel(), np.hypot(down, right).ravel(), size) / _CELL**2
    cells = totals.reshape(-1, _ORIENTATIONS)
    cells /= np.sqrt((cells**2).sum(axis=1, keepdims=True) + 1e-10)
    return cells.reshape(len(images), -1).astype("float32")
