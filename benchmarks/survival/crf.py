"""The paper's Table 7.6, by five-fold cross-validation.

    python -m benchmarks survival.crf [support2] [support2-paper] [physionet]

In each fold, every model is fitted with a weak and a strong penalty on four fifths of the training
rows. The other fifth chooses between the two, and stops the networks' training.
"""

import functools

import numpy as np

import cen
from benchmarks import _common as common
from benchmarks.survival import _crf_models as models

LOADERS = {
    "support2": cen.datasets.load_support2,
    "support2-paper": functools.partial(cen.datasets.load_support2, "paper"),
    "physionet": cen.datasets.load_physionet2012,
}
BRIER_TIMES = {"support2": np.linspace(7, 1092, 100), "physionet": np.linspace(2, 40, 100)}
COLUMNS = {"acc@25": 100, "acc@50": 100, "acc@75": 100, "rae": 1, "c_index": 1, "ibs": 1}
NEURAL = ("CRF", "network-CRF", "CEN", "recurrent CEN")
MODELS = {
    "Cox": (functools.partial(models.classical, "cox"), (0.003, 0.1)),
    "Aalen": (functools.partial(models.classical, "aalen"), (10, 300)),
} | {kind: (functools.partial(models.neural, kind), (0.003, 0.1)) for kind in NEURAL}


@functools.cache
def load(name, fold):
    train, test = LOADERS[name](fold=fold)
    is_held = np.random.default_rng(0).random(len(train)) < 0.2
    return train[~is_held], train[is_held], test


def on_fold(model, name, fold):
    dataset, (train, held, test) = name.removesuffix("-paper"), load(name, fold)
    fit, penalties = MODELS[model]
    times, fits = BRIER_TIMES[dataset], [fit(dataset, train, held, one) for one in penalties]
    errors = [
        cen.survival.integrated_brier_score(predict(held), grid, times, **models.outcomes(held))
        for predict, grid in fits
    ]
    predict, grid = fits[np.argmin(errors)]
    table = cen.survival.score_table(
        {"": predict(test)}, grid, times=times, **models.outcomes(test)
    )
    result = table.iloc[0][list(COLUMNS)].to_dict()
    if "CEN" in model:
        risk = -cen.survival.restricted_mean_time(predict(models.shuffled(test)), grid)
        result["c_index, shuffled"] = cen.survival.concordance_index(*test.targets.T, risk)
    return result


def report(name):
    results = common.Results(__name__)
    chosen = [model for model in MODELS if name == "support2" or "recurrent" not in model]
    runs = {
        m: [results.get(f"{name}, {m}-{f}", on_fold, m, name, f) for f in range(5)] for m in chosen
    }

    def cell(model, column):
        values = np.array([run[column] for run in runs[model]]) * COLUMNS.get(column, 1)
        return common.spread(values, {"acc": 1, "ibs": 4}.get(column[:3], 3))

    lines = [[m, *(cell(m, column) for column in runs[m][0])] for m in chosen]
    common.print_table([name, *runs["CEN"][0]], lines)


def main():
    for name in common.options.parts or LOADERS:
        report(name)
