"""The explorer in real Chromium. What it shows is compared with Python's numbers."""

import re

import existing
import keras
import mixed
import numpy as np
import pandas as pd
import pytest
from browser import headline, lines, number, reasons
from glass_boxes import KINDS, SITE, fitted, quietly, strange_rows, table
from helpers import scramble
from numpy.testing import assert_allclose
from scipy import special
from tables import SMALL, outcomes, patients, sales

import cen
from cen.analysis._explorer import document
from cen.estimators import CENHazard, CENRegressor

ATTACK = "</script><img src=x onerror=alert(1)> <!-- $data"


@pytest.mark.browser
@pytest.mark.parametrize("kind", KINDS)
def test_what_if_equals_python(show, kind):
    model, X = fitted(kind), table(5, 4)
    page = show(cen.explore(model, X))
    assert page.locator("main svg").count() == 6
    page.click("#tab-row")
    if page.locator("#origin").count():
        page.select_option("#origin", index=1)
    if page.locator("#view").count():
        page.select_option("#view", index=page.locator("#view option").count() - 1)
    names, before = (
        page.locator(".card label").evaluate_all("all => all.map(one => one.firstChild.data)"),
        headline(page),
    )
    odd = strange_rows().query("ward != 7")
    for position, row in enumerate([X[:1], odd[odd["age"] == 140][:1], odd[odd["lab"].isna()][:1]]):
        row = row.assign(**{SITE: [X[SITE][0], "007", None][position]})
        for place, name in enumerate(names if position else ()):
            value = row[name].iloc[0]
            if name in (SITE, "ward"):
                page.select_option(
                    f"#what-if-{place}", label="missing" if pd.isna(value) else str(value)
                )
            else:
                page.fill(f"#what-if-{place}", "" if pd.isna(value) else repr(float(value)))
        explanation = quietly(model.explain, row)
        shares = explanation.contributions[0]
        if page.locator("#time").count():
            at = float(page.input_value("#time").removeprefix("time "))
            risk = explanation.risk(at)
            shares, expected = risk.contributions[0], risk.scores / 100
        else:
            expected = explanation._parts.predict()
        assert headline(page) == pytest.approx(expected.ravel()[-1], rel=6e-4, abs=6e-4)
        shown, step = reasons(page)
        assert_allclose(shown[explanation.attribute_names], shares[:, -1], atol=step + 2e-3)
    if kind == "counts":
        page.fill(f"#what-if-{names.index('years')}", "0")
        assert page.inner_text("[role=alert]") == "Give years a number above zero."
    page.click("#undo")
    assert headline(page) == before


