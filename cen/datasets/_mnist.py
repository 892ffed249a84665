"""MNIST, by LeCun, Cortes and Burges."""

import gzip
from pathlib import Path

import numpy as np

from cen import _checks
from cen._types import Array
from cen.datasets import _files, _images
from cen.datasets._dataset import Dataset

_URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
_ROWS = {"train": 60_000, "test": 10_000}


def load_mnist(attributes: str = "pixels") -> tuple[Dataset, Dataset]:
    """Loads MNIST's 60,000 training and 10,000 test digits.

    The context is the image, (rows, 28, 28, 1), from 0 to 1. Attributes are centred on their
    training means and divided by one common standard deviation, so their weights are comparable
    and a rarely inked pixel is not blown up.

    Args:
        attributes: `"pixels"` for the image resized to 20 x 20 (400 attributes), or `"hog"` for
            histograms of oriented gradients over 3 x 3 cells (729).

    Returns:
        The training and the test `Dataset`.
    """
    _checks.choice("attributes", attributes, ("pixels", "hog"))
    splits = _files.load("mnist", _URL, _read, also=("train-images-idx3-ubyte.gz",))
    described = [
        _images.pixels(images, 20) if attributes == "pixels" else _images.oriented_gradients(images)
        for images, _ in splits
    ]
    mean = described[0][0].mean(axis=0, dtype=float).astype("float32")
    scale = float((described[0][0] - mean).std())
    train, test = (
        Dataset(
            context=images[..., None].astype("float32") / 255,
            attributes=(values - mean) / scale,
            targets=labels.astype("int32"),
            attribute_names=names,
        )
        for (images, labels), (values, names) in zip(splits, described, strict=True)
    )
    return train, test


def _read(path: Path) -> list[tuple[Array, Array]]:
    if path.suffix == ".npz":
        with path.open("rb") as file, np.load(file) as archive:
            splits = [(archive[f"x_{split}"], archive[f"y_{split}"]) for split in _ROWS]
    else:
        splits = [_read_idx(path.parent, prefix) for prefix in ("train", "t10k")]
    for (images, labels), rows in zip(splits, _ROWS.values(), strict=True):
        if images.shape != (rows, 28, 28) or images.dtype != np.uint8 or labels.shape != (rows,):
            raise ValueError(
                f"expected {rows} labelled 28 x 28 images of bytes, and found {images.dtype} "
                f"images of shape {images.shape} with {len(labels)} labels"
            )
        if not np.array_equal(np.unique(labels), range(10)):
            raise ValueError(f"expected the labels 0 to 9, and found {np.unique(labels)}")
    return splits


def _read_idx(folder: Path, prefix: str) -> tuple[Array, Array]:
    files = (folder / f"{prefix}-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1"))
    images, labels = (np.frombuffer(gzip.decompress(one.read_bytes()), np.uint8) for one in files)
    return images[16:].reshape(-1, 28, 28), labels[8:]  # after the headers
