"""Estimators whose tables hold texts, photos and series."""

import pickle

import keras
import mixed
import numpy as np
import pandas as pd
import pytest
from mixed import ADDING, CHANGING, listings, noisy
from numpy.testing import assert_allclose
from PIL import Image as Picture
from scipy import special
from sklearn import base, metrics, model_selection, pipeline

import cen
from cen.estimators import CENClassifier, CENHazard, CENRegressor, CENSurvival
from cen.inputs import Image, Series, Text

pytestmark = pytest.mark.table
TITLE = {"title": Text()}
X, TRUTH = listings(1000)
NEW, NEW_TRUTH = listings(200, seed=1)


@pytest.fixture(scope="module")
def model():
    return CENRegressor(inputs=TITLE, random_state=0).fit(X, noisy(TRUTH))


def line(explanation, name):
    return explanation.contributions[:, explanation.attribute_names.index(name)]


def test_the_columns_keep_their_own_glass_box(model):
    plain = CENRegressor(encoder="additive").fit(X.drop(columns="title"), noisy(TRUTH))
    pd.testing.assert_frame_equal(model.terms(), plain.terms())
    assert_allclose(model.summary()[["weight", "lower"]], plain.summary()[["weight", "lower"]])
    assert model.summary().loc["size", "varies_with"] == "title"
    assert not model.is_glass_box_
    assert np.std(model.predict(NEW) - NEW_TRUTH) < 0.2 < np.std(plain.predict(NEW) - NEW_TRUTH)


def test_it_finds_the_words_that_add_and_those_that_change_a_weight(model):
    kept = model.selection_["is_kept"]
    assert list(kept[["title", "size and title", "kind and title"]]) == [True, True, False]
    row = model.explain(X[:1].assign(title=" ".join(mixed.WORDS), size=X["size"].mean() + 10))[0]
    for column, true in ((None, ADDING), ("size", CHANGING), ("kind", {})):
        found = row.within("title", weight_of=column).evidence[:, 0]
        assert_allclose(found, [true.get(word, 0) for word in mixed.WORDS], atol=0.15)


def test_evidence_adds_up_to_its_line_and_to_what_an_empty_text_would_change(model):
    explanation, empty = model.explain(NEW), model.explain(NEW.assign(title=""))
    assert_allclose(explanation.scores[:, 0], model.predict(NEW), atol=1e-9)
    assert_allclose(explanation.contributions.sum(axis=1) + explanation.bias, explanation.scores)
    words = explanation.within("title")
    assert_allclose(words.evidence.sum(axis=1), line(explanation, "title"), atol=1e-5)
    assert_allclose(words.scores, explanation.scores)
    changes = explanation.within("title", weight_of="size").evidence.sum(axis=1)
    assert_allclose(changes, line(explanation, "size") - line(empty, "size"), atol=1e-5)
    assert not line(empty, "title").any()
    assert [NEW["title"][3][a:b] for a, b in words.spans[3] if a >= 0] == NEW["title"][3].split()
    assert_allclose(explanation.by_context("size").sum(axis=1), explanation.weights[:, 0, 0])
    for copy in (pickle.loads(pickle.dumps(explanation)), cen.explain(model, NEW)):
        assert_allclose(
            copy[3].within("title").evidence, words[3].evidence[: len(NEW["title"][3].split())]
        )


def test_a_far_value_takes_a_change_no_further(model):
    far = model.explain(X[:3].assign(title="terrace", size=[85, 95, 105]))
    changes = far.within("title", weight_of="size").evidence.ravel()
    assert_allclose(changes, changes[0])
    assert_allclose(
        far.scores[:, 0], model.predict(X[:3].assign(title="terrace", size=[85, 95, 105]))
    )


def test_a_text_that_restates_a_column_gets_no_credit():
    table = X.assign(title=X["kind"] + " " + np.where(X["size"] > 50, "large", "small"))
    y = noisy(listings(1000, adds=0, changes=0)[1])
    model = CENRegressor(inputs=TITLE, random_state=0).fit(table, y)
    plain = CENRegressor(encoder="additive").fit(table.drop(columns="title"), y)
    assert model.is_glass_box_
    assert not model.selection_.loc["title", "is_kept"]
    assert_allclose(model.predict(table), plain.predict(table))
    explanation = model.explain(table)
    assert "Left out" in repr(explanation)
    assert not explanation.within("title").evidence.any()
    ends = (one.explain(table[:5]).weights_interval()[0][:, :2] for one in (model, plain))
    assert_allclose(*ends)
    forced = CENRegressor(inputs=TITLE, keep_network=True).fit(table, y)
    assert forced.selection_.loc["title", "is_kept"]


