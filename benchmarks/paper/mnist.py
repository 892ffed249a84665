"""The paper's Table 7.4 on MNIST, with a smaller CNN.

python -m benchmarks paper.mnist [--tune] [--quick]
"""

import keras
from keras import layers

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment

# Without the penalty, the atoms' 400 x 10 weights overfit.
OPTIONS = {
    "epochs": 6,
    "rate": 0.005,
    "atoms": 32,
    "kernel_regularizer": keras.regularizers.L2(1e-3),
}


def network(image):
    body = [
        layers.Conv2D(16, 5, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.25),
        layers.Dense(128, "relu"),
        layers.BatchNormalization(momentum=0.9),
    ]
    return keras.Sequential(body)(image)


def main():
    results, runs = common.Results(__name__), {}
    for kind in ("pixels", "hog"):
        data = experiment.split(
            *experiment.synthetic((28, 28, 1), 20, 10)
            if common.options.quick
            else cen.datasets.load_mnist(kind)
        )
        heads = {f"{head}, {kind}": head for head in experiment.ENCODERS}
        for name, head in (({"CNN": "Dense"} if kind == "pixels" else {}) | heads).items():
            runs[name] = [
                results.get(f"{name}-{seed}", experiment.run, network, head, *data, seed, OPTIONS)
                for seed in experiment.seeds(2)
            ]
        name = f"logistic regression, {kind}"
        runs[name] = [results.get(name, experiment.logistic, *data)]
    mean = experiment.print_errors(runs)
    for name in ("CEN, pixels", "CEN, hog"):
        gap = mean[name] - mean["CNN"]
        common.print_target(f"{name} within 0.15 points of the CNN: {gap:+.2f}", gap <= 0.15)
        common.print_target(f"{name} under 1.0% error: {mean[name]:.2f}", mean[name] < 1)
