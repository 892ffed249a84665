"""A removed token leaves every input, and padding and special tokens are no words."""

import keras
import numpy as np
import pytest
from helpers import BACKEND, fixed_dense, normal, numpy, scramble, sentences
from keras import layers, ops
from numpy.testing import assert_allclose, assert_array_equal

from cen.analysis import faithfulness
from cen.inputs import _deletion
from cen.layers import ContextualDense, ContextualPooling, DictionaryEncoder, RemovalConsistency

CLS, SEP, PAD = 12, 13, 14
VOCABULARY = [*"abcdefghijkl", "[CLS]", "[SEP]", "[PAD]"]


def framed(rows=8):
    """As a transformer's tokeniser gives them. The id 0 is a word, and pads nothing."""
    ids = np.full((rows, 9), PAD, "int32")
    for row, words in zip(ids, sentences(rows), strict=True):
        own = [CLS, *words[words > 0] - 1, SEP]
        row[: len(own)] = own
    return {"padding_mask": (ids != PAD).astype("int32"), "token_ids": ids}


def masked_model(mixes=False):
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in framed()}
    h = layers.Embedding(15, 4)(inputs["token_ids"])
    if mixes:
        h = layers.Conv1D(4, 3, padding="same", activation="tanh")(h)
    head = ContextualPooling(1, pooling="sum", encoder=DictionaryEncoder(1), use_bias=False)
    return scramble(keras.Model(inputs, head(h, mask=inputs["padding_mask"] > 0)))


@pytest.mark.parametrize("rows", [8, 1])
def test_the_mask_follows_and_special_tokens_stay(rows):
    result = faithfulness(masked_model(), framed(rows), against="gradient", vocabulary=VOCABULARY)
    assert result.effects["through_context"].abs().max() < 1e-5
    assert result.summary()["correlation"].min() > 0.999
    first = [VOCABULARY[i] for i in np.unique(framed(rows)["token_ids"][0]) if i < CLS]
    assert list(result.effects.loc[0].index) == first
    assert "stayed: 12 and 13" in repr(result)


def test_removal_gives_what_the_tokeniser_would_for_the_shorter_text():
    model, inputs = masked_model(mixes=True), framed()
    ids = inputs["token_ids"][0]
    rest = ids[ids != ids[1]]
    rest = np.pad(rest, (0, 9 - len(rest)), constant_values=PAD)
    both = np.array([ids, rest])
    scores = model.predict_on_batch({"token_ids": both, "padding_mask": 1 * (both != PAD)})
    lost = faithfulness(model, inputs, rows=[0], against=()).effects.loc[(0, ids[1]), "lost"]
    assert abs(lost) == pytest.approx(np.ptp(scores), abs=1e-5)


def test_a_padding_id_that_is_not_zero_needs_no_mask_input():
    ids = keras.Input((9,), dtype="int32")
    head = ContextualPooling(1, pooling="sum", encoder=DictionaryEncoder(1))
    model = keras.Model(ids, head(layers.Embedding(15, 4)(ids), mask=ops.not_equal(ids, PAD)))
    effects = faithfulness(scramble(model), framed()["token_ids"], against=()).effects
    assert effects["through_context"].abs().max() < 1e-5
    assert PAD not in effects.index.get_level_values("part")


def test_an_embedding_in_a_list_is_found():
    class Stack(layers.Layer):
        def __init__(self):
            super().__init__()
            self.steps = [layers.Embedding(12, 3), layers.Dense(2)]

        def call(self, ids):
            return self.steps[1](self.steps[0](ids))

    model = keras.Sequential([keras.Input((7,), dtype="int32"), Stack(), ContextualPooling(1)])
    assert "Words were removed" in repr(faithfulness(scramble(model), sentences(5), against=()))


@pytest.mark.tensor
def test_a_words_pieces_go_together_from_every_input():
    words = ops.convert_to_tensor([[0, 1, 1, 2, 3, 3, 0]])
    chosen = ops.convert_to_tensor([[True, True, False, False, False, True, True]])
    inputs = {"token_ids": ops.convert_to_tensor([[9, 4, 5, 6, 7, 8, 3]]), "words": words}
    left = _deletion.delete(inputs | {"age": ops.ones((1, 2))}, _deletion.by_word(chosen, words))
    assert_array_equal(numpy(left["token_ids"]), [[9, 6, 7, 8, 3, 0, 0]])
    assert_array_equal(numpy(left["words"]), [[0, 2, 3, 3, 0, 0, 0]])
    assert_array_equal(numpy(left["age"]), [[1, 1]])


def penalty(model, inputs, **options):
    wrapper = RemovalConsistency(model, 1.0, share=1, **options)
    wrapper(keras.tree.map_structure(ops.convert_to_tensor, inputs), training=True)
    return float(numpy(sum(wrapper.losses)))


@pytest.mark.tensor
def test_the_penalty_is_zero_just_where_words_add_up_or_all_are_protected():
    assert penalty(masked_model(), framed(), rate=None) == pytest.approx(0, abs=1e-9)
    mixing = masked_model(mixes=True)
    assert penalty(mixing, framed(), rate=None, protected=[CLS, SEP]) > 1e-3
    assert penalty(mixing, framed(), rate=None, protected=range(15)) == pytest.approx(0, abs=1e-9)


