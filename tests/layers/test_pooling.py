"""ContextualPooling, offsets and their explanations."""

import pickle
import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import (
    BACKEND,
    normal,
    numpy,
    patch_model,
    scramble,
    sentences,
    training_penalty,
    word_model,
    wrap,
)
from keras import layers
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import cen
from cen.layers import ContextualDense, ContextualPooling, DictionaryEncoder

pytestmark = pytest.mark.tensor
WORDS = ["", "not", "good", "bad", "film"]
only_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="strings need TensorFlow")


def lexicon(pooling="sum"):
    """One weight a word, and a bias of 0.5."""
    layer = ContextualPooling(
        1, "sigmoid", vocabulary_size=5, pooling=pooling, encoder=DictionaryEncoder(1)
    )
    tokens = keras.Input((None,), dtype="int32")
    model = keras.Model(tokens, layer(tokens, context=layers.Embedding(5, 1)(tokens)))
    layer.kernel.assign(np.array([[9], [-1], [2], [-3], [0]]) / 10)
    layer.row_bias.assign([0.5])
    return model


@pytest.mark.parametrize(("pooling", "divisor"), [("sum", 1), ("sqrt", 2), ("mean", 4)])
def test_worked_example(pooling, divisor):
    ids = np.array([[1, 2, 0, 2, 4], [0, 0, 0, 0, 0]], "int32")
    explanation = cen.explain(lexicon(pooling), ids)
    assert_allclose(explanation.evidence[..., 0] * divisor, [[-1, 2, 0, 2, 0], [0] * 5], atol=1e-6)
    assert_allclose(explanation.scores[:, 0], [3 / divisor + 0.5, 0.5], atol=1e-6)
    assert_allclose(lexicon(pooling).predict_on_batch(ids), special.expit(explanation.scores), 1e-5)


def test_evidence_equals_a_dense_layer_at_each_place():
    pooled, dense = (
        ContextualPooling(2, pooling="sum"),
        ContextualDense(2, encoder=DictionaryEncoder(4), attributes_first=False),
    )
    models = [scramble(wrap(layer, (5, 4), (5, 3))) for layer in (pooled, dense)]
    dense.set_weights([w.numpy() for w in (pooled.kernel, pooled.bias, *pooled.encoder.weights)])
    inputs = [normal(6, 5, 4), normal(6, 5, 3)]
    assert_allclose(
        cen.explain(models[0], inputs).evidence, models[1].predict_on_batch(inputs), atol=1e-5
    )
    assert cen.explain(models[1], inputs).evidence is None


def test_displays_and_tables_speak_in_words():
    ids = pd.DataFrame([[1, 3, 3, 4], [2, 0, 0, 0]], index=["a", "b"])
    explanation = cen.explain(lexicon(), ids, attribute_names=WORDS, output_names=["neg", "pos"])
    explanation = pickle.loads(pickle.dumps(explanation))
    assert repr(explanation[0]).split("\n")[1:4] == [
        "Row a, neg: score 6.5, probability 0.998",
        "  word    place  weight  evidence",
        "  bad         1      +3        +3",
    ]
    top = explanation.top_attributes(4)
    assert top.drop(columns="contribution").to_numpy().tolist()[2:] == [
        ["neg", "not", 0],
        ["pos", "good", 0],
    ]
    assert explanation.importance()["pos"].round(5).to_dict() == {
        "bad": 3,
        "good": 1,
        "not": 0.5,
        "film": 0,
    }
    frame = explanation.to_frame()
    assert list(frame["attribute"]) == ["not", "bad", "bad", "film", "good"]
    assert frame.loc[("a", 2, "pos"), "contribution"] == pytest.approx(-3)
    with pytest.raises(ValueError, match="weights for each place"):
        explanation.to_shap()


def test_an_images_tables_speak_in_patches():
    explanation = cen.explain(patch_model(), normal(3, 8, 8, 3))
    best = explanation.scores[1].argmax()
    y, x = np.unravel_index(np.abs(explanation.evidence[1, ..., best]).argmax(), (4, 4))
    assert explanation.top_attributes(1).loc[(1, 1), "attribute"] == f"patch ({y}, {x})"
    assert (
        explanation.to_frame().loc[(1, y, x, "class 0"), "contribution"]
        == explanation.evidence[1, y, x, 0]
    )
    assert len(explanation.importance()) == 4  # three channels, and the places' bias


