"""The analyses and displays, on a table with a text, a photo and a series."""

import pickle

import mixed
import numpy as np
import pytest
from helpers import Spans
from numpy.testing import assert_allclose

import cen
from cen import analysis
from cen.estimators import CENClassifier, CENRegressor
from cen.inputs import Text


@pytest.fixture(scope="module")
def case():
    return mixed.fitted_to_all()


def test_removal_loses_what_each_column_word_region_and_window_adds(case):
    model, table, _ = case
    result = analysis.faithfulness(
        model, table, rows=[0, 1], against=["lime", "gradient"], num_samples=50
    )
    effects = result.effects
    assert_allclose(effects["lost"], effects["direct"], atol=1e-4)
    word = table["title"][1].split()[0]
    parts = {"size", f"title: {word}", "photo: region (0, 1)", "vitals: pulse, window 8 of 8"}
    assert parts < set(effects.loc[1].index)
    assert not any(name.startswith("title") for name in effects.loc[0].index)  # it is missing
    shorter = table[1:2].assign(title=table["title"][1].split(maxsplit=1)[1])
    lost = model.predict(table[1:2]) - model.predict(shorter)
    assert abs(lost) == pytest.approx(abs(effects.loc[(1, f"title: {word}"), "lost"]), abs=1e-5)
    assert result.summary().loc["lime", "correlation"] > 0.95
    assert "Left out 'gradient'" in repr(result)


def test_the_diagnosis_says_what_each_input_adds(case):
    model, table, y = case
    diagnosis = analysis.diagnose(model, table, y)
    assert "no reason to distrust" in diagnosis.verdict
    figures = diagnosis.to_frame()["value"]
    assert figures["share of the own part of photo"] > 0.1
    assert figures["share of the changes of weight of title"] > 0.01
    assert "'terrace'" in repr(diagnosis)
    photo = model.explain(table).within("photo").evidence.sum(axis=(1, 2, 3))
    turned = analysis.diagnose(model, table, y - 1.0 * (photo - photo.mean()))
    assert "clearly better without 'photo'" in turned.verdict


def test_counterfactuals_change_columns_or_remove_words(case):
    model, table, _ = case
    row = table[1:2].assign(title="tiny wa1 noisy wb2", size=50.0)
    target = (model.predict(row)[0] + 0.85, None)
    size = analysis.counterfactuals(model, row, target=target, mutable=["size"]).iloc[0]
    assert model.predict(row.assign(size=size["new"]))[0] == pytest.approx(size["prediction"])
    words = analysis.counterfactuals(model, row, target=target, mutable=["title"], count=1)
    assert set(words["part"]) == {"title: tiny", "title: noisy"}
    assert model.predict(row.assign(title="wa1 wb2"))[0] == pytest.approx(words["prediction"][0])
    with pytest.raises(ValueError, match="either plain columns"):
        analysis.counterfactuals(model, row, target=target, mutable=["title", "size"])


def test_one_figure_shows_the_columns_beside_each_input(case):
    model, table, _ = case
    row = model.explain(table[1:2].assign(title="loft $x$ terrace"))[0]
    figure = analysis.plot_row(pickle.loads(pickle.dumps(row)))
    figure.canvas.draw()
    titles = " ".join(ax.get_title() for ax in figure.axes).replace("\n", " ")
    for name in ("title", "photo", "vitals"):
        own = row.contributions[row.attribute_names.index(name), 0]
        assert f"What '{name}' adds by itself: {own:+.3g}" in titles
    assert "changes in the contribution of 'size'" in titles
    assert "loft" in [text.get_text() for ax in figure.axes for text in ax.texts]
    series = row.within("vitals")
    ax = analysis.plot_overlay(series)
    assert_allclose(ax.images[0].get_array()[0], series.evidence[:, 0, 0])
    assert_allclose(
        ax.lines[0].get_xdata(), np.linspace(0.5, 8.5, 2 * len(table["vitals"][1]) + 1)[1::2]
    )
    assert series.to_frame().index.names[1:3] == ["window", "channel"]
    assert len(analysis.plot_row(model.explain(table[:1])[0]).axes) < len(figure.axes)


def test_percentages_multiply_to_the_prediction(case):
    model, table, _ = case
    explanation = model.explain(table[1:3].assign(title="loft")).in_percent()
    factors = 1 + explanation.to_frame()["percent"].to_numpy().reshape(2, -1) / 100
    assert_allclose(factors.prod(axis=1), np.exp(explanation.scores - explanation.bias)[:, 0])
    words = explanation[0].within("title")
    shown = f"{100 * np.expm1(words.evidence[0, 0]):+.1f}%"
    assert shown in repr(words)
    assert shown in analysis.highlight(words)
    assert shown in [text.get_text() for text in analysis.plot_contributions(words).texts]
    three = CENClassifier(context=[]).fit(table[["size"]], table["kind"])
    with pytest.raises(ValueError, match="logarithm"):
        three.explain(table).in_percent()


def test_groups_add_their_members_up(case):
    model, table, _ = case
    explanation = model.explain(table[:9])
    view = pickle.loads(pickle.dumps(explanation.grouped({"home": ["kind", "size"]})))
    assert view.attribute_names == ["home", "title", "photo", "vitals"]
    assert_allclose(view.contributions[:, 0], explanation.contributions[:, :2].sum(axis=1))
    assert_allclose(view.scores, explanation.scores)
    assert_allclose(view.within("photo").evidence, explanation.within("photo").evidence)
    for groups, message in [
        ({"a": ["size"], "b": ["size"]}, "two groups"),
        ({"kind": ["size"]}, "name of an attribute"),
        ({"a": ["sighs"]}, "sighs"),
    ]:
        with pytest.raises(ValueError, match=message):
            explanation.grouped(groups)


def test_a_text_alone_goes_through_the_checks_and_the_report(tmp_path):
    table, scores = mixed.listings(300)
    y = mixed.noisy(scores - mixed.listings(300, adds=0)[1])
    model, texts = CENRegressor(inputs={"title": Text()}).fit(table[["title"]], y), table[["title"]]
    assert "no reason to distrust" in analysis.diagnose(model, texts, y).verdict
    found = analysis.counterfactuals(model, texts[:1].assign(title="wa1 loft"), target=(None, 0.3))
    assert list(found["part"]) == ["title: loft"]
    page = analysis.write_report(model, texts, y, tmp_path / "a.html", rows=1).read_text()
    assert "There is no comparison" not in page
    marked = Spans(
        analysis.highlight(cen.explain(model, texts.assign(title="<b>loft"))[0].within("title"))
    )
    assert marked.words == ["<", "b", ">", "loft"]
