"""The data and the trained models for IMDB and banking77."""

import functools

import keras
import numpy as np
from keras import layers, ops

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks import _readers as readers
from benchmarks.paper import _imdb
from benchmarks.paper._imdb import WORDS
from cen.datasets import _texts

CONSISTENT = "pooling, trained for removal"
WEIGHTS = common.Results("benchmarks.explanations.weights")


class DropWords(layers.Layer):
    """Turns random words into padding, in training."""

    def __init__(self, rate=0.15):
        super().__init__()
        self.rate, self.seeds = rate, keras.random.SeedGenerator()

    def call(self, ids, training=False):
        if not training:
            return ids
        return ids * ops.cast(
            keras.random.uniform(ops.shape(ids), seed=self.seeds) > self.rate, "int32"
        )


def present(ids):
    return ops.cast(ids[..., None] > 0, "float32")


def review_model(kind):
    """The pooled ones have the layers' defaults, so nothing is chosen on any rows."""
    ids = keras.Input((None,), dtype="int32")
    if kind == "network":
        return keras.Model(ids, layers.Dense(2, "log_softmax")(_imdb.network(ids)))
    h = layers.Conv1D(64, 3, padding="same", activation="relu")(layers.Embedding(WORDS, 32)(ids))
    if kind == "the same with a Dense head":
        return keras.Model(ids, layers.Dense(2, "log_softmax")(layers.GlobalMaxPooling1D()(h)))
    head = cen.layers.ContextualPooling(2, "log_softmax", vocabulary_size=WORDS)
    return keras.Model(ids, head(ids, context=h))


def request_model(kind, size):
    """Each kind has the rates that did best on validation rows."""
    ids = keras.Input((None,), dtype="int32")
    words = DropWords(0.25 if kind == "CNN" else 0.15)(ids)
    h = layers.SpatialDropout1D(0.2 if kind == "CNN" else 0.35)(
        layers.Embedding(size, 64)(words) * present(words)
    )
    h = layers.Conv1D(256, 3, padding="same", activation="relu")(h)
    if kind == "CNN":
        h = layers.Dropout(0.3)(layers.GlobalMaxPooling1D()(h))
        return keras.Model(ids, layers.Dense(77, "log_softmax")(h))
    options = {"place_bias": True, "kernel_regularizer": keras.regularizers.L2(0.01)}
    head = cen.layers.ContextualPooling(77, "log_softmax", vocabulary_size=size, **options)
    return keras.Model(ids, head(words, context=layers.SpatialDropout1D(0.5)(h)))


@functools.cache
def reviews(length=400):
    if common.options.quick:
        return experiment.synthetic((20,), 20, 2, tokens=100)
    train, test = cen.datasets.load_imdb(max_length=length)
    if not common.options.tune:
        return train, test
    # The test reviews are of other films, so validate on other films too. Files are numbered film
    # by film, and the loader shuffles their sorted names.
    names = sorted(f"{label}/{number}_" for label in ("neg", "pos") for number in range(12_500))
    is_held = np.array(
        [int(n[4:-1]) >= 10_000 for n in np.random.default_rng(0).permutation(names)]
    )
    return train[~is_held], train[is_held]


@functools.cache
def requests():
    """Training and test tables, with the columns `text` and `label`; their ids; the vocabulary."""
    table = readers.banking77()
    tables = experiment.split(*(table[table["split"] == name] for name in ("train", "test")))
    words = [[_texts.split(text) for text in one["text"]] for one in tables]
    vocabulary = _texts.make_vocabulary(words[0], 20_000)
    return tables, [_texts.numbered(one, vocabulary, 48) for one in words], vocabulary


def trained_on_reviews(kind, seed):
    keras.utils.set_random_seed(seed)
    model, data = review_model(kind), reviews()[0]
    learner = model
    if kind == CONSISTENT:
        stack = [keras.Input((None,), dtype="int32"), cen.layers.RemovalConsistency(model)]
        learner = keras.Sequential(stack)
    fit = functools.partial(experiment.train, learner, data.context, data.targets, **_imdb.OPTIONS)
    return WEIGHTS.trained(f"imdb-{kind}-{seed}", model, fit)


def trained_on_requests(kind, seed):
    keras.utils.set_random_seed(seed)
    tables, ids, vocabulary = requests()
    model, labels = request_model(kind, len(vocabulary)), tables[0]["label"].to_numpy()
    fit = functools.partial(
        experiment.train, model, ids[0], labels, 12, 0.005 if kind == "CNN" else 0.01, 64
    )
    return WEIGHTS.trained(f"banking-{kind}-{seed}", model, fit)


def presence(ids, size=2000):
    """Which of the commonest words each text holds."""
    found = np.zeros((len(ids), size + 3), "float32")
    np.put_along_axis(found, ids.clip(max=size + 2), 1, axis=1)
    return found[:, 2:-1]
