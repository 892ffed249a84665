"""The estimators' loss on 24 real tables, at default settings, as a ratio to LightGBM's.

    python -m benchmarks tables.suite [peers] [ours] [monotone] [--tune]

It needs `pip install lightgbm interpret-core`. Set OMP_NUM_THREADS=1: times are processor seconds
on one core. `--tune` scores on held-out training rows. `ours` alone leaves out EBM, which takes
hours.
"""

import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

from benchmarks import _common as common
from benchmarks.tables import _data, _peers
from cen.estimators import CENClassifier, CENRegressor

RESULTS = common.Results(__name__)
NAMES = (*_data.FOLDERS, *_data.TABLES)
SIGNS = {"education-num": 1, "hours-per-week": 1, "age": 1}


def estimator(X, y, **options):
    kind = CENRegressor if y.dtype == float else CENClassifier
    return kind(random_state=0, **options).fit(X, y)


METHODS = {
    "default": estimator,
    "additive": lambda X, y: estimator(X, y, encoder="additive"),
    "EBM": _peers.ebm,
    "linear": _peers.linear,
    "LightGBM": _peers.lightgbm,
}


def measure(name, method):
    X, X_test, y, y_test = _data.real(name, common.options.tune)
    start = time.process_time()
    model = METHODS[method](X, y)
    found = {"seconds": time.process_time() - start, "loss": _peers.loss(model, X_test, y_test)}
    if method == "default":
        found["has network"] = not model.is_glass_box_
    return found | {"score": model.score(X_test, y_test)}


def results(*methods):
    """A row for each table, and a column for each method's each figure."""
    found = {
        (method, name): RESULTS.get(f"{name}, {method}", measure, name, method)
        for method in methods
        for name in NAMES
    }
    return pd.DataFrame(found).T.unstack(0).loc[list(NAMES)].astype(float)


def peers():
    results("LightGBM", "linear", "EBM")


def ours():
    results("additive", "default")
    methods = [m for m in METHODS if m != "EBM" or peers in common.chosen([peers, ours, monotone])]
    found = results(*methods)
    ratios = found["loss"].div(found["loss", "LightGBM"], axis=0)[methods[:-1]]
    means, seconds = ratios.apply(stats.gmean), found["seconds"].sum()
    lines = [[name, *line] for name, line in ratios.round(2).iterrows()]
    lines += [["geometric mean", *means.round(3)], ["worst", *ratios.max().round(2)]]
    lines += [["median", *ratios.median().round(2)]]
    common.print_table(["table", *ratios], [*lines, ["seconds", *seconds[ratios.columns].round()]])
    print(f"LightGBM takes {seconds['LightGBM']:.0f} s. The default keeps a network on", end=" ")
    print(", ".join(np.array(NAMES)[found["has network", "default"] > 0]))
    common.print_target("the default's geometric mean is at most 1", means["default"] <= 1)
    common.print_target("no table is above 1.25", ratios["default"].max() <= 1.25)
    if "EBM" in methods:
        common.print_target("the glass box is ahead of EBM", means["additive"] < means["EBM"])
        common.print_target("in a third of its time", 3 * seconds["additive"] <= seconds["EBM"])
    score = found.loc["bike", ("score", "default")]
    common.print_target(f"R² on bike sharing is at least 0.955: {score:.4f}", score >= 0.955)


def monotone():
    X, X_test, y, y_test = _data.real("adult", common.options.tune)
    models = {
        "additive": lambda: estimator(X, y, encoder="additive", signs=SIGNS),
        "EBM": lambda: _peers.ebm(X, y, monotone_constraints=[SIGNS.get(c, 0) for c in X]),
    }

    def auc(name):
        return metrics.roc_auc_score(y_test, models[name]().predict_proba(X_test)[:, 1])

    own, peer = (RESULTS.get(f"adult, monotone {name}", auc, name) for name in models)
    common.print_target(f"AUC {own:.4f} is within 0.005 of EBM's {peer:.4f}", own >= peer - 0.005)


def main():
    warnings.filterwarnings("ignore", "Not seen in training")
    for part in common.chosen([peers, ours, monotone]):
        part()
