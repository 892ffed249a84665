"""Texts are cut as the model's own tokeniser cuts them."""

import pickle

import keras
import numpy as np
import pytest
from helpers import Spans, fixed_dense, normal, scramble, word_model
from keras import layers
from numpy.testing import assert_allclose

import cen
from cen.analysis import faithfulness, highlight
from cen.inputs import _texts

REVIEW = "The plot - awful but the cast great"
ODD = ["don't miss this well-made 3/10 film, U.S. style", "Хороший фильм, यह फ़िल्म अच्छी है zzz"]


def additive(corpus, **options):
    """Each token adds a number of its own, whatever its neighbours."""
    vectoriser = layers.TextVectorization(**options)
    vectoriser.adapt(corpus)
    encoder = cen.layers.DictionaryEncoder(1)
    size = vectoriser.vocabulary_size()
    head = cen.layers.ContextualPooling(1, vocabulary_size=size, pooling="sum", encoder=encoder)
    text = keras.Input((), dtype="string")
    ids = vectoriser(text)
    return scramble(keras.Model(text, head(ids, context=layers.Embedding(size, 2)(ids))))


def bag(corpus, **options):
    vectoriser = layers.TextVectorization(output_mode="count", **options)
    vectoriser.adapt(corpus)
    head = fixed_dense(normal(vectoriser.vocabulary_size(), 1), [0])
    return keras.Sequential([keras.Input((), dtype="string"), vectoriser, head])


def score(model, text):
    return model.predict_on_batch(np.array([text], object)).item()


def assert_each_word_has_its_own_size(model, text, tokens, words):
    page = Spans(highlight(cen.explain(model, [text])[0], tokens))
    assert page.words == words
    alone = [score(model, word) - score(model, "") for word in words]
    assert_allclose(page.sizes, alone, rtol=0.01, atol=1e-5)


@pytest.mark.parametrize("tokens", [None, REVIEW, REVIEW.split()])
def test_a_dropped_mark_shifts_no_colour(tokens):
    model = additive([REVIEW], output_sequence_length=8)
    assert_each_word_has_its_own_size(model, REVIEW, tokens, REVIEW.replace("- ", "").split())


@pytest.mark.parametrize("standardize", ["lower_and_strip_punctuation", None])
@pytest.mark.parametrize("text", ODD)
def test_a_bag_of_words_is_highlighted_as_its_vectoriser_reads(text, standardize):
    model = bag([one.replace("zzz", "") for one in ODD], standardize=standardize)
    assert_each_word_has_its_own_size(model, text, text, text.split())


@pytest.mark.parametrize("make", [bag, additive])
def test_an_n_gram_shares_its_contribution_among_its_words(make):
    model, text = make(["not good at all"], ngrams=2), "Not good, at all"
    sizes = Spans(highlight(cen.explain(model, [text])[0])).sizes
    one, other, both = (score(model, t) - score(model, "") for t in ("not", "good", "not good"))
    assert sizes[0] == pytest.approx(one + (both - one - other) / 2, rel=0.01)
    assert sum(sizes) == pytest.approx(score(model, text) - score(model, ""), abs=0.05)


def test_a_function_that_reads_across_spaces():
    import tensorflow as tf

    def without_breaks(text):
        return tf.strings.regex_replace(text, "<br />", " ")

    text = "one fine<br /> film <br /> indeed"
    row = cen.explain(additive([text], standardize=without_breaks), [text])[0]
    shown = [text[start:end] for start, end in row.spans]
    assert shown[1].startswith("fine")
    assert (shown[0], shown[2:]) == ("one", ["film", "indeed"])


def test_spans_survive_indexing_and_pickling_and_ids_have_none():
    model = additive([REVIEW], output_sequence_length=4)
    explanation = cen.explain(model, ["", "<b> cast", REVIEW], batch_size=2)
    copy = pickle.loads(pickle.dumps(explanation[[2, 1]]))
    assert copy.spans.tolist() == [
        [[0, 3], [4, 8], [11, 16], [17, 20]],
        [[0, 3], [4, 8], [-1, -1], [-1, -1]],
    ]
    assert Spans(highlight(copy[1])).words == ["<b>", "cast"]
    assert Spans(highlight(explanation[0])).words == []
    assert cen.explain(word_model(), np.ones((1, 3), "int32")).spans is None


@pytest.mark.parametrize("make", [additive, bag])
@pytest.mark.parametrize("split", ["whitespace", "character"])
def test_an_additive_model_is_perfectly_faithful(make, split):
    result = faithfulness(make(ODD, split=split), ODD, against=())
    assert_allclose(result.effects["lost"], result.effects["direct"], atol=1e-4)
    assert ("310" if split == "whitespace" else "3") in result.effects.loc[0].index


def test_words_that_the_model_never_reads_stay_out():
    text = " ".join(f"w{i}" for i in range(60))
    result = faithfulness(additive([text], output_sequence_length=20), [text], against=())
    assert len(result.effects) == 20
    assert result.effects["through_context"].abs().max() < 1e-4
    assert "40 words were never read" in repr(result)


PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "an", "un", "##wise", "cafe", ",", "don", "'", "t"]


@pytest.mark.parametrize(
    ("tokens", "words", "owners"),
    [
        ("An unwise Café, 😀x don't", None, [0, 1, 2, 2, 3, 3, 4, 5, 5, 5, 6]),
        (None, "an unwise cafe , [UNK] don ' t", [0, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9]),
    ],
)
def test_word_pieces_are_shown_as_whole_words(tokens, words, owners):
    ids = np.array([[2, 4, 5, 6, 7, 8, 1, 9, 10, 11, 3, 0]], "int32")
    row = cen.explain(word_model(units=1, activation=None), ids, attribute_names=PIECES)[0]
    page = Spans(highlight(row, tokens))
    assert page.words == ["[CLS]", *(words or tokens).split(), "[SEP]"]
    assert_allclose(page.sizes, np.bincount(owners, row.evidence[:-1, 0]), rtol=0.01)


def test_a_named_bag_matches_marks_and_case():
    names = ["dont", "well-made", "फ़िल्म", "US", "us"]
    row = cen.explain(
        fixed_dense([[1], [2], [3], [4], [5]], [0]), np.ones((1, 5)), attribute_names=names
    )
    assert Spans(highlight(row[0], "Don't (well-made) फ़िल्म। US us")).sizes == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        (_texts.words, ["It's", "well-made", ",", "naïve", "👍🏽", "很", "好", "फ़िल्म", "-", "!"]),
        (_texts.sentences, ["Mr. J. Doe got 3.5 stars!", '"Why?"', "很好。", "no end", "Next."]),
    ],
)
def test_our_own_words_and_sentences(read, expected):
    text = "\n".join(expected[-2:]).join([" ".join(expected[:-2]) + " ", " "])
    assert [text[start:end] for _, start, end in read([text])[0]] == expected


@pytest.mark.parametrize("read", [_texts.words, _texts.sentences])
def test_deleting_some_parts_leaves_exactly_the_others(read):
    rng, alphabet = np.random.default_rng(0), [*"ab'-,.! \n好😀", "\u0301"]
    for _ in range(300):
        text = _texts.Texts(np.array(["".join(rng.choice(alphabet, 25))], object), read)
        kept = rng.random(len(text.words[0])) < 0.5
        expected = [word.name for word, stays in zip(text.words[0], kept, strict=True) if stays]
        assert [word.name for word in read(text.keeping(kept[None]))[0]] == expected, text.strings
