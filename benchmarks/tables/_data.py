"""The real and the simulated tables that the estimators are measured on."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks import _readers as readers

TABLES = ("adult", "taiwan", "bike", "california")
PMLB = {
    "classification": "ann-thyroid churn coil2000 credit-g magic phoneme pima satimage spambase "
    "splice vehicle wine-quality-white",
    "regression": "197_cpu_act 201_pol 218_house_8L 4544_GeographicalOriginalofMusic 503_wind "
    "505_tecator 547_no2 560_bodyfat",
}
FOLDERS = {name: folder for folder, names in PMLB.items() for name in names.split()}
PMLB_ROWS = 6000
CALENDAR = ["season", "yr", "mnth", "hr", "holiday", "weekday", "workingday"]
WEATHER = ["weathersit", "temp", "hum", "windspeed"]


def _validation_split(X, y):
    return train_test_split(X, y, test_size=0.2, random_state=1)


def split(X, y, tune):
    """X, X_test, y, y_test. With `tune`, both parts come from the training rows."""
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    return _validation_split(X, y) if tune else (X, X_test, y, y_test)


def real(name, tune):
    """The named table, in the parts that `split` gives. Only numbers to predict are floats."""
    if name == "adult":
        X, X_test, y, y_test = readers.adult()
        return _validation_split(X, y) if tune else (X, X_test, y, y_test)
    if name in FOLDERS:
        X = pd.read_csv(readers.data_file("pmlb", FOLDERS[name], f"{name}.tsv.gz"), sep="\t")
        X = X.sample(min(len(X), PMLB_ROWS), random_state=0)
        y = X.pop("target").astype(float if FOLDERS[name] == "regression" else int)
    elif name == "taiwan":
        X = pd.read_csv(readers.data_file("taiwan-credit", "taiwan-credit.csv.gz"))
        X, y = X.iloc[:, :-1].drop(columns="ID"), X.iloc[:, -1] == 1
    elif name == "bike":
        X = pd.read_csv(readers.data_file("bike-sharing", "hour.csv.gz"))
        X, y = X[CALENDAR + WEATHER], X["cnt"].astype(float)
    else:
        X = pd.read_csv(readers.data_file("california-housing", "california-housing.csv.gz"))
        y = X.pop("median_house_value").astype(float)
    return split(readers.with_categories(X), y, tune)


def _correlated(rng, rows, count, correlation):
    distance = np.abs(np.subtract.outer(range(count), range(count)))
    return rng.multivariate_normal(np.zeros(count), correlation**distance, rows, method="cholesky")


ATTRIBUTES, CONTEXT = [f"x{i}" for i in range(1, 6)], [f"z{i}" for i in range(1, 21)]


def varying_weights(rng, rows):
    """The simulation of Deshpande et al. (VCBART): the table, its scores, and (bias, weights)."""
    x, z = _correlated(rng, rows, 5, 0.5), rng.random((rows, 20))
    a, b, c, d, e = z[:, :5].T
    truth = np.c_[
        3 * a + (2 - 5 * (b > 0.5)) * np.sin(np.pi * a) - 2 * (b > 0.5),
        np.sin(2 * a + 0.5) / (4 * a + 1) + (2 * a - 0.5) ** 3,
        (3 - 3 * a**2 * np.cos(6 * np.pi * a)) * (a > 0.6) - 10 * np.sqrt(a) * (a < 0.25),
        np.ones(rows),
        10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
        np.exp(np.sin((0.9 * (a + 0.48)) ** 10)) + b * c + d,
    ]
    table = pd.DataFrame(np.c_[x, z], columns=ATTRIBUTES + CONTEXT)
    return table, truth[:, 0] + np.sum(truth[:, 1:] * x, axis=1), truth


def known_contributions(rng, rows, correlation=0.0, count=8):
    """The table, its targets, and each column's contribution. The product is shared equally."""
    x = _correlated(rng, rows, count, correlation)
    truth, half = np.zeros_like(x), x[:, 4] * x[:, 5] / 2
    truth[:, :6] = np.c_[
        x[:, 0] ** 2 - 1, 1.5 * np.sin(2 * x[:, 1]), x[:, 2], 1.5 * (x[:, 3] > 0.5), half, half
    ]
    table = pd.DataFrame(x, columns=[f"x{i}" for i in range(count)])
    return table, truth.sum(axis=1) + rng.normal(0, 0.5, rows), truth
