"""Tables with texts, photos and series whose effects are known."""

import keras
import numpy as np
import pandas as pd
import tokenizers

from cen.estimators import CENRegressor
from cen.inputs import Image, Series, Text

ADDING = {"loft": 0.8, "view": 0.5, "tiny": -0.7, "noisy": -0.5}
CHANGING = {"terrace": 0.9, "basement": -0.7}  # the weight of `size`
PLAIN = [f"w{letter}{number}" for letter in "abcdef" for number in range(5)]
WORDS = [*ADDING, *CHANGING, *PLAIN]


def listings(rows=600, seed=0, adds=1.0, changes=1.0):
    """Returns the table, and each row's true score."""
    rng = np.random.default_rng(seed)
    words = [rng.choice(WORDS, rng.integers(3, 9), replace=False) for _ in range(rows)]
    size, kind = rng.standard_normal(rows), rng.choice(["flat", "house", "room"], rows)
    table = pd.DataFrame(
        {"size": 50 + 10 * size, "title": list(map(" ".join, words)), "kind": kind}
    )
    own, change = (
        np.array([sum(one.get(w, 0) for w in row) for row in words]) for one in (ADDING, CHANGING)
    )
    return table, (1 + changes * change) * size + 0.8 * (kind == "house") + adds * own


def noisy(scores, seed=0, size=0.3):
    return scores + size * np.random.default_rng([seed, 1]).standard_normal(np.shape(scores))


def text_backbone():
    """A small transformer, in which each word's state depends on the others, and its tokeniser."""
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, "##s"]
    inputs = {n: keras.Input((None,), dtype="int32", name=n) for n in ("token_ids", "padding_mask")}
    h = keras.layers.Embedding(len(pieces), 16, "normal")(inputs["token_ids"])
    h = keras.layers.LayerNormalization(epsilon=1e-8)(h)
    mask = inputs["padding_mask"][:, None] > 0
    h = h + keras.layers.MultiHeadAttention(1, 8)(h, h, attention_mask=mask)
    ids = {piece: number for number, piece in enumerate(pieces)}
    return keras.Model(inputs, h), tokenizers.BertWordPieceTokenizer(ids)._tokenizer


def image_backbone():
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(12, 4, 4, activation="relu")]
    return keras.Sequential([keras.Input((8, 8, 3)), *layers])


def houses(rows=200, seed=0):
    """Photos with a red square in one of 16 regions, or none. Returns that region too, or -1."""
    rng = np.random.default_rng(seed)
    photos, regions = (
        rng.integers(100, 156, (rows, 32, 32, 3), "uint8"),
        rng.integers(-16, 16, rows).clip(-1),
    )
    for row in np.flatnonzero(regions >= 0):
        top, left = 8 * np.array(divmod(regions[row], 4))
        photos[row, top : top + 8, left : left + 8] = 250, 20, 20
    table = pd.DataFrame({"size": rng.standard_normal(rows), "photo": list(photos)})
    return table, table["size"].to_numpy() + 2.0 * (regions >= 0), regions


def patients(rows=400, seed=0):
    """Series of unequal length with gaps. Only the pulse in the last quarter matters."""
    rng, cells, late = (
        np.random.default_rng(seed),
        [],
        np.random.default_rng([seed, 2]).standard_normal(rows),
    )
    for level in late:
        steps = 8 * rng.integers(2, 6)
        values = rng.standard_normal((steps, 3))
        values[-steps // 4 :, 0] = level + 0.1 * values[-steps // 4 :, 0]
        values[:, 1:][rng.random((steps, 2)) < 0.5] = np.nan
        cells.append(pd.DataFrame(values * 10 + 80, columns=["pulse", "pressure", "sugar"]))
    table = pd.DataFrame(
        {"age": rng.standard_normal(rows), "vitals": pd.Series(cells, dtype=object)}
    )
    return table, 0.5 * table["age"].to_numpy() + late


def fitted_to_all(rows=500):
    """A regressor, its table with all three kinds of input, and its targets."""
    (table, scores), (photos, seen, _), (stays, felt) = listings(rows), houses(rows), patients(rows)
    table = table.assign(photo=photos["photo"], vitals=stays["vitals"])
    table.loc[::50, "title"] = None
    y = noisy(scores + (seen - photos["size"] + felt - 0.5 * stays["age"]).to_numpy())
    keras.utils.set_random_seed(0)
    inputs = {"title": Text(), "photo": Image(image_backbone()), "vitals": Series()}
    return CENRegressor(inputs=inputs, random_state=0).fit(table, y), table, y
