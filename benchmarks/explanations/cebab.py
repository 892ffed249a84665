"""Does the evidence of the words that a person edited move as people's ratings did? On CEBaB.

python -m benchmarks explanations.cebab

The peer needs `pip install lime`.
"""

import difflib

import keras
import numpy as np
import pandas as pd
from keras import layers

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks import _readers as readers
from cen.datasets import _texts

LENGTH, PAIRS, SAMPLES = 64, 300, 1000


def fit(ids, ratings, size):
    keras.utils.set_random_seed(0)
    tokens = keras.Input((None,), dtype="int32")
    h = layers.Conv1D(64, 3, padding="same", activation="relu")(layers.Embedding(size, 32)(tokens))
    model = keras.Model(
        tokens, cen.layers.ContextualPooling(1, vocabulary_size=size)(tokens, context=h)
    )
    return experiment.train(model, ids, ratings - 3, 4, 0.004, 64, "mse")


def by_lime(model, ids):
    """One number for each position."""
    from lime.lime_text import LimeTextExplainer

    def predict(texts):
        rows = [[int(word) for word in text.split() if word.isdigit()] for text in texts]
        return model.predict_on_batch(
            np.array([row + [0] * (LENGTH - len(row)) for row in rows], "int32")
        )

    explainer = LimeTextExplainer(bow=False, feature_selection="none", random_state=0)
    words = ids[ids > 0]
    result = explainer.explain_instance(
        " ".join(map(str, words)), predict, (0,), num_samples=SAMPLES
    )
    return np.array([value for _, value in sorted(result.local_exp[0])])


def change(before, after, old_values, new_values):
    """What the new words say, minus what the words that they replaced said."""
    edits = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return sum(
        new_values[c:d].sum() - old_values[a:b].sum()
        for kind, a, b, c, d in edits
        if kind != "equal"
    )


def measure():
    table = pd.read_csv(readers.data_file("cebab", "cebab.csv.gz"), dtype={"original_id": str})
    table["rating"] = pd.to_numeric(table["review_majority"], errors="coerce")
    table = table.dropna(subset=["rating", "description"]).reset_index(drop=True)
    words, is_train = (
        [_texts.split(text)[-LENGTH:] for text in table["description"]],
        table["split"].str.startswith("train"),
    )
    vocabulary = _texts.make_vocabulary([words[i] for i in np.flatnonzero(is_train)], 20_000)
    ids = _texts.numbered(words, vocabulary, LENGTH)
    model = fit(ids[is_train], table["rating"][is_train].to_numpy(), len(vocabulary))
    test = table[table["split"] == "test"].reset_index()
    pairs = test[test["is_original"]].merge(test[~test["is_original"]], on="original_id")
    pairs = pairs[pairs["rating_x"] != pairs["rating_y"]].sample(PAIRS, random_state=0)
    explanation, lime, lines = cen.explain(model, ids), {}, []
    for old, new, moved in zip(
        pairs["index_x"], pairs["index_y"], pairs["rating_y"] - pairs["rating_x"], strict=True
    ):
        lime |= {row: by_lime(model, ids[row]) for row in (old, new) if row not in lime}
        changes = {
            "CEN's evidence": change(
                words[old], words[new], *explanation.evidence[[old, new], :, 0]
            ),
            "LIME": change(words[old], words[new], lime[old], lime[new]),
            "the model's whole prediction": (
                explanation.scores[new] - explanation.scores[old]
            ).item(),
        }
        lines.append({name: value * moved > 0 for name, value in changes.items()})
    return pd.DataFrame(lines).mean().to_dict()


def main():
    shares = common.Results(__name__).get("shares", measure)
    common.print_table(
        ["", "moves with the rating, %, and its standard error"],
        [
            [name, f"{100 * p:.1f} ± {100 * (p * (1 - p) / PAIRS) ** 0.5:.1f}"]
            for name, p in shares.items()
        ],
    )
