"""The paper's Table 7.3 on IMDB, with a small convolutional network in place of the BiLSTM.

python benchmarks/imdb.py [--tune] [--quick]
"""

import common
import experiment
import keras
from keras import layers, ops

import cen

WORDS, PAIRS = 20_002, 200_003
OPTIONS = {"epochs": 2, "rate": 0.004, "batch": 128}


def network(words):
    """Reads each word with the pair that it starts, then pools over the review."""
    real = ops.cast(words[:, :-1, None] > 0, "float32")
    pairs = (words[:, :-1] * WORDS + words[:, 1:]) % PAIRS
    small = keras.initializers.RandomUniform(-0.01, 0.01)
    h = layers.Embedding(WORDS, 16, small)(words[:, :-1]) + layers.Embedding(PAIRS, 16, small)(
        pairs
    )
    h = layers.SpatialDropout1D(0.3)(h * real)
    phrases = layers.GlobalMaxPooling1D()(layers.Conv1D(32, 5, activation="relu")(h))
    total = ops.sum(h, axis=1) / ops.sqrt(ops.sum(real, axis=1) + 1)
    return layers.Dropout(0.3)(layers.Concatenate()([phrases, total]))


def main():
    results, runs = experiment.results("imdb"), {}
    for kind in ("words", "topics"):
        data = experiment.split(
            *experiment.synthetic((20,), 20, 2, tokens=100)
            if common.QUICK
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


if __name__ == "__main__":
    main()
