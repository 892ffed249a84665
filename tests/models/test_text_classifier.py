"""TextClassifier, on tiny backbones with random weights."""

import itertools
import json
import pickle
import sys
import types

import keras
import numpy as np
import pandas as pd
import pytest
import tokenizers
from helpers import BACKEND, Spans, scramble
from keras import layers
from numpy.testing import assert_allclose
from scipy import special

import cen
from cen.models import TextClassifier

GOOD, BAD, OTHER = (
    ["fine", "great", "wise"],
    ["dull", "awful", "unwise"],
    ["a", "film", "cafe", "."],
)
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "un", "##wise", "好", *GOOD, *BAD[:2], *OTHER]
ODD = ["An unwise Café.", "", "好好 😀 <script>", " \n", "fine " * 70 + "awful"]


def tokenizer():
    ids = {token: number for number, token in enumerate(VOCABULARY)}
    return tokenizers.BertWordPieceTokenizer(ids)._tokenizer


def backbone():
    inputs = {n: keras.Input((None,), dtype="int32", name=n) for n in ("token_ids", "padding_mask")}
    h = layers.Embedding(len(VOCABULARY), 8)(inputs["token_ids"])
    h = h + layers.MultiHeadAttention(1, 8)(
        h, h, attention_mask=inputs["padding_mask"][:, None] > 0
    )
    return scramble(keras.Model(inputs, h))


def reviews(rows, seed=0):
    rng = np.random.default_rng(seed)
    words = [rng.choice([*GOOD, *BAD, *OTHER], rng.integers(4, 9)) for _ in range(rows)]
    labels = [int(np.isin(one, GOOD).sum() > np.isin(one, BAD).sum()) for one in words]
    return [" ".join(one) for one in words], np.array(labels)


def untrained(**options):
    return scramble(TextClassifier(backbone(), tokenizer(), 2, **options))


def fitted(y):
    keras.utils.set_random_seed(0)
    model = TextClassifier(backbone(), tokenizer(), 2, class_names=["bad", "good"])
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(reviews(600)[0], y, epochs=6, verbose=0)
    return model


@pytest.fixture(scope="module")
def model():
    return fitted(reviews(600)[1])


def assert_adds_up(model, texts):
    explanation = cen.explain(model, texts)
    total = explanation.evidence.sum(axis=1) + explanation.bias
    assert_allclose(total, model.predict(texts, verbose=0), atol=1e-3, rtol=1e-4)
    assert_allclose(total, explanation.scores, atol=1e-3)
    return explanation


@pytest.mark.tensor
@pytest.mark.parametrize("options", [{}, {"unit": "sentence", "train_backbone": False}])
def test_it_trains_and_its_evidence_adds_up_to_its_logits(options, tmp_path):
    model = untrained(**options)
    before = model.backbone.get_weights()[-2]
    history = model.fit(ODD * 2, [0, 1] * 5, validation_split=0.2, verbose=0).history
    assert np.isfinite([history["loss"], history["val_accuracy"]]).all()
    assert np.array_equal(before, model.backbone.get_weights()[-2]) != model.train_backbone
    explanation = assert_adds_up(model, ODD)
    assert_allclose(explanation.scores[[1, 3]], explanation.bias[[1, 3]])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(cen.explain(loaded, ODD).evidence, explanation.evidence, atol=1e-5)


def test_words_are_the_users_own_and_their_pieces_are_added_up():
    model = untrained()
    explanation = pickle.loads(pickle.dumps(cen.explain(model, pd.Series(ODD, list("abcde")))))
    assert list(explanation.index) == list("abcde")
    shown = [
        [text[a:b] for a, b in row if a >= 0]
        for text, row in zip(ODD, explanation.spans, strict=True)
    ]
    assert shown[:4] == [
        ["An", "unwise", "Café", "."],
        [],
        ["好", "好", "😀", "<", "script", ">"],
        [],
    ]
    ids = model.encode(ODD[:1])["token_ids"].ravel()
    assert list(ids[ids > 0]) == tokenizer().encode(ODD[0]).ids
    pieces = cen.serving_model(model).predict_on_batch(model.encode(ODD[:1]))["evidence"][0]
    assert_allclose(
        explanation.evidence[0, :4], np.add.reduceat(pieces[1:6], [0, 1, 3, 4]), atol=1e-5
    )
    page = Spans(cen.analysis.highlight(explanation[2]))
    assert (page.words, page.tags) == (shown[2], {"div", "p", "span"} | page.tags & {"b", "i"})
    alone = [one.scores for one in cen.explain_batches(model, ODD, batch_size=1)]
    assert_allclose(np.concatenate(alone), explanation.scores, atol=1e-3)


