"""The MLP that reads MNIST's digits, and its budget."""

from keras import layers

OPTIONS = {"epochs": 3, "rate": 0.004}


def network(image):
    return layers.Dense(128, "relu")(layers.Flatten()(image))