def test_lengths_may_differ_and_padding_may_hold_anything():
    model = word_model(width=1)
    short, long = sentences(2, 4), sentences(3, 7)
    explanation = cen.explain(model, iter([(short,), (long,)]), verbose=False)
    assert_allclose(
        special.softmax(explanation.scores[:2], 1), model.predict_on_batch(short), atol=1e-5
    )
    layer, mask = ContextualPooling(2), np.array([[True, False, True]])
    values = normal(1, 3, 2)
    expected = numpy(layer(values[:, [0, 2]], context=values[:, [0, 2]]))
    values[0, 1] = np.nan
    tensors = [keras.ops.convert_to_tensor(one) for one in (values, mask)]
    assert_allclose(
        numpy(layer(tensors[0], context=tensors[0], mask=tensors[1])), expected, atol=1e-6
    )


@pytest.mark.parametrize("jit_compile", [False, True] if BACKEND != "torch" else [False])
@pytest.mark.parametrize("bad", [5, -1, 1.5])
def test_an_unknown_id_is_never_a_number(bad, jit_compile):
    model = wrap(ContextualPooling(1, vocabulary_size=5), (2, 3), (2,))
    model.compile(jit_compile=jit_compile)
    inputs = [normal(2, 2, 3), np.array([[1, 2], [3, bad]], "float32")]
    with pytest.raises(ValueError, match="whole numbers from 0 to"):
        cen.explain(model, inputs)
    if jit_compile:
        assert np.isnan(model.predict_on_batch(inputs)[:, 0]).tolist() == [False, True]
    else:
        with pytest.raises(Exception, match="whole numbers from 0 to"):
            model.predict_on_batch(inputs)


@pytest.mark.once
def test_size_follows_the_text_and_not_the_vocabulary():
    model, ids = word_model(20_000, 100), sentences(4)
    assert model.layers[-1].count_params() < 10_000_000
    scores = cen.explain(model, ids).scores
    assert_allclose(special.softmax(scores, axis=1), model.predict_on_batch(ids), atol=1e-4)
    tracemalloc.start()
    cen.explain(model, ids).top_attributes()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # the kernel takes 32 MB


@pytest.mark.once
def test_the_defaults_learn_negation():
    rng = np.random.default_rng(0)
    ids = rng.integers(4, 30, (3000, 8)).astype("int32")
    word, is_negated = rng.integers(2, 4, 3000), rng.random(3000) < 0.3
    ids[:, 4], ids[is_negated, 3] = word, 1
    tokens = keras.Input((None,), dtype="int32")
    h = layers.Conv1D(16, 3, padding="same", activation="relu")(layers.Embedding(30, 8)(tokens))
    model = keras.Model(
        tokens, ContextualPooling(1, "sigmoid", vocabulary_size=30)(tokens, context=h)
    )
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(ids, 1.0 * ((word == 2) != is_negated), epochs=15, verbose=0).history
    assert history["accuracy"][-1] > 0.99  # one weight a word reaches 0.7 or so


@only_tensorflow
@pytest.mark.parametrize("mode", ["int", "multi_hot", "count"])
def test_words_name_themselves(mode):
    text, texts = keras.Input((1,), dtype="string"), np.array([["a bad film"], ["good"]], object)
    vectoriser = layers.TextVectorization(vocabulary=WORDS[1:], output_mode=mode)
    x = vectoriser(text)
    if mode == "int":
        output = ContextualPooling(1, vocabulary_size=9)(x, context=layers.Embedding(9, 2)(x))
    else:
        output = ContextualDense(1)(keras.ops.log1p(keras.ops.cast(x, "float32")))
    model = scramble(keras.Model(text, output))
    assert set(cen.explain(model, texts).top_attributes(5).loc[0, "attribute"]) == {
        "[UNK]",
        "bad",
        "film",
    }
    vectoriser.set_vocabulary(["good", "awful", "a", "film"])
    assert set(cen.explain(model, texts).top_attributes(5).loc[0, "attribute"]) == {
        "[UNK]",
        "a",
        "film",
    }