def test_a_missing_text_has_a_term_of_its_own():
    is_missing = np.arange(len(X)) % 10 == 0
    table, plain = X.assign(title=X["title"].mask(is_missing)), listings(1000, adds=0, changes=0)[1]
    model = CENRegressor(inputs=TITLE).fit(table, noisy(plain + 2 * is_missing))
    rows = X.iloc[[1] * 4].assign(title=["wa1 wa2", None, " ", np.nan])
    assert_allclose(model.predict(rows) - model.predict(rows)[0], [0, 2, 2, 2], atol=0.2)
    assert "(title is missing)" in repr(model.explain(rows)[1])
    assert not model.explain(rows).within("title").evidence[1:].any()


@pytest.mark.parametrize("options", [{"signs": {"size": 1}}, {"context": ["size", "kind"]}])
def test_a_sign_or_a_context_keeps_a_weight_from_changing(options):
    model = CENRegressor(inputs=TITLE, **options).fit(X, noisy(TRUTH))
    assert "size and title" not in model.selection_.index
    assert model.selection_.loc["title", "is_kept"]


def test_a_text_alone_gives_ratings_counts_labels_and_survival():
    (table, _), (new, _) = listings(1500), listings(500, 1)
    own, true = (listings(n, s)[1] - listings(n, s, adds=0)[1] for n, s in ((1500, 0), (500, 1)))
    rng, text = np.random.default_rng(0), table[["title"]]
    time = rng.exponential(np.exp(-own))
    outcomes = pd.DataFrame({"time": time.clip(max=2), "event": time < 2})
    for model, y in [
        (CENRegressor(), noisy(own)),
        (CENRegressor(family="poisson"), rng.poisson(np.exp(own + 1))),
        (CENClassifier(), rng.random(1500) < special.expit(3 * own)),
        (CENHazard(), outcomes),
        (CENHazard(proportional=True), outcomes),
        (CENSurvival(time_grid=3), outcomes),
    ]:
        model.set_params(inputs=TITLE, random_state=0).fit(text, y)
        found = getattr(model, "decision_function", model.predict)(new["title"])
        assert np.corrcoef(found, true)[0, 1] > 0.85, model
        explanation = model.explain(new)
        assert_allclose(
            explanation.within("title").evidence.sum(1), line(explanation, "title"), atol=1e-5
        )


def good_or_not(rows=800):
    """A table with a text and an unrelated column, and how often each text says "good"."""
    rng = np.random.default_rng(0)
    words = rng.choice(["good", *mixed.PLAIN[:19]], (rows, 4))
    table = pd.DataFrame({"title": list(map(" ".join, words)), "x": rng.standard_normal(rows)})
    return table, (words == "good").sum(axis=1), rng


def effect_of_good(model):
    rows = pd.DataFrame({"title": ["good wa1", "wa2 wa1"], "x": 0.0})
    return -np.diff(model.explain(rows).scores[:, 0])[0]


def test_large_counts_and_strong_hazards_get_their_true_effects():
    table, good, rng = good_or_not()
    counts = rng.poisson(1000 * np.exp(1.5 * good + 0.3 * table["x"]))
    model = CENRegressor(inputs=TITLE, family="poisson").fit(table, counts)
    assert effect_of_good(model) == pytest.approx(1.5, abs=0.15)
    assert model.predict(table).sum() == pytest.approx(counts.sum(), rel=0.1)
    outcomes = pd.DataFrame({"time": rng.exponential(np.exp(-2.0 * good)), "event": 1})
    assert effect_of_good(CENHazard(inputs=TITLE).fit(table, outcomes)) == pytest.approx(
        2, abs=0.25
    )


def test_a_column_that_shares_a_texts_credit_gets_no_false_change():
    table, good, rng = good_or_not(1000)
    table["x"] = 1.0 * (rng.random(1000) < np.where(good, 0.9, 0.2))
    model = CENRegressor(inputs=TITLE).fit(table, noisy(2.0 * good))
    assert list(model.selection_.loc[["title", "x and title"], "is_kept"]) == [True, False]


def test_a_change_leaves_the_mean_weight_as_the_summary_has_it(model):
    weights = model.explain(X).weights[:, 0, 0]
    mean = np.average(weights, weights=(X["size"] - X["size"].mean()) ** 2)
    assert mean == pytest.approx(model.summary().loc["size", "weight"], rel=0.01)
    assert model.summary().loc["size", "p_varies"] < 0.001


