"""Poisson, Gamma and Tweedie regression, with exposure."""

import pickle

import keras
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from chance import assert_at_most, assert_rate, seeds
from numpy.testing import assert_allclose
from sklearn.metrics import d2_tweedie_score
from tables import SMALL

import cen
from cen.estimators import CENRegressor

PEERS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}


def policies(rows, family="poisson", seed=0, slope=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(size=rows),
            "urban": rng.integers(2, size=rows),
            "years": rng.uniform(0.1, 4, rows),
        }
    )
    mean = table["years"] * np.exp(
        -0.5 + (0.4 + slope * table["urban"]) * table["age"] + 0.3 * table["urban"]
    )
    years, rate = table["years"], mean / table["years"]
    if family == "tweedie":
        return table, 1000 * rng.gamma(rng.poisson(years * rate**0.5), rate**0.5)
    return table, rng.poisson(mean) if family == "poisson" else 1000 * rng.gamma(
        2 * years, rate / 2
    )


@pytest.mark.parametrize("family", PEERS)
def test_it_agrees_with_statsmodels(family):
    table, y = policies(3000, family)
    model = CENRegressor(family=family, exposure="years", context=[]).fit(table, y)
    design = sm.add_constant(table[["age", "urban"]])
    peer = sm.GLM(y / table["years"], design, PEERS[family], var_weights=table["years"]).fit()
    summary = model.summary()
    assert_allclose(summary["weight"], peer.params[1:], rtol=1e-3)
    assert_allclose(summary["std_error"], peer.bse[1:], rtol=0.02)
    assert_allclose(summary["ratio"], np.exp(peer.params[1:]), rtol=1e-3)
    assert_allclose(model.predict(table), peer.fittedvalues * table["years"], rtol=1e-3)
    power = {"poisson": 1, "gamma": 2, "tweedie": 1.5}[family]
    options = {"power": power, "sample_weight": table["years"]}
    expected = d2_tweedie_score(y / table["years"], peer.fittedvalues, **options)
    assert model.score(table, y) == pytest.approx(expected, abs=1e-4)
    figures = cen.analysis.diagnose(model, table, y).to_frame()["value"]
    assert figures["D²"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.table
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {"keep_network": True}),
        ("gamma", {"encoder": "dictionary"}),
        ("tweedie", {"power": 1.3}),
    ],
)
def test_a_modifier_is_found_and_all_forms_agree(family, options):
    table, y = policies(1500, family, slope=-0.8)
    model = CENRegressor(
        family=family, exposure="years", context="urban", attributes="age", **options, **SMALL
    )
    model = pickle.loads(pickle.dumps(model.fit(table, y)))
    explanation, predicted = pickle.loads(pickle.dumps(model.explain(table))), model.predict(table)
    assert_allclose(explanation.weights[:, 0, 0], 0.4 - 0.8 * table["urban"], atol=0.2)
    assert_allclose(np.exp(explanation.scores[:, 0]), predicted)
    assert_allclose(np.exp(explanation.offset[:, 0]), table["years"])
    assert_allclose(
        model.model_.predict_on_batch(model.model_inputs(table))[:, 0], predicted, rtol=1e-3
    )
    assert_allclose(model.predict(table.assign(years=2 * table["years"])), 2 * predicted)
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.1)


DESIGNS = ["overdispersed", "rare", "small"]


def simulate(design, seed, weights):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(50 if design == "small" else 600, len(weights)))
    mean = np.exp(x @ weights + (-3 if design == "rare" else 1))
    return x, rng.poisson(mean * (rng.gamma(1, 1, len(x)) if design == "overdispersed" else 1))


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover(design):
    truth, model = np.array([0.4, -0.3, 0.3, 0, 0]), CENRegressor(family="poisson", context=[])
    tables = [model.fit(*simulate(design, seed, truth)).summary(0.8) for seed in seeds(60)]
    assert_rate([(one["lower"] < truth) & (one["upper"] > truth) for one in tables], 0.8)


def test_modifiers_are_not_invented():
    model = CENRegressor(family="poisson", encoder="additive")
    tables = [
        model.fit(*simulate(design, seed, [0.4, 0, 0])).summary()
        for design in DESIGNS
        for seed in seeds(40)
    ]
    assert_at_most([(one["varies_with"] != "").any() for one in tables], 0.05)


@pytest.mark.table
def test_bad_input():
    table, y = policies(60)
    for options, X, targets, message in [
        ({"family": "binomial"}, table, y, "must be one of"),
        ({"family": "gaussian"}, table, y, "`exposure` needs"),
        ({"family": "gamma"}, table, y, "above zero.*tweedie"),
        ({"family": "tweedie", "power": 2}, table, y, "between 1 and 2"),
        ({}, table, y - 1, "zero or more"),
        ({}, table, 0 * y, "zero in every row"),
        ({}, table.assign(years=np.log(table["years"])), y, "not its log"),
        ({}, table.assign(years=table["years"].mask(table.index == 7)), y, "positions 7"),
        ({"exposure": table["years"]}, table, y, "name one column"),
    ]:
        with pytest.raises(ValueError, match=message):
            CENRegressor(**{"family": "poisson", "exposure": "years"} | options).fit(X, targets)
    with pytest.raises(ValueError, match="lacks the columns 'years'"):
        CENRegressor(family="poisson", exposure="years").fit(table, y).predict(
            table[["age", "urban"]]
        )


def keras_model(weights, multiplies):
    x, years = keras.Input((3,)), keras.Input((1,))
    layer = cen.layers.ContextualDense(1, "exponential", encoder=cen.layers.DictionaryEncoder(1))
    output = layer(x) * years if multiplies else layer(x, offset=keras.ops.log(years))
    layer.set_weights([np.float32(weights)[:, None], np.float32([-0.5])])
    return keras.Model([x, years], output)


@pytest.mark.parametrize("kind", ["estimator", "offset", "product"])
def test_every_analysis_allows_for_the_exposure(kind, tmp_path):
    table, y = policies(1500, seed=1)
    table.insert(2, "noise", np.random.default_rng(5).normal(size=1500))
    inputs = [table.iloc[:, :3].to_numpy("float32"), table[["years"]].to_numpy("float32")]
    model, blind = (keras_model(w, kind == "product") for w in ([0.4, 0.3, 0], [0, 0, 0.1]))
    assert "no skill" in cen.analysis.diagnose(blind, inputs, y).verdict
    if kind == "estimator":
        model, inputs = CENRegressor(family="poisson", exposure="years").fit(table, y), table
    diagnosis = cen.analysis.diagnose(model, inputs, y)
    assert set(diagnosis.to_frame()["status"]) == {"ok"}
    figures = diagnosis.to_frame()["value"]
    assert figures["gain over one global model"] == pytest.approx(0, abs=0.01)
    assert figures["D² of the base rate"] == pytest.approx(0, abs=0.01)
    confirmed = cen.analysis.confirm_weights(model, inputs, y)["weight"].xs("all", level="group")
    assert_allclose(confirmed, [0.4, 0.3, 0], atol=0.08)
    result = cen.analysis.compare_with_lime(model, inputs, rows=2, num_samples=200, num_seeds=1)
    assert_allclose(result.lime.scores, result.cen.scores, atol=1e-3)
    assert (
        cen.analysis.faithfulness(model, inputs, rows=5, against=["gradient"])
        .summary()["correlation"]
        .min()
        > 0.99
    )
    if kind == "estimator":
        page = cen.analysis.write_report(model, inputs, y, tmp_path / "r.html", rows=1).read_text()
        assert "share of the deviance" in page
