"""Counterfactuals, against brute force and against the model's own `predict`."""

import itertools

import keras
import numpy as np
import pandas as pd
import pytest
from chance import seeds
from glass_boxes import SITE, fitted, table
from helpers import scramble
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from tables import sales

import cen
from cen.analysis import counterfactuals
from cen.estimators import CENClassifier, CENRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The rows .* (meet the target|have no option)")


def applied(X, found):
    """A changed row for each option, and its lines."""
    options = [lines for _, lines in found.groupby(["row", "option"])]
    rows = [
        X.iloc[one["row"].iloc[0]].to_dict() | dict(one[["part", "new"]].values) for one in options
    ]
    return pd.DataFrame(rows), np.array([one["prediction"].iloc[0] for one in options])


@pytest.mark.table
@pytest.mark.parametrize(
    ("kind", "options", "predict", "ends"),
    [
        ("binary", {"target": "good"}, lambda m, X: m.predict_proba(X)[:, 1], (0.5, 1)),
        ("binary", {"target": (0.9, 1)}, lambda m, X: m.predict_proba(X)[:, 0], (0.9, 1)),
        ("classes", {"target": "it's mid"}, lambda m, X: m.predict_proba(X)[:, 1], (1 / 3, 1)),
        ("counts", {"target": (2, 2.2)}, lambda m, X: m.predict(X), (2, 2.2)),
        (
            "two targets",
            {"target": (3, None), "output": "b"},
            lambda m, X: m.predict(X)[:, 1],
            (3, 99),
        ),
        ("mtlr", {"target": (None, -2)}, lambda m, X: m.predict(X), (-9, -2)),
        (
            "proportional",
            {"target": (0, 0.1), "at": 1, "output": "cause 2"},
            lambda m, X: m.predict_cumulative_incidence(X, [1])[:, 1, 0],
            (0, 0.1),
        ),
    ],
)
def test_every_option_reaches_the_target(kind, options, predict, ends):
    model, X = fitted(kind), table(12, 7)
    found = counterfactuals(model, X, **options)
    changed, claimed = applied(X, found)
    assert_allclose(predict(model, changed), claimed, 1e-9)
    assert ((ends[0] <= claimed) & (claimed <= ends[1])).all()
    assert kind != "classes" or (model.predict(changed) == options["target"]).all()
    assert sorted([*found["row"].unique(), *found.attrs["already_met"]]) == list(range(12))
    assert found["row"].nunique() > 3
    assert (changed["age"] % 1 == 0).all()
    assert changed["smoker"].isin([0, 1]).all()
    assert (found["old"] != found["new"]).all()
    assert found["option"].max() == 2


def test_it_finds_what_brute_force_does():
    """The fewest changes, and of those the smallest, with curves and a product."""
    grid, ratios = pd.DataFrame(itertools.product(range(7), repeat=4), columns=list("abcd")), []
    for seed in seeds(3):
        rng = np.random.default_rng(seed)
        y = (
            sum(rng.normal(size=7).cumsum()[grid[c]] for c in grid)
            + (grid["a"] - 3) * (grid["b"] - 3) / 3
        )
        model = CENRegressor(encoder="additive").fit(grid, y + rng.normal(0, 0.1, len(y)))
        predicted, X = model.predict(grid), grid.sample(20, random_state=seed)
        least = np.quantile(predicted, 0.98)
        found = counterfactuals(model, X, target=(least, None), reference=grid, count=1)
        assert not found.attrs["not_found"]
        for row, lines in found.groupby("row"):
            gaps = (grid[predicted > least] - X.iloc[row]).abs()
            count, distance = min(zip((gaps > 0).sum(axis=1), gaps.sum(axis=1), strict=True))
            assert len(lines) == count
            ratios.append((lines["new"] - lines["old"]).abs().sum() / distance)
    assert np.mean(ratios) < 1.05


def test_a_straight_line_is_followed_just_to_the_boundary():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"])
    model = CENRegressor(context=[]).fit(X, X @ [2, 1])
    found = counterfactuals(model, X[:1] * 0, target=(1, None))
    assert found["part"].tolist() == ["a", "b"]
    assert_allclose(found["new"].astype(float), [0.5, 1], rtol=0.01)
    both = counterfactuals(model, X[:1] * 0, target=(2.5, None), limits={"a": (0, 1), "b": (0, 1)})
    assert_allclose(both["new"].astype(float), [1, 0.5], rtol=0.01)


def test_limits_hold_and_rows_without_an_option_are_named():
    model, X = fitted("binary"), table(40, 8)
    limits = {"age": "increase", "-dose": (450.5, 520), SITE: ["north", "007"], "ward": [2]}
    with pytest.warns(UserWarning, match="meet the target as they are.*have no option"):
        found = counterfactuals(model, X, target=(0.99, 1), mutable=list(limits), limits=limits)
    new = {part: lines["new"] for part, lines in found.groupby("part")}
    assert {"age", "-dose", SITE} <= set(new) <= set(limits)
    assert (new["age"] > found.loc[new["age"].index, "old"]).all()
    assert new["-dose"].between(450.5, 520).all()
    assert set(new[SITE]) <= {"north", "007"}
    for row in found.attrs["not_found"]:
        values = range(int(X["age"][row]), 81), np.linspace(450.5, 520, 5), ["north", "007"]
        tried = pd.DataFrame(itertools.product(*values), columns=list(limits)[:3])
        everything = X.loc[[row] * len(tried)].reset_index(drop=True).assign(**tried)
        assert model.predict_proba(everything)[:, 0].max() < 0.99


