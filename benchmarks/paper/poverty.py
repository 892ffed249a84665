"""The paper's Table 7.2, on African LSMS survey clusters (Yeh et al. 2020).

    python -m benchmarks paper.poverty [--tune] [--quick]

The context is a cluster's satellite band histograms and night lights, and the attributes are its
mean survey answers. A cluster is poor if its consumption is below the median of its country and
year. Five folds keep each location on one side.
"""

import keras
import numpy as np
import pandas as pd
from keras import layers
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks import _readers as readers

SURVEY = [
    "rooms",
    "electric",
    "phone",
    "radio",
    "tv",
    "auto",
    "floor_qual",
    "toilet_qual",
    "watsup_qual",
]
OPTIONS = {"epochs": 30, "rate": 0.01, "batch": 64, "atoms": 32}


def load():
    """Returns satellite features, survey answers, labels and locations."""
    folder = readers.data_file("lsms-africa")
    table = pd.read_csv(next(folder.glob("*.csv*"))).astype({"lat": "float32", "lon": "float32"})
    with np.load(next(folder.glob("*.npz"))) as file:
        arrays = dict(file)
    key = ["lat", "lon", "year"]
    images = pd.DataFrame(arrays["locs"], columns=key[:2]).assign(year=arrays["years"])
    images = images.reset_index(names="image").drop_duplicates(key)
    table = table.dropna(subset=["total_cons_ann", *SURVEY]).drop_duplicates(key, keep=False)
    table = table.merge(images, on=key)
    bands = arrays["image_hists"] / arrays["image_hists"].sum(axis=2, keepdims=True)
    lights = np.log1p(np.stack([arrays["nls_center"], arrays["nls_mean"]], axis=1).clip(0))
    satellite = np.hstack([np.sqrt(bands).reshape(len(bands), -1), lights])[table["image"]]
    median = table.groupby(["country", "year"])["total_cons_ann"].transform("median")
    poor = (table["total_cons_ann"] < median).to_numpy(int)
    return satellite, table[SURVEY].to_numpy(), poor, table.groupby(key[:2]).ngroup().to_numpy()


def scaled(satellite, survey, poor, train):
    reduce = make_pipeline(PCA(min(32, satellite.shape[1] - 2), random_state=0), StandardScaler())
    bands = reduce.fit(satellite[train, :-2]).transform(satellite[:, :-2])
    rest = np.hstack([satellite[:, -2:], survey])
    rest = StandardScaler().fit(rest[train]).transform(rest).astype("float32")
    return cen.datasets.Dataset(
        context=np.hstack([bands, rest[:, :2]]).astype("float32"),
        attributes=rest[:, 2:],
        targets=poor,
        attribute_names=SURVEY,
    )


def make_fold(satellite, survey, poor, train, test):
    data = scaled(satellite, survey, poor, train)
    return experiment.split(data[np.random.default_rng(0).permutation(train)], data[test])


def network(context):
    return layers.Dropout(0.5)(layers.Dense(64, "relu")(layers.Dropout(0.2)(context)))


def run(name, train, test):
    if name.startswith("logistic"):
        field = "context" if "satellite" in name else "attributes"
        model = GridSearchCV(
            LogisticRegression(), {"C": np.logspace(-3, 2, 6)}, scoring="neg_log_loss"
        )
        predicted = model.fit(getattr(train, field), train.targets).predict_proba(
            getattr(test, field)
        )
        result = {"error": experiment.error(predicted, test.targets)}
    else:
        if name == "MLP on both":
            train, test = (
                cen.datasets.Dataset(**vars(one) | {"context": np.hstack(one.inputs)})
                for one in (train, test)
            )
        head = "Dense" if name.startswith("MLP") else name
        penalty = keras.regularizers.L2(1e-4)
        model = experiment.fit(network, head, train, 0, kernel_regularizer=penalty, **OPTIONS)
        predicted, result = model.predict_on_batch(test.inputs), experiment.errors(model, test)
    accuracies = {key: 100 - value for key, value in result.items()}
    return {"auc": 100 * roc_auc_score(test.targets, predicted[:, 1]), **accuracies}


def main():
    if common.options.quick:
        data = experiment.synthetic((10,), len(SURVEY), 2)[0]
        *arrays, places = data.context, data.attributes, data.targets, np.arange(len(data))
    else:
        *arrays, places = load()
    splits = GroupKFold(5, shuffle=True, random_state=0).split(places, groups=places)
    folds = [make_fold(*arrays, *rows) for rows in splits][: 1 if common.options.quick else None]
    names = [
        "logistic, satellite",
        "logistic, survey",
        "MLP on satellite",
        "MLP on both",
        "mixture",
        "CEN",
    ]
    results = common.Results(__name__)
    runs = {n: [results.get(f"{n}-{i}", run, n, *f) for i, f in enumerate(folds)] for n in names}
    common.print_table(
        [f"{len(places)} clusters", "AUC, %", "accuracy, %", "with the attributes shuffled, %"],
        common.spread_rows(runs, 1),
    )
    for key, title in (("auc", "AUC"), ("error", "accuracy")):
        *others, ours = (np.mean([one[key] for one in runs[name]]) for name in names)
        gap = ours - max(others)
        common.print_target(f"CEN's {title} matches the best other: {gap:+.2f}", gap >= 0)