def test_counts_equal_repeated_rows():
    table = pd.DataFrame({"title": ["good flat"] * 2 + ["bad flat"] * 2})
    model = CENClassifier(inputs=TITLE).fit(table, [1, 0, 1, 0], counts=[900, 100, 100, 900])
    assert_allclose(model.predict_proba(table)[:, 1], [0.9, 0.9, 0.1, 0.1], atol=0.01)


def test_several_labels_a_row():
    labels, true = (pd.DataFrame({w: t["title"].str.contains(w) for w in ADDING}) for t in (X, NEW))
    model = pickle.loads(pickle.dumps(CENClassifier(inputs=TITLE).fit(X[["title"]], labels)))
    assert np.array_equal(model.predict(NEW), true)
    assert model.score(NEW, true.iloc[:, ::-1]) == 1
    assert metrics.roc_auc_score(true, model.predict_proba(NEW)) == 1
    assert model.explain(NEW).output_names == list(ADDING)
    with pytest.raises(ValueError, match="zeros and ones"):
        CENClassifier().fit(X[["size"]], labels * 2)
    with pytest.raises(ValueError, match="'loft' are the same in every row"):
        CENClassifier().fit(X[["size"]], labels.assign(loft=0))


def test_several_labels_of_a_plain_table_equal_separate_fits():
    rng = np.random.default_rng(0)
    labels = rng.random((1000, 2)) < special.expit(np.outer(X["size"] - 50, [0.1, -0.2]))
    both = CENClassifier(context=[]).fit(X[["size"]], labels)
    each = [
        CENClassifier(context=[]).fit(X[["size"]], one).predict_proba(X)[:, 1] for one in labels.T
    ]
    assert_allclose(cen.estimators.from_json(both.to_json()).predict_proba(X).T, each, atol=1e-3)
    low, high = both.predict_interval(X)
    assert ((low < np.transpose(each)) & (np.transpose(each) < high)).all()


def test_pipelines_clones_and_cross_validation(model):
    assert base.clone(model).inputs == TITLE
    steps = pipeline.make_pipeline("passthrough", base.clone(model))
    scores = model_selection.cross_val_score(steps, X, noisy(TRUTH), cv=2)
    assert scores.min() > 0.85
    shuffled = NEW.iloc[::-1, ::-1].rename(columns=str.upper).assign(extra=1)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(shuffled)[::-1], model.predict(NEW))


def test_a_stored_model_names_no_rare_word():
    table = X.assign(title=X["title"] + np.where(X.index < 4, " mustermann", ""))
    assert b"mustermann" not in pickle.dumps(CENRegressor(inputs=TITLE).fit(table, TRUTH))
    assert b"mustermann" not in pickle.dumps(
        CENRegressor(inputs={"title": Text(unit="sentence")}).fit(table, TRUTH)
    )


def test_sentences_are_parts():
    table = X.assign(title=X["title"].str.replace(r"(\w+ \w+) ", r"\1. ", regex=True))
    model = CENRegressor(inputs={"title": Text(unit="sentence")}).fit(table, noisy(TRUTH))
    row = model.explain(table[:1].assign(title="loft view. wa1 tiny."))[0].within("title")
    assert_allclose(row.evidence[:, 0], [1.3, -0.7], atol=0.2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: CENRegressor().fit(X, TRUTH), ValueError, r"inputs=\{'title': cen.inputs.Text"),
        (lambda m: CENRegressor().fit(mixed.patients(9)[0], TRUTH[:9]), TypeError, "inputs="),
        (lambda m: CENRegressor(inputs={"titel": Text()}).fit(X, TRUTH), ValueError, "'titel'"),
        (lambda m: CENRegressor(inputs={"title": Text}).fit(X, TRUTH), TypeError, "must be a dict"),
        (
            lambda m: base.clone(m).set_params(encoder="dictionary").fit(X, TRUTH),
            ValueError,
            "glass box",
        ),
        (lambda m: base.clone(m).fit(X.assign(title=""), TRUTH), ValueError, "only missing"),
        (
            lambda m: m.predict(X[5:7].assign(title=["a", 3])),
            ValueError,
            r"'title', row 6 \(position 1\)",
        ),
        (lambda m: m.predict(X.drop(columns="title")), ValueError, "lacks the columns 'title'"),
        (lambda m: m.to_sql("t"), ValueError, "SQL cannot hold the network that reads 'title'"),
        (lambda m: m.to_json(), ValueError, "JSON cannot hold"),
        (lambda m: m.model_, ValueError, "cannot hold"),
        (lambda m: m.predict_interval(X), ValueError, "columns alone"),
        (lambda m: m.effect(X, "title", ("a", "b")), ValueError, "within"),
        (lambda m: m.explain(X).within("size"), ValueError, "'title'"),
        (lambda m: m.explain(X).within("title", weight_of="sight"), ValueError, "'size'"),
        (lambda m: Text(train=True), ValueError, "need a `backbone`"),
        (lambda m: Series(["a", "a"]), ValueError, "each once"),
    ],
)
def test_bad_input_is_named(model, call, error, message):
    with pytest.raises(error, match=message):
        call(model)