@only_tensorflow
def test_a_vectoriser_that_feeds_only_the_context_names_nothing():
    text, attributes = keras.Input((), dtype="string"), keras.Input((5,))
    h = layers.TextVectorization(vocabulary=WORDS[1:], output_mode="count")(text)
    model = keras.Model([text, attributes], ContextualDense(1)(attributes, context=h))
    explanation = cen.explain(model, [np.array(["good"], object), normal(1, 5)])
    assert explanation.attribute_names[2] == "attribute 2"


def test_average_pooling_and_dense_convert_exactly():
    features = keras.Input((3, 3, 5))
    dense, head = (
        layers.Dense(4, "softmax"),
        ContextualPooling(4, "softmax", pooling="mean", encoder=DictionaryEncoder(1)),
    )
    old = scramble(keras.Model(features, dense(layers.GlobalAveragePooling2D()(features))))
    new = keras.Model(features, head(features))
    head.kernel.assign(dense.kernel.numpy())
    head.row_bias.assign(dense.bias.numpy())
    assert_allclose(*(one.predict_on_batch(normal(6, 3, 3, 5)) for one in (old, new)), atol=1e-6)


@pytest.mark.parametrize(
    ("layer", "steps", "shape"),
    [
        (lambda: ContextualDense(2), (), (2,)),
        (lambda: ContextualDense(2), (), ()),
        (lambda: ContextualDense(2), (4,), (2,)),
        (lambda: ContextualDense(2, "sigmoid", encoder="mixture"), (), (1,)),
        (lambda: ContextualPooling(2), (4,), (2,)),
    ],
)
def test_an_offset_is_added_to_the_scores_and_counts_as_bias(layer, steps, shape):
    x, offset, layer = keras.Input((*steps, 3)), keras.Input(shape), layer()
    model = scramble(keras.Model([x, offset], layer(x, offset=offset)))
    rows, given = normal(5, *steps, 3), normal(5, *shape)
    plain, shifted = (cen.explain(model, [rows, one]) for one in (0 * given, given))
    shifted = pickle.loads(pickle.dumps(shifted))
    assert_array_equal(shifted.offset.reshape(5, -1)[:, 0], given.reshape(5, -1)[:, 0])
    assert_allclose(shifted.bias - plain.bias, shifted.offset, atol=1e-5)
    assert_allclose(shifted.scores - plain.scores, shifted.offset, atol=1e-5)
    expected = shifted.scores
    if shifted.components:
        experts = np.stack([special.expit(one.scores) for one in shifted.components], axis=-1)
        expected = (experts * shifted.attention[:, None]).sum(axis=-1)
    assert_allclose(model.predict_on_batch([rows, given]), expected, atol=1e-5)


def test_displays_give_the_offset_a_line_and_its_share():
    x, offset = keras.Input((1,)), keras.Input((1,))
    layer = ContextualDense(1, encoder=DictionaryEncoder(1))
    model = keras.Model([x, offset], layer(x, offset=offset))
    layer.set_weights([np.array([[2.0]]), np.array([1.0])])
    row = cen.explain(model, [np.ones((1, 1)), np.full((1, 1), -7.0)])[0]
    assert "carry 20% of the scores' size, the offset 70%" in repr(row)
    assert [line.split() for line in repr(row).split("\n")[-2:]] == [
        ["(offset)", "-7"],
        ["(bias)", "+1"],
    ]
    assert [bar.get_width() for bar in cen.analysis.plot_contributions(row).patches] == [2, -7, 1]


def test_the_removal_penalty_is_zero_only_if_no_word_reads_its_neighbours():
    penalties = [
        training_penalty(
            cen.layers.RemovalConsistency(word_model(width=width), rate=0.4), sentences(40)
        )
        for width in (1, 3)
    ]
    assert penalties[0] < 1e-9 < 1e-3 < penalties[1]


@pytest.mark.parametrize("grid", [2, 3])
def test_regions_need_not_follow_the_places(grid):
    image = keras.Input((12, 12, 1))
    head = ContextualPooling(1, encoder=cen.layers.DictionaryEncoder(1))
    model = scramble(keras.Model(image, head(layers.AveragePooling2D(4)(image))))
    head.bias.assign([0.0])
    signs = np.tile([1.0, -1.0], 20)[:, None, None, None]  # so that the mean image is zero
    wrapper = cen.layers.RemovalConsistency(model, grid=grid, rate=0.5, share=1)
    # A flat image's place loses just the share of its evidence that the regions cover.
    assert training_penalty(wrapper, (signs * np.ones((12, 12, 1))).astype("float32")) < 1e-9
    uneven = signs * normal(1, 12, 12, 1)
    assert (training_penalty(wrapper, uneven.astype("float32")) > 1e-6) == (grid == 2)


