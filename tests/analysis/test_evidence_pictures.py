"""`highlight`, `plot_neighbourhoods`, `plot_overlay`, and the analyses of a pooled model."""

import re

import keras
import numpy as np
import pytest
from helpers import Spans, fixed_dense, normal, patch_model, sentences, word_model
from numpy.testing import assert_allclose

import cen
from cen.analysis import highlight, plot_neighbourhoods, plot_overlay

WORDS = ["", "<script>", *"abcdefghij"]


def test_highlight_shows_each_words_evidence_and_markup_stays_text():
    ids = np.array([[3, 1, 0, 5]], "int32")
    row = cen.explain(word_model(), ids, attribute_names=WORDS, output_names=["<i>", "y"])[0]
    page = Spans(highlight(row, output="<i>")._repr_html_())
    assert (page.words, page.tags) == (["b", "<script>", "d"], {"div", "p", "span", "b", "i"})
    assert_allclose(page.sizes, row.evidence[[0, 1, 3]] @ [0.5, -0.5], rtol=0.01)
    assert Spans(highlight(row, 'One "two" three')).words == ["One", '"two"', "three"]
    with pytest.raises(ValueError, match="each of the 3 steps"):
        highlight(row, ["too", "few"])


def test_a_printout_has_the_numbers_of_the_highlight_whose_strongest_word_needs_no_style():
    row = cen.explain(word_model(units=3), np.array([[3, 4, 5]]), attribute_names=WORDS)[0]
    page, lines = Spans(highlight(row)), [line.split() for line in repr(row).splitlines()]
    printed = {line[0]: float(line[-1]) for line in lines if line[0] in page.words}
    assert_allclose([printed[word] for word in page.words], page.sizes, rtol=0.01)
    assert re.search(f"<b>(<i>)?{page.words[np.abs(page.sizes).argmax()]}<", highlight(row))


def test_words_in_an_offset_are_not_said_to_leave_the_context_fixed():
    words, ids = word_model(units=1, activation=None, steps=7), sentences(8)
    attributes = keras.Input((7,), dtype="int32")
    head = cen.layers.ContextualDense(1, encoder=cen.layers.DictionaryEncoder(1), name="head")
    other = keras.Input((1,))
    output = head(keras.ops.cast(attributes, "float32"), context=other, offset=words(attributes))
    model = keras.Model([attributes, other], output)
    found = cen.analysis.faithfulness(model, [ids, normal(8, 1)], layer="head", rows=2, against=())
    assert "through the context or the offset" in found.notes[0]
    assert "held fixed" not in repr(found)


def test_importance_says_that_it_left_attributes_out():
    explanation = cen.explain(fixed_dense(normal(70, 1), [0]), normal(5, 70))
    assert "15 largest of 70" in cen.analysis.plot_importance(explanation).get_ylabel()


def test_highlight_takes_a_bag_of_words():
    model = fixed_dense([[2], [-1]], [0])
    row = cen.explain(model, np.ones((1, 2)), attribute_names=["good", "dull"])[0]
    assert Spans(highlight(row, "Good, good but dull")).sizes == [1, 1, 0, -1]
    with pytest.raises(ValueError, match="as `tokens`"):
        highlight(row)


def test_neighbourhood_bars_are_mean_weights():
    ids = np.array([[2, 4, 3], [2, 4, 5], [3, 4, 0]], "int32")
    explanation = cen.explain(word_model(units=1, activation=None), ids, attribute_names=WORDS)
    ax = plot_neighbourhoods(explanation, "c")
    found = {
        t.get_text(): bar.get_width()
        for t, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    weights = explanation.weights[:, 1, 0]
    assert found == pytest.approx({"a c (2)": weights[:2].mean(), "b c (1)": weights[2]})
    with pytest.raises(ValueError, match="No text has the word 'j'"):
        plot_neighbourhoods(explanation, "j")


@pytest.mark.parametrize(
    "image", [normal(8, 8), normal(8, 8, 1), np.full((40, 60, 3), 200, "uint8")]
)
def test_the_overlay_covers_the_image(image):
    row = cen.explain(patch_model(), normal(2, 8, 8, 3))[1]
    photo, evidence = plot_overlay(row, image, output=2).images
    assert_allclose(
        evidence.get_array(), row.evidence[..., 2] - row.evidence.mean(axis=-1), atol=1e-6
    )
    assert (
        list(evidence.get_extent())
        == list(photo.get_extent())
        == [0, image.shape[1], len(image), 0]
    )
    assert evidence.to_rgba(np.zeros(1))[0, 3] < 0.01  # no evidence, no colour
    with pytest.raises(ValueError, match="channels last"):
        plot_overlay(row, normal(3, 8, 8))


@pytest.mark.parametrize("kind", ["words", "patches"])
def test_lime_the_diagnosis_and_the_report_take_a_pooled_model(kind, tmp_path):
    if kind == "words":
        model, x = word_model(width=1, pooling="sum"), sentences(200)
    else:
        model, x = patch_model(), normal(200, 8, 8, 3)
    logs = np.log(model.predict_on_batch(x))
    model.layers[-1].row_bias.assign_sub(logs.mean(axis=0))
    y = model.predict_on_batch(x).argmax(axis=1)
    result = cen.analysis.compare_with_lime(model, x, rows=[5, 2], num_samples=500, num_seeds=1)
    lost = cen.analysis.faithfulness(model, x, rows=[5], against=()).effects["lost"]
    found = result.lime.contributions[0, : len(lost), y[5]]
    assert_allclose(found, lost, atol=1e-4)  # these models are additive in their parts
    assert result.to_frame()["cen_error"].max() < 1e-4
    diagnosis = cen.analysis.diagnose(model, x, y)
    assert diagnosis.to_frame().loc["removal correlation", "value"] > 0.85
    assert not diagnosis.is_spurious
    page = cen.analysis.write_report(model, x, y, tmp_path / "r.html", rows=1).read_text()
    assert ('"kind":"text"' in page) == (kind == "words")
    assert "There is no comparison" not in page


def test_lime_on_a_black_box_of_the_same_ids():
    model, ids = word_model(units=1, activation=None, width=1, pooling="sum"), sentences(4)
    result = cen.analysis.compare_with_lime(
        model, ids, rows=[3], black_box=lambda x: 2 * model.predict_on_batch(x), num_samples=200
    )
    assert_allclose(result.lime.contributions, 2 * result.cen.contributions, atol=1e-4)
