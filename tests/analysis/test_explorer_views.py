"""The explorer's pictures must not mislead: risks, searches, the address, the verdict and paper."""

import os
import secrets
import subprocess
import sys
import time

import keras
import nbformat
import numpy as np
import pandas as pd
import pytest
from browser import headline, lines, number, reasons
from forms import FORMS
from glass_boxes import SITE, fitted, table
from helpers import normal, scramble
from numpy.testing import assert_allclose
from sklearn import metrics

import cen
from cen.analysis._plots import panels
from cen.estimators import CENHazard, CENRegressor

pytestmark = pytest.mark.browser


def passing(page):
    return int(page.inner_text("#count").split()[0])


def test_the_reasons_add_up_to_each_causes_risk_at_each_time(show):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=900), "spike": rng.normal(size=900)})
    times = rng.exponential(
        60 * np.exp(-np.c_[X["spike"], X["age"] + X["spike"] / 2, 0 * X["age"]])
    )
    y = pd.DataFrame({"time": times.min(axis=1), "event": (times.argmin(axis=1) + 1) % 3})
    options = {"cause_names": ["cancer", "death"], "time_unit": "months", "proportional": False}
    model = CENHazard(**options, time_grid=4, encoder="additive").fit(X, y)
    X, y = X[:100], y[:100]
    page, explanation = show(cen.explore(model, X, y)), model.explain(X)
    horizons = page.locator("#time option").all_inner_texts()
    assert len(horizons) > 2
    assert all(float(one.removesuffix(" months")) % 5 == 0 for one in horizons)
    for horizon in horizons:
        at = float(horizon.removesuffix(" months"))
        risks, view = model.predict_cumulative_incidence(X, [at])[..., 0], explanation.risk(at)
        page.select_option("#time", horizon)
        for cause in (0, 1):
            page.select_option("#view", index=cause)
            page.click("#clear")
            page.click("#tab-row")
            shown, step = reasons(page)
            assert shown.iloc[-1] == pytest.approx(100 * risks[0, cause], abs=step)
            assert headline(page) == pytest.approx(risks[0, cause], abs=6e-4)
            assert_allclose(shown[list(X)], view.contributions[0, :, cause], atol=step)

            page.click("#tab-rows")
            page.select_option("#result", "the worst fifth")
            errors = (risks[:, cause] - ((y["event"] == cause + 1) & (y["time"] <= at))).abs()
            errors = errors[(y["event"] > 0) | (y["time"] >= at)]
            worst = errors.nlargest(-(-len(errors) // 5)).index
            assert {int(one[0]) for one in lines(page, ".list")} == set(worst)
    page.click("#clear")
    page.fill("#search", "cancer")
    assert passing(page) == (y["event"] == 1).sum()
    page.click("#tab-row")
    assert (page.locator(".curve").count(), page.locator(".horizon").count()) == (3, 1)


def test_searches_find_whole_values_and_filters_hold_everywhere(show):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"x{i}": rng.normal(size=200) for i in range(14)})
    X["sex"], X["limit"] = rng.choice(["male", "female"], 200), rng.choice([20, 2e4, 2e5], 200)
    y = X.iloc[:, :14] @ np.linspace(2, 0.1, 14) + rng.normal(0, 0.1, 200)
    X.index = rng.permutation(200)
    model = CENRegressor(context=[]).fit(X, y.to_numpy())
    page = show(cen.explore(model, X))
    for text, rows in (("Male", X["sex"] == "male"), ("20,000", X["limit"] == 2e4)):
        page.fill("#search", text)
        assert passing(page) == rows.sum()
    for place, name in enumerate(["x0", "x1"]):
        page.select_option("#column", name)
        page.keyboard.type("0.25")
        assert page.input_value(f"#where-{place}-from") == "0.25"
    chosen = X[(X["limit"] == 2e4) & (X[["x0", "x1"]] >= 0.25).all(axis=1)].sort_index()
    page.click("#tab-rows")
    assert [int(one[0]) for one in lines(page, ".list")] == list(chosen.index)
    page.evaluate("document.querySelector('.scroll').scrollTo(40, 0)")
    page.press("#sort-row", "Enter")
    assert page.evaluate("document.querySelector('.scroll').scrollLeft") == 40
    page.click("#tab-row")
    first = f"Row {chosen.index[-1]}"
    assert (page.inner_text("h2"), passing(page)) == (first, len(chosen))

    shown, step = reasons(page)
    assert shown["Starting point"] == pytest.approx(model.predict(X).mean(), abs=step)
    assert "x13" not in shown
    page.fill("#what-if-13", "0.01")
    assert "x13" in reasons(page)[0]
    assert not page.locator(".warning").count()
    page.fill("#what-if-0", "790")
    assert "x0 = 790 is outside the data" in page.inner_text(".kept")

    page.reload()
    assert (page.inner_text("h2"), page.input_value("#search")) == (first, "20,000")
    page.go_back()
    assert page.get_attribute("#tab-rows", "aria-selected") == "true"
    page.go_forward()
    assert page.inner_text("h2") == first
    page.goto(page.url.partition("#")[0] + '#where=[{"name":"gone"}]&view=7')
    assert page.locator("#importance").count()


