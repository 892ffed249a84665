"""The trained pooling models for CIFAR-10."""

import keras
from keras import layers, ops

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.paper import _cifar as cifar

EPOCHS, RATE = cifar.OPTIONS["epochs"], cifar.OPTIONS["rate"]
WEIGHTS = common.Results("benchmarks.explanations.weights")


class Position(layers.Layer):
    """Adds a learnt vector at each place, as a flattened CNN knows where things are."""

    def build(self, shape):
        self.table = self.add_weight(shape[1:], "zeros")

    def call(self, features):
        return features + 3 * self.table


def pooled_model():
    """The CNN's three convolutions. Each of 8 x 8 places sees 18 pixels, and weighs 4 x 4."""
    image = h = keras.Input((32, 32, 3))
    for filters in (16, 32, 64):
        h = layers.Conv2D(filters, 3, padding="same")(h)
        h = layers.MaxPooling2D()(h) if filters < 64 else h
        h = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(h))
    h = layers.ReLU()(Position()(layers.BatchNormalization(momentum=0.9)(layers.Dense(128)(h))))
    patches = ops.transpose(layers.Reshape((8, 4, 8, 12))(image), (0, 1, 3, 2, 4))
    head = cen.layers.ContextualPooling(10, "log_softmax", place_bias=True)
    return keras.Model(image, head(layers.Reshape((8, 8, 48))(patches), context=h))


def trained(factor, seed):
    keras.utils.set_random_seed(seed)
    model, data = pooled_model(), cifar.load()[0]
    wrapped = keras.Sequential(
        [keras.Input((32, 32, 3)), cen.layers.RemovalConsistency(model, factor)]
    )
    arguments = wrapped if factor else model, data.context, data.targets, EPOCHS, RATE
    return WEIGHTS.trained(f"cifar-{factor}-{seed}", model, lambda: experiment.train(*arguments))
