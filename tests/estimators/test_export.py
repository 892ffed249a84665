"""JSON, and SQL in real databases."""

import contextlib
import json
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
from glass_boxes import KINDS, SITE, fitted, quietly, strange_rows, table
from numpy.testing import assert_allclose

from cen.estimators import CENRegressor, from_json

NAME = 'my "rows"; --'


def in_sqlite(X, query):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(NAME, database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(X, query):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.register(NAME, X)
        return database.sql(query).df()


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
@pytest.mark.parametrize("kind", KINDS)
def test_sql_equals_python(kind, run):
    model, X = fitted(kind), strange_rows().astype({"ward": float}).assign(key=range(80))
    found = run(X, model.to_sql(NAME, contributions=True, keep="key")).sort_values("key")
    predicted, explanation = found.filter(regex="^prediction"), quietly(model.explain, X)
    if kind == "classes":
        assert found["prediction"].tolist() == quietly(model.predict, X).tolist()
        assert_allclose(
            found.filter(like="probability"), quietly(model.predict_proba, X), atol=1e-9
        )
    elif kind == "binary":
        assert_allclose(predicted, quietly(model.predict_proba, X)[:, :1], atol=1e-9)
    else:
        assert_allclose(predicted.squeeze(), quietly(model.predict, X), 1e-9, 1e-9)
    shares = found.filter(regex="^contribution of").to_numpy()
    expected = explanation.contributions.swapaxes(1, 2).reshape(80, -1)
    assert_allclose(shares, expected, 1e-8, 1e-8)
    assert_allclose(found.filter(regex="^bias"), explanation.bias, 1e-8, 1e-8)


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
def test_sql_follows_an_edit_and_reads_columns_of_other_types(run):
    X = table(300, 0).assign(smoker=lambda X: X["smoker"].astype("category"))
    model = CENRegressor(context=[]).fit(X, X["age"] + 9 * X["smoker"].astype(int) + X.index % 3)
    model = model.with_terms(
        model.terms().assign(weight=lambda t: t["weight"] * 2 + t["term"].eq(SITE))
    )
    stored = X.astype({"smoker": bool, "ward": int})
    stored["lab"] = [" " if np.isnan(one) else repr(one) for one in X["lab"]]
    found = run(stored, model.to_sql(NAME))
    assert list(found) == ["prediction"]
    assert_allclose(found["prediction"], model.predict(X), atol=1e-9)


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
def test_a_bad_exposure_gives_null(run):
    found = run(table(4, 0).assign(years=[-1, 0, None, 1]), fitted("counts").to_sql(NAME))
    assert found["prediction"].isna().tolist() == [True, True, True, False]


def test_a_column_that_the_database_lacks_is_an_error():
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(table(3, 0).drop(columns="age"), fitted("binary").to_sql(NAME))
    with pytest.raises(ValueError, match="must be a name"):
        fitted("binary").to_sql(table(3, 0))


@pytest.mark.table
@pytest.mark.parametrize("kind", KINDS)
def test_json_holds_all_that_the_estimator_does(kind):
    model, X = fitted(kind), table(20, 4)
    text = model.to_json()
    json.loads(text, parse_constant=pytest.fail)
    loaded = from_json(text)
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert np.array_equal(loaded.explain(X).weights_interval(), model.explain(X).weights_interval())
    for view in (type(model).summary, type(model).terms, type(model).selection_.fget):
        pd.testing.assert_frame_equal(view(loaded), view(model))
    assert loaded.to_sql("t") == model.to_sql("t")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer keras-cen"),
        ("glass box", "box", '"format"'),
        ("CENClassifier", "eval", "lacks 'eval'"),
        ('"coefficients"', '"others"', "lacks 'coefficients'"),
        ('"state": {', '"state": ', "not the whole"),
        ('"pairs"', '"class"', "unknown keys"),
    ],
)
def test_damaged_json_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        from_json(fitted("binary").to_json().replace(old, new))


def test_a_parameter_that_json_cannot_hold_is_named():
    X = table(50, 0)[["age", "lab"]]
    model = CENRegressor(context=X.columns[:1], random_state=np.random.RandomState(0))
    with pytest.raises(TypeError, match="`random_state`"):
        model.fit(X, X["age"] % 3).to_json()
    assert list(from_json(model.set_params(random_state=0).to_json()).context) == ["age"]
