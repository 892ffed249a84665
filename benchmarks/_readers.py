"""Readers of the public data sets that the benchmarks use."""

import gzip
import io
import os
import re
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from cen.datasets import _physionet

ADULT = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)


def _data_folder():
    return Path(os.environ.get("CEN_DATA", "data"))


def data_file(*names):
    path = _data_folder().joinpath(*names)
    if not path.exists():
        raise SystemExit(f"{path} is missing. Set CEN_DATA, and see docs/datasets.md.")
    return path


def with_categories(table):
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def _adult_file(name, skip):
    path = data_file("adult", name)
    table = pd.read_csv(
        path, names=ADULT.split(), skiprows=skip, skipinitialspace=True, na_values="?"
    )
    labels = table.pop("income").str.startswith(">")
    return with_categories(table), labels


def adult():
    """X, X_test, y and y_test, in the publisher's split."""
    (X, y), (X_test, y_test) = _adult_file("adult.data.gz", 0), _adult_file("adult.test.gz", 1)
    return X, X_test, y, y_test


def mgus2():
    """The table, and outcomes in months. Event 1 is a malignancy, and 2 is death without one."""
    table = pd.read_csv(data_file("mgus2", "mgus2.csv.gz"))
    progressed = table["pstat"] == 1
    time = table["ptime"].where(progressed, table["futime"])
    event = (2 * table["death"]).mask(progressed, 1)
    y = pd.DataFrame({"time": time.astype(float), "event": event.astype(int)})
    return table[["age", "sex", "hgb", "creat", "mspike"]], y


def _jpegs(path):
    """An archive of {train,test}/<class>/<number>.jpg."""
    found = {"train": [], "test": []}
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name.endswith(".jpg"):
                split, label = member.name.split("/")[-3:-1]
                image = Image.open(io.BytesIO(archive.extractfile(member).read())).convert("RGB")
                found[split].append((np.asarray(image), label))
    return [
        (np.stack([i for i, _ in rows]), np.unique([c for _, c in rows], return_inverse=True)[1])
        for rows in found.values()
    ]


def cifar10():
    """The training and the test (images, labels), from cifar10-jpeg/ or else Keras's download."""
    path = next((_data_folder() / "cifar10-jpeg").glob("*.tar*"), None)
    if path:
        return _jpegs(path)
    import keras  # slow to import, and the other readers do without it

    return keras.datasets.cifar10.load_data()


def english_ewt(split):
    """The sentences of "train", "dev" or "test", each a list of (word, tag)."""
    path = data_file("ud-english-ewt", f"en_ewt-ud-{split}.conllu.gz")
    with gzip.open(path, "rt", encoding="utf-8") as file:
        blocks = [
            [line.split("\t") for line in block.split("\n")]
            for block in file.read().strip().split("\n\n")
        ]
    return [[(line[1], line[3]) for line in block if line[0].isdigit()] for block in blocks]


def sst(split):
    """The Stanford Sentiment Treebank's binary task: a line for each sentence that is not neutral.

    `words` and `ratings` hold its words, and people's rating of each from 0 to 4.
    """
    lines = []
    with gzip.open(data_file("sst", f"{split}.txt.gz"), "rt", encoding="utf-8") as trees:
        for tree in trees:
            ratings, words = zip(*re.findall(r"\((\d) ([^()]+)\)", tree), strict=True)
            words = [{"-LRB-": "(", "-RRB-": ")"}.get(w, w).replace("\\", "") for w in words]
            if tree[1] != "2":
                lines.append((" ".join(words), int(tree[1] > "2"), words, list(map(int, ratings))))
    return pd.DataFrame(lines, columns=["text", "label", "words", "ratings"])


def banking77():
    """A line for each request, in a fixed shuffled order: `text`, `label` and `split`."""
    table = pd.read_csv(data_file("banking77", "banking77.csv.gz")).sample(frac=1, random_state=0)
    return table.assign(label=pd.factorize(table["category"], sort=True)[0])


def imdb():
    """The training and the test table, each in a fixed shuffled order: `text` and `label`."""
    from cen.datasets._imdb import read_reviews

    tables = [pd.DataFrame(split, columns=["text", "label"]) for split in read_reviews()]
    return [one.assign(text=one["text"].str.replace("<br />", "\n")) for one in tables]


def flowers(side=224):
    """Photos cut to a square, in a fixed shuffled order, and a table: `kind`, `label`, `credit`."""
    with tarfile.open(data_file("flowers", "flower_photos.tgz")) as archive:
        files = {
            member.name.split("/", 1)[1]: archive.extractfile(member).read()
            for member in archive
            if member.isfile()
        }
    credits = dict(re.findall(r"(\S+\.jpg) CC-BY by (.+)", files.pop("LICENSE.txt").decode()))
    names = pd.Series(np.random.default_rng(0).permutation(sorted(files)))
    photos = [Image.open(io.BytesIO(files[name])).convert("RGB") for name in names]
    table = pd.DataFrame({"kind": names.str.split("/").str[0], "credit": names.map(credits)})
    table["label"] = pd.factorize(table["kind"], sort=True)[0]
    return np.stack([ImageOps.fit(photo, (side, side)) for photo in photos]), table


def rentals():
    """Listings with a price: their columns and `title`, the `price`, and a code for the `host`."""
    table = pd.read_csv(data_file("nyc-rentals", "nyc-rentals.csv.gz"), parse_dates=["last_review"])
    levels = dict.fromkeys(["neighbourhood_group", "neighbourhood", "room_type"], "category")
    return table[table["price"] > 0].astype(levels).reset_index(drop=True)


def intensive_care():
    """A line for each stay: its fixed columns, `days`, `died`, and its `measurements`.

    Those are a table of 48 hours by 37 variables, with NaN where nothing was measured.
    """
    outcomes = _physionet._read_outcomes(data_file("physionet2012", "Outcomes-a.txt"))
    outcomes = outcomes[outcomes["Length_of_stay"] >= 0]
    records = _physionet._read_records(data_file("physionet2012", "set-a.tar.gz"))
    records = records[records["Value"] >= 0].assign(hour=(records["minute"] // 60).clip(upper=47))
    is_fixed = records["Parameter"].isin(["Age", "Gender", "ICUType"])
    table = records[is_fixed].pivot_table("Value", "stay", "Parameter").reindex(outcomes.index)
    table["Gender"] = table["Gender"].map({0: "female", 1: "male"}).astype("category")
    table["ICUType"] = table["ICUType"].map(_physionet._UNITS).astype("category")
    timed = records[~is_fixed & (records["Parameter"] != "Height")]
    hourly = timed.pivot_table("Value", ["stay", "hour"], "Parameter").rename_axis(columns=None)
    hourly = hourly.reindex(pd.MultiIndex.from_product([outcomes.index, range(48)]))
    table["measurements"] = [hourly.loc[stay].rename_axis("hour") for stay in outcomes.index]
    died = outcomes["In-hospital_death"] == 1
    days = outcomes["Survival"].where(died, outcomes["Length_of_stay"])
    return table.rename_axis(columns=None).assign(days=days, died=died)
