"""What an additive model says about its rows: contributions, sources, effects and their plots."""

import itertools
import math
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import normal, scramble, wrap
from numpy.testing import assert_allclose
from scipy import special
from tables import SMALL, outcomes, patients

import cen
from cen.estimators import CENClassifier, CENRegressor, CENSurvival

pytestmark = pytest.mark.table


def tangle(rows=2500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal([5, 0, -2], size=(rows, 3)), columns=["a", "b", "c"])
    a, b, c = (table - [5, 0, -2]).to_numpy().T
    y = a**2 + a * b + np.sin(b) * np.tanh(c) + a * np.sin(c) + a * b * c
    return table, y + rng.normal(0, 0.2, rows)


@pytest.fixture(scope="module")
def tangled():
    return CENRegressor(encoder="additive").fit(*tangle())


@pytest.fixture(scope="module")
def trial():
    """The treatment helps only those with the marker."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "treated": rng.integers(2, size=4000),
            "marker": rng.choice(["absent", "present"], 4000, p=[0.6, 0.4]),
            "age": rng.uniform(20, 90, 4000),
        }
    )

    def truth(rows):
        return (
            -(((rows["age"] - 55) / 25) ** 2)
            - 1.2 * rows["treated"] * (rows["marker"] == "present")
            + 1
        )

    y = rng.random(4000) < special.expit(truth(table))
    return CENClassifier(encoder="additive", unpenalized=["treated"]).fit(table, y), table, truth


def test_contributions_are_shapley_values_from_the_average_row(tangled):
    rows, mean = tangle(20, seed=1)[0], tangle()[0].mean()
    assert max(len(term.bases) for term in tangled._fitted.additive.in_use) == 3
    expected = np.zeros((20, 3))
    for order in itertools.permutations(range(3)):
        current = rows * 0 + mean
        for position in order:
            before = tangled.predict(current)
            current.iloc[:, position] = rows.iloc[:, position]
            expected[:, position] += (tangled.predict(current) - before) / math.factorial(3)
    explanation = tangled.explain(rows)
    assert_allclose(explanation.contributions[..., 0], expected, atol=1e-8)
    assert_allclose(explanation.weights[..., 0] * (rows - mean), expected, atol=1e-8)
    assert np.ptp(explanation.bias) < 1e-8
    assert np.isfinite(tangled.explain(mean.to_frame().T).weights).all()


def test_a_column_that_is_only_an_attribute_has_its_true_slope_as_weight():
    table, y = tangle()
    model, rows = (
        CENRegressor(encoder="additive", context=["b", "c"], attributes=["a", "b"]).fit(table, y),
        table[:20],
    )
    slope = model.predict(rows.assign(a=rows["a"] + 1)) - model.predict(rows)
    explanation = model.explain(rows)
    assert_allclose(explanation.weights[:, 0, 0], slope, atol=1e-8)
    assert_allclose(explanation.scores[:, 0], model.predict(rows), atol=1e-8)
    wide = CENRegressor(encoder="additive", context=["b", "c"], attributes=["a"]).fit(
        table, y + table["a"] * table["b"] ** 2
    )
    assert wide.summary().loc["a", "weight"] == pytest.approx(wide.explain(table).weights.mean())
    change = wide.effect(rows[:1], "a", (0, 1)).loc["all", ["lower", "upper"]]
    assert_allclose(
        np.ravel(wide.explain(rows[:1]).weights_interval()), change.astype(float), rtol=1e-4
    )


@pytest.mark.parametrize("kind", ["numbers", "classes", "survival", "network"])
def test_sources_add_up_to_each_weight(kind):
    table, score = patients(600)
    make, y = {
        "classes": (CENClassifier, pd.qcut(score, 3, labels=False)),
        "survival": (CENSurvival, outcomes(2 * score)),
    }.get(kind, (CENRegressor, score))
    options = SMALL | {"keep_network": True} if kind == "network" else {"encoder": "additive"}
    explanation = pickle.loads(pickle.dumps(make(**options).fit(table, y).explain(table[:30])))
    explanation = explanation.cumulative() if kind == "survival" else explanation
    for position, name in enumerate(table):
        sources = explanation.by_context(name, output=-1)
        assert_allclose(sources.sum(axis=1), explanation.weights[:, position, -1], atol=1e-9)
    dose = explanation.by_context("dose", output=-1)
    assert list(dose.index) == list(table.index[:30])
    assert set(dose) - {"dose"} == {"shared", "site", *["network"] * (kind == "network")}
    assert np.ptp(dose["shared"]) < 1e-12
    assert dose["site"].round(10).groupby(table["site"][:30]).nunique().max() == 1


@pytest.mark.parametrize("encoder", ["auto", "dictionary"])
def test_a_networks_spread_is_never_an_interval(encoder):
    table, score = patients(200)
    model = CENRegressor(encoder=encoder, keep_network=True, **SMALL).fit(table, score)
    for call in (model.summary, model.explain(table).weights_interval):
        with pytest.raises(ValueError, match=r"No calibrated interval.*confirm_weights.*additive"):
            call()
    with pytest.warns(UserWarning, match="are NaN. No calibrated interval"):
        found = model.effect(table, "age", (50, 60)).loc["all"]
    expected = model.predict(table.assign(age=60)) - model.predict(table.assign(age=50))
    assert_allclose(found[["effect", "lower"]].astype(float), [expected.mean(), np.nan])


def test_effects_by_subgroup_on_every_scale(trial):
    model, table, truth = trial
    pair = [truth(table.assign(treated=value)) for value in (0, 1)]
    for scale, true in {
        "score": pair[1] - pair[0],
        "ratio": np.exp(pair[1] - pair[0]),
        "difference": special.expit(pair[1]) - special.expit(pair[0]),
    }.items():
        found = model.effect(table, "treated", (0, 1), by="marker", scale=scale, level=0.99)
        assert true.groupby(table["marker"]).mean().between(found["lower"], found["upper"]).all()
        assert found.loc["present", "upper"] < found.loc["absent", "lower"]
    chances = [model.predict_proba(table.assign(treated=value))[:, 1] for value in (0, 1)]
    assert_allclose(
        found["effect"], pd.Series(chances[1] - chances[0]).groupby(table["marker"]).mean()
    )
    weights = model.explain(table).weights[:, 0, 0]
    assert_allclose(
        model.effect(table, "treated", (0, 1), by=table["marker"].to_numpy())["effect"],
        pd.Series(weights).groupby(table["marker"]).mean(),
    )
    summary = model.summary(reference={"marker": "present"})
    assert summary["varies_with"].to_dict() == {
        "treated": "marker",
        "marker = absent": "treated",
        "marker = present": "treated",
        "age": "",
    }
    assert summary["is_curved"].tolist() == [False, False, False, True]
    assert (
        summary.loc["marker = present", "ratio"]
        == 1
        < summary.loc["marker = absent", "ratio_lower"]
    )


def test_a_risk_differences_error_matches_its_closed_form():
    table, y, people = pd.DataFrame({"arm": list("aabb")}), [0, 1, 0, 1], [900, 100, 600, 400]
    found = (
        CENClassifier()
        .fit(table, y, counts=people)
        .effect(table, "arm", ("a", "b"), scale="difference")
    )
    reach = 1.96 * np.sqrt((0.1 * 0.9 + 0.4 * 0.6) / 1000)
    assert_allclose(found.iloc[0, :3], [0.3, 0.3 - reach, 0.3 + reach], atol=2e-4)


def test_survival_effects():
    table, score = patients(400)
    model, times = CENSurvival(time_grid=6).fit(table, outcomes(score)), np.linspace(0, 10, 2001)
    before, after = (
        model.predict_survival_function(table.assign(age=v), times).mean(axis=0) for v in (50, 70)
    )
    for scale, expected in {
        "difference": before[-1] - after[-1],
        "rmst": np.trapezoid(after - before, times),
    }.items():
        found = model.effect(table, "age", (50, 70), scale=scale, at=10).loc["all"]
        assert found["effect"] == pytest.approx(expected, rel=1e-4)
        assert found["lower"] * found["upper"] > 0
    with pytest.raises(ValueError, match="no later than the grid's end"):
        model.effect(table, "age", (50, 70), scale="rmst", at=1e4)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("marker", ("absent", "high")), {}, "never had 'high'.*'present'"),
        (("treated", 1), {}, "before and then after"),
        (("weight", (0, 1)), {}, "neither a column's name"),
        (("treated", (0, 1)), {"by": "age"}, "Bin it first"),
        (("treated", (0, 1)), {"scale": "rmst"}, "`scale` must be one of"),
        (("treated", (0, 1)), {"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_effects(trial, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        trial[0].effect(trial[1], *arguments, **options)


def test_a_curved_effect_is_said_and_drawn(trial):
    model, table, _ = trial
    assert "curved for 'age'" in repr(model.explain(table)[0])
    ax = cen.analysis.plot_effect(model, table, "age")
    age, effect = ax.lines[0].get_data()
    assert_allclose(effect, -(((np.array(age) - 55) / 25) ** 2), atol=0.35)
    band = ax.collections[0].get_paths()[0].vertices
    assert 0.1 < np.ptp(band[band[:, 0] == age[0], 1]) < 1
    ax = cen.analysis.plot_effect(model, table, "treated", by="marker", scale="ratio")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "marker = absent",
        "marker = present",
    ]
    assert (ax.get_ylabel(), ax.get_yscale()) == ("Odds ratio: class True", "log")


def test_the_forest_plot_draws_the_tables_figures(trial):
    summary = trial[0].summary().rename(index={"age": "$age$"})
    ax = cen.analysis.plot_forest(summary)
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_xdata(), summary["ratio"])
    assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], summary[["ratio_lower", "ratio_upper"]]
    )
    assert [one.get_text() for one in ax.get_yticklabels()] == [
        *summary.index[:-1],
        "$age$ (curved)",
    ]
    with pytest.raises(ValueError, match="`effect`, `summary`"):
        cen.analysis.plot_forest(trial[1])


def test_adverse_reasons(trial):
    explanation = trial[0].explain(trial[1][:50])
    for direction, sign in (("positive", 1), ("negative", -1)):
        top = explanation.top_attributes(1, output=0, direction=direction)["contribution"]
        largest = (sign * explanation.contributions[..., 0]).max(axis=1)
        assert_allclose(sign * top, largest[largest > 0])


@pytest.mark.tensor
@pytest.mark.parametrize("keep_network", [False, True])
def test_the_keras_model_is_equal_and_can_be_saved(keep_network, tmp_path):
    table, y = tangle(600)
    table = table.assign(
        c=table["c"].mask(table.index % 7 == 0), site=np.where(table["b"] > 0, "x", "y")
    )
    model = CENRegressor(keep_network=keep_network, **SMALL).fit(table, y)
    model.model_.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(
        loaded.predict_on_batch(model.model_inputs(table))[:, 0], model.predict(table), atol=2e-3
    )


@pytest.mark.tensor
def test_the_encoder_learns_curves_and_names_their_columns(tmp_path):
    rng = np.random.default_rng(0)
    context = pd.DataFrame(
        {"age": rng.uniform(20, 80, 2000), "flag": rng.random(2000) < 0.2, "same": 3.0}
    ).astype("float32")
    curve, x = np.abs(context["age"] - 50) / 10, normal(2000, 1)
    encoder = cen.layers.AdditiveEncoder(4)
    encoder.adapt(context)
    cen.layers.ContextualDense(1, encoder=encoder)  # so that the next layer gets a copy
    model, inputs = (
        wrap(cen.layers.ContextualDense(1, encoder=encoder), (3,), (1,)),
        [context.to_numpy(), x],
    )
    model.compile(keras.optimizers.Adam(0.05), "mse")
    model.fit(
        inputs,
        (curve + 2 * context["flag"]).to_numpy() * x[:, 0],
        epochs=12,
        batch_size=64,
        verbose=0,
    )
    model.save(tmp_path / "model.keras")
    sources = cen.explain(keras.saving.load_model(tmp_path / "model.keras"), inputs).by_context(0)
    assert list(sources) == ["shared", "age", "flag", "same"]
    assert_allclose(sources["age"], curve - curve.mean(), atol=0.15)
    assert_allclose(sources["flag"], 2 * (context["flag"] - context["flag"].mean()), atol=0.1)
    assert not sources["same"].any()


@pytest.mark.parametrize(("encoder", "names"), [("additive", 5), ("dictionary", 2)])
def test_sources_of_a_layer_with_steps(encoder, names):
    model = scramble(wrap(cen.layers.ContextualDense(2, encoder=encoder), (4,), (5, 3)))
    explanation = cen.explain(model, [normal(6, 4), normal(6, 5, 3)])
    sources = explanation.by_context(1, output=0)
    assert sources.shape == (30, names)
    assert_allclose(sources.sum(axis=1), explanation.weights[:, :, 1, 0].ravel(), atol=1e-5)
    with pytest.raises(ValueError, match="choose one with `output=`"):
        explanation.by_context(1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": ["x", "y"]}), "Encode text"),
        (np.array([[1.0], [np.nan]]), "without NaN"),
    ],
)
def test_adapt_refuses_what_it_cannot_use(data, message):
    with pytest.raises(ValueError, match=message):
        cen.layers.AdditiveEncoder().adapt(data)
