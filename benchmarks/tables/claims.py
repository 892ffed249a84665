"""Poisson regression on all French motor policies, against a GLM and gradient boosting.

    python -m benchmarks tables.claims

A tenth of the rows is for testing. Boosting chooses one of three settings on training rows, and the
CEN has its defaults. Times need `pip install lightgbm` and an idle machine, and use two cores.
"""

import resource
import time
import warnings

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, metrics, model_selection

from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.tables import _peers
from cen.estimators import CENRegressor


def load():
    table = pd.read_csv(readers.data_file("fremtpl2", "freMTPL2freq.csv.gz"))
    amounts = pd.read_csv(readers.data_file("fremtpl2", "freMTPL2sev.csv.gz"))
    # The policies' own counts disagree with the claims that have an amount.
    y = table["IDpol"].map(amounts["IDpol"].value_counts()).fillna(0)
    X = table.drop(columns=["IDpol", *table.filter(like="ClaimNb")])
    X = X.assign(Exposure=X["Exposure"].clip(upper=1))
    X = readers.with_categories(X)
    return model_selection.train_test_split(X[y <= 5], y[y <= 5], test_size=0.1, random_state=0)


def deviance(y, predicted):
    return 100 * metrics.mean_poisson_deviance(y, predicted)


def glm_design(X):
    """An actuary's coding: capped and binned columns, a curve for age, and a log for density."""
    age = X["DrivAge"] / 50
    levels = X[["VehBrand", "VehGas", "Region"]].assign(
        power=X["VehPower"].clip(upper=9).astype("category"),
        car=pd.cut(X["VehAge"], [-1, 5, 12, 200]),
    )
    bonus = X["BonusMalus"].clip(upper=150) / 100
    numbers = [
        X["Area"].cat.codes,
        np.log(X["Density"]),
        bonus,
        np.log(age),
        *(age**p for p in (1, 2, 3, 4)),
    ]
    return np.c_[
        pd.get_dummies(levels, drop_first=True, dtype=float), *numbers, bonus * age, bonus * age**2
    ]


def of_rates(model, design, X, X_test, y, y_test):
    model.fit(design(X), y / X["Exposure"], X["Exposure"])
    return deviance(y_test, model.predict(design(X_test)) * X_test["Exposure"])


def glm(*data):
    return of_rates(
        linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky"), glm_design, *data
    )


def boosting(X, X_test, y, y_test):
    def score(leaves, *data):
        model = ensemble.HistGradientBoostingRegressor(
            "poisson", max_iter=1000, max_leaf_nodes=leaves, min_samples_leaf=200, random_state=0
        )
        return of_rates(model, lambda table: table.drop(columns="Exposure"), *data)

    inner = model_selection.train_test_split(X, y, test_size=0.2, random_state=1)
    return score(min((6, 15, 31), key=lambda leaves: score(leaves, *inner)), X, X_test, y, y_test)


def ours(X, X_test, y, y_test):
    model = CENRegressor(family="poisson", exposure="Exposure", random_state=0)
    found = {"seconds": common.seconds(model.fit, X, y)}
    found["GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return found | {"deviance": deviance(y_test, model.predict(X_test))}


def lightgbm(X, X_test, y, y_test):
    start, years = time.perf_counter(), X["Exposure"]
    model = _peers.lightgbm(X.drop(columns="Exposure"), y / years, 2, years, objective="poisson")
    seconds, rates = time.perf_counter() - start, model.predict(X_test.drop(columns="Exposure"))
    return {"seconds": seconds, "deviance": deviance(y_test, rates * X_test["Exposure"])}


def main():
    warnings.filterwarnings("ignore", "Not seen in training")
    data, results = load(), common.Results(__name__)
    own, peer = (results.get(f.__name__, f, *data) for f in (ours, lightgbm))
    found = {f.__name__: results.get(f.__name__, f, *data) for f in (glm, boosting)}
    found |= {"LightGBM": peer["deviance"], "ours": own["deviance"]}
    common.print_table(
        ["", "Poisson deviance, times 100"], [[k, f"{v:.3f}"] for k, v in found.items()]
    )
    common.print_target("at least 0.17 below the GLM's", found["ours"] <= found["glm"] - 0.17)
    common.print_target("within 0.1 of boosting's", found["ours"] <= found["boosting"] + 0.1)
    common.print_target("at most 23.85", found["ours"] <= 23.85)
    ratio = own["seconds"] / peer["seconds"]
    common.print_target(f"{own['seconds']:.0f} s is {ratio:.1f} times LightGBM's time", ratio <= 3)
    common.print_target(f"the whole process takes {own['GB']:.2f} GB", own["GB"] <= 1.78)
