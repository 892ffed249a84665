"""The measures of speed.cost, for the current back end. Inputs are random numbers."""

import dataclasses
import json
import subprocess
import sys
import time

import keras
import numpy as np
from keras import layers, ops
from scipy import sparse

import cen
from cen import _backend

BACKEND = keras.backend.backend()
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, "float32")


def alternate(*functions, rounds):
    return np.median(take_turns(functions, rounds), axis=1).tolist()


def with_interval(times):
    """Of (2, rounds) times: both medians, then a 95% interval for their ratio.

    It resamples runs of 20 rounds, because neighbouring rounds are slow together.
    """
    runs = times[:, : times.shape[1] // 20 * 20].reshape(2, -1, 20)
    draws = RNG.integers(runs.shape[1], size=(1000, runs.shape[1]))
    ratios = [np.divide(*np.median(runs[:, draw], axis=(1, 2))) for draw in draws]
    return [*np.median(times, axis=1), *np.quantile(ratios, [0.025, 0.975])]


def take_turns(functions, rounds):
    times = [[] for _ in functions]
    for turn in range(rounds + 2):
        for position in np.roll(range(len(functions)), turn):
            start = time.perf_counter()
            functions[position]()
            times[position].append(time.perf_counter() - start)
    return np.array(times)[:, 2:]


def trainer(model, inputs, targets):
    model.compile("adam", "sparse_categorical_crossentropy")
    return lambda: model.train_on_batch(inputs, targets)


def cnn_model(head):
    """The paper's MNIST network, under a Dense head or a contextual one with these options."""
    image, pixels = keras.Input((28, 28, 1)), keras.Input((400,))
    h = layers.Conv2D(32, 3, activation="relu")(layers.Conv2D(32, 3, activation="relu")(image))
    h = layers.Flatten()(layers.Dropout(0.25)(layers.MaxPooling2D()(h)))
    h = layers.Dropout(0.5)(layers.Dense(128, "relu")(h))
    if head is None:
        return keras.Model(image, layers.Dense(10, "softmax")(h))
    layer = cen.layers.ContextualDense(10, "softmax", **head)
    return keras.Model([image, pixels], layer(pixels, context=h))


def cnn_step():
    """At the layer's defaults."""
    images, pixels, labels = normal(128, 28, 28, 1), normal(128, 400), RNG.integers(10, size=128)
    sides = (
        trainer(cnn_model({}), [images, pixels], labels),
        trainer(cnn_model(None), images, labels),
    )
    return with_interval(take_turns(sides, rounds=200 if BACKEND == "tensorflow" else 60))


def paper_head(**options):
    return {"encoder": cen.layers.DictionaryEncoder(64), "attributes_first": False} | options


def cnn():
    batch, labels = [normal(128, 28, 28, 1), normal(128, 400)], RNG.integers(10, size=128)
    plain, model = cnn_model(None), cnn_model(paper_head())
    penalised = cnn_model(paper_head(entropy_regularizer=cen.regularizers.ConditionalEntropy()))
    sides = (model, batch), (penalised, batch), (plain, batch[0])
    steps = take_turns(
        [trainer(*side, labels) for side in sides],
        rounds=1000 if BACKEND == "tensorflow" else 200,  # its steps are short, and vary most
    )
    return {
        "training step, CNN / Dense head": with_interval(steps[::2]),
        "the same with ConditionalEntropy": with_interval(steps[1:]),
    }


def explaining():
    """At the layer's defaults."""
    images, pixels, model = normal(2048, 28, 28, 1), normal(2048, 400), cnn_model({})
    batch, row = [images[:128], pixels[:128]], [images[:1], pixels[:1]]
    model.compile("adam", "sparse_categorical_crossentropy")
    paper = cnn_model(paper_head())
    paper.compile("adam", "sparse_categorical_crossentropy")

    def predict(images, pixels):
        starts = range(0, len(images), 256)
        return np.concatenate(
            [model.predict_on_batch([images[i : i + 256], pixels[i : i + 256]]) for i in starts]
        )

    def explain():
        return cen.explain(model, [images, pixels], verbose=False).weights

    def lime():
        """LIME varies the pixels, and the network sees them enlarged to its own size."""
        nearest = np.arange(28) * 20 // 28

        def function(samples):
            samples = samples.astype("float32")
            return predict(samples.reshape(-1, 20, 20, 1)[:, nearest][:, :, nearest], samples)

        return explainer.explain_instance(pixels[0], function)

    from lime.lime_tabular import LimeTabularExplainer

    explainer = LimeTabularExplainer(pixels)
    slow, fast = alternate(lime, explain, rounds=3)
    one_row = alternate(
        lambda: cen.explain(model, row).weights, lambda: model.predict_on_batch(row), rounds=200
    )
    served = cen.serving_model(model)
    result = {
        "explain / predict, 2,048 rows": alternate(
            explain, lambda: predict(images, pixels), rounds=40
        ),
        "explain / predict_on_batch, one row": one_row,
        "the same in the paper's form, with 64 atoms": alternate(
            lambda: cen.explain(paper, row).weights, lambda: paper.predict_on_batch(row), rounds=200
        ),
        "serving_model / predict_on_batch, one row": alternate(
            lambda: served.predict_on_batch(row), lambda: model.predict_on_batch(row), rounds=200
        ),
        "LIME / explain, for each row": [slow, fast / len(images)],
        "LIME / explain, one row alone": [slow, one_row[0]],
    }
    if BACKEND == "tensorflow":  # shap reads Keras models on no other back end
        import shap

        gradients = shap.GradientExplainer(model, batch)
        slow, fast = alternate(
            lambda: gradients.shap_values(row, ranked_outputs=1), explain, rounds=3
        )
        result["SHAP gradients / explain, for each row"] = [slow, fast / len(images)]
    return result


def bilstm():
    """The paper's IMDB network, on batches of 32 reviews of 200 words."""
    is_sparse = BACKEND != "torch"

    def build(is_contextual):
        words, counts = keras.Input((200,), dtype="int32"), keras.Input((2000,), sparse=is_sparse)
        h = layers.Bidirectional(layers.LSTM(256, return_sequences=True))(
            layers.Embedding(20_000, 1024)(words)
        )
        h = layers.Dropout(0.25)(layers.GlobalMaxPooling1D()(h))
        if not is_contextual:
            return keras.Model(words, layers.Dense(2, "softmax")(h))
        head = cen.layers.ContextualDense(2, "softmax", attributes_first=False)
        return keras.Model([words, counts], head(counts, context=h))

    words, labels = RNG.integers(20_000, size=(32, 200)), RNG.integers(2, size=32)
    counts = sparse.random_array((32, 2000), density=0.05, dtype="float32", rng=0)
    if BACKEND == "jax":
        from jax.experimental.sparse import BCOO

        counts = BCOO.from_scipy_sparse(counts)
    else:
        counts = _backend.from_host(counts)
    sides = trainer(build(True), [words, counts], labels), trainer(build(False), words, labels)
    rounds = 10 if BACKEND == "torch" else 60
    return {"training step, BiLSTM / Dense head": alternate(*sides, rounds=rounds)}


def weights_first(forward):
    """Builds every interval's weights, as a direct reading of Eq. 7.24 does."""
    weights = ops.matmul(forward.codes, ops.transpose(forward.atoms[..., 0]))
    return ops.sum(weights * forward.attributes[:, None], axis=-1, keepdims=True) + forward.bias()


class NoiseForEachRow(cen.layers.ContextualDense):
    """Draws a (rows, samples, attributes) tensor, as a direct reading of Eq. 7.14 does."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.seeds = keras.random.SeedGenerator(0)

    def _output(self, forward):
        noise = keras.random.normal((ops.shape(forward.scores)[0], 256, 400), seed=self.seeds)
        weights = ops.einsum("bk,dku->bdu", forward.codes, forward.atoms)
        mean = ops.mean(ops.softmax(forward.scores[:, None] + ops.matmul(noise, weights)), axis=1)
        self.add_loss(ops.mean(ops.sum(mean * ops.log(mean + 1e-12), axis=-1)))
        return super()._output(forward)


def heads():
    def head_model(layer, inputs):
        context, attributes = (keras.Input(one.shape[1:]) for one in inputs)
        return keras.Model([context, attributes], layer(attributes, context=context))

    def scorer(method):
        """The head's own work: from 156 given attentions to the scores."""
        layer = cen.layers.ContextualSurvival(np.arange(1, 157), attributes_first=False)
        layer.build((None, 50), (None, 156, 16))

        def scores(inputs):
            unused = layer._encode(inputs[0][:1], inputs[1][:1], None, False)
            return method(dataclasses.replace(unused, attributes=inputs[0], codes=inputs[1]))

        holder = keras.Model()
        holder.head = layer
        holder.compile(jit_compile=BACKEND == "jax")
        run = _backend.compile_inference(scores, holder)
        inputs = ops.convert_to_tensor(normal(1024, 50)), ops.softmax(normal(1024, 156, 16))
        return lambda: _backend.to_host(run(inputs))

    inputs, labels = [normal(128, 128), normal(128, 400)], RNG.integers(10, size=128)
    penalty = cen.regularizers.ConditionalEntropy(estimator="perturb", num_samples=256)
    perturbed = (
        NoiseForEachRow(10, "softmax", attributes_first=False),
        cen.layers.ContextualDense(
            10, "softmax", entropy_regularizer=penalty, attributes_first=False
        ),
    )
    return {
        "survival: weights first / layer": alternate(
            scorer(weights_first), scorer(lambda forward: forward.scores), rounds=300
        ),
        "perturb: noise for each row / layer": alternate(
            *(trainer(head_model(one, inputs), inputs, labels) for one in perturbed), rounds=20
        ),
    }


def imports():
    code = "import time, keras; t = time.perf_counter(); import cen; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)]
    return {"import cen, seconds": [float(np.median(times))]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
