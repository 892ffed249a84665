"""Does ConditionalEntropy stop spurious explanations when the context gives the label away?

python -m benchmarks explanations.label_leak
"""

import keras
import numpy as np

import cen
from benchmarks import _common as common

SEEDS = range(10)
# (classes, atoms, estimator, starts). With several starts, the lowest training loss is kept.
TRIALS = [
    (2, 8, None, 1),
    (2, 8, "auto", 1),
    (2, 8, "atoms", 1),
    (2, 8, "batch", 1),
    (2, 8, "perturb", 1),
    (2, 32, "auto", 1),
    (5, 16, None, 1),
    (5, 16, "auto", 1),
    (10, 32, "auto", 1),
    (2, 2, "auto", 1),
    (2, 2, "auto", 5),
]


def train(data, classes, atoms, estimator, seed):
    keras.utils.set_random_seed(seed)
    context, attributes = keras.Input(data.context.shape[1:]), keras.Input((6,))
    layer = cen.layers.ContextualDense(
        *((1, "sigmoid") if classes == 2 else (classes, "softmax")),
        encoder=cen.layers.DictionaryEncoder(atoms),
        attributes_first=False,
        entropy_regularizer=estimator and cen.regularizers.ConditionalEntropy(estimator=estimator),
    )
    h = keras.layers.Dense(32, "relu")(context)
    model = keras.Model([context, attributes], layer(attributes, context=h))
    loss = "binary_crossentropy" if classes == 2 else "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    history = model.fit(data.inputs, data.targets, batch_size=64, epochs=30, verbose=0)
    return history.history["loss"][-1], model


def run(classes, atoms, estimator, starts, seed):
    data = cen.datasets.make_label_leak(6000, num_classes=classes, seed=seed)
    fit, test = data[:4000], data[4000:]
    fits = [train(fit, classes, atoms, estimator, seed + 100 * i) for i in range(starts)]
    _, model = min(fits, key=lambda pair: pair[0])
    shuffled = np.random.default_rng(seed).permutation(test.attributes)
    truth = np.einsum("nd,ndu->nu", shuffled, test.true_weights)
    true_labels = truth[:, 0] > 0 if classes == 2 else truth.argmax(axis=1)
    return {
        "accuracy": 100 * model.test_on_batch(test.inputs, test.targets)[1],
        "shuffled": 100 * model.test_on_batch([test.context, shuffled], test.targets)[1],
        "true model": 100 * np.mean(true_labels == test.targets),
    }


def main():
    results, rows, passes = common.Results(__name__), [], {}
    for trial in TRIALS:
        runs = [results.get("-".join(map(str, (*trial, s))), run, *trial, s) for s in SEEDS]
        accuracy, shuffled, honest = (np.array([r[name] for r in runs]) for name in runs[0])
        passes[trial] = np.sum((accuracy >= 97) & (shuffled <= 60))
        rows.append(
            [
                *(value or "none" for value in trial),
                f"{accuracy.min():.1f}",
                f"{shuffled.min():.1f} to {shuffled.max():.1f}",
                f"{honest.mean():.1f}",
                passes[trial],
            ]
        )
    header = ["classes", "atoms", "estimator", "starts", "lowest accuracy, %", "shuffled, %"]
    common.print_table([*header, "true model, shuffled, %", "seeds that pass"], rows)
    for trial, count in passes.items():
        if trial[2] == "auto":
            text = f"{trial[0]} classes, {trial[1]} atoms, {trial[3]} start(s): {count} of 10 seeds"
            common.print_target(text, count == len(SEEDS))
