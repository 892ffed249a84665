"""The network and the budget for IMDB."""

import keras
from keras import layers, ops

WORDS, PAIRS = 20_002, 200_003
OPTIONS = {"epochs": 2, "rate": 0.004, "batch": 128}


def network(words):
    """Reads each word with the pair that it starts, then pools over the review."""
    real = ops.cast(words[:, :-1, None] > 0, "float32")
    pairs = (words[:, :-1] * WORDS + words[:, 1:]) % PAIRS
    small = keras.initializers.RandomUniform(-0.01, 0.01)
    h = layers.Embedding(WORDS, 16, small)(words[:, :-1]) + layers.Embedding(PAIRS, 16, small)(
        pairs
    )
    h = layers.SpatialDropout1D(0.3)(h * real)
    phrases = layers.GlobalMaxPooling1D()(layers.Conv1D(32, 5, activation="relu")(h))
    total = ops.sum(h, axis=1) / ops.sqrt(ops.sum(real, axis=1) + 1)
    return layers.Dropout(0.3)(layers.Concatenate()([phrases, total]))
