"""The paper's Table 7.3 on IMDB, with a small convolutional network in place of the BiLSTM.

python -m benchmarks paper.imdb [--tune] [--quick]
"""

import keras

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.paper._imdb import OPTIONS, network


def main():
    results, runs = common.Results(__name__), {}
    for kind in ("words", "topics"):
        data = experiment.split(
            *experiment.synthetic((20,), 20, 2, tokens=100)
            if common.options.quick
            else cen.datasets.load_imdb(kind)
        )
        models = {
            f"CEN, {kind}": ("CEN", OPTIONS | {"kernel_regularizer": keras.regularizers.L2(1e-3)}),
            f"spread CEN, {kind}": ("CEN", OPTIONS | experiment.SPREAD),
        }
        plain = {"network": ("Dense", OPTIONS)} if kind == "words" else {}
        for name, (head, options) in (plain | models).items():
            runs[name] = [
                results.get(f"{name}-{seed}", experiment.run, network, head, *data, seed, options)
                for seed in experiment.seeds(2)
            ]
        name = f"logistic regression, {kind}"
        runs[name] = [results.get(name, experiment.logistic, *data, (0.01, 0.03, 0.1, 1))]
    mean = experiment.print_errors(runs)
    baseline = min(error for name, error in mean.items() if "CEN" not in name)
    for name in ("CEN, words", "spread CEN, topics"):  # the better of each pair in tuning
        gap = mean[name] - baseline
        common.print_target(f"{name} beats the baselines: {gap:+.2f}", gap < 0)
        common.print_target(f"{name} is under 10% error: {mean[name]:.2f}", mean[name] < 10)
