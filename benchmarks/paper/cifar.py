"""The paper's Table 7.4 on CIFAR-10, with a small CNN, and HOG attributes of the grey image.

    python -m benchmarks paper.cifar [--tune] [--quick]

It reads cifar10-jpeg/ under CEN_DATA if that exists, and otherwise Keras's download.
"""

import keras

from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.paper._cifar import OPTIONS, load, network


def main():
    results = common.Results(__name__)
    data = load()
    models = {
        "CNN": ("Dense", OPTIONS),
        "CEN": ("CEN", OPTIONS | {"kernel_regularizer": keras.regularizers.L2(1e-4)}),
        "spread CEN": ("CEN", OPTIONS | experiment.SPREAD),
        "spread mixture": ("mixture", OPTIONS | experiment.SPREAD),
    }
    runs = {
        name: [
            results.get(f"{name}-{seed}", experiment.run, network, head, *data, seed, options)
            for seed in experiment.seeds(2)
        ]
        for name, (head, options) in models.items()
    }
    mean = experiment.print_errors(runs)
    for name in ("CEN", "spread CEN"):
        gap = mean[name] - mean["CNN"]
        common.print_target(f"{name} within one point of the CNN: {gap:+.2f}", gap <= 1)
