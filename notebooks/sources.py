"""The notebooks' data.

IMDB, MNIST, PhysioNet and SUPPORT2 are downloaded. For the rest, put the files that
docs/benchmarks.md lists under `CEN_DATA`. With `CEN_OFFLINE=1`, small random stand-ins show only
that the code runs.
"""

import dataclasses
import os

import keras
import numpy as np
import pandas as pd
import readers
from sklearn.datasets import load_digits

import cen

OFFLINE = bool(os.environ.get("CEN_OFFLINE"))
RNG = np.random.default_rng(0)
_WORDS = ["good", "bad", "not", "very", "the", "film", "was", "funny"]


def size(real, offline=1):
    return offline if OFFLINE else real


def flowers():
    """Photos, and a table with each one's `kind`, `label` and `credit`."""
    if not OFFLINE:
        return readers.flowers()
    table = pd.DataFrame({"label": np.arange(80) % 5, "credit": "nobody"})
    return RNG.integers(256, size=(80, 16, 16, 3), dtype="uint8"), table.assign(kind=table["label"])


def sst():
    """The treebank's training and test tables, with `text` and `label`."""
    if not OFFLINE:
        return readers.sst("train"), readers.sst("test")
    texts = pd.Series([" ".join(RNG.choice(_WORDS, 6)) for _ in range(64)])
    return [pd.DataFrame({"text": texts, "label": 1 * texts.str.contains("good")})] * 2


def _tiny_image_classifier(preset, num_classes, **options):
    backbone = keras.Sequential([keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(4, 4, 4)])
    return cen.models.ImageClassifier(backbone, num_classes, image_size=16, **options)


def _tiny_tokenizer():
    from tokenizers import BertWordPieceTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *_WORDS]
    return BertWordPieceTokenizer({word: i for i, word in enumerate(pieces)})


def _tiny_text_classifier(preset, num_classes, **options):
    backbone = keras.Sequential([keras.layers.Embedding(len(_WORDS) + 4, 4)])
    return cen.models.TextClassifier(backbone, _tiny_tokenizer(), num_classes, **options)


def _tiny_existing_classifier(name, from_model=cen.models.TextClassifier.from_model):
    given = {one: keras.Input((None,), dtype="int32") for one in ("token_ids", "padding_mask")}
    words = keras.layers.Embedding(len(_WORDS) + 4, 2)(given["token_ids"])
    total = keras.ops.sum(words * keras.ops.cast(given["padding_mask"], "float32")[..., None], 1)
    return from_model(keras.Model(given, total), _tiny_tokenizer())


if OFFLINE:  # no preset can be downloaded
    cen.models.ImageClassifier.from_preset = _tiny_image_classifier
    cen.models.TextClassifier.from_preset = _tiny_text_classifier
    cen.models.TextClassifier.from_model = _tiny_existing_classifier


def reviews(length):
    """IMDB's training and test `Dataset`."""
    if not OFFLINE:
        return cen.datasets.load_imdb(max_length=length)
    vocabulary = ["", "[unknown]", "good", "bad", "not", "very", "the", "film", "was", "funny"]
    ids = RNG.integers(2, 10, (300, length)) * (np.arange(length) < 8)
    data = cen.datasets.Dataset(
        context=ids.astype("int32"),
        attributes=ids[:, :1],
        targets=1 * ((ids == 2).sum(axis=1) > (ids == 3).sum(axis=1)),
        attribute_names=["unused"],
        vocabulary=vocabulary,
    )
    return data, data


def intensive_care():
    """PhysioNet's training and test `Dataset`, with hourly series, and death as the target."""
    if OFFLINE:
        data = cen.datasets.make_label_leak(300, leak=False)
        return [dataclasses.replace(data, context=data.context[:, None])] * 2
    return [
        dataclasses.replace(one, context=one.context[:, 1::2], targets=one.targets[:, 1])
        for one in cen.datasets.load_physionet2012()
    ]