def test_any_word_can_be_looked_up(show):
    texts = ["not another knot", "knots but not bad", "good but dull", "but"]
    words = ["not", "but", "bad", "good"]
    strings = keras.Input((), dtype="string")
    ids = keras.layers.TextVectorization(vocabulary=words)(strings)
    head = cen.layers.ContextualPooling(1, vocabulary_size=6)
    model = scramble(keras.Model(strings, head(ids, context=keras.layers.Embedding(6, 3)(ids))))
    page, frame = show(cen.explore(model, texts)), cen.explain(model, texts).to_frame()
    expected = frame.loc[frame["attribute"] == "but", "contribution"]
    (line,) = (one for one in lines(page, "main") if one[0] == "but")
    assert (number(line[2]), line[3]) == (pytest.approx(expected.mean(), abs=0.0051), "3")
    page.fill("#search", "but")
    assert number(page.inner_text(".word").split()[2]) == pytest.approx(expected.mean(), rel=0.01)
    page.fill("#search", "not")
    page.click("#tab-rows")
    assert page.locator("mark").all_inner_texts() == ["not", "not"]


def test_a_skewed_columns_axis_and_a_pairs_counts_follow_the_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"paid": rng.lognormal(0, 2, 3000), "a": rng.normal(size=3000)})
    X["b"] = X["a"] + rng.normal(0, 0.5, 3000)
    y = np.log1p(X["paid"]) + X["a"] * X["b"] + rng.normal(0, 0.3, 3000)
    model = CENRegressor(encoder="additive").fit(X, y)
    found = {one.title: one for one in panels.panels(model.__cen_terms__(), "prediction")}
    assert 0.95 < (X["paid"] <= found["paid"].sides[0].numbers[-1]).mean() < 0.995
    pair = found["a and b"]
    edges = [[-99, *(one.numbers[1:] + one.numbers[:-1]) / 2, 99] for one in pair.sides]
    counts = np.histogram2d(*(X[one.name] for one in pair.sides), edges)[0]
    assert min(counts.shape) > 5
    assert_allclose(pair.grid[3], counts, atol=2)
    figure = cen.analysis.plot_terms(model)
    (image,) = (image for ax in figure.axes for image in ax.images)
    assert np.array_equal(np.ma.getmaskarray(image.get_array()), counts < 3)


@pytest.mark.parametrize(
    ("name", "encoder"),
    [("multiclass", "mixture"), ("survival_each", "dictionary"), ("chain", "variational")],
)
def test_a_report_of_any_layer_adds_up_to_its_prediction(name, encoder, show, tmp_path):
    form, names = FORMS[name], ["<script>x</script>", "$a$ & $\\b", "c", "d", "e"]
    model, inputs = form.model(encoder), [np.concatenate([one] * 6) for one in form.inputs]
    y, path = np.concatenate([form.targets] * 6), tmp_path / "report.html"
    cen.analysis.write_report(
        model, inputs, y, path, rows=[1], attribute_names=names, title=names[0]
    )
    page, row = show(path.read_text()), cen.explain(model, inputs)._parts.take([1])
    assert "Does the model predict" in page.inner_text("main")
    assert page.inner_text("h1") == names[0]
    page.click("#tab-row")
    shown, step = reasons(page)
    assert set(names) < set(shown.index)
    if name == "survival_each":
        at = float(page.input_value("#time").removesuffix(" days"))
        assert shown.iloc[-1] == pytest.approx(
            100 * row.family.risk(row.scores(), at).item(), abs=step
        )
        return
    chances = row.flat(row.predict())[0]
    assert headline(page) == pytest.approx(chances.max(), abs=6e-4)
    assert shown.iloc[-1] == pytest.approx(np.log(chances).max() - np.log(chances).mean(), abs=step)
    assert ("The neighbouring steps" if name == "chain" else "Mixing the experts") in shown
    if name != "chain":
        experts = np.array([list(map(number, one[1:])) for one in lines(page, ".experts")])
        assert experts.prod(axis=1).sum() == pytest.approx(chances.max(), abs=3e-3)