def test_removal_training_makes_the_evidence_truer(tmp_path):
    images = normal(256, 8, 8, 1)
    labels = (images[:, :4].sum(axis=(1, 2, 3)) > 0).astype("int32")
    found = []
    for factor in (0, 5):
        model = patch_model(1, reach=6, units=2)
        trainer = keras.Sequential(
            [keras.Input((8, 8, 1)), cen.layers.RemovalConsistency(model, factor)]
        )
        trainer.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
        trainer.fit(images, labels, epochs=15, verbose=0)
        result = cen.analysis.faithfulness(model, images, rows=20, against=())
        found.append(result.summary().loc["cen", "correlation"])
    assert found[1] > max(0.85, found[0] + 0.1)
    trainer.save(tmp_path / "trainer.keras")
    loaded = keras.saving.load_model(tmp_path / "trainer.keras")
    assert_allclose(loaded.predict_on_batch(images), model.predict_on_batch(images), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ContextualPooling(1, "sigmoid", encoder="mixture"), "would not add up"),
        (lambda: ContextualPooling(1, pooling="max"), "`pooling` must be"),
        (
            lambda: ContextualPooling(
                1, "sigmoid", entropy_regularizer=cen.regularizers.ConditionalEntropy()
            ),
            "narrow",
        ),
        (lambda: wrap(ContextualPooling(1), (5, 4), (5,)), "with `vocabulary_size`"),
        (lambda: wrap(ContextualPooling(1, vocabulary_size=9), (4,), (5,)), "for each place"),
        (lambda: wrap(ContextualPooling(1, vocabulary_size=9), (3, 4), (5,)), "same steps"),
        (lambda: wrap(ContextualPooling(1), (3, 3, 4), (3, 4, 2)), "same steps"),
        (lambda: ContextualDense(2)(normal(4, 3), offset=normal(4, 3)), "`offset` is added"),
        (
            lambda: cen.layers.ContextualSurvival([1])(normal(4, 3), offset=normal(4, 1)),
            "no `offset`",
        ),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@only_tensorflow
def test_texts_come_as_a_list_an_array_or_a_series():
    vectoriser, texts = layers.TextVectorization(vocabulary=list("abcdefghij")), ["a b c", "", "d"]
    model = keras.Sequential([keras.Input((), dtype="string"), vectoriser, word_model()])
    found = [cen.explain(model, form(texts)).scores for form in (list, pd.Series, np.array)]
    assert_allclose(
        special.softmax(found, axis=-1),
        [model.predict_on_batch(np.array(texts, object))] * 3,
        atol=1e-6,
    )


@pytest.mark.tensor
@pytest.mark.parametrize(("pad", "way"), [(0, None), (11, "mask"), (11, "argument")])
def test_a_padded_text_equals_the_text_alone(pad, way):
    tokens = keras.Input((None,), dtype="int32")
    is_word = keras.ops.not_equal(tokens, pad)
    h = layers.Embedding(12, 4)(tokens) * keras.ops.cast(is_word[..., None], "float32")
    h = layers.Conv1D(4, 3, padding="same")(h)
    layer = cen.layers.ContextualPooling(
        1, vocabulary_size=12, padding_id=pad if way == "argument" else None
    )
    output = layer(tokens, context=h, **{"mask": is_word} if way == "mask" else {})
    model, words = scramble(keras.Model(tokens, output)), [3, 0 if pad else 1, 5]
    alone, padded = (cen.explain(model, np.array([one])) for one in (words, [*words, pad, pad]))
    assert_allclose(padded.scores, alone.scores, atol=1e-5)
    assert (padded.evidence[0, :, 0] != 0).tolist() == [True, True, True, False, False]


def test_a_stored_layer_keeps_id_0_as_its_padding():
    config = cen.layers.ContextualPooling(1, vocabulary_size=12).get_config()
    assert cen.layers.ContextualPooling.from_config(config).padding_id is None
    del config["padding_id"]
    assert cen.layers.ContextualPooling.from_config(config).padding_id == 0
