"""MNIST with an MLP context: each encoder at its defaults, against a Dense head.

python -m benchmarks paper.mnist_mlp
"""

import keras
import numpy as np

import cen
from benchmarks import _common as common
from benchmarks.paper._mlp import network

SEEDS = range(3)
EPOCHS = 15
HEADS = ("Dense", "dictionary", "deterministic", "variational", "mixture")


def run(head, seed, train, test):
    keras.utils.set_random_seed(seed)
    image, pixels = keras.Input((28, 28, 1)), keras.Input((400,))
    h = network(image)
    if head == "Dense":
        model = keras.Model(image, keras.layers.Dense(10, "softmax")(h))
    else:
        layer = cen.layers.ContextualDense(10, "softmax", encoder=head, attributes_first=False)
        model = keras.Model([image, pixels], layer(pixels, context=h))

    def inputs(data):
        return data.context if head == "Dense" else data.inputs

    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    fit, validation = train[:50_000], train[50_000:]
    best = keras.callbacks.EarlyStopping("val_accuracy", patience=EPOCHS, restore_best_weights=True)
    model.fit(
        inputs(fit),
        fit.targets,
        validation_data=(inputs(validation), validation.targets),
        batch_size=128,
        epochs=EPOCHS,
        callbacks=[best],
        verbose=0,
    )

    def accuracy(inputs):
        return 100 * np.mean(model.predict(inputs, 1000, verbose=0).argmax(1) == test.targets)

    result = {"accuracy": accuracy(inputs(test))}
    if head != "Dense":
        shuffled = np.random.default_rng(seed).permutation(test.attributes)
        result["shuffled"] = accuracy([test.context, shuffled])
        attention = cen.explain(model, test.inputs).attention
        if attention is not None:
            result["atoms"] = np.sum(attention.mean(axis=0) > 0.01)
    return result


def main():
    results, data = common.Results(__name__), cen.datasets.load_mnist()
    runs = {h: [results.get(f"{h}-{s}", run, h, s, *data) for s in SEEDS] for h in HEADS}

    def column(head, name, digits):
        return common.spread([r[name] for r in runs[head]], digits) if name in runs[head][0] else ""

    common.print_table(
        ["head", "accuracy, %", "attributes shuffled, %", "atoms above 1% of attention"],
        [
            [h, column(h, "accuracy", 2), column(h, "shuffled", 1), column(h, "atoms", 1)]
            for h in HEADS
        ],
    )
    dense, default = (np.mean([r["accuracy"] for r in runs[h]]) for h in HEADS[:2])
    common.print_target(
        f"within 0.3 points of Dense: {default - dense:+.2f}", default >= dense - 0.3
    )
