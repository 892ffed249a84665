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
def test_levels_that_differ_only_in_their_digits_get_a_warning(levels):
    table, y = pd.DataFrame({"x": np.tile(levels, 5)}), np.arange(200.0) % 7
    with pytest.warns(UserWarning, match="'x' is read as .* categories.*should hold numbers"):
        CENRegressor(**GLOBAL).fit(table, y)
    assert CENRegressor(**GLOBAL).fit(table.astype("category"), y).n_features_in_ == 1


def stores(count, rows, seed=0):
    rng = np.random.default_rng(seed)
    store, effects = np.arange(count).repeat(rows), rng.normal(size=count)
    return store, effects[store], effects[store] + rng.normal(size=len(store))


def test_many_levels_are_shrunk_as_a_random_effect_whatever_their_names():
    store, _, y = stores(80, 3)
    found = []
    for names in (np.arange(80), np.random.default_rng(1).permutation(80)):
        table = pd.DataFrame({"store": pd.Categorical(names[store])})
        found.append(CENRegressor(**GLOBAL).fit(table, y).predict(table)[::3])
    assert_allclose(*found, atol=1e-6)
    means, within = y.reshape(80, 3).mean(axis=1), y.reshape(80, 3).var(axis=1, ddof=1).mean()
    kept = 1 - within / 3 / means.var(ddof=1)  # the analysis of variance's
    assert_allclose(found[0], y.mean() + kept * (means - y.mean()), atol=0.03)


def test_levels_beyond_the_limit_are_pooled_by_their_size_and_named():
    store = np.r_[np.arange(10).repeat(50), np.arange(10, 610).repeat(3)]
    table = pd.DataFrame({"store": pd.Categorical(store)})
    with pytest.warns(UserWarning, match="610 levels.*rarest 600, with 78% of the rows"):
        assert len(CENRegressor(**GLOBAL).fit(table, store % 3.0).summary()) == 11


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


@pytest.mark.parametrize("levels", [["01", "02", "x"], ["True", "maybe", "no"]])
def test_a_level_that_comes_back_as_a_number_is_named(levels):
    table = pd.DataFrame({"code": pd.Categorical(levels * 10)})
    model = CENRegressor(**GLOBAL).fit(table, np.arange(30.0))
    with pytest.warns(UserWarning, match=f"'1', which looks like the level '{levels[0]}'.*type"):
        model.predict(pd.DataFrame({"code": [1]}))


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
    with pytest.warns(UserWarning, match="ignores `num_pieces`"):
        CENRegressor(encoder=cen.layers.AdditiveEncoder(20)).fit(table, score)
    model = CENHazard(signs={"age": 0}, proportional=False, time_grid=3).fit(table, outcomes(score))
    assert np.ptp(model.explain(table).weights[0, 0]) > 0
    with pytest.raises(ValueError, match=r'encoder="additive"`. That takes `signs` too'):
        CENRegressor(signs={"age": 1}, keep_network=False).fit(table, score).summary()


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
