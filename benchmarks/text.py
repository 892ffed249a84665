"""Evidence in place on IMDB and banking77: error beside removal correlation.

    python benchmarks/text.py [imdb] [banking] [step] [--tune] [--quick]

Run `step` on an idle machine, because it compares times.
"""

import functools

import common
import experiment
import imdb as paper
import keras
import numpy as np
import pandas as pd
from keras import layers, ops
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from speed_measures import alternate, trainer

import cen
from cen.datasets import _texts

WORDS, PAIRS = paper.WORDS, paper.PAIRS
CONSISTENT = "pooling, trained for removal"
RATES = {"pooling": 0.009, CONSISTENT: 0.012}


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
    ids = keras.Input((None,), dtype="int32")
    if kind == "network":
        return keras.Model(ids, layers.Dense(2, "log_softmax")(paper.network(ids)))
    if kind == "pooling, defaults":
        h = layers.Conv1D(64, 3, padding="same", activation="relu")(
            layers.Embedding(WORDS, 32)(ids)
        )
        head = cen.layers.ContextualPooling(2, "log_softmax", vocabulary_size=WORDS)
        return keras.Model(ids, head(ids, context=h))
    words = DropWords()(ids) if kind == "pooling" else ids
    small = keras.initializers.RandomUniform(-0.01, 0.01)
    pairs = (ops.pad(words, [(0, 0), (1, 0)])[:, :-1] * WORDS + words) % PAIRS  # that a word ends
    h = layers.Embedding(WORDS, 16, small)(words) + layers.Embedding(PAIRS, 16, small)(pairs)
    h = layers.SpatialDropout1D(0.3)(h * present(words))
    h = layers.Concatenate()([layers.Conv1D(32, 5, padding="same", activation="relu")(h), h])
    if kind == "the same with a Dense head":
        return keras.Model(ids, layers.Dense(2, "log_softmax")(layers.GlobalMaxPooling1D()(h)))
    penalty = keras.regularizers.L2(4e-4 if kind == "pooling" else 0.002)
    options = {"place_bias": True, "kernel_regularizer": penalty}
    head = cen.layers.ContextualPooling(2, "log_softmax", vocabulary_size=WORDS, **options)
    return keras.Model(ids, head(words, context=h))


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
    if common.QUICK:
        return experiment.synthetic((20,), 20, 2, tokens=100)
    train, test = cen.datasets.load_imdb(max_length=length)
    if not experiment.TUNE:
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
    table = pd.read_csv(common.data_file("banking77", "banking77.csv.gz")).sample(
        frac=1, random_state=0
    )
    table["label"] = pd.factorize(table["category"], sort=True)[0]
    tables = experiment.split(*(table[table["split"] == name] for name in ("train", "test")))
    words = [[_texts.split(text) for text in one["text"]] for one in tables]
    vocabulary = _texts.make_vocabulary(words[0], 20_000)
    return tables, [_texts.numbered(one, vocabulary, 48) for one in words], vocabulary


def trained_on_reviews(kind, seed):
    keras.utils.set_random_seed(seed)
    model, data = review_model(kind), reviews()[0]
    learner, options = model, paper.OPTIONS | {"rate": RATES.get(kind, paper.OPTIONS["rate"])}
    if kind == CONSISTENT:
        stack = [keras.Input((None,), dtype="int32"), cen.layers.RemovalConsistency(model, 1)]
        learner = keras.Sequential(stack)
    fit = functools.partial(experiment.train, learner, data.context, data.targets, **options)
    return experiment.once(f"imdb-{kind}-{seed}", model, fit)


def trained_on_requests(kind, seed):
    keras.utils.set_random_seed(seed)
    tables, ids, vocabulary = requests()
    model, labels = request_model(kind, len(vocabulary)), tables[0]["label"].to_numpy()
    fit = functools.partial(
        experiment.train, model, ids[0], labels, 12, 0.005 if kind == "CNN" else 0.01, 64
    )
    return experiment.once(f"banking-{kind}-{seed}", model, fit)


def score(model, ids, labels):
    result = {"error": experiment.error(model.predict(ids, 500, verbose=0), np.asarray(labels))}
    if isinstance(model.layers[-1], cen.layers.ContextualPooling):
        result["removal correlation"] = experiment.removal_correlation(model, ids)
    return result


def imdb():
    def run(kind, seed):
        test = reviews()[1]
        return score(trained_on_reviews(kind, seed), test.context, test.targets)

    results = experiment.results("text-imdb")
    runs = {
        kind: [results.get(f"{kind}-{s}", run, kind, s) for s in experiment.seeds(3)]
        for kind in ("network", "pooling, defaults", "pooling", CONSISTENT)
    }
    means = experiment.print_runs("IMDB", runs)
    for kind in ("pooling", CONSISTENT):
        error, correlation = means[kind].values()
        gap = error - means["network"]["error"]
        common.print_target(f"{kind}: within 0.2 points of the network: {gap:+.2f}", gap <= 0.2)
        for limit in (10, 9):
            common.print_target(f"{kind}: under {limit}% error: {error:.2f}", error < limit)
        common.print_target(f"{kind}: correlation of 0.90: {correlation:.3f}", correlation >= 0.9)


def tfidf():
    train, test = requests()[0]
    model = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=2), LogisticRegression(max_iter=200)
    )
    options = {"tfidfvectorizer__ngram_range": [(1, 1), (1, 2)], "logisticregression__C": [10, 100]}
    rows = np.arange(len(train))
    search = GridSearchCV(model, options, cv=[(rows[rows % 5 > 0], rows[::5])])
    return {
        "error": 100
        * (1 - search.fit(train["text"], train["label"]).score(test["text"], test["label"]))
    }


def banking():
    def run(kind, seed):
        return score(trained_on_requests(kind, seed), requests()[1][1], requests()[0][1]["label"])

    results = experiment.results("text-banking")
    runs = {
        kind: [results.get(f"{kind}-{seed}", run, kind, seed) for seed in experiment.seeds(3)]
        for kind in ("CNN", "pooling")
    }
    means = experiment.print_runs("banking77", {"TF-IDF": [results.get("tfidf", tfidf)]} | runs)
    error, correlation = means.pop("pooling").values()
    for name, peer in means.items():
        common.print_target(
            f"no worse than {name}: {error - peer['error']:+.2f}", error <= peer["error"]
        )
    common.print_target(f"removal correlation of 0.90: {correlation:.3f}", correlation >= 0.9)


def step():
    """The head alone differs: neither model drops words or trains for removal here."""
    data = reviews()[0][:128]
    kinds = (CONSISTENT, "the same with a Dense head")
    ours, plain = alternate(
        *(trainer(review_model(k), data.context, data.targets) for k in kinds), rounds=300
    )
    text = f"a training step at most 15% slower: {1000 * ours:.1f} against {1000 * plain:.1f} ms"
    common.print_target(f"{text}, {ours / plain:.3f} times", ours <= 1.15 * plain)
    head = cen.layers.ContextualPooling(100, vocabulary_size=20_000)
    head.build((None, None), (None, None, 64))
    count = head.count_params()
    common.print_target(f"20,000 words and 100 classes in under 10 million: {count:,}", count < 1e7)


def main():
    for part in common.chosen([imdb] if common.QUICK else [imdb, banking, step]):
        part()


if __name__ == "__main__":
    main()
