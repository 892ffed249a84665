"""Tables and labels that could be misread in silence."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tables import outcomes, patients

import cen
from cen.estimators import CENClassifier, CENHazard, CENRegressor

pytestmark = pytest.mark.table
GLOBAL = {"context": []}
MOMENTS = pd.date_range("2010-01-01", periods=40, freq="31D1h7min")


@pytest.mark.parametrize(
    "levels",
    [
        *([form.format(5 * i) for i in range(40)] for form in ("{} EUR", "₹{}", "{}.5 kg", "{}K")),
        *(MOMENTS.strftime(form) for form in ("%Y-%m", "%b %Y", "%d%b%Y", "%H:%M")),
    ],
    ids=lambda levels: ascii(levels[1]),
)
def test_levels_that_differ_only_in_their_digits_are_refused(levels):
    table, y = pd.DataFrame({"x": np.tile(levels, 5)}), np.arange(200.0) % 7
    with pytest.raises(ValueError, match=r"'x' should hold numbers.*category"):
        CENRegressor(**GLOBAL).fit(table, y)
    assert CENRegressor(**GLOBAL).fit(table.astype("category"), y).n_features_in_ == 1


def test_age_bands_are_levels():
    table = pd.DataFrame({"age": [f"{age}-{age + 4}" for age in range(10, 90, 5)] * 5})
    assert len(CENRegressor(**GLOBAL).fit(table, np.arange(80.0)).summary()) == 16


def stores(count, rows, seed=0):
    rng = np.random.default_rng(seed)
    store, effects = np.arange(count).repeat(rows), rng.normal(size=count)
    return store, effects[store], effects[store] + rng.normal(size=len(store))


def test_many_levels_are_shrunk_as_a_random_effect_whatever_their_names():
    store, _, y = stores(80, 5)
    found = []
    for names in (np.arange(80), np.random.default_rng(1).permutation(80)):
        table = pd.DataFrame({"store": pd.Categorical(names[store])})
        found.append(CENRegressor(**GLOBAL).fit(table, y).predict(table)[::5])
    assert_allclose(*found, atol=1e-6)
    means, within = y.reshape(80, 5).mean(axis=1), y.reshape(80, 5).var(axis=1, ddof=1).mean()
    kept = 1 - within / 5 / means.var(ddof=1)  # the analysis of variance's
    assert_allclose(found[0], y.mean() + kept * (means - y.mean()), atol=0.03)


@pytest.mark.parametrize("form", ["P{:04d}", "{:05d}", "store {}"])
def test_thousands_of_levels_do_as_well_as_their_shrunk_means(form, monkeypatch):
    monkeypatch.setattr("cen._table.columns._MAX_LEVELS", 60)
    store, effect, y = stores(1500, 8)
    x = np.random.default_rng(5).normal(size=len(y))
    table = pd.DataFrame({"store": list(map(form.format, store)), "x": x})
    model = CENRegressor(**GLOBAL).fit(table, y + x)
    shrunk = 8 / 9 * y.reshape(-1, 8).mean(axis=1).repeat(8)
    error = np.mean((model.predict(table) - x - effect) ** 2)
    assert error < 1.1 * np.mean((shrunk - effect) ** 2)
    lower, upper = model.predict_interval(table, 0.9)
    assert 0.87 < np.mean((lower < effect + x) & (effect + x < upper)) < 0.95


@pytest.mark.parametrize("classes", [2, 3])
def test_thousands_of_levels_without_an_effect_get_none(classes, monkeypatch):
    monkeypatch.setattr("cen._table.columns._MAX_LEVELS", 50)
    table = pd.DataFrame({"store": pd.Categorical(np.arange(1000).repeat(6))})
    y = np.random.default_rng(0).integers(classes, size=6000)
    assert CENClassifier(**GLOBAL).fit(table, y).predict_proba(table).std(axis=0).max() < 0.04


@pytest.mark.parametrize("blank", ["", "  ", None])
def test_blank_labels_are_missing(blank):
    with pytest.raises(ValueError, match=r"missing.* positions 2"):
        CENClassifier().fit(np.eye(6), ["a", "b", blank, "a", "b", "a"])


@pytest.mark.parametrize("kind", [bool, int])
def test_labels_of_type_object_fit(kind):
    table, score = patients(80)
    y = (score > 0).astype(kind)
    found, expected = (CENClassifier(**GLOBAL).fit(table, one) for one in (y.astype(object), y))
    assert found.score(table, y.astype(object)) == expected.score(table, y) > 0.6


def test_a_mask_marks_missing_values():
    x = np.random.default_rng(0).integers(9, size=(60, 2))
    masked, filled = np.ma.masked_equal(x, 4), np.where(x == 4, np.nan, x)
    model = CENRegressor(**GLOBAL).fit(filled, x.sum(axis=1))
    assert_allclose(model.predict(masked), model.predict(filled))
    with pytest.raises(ValueError, match="missing"):
        model.fit(x, masked[:, 0])


def test_an_array_after_a_dataframe_gets_a_warning():
    table, score = patients(60)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        CENRegressor(**GLOBAL).fit(table, score).predict(table.to_numpy())


def loans():
    table, score = patients(300)
    return table, np.where(score > 0.5, "default", "repaid")


def test_the_positive_class_turns_the_weights_and_no_prediction():
    table, y = loans()
    usual = CENClassifier(**GLOBAL).fit(table, y)
    turned = CENClassifier(**GLOBAL, positive_class="default").fit(table, y)
    turned = pickle.loads(pickle.dumps(turned))
    assert list(turned.classes_) == ["default", "repaid"]
    assert_allclose(turned.predict_proba(table), usual.predict_proba(table), atol=1e-6)
    assert_allclose(turned.predict_interval(table), usual.predict_interval(table), atol=1e-3)
    assert get_scorer("roc_auc")(turned, table, y) > 0.7
    assert_allclose(turned.summary()["weight"], -usual.summary()["weight"], atol=1e-5)
    assert turned.explain(table).output_names == ["default"]
    assert cen.analysis.plot_forest(turned.summary()).get_xlabel() == "Odds ratio: default"
    assert list(turned._layer_targets(["default", "repaid"])) == [1, 0]
    with pytest.raises(ValueError, match="one of exactly two classes"):
        CENClassifier(positive_class="late").fit(table, y)


@pytest.mark.parametrize("encoder", ["additive", "auto"])
def test_a_sign_that_the_data_contradict_names_the_class(encoder):
    table, y = loans()
    model = CENClassifier(encoder=encoder, signs={"age": 1}, keep_network=False)
    with pytest.warns(UserWarning, match="contradict the sign of 'age'.*'repaid'.*positive_class"):
        model.fit(table, y)
    weights = model.set_params(positive_class="default").fit(table, y).explain(table).weights
    assert weights[:, 0].mean() > 0.05


def test_options_that_would_be_dropped_are_named_and_a_zero_is_no_sign():
    table, score = patients(120)
    with pytest.raises(ValueError, match="`encoder` must be one of"):
        CENRegressor(encoder=cen.layers.AdditiveEncoder(20)).fit(table, score)
    model = CENHazard(signs={"age": 0}, proportional=False, time_grid=3).fit(table, outcomes(score))
    assert np.ptp(model.explain(table).weights[0, 0]) > 0
    with pytest.raises(ValueError, match="no `signs`"):
        CENRegressor(signs={"age": 1}, keep_network=True).fit(table, score)


def test_pipelines_and_searches_may_nest():
    table, score = patients(90)
    search = GridSearchCV(make_pipeline(CENRegressor()), {"cenregressor__context": [[]]}, cv=2)
    nested = make_pipeline(FunctionTransformer(), make_pipeline(search)).fit(table, score)
    found = cen.analysis.faithfulness(nested, table, rows=3, against=())
    assert found.summary().loc["cen", "correlation"] == pytest.approx(1)


def test_two_columns_have_no_correlation_and_the_result_says_why():
    table, score = patients(60)
    model = CENRegressor(**GLOBAL, attributes=["age", "dose"]).fit(table, score)
    shown = repr(cen.analysis.faithfulness(model, table, rows=3, against=()))
    assert "undefined" in shown
    assert "A correlation needs three columns" in shown
