"""CIFAR-10 with HOG attributes, and its network and budget."""

import functools

import numpy as np
from keras import layers

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks import _readers as readers
from cen.datasets._images import oriented_gradients

OPTIONS = {"epochs": 6, "rate": 0.005, "atoms": 32}


def _read():
    splits = readers.cifar10()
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


@functools.cache
def load():
    """The training rows, and the rows to score on."""
    if common.options.quick:
        return experiment.split(*experiment.synthetic((32, 32, 3), 20, 10))
    return experiment.split(*_read())


def network(h):
    for filters in (16, 32, 64):
        h = layers.MaxPooling2D()(layers.Conv2D(filters, 3, padding="same")(h))
        h = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(h))
    h = layers.Dense(128, "relu")(layers.Dropout(0.2)(layers.Flatten()(h)))
    return layers.BatchNormalization(momentum=0.9)(h)