def test_a_series_evidence_lies_where_it_matters_and_is_what_a_gap_would_lose():
    (table, true), (new, new_true) = mixed.patients(), mixed.patients(60, seed=1)
    model = CENRegressor(inputs={"vitals": Series(windows=4)}).fit(table, noisy(true))
    assert np.std(model.predict(new) - new_true) < 0.25
    evidence = model.explain(new).within("vitals").evidence
    assert evidence.shape == (60, 4, 3, 1)
    sizes = evidence.std(axis=0)[..., 0]
    assert sizes[3, 0] > 5 * np.sort(sizes, axis=None)[-2]
    cell = new["vitals"][0].copy()
    cell.iloc[-len(cell) // 4 :, 0] = np.nan
    without = model.predict(with_cells(new[:1], "vitals", [cell]))
    assert model.predict(new[:1]) - without == pytest.approx(evidence[0, 3, 0], abs=1e-5)


def with_cells(table, name, cells):
    return table.assign(**{name: np.fromiter(cells, object)})


def test_series_as_people_hold_them():
    table, true = mixed.patients(120)
    model = pickle.loads(pickle.dumps(CENRegressor(inputs={"vitals": Series()}).fit(table, true)))
    cell = table["vitals"][0]
    clock = pd.date_range("2020-01-01", periods=len(cell), freq="h")
    same = [
        cell.to_numpy(),
        cell.to_numpy().tolist(),
        cell.iloc[:, ::-1].rename(columns=str.title).assign(ward=1),
        cell.astype("Float64"),
        cell.set_axis(clock).sample(frac=1, random_state=0),
        cell.set_axis(np.arange(len(cell)) ** 2),  # labels that a longer table left behind
    ]
    rows = table.iloc[[0] * len(same)]
    assert_allclose(model.predict(with_cells(rows, "vitals", same)), model.predict(rows), atol=1e-5)
    late = cell.set_axis(pd.Index(np.arange(len(cell)) ** 2, name="minute"))
    assert (
        abs(model.predict(with_cells(rows[:1], "vitals", [late])) - model.predict(rows[:1])) > 1e-3
    )
    empty = model.explain(with_cells(rows[:3], "vitals", [None, cell[:0], cell * np.nan]))
    assert not empty.within("vitals").evidence.any()
    steady = [np.full((steps, 3), 90.0) for steps in (1, 3, 8)]
    assert np.ptp(model.predict(with_cells(rows[:3], "vitals", steady))) < 1e-6
    for bad, message in [
        (cell.rename(columns={"pulse": "rate"}), "has the channels 'rate'"),
        (cell.to_numpy().T, "and 3 are expected"),
        (cell.assign(sugar="high"), "only numbers"),
        (cell.assign(sugar=clock), "only numbers"),
        (cell.assign(sugar=np.inf), "infinity"),
        ("a.csv", "array or DataFrame"),
    ]:
        with pytest.raises(ValueError, match=rf"'vitals', row 1 \(position 1\).*{message}"):
            model.predict(with_cells(table[:2], "vitals", [cell, bad]))
    more = with_cells(table, "vitals", [*table["vitals"][:-1], cell.assign(ward=1)])
    with pytest.raises(ValueError, match="row 119"):
        base.clone(model).fit(more, true)
    chosen = CENRegressor(inputs={"vitals": Series(["pulse"])}).fit(more, true)
    assert chosen.explain(table).within("vitals").evidence.shape == (120, 8, 1, 1)


@pytest.mark.tensor
def test_photos_as_arrays_pictures_and_paths(tmp_path):
    (table, true, _), (new, _, regions) = mixed.houses(), mixed.houses(20, seed=1)
    kind = Image(mixed.image_backbone(), preprocess=lambda pixels: pixels)
    model = pickle.loads(pickle.dumps(CENRegressor(inputs={"photo": kind}).fit(table, noisy(true))))
    evidence = model.explain(new).within("photo").evidence[..., 0]
    by_region = evidence.reshape(20, 4, 2, 4, 2).sum(axis=(2, 4)).reshape(20, 16)
    assert_allclose(by_region, 2 * (np.arange(16) == regions[:, None]), atol=0.35)
    photo, path = new["photo"][0].copy(), tmp_path / "a.png"
    Picture.fromarray(photo).save(path)
    same = [photo.astype(float), Picture.fromarray(photo), path, str(path)]
    rows = new.iloc[[0] * 4]
    assert_allclose(model.predict(with_cells(rows, "photo", same)), model.predict(rows), atol=1e-4)
    photo[8:16, :8] = 128
    lost = model.predict(rows[:1]) - model.predict(with_cells(rows[:1], "photo", [photo]))
    assert lost == pytest.approx(by_region[0, 4], abs=1e-4)
    (tmp_path / "b.png").write_bytes(path.read_bytes()[:200])
    for bad in (tmp_path / "b.png", tmp_path / "none.png", photo / 255, np.zeros(3)):
        with pytest.raises(ValueError, match=r"'photo', row 1 \(position 1\)"):
            model.predict(with_cells(new[:2], "photo", [path, bad]))


@pytest.mark.tensor
def test_a_frozen_backbone_is_copied_and_reads_each_text_once(monkeypatch):
    backbone, tokenizer = mixed.text_backbone()
    table, reader = X[:300], cen.inputs._text_reader.TextReader
    read, states = [], reader._states
    monkeypatch.setattr(
        reader, "_states", lambda self, t: read.extend(t.strings) or states(self, t)
    )
    monkeypatch.setattr(reader, "_gaps", lambda self, texts, own, *_: own[0][:0])
    model = CENRegressor(inputs={"title": Text(backbone, tokenizer=tokenizer)})
    model.fit(pd.concat([table] * 2, ignore_index=True), np.tile(noisy(TRUTH[:300]), 2))
    assert sorted(read) == sorted(set(table["title"]))
    before = model.predict(NEW)
    backbone.set_weights([0 * one for one in backbone.get_weights()])
    assert_allclose(model.predict(NEW), before)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(NEW), before, atol=1e-5)
    assert_allclose(model.predict(NEW[:1]), before[:1], atol=1e-5)


