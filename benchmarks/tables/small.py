"""The estimators' loss on 16 small tables, at default settings, as a ratio to LightGBM's.

    python -m benchmarks tables.small [--tune]

It needs `pip install lightgbm`. Many of the tables are nearly separable or heavy-tailed, so each is
split five times. `--tune` runs the eight on which the defaults were chosen.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import train_test_split

from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.tables import _peers, suite

TUNING = {
    "classification": "analcatdata_authorship dermatology glass hypothyroid new-thyroid spectf",
    "regression": "1028_SWD 230_machine_cpu",
}
REPORTED = {
    "classification": "biomed ecoli heart-statlog mfeat-morphological sonar wdbc",
    "regression": "195_auto_price 666_rmftsa_ladata",
}
SPLITS = 5
results = common.Results(__name__)


def split(folder, name, seed):
    X = pd.read_csv(readers.data_file("pmlb-small", folder, f"{name}.tsv.gz"), sep="\t")
    y = X.pop("target").astype(float if folder == "regression" else int)
    classes = None if folder == "regression" else y
    return train_test_split(X, y, test_size=0.2, random_state=seed, stratify=classes)


def losses(fit, folder, name):
    parts = (split(folder, name, seed) for seed in range(SPLITS))
    return [_peers.loss(fit(X, y), X_test, y_test) for X, X_test, y, y_test in parts]


def main():
    warnings.filterwarnings("ignore", category=UserWarning)
    ratios = {}
    for folder, names in (TUNING if common.options.tune else REPORTED).items():
        for name in names.split():
            own, peer = (
                np.array(results.get(f"{name}, {fit.__name__}", losses, fit, folder, name))
                for fit in (suite.estimator, _peers.lightgbm)
            )
            ratios[name] = own.mean() / peer.mean(), (own / peer).max()
    common.print_table(
        ["table", "mean loss", "worst split"], [[k, *np.round(v, 2)] for k, v in ratios.items()]
    )
    means, worst = np.transpose(list(ratios.values()))
    mean = stats.gmean(means)
    common.print_target(f"the geometric mean, {mean:.3f}, is at most 0.90", mean <= 0.9)
    common.print_target("no table is above 1.15", means.max() <= 1.15)
    common.print_target("no split is above 1.5", worst.max() <= 1.5)
