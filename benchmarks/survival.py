"""The paper's Table 7.6 by five-fold cross-validation, with two more peers on SUPPORT2.

    python benchmarks/survival.py [support2] [support2-paper] [physionet]
    python benchmarks/survival.py tune [support2] [physionet]

The peers need `pip install scikit-survival pycox`.
"""

import functools
import sys

import common
import numpy as np
import survival_models as models

import cen

LOADERS = {
    "support2": cen.datasets.load_support2,
    "support2-paper": functools.partial(cen.datasets.load_support2, "paper"),
    "physionet": cen.datasets.load_physionet2012,
}
BRIER_TIMES = {"support2": np.linspace(7, 1092, 100), "physionet": np.linspace(2, 40, 100)}
COLUMNS = {"acc@25": 100, "acc@50": 100, "acc@75": 100, "rae": 1, "c_index": 1, "ibs": 1}
# Nobody in SUPPORT2 is censored before this day, so up to it the score needs no weights.
UNCENSORED_TIMES = np.linspace(7, 343, 50)
MODELS = {
    "Cox": functools.partial(models.classical, "cox"),
    "Aalen": functools.partial(models.classical, "aalen"),
    "CRF": functools.partial(models.neural, "CRF"),
    "network-CRF": functools.partial(models.neural, "network-CRF"),
    "CEN": functools.partial(models.neural, "CEN"),
    "lightly penalised CEN": functools.partial(models.neural, "lightly penalised CEN"),
    "recurrent CEN": functools.partial(models.neural, "recurrent CEN"),
    "random survival forest": models.forest,
    "pycox MTLR": models.pycox_mtlr,
}
PEERS = ("random survival forest", "pycox MTLR")
VARIANTS = ("lightly penalised CEN", "recurrent CEN")
NEURAL = [{}, {"l2": 0.03}, {"l2": 3}, {"smoothness": 3}, {"smoothness": 100}, {"epochs": 16}]
SEARCH = {
    "Cox": [{"penalizer": p} for p in (0.01, 0.1)],
    "CRF": [{"l2": l2, "smoothness": 10 * l2, "rate": 0.01} for l2 in (0.003, 0.03, 0.3)],
    "CEN": NEURAL,
}


@functools.cache
def load(name, fold):
    return LOADERS[name](fold=fold)


def score(model, name, train, test, **options):
    dataset = name.removesuffix("-paper")
    predictions, grid, *shuffled = MODELS[model](dataset, train, test, **options)
    table = cen.survival.score_table(
        {model: predictions}, grid, times=BRIER_TIMES[dataset], **models.outcomes(test)
    )
    result = table.loc[model].to_dict()
    if dataset == "support2":
        result["ibs to day 343"] = cen.survival.integrated_brier_score(
            predictions, grid, UNCENSORED_TIMES, **models.outcomes(test)
        )
    for one in shuffled:
        risk = -cen.survival.restricted_mean_time(one, grid)
        result["c_index, shuffled"] = cen.survival.concordance_index(*test.targets.T, risk)
    return result


def on_fold(model, name, fold):
    return score(model, name, *load(name, fold))


def on_validation(model, name, options):
    """Means over three splits of the first fold's training rows."""
    train = load(name, 0)[0]
    parts = [np.arange(len(train)) % 4 == i for i in range(3)]
    runs = [score(model, name, train[~held], train[held], **options) for held in parts]
    return {column: round(np.mean([r[column] for r in runs]), 4) for column in ("c_index", "ibs")}


def tune(name, search):
    results = common.Results(f"survival-tuning-{name}")
    for model, candidates in search.items():
        for options in candidates:
            key = " ".join([model, *(f"{k}={v}" for k, v in options.items())])
            results.get(key, on_validation, model, name, options)


def report(name):
    results = common.Results(f"survival-{name}")
    chosen = [model for model in MODELS if name == "support2" or model not in PEERS + VARIANTS]
    runs = {m: [results.get(f"{m}-{f}", on_fold, m, name, f) for f in range(5)] for m in chosen}

    def values(model, column):
        return np.array([run[column] for run in runs[model]])

    def cell(model, column):
        if column not in runs[model][0]:
            return ""
        scale = COLUMNS.get(column, 1)
        return common.spread(values(model, column) * scale, 1 if "acc" in column else 4)

    columns = [column for column in runs["CEN"][0] if column != "c_td"]
    common.print_table([name, *columns], [[m, *(cell(m, c) for c in columns)] for m in chosen])
    rivals = {
        "support2": {"ibs": ("Cox", *PEERS), "c_index": ("Cox",)},
        "physionet": dict.fromkeys(("ibs", "c_index"), ("Cox", "network-CRF")),
    }
    for column, names in rivals.get(name, {}).items():
        for rival in names:
            gap = values("CEN", column) - values(rival, column)
            met = gap.mean() < 0 if column == "ibs" else gap.mean() >= 0
            common.print_target(f"{column}, CEN minus {rival}: {common.spread(gap, 4)}", met)


if __name__ == "__main__":
    names = [argument for argument in sys.argv[1:] if argument != "tune"]
    if "tune" in sys.argv:
        for name in names or BRIER_TIMES:
            tune(name, SEARCH)
    else:
        for name in names or LOADERS:
            report(name)
