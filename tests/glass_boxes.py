"""A glass box of each kind, fitted to a table with awkward names, and rows that it never saw."""

import functools
import warnings

import numpy as np
import pandas as pd

from cen.estimators import CENClassifier, CENHazard, CENRegressor, CENSurvival

SITE = "si\"te's"
LEVELS = ["north", "o'Neil", '=HYPERLINK("x")', "007", "NA", "(other)"]
KINDS = ["numbers", "two targets", "counts", "binary", "classes", "hazards", "proportional", "mtlr"]


def table(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.uniform(20, 80, rows).round(),
            "-dose": rng.normal(500, 100, rows),
            SITE: rng.choice(np.array([*LEVELS, None]), rows),
            "smoker": rng.random(rows) < 0.4,
            "lab": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "ward": pd.Categorical(rng.integers(3, size=rows)),
            "years": rng.uniform(0.5, 2, rows),
        }
    )


@functools.cache
def fitted(kind):
    X, rng = table(1200, 0), np.random.default_rng(1)
    age, dose, lab = (X["age"] - 50) / 15, (X["-dose"] - 500) / 100, X["lab"].fillna(1)
    score = (
        np.sin(2 * age) + dose * (0.3 + X["smoker"]) + (X[SITE] == "007") + np.cos(2 * lab) * age
    )
    noisy, options = score + rng.logistic(0, 0.2, len(X)), {"encoder": "additive"}
    if kind == "numbers":  # a weight that varies over a surface
        y = 1000 * (noisy + dose * (age + lab + 2 * np.sin(age) * np.cos(lab)))
        return CENRegressor(context=["age", "lab", "smoker"], **options).fit(X, y)
    if kind == "two targets":
        return CENRegressor(**options).fit(X, pd.DataFrame({"a": noisy, "b": noisy + dose}))
    if kind == "counts":
        y = rng.poisson(X["years"] * np.exp(score.clip(-2, 2)))
        return CENRegressor(family="poisson", exposure="years", **options).fit(X, y)
    if kind == "binary":
        y = np.where(noisy > 0, "bad", "good")
        return CENClassifier(positive_class="bad", unpenalized="smoker", **options).fit(X, y)
    if kind == "classes":
        y = np.array(["low", "it's mid", "high"])[np.digitize(noisy, [-0.5, 1])]
        return CENClassifier(**options).fit(X, y)
    time = rng.exponential(np.exp(-score / 2)) ** np.where(X["smoker"], 2.5, 1) + 1e-3
    y = pd.DataFrame({"time": time.clip(max=3), "event": (time < 3) * 1})
    if kind == "mtlr":
        return CENSurvival(time_grid=4, **options).fit(X, y)
    y["event"] *= rng.integers(1, 3, len(X))
    proportional = True if kind == "proportional" else "auto"
    return CENHazard(time_grid=4, proportional=proportional, **options).fit(X, y)


def strange_rows():
    """With values out of range, unseen levels, and gaps in every column but the exposure."""
    X, rng = table(80, 2).astype({"smoker": float, "ward": object}), np.random.default_rng(3)
    odd = {"age": [3, 140], "-dose": [-90, 1300], "lab": [-9, 9], SITE: ["new", " north "]}
    for column, values in (odd | {"smoker": [0.5, 2], "ward": [7, 1]}).items():
        X.loc[rng.choice(80, 24, replace=False), column] = [*values, np.nan] * 8
    return X


def quietly(function, *arguments):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Not seen in training")
        return function(*arguments)