def test_the_removal_penalty_makes_a_backbones_evidence_true(monkeypatch):
    backbone, tokenizer = mixed.text_backbone()
    backbone.set_weights([3 * one for one in backbone.get_weights()])
    table = X[["title"]]
    y = noisy(1.0 * (table["title"].str.contains("loft") ^ table["title"].str.contains("wa")))

    def gap():
        model = CENRegressor(inputs={"title": Text(backbone, tokenizer=tokenizer)}, random_state=0)
        effects = cen.analysis.faithfulness(model.fit(table, y), NEW, rows=30, against=()).effects
        return effects["through_context"].std() / effects["lost"].std()

    penalised = gap()
    monkeypatch.setattr(cen.estimators._inputs.ridge, "_REMOVAL", 0.0)
    assert penalised < 0.8 * gap()


@pytest.mark.tensor
@pytest.mark.once
@pytest.mark.parametrize("name", ["title", "photo"])
def test_fine_tuning_trains_a_copy(name):
    if name == "title":
        (backbone, tokenizer), table, y = mixed.text_backbone(), X[:400], TRUTH[:400]
        kind = Text(backbone, tokenizer=tokenizer, train=True)
    else:
        backbone, (table, y, _) = mixed.image_backbone(), mixed.houses()
        kind = Image(backbone, train=True)
    before = backbone.get_weights()
    model = CENRegressor(inputs={name: kind}, random_state=0).fit(table, y)
    assert all(map(np.array_equal, before, backbone.get_weights()))
    assert not all(
        map(np.allclose, before, model._fitted.inputs[name].reader.backbone.get_weights())
    )
    assert model.selection_.loc[name, "is_kept"]
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(table), model.predict(table), atol=1e-4
    )


class Doubled(keras.layers.Layer):
    def call(self, values):
        return 2 * values


def test_a_backbone_may_hold_layers_that_keras_does_not_know():
    table, true, _ = mixed.houses(60)
    backbone = keras.Sequential([*mixed.image_backbone().layers, Doubled()])
    model = CENRegressor(inputs={"photo": Image(backbone)}).fit(table, true)
    assert model.score(table, true) > 0.8
