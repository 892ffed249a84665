"""CIFAR-10 with evidence in place, and with HOG first and an offset.

python -m benchmarks explanations.images [scratch] [curve] [hog] [--tune] [--quick]
"""

import keras
from keras import layers

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.explanations._image_models import EPOCHS, RATE, trained
from benchmarks.paper import _cifar as cifar

RESULTS = common.Results(__name__)


def score(model, images, labels):
    return {
        "error": experiment.error(model.predict(images, 500, verbose=0), labels),
        "removal correlation": experiment.removal_correlation(model, images, 200),
    }


def pooled(factor, seeds):
    def run(seed):
        return score(trained(factor, seed), cifar.load()[1].context, cifar.load()[1].targets)

    return [RESULTS.get(f"pooled-{factor}-{s}", run, s) for s in experiment.seeds(seeds)]


def cnn():
    def run(seed):
        return experiment.run(cifar.network, "Dense", *cifar.load(), seed, cifar.OPTIONS)

    return [RESULTS.get(f"cnn-{s}", run, s) for s in experiment.seeds(3)]


def scratch():
    means = experiment.print_runs("from scratch", {"CNN": cnn(), "pooling": pooled(0.5, 3)})
    error, correlation = means["pooling"].values()
    gap = error - means["CNN"]["error"]
    common.print_target(f"within 2 points of the CNN: {gap:+.2f}", gap <= 2)
    common.print_target(f"removal correlation of 0.70: {correlation:.3f}", correlation >= 0.7)


def curve():
    runs = {f"factor {factor}": pooled(factor, 1) for factor in (0, 0.5, 3)}
    experiment.print_runs("one seed", runs)


def attributes_first(seed):
    keras.utils.set_random_seed(seed)
    train, test = cifar.load()
    image, attributes = (keras.Input(one.shape[1:]) for one in train.inputs)
    options = {
        "encoder": cen.layers.DictionaryEncoder(1),
        "kernel_regularizer": keras.regularizers.L2(3e-4),
    }
    head = cen.layers.ContextualDense(10, "log_softmax", **options)
    alone = experiment.train(
        keras.Model(attributes, head(attributes)), train.attributes, train.targets, 10, RATE
    )
    head.trainable = False
    offset = layers.Dense(10, kernel_initializer="zeros")(cifar.network(image))
    model = keras.Model([image, attributes], head(attributes, offset=offset))
    experiment.train(model, train.inputs, train.targets, EPOCHS, RATE)
    return {
        "error": experiment.error(model.predict(test.inputs, 500, verbose=0), test.targets),
        "error of the attributes alone": experiment.error(
            alone.predict_on_batch(test.attributes), test.targets
        ),
    }


def hog():
    runs = {
        "CNN": cnn(),
        "logistic regression": [
            RESULTS.get("logistic", lambda: experiment.logistic(*cifar.load()))
        ],
        "HOG first": [RESULTS.get(f"hog-{s}", attributes_first, s) for s in experiment.seeds(3)],
    }
    means = experiment.print_runs("HOG with an offset", runs)
    error, alone = means["HOG first"].values()
    gap, behind = error - means["CNN"]["error"], alone - means["logistic regression"]["error"]
    common.print_target(f"within 1.5 points of the CNN: {gap:+.2f}", gap <= 1.5)
    common.print_target(
        f"the attributes alone match logistic regression: {behind:+.2f}", behind <= 0
    )


def main():
    for part in common.chosen([scratch, hog] if common.options.quick else [scratch, curve, hog]):
        part()
