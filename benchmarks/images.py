"""CIFAR-10 with evidence in place, on a frozen backbone, and with HOG first and an offset.

    python benchmarks/images.py [scratch] [curve] [frozen] [hog] [--tune] [--quick]

`frozen` needs `pip install huggingface_hub safetensors`, and downloads timm's ResNet-18.
"""

import functools

import cifar
import common
import experiment
import keras
import numpy as np
from keras import layers, ops

import cen

EPOCHS, RATE = cifar.OPTIONS["epochs"], cifar.OPTIONS["rate"]


@functools.cache
def load():
    return experiment.split(
        *experiment.synthetic((32, 32, 3), 20, 10) if common.QUICK else cifar.load()
    )


class Position(layers.Layer):
    """Adds a learnt vector at each place, as a flattened CNN knows where things are."""

    def build(self, shape):
        self.table = self.add_weight(shape[1:], "zeros")

    def call(self, features):
        return features + 3 * self.table


def pooled_model():
    """The CNN's three convolutions. Each of 8 x 8 places sees 18 pixels, and weighs 4 x 4."""
    image = h = keras.Input((32, 32, 3))
    for filters in (16, 32, 64):
        h = layers.Conv2D(filters, 3, padding="same")(h)
        h = layers.MaxPooling2D()(h) if filters < 64 else h
        h = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(h))
    h = layers.ReLU()(Position()(layers.BatchNormalization(momentum=0.9)(layers.Dense(128)(h))))
    patches = ops.transpose(layers.Reshape((8, 4, 8, 12))(image), (0, 1, 3, 2, 4))
    head = cen.layers.ContextualPooling(10, "log_softmax", place_bias=True)
    return keras.Model(image, head(layers.Reshape((8, 8, 48))(patches), context=h))


def trained(factor, seed):
    keras.utils.set_random_seed(seed)
    model, data = pooled_model(), load()[0]
    wrapped = keras.Sequential(
        [keras.Input((32, 32, 3)), cen.layers.RemovalConsistency(model, factor)]
    )
    arguments = wrapped if factor else model, data.context, data.targets, EPOCHS, RATE
    return experiment.once(f"cifar-{factor}-{seed}", model, lambda: experiment.train(*arguments))


def score(model, images, labels):
    return {
        "error": experiment.error(model.predict(images, 500, verbose=0), labels),
        "removal correlation": experiment.removal_correlation(model, images, 200),
    }


def pooled(factor, seeds):
    def run(seed):
        return score(trained(factor, seed), load()[1].context, load()[1].targets)

    return [
        experiment.results("images").get(f"pooled-{factor}-{s}", run, s)
        for s in experiment.seeds(seeds)
    ]


def cnn():
    def run(seed):
        return experiment.run(cifar.network, "Dense", *load(), seed, cifar.OPTIONS)

    return [experiment.results("images").get(f"cnn-{s}", run, s) for s in experiment.seeds(3)]


def scratch():
    means = experiment.print_runs("from scratch", {"CNN": cnn(), "pooling": pooled(0.5, 3)})
    error, correlation = means["pooling"].values()
    gap = error - means["CNN"]["error"]
    common.print_target(f"within 2 points of the CNN: {gap:+.2f}", gap <= 2)
    common.print_target(f"removal correlation of 0.70: {correlation:.3f}", correlation >= 0.7)


def curve():
    runs = {f"factor {factor}": pooled(factor, 1) for factor in (0, 0.5, 3)}
    experiment.print_runs("one seed", runs)


def resnet_weights():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def resnet18():
    """From a 32 x 32 image between -1 and 1, enlarged four times, to 4 x 4 x 512 features."""
    weights = resnet_weights()

    def convolve(h, name, norm, stride=1):
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        layer = layers.Conv2D(kernel.shape[-1], len(kernel), stride, trainable=False)
        h = layer(layers.ZeroPadding2D(len(kernel) // 2)(h))
        layer.set_weights(
            [kernel * gain, weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]]
        )
        return h

    image = keras.Input((32, 32, 3))
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "float32")
    h = layers.Resizing(128, 128)(((image + 1) / 2 - mean) / deviation)
    h = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(ops.relu(convolve(h, "conv1", "bn1", 2))))
    for stage, block in np.ndindex(4, 2):
        name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
        inner = ops.relu(convolve(h, f"{name}.conv1", f"{name}.bn1", stride))
        skip = h if stride == 1 else convolve(h, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        h = ops.relu(skip + convolve(inner, f"{name}.conv2", f"{name}.bn2"))
    return keras.Model(image, h)


def frozen():
    @functools.cache
    def prepare():
        backbone, sets = resnet18(), [one[:2000] for one in load()]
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

    results = experiment.results("images")
    runs = {
        k: [results.get(f"frozen-{k}-{s}", run, k, s) for s in experiment.seeds(3)]
        for k in ("Dense", "pooling")
    }
    means = experiment.print_runs("frozen ResNet-18", runs)
    gap = means["pooling"]["error"] - means["Dense"]["error"]
    common.print_target(f"within 1 point of a Dense head: {gap:+.2f}", gap <= 1)


def attributes_first(seed):
    keras.utils.set_random_seed(seed)
    train, test = load()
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
    results = experiment.results("images")
    runs = {
        "CNN": cnn(),
        "logistic regression": [results.get("logistic", lambda: experiment.logistic(*load()))],
        "HOG first": [results.get(f"hog-{s}", attributes_first, s) for s in experiment.seeds(3)],
    }
    means = experiment.print_runs("HOG with an offset", runs)
    error, alone = means["HOG first"].values()
    gap, behind = error - means["CNN"]["error"], alone - means["logistic regression"]["error"]
    common.print_target(f"within 1.5 points of the CNN: {gap:+.2f}", gap <= 1.5)
    common.print_target(
        f"the attributes alone match logistic regression: {behind:+.2f}", behind <= 0
    )


def main():
    for part in common.chosen([scratch, hog] if common.QUICK else [scratch, curve, frozen, hog]):
        part()


if __name__ == "__main__":
    main()
