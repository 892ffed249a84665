"""How the estimators read and encode a table."""

import io

import numpy as np
import pandas as pd
import pytest
from tables import SMALL, patients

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
        lambda t: t.astype(str),
        lambda t: t.assign(lab=t["lab"].astype(object).fillna("?")),
        lambda t: t.assign(site=t["site"].mask(np.arange(len(t)) % 40 == 0, t["site"].str.upper())),
        lambda t: through_csv(t, edit=lambda text: text.replace(",", ", ")),
        lambda t: through_csv(t, edit=lambda text: text.replace("\n", ",\n")),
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
        (lambda t: t.assign(day=pd.Timedelta("1D")), "'day' .* durations"),
        (lambda t: t.assign(day="31.01.2020"), "'day' should hold dates.*format="),
        (lambda t: t.assign(age=t["age"].map("${}".format)), "'age' should hold numbers"),
        (lambda t: t.assign(lab=t["lab"].astype(object).fillna("high")), "'lab'.*'high'"),
        (lambda t: through_csv(t[1:], edit="Patients,,,,\n".__add__), "skiprows="),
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
    table = table.assign(one=3.3, town=pd.Categorical(np.arange(300) % 60), number=range(300))
    with pytest.warns(UserWarning, match="'number' counts up"):
        model = CENRegressor(**SMALL).fit(table, score)
    assert not model.explain(table).weights[:, 5].any()
    assert model.model_inputs(table)[1].shape[1] == 7 + 1 + 60 + 1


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


def test_a_warning_points_at_the_callers_line():
    table, score = patients(60)
    model = CENRegressor(context=[]).fit(table, score)
    for method in (model.predict, model.explain):
        with pytest.warns(UserWarning, match="Not seen in training") as caught:
            method(table.assign(site="east"))
        assert caught[0].filename == __file__
