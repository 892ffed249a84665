"""`confirm_weights`, against statsmodels and by coverage."""

import functools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from chance import assert_at_least, assert_at_most, assert_rate, seeds
from forms import FORMS
from helpers import enumerate_chain, fixed_dense, normal, sentences, word_model, wrap
from scipy import special
from tables import SMALL, patients

import cen
from cen.analysis import confirm_weights


def varying_model(activation, slopes, shared=(0.5, 0.5, 0)):
    """Weights are `shared + slopes @ context`, for two context features and three attributes."""
    layer = cen.layers.ContextualDense(1, activation, encoder="deterministic")
    model = wrap(layer, (2,), (3,))
    layer.kernel.assign(np.c_[slopes, shared])
    return model


def draw(rng, rows, activation, noise=None):
    """The first weight varies, the second is constant, and the attributes are correlated."""
    context = rng.uniform(-1, 1, (rows, 2))
    attributes = rng.multivariate_normal(np.zeros(3), 0.4 * np.eye(3) + 0.6, rows)
    weights = np.c_[1 + context[:, 0], np.full(rows, -0.5), np.zeros(rows)]
    scores = (weights * attributes).sum(axis=1)
    y = (
        rng.random(rows) < special.expit(scores)
        if activation
        else scores + (noise or rng.normal)(size=rows)
    )
    return [context, attributes], 1.0 * y, weights


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_a_global_model_gets_statsmodels_estimates(activation):
    (_, x), y, _ = draw(np.random.default_rng(0), 2000, activation)
    table = confirm_weights(fixed_dense([[3], [2], [1]], [1], activation), x, y)
    family = sm.families.Binomial() if activation else sm.families.Gaussian()
    fit = sm.GLM(y, sm.add_constant(x), family).fit(cov_type="HC3")
    np.testing.assert_allclose(table["weight"], fit.params[1:], atol=2e-3)
    np.testing.assert_allclose(table["upper"] - table["lower"], 3.92 * fit.bse[1:], rtol=0.02)
    assert list(table["predicted"]) == [3, 2, 1]
    assert table["p_varies"].isna().all()