def test_a_keras_models_column_changes_in_every_table_that_holds_it():
    context, attributes = keras.Input((2,)), keras.Input((3,))
    output = cen.layers.ContextualDense(3, "softmax")(attributes, context=context)
    model = scramble(keras.Model([context, attributes], output))
    X = pd.DataFrame(np.random.default_rng(0).normal(0, 2, (30, 4)), columns=list("abcd"))

    def inputs(rows):
        return [rows[["d", "a"]], rows[["a", "b", "c"]]]

    found = counterfactuals(model, inputs(X[:6]), target=1, reference=inputs(X))
    changed, claimed = applied(X, found)
    predicted = model.predict_on_batch([one.to_numpy() for one in inputs(changed)])
    assert "a" in set(found["part"])
    assert (predicted.argmax(axis=1) == 1).all()
    assert_allclose(predicted[:, 1], claimed, atol=1e-5)
    with pytest.raises(ValueError, match="training rows as `reference`"):
        counterfactuals(model, inputs(X[:6]), target=1)


def test_what_follows_the_layer_is_allowed_for_or_refused():
    inputs, x = keras.Input((3,)), np.random.default_rng(0).normal(0, 2, (30, 3))
    logit = cen.layers.ContextualDense(1)(inputs)
    model = scramble(keras.Model(inputs, keras.layers.Activation("sigmoid")(logit)))
    found = counterfactuals(model, x[:4], target=(0.7, 0.8), reference=x)
    changed, claimed = applied(
        pd.DataFrame(x).set_axis(cen.explain(model, x).attribute_names, axis=1), found
    )
    assert_allclose(model.predict_on_batch(changed.to_numpy())[:, 0], claimed, atol=1e-5)
    with pytest.raises(ValueError, match="changes the contextual layer's output"):
        counterfactuals(keras.Model(inputs, 3 * logit + 1), x, target=(0, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": 1}, "one of the classes 'good', 'bad'"),
        ({"target": (0.9, 0.1)}, "lower one first"),
        ({"at": 3}, "for survival"),
        ({"mutable": ["agee"]}, "`mutable` names 'agee'"),
        ({"limits": {"age": "up"}}, "increase"),
        ({"limits": {SITE: ["south"]}}, "some of its levels"),
        ({"limits": {SITE: "increase"}}, "some of its levels"),
        ({"limits": ["age"]}, "must be a dict"),
        ({"count": 0}, "at least 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        counterfactuals(fitted("binary"), table(2, 0), **{"target": "bad"} | options)


def test_what_cannot_be_searched_is_refused():
    with pytest.raises(ValueError, match=r"a \(low, high\) range"):
        counterfactuals(fitted("counts"), table(2, 0), target=3)
    with pytest.raises(ValueError, match="`output=`: 'a', 'b'"):
        counterfactuals(fitted("two targets"), table(2, 0), target=(0, 1))
    with pytest.raises(ValueError, match="`at=`"):
        counterfactuals(fitted("hazards"), table(2, 0), target=(0, 1), output="cause 1")
    with pytest.raises(ValueError, match="Pipeline"):
        counterfactuals(make_pipeline(CENClassifier()), table(2, 0), target=1)


@pytest.mark.table
@pytest.mark.parametrize(("has_reference", "drop_first"), [(1, 0), (0, 0), (1, 1)])
def test_a_categorys_indicators_change_together(has_reference, drop_first):
    rng = np.random.default_rng(0)
    jobs = pd.DataFrame({"job": rng.choice([*"abcd"], 400), "x": rng.normal(size=400)})
    X = pd.get_dummies(jobs, drop_first=drop_first, dtype=float)
    y = jobs["job"].map({"a": 0, "b": -2, "c": 2, "d": 3}) + 0.1 * jobs["x"]
    model, rows = CENRegressor(context=[]).fit(X, y), X[y < 1][:10]
    found = counterfactuals(model, rows, target=(1.5, None), reference=X if has_reference else None)
    changed, predictions = applied(rows, found)
    assert found["row"].nunique() == 10
    assert (changed.filter(like="job").sum(axis=1) == 1).all()
    assert_allclose(model.predict(changed), predictions)


@pytest.mark.table
def test_a_level_keeps_its_type_and_a_gap_gets_the_nearest_value_that_works():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 81, 600) * 1.0})
    X["dose"] = pd.Categorical(rng.choice([10, 20, 30], 600))
    y = X["age"] + 20 * (X["dose"] == 30)
    X.loc[:30, "age"], y[:31] = np.nan, y[:31] - X["age"][:31] + 50
    model, row = CENRegressor(context=[]).fit(X, y), X[X["dose"] == 10][:1]
    found = counterfactuals(model, row, target=(60.5, None)).set_index("part")
    assert found.loc["dose", ["old", "new"]].tolist() == [10, 30]
    assert found.loc["age", "new"] == 61


@pytest.mark.table
def test_a_date_changes_only_if_asked_and_then_with_its_seasons():
    X, y = sales()
    model, rows = CENRegressor(encoder="additive").fit(X, y), X[y.between(0, 1)][:3]
    assert set(counterfactuals(model, rows, target=(1.5, None))["part"]) == {"price"}
    changed, predictions = applied(
        rows, counterfactuals(model, rows, target=(1.5, None), mutable="sold")
    )
    assert_allclose(model.predict(changed), predictions, atol=1e-6)
    assert (changed["sold"] == changed["sold"].dt.normalize()).all()
