"""The paper's Fig. 7.7, 7.8 and E.1 on MNIST, with an MLP context.

python -m benchmarks paper.curves [--quick]
"""

import keras
import matplotlib.pyplot as plt
import numpy as np
from keras import layers
from scipy import stats

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.paper._mlp import OPTIONS, network

ATOMS, PERCENTS = (1, 2, 4, 8, 16, 32), (1, 3, 10, 30)
FACTORS, STEPS = (0, 0.1, 0.3, 1, 3), (0.05, 0.1, 0.2)


def with_atoms(atoms, seed, train, test):
    return experiment.run(network, "CEN", train, test, seed, OPTIONS | {"atoms": atoms})


def with_rows(percent, seed, train, test):
    rows = np.random.default_rng(seed).permutation(len(train))[
        : max(len(train) * percent // 100, 99)
    ]
    options = OPTIONS | {"epochs": round(3 * (100 / percent) ** 0.5)}
    return {
        head: experiment.run(network, head, train[rows], test, seed, options)["error"]
        for head in ("Dense", "CEN")
    }


def with_factor(factor, seed, train, test):
    penalty = cen.regularizers.ConditionalEntropy(factor) if factor else None
    options = OPTIONS | {"entropy_regularizer": penalty}
    return experiment.run(network, "CEN", train, test, seed, options)


def gradient_signs(model, data):
    """FGSM's direction for the context, on any back end: one descent step of an added offset."""
    model.trainable = False
    offsets = layers.Embedding(len(data), data.context[0].size, "zeros")
    row, image, pixels = (
        keras.Input(()),
        keras.Input((28, 28, 1)),
        keras.Input(model.input[1].shape[1:]),
    )
    probe = keras.Model(
        [row, image, pixels], model([image + layers.Reshape((28, 28, 1))(offsets(row)), pixels])
    )
    probe.compile(keras.optimizers.SGD(1.0), model.loss)
    probe.train_on_batch([np.arange(len(data)), *data.inputs], data.targets)
    return -np.sign(offsets.get_weights()[0]).reshape(data.context.shape)


def attention_entropy(seed, train, test):
    model = experiment.fit(network, "CEN", train, seed, **OPTIONS)
    signs = gradient_signs(model, test)

    def measure(step):
        explanation = cen.explain(
            model, [(test.context + step * signs).clip(0, 1), test.attributes]
        )
        right = explanation.scores.argmax(axis=1) == test.targets
        return stats.entropy(explanation.attention, axis=1), right

    entropy, right = measure(0)
    result = {"right": entropy[right].mean(), "wrong": entropy[~right].mean()}
    return result | {f"FGSM {step}": measure(step)[0].mean() for step in STEPS}


def draw(ax, title, points, names):
    """Prints and plots {x: runs}. `names` maps each run's keys to labels."""
    values = {key: [[run[key] for run in runs] for runs in points.values()] for key in names}
    rows = [[label, *map(common.spread, values[key])] for key, label in names.items()]
    common.print_table([title, *points], rows)
    for (key, label), marker in zip(names.items(), "os", strict=False):
        mean, std = np.mean(values[key], axis=1), np.std(values[key], axis=1)
        ax.errorbar(list(map(str, points)), mean, std, marker=marker, label=label)
    ax.set(xlabel=title, ylabel="Test error (%)")
    ax.legend()


def main():
    data = (
        experiment.synthetic((28, 28, 1), 20, 10)
        if common.options.quick
        else cen.datasets.load_mnist()
    )
    results, seeds = common.Results(__name__), experiment.seeds(2)

    def sweep(function, values):
        return {
            value: [
                results.get(f"{function.__name__}-{value}-{s}", function, value, s, *data)
                for s in seeds
            ]
            for value in (values[-1:] if common.options.quick else values)
        }

    figure, axes = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
    both = {"error": "CEN", "shuffled": "CEN, attributes shuffled"}
    draw(axes[0, 0], "Atoms", sweep(with_atoms, ATOMS), both)
    draw(
        axes[0, 1],
        "Training rows (%)",
        sweep(with_rows, PERCENTS),
        {"CEN": "CEN", "Dense": "Dense head"},
    )
    draw(axes[1, 0], "Entropy factor", sweep(with_factor, FACTORS), both)
    for ax in axes[:, 0]:
        ax.set(yscale="log", yticks=[2, 5, 10, 20, 50, 100], yticklabels=[2, 5, 10, 20, 50, 100])
    runs = [results.get(f"attention-{seed}", attention_entropy, seed, *data) for seed in seeds]
    entropy = {name: [run[name] for run in runs] for name in runs[0]}
    common.print_table(
        ["inputs", *entropy], [["attention entropy", *map(common.spread, entropy.values())]]
    )
    axes[1, 1].bar(list(entropy), np.mean(list(entropy.values()), axis=1))
    axes[1, 1].set(xlabel="Inputs", ylabel="Mean attention entropy (nats)")
    axes[1, 1].tick_params(axis="x", labelsize="small")
    figure.savefig(results.path("curves.png"), dpi=90)
