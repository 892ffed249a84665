"""How the estimators read and encode a table."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, normal
from tables import SMALL, patients

from cen._table import wild
from cen.estimators import CENRegressor

pytestmark = pytest.mark.table
TRAINED = SMALL | {"n_estimators": 1, "keep_network": True}


@pytest.fixture(scope="module")
def reference():
    """A fit in which the context matters, so that a misread context changes the predictions."""
    table, score = patients()
    model = CENRegressor(**TRAINED).fit(table, score)
    assert model.context_effect_ == "weights"
    assert model.score(table, score) > 0.8  # one global model reaches 0.2
    return model


def through_csv(table, write=None, read=None, edit=lambda text: text):
    return pd.read_csv(io.StringIO(edit(table.to_csv(index=False, **write or {}))), **read or {})


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype({"site": "category"}),
        lambda t: t.astype(object),
        lambda t: t.to_numpy(),
        lambda t: t.to_numpy().tolist(),
        lambda t: t.set_index([np.zeros(len(t)), t.index]),
        lambda t: through_csv(t, {"sep": ";", "decimal": ","}, {"sep": ";", "decimal": ","}),
        lambda t: t.assign(site=" " + t["site"], smoker=t["smoker"].map(" {} ".format)).add_prefix(
            " "
        ),
    ],
)
def test_other_forms_of_a_table_give_the_same_fit(convert, reference):
    table, score = patients()
    model = CENRegressor(**TRAINED).fit(convert(table), score.to_numpy())
    np.testing.assert_allclose(model.predict(convert(table)), reference.predict(table), atol=1e-6)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda t: t.assign(lab=np.nan), "'lab' has only missing"),
        (lambda t: t.assign(name=t.index), "'name'.*identifier"),
        (lambda t: t.assign(day=pd.Timestamp("2020-01-01")), "'day' holds dates"),
        (lambda t: t.assign(day="31.01.2020"), "'day' holds dates"),
        (lambda t: t.astype({"age": str}), "'age' should hold numbers"),
        (lambda t: t.assign(lab=t["lab"].astype(object).fillna("?")), r"'lab'.*'\?'"),
        (lambda t: through_csv(t, {"sep": ";", "decimal": ","}, {"sep": ";"}), "'age'.*decimal="),
        (lambda t: through_csv(t, {"sep": ";"}), "another separator"),
        (lambda t: through_csv(t.reset_index(names="")), "no header"),
        (lambda t: t.assign(age=np.inf), "'age' holds infinity"),
        (lambda t: t.rename(columns={"lab": "age"}), "must not repeat"),
        (lambda t: t.iloc[1:], "44 and 45"),
    ],
)
def test_tables_that_could_be_misread_are_refused(convert, message):
    table, score = patients(45)
    with pytest.raises(ValueError, match=message):
        CENRegressor(**SMALL).fit(convert(table), score)


def test_constant_columns_counters_and_many_levels():
    table, score = patients(300)
    table = table.assign(one=3.3, town=pd.Categorical(np.arange(300) % 90), number=range(300))
    with pytest.warns(UserWarning, match="'number' counts up"):
        model = CENRegressor(**SMALL).fit(table, score)
    assert not model.explain(table).weights[:, 5].any()
    assert model.model_inputs(table)[1].shape[1] == 7 + 1 + 90 + 1


def test_long_tables_get_a_piecewise_context():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"hour": rng.integers(24, size=5000), "x": rng.normal(size=5000)})
    slope = 2.0 * (table["hour"] % 2) - 1  # too jagged for a small network on the raw number
    y = slope * table["x"] + rng.normal(0, 0.1, 5000)
    options = TRAINED | {"max_epochs": 20, "encoder": "deterministic", "hidden_units": (32, 32)}
    model = CENRegressor(context="hour", attributes="x", **options).fit(table, y)
    np.testing.assert_allclose(model.explain(table).weights[:, 0, 0], slope, atol=0.3)
    context = model.model_inputs(pd.DataFrame({"hour": [-1, 2.25, 30], "x": 0}))[0]
    expected = [[0] * 23, [1, 1, 0.25] + [0] * 20, [1] * 23]
    np.testing.assert_allclose(context[:, 1:] + 0.5, expected)


def test_bounds_among_a_few_levels_make_a_category():
    table = pd.DataFrame({"children": ["1", "2", ">2"] * 15})
    model = CENRegressor().fit(table, np.tile([0.0, 5, 1], 15))
    np.testing.assert_allclose(model.predict(table[:3]), [0, 5, 1], atol=0.2)


def spoilt(rows, values):
    x = normal(700, 1)[:, 0].astype(float)
    y = 2 * x
    x[:rows] = values
    return pd.DataFrame({"dose": x}), y


@pytest.mark.parametrize(
    ("rows", "values", "message"),
    [
        (10, [99999, 99998] * 5, "99998, 99999 in 10"),
        (56, -9999, "-9999 in 56"),
        (500, -9999, "-9999 in 500"),
        (100, 1e5 * normal(100), "in 100"),
    ],
)
def test_wild_values_are_named_in_training(rows, values, message):
    with pytest.warns(UserWarning, match=f"'dose' has the value.*{message}") as caught:
        CENRegressor(**SMALL).fit(*spoilt(rows, values))
    # The oldest Keras adds notices of its own if a network is tried.
    assert len([one for one in caught if one.category is not DeprecationWarning]) == 1


def test_wild_rows_without_weight_do_no_harm():
    table, y = spoilt(100, 1e5 * normal(100))
    model = CENRegressor(**SMALL).fit(table, y, np.where(np.arange(700) < 100, 1e-12, 1))
    assert model.explain(table[100:]).weights.mean() == pytest.approx(2, abs=0.02)


def test_wild_values_are_named_in_prediction_even_by_an_old_pickle(reference):
    old = pickle.loads((ROOT / "tests/saved/format-1/knots.estimator").read_bytes())
    table = patients(5)[0].assign(age=[60, 99999, 50, 110, 0], lab=-9999)
    for model in (reference, old):
        with pytest.warns(UserWarning, match="'age' has the value 99999 in 1 .*'lab'") as caught:
            model.predict(table)
        assert len(caught) == 1


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_long_tails_and_rare_flags_are_seldom_called_wild(rows):
    rng = np.random.default_rng(rows)
    draws = (
        lambda: rng.normal(size=rows),
        lambda: rng.lognormal(0, 1, rows),
        lambda: rng.standard_t(3, rows),
        lambda: rng.normal(size=rows) + 100 * rng.integers(2, size=rows),
        lambda: rng.poisson(0.3, rows),
        lambda: rng.random(rows) < 0.02,
        lambda: rng.lognormal(8, 1, rows) * (rng.random(rows) < 0.3),
    )
    for draw in draws:
        columns = [draw().astype(float) for _ in range(100)]
        assert sum(wild.is_wild(one, wild.usual_range(one)).any() for one in columns) <= 3


def test_a_warning_points_at_the_callers_line():
    table, score = patients(60)
    model = CENRegressor(context=[]).fit(table, score)
    for method in (model.predict, model.explain):
        with pytest.warns(UserWarning, match="Not seen in training") as caught:
            method(table.assign(site="east"))
        assert caught[0].filename == __file__