@pytest.mark.parametrize(
    ("activation", "rows", "heavy"), [(None, 80, False), (None, 400, True), ("sigmoid", 600, False)]
)
def test_coverage_and_false_alarms_of_a_poor_model(activation, rows, heavy):
    # It halves the true variation, and invents some for the constant weight.
    model = varying_model(activation, [[0.5, 0], [0.6, 0.2], [0, 0]])
    means, thirds, alarms, found = [], [], [], []
    for seed in seeds(80):
        rng = np.random.default_rng(seed)
        noise = functools.partial(rng.standard_t, 2.5) if heavy else None
        inputs, y, truth = draw(rng, rows, activation, noise)
        table = confirm_weights(model, inputs, y, level=0.8)
        order = np.argsort(inputs[0][:, 0])
        first, second = truth[:, 0], truth[0, 1]
        means += [
            covers(table, f"attribute {i}", "all", value) for i, value in enumerate(truth.mean(0))
        ]
        thirds += [
            covers(table, "attribute 0", "low", first[order[: rows // 3]].mean()),
            covers(table, "attribute 0", "high", first[order[-(rows // 3) :]].mean()),
            covers(table, "attribute 1", "low", second),
            covers(table, "attribute 1", "high", second),
        ]
        alarms.append(table.loc[("attribute 1", "all"), "p_varies"] < 0.05)
        found.append(table.loc[("attribute 0", "all"), "p_varies"] < 0.05)
    rate = 0.85 if rows < 100 else 0.8  # on few rows, the intervals are a little wide
    assert_rate(means, rate)
    assert_rate(thirds, rate)
    assert_at_most(alarms, 0.05)
    assert_at_least(found, 0.8 if rows < 100 else 0.95)


def covers(table, attribute, group, value):
    return table.loc[(attribute, group), "lower"] < value < table.loc[(attribute, group), "upper"]


def test_repeated_rows_with_groups_are_no_new_evidence():
    inputs, y, _ = draw(np.random.default_rng(0), 300, None)
    model, people = varying_model(None, [[1, 0], [0, 0], [0, 0]]), np.repeat(range(300), 5)
    once = confirm_weights(model, inputs, y)
    grouped, naive = (
        confirm_weights(model, [one[people] for one in inputs], y[people], groups=groups)
        for groups in (people, None)
    )
    widths = [(one["upper"] - one["lower"]).iloc[0] for one in (once, grouped, naive)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)
    assert widths[2] < 0.5 * widths[0]
    with pytest.raises(ValueError, match="at least 20 independent"):
        confirm_weights(model, inputs, y, groups=np.arange(300) % 4)


def test_what_cannot_be_confirmed_says_why():
    rng = np.random.default_rng(0)
    (context, x), y, _ = draw(rng, 300, None)
    model = varying_model(None, np.ones((3, 2)))
    x[:, 0], x[5:, 2] = context[:, 0], 0
    notes = confirm_weights(model, [context, x], y).xs("all", level="group")
    assert "context determines" in notes.loc["attribute 0", "note"]
    assert "too few rows" in notes.loc["attribute 2", "note"]
    assert notes["weight"].notna().to_dict() == {
        "attribute 0": False,
        "attribute 1": True,
        "attribute 2": False,
    }
    separated = confirm_weights(fixed_dense([[1]], [0], "sigmoid"), x[:, 1:2], x[:, 1] > 2)
    assert separated["weight"].isna().all()
    assert "each outcome" in separated["note"].iloc[0]


def test_a_flag_whose_rows_all_have_one_outcome_gets_no_interval():
    x = np.c_[np.arange(600) < 30, normal(600)]
    y = (np.random.default_rng(0).random(600) < 0.5) | (x[:, 0] > 0)
    table = confirm_weights(fixed_dense([[3], [0.1]], [0], "sigmoid"), x, y).droplevel("group")
    assert table["weight"].isna().to_dict() == {"attribute 0": True, "attribute 1": False}


def test_classes_are_confirmed_as_centred_weights():
    x, truth = normal(4000, 2), np.array([[1, 0, -1], [0.5, -1, 0.5]])
    y = (x @ truth + np.random.default_rng(0).gumbel(size=(4000, 3))).argmax(axis=1)
    table = confirm_weights(
        fixed_dense(normal(2, 3), [0, 0, 0], "softmax"), x, y, level=0.999
    ).sort_index()
    assert ((table["lower"] < truth.ravel()) & (truth.ravel() < table["upper"])).all()
    assert (table["upper"] - table["lower"]).max() < 0.3


@pytest.mark.table
def test_an_estimators_levels_are_confirmed_against_the_commonest():
    table, score = patients(1500)
    table["ward"] = pd.Series(["a", "a", "b"] * 500, table.index)
    score += 2 * (table["ward"] == "b")
    options = SMALL | {"max_epochs": 6, "context": "site"}
    model = cen.estimators.CENRegressor(**options).fit(table[:700], score[:700])
    found = confirm_weights(model, table[700:], score[700:])
    assert found.loc[("ward = b (against a)", "all"), "weight"] == pytest.approx(2, abs=0.1)
    assert found.loc["dose", "weight"][["low", "high"]].tolist() == pytest.approx(
        [-0.02, 0.02], abs=1e-3
    )
    assert "context determines" in found.filter(like="site", axis=0)["note"].iloc[0]


@pytest.mark.parametrize("name", ["survival", "chain", "words"])
def test_structured_layers_confirm_their_own_simulated_outcomes(name):
    rng = np.random.default_rng(0)
    if name == "words":
        model, inputs = word_model(units=1, activation=None, width=1), sentences(1500)
        y = model.predict_on_batch(inputs) + rng.normal(size=(1500, 1))
    else:
        model, steps = FORMS[name].model("dictionary"), FORMS[name].attribute_axes
        inputs = [normal(1500, 2), normal(1500, *steps, 5)]
        y = simulate(name, model, inputs, rng)
    table = confirm_weights(model, inputs, y, level=0.99, max_attributes=3).dropna(subset="weight")
    assert len(table) >= 3
    assert table["predicted"].between(table["lower"], table["upper"]).mean() > 0.9
    assert (table["upper"] - table["lower"]).median() < 1


def simulate(name, model, inputs, rng):
    if name == "survival":
        outcome = (model.predict_on_batch(inputs) + rng.gumbel(size=(1500, 4))).argmax(axis=1)
        return cen.survival.make_targets(time=np.array([1, 2, 3, 5])[outcome], event=outcome < 3)
    chains = [
        enumerate_chain(row.scores, row.transitions, row.mask) for row in cen.explain(model, inputs)
    ]
    return np.array([rng.choice(one.paths, p=one.probabilities) for one in chains])