@pytest.mark.browser
def test_filters_sorting_and_the_overview_follow_python(show):
    model, X = fitted("binary"), table(300, 5).rename(index="p{}".format)
    y = pd.Series(np.where(X["-dose"] > 500, "bad", "good"), X.index)
    page = show(cen.explore(model, X, y))
    shares = pd.DataFrame(model.explain(X).contributions[..., 0], X.index, X.columns)
    shares -= shares.mean()
    chance, is_wrong = pd.Series(model.predict_proba(X)[:, 0], X.index), model.predict(X) != y
    assert page.get_attribute("#tab-verdict", "aria-selected") == "true"
    page.click("#tab-model")
    page.select_option("#column", "age")
    page.fill("#where-0-from", "50")
    page.select_option("#class", "bad")
    chosen = (X["age"] >= 50) & (chance > 0.5)
    assert page.inner_text("#count").startswith(f"{chosen.sum()} of 300")
    for name, _, own, everyone in lines(page, "#importance"):
        expected = shares[name][chosen].abs().mean(), shares[name].abs().mean()
        assert_allclose([number(own), number(everyone)], expected, atol=0.0051)
    assert f"{1 - is_wrong[chosen].mean():.1%} all: {1 - is_wrong.mean():.1%}" in page.inner_text(
        "#figures"
    )
    name, _, push, _ = lines(page, "#mistakes")[0]
    pushes = shares[chosen & is_wrong].mean()
    assert (name, number(push)) == (pushes.idxmax(), pytest.approx(pushes.max(), abs=0.0051))

    page.click("#importance button:text-is('lab')")
    assert [one[0] for one in lines(page, ".list")] == list(
        shares["lab"][chosen].nlargest(25).index
    )
    page.click("#clear")
    page.select_option("#result", "wrong")
    page.fill("#confidence-from", "90")
    page.select_option("#column", SITE)
    page.select_option("#where-0", "north")
    page.click("#sort-prediction")
    expected = chance[is_wrong & ((chance - 0.5).abs() >= 0.4) & (X[SITE] == "north")].sort_values()
    assert [one[0] for one in lines(page, ".list")] == list(expected.index) != []
    page.click("#clear")
    page.fill("#search", "O'NEIL")
    assert page.inner_text("#count").startswith(f"{X[SITE].str.contains('Neil').sum()} of")
    page.fill("#search", "nothing like it")
    assert not lines(page, ".list")

    page.click("#clear")
    page.locator(".list button", has_text="p3").first.press("Enter")
    page.click("#pin")
    assert "Now choose the other row" in page.inner_text("main")
    page.click("#next")
    shown = list(map(number, page.locator(".big").all_inner_texts()))
    assert_allclose(shown, chance[["p3", "p4"]], atol=6e-4)
    *found, total = lines(page, "#differences")
    expected = shares.loc["p4"] - shares.loc["p3"]
    assert_allclose(
        [number(one[-1]) for one in found], expected[[one[0] for one in found]], atol=0.0051
    )
    assert number(total[-1]) == pytest.approx(expected.sum(), abs=0.0051)
    page.press("#tab-row", "ArrowRight")
    assert page.evaluate("document.activeElement.id") == "tab-verdict"


@pytest.mark.browser
def test_a_network_has_no_what_if_and_two_pages_keep_apart(show):
    X, y = patients(120)
    X = X.rename(columns={"site": ATTACK}).replace({"north": ATTACK}).rename(index={"p0": ATTACK})
    network = CENRegressor(encoder="deterministic", keep_network=True, **SMALL).fit(X, y.to_numpy())
    hazard = CENHazard(context=[], time_grid=3).fit(X, outcomes(y).set_axis(X.index))
    pages = [
        cen.explore(network, X, y.to_numpy(), rows=[7, 0], title=ATTACK, against="random"),
        cen.explore(hazard, X, outcomes(y).set_axis(X.index), rows=50),
    ]
    first, second = show("".join(one._repr_html_() for one in pages)).frames[1:]
    assert first.inner_text("h1") == ATTACK
    assert "2 of 120 rows" in first.inner_text("body")
    assert "50 of 120 rows" in second.inner_text("body")
    for tab in ("rows", "peers", "row"):
        first.click(f"#tab-{tab}")
        assert ATTACK in first.inner_text("main")
    first.click("#tab-peers")
    own = {one[0]: one[2] for one in lines(first, ".cards:first-of-type")}
    expected = network.explain(X).contributions[7, :4, 0]
    assert_allclose([number(own[name]) for name in X.columns[:4]], expected, atol=0.006)
    first.click("#tab-row")
    assert headline(first) == pytest.approx(network.predict(X)[7], rel=6e-4)
    assert not first.locator("main input, img").count()
    assert "integrated Brier score" in second.inner_text("main")


