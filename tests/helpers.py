"""Small models and back-end-neutral tools for the tests."""

import html.parser
import itertools
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
from scipy import special

import cen
from cen._explain.readout import find_layers
from cen.layers._base import ContextualLayer

ROOT = Path(__file__).parent.parent
BACKEND = keras.backend.backend()
ENCODERS = ("deterministic", "dictionary", "sparsemax", "variational", "additive", "mixture")
FREE = ("deterministic", "additive")


def share(cases):
    """Compiling is slow, so TensorFlow and JAX take half of the cases each. PyTorch takes all."""
    return {"tensorflow": cases[::2], "jax": cases[1::2]}.get(BACKEND, cases)


def make_encoder(name, size=3):
    return {
        "additive": lambda: cen.layers.AdditiveEncoder(size),
        "deterministic": cen.layers.DeterministicEncoder,
        "dictionary": lambda: cen.layers.DictionaryEncoder(size),
        "sparsemax": lambda: cen.layers.DictionaryEncoder(size, attention="sparsemax"),
        "variational": lambda: cen.layers.VariationalEncoder(size, reconstruction_weight=0.1),
        "mixture": lambda: cen.layers.MixtureEncoder(size),
    }[name]()


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def numpy(tensor):
    return np.asarray(tensor.detach().cpu() if hasattr(tensor, "detach") else tensor)


def scramble(model, seed=0, scale=0.5):
    """Gives every trainable weight a sizeable value, so that no term hides behind a zero."""
    rng = np.random.default_rng(seed)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, scale, weight.shape))
    for layer in find_layers(model, ContextualLayer):
        if layer._split is not None:
            _as_if_trained(layer, rng)
    return model


def _as_if_trained(layer, rng):
    """Takes the gains out of the weights, and sets running means that are past the warm-up."""
    split = layer._split
    for name, weight in split._weights_with(layer.kernel, layer.bias).items():
        gain = split._gains[name] * (5 if name == "log_scale" else 1)
        weight.assign(numpy(keras.ops.convert_to_tensor(weight)) / gain)
        split.averages[name].assign(weight.numpy())  # JAX would share the buffer
    for name in ("mean", "mean_context"):
        split.running[name].assign(rng.normal(0, 0.3, split.running[name].shape))
    split.running["variance"].assign(rng.uniform(0.8, 1.3, split.running["variance"].shape))
    split.running["change_sizes"].assign(np.ones(split.running["change_sizes"].shape))
    split.running["total_size"].assign(1.0)
    split.running["steps"].assign(5000.0)


def wrap(layer, context_shape=(4,), attributes_shape=(3,)):
    """A model of the layer alone, with the inputs [context, attributes]."""
    context = keras.Input(context_shape, name="context")
    attributes = keras.Input(attributes_shape, name="attributes")
    return keras.Model([context, attributes], layer(attributes, context=context))


def fixed_dense(weights, bias, activation=None):
    """A Sequential model with one atom that holds the given (attributes, outputs) weights."""
    layer = cen.layers.ContextualDense(
        len(bias), activation, encoder=cen.layers.DictionaryEncoder(1)
    )
    model = keras.Sequential([keras.Input((len(weights),)), layer])
    layer.set_weights([np.array(weights, "float32"), np.array(bias, "float32")])
    return model


def enumerate_chain(scores, transitions, mask):
    """One row's chain, by listing every path. Paths hold -1 on padding."""
    real, size = np.flatnonzero(mask), scores.shape[1]
    tags = np.array(list(itertools.product(range(size), repeat=len(real))), int)
    totals = scores[real, tags].sum(axis=1, dtype=float)
    totals += transitions[tags[:, :-1], tags[:, 1:]].sum(axis=1)
    paths = np.full((len(tags), len(mask)), -1)
    paths[:, real] = tags
    log_partition = special.logsumexp(totals)
    probabilities = np.exp(totals - log_partition) if np.isfinite(log_partition) else 0 * tags[:, 0]
    marginals = np.einsum("p,ptu->tu", probabilities, paths[..., None] == np.arange(size))
    return SimpleNamespace(
        paths=paths,
        totals=totals,
        log_partition=log_partition,
        probabilities=probabilities,
        marginals=marginals,
    )


def information(joint):
    """The mutual information of a joint table."""
    return special.rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()


def training_penalty(layer, attributes, **arguments):
    tensors = {name: keras.ops.convert_to_tensor(value) for name, value in arguments.items()}
    layer(keras.ops.convert_to_tensor(attributes), training=True, **tensors)
    return float(sum(numpy(loss) for loss in layer.losses))


def gradients(model, inputs, targets):
    """Each trainable weight's gradient, as one step of plain descent in the real trainer shows."""
    before = [numpy(keras.ops.convert_to_tensor(w)).copy() for w in model.trainable_weights]
    model.compile(keras.optimizers.SGD(1.0), model.loss, jit_compile=model.jit_compile)
    model.train_on_batch(inputs, targets)
    after = [numpy(keras.ops.convert_to_tensor(w)) for w in model.trainable_weights]
    return {w.path: b - a for w, b, a in zip(model.trainable_weights, before, after, strict=True)}


def run_python(code, *arguments, backend=BACKEND, cwd=None):
    """Runs code in a new process, and returns what it printed."""
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, "KERAS_BACKEND": backend},
        capture_output=True,
        text=True,
        cwd=cwd,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def word_model(size=12, units=2, activation="softmax", width=3, steps=None, **options):
    """Token ids under a convolution and ContextualPooling."""
    tokens = keras.Input((steps,), dtype="int32")
    h = keras.layers.Conv1D(4, width, padding="same")(keras.layers.Embedding(size, 4)(tokens))
    layer = cen.layers.ContextualPooling(units, activation, vocabulary_size=size, **options)
    return scramble(keras.Model(tokens, layer(tokens, context=h)), scale=0.3)


def patch_model(channels=3, reach=2, units=3):
    """8 x 8 images, whose 4 x 4 places each see `reach` pixels a side."""
    image = keras.Input((8, 8, channels))
    h = keras.layers.Conv2D(4, reach, 2, "same", activation="tanh")(image)
    patches = keras.layers.AveragePooling2D(2)(image)
    layer = cen.layers.ContextualPooling(units, "softmax", place_bias=True)
    return scramble(keras.Model(image, layer(patches, context=h)))


def sentences(rows, steps=7, size=12, seed=0):
    """Random ids, of three or more words and then padding."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(1, size, (rows, steps))
    return (ids * (np.arange(steps) < rng.integers(3, steps + 1, (rows, 1)))).astype("int32")


class Spans(html.parser.HTMLParser):
    """The words and sizes that `highlight` marks, and the tags that it uses."""

    def __init__(self, markup):
        super().__init__()
        self.tags, self.words, self.sizes, self.is_open = set(), [], [], False
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag in ("b", "i"):
            return
        self.is_open = bool(dict(attributes).get("title"))
        self.sizes += [float(dict(attributes)["title"])] if self.is_open else []

    def handle_data(self, text):
        self.words += [text] if self.is_open else []
        self.is_open = False