def test_the_verdict_has_each_subgroups_scores_and_a_report_prints_whole(show, tmp_path):
    model, X = fitted("binary"), table(200, 5).rename(index="person {}".format)
    chance = model.predict_proba(X)[:, 0]
    is_bad = np.random.default_rng(0).random(200) < chance
    y, sex = np.where(is_bad, "bad", "good"), np.where(normal(200) > 0, "<f>", "m")
    path = cen.analysis.write_report(model, X, y, tmp_path / "r.html", rows=[4, 9], subgroups=sex)
    assert "person 5" not in path.read_text()
    for content in (cen.explore(model, X, y, subgroups=sex), path.read_text()):
        page = show(content)
        assert page.inner_text("h2") == cen.analysis.diagnose(model, X, y).verdict
        line = {one[0]: one[1:] for one in lines(page, "#scores")}["<f>"]
        for score in (metrics.roc_auc_score, metrics.brier_score_loss):
            assert f"{score(is_bad[sex != 'm'], chance[sex != 'm']):.3f}" in line
    assert [one[0] for one in lines(page, "#removal")] == ["cen", "lime", "random"]
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    printed = page.inner_text("body")
    assert all(one in printed for one in ("AUC", "What matters most", "Row person 9", SITE, "LIME"))
    assert not page.locator("select:visible, input:visible").count()


def test_the_page_works_inside_jupyterlab(chromium, tmp_path):
    html = cen.explore(fitted("binary"), table(5, 4))._repr_html_()
    output = nbformat.v4.new_output("display_data", {"text/html": html})
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    nbformat.write(notebook, tmp_path / "a.ipynb")
    homes = ("DATA", "CONFIG", "RUNTIME")
    environment = os.environ | {f"JUPYTER_{one}_DIR": str(tmp_path / one) for one in homes}
    environment |= {"HOME": str(tmp_path), "JUPYTER_TOKEN": secrets.token_hex()}
    trust = [sys.executable, "-m", "nbformat.sign", "a.ipynb"]
    subprocess.run(trust, cwd=tmp_path, env=environment, check=True, capture_output=True)
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL)
    page = chromium.new_page()
    try:
        for _ in range(600):
            if found := list((tmp_path / "RUNTIME").glob("jpserver-*-open.html")):
                break
            time.sleep(0.1)
        url = pd.read_json(str(found[0]).replace("-open.html", ".json"), typ="series")["url"]
        page.goto(f"{url}lab/tree/a.ipynb?token={environment['JUPYTER_TOKEN']}")
        page.add_locator_handler(page.locator(".jp-Dialog"), lambda: page.keyboard.press("Escape"))
        frame = page.frame_locator("iframe[title=Explorer]")
        frame.locator("#tab-row").click(timeout=90_000)
        before, address = frame.locator(".big").first.inner_text(), page.url
        frame.locator("#what-if-0").fill("")
        frame.locator("#what-if-0").press_sequentially("95")
        assert frame.locator(".big").nth(1).inner_text() == before
        assert (page.url, page.locator(".jp-Cell").count()) == (address, 1)
    finally:
        page.close()
        server.terminate()
        server.wait()


def test_a_text_columns_words_are_listed_with_all_that_they_add(show):
    rng = np.random.default_rng(0)
    titles = [" ".join(rng.choice(["Loft", "loft", "damp", "flat", "top"], 3)) for _ in range(400)]
    X = pd.DataFrame({"area": rng.normal(2, 1, 400), "title": titles})
    lofts, damp = (X["title"].str.lower().str.count(word) for word in ("loft", "damp"))
    y = X["area"] * (1 + lofts) + 2 * lofts - 3 * damp + rng.normal(0, 0.3, 400)
    model = CENRegressor(inputs={"title": cen.inputs.Text()}, encoder="additive").fit(X, y)
    assert model.selection_.loc["area and title", "is_kept"]
    X = X[:40].assign(title=["", None, *titles[2:40]])
    page, scales = show(cen.explore(model, X)), []
    for word, side in (("loft", "for"), ("damp", "against")):
        texts = X["title"].str.lower()
        without = X.assign(title=texts.str.replace(word, "top"))
        tops = X.assign(title=texts.str.replace(word, "top top"))
        count = texts.str.count(word).sum()
        # Removal is exact here: replace the word, and allow for what the stand-in adds.
        gain = model.predict(X) - 2 * model.predict(without) + model.predict(tops)
        name, _, mean, times = lines(page, f"#{side}-in-0")[0]
        assert (name, int(times)) == (word, count)
        assert number(mean) == pytest.approx(gain.sum() / count, abs=0.0051)
        width = page.locator(f"#{side}-in-0 .bar div").first.evaluate("one => one.style.width")
        scales.append(abs(gain.sum() / count) / number(width))
    assert scales[0] == pytest.approx(scales[1], rel=0.01)
    page.click("#against-in-0 button >> nth=0")
    assert passing(page) == X["title"].str.contains("damp").sum()
    assert page.inner_text(".word").startswith("“damp” in title adds")