def digits():
    """MNIST's training and test (images, labels)."""
    if not OFFLINE:
        return [(one.context, one.targets) for one in cen.datasets.load_mnist()]
    images, labels = load_digits(return_X_y=True)
    images = np.kron(images[:300].reshape(-1, 8, 8) / 16, np.ones((3, 3), "float32"))
    return [(np.pad(images, [(0, 0), (2, 2), (2, 2)])[..., None], labels[:300])] * 2


def census():
    """Adult's X, X_test, y and y_test."""
    if not OFFLINE:
        return readers.adult()
    numbers = {"age": (18, 80), "education-num": (1, 17), "hours-per-week": (10, 70)}
    X = pd.DataFrame({name: RNG.integers(*ends, 400) for name, ends in numbers.items()})
    X["sex"], X["occupation"] = (
        RNG.choice(["Female", "Male"], 400),
        RNG.choice(["Sales", "Tech-support"], 400),
    )
    X["marital-status"] = RNG.choice(["Married-civ-spouse", "Never-married"], 400)
    y = X["education-num"] + 4 * RNG.logistic(size=400) > 10
    return X, X, y, y


def mgus():
    """The table and the outcomes of mgus2, with times in months."""
    if not OFFLINE:
        return readers.mgus2()
    X = pd.DataFrame(
        RNG.normal([70, 13, 1.2, 1.2], [12, 2, 0.2, 0.3], (300, 4)),
        columns=["age", "hgb", "creat", "mspike"],
    )
    times = RNG.exponential(np.c_[np.full((300, 2), 500), 200 * np.exp(3.5 - X["age"] / 20)])
    y = pd.DataFrame({"time": times.min(axis=1), "event": times.argmin(axis=1)})
    return X.assign(sex=RNG.choice(["F", "M"], 300)), y


def hospital():
    """SUPPORT2's first 60 days. A stay ends with death (1) or with discharge (2)."""
    if OFFLINE:
        X, y = mgus()
        return X[["age", "sex"]].assign(disease=RNG.choice(["CHF", "Lung Cancer"], 300)), y
    from cen.datasets._support2 import read_table

    table = read_table()
    died, days = (table["death"] == 1) & (table["d.time"] <= table["slos"]), table["slos"]
    X = table[["age", "sex", "dzgroup"]].rename(columns={"dzgroup": "disease"})
    return X, pd.DataFrame({"time": days.clip(upper=60), "event": (2 - died) * (days <= 60)})


def rentals():
    """Listings with a `title`, a `price` and a `host`."""
    if not OFFLINE:
        return readers.rentals()
    table = pd.DataFrame(RNG.normal(size=(400, 2)), columns=["latitude", "longitude"])
    table["title"] = [
        " ".join(RNG.choice(["loft", "cozy", "luxury", "room"], 2)) for _ in range(400)
    ]
    table["room_type"], table["neighbourhood_group"] = RNG.choice(["a", "b"], (2, 400))
    table["neighbourhood"] = table["neighbourhood_group"]
    price = np.exp(RNG.normal(table["title"].str.count("loft") + table["latitude"], 0.3))
    return table.assign(price=price, host=np.arange(400))


def stays():
    """PhysioNet's fixed columns and hourly `measurements`, and each stay's outcome in days."""
    if OFFLINE:
        X, y = mgus()
        series = RNG.normal(np.log(y["time"].to_numpy())[:, None, None], 1, (300, 8, 2))
        return X[["age"]].assign(measurements=list(series)), y.assign(event=y["event"] > 0)
    table = readers.intensive_care()
    return table, pd.DataFrame({"time": table.pop("days"), "event": table.pop("died")})


def sentences():
    """UD English EWT's training and test sentences, each a list of (word, tag)."""
    if not OFFLINE:
        return readers.english_ewt("train"), readers.english_ewt("test")
    pairs = [
        ("I", "PRON"),
        ("think", "VERB"),
        ("that", "SCONJ"),
        ("that", "DET"),
        ("that", "PRON"),
        ("dog", "NOUN"),
    ]
    return [[[pairs[i] for i in RNG.permutation(6)] for _ in range(100)]] * 2
