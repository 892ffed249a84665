"""Part-of-speech tags on UD English EWT: a plain CRF, a BiLSTM-CRF and a contextual CRF.

    python -m benchmarks chains.pos [--tune]

`--tune` scores on the development set. All three models get the same readable word features, and
the two neural ones the same BiLSTM and the same budget.
"""

import re
from collections import Counter

import keras
import numpy as np
from keras import layers

import cen
from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.chains import _tagging as tagging

LENGTHS = (8, 16, 28, 48, 160)
NUM_FEATURES, EPOCHS = 1000, 6
KINDS = ("plain CRF", "BiLSTM-CRF", "contextual CRF")


def features(word):
    lower = word.lower()
    shape = re.sub(
        r"(.)\1+", r"\1", re.sub(r"\d", "9", re.sub("[a-z]", "a", re.sub("[A-Z]", "A", word)))
    )
    endings = [f"ends with {lower[-n:]}" for n in (1, 2, 3, 4) if len(lower) > n]
    starts = [f"starts with {lower[:n]}" for n in (2, 3) if len(lower) > n + 1]
    return [f"is {lower}", f"looks like {shape}", *endings, *starts]


def encode(train, test):
    """Sentences as (word numbers, feature numbers, tags). 0 is padding, and word 1 is unknown."""
    pairs = [pair for sentence in train for pair in sentence]
    counts = Counter(word.lower() for word, _ in pairs)
    words = {word: i + 2 for i, word in enumerate(w for w, n in counts.items() if n > 1)}
    common_features = Counter(name for word, _ in pairs for name in features(word)).most_common(
        NUM_FEATURES
    )
    numbers = {name: i + 1 for i, (name, _) in enumerate(common_features)}
    tags = sorted({tag for _, tag in pairs})

    def one(sentence):
        active = [
            ([numbers.get(name, 0) for name in features(w)] + [0] * 8)[:8] for w, _ in sentence
        ]
        ids = [words.get(word.lower(), 1) for word, _ in sentence]
        return tuple(
            np.array(x, "int32") for x in (ids, active, [tags.index(t) for _, t in sentence])
        )

    return list(map(one, train)), list(map(one, test)), len(words) + 2


def prepare(inputs):
    words, active = inputs
    attributes = np.zeros((*words.shape, NUM_FEATURES + 1), "uint8")
    np.put_along_axis(attributes, active, 1, axis=-1)
    return words, active, attributes[..., 1:]


def run(kind, seed, train, test, vocabulary):
    keras.utils.set_random_seed(seed)
    words, active = keras.Input((None,), dtype="int32"), keras.Input((None, 8), dtype="int32")
    attributes = keras.Input((None, NUM_FEATURES), dtype="uint8")
    real = keras.ops.not_equal(words, 0)
    h = layers.Embedding(vocabulary, 64)(words) + keras.ops.sum(
        layers.Embedding(NUM_FEATURES + 1, 64)(active), axis=2
    )
    h = layers.Bidirectional(layers.LSTM(64, return_sequences=True))(
        layers.Dropout(0.3)(h), mask=real
    )
    h = layers.Dropout(0.3)(h)
    is_contextual = kind == "contextual CRF"
    head = cen.layers.ContextualCRF(
        17,
        encoder=cen.layers.DictionaryEncoder(32 if is_contextual else 1),
        attributes_first=False,
        # Atoms that start with different favourite tags let the context choose from the first step.
        bias_initializer=keras.initializers.RandomNormal(stddev=3.0 * is_contextual),
        kernel_regularizer=keras.regularizers.L2(1e-5) if is_contextual else None,
    )
    chains = {
        "plain CRF": lambda: head(attributes, mask=real),
        "BiLSTM-CRF": lambda: head(h, mask=real),
        "contextual CRF": lambda: head(attributes, context=h, mask=real),
    }[kind]()
    model = keras.Model((words, active, attributes), chains)
    tagging.fit(
        model,
        tagging.Batches(train, 32, LENGTHS, prepare),
        EPOCHS,
        0.05 if kind == "plain CRF" else 0.01,
    )
    batches = tagging.Batches(test, 32, LENGTHS, prepare)
    result = {"accuracy": 100 - tagging.error(model, batches)}
    if kind != "BiLSTM-CRF":
        result["shuffled"] = 100 - tagging.error(model, batches, tagging.shuffle_attributes)
    return result


def main():
    split = "dev" if common.options.tune else "test"
    results = common.Results(__name__)
    data = encode(readers.english_ewt("train"), readers.english_ewt(split))
    seeds = range(1)
    runs = {k: [results.get(f"{k}-{s}", run, k, s, *data) for s in seeds] for k in KINDS}
    common.print_table(
        ["model", "accuracy, %", "with the attributes shuffled, %"],
        common.spread_rows(runs),
    )
    plain, neural, contextual = (np.mean([r["accuracy"] for r in runs[kind]]) for kind in KINDS)
    common.print_target(
        f"within 0.3 points of the BiLSTM-CRF: {contextual - neural:+.2f}",
        contextual >= neural - 0.3,
    )
    common.print_target(f"above the plain CRF: {contextual - plain:+.2f}", contextual > plain)