@pytest.mark.tensor
def test_an_explanation_follows_the_weights():
    model = untrained()
    before = assert_adds_up(model, ODD[:1]).scores
    model.set_weights([2 * one for one in model.get_weights()])
    assert not np.allclose(assert_adds_up(model, ODD[:1]).scores, before)
    with pytest.raises(ValueError, match="does not call the contextual layer 'other'"):
        cen.explain(model, ODD[:1], layer="other")


def test_a_text_past_the_backbones_limit_is_read_whole():
    short = backbone()
    short.max_sequence_length = 10
    model = scramble(TextClassifier(short, tokenizer(), 2))
    assert model.encode(ODD[4:])["token_ids"].shape == (1, 9, 10)
    assert cen.explain(model, ODD[4:]).evidence[0].all()


def test_removing_a_sentence_does_exactly_what_its_evidence_says():
    texts = [". ".join(reviews(5, seed)[0]) + " ! " + "fine " * 60 for seed in range(3)]
    result = cen.analysis.faithfulness(untrained(unit="sentence"), texts, against="gradient")
    assert_allclose(result.effects["lost"], result.effects["direct"], atol=1e-3)
    assert "Sentences were removed" in repr(result)
    assert "Left out 'gradient'" in repr(result)


def test_it_learns_and_its_evidence_is_true(model):
    texts, labels = reviews(200, seed=1)
    accuracy = np.mean(model.predict(texts, verbose=0).argmax(axis=1) == labels)
    assert model.evaluate(texts, labels, verbose=0)[1] == pytest.approx(accuracy)
    assert accuracy > 0.9
    found = [
        cen.analysis.faithfulness(one, texts, rows=10, against=against, num_samples=100).summary()
        for one, against in ((model, ("lime", "shap", "gradient")), (untrained(), ()))
    ]
    assert found[0].loc[["lime", "shap"], "correlation"].min() > 0.9
    assert found[0].loc["gradient", "correlation"] > 0.5
    assert found[0].loc["cen", "correlation"] > max(0.95, found[1].loc["cen", "correlation"])


def test_a_twin_learns_from_another_models_probabilities(model):
    twin = fitted(special.softmax(model.predict(reviews(600)[0], verbose=0), axis=1))
    ours, theirs = (one.predict(reviews(200, 1)[0], verbose=0) @ [-1, 1] for one in (twin, model))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98


def test_the_analyses_need_no_further_arguments(model, tmp_path):
    texts, labels = reviews(200, seed=1)
    assert not cen.analysis.diagnose(model, texts, labels).is_spurious
    result = cen.analysis.compare_with_lime(model, texts, rows=2, num_samples=200, num_seeds=1)
    assert result.to_frame()["cosine"].min() > 0.97
    assert "whole model" in result.setting
    path = cen.analysis.write_report(model, texts, labels, tmp_path / "r.html", with_lime=False)
    assert '"views":["bad","good"]' in path.read_text()


def test_diagnose_names_a_word_that_interacts():
    ids = keras.Input((None,), dtype="int32")
    h = layers.Embedding(len(VOCABULARY), 1, weights=[np.c_[[w in GOOD for w in VOCABULARY]]])(ids)
    is_negated = keras.ops.any(keras.ops.equal(ids, VOCABULARY.index("cafe")), 1, keepdims=True)
    model = TextClassifier(
        keras.Model(ids, keras.ops.where(is_negated[..., None], -h, h)), tokenizer(), 2
    )
    model.network.model.head.kernel.assign([[-1, 1]])
    texts = [
        one.replace("cafe", "a") + " fine great" + " cafe" * (i % 5 == 0)
        for i, one in enumerate(reviews(60)[0])
    ]
    diagnosis = cen.analysis.diagnose(model, texts, model.predict(texts, verbose=0).argmax(axis=1))
    assert "interact with others in their text: 'cafe'" in " ".join(repr(diagnosis).split())