def test_a_sets_squared_gap_is_divided_by_its_size(monkeypatch):
    model, inputs = masked_model(mixes=True), framed(1)
    monkeypatch.setattr(RemovalConsistency, "_draw", lambda _, shape: ops.ones(shape, "bool"))
    words = np.count_nonzero(~np.isin(inputs["token_ids"], (0, CLS, SEP)))
    plain, divided = (penalty(model, inputs, rate=r, protected=[CLS, SEP]) for r in (0.5, None))
    assert words > 1
    assert divided * words == pytest.approx(plain, rel=1e-4) != 0


def test_sets_of_every_size_are_drawn():
    removed = numpy(RemovalConsistency(masked_model(), rate=None)._draw((4000, 9)))
    assert_allclose(np.bincount(removed.sum(axis=1)), 400, rtol=0.25)


def test_training_on_dict_inputs_makes_the_evidence_true():
    model, inputs = masked_model(mixes=True), framed(256)
    before = faithfulness(model, inputs, rows=20, against=()).summary().loc["cen", "correlation"]
    given = {name: keras.Input((9,), dtype="int32", name=name) for name in inputs}
    wrapper = RemovalConsistency(model, 10, rate=None, share=1, protected=[CLS, SEP])
    trainer = keras.Model(given, wrapper(given))
    trainer.compile(keras.optimizers.Adam(0.03), "mse")
    trainer.fit(inputs, 1.0 * (inputs["token_ids"] < 5).sum(axis=1), epochs=25, verbose=0)
    after = faithfulness(model, inputs, rows=20, against=()).summary().loc["cen", "correlation"]
    assert before < 0.8 < 0.95 < after


@pytest.mark.tensor
@pytest.mark.parametrize("jit_compile", [False, True] if BACKEND == "tensorflow" else ["auto"])
def test_one_bad_id_in_training_spoils_no_weight(jit_compile):
    ids = keras.Input((7,), dtype="int32")
    head = ContextualPooling(1, "sigmoid", vocabulary_size=12)
    model = keras.Model(ids, head(ids, context=ops.cast(ids, "float32")[..., None]))
    model.compile("adam", "binary_crossentropy", jit_compile=jit_compile)
    x, before = sentences(4), model.get_weights()
    x[2, 1] = 12
    if model.jit_compile:  # XLA cannot raise
        model.train_on_batch(x, np.ones(4))
        assert all(np.isfinite(one).all() for one in model.get_weights())
        assert np.isnan(model.predict_on_batch(x))[:, 0].tolist() == [False, False, True, False]
        return
    with pytest.raises(Exception, match=r"Received:\]? \[?12"):
        model.train_on_batch(x, np.ones(4))
    for old, new in zip(before, model.get_weights(), strict=True):
        assert_array_equal(old, new)


def test_a_peer_gets_enough_samples():
    model, x = fixed_dense(normal(150, 1), [0]), normal(9, 150)
    result = faithfulness(model, x, rows=1, against=("shap", "lime"), num_samples=200)
    assert result.summary()["correlation"].min() > 0.99
    assert "got up to 1,500" in repr(result)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="only there is cuDNN's check part of a graph")
@pytest.mark.filterwarnings("ignore:Layer .lstm.* was passed an input with a mask")  # it uses it
def test_a_row_of_nothing_but_padding_passes_cudnn(monkeypatch):
    from keras.src.backend.tensorflow import rnn

    ids = keras.Input((None,), dtype="int32")
    h = layers.LSTM(3, return_sequences=True)(layers.Embedding(15, 4, mask_zero=True)(ids))
    model = scramble(keras.Model(ids, ContextualPooling(1, vocabulary_size=15)(ids, context=h)))
    expected = faithfulness(model, sentences(3), against=()).curves

    def on_a_gpu(*arguments):
        """Keras's own check of the mask, and then its plain loop for the kernel."""
        rnn._assert_valid_mask(arguments[6])
        raise NotImplementedError

    monkeypatch.setattr(rnn, "cudnn_ok", lambda *_, **__: True)
    monkeypatch.setattr(rnn, "_cudnn_lstm", on_a_gpu)
    assert_allclose(faithfulness(model, sentences(3), against=()).curves, expected, atol=1e-5)


@pytest.mark.parametrize("form", [list, dict])
def test_a_table_beside_the_text_stays_while_words_go(form, monkeypatch):
    text, ids = masked_model(mixes=True), framed(4)
    given = {name: keras.Input((9,), dtype="int32", name=name) for name in ids}
    table, values = keras.Input((9,), name="table"), np.ones((4, 9), "float32")

    def packed(first, second):
        return [first, second] if form is list else {"table": first, "text": second}

    output = text(given) + ContextualDense(1, encoder="deterministic", attributes_first=False)(
        table
    )
    model = keras.Model(packed(table, given), output)
    monkeypatch.setattr(RemovalConsistency, "_draw", lambda _, shape: ops.ones(shape, "bool"))
    options = {"protected": [CLS, SEP]}
    assert penalty(model, packed(values, ids), **options) == pytest.approx(
        penalty(text, ids, **options)
    )
    assert penalty(text, ids, **options) > 0
    with pytest.raises(ValueError, match="source="):
        penalty(model, [ids["token_ids"], ids["token_ids"]])
