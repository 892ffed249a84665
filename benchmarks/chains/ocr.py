"""Handwritten words, with pixels as attributes: CRFsuite, a plain, an MLP and a contextual CRF.

    python -m benchmarks chains.ocr [--tune]

The peer needs `pip install python-crfsuite`.
"""

import gzip
import itertools
import tempfile

import keras
import numpy as np
from keras import layers

import cen
from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.chains import _tagging as tagging

LENGTHS = (5, 9, 14)
# The linear models' are chosen by `--tune`, on a fifth of the training words.
SETTINGS = {
    "CRFsuite": 0.3,
    "plain": 1.0,
    "MLP": 0.1,
    "contextual": 0.1,
    "free": 0.1,
}  # CRFsuite's c2
SEARCH = {"CRFsuite": (0.1, 0.3, 1.0, 3.0), "plain": (0.3, 1.0, 3.0)}


def read(split):
    """Words as (pixels, letters). A line is `letter qid:word pixel:1 ...`, counted from one."""
    with gzip.open(readers.data_file("ocr-letters", f"{split}_struct.txt.gz"), "rt") as file:
        lines = [line.split() for line in file]
    words = []
    for _, group in itertools.groupby(lines, lambda line: line[1]):
        letters = list(group)
        pixels = np.zeros((len(letters), 128), "float32")
        for row, line in zip(pixels, letters, strict=True):
            row[[int(item.partition(":")[0]) - 1 for item in line[2:]]] = 1
        words.append((pixels, pixels, np.array([int(line[0]) - 1 for line in letters], "int32")))
    return words


def crfsuite(train, test, c2):
    import pycrfsuite

    def features(word):
        return [["bias", *map(str, np.flatnonzero(letter))] for letter in word[0]]

    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    for word in train:
        trainer.append(features(word), list(map(str, word[-1])))
    trainer.set_params({"c2": c2, "feature.possible_transitions": 1, "feature.possible_states": 1})
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        tagger.open(f"{folder}/model")
        wrong = [np.array(tagger.tag(features(word)), int) != word[-1] for word in test]
    return {"error": 100 * np.concatenate(wrong).mean()}


def ours(kind, train, test, c2, seed):
    keras.utils.set_random_seed(seed)
    images, pixels = keras.Input((None, 128)), keras.Input((None, 128))
    h = images
    if kind != "plain":  # Dense layers act on each step, so they see that letter alone
        h = layers.Dropout(0.1)(h)
        for _ in range(2):
            h = layers.Dropout(0.3)(layers.Dense(256, "relu")(h))
    penalty = keras.regularizers.L2(c2 / len(train))  # CRFsuite's c2 is for the summed loss
    encoder, attributes = (
        cen.layers.DictionaryEncoder(32 if kind == "contextual" else 1),
        layers.Masking()(pixels),
    )
    if kind == "free":  # scores are products of the two, so small factors keep the steps small
        encoder, h = "deterministic", 0.15 * layers.Dense(32)(h)
        attributes = layers.Rescaling(0.2)(layers.Dropout(0.5)(attributes))
    head = cen.layers.ContextualCRF(
        26,
        encoder=encoder,
        attributes_first=False,
        kernel_regularizer=penalty,
        transition_regularizer=penalty,
    )
    is_real = keras.ops.any(pixels > 0, axis=-1)
    # In the MLP-CRF, the same network gives the tags' scores itself.
    chains = head(h if kind == "MLP" else attributes, context=h, mask=is_real)
    model = keras.Model((images, pixels), chains)
    tagging.fit(model, tagging.Batches(train, 32, LENGTHS), 40, 0.02 if kind == "plain" else 0.005)
    batches = tagging.Batches(test, 256, LENGTHS)
    result = {"error": tagging.error(model, batches)}
    if kind != "MLP":
        result["shuffled"] = tagging.error(model, batches, tagging.shuffle_attributes)
    return result


def run(kind, train, test, c2, seed=0):
    return crfsuite(train, test, c2) if kind == "CRFsuite" else ours(kind, train, test, c2, seed)


def main():
    results, train = common.Results(__name__), read("train")
    if common.options.tune:
        fit = [word for position, word in enumerate(train) if position % 5]
        for kind, values in SEARCH.items():
            for c2 in values:
                results.get(f"validation-{kind}-{c2}", run, kind, fit, train[::5], c2)
        return
    test, runs = read("test"), {}
    for kind, c2 in SETTINGS.items():
        seeds = range(1 if kind == "CRFsuite" else 3)
        runs[kind] = [results.get(f"{kind}-{s}", run, kind, train, test, c2, s) for s in seeds]
    errors = {kind: np.mean([one["error"] for one in each]) for kind, each in runs.items()}
    common.print_table(
        ["model", "letter error, %", "with the attributes shuffled, %"], common.spread_rows(runs)
    )
    gap, ratio = errors["plain"] - errors["CRFsuite"], errors["contextual"] / errors["plain"]
    common.print_target(f"plain within 0.5 points of CRFsuite: {gap:+.2f}", gap <= 0.5)
    common.print_target(f"contextual at most half the plain error: {ratio:.2f}", ratio <= 0.5)
    gap = errors["free"] - errors["MLP"]
    common.print_target(f"free weights within 0.5 points of the MLP-CRF: {gap:+.2f}", gap <= 0.5)