def test_a_dataset_gives_the_same_as_lists(model):
    import tensorflow as tf

    texts, labels = reviews(20, seed=1)
    weights = np.arange(20, dtype="float32")
    dataset = tf.data.Dataset.from_tensor_slices((texts, labels, weights)).batch(7)
    assert_allclose(model.predict(dataset, verbose=0), model.predict(texts, verbose=0))
    expected = model.evaluate(texts, labels, sample_weight=weights, verbose=0)
    assert_allclose(model.evaluate(dataset, verbose=0), expected)
    assert expected[0] > 2 * model.evaluate(texts, labels, verbose=0)[0]
    with pytest.raises(ValueError, match="never ends"):
        model.fit(dataset.repeat())


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ("a film", [0], "Pass a list of one or more texts"),
        ([], [], "Pass a list of one or more texts"),
        (["a", None, np.nan], [0, 1, 0], "positions 1, 2 are missing"),
        (["a", "b"], [0, 2], "a class from 0 to 1.*positions 1"),
        (["a", "b"], ["poor", "good"], "no numbers"),
        (["a", "b"], [0.2, 1.9], "2 probabilities that add up to 1"),
        (["a", "b"], [[3, -1], [0.5, 0.5]], "through a softmax.*positions 0"),
        (["a", "b"], None, "`y` needs"),
    ],
)
def test_bad_input_is_named(model, x, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(x, y)


def test_bad_parts_are_named(monkeypatch):
    with pytest.raises(TypeError, match="goes to `from_preset`"):
        TextClassifier("bert", tokenizer(), 2)
    with pytest.raises(TypeError, match="`tokenizer` must be"):
        TextClassifier(backbone(), str.split, 2)
    pooled = keras.Sequential([layers.Embedding(20, 3), layers.GlobalAveragePooling1D()])
    with pytest.raises(ValueError, match="features for each token"):
        TextClassifier(pooled, tokenizer(), 2)
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(ImportError, match=r"\[hub\]"):
        TextClassifier.from_preset("hf://a/b", 2)

    def offline(preset):
        raise ConnectionError("no route")

    kind = types.SimpleNamespace(Backbone=types.SimpleNamespace(from_preset=offline))
    monkeypatch.setitem(sys.modules, "keras_hub", types.SimpleNamespace(models=kind))
    with pytest.raises(OSError, match=r"the network; or give the path of a folder.*no route"):
        TextClassifier.from_preset("hf://a/b", 2)


def assert_trains_and_reloads(model, folder):
    before = model.predict(ODD, verbose=0)
    model.fit(*reviews(8), verbose=0)
    explanation = assert_adds_up(model, ODD)
    assert np.abs(explanation.scores - before).max() > 1e-4
    assert list(model.encode(ODD[:1])["token_ids"].ravel()[:7]) == tokenizer().encode(ODD[0]).ids
    model.save(folder / "model.keras")
    loaded = keras.saving.load_model(folder / "model.keras")
    assert_allclose(cen.explain(loaded, ODD).evidence, explanation.evidence, atol=1e-5)


def test_labels_may_be_the_classes_names():
    (texts, labels), model = reviews(8), untrained(class_names=["good", "bad"])
    named = pd.Series(labels).map({0: "good", 1: "bad"})
    assert model.evaluate(texts, named, verbose=0) == model.evaluate(texts, labels, verbose=0)
    with pytest.raises(ValueError, match="among `class_names`"):
        model.evaluate(texts, named.replace("bad", "dull"), verbose=0)


def test_a_flag_is_one_word_and_a_highlight_says_what_it_shows(model):
    explanation = cen.explain(model, ["🇫🇷 🇩🇪 fine", "", "🇫🇷🇩🇪"])
    assert explanation.spans[0].tolist() == [[0, 2], [3, 5], [6, 10]]
    assert explanation.spans[2, 0].tolist() == [0, 4]  # one unknown token holds both
    assert "from the mean over the classes" in cen.analysis.highlight(explanation[0])
    assert "has no words" in cen.analysis.highlight(explanation[1])


def test_a_diagnosis_says_that_its_rows_are_few(model):
    assert "subtler faults" in cen.analysis.diagnose(model, *reviews(40, 1)).verdict


@pytest.mark.parametrize(("width", "rate"), [(128, 1e-4), (384, 1e-4), (1536, 5e-5)])
def test_a_wider_backbone_trains_more_slowly(width, rate):
    wide = backbone()
    wide.hidden_dim = width
    found = TextClassifier(wide, tokenizer(), 2).optimizer.get_config()["learning_rate"]
    assert found == pytest.approx(rate)


@pytest.mark.hub
def test_a_kerashub_preset_in_a_folder(tmp_path):
    hub = pytest.importorskip("keras_hub", exc_type=ImportError)
    vocabulary = [*VOCABULARY, "[MASK]"]
    hub.models.BertBackbone(len(vocabulary), 1, 2, 8, 16, max_sequence_length=32).save_to_preset(
        tmp_path
    )
    hub.models.BertTokenizer(vocabulary, lowercase=True).save_to_preset(tmp_path)
    model = TextClassifier.from_preset(tmp_path, 2)
    assert_trains_and_reloads(model, tmp_path)
    result = cen.analysis.faithfulness(model, reviews(2)[0], against="gradient")
    assert "gradient" in result.summary().index, result.notes
    assert result.summary().loc["gradient"].notna().all()


@pytest.mark.hub
@pytest.mark.skipif(BACKEND != "torch", reason="a module needs PyTorch")
def test_a_hugging_face_module(tmp_path):
    package = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = package.BertConfig(
        vocab_size=len(VOCABULARY), intermediate_size=16, max_position_embeddings=32, **sizes
    )
    fast = package.PreTrainedTokenizerFast(tokenizer_object=tokenizer())
    assert_trains_and_reloads(TextClassifier(package.BertModel(config), fast, 2), tmp_path)


def test_counterfactuals_remove_the_fewest_words(model):
    texts = ["fine great a film dull", "great wise fine .", "a dull film", "fine"]
    with pytest.warns(UserWarning, match="The rows 2 meet the target.*3 have no option"):
        found = cen.analysis.counterfactuals(model, texts, target="bad")

    def without(row, words):
        return " ".join(one for one in texts[row].split() if one not in words)

    for row in (0, 1):
        sets = [s for size in (1, 2, 3) for s in itertools.combinations(texts[row].split(), size)]
        is_bad = model.predict([without(row, s) for s in sets], verbose=0).argmax(axis=1) == 0
        assert len(found.query("row == @row and option == 0")) == len(sets[is_bad.argmax()])
    options = found.groupby(["row", "option"]).agg({"part": list, "prediction": "first"})
    shorter = [without(row, words) for (row, _), words in options["part"].items()]
    chances = special.softmax(model.predict(shorter, verbose=0), axis=1)[:, 0]
    assert_allclose(chances, options["prediction"], atol=1e-4)
    assert (chances > 0.5).all()
    with pytest.raises(ValueError, match="for tables"):
        cen.analysis.counterfactuals(model, texts, target="bad", mutable=["fine"])


def test_an_explorer_takes_class_names_and_has_the_usual_brier_score(model):
    texts, labels = reviews(40, 3)
    labels[:9] = 1 - labels[:9]
    html = cen.explore(model, texts, np.array(["bad", "good"])[labels])._html
    chances = special.softmax(model.predict(texts, verbose=0), axis=1)[:, 1]
    data = json.loads(html.split('id="data">')[1].partition("</script>")[0])
    scores = data["verdict"]["scores"]
    shown = scores["lines"][0][scores["headers"].index("Brier score")]
    assert shown == pytest.approx(np.mean((chances - labels) ** 2), rel=1e-3)