@pytest.mark.browser
def test_texts_are_shown_as_typed_beside_lime(show):
    texts = ["Good, good  film!", f"bad {ATTACK}", "", "a bad film 😀"]
    vectoriser = keras.layers.TextVectorization(vocabulary=["good", "bad", "film"])
    strings = keras.Input((), dtype="string")
    ids = vectoriser(strings)
    head = cen.layers.ContextualPooling(1, "sigmoid", vocabulary_size=5)
    model = scramble(keras.Model(strings, head(ids, context=keras.layers.Embedding(5, 3)(ids))))
    page = show(cen.explore(model, texts, [1, 0, 0, 0], against=["lime"]))
    explanation = cen.explain(model, texts)
    assert "needs at least 30 rows" in page.inner_text("main")
    page.click("#tab-model")
    page.click("main button:text-is('film') >> nth=0")
    assert sorted(one[0] for one in lines(page, ".list")) == ["0", "3"]
    page.click("#clear")
    page.click("#tab-row")
    for text, row in zip(texts, explanation, strict=True):
        assert page.text_content(".text") == text
        assert headline(page) == pytest.approx(special.expit(row.scores[0]), abs=6e-4)
        shown, step = reasons(page)
        assert_allclose(sorted(shown[1:-1]), sorted(row.evidence[row.mask, 0]), atol=step)
        page.evaluate("document.getElementById('next').click()")
    page.click("#tab-peers")
    expected = cen.analysis.faithfulness(model, texts, rows=[0], against=()).effects["lost"]
    sentences = page.locator(".card").first.locator(".text")
    assert sentences.all_inner_texts() == texts[:1] * 3
    lost = sentences.first.locator("span").evaluate_all("all => all.map(one => one.title)")
    assert_allclose(list(map(number, lost)), expected.iloc[[0, 0, 1]] / [2, 2, 1], atol=1e-3)
    heading = page.inner_text("h2")
    page.click("#peer-0")
    assert heading == f"Row 0, for {page.input_value('#view')}"


@pytest.mark.browser
def test_photos_show_their_strongest_patches(show):
    photos = np.random.default_rng(0).random((9, 8, 12, 3), "float32")
    pixels = keras.Input((8, 12, 3))
    patches = keras.layers.AveragePooling2D(4)(pixels)
    model = scramble(keras.Model(pixels, cen.layers.ContextualPooling(3, "softmax")(patches)))
    page = show(cen.explore(model, photos, np.arange(9) % 3))
    page.click("#tab-model")
    page.select_option("#view", index=0)
    whole_evidence = cen.explain(model, photos).evidence
    whole_evidence = whole_evidence - whole_evidence.mean(axis=3, keepdims=True)
    evidence = whole_evidence[..., 0]
    sign = np.sign(evidence.flat[np.abs(evidence).argmax()])
    row, y, x = np.unravel_index((sign * evidence).argmax(), evidence.shape)
    tile = page.locator("#for" if sign > 0 else "#against").locator("button").first
    spot, whole = (tile.locator(one).bounding_box() for one in (".spot", "img"))
    corner = [
        (spot[at] - whole[at]) / whole[size] for at, size in (("y", "height"), ("x", "width"))
    ]
    assert_allclose(corner, [y / 2, x / 3], atol=0.01)
    tile.click()
    assert page.inner_text("h2") == f"Row {row}"
    shown, step = reasons(page)
    assert shown[f"patch ({y}, {x})"] == pytest.approx(evidence[row, y, x], abs=step)
    page.select_option(f"#rival-{row}", index=2)
    styles = page.eval_on_selector_all(".marked div", "all => all.map(one => one.style.background)")
    strengths = [int(re.search(r"(\d+)%", one)[1]) for one in styles]
    sizes = np.abs(whole_evidence[row])
    assert_allclose(
        strengths, 60 * sizes[..., [0, 2]].transpose(2, 0, 1).ravel() / sizes.max(), atol=0.6
    )

    page.click("#tab-rows")
    page.click("#sort-prediction")
    order, seen = [one[0] for one in lines(page, ".list")], []
    page.click(".list img >> nth=0")
    for _ in order:
        seen.append(page.inner_text("h2").removeprefix("Row "))
        page.press("#next", "Enter")
    assert seen == order
    assert page.evaluate("document.activeElement.id") == "next"


