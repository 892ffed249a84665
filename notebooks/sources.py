"""The notebooks' data.

IMDB, MNIST, CIFAR-10 and SUPPORT2 are downloaded. For the rest, put the files that
docs/benchmarks.md lists under `CEN_DATA`. With `CEN_OFFLINE=1`, small random stand-ins show only
that the code runs.
"""

import json
import os
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import readers
import resnet18
from sklearn.datasets import load_digits

import cen

OFFLINE = bool(os.environ.get("CEN_OFFLINE"))
RNG = np.random.default_rng(0)


def size(real, offline=1):
    return offline if OFFLINE else real


def photos(count):
    """So many training and test (images, labels) of CIFAR-10, with pixels from -1 to 1."""
    if OFFLINE:
        return [(RNG.uniform(-1, 1, (100, 32, 32, 3)).astype("float32"), np.arange(100) % 10)] * 2
    chosen = (
        (images, labels, RNG.permutation(len(images))[:count])
        for images, labels in readers.cifar10()
    )
    return [
        (images[rows].astype("float32") / 128 - 1, labels.ravel()[rows])
        for images, labels, rows in chosen
    ]


def resnet():
    """timm's ResNet-18 without its head, then that head's kernel, bias and class names."""
    if OFFLINE:
        backbone = keras.Sequential([keras.Input((32, 32, 3)), keras.layers.Conv2D(512, 8, 8)])
        return backbone, RNG.normal(size=(512, 50)), np.zeros(50), [f"thing {i}" for i in range(50)]
    from huggingface_hub import hf_hub_download

    weights = resnet18.download_weights()
    config = hf_hub_download("microsoft/resnet-50", "config.json")
    labels = json.loads(Path(config).read_text())["id2label"]
    names = pd.Series([labels[str(i)].split(",")[0] for i in range(1000)])
    names = names.mask(names.duplicated(), names + " (2)").tolist()
    return resnet18.backbone(), weights["fc.weight"].T, weights["fc.bias"], names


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
