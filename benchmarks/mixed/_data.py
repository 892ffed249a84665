"""Real tables with texts, photos and series, and their splits."""

import functools
import tarfile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import _common as common
from benchmarks import _readers as readers

MINILM, RESNET = "hf://sentence-transformers/all-MiniLM-L6-v2", "hf://timm/resnet18.a1_in1k"


class Task(NamedTuple):
    X: pd.DataFrame
    y: Any
    groups: np.ndarray

    def take(self, rows):
        return Task(self.X[rows], self.y[rows], self.groups[rows])

    def splits(self):
        """Each split's training and test masks. No split tests on the two fifths that tune."""
        codes = pd.factorize(self.groups)[0]
        fold = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % 5
        return [(fold != one, fold == one) for one in ((3, 4) if common.options.tune else range(3))]

    def shuffled(self, columns):
        """With each of these columns' cells given to other rows."""
        order = np.random.default_rng(0).permutation(len(self.X))
        return self._replace(X=self.X.assign(**{c: self.X[c].to_numpy()[order] for c in columns}))


@functools.cache
def rentals():
    table = readers.rentals()
    return Task(
        table.drop(columns=["price", "host"]), np.log(table["price"]), table["host"].to_numpy()
    )


@functools.cache
def cebab():
    """The reviews that have a rating. `original_id` joins a review to people's edits of it."""
    table = pd.read_csv(readers.data_file("cebab", "cebab.csv.gz"), dtype={"original_id": str})
    table["rating"] = pd.to_numeric(table["review_majority"], errors="coerce")
    table = table.dropna(subset=["rating", "description"]).reset_index(drop=True)
    return Task(table[["description"]], table["rating"], table["original_id"].to_numpy())


@functools.cache
def houses():
    table = pd.read_csv(readers.data_file("houses", "houses.csv"), dtype={"zip_code": "category"})
    folder = common.Results(__name__).path("houses")
    if not folder.exists():
        with tarfile.open(readers.data_file("houses", "photos.tar")) as archive:
            archive.extractall(folder, filter="data")
    for view in ("frontal", "kitchen"):
        table[view] = [str(folder / f"{house}_{view}.jpg") for house in table["house"]]
    return Task(
        table.drop(columns=["house", "price"]), np.log(table["price"]), table["house"].to_numpy()
    )


@functools.cache
def icu():
    """The target is a table of `time` and `event`."""
    table = readers.intensive_care().reset_index(drop=True)
    y = pd.DataFrame({"time": table.pop("days"), "event": table.pop("died").astype(int)})
    return Task(table, y, np.arange(len(table)))
