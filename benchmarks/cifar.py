"""The paper's Table 7.4 on CIFAR-10, with a small CNN, and HOG attributes of the grey image.

    python benchmarks/cifar.py [--tune] [--quick]

It reads cifar10-jpeg/ under CEN_DATA if that exists, and otherwise Keras's download.
"""

import io
import os
import tarfile
from pathlib import Path

import common
import experiment
import keras
import numpy as np
from keras import layers
from PIL import Image

import cen
from cen.datasets._images import oriented_gradients

OPTIONS = {"epochs": 6, "rate": 0.005, "atoms": 32}


def read_jpegs(path):
    """An archive of {train,test}/<class>/<number>.jpg."""
    found = {"train": [], "test": []}
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name.endswith(".jpg"):
                split, label = member.name.split("/")[-3:-1]
                image = Image.open(io.BytesIO(archive.extractfile(member).read())).convert("RGB")
                found[split].append((np.asarray(image), label))
    return [
        (np.stack([i for i, _ in rows]), np.unique([c for _, c in rows], return_inverse=True)[1])
        for rows in found.values()
    ]


def read():
    """The training and the test (images, labels)."""
    path = next(Path(os.environ.get("CEN_DATA", "data"), "cifar10-jpeg").glob("*.tar*"), None)
    return read_jpegs(path) if path else keras.datasets.cifar10.load_data()


def load():
    splits = read()
    described = [oriented_gradients(images.mean(axis=3)) for images, _ in splits]
    mean = described[0][0].mean(axis=0)
    return [
        cen.datasets.Dataset(
            context=images.astype("float32") / 128 - 1,
            attributes=values - mean,
            targets=labels.ravel(),
            attribute_names=names,
        )[np.random.default_rng(0).permutation(len(images))]
        for (images, labels), (values, names) in zip(splits, described, strict=True)
    ]


def network(h):
    for filters in (16, 32, 64):
        h = layers.MaxPooling2D()(layers.Conv2D(filters, 3, padding="same")(h))
        h = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(h))
    h = layers.Dense(128, "relu")(layers.Dropout(0.2)(layers.Flatten()(h)))
    return layers.BatchNormalization(momentum=0.9)(h)


def main():
    results = experiment.results("cifar")
    data = experiment.split(*experiment.synthetic((32, 32, 3), 20, 10) if common.QUICK else load())
    models = {
        "CNN": ("Dense", OPTIONS),
        "CEN": ("CEN", OPTIONS | {"kernel_regularizer": keras.regularizers.L2(1e-4)}),
        "spread CEN": ("CEN", OPTIONS | experiment.SPREAD),
        "spread mixture": ("mixture", OPTIONS | experiment.SPREAD),
    }
    runs = {
        name: [
            results.get(f"{name}-{seed}", experiment.run, network, head, *data, seed, options)
            for seed in experiment.seeds(2)
        ]
        for name, (head, options) in models.items()
    }
    mean = experiment.print_errors(runs)
    for name in ("CEN", "spread CEN"):
        gap = mean[name] - mean["CNN"]
        common.print_target(f"{name} within one point of the CNN: {gap:+.2f}", gap <= 1)


if __name__ == "__main__":
    main()
