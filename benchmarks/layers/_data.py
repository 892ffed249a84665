"""Real tasks with a context and attributes. Each gives training rows, test rows and groups."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit

import cen
from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.chains import ocr
from benchmarks.paper import poverty as satellites
from cen.datasets import _tables

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ASPECTS = ("food", "ambiance", "service", "noise")


class Rows(NamedTuple):
    """A Dataset, and the numbers of the groups that a split must keep whole."""

    data: cen.datasets.Dataset
    groups: np.ndarray

    def take(self, rows):
        return Rows(self.data[rows], self.groups[rows])

    def split(self, seed, share=0.2):
        return [self.take(rows) for rows in split(self.groups, seed, share)]


def split(groups, seed=0, share=0.2):
    return next(
        GroupShuffleSplit(1, test_size=share, random_state=seed).split(groups, None, groups)
    )


def ungrouped(*datasets):
    return [Rows(one, np.arange(len(one))) for one in datasets]


def embedder():
    """A function from texts to MiniLM's mean token vectors."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    model = transformers.AutoModel.from_pretrained(MINILM)

    def run(texts):
        texts, places = np.unique(np.array(texts, object), return_inverse=True)
        vectors = np.zeros((len(texts), model.config.hidden_size), "float32")
        for rows in np.array_split(np.argsort([len(one) for one in texts]), 1 + len(texts) // 64):
            batch = tokenizer(list(texts[rows]), padding=True, truncation=True, return_tensors="pt")
            with torch.no_grad():
                states, mask = model(**batch).last_hidden_state, batch["attention_mask"][..., None]
            vectors[rows] = (states * mask).sum(1) / mask.sum(1)
        return vectors[places]

    return run


def embed(name, texts):
    """The texts' vectors, which are computed once."""
    path = common.Results(__name__).path(f"{name}.npy")
    if not path.exists():
        np.save(path, embedder()(texts))
    return np.load(path)


def from_table(table, context, targets, groups):
    groups = pd.factorize(groups)[0]
    train, test = split(groups)
    attributes, names = _tables.encode(table, np.isin(np.arange(len(table)), train))
    data = cen.datasets.Dataset(
        context=context, attributes=attributes, targets=targets, attribute_names=names
    )
    return [Rows(data, groups).take(rows) for rows in (train, test)]


def icu_survival():
    """The series has one step an hour."""
    both = cen.datasets.load_physionet2012()
    return ungrouped(*(dataclasses.replace(one, context=one.context[:, 1::2]) for one in both))


def icu_death():
    both = (one.data for one in icu_survival())
    return ungrouped(*(dataclasses.replace(one, targets=one.targets[:, 1]) for one in both))


def support2():
    return ungrouped(*cen.datasets.load_support2())


def rentals():
    table = pd.read_csv(readers.data_file("nyc-rentals", "nyc-rentals.csv.gz"))
    table = table[table["price"] > 0].reset_index(drop=True)
    columns = table[["neighbourhood_group", "room_type", "latitude", "longitude"]]
    counts = table.filter(regex="nights|reviews|listings|availability")
    context = embed("rentals", table["title"].fillna(""))
    prices = np.log(table["price"].to_numpy("float32"))
    return from_table(columns.join(np.log1p(counts)), context, prices, table["host"])


def cebab():
    table = pd.read_csv(readers.data_file("cebab", "cebab.csv.gz"), dtype={"original_id": str})
    table["rating"] = pd.to_numeric(table["review_majority"], errors="coerce")
    table = table.dropna(subset=["rating", "description"]).reset_index(drop=True)
    aspects = pd.DataFrame({name: table[f"{name}_aspect_majority"] for name in ASPECTS})
    aspects = aspects.where(aspects.isin(["Positive", "Negative"]), "unknown")
    context, stars = embed("cebab", table["description"]), table["rating"].to_numpy("int32")
    return from_table(aspects, context, stars - 1, table["original_id"])


def poverty():
    *arrays, places = satellites.load()
    train, test = split(places)
    data = satellites.scaled(*arrays, train)
    return [Rows(data, places).take(rows) for rows in (train, test)]


def letters():
    """A word's pixels are both context and attributes. It is padded with zeros."""

    def padded(words):
        pixels = np.zeros((len(words), max(ocr.LENGTHS), 128), "float32")
        tags = np.zeros(pixels.shape[:2], "int32")
        for row, (own, _, labels) in enumerate(words):
            pixels[row, : len(own)], tags[row, : len(own)] = own, labels
        names = [f"pixel {i}" for i in range(128)]
        return cen.datasets.Dataset(
            context=pixels, attributes=pixels, targets=tags, attribute_names=names
        )

    return ungrouped(padded(ocr.read("train")), padded(ocr.read("test")))
