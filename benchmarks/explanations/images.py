"""CIFAR-10 with evidence in place, on a frozen backbone, and with HOG first and an offset.

    python -m benchmarks explanations.images [scratch] [curve] [frozen] [hog] [--tune] [--quick]

`frozen` needs `pip install huggingface_hub safetensors`, and downloads timm's ResNet-18.
"""

import functools

import keras
from keras import layers

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.explanations._image_models import EPOCHS, RATE, trained
from benchmarks.paper import _cifar as cifar
from notebooks import resnet18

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


def frozen():
    @functools.cache
    def prepare():
        backbone, sets = resnet18.backbone(), [one[:2000] for one in cifar.load()]
        return backbone, sets, [backbone.predict(one.context, 100, verbose=0) for one in sets]

    def run(kind, seed):
        backbone, (train, test), features = prepare()
        keras.utils.set_random_seed(seed)
        stack = [layers.GlobalAveragePooling2D(), layers.Dense(10, "log_softmax")]
        if kind == "pooling":
            stack = [cen.layers.ContextualPooling(10, "log_softmax", pooling="mean")]
        head = keras.Sequential([keras.Input((4, 4, 512)), *stack])
        experiment.train(head, features[0], train.targets, 20, 0.01)
        result = {"error": experiment.error(head.predict_on_batch(features[1]), test.targets)}
        if kind == "pooling":
            whole = keras.Sequential([backbone, head])
            result["removal correlation"] = experiment.removal_correlation(whole, test.context, 15)
        return result

    runs = {
        k: [RESULTS.get(f"frozen-{k}-{s}", run, k, s) for s in experiment.seeds(3)]
        for k in ("Dense", "pooling")
    }
    means = experiment.print_runs("frozen ResNet-18", runs)
    gap = means["pooling"]["error"] - means["Dense"]["error"]
    common.print_target(f"within 1 point of a Dense head: {gap:+.2f}", gap <= 1)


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
    for part in common.chosen(
        [scratch, hog] if common.options.quick else [scratch, curve, frozen, hog]
    ):
        part()
