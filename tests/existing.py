"""Small classifiers that a user might already have."""

import functools

import keras
import numpy as np
import tokenizers
from keras import layers, ops

from cen.models import ImageClassifier

WORDS = [f"w{letter}{number}" for letter in "abcd" for number in range(5)]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, "##s"]
EFFECTS = np.random.default_rng(0).standard_normal((len(PIECES), 3)).astype("float32")


def tokenizer():
    return tokenizers.BertWordPieceTokenizer({one: i for i, one in enumerate(PIECES)})._tokenizer


def texts(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, rng.integers(3, 7), replace=False)) for _ in range(count)]


@keras.saving.register_keras_serializable("tests")
class Short(layers.Embedding):
    max_sequence_length = 12


def of_texts(outputs=3, activation=None):
    """Its logits are the sum of its tokens' `EFFECTS`, plus a tenth for each in a second text."""
    names = ("token_ids", "padding_mask", "segment_ids")
    given = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    table = Short(len(PIECES), outputs, weights=EFFECTS[:, :outputs])
    mask, second = (ops.cast(given[name], "float32")[..., None] for name in names[1:])
    total = ops.sum((table(given["token_ids"]) + 0.1 * second) * mask, axis=1)
    return keras.Model(
        given, layers.Dense(outputs, activation, kernel_initializer="identity")(total)
    )


def photos(count, shape=(8, 12, 3), seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, *shape), dtype="uint8")


def of_photos(*head, shape=(8, 12, 3)):
    """Its score is a sum over 4 by 4 regions, which do not see each other."""
    patch = shape[0] // 4, shape[1] // 4
    first = [layers.Rescaling(1 / 32, -4), layers.Conv2D(6, patch, patch, activation="tanh")]
    return keras.Sequential([keras.Input(shape), *first, layers.GlobalAveragePooling2D(), *head])


@functools.cache
def of_many_classes():
    model = ImageClassifier.from_model(of_photos(layers.Dense(300, "softmax")))
    model.fit(photos(40), epochs=2, verbose=0)
    return model, photos(40)