def test_an_existing_classifiers_many_classes_travel_as_codes(show):
    model, photos = existing.of_many_classes()
    explorer = cen.explore(model, photos, np.arange(len(photos)))
    row, page = cen.explain(model, photos)[0], show(explorer)
    assert "held-out sets r" in page.inner_text("body")
    page.click("#tab-row")
    shown, step = reasons(page)
    view = int(page.input_value("#view").removeprefix("class "))
    evidence = row.evidence[..., view] - row.evidence.mean(axis=2)
    patches = {name: one for name, one in shown.items() if name.startswith("patch")}
    assert len(patches) > 3
    for name, value in patches.items():
        assert value == pytest.approx(evidence[int(name[7]), int(name[10])], abs=step)


def test_what_a_page_cannot_hold_is_refused(monkeypatch, tmp_path):
    model, X = fitted("binary"), table(60_000, 0)
    with pytest.raises(ValueError, match=r"at most 50,000 rows\. Set `rows`"):
        cen.explore(model, X, rows=10**6)
    with pytest.raises(ValueError, match="one target for each"):
        cen.explore(model, X, ["bad"])
    with pytest.raises(TypeError, match="From a dataset"):
        cen.explore(model, iter([X]))
    with pytest.raises(ValueError, match="folder that exists"):
        cen.explore(model, X, rows=3).save(tmp_path / "none" / "page.html")
    monkeypatch.setattr(document, "_MAX_BYTES", 10**6)
    with pytest.raises(ValueError, match=r"Set `rows=\d{4}`"):
        cen.explore(model, X, rows=40_000)
    with pytest.raises(ValueError, match="`subgroups` needs one label for each"):
        cen.explore(model, X, subgroups=["a"])


@pytest.mark.browser
def test_what_if_knows_dates_and_codes(show):
    X, y = sales()
    X.loc[:59, "price"], y[:60] = -99, y[:60] + 3
    model = CENRegressor(encoder="additive").fit(X, y)
    page = show(cen.explore(model, X[100:105]))
    page.click("#tab-row")
    page.fill("#what-if-0", "2021-07-03T15:30")
    page.fill("#what-if-4", "-99")
    expected = model.predict(pd.DataFrame({"sold": ["2021-07-03 15:30"], "price": -99}))
    assert headline(page) == pytest.approx(expected[0], rel=6e-4)
    assert "sold = 2021-07-03 15:30" in page.locator(".reasons").first.inner_text()


def test_a_notebook_that_drops_the_frame_still_says_what_to_do():
    shown = cen.explore(fitted("binary"), table(5, 4))._repr_html_()
    assert "trust this notebook" in shown.partition("<iframe")[0]


@pytest.mark.browser
def test_a_rows_columns_stand_beside_its_text_photo_and_series(show):
    model, rows, y = mixed.fitted_to_all()
    rows = rows[:40].assign(title=rows["title"].mask(rows.index == 1, f"loft {ATTACK} terrace"))
    page, row = show(cen.explore(model, rows, y[:40])), model.explain(rows)[1]
    page.click("#tab-rows")
    page.fill("input[type=search]", "onerror")
    assert len(lines(page, ".list")) == 1
    page.click(".list td .link")
    page.select_option("#origin", index=1)
    found, error = reasons(page)
    assert_allclose(found[row.attribute_names], row.contributions[:, 0], atol=error)
    page.select_option("#origin", index=0)
    assert reasons(page)[0]["title"] == pytest.approx(found["title"], abs=20 * error)
    marks = "all => all.map(one => one.title ?? one.textContent)"
    words = page.eval_on_selector_all(".input .text span", marks)
    expected = [row.within("title", weight_of=one).evidence for one in (None, "size")]
    count = (row.within("title").spans[:, 0] >= 0).sum()
    assert_allclose(
        list(map(number, words)), np.ravel([one[:count] for one in expected]), 1e-3, 1e-6
    )
    assert page.inner_text(".input .text >> nth=0") == rows["title"][1]
    patches = list(map(number, page.eval_on_selector_all(".input .photo div", marks)))
    assert_allclose(patches, row.within("photo").evidence.ravel(), 1e-2, 1e-6)
    bands = {line[0][:5]: number(line[-1]) for line in lines(page, ".bands")}
    assert bands["pulse"] == pytest.approx(row.within("vitals").evidence[:, 0].sum(), abs=0.01)
