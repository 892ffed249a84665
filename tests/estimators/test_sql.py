"""The SQL gives what `predict` gives, in three real databases."""

import decimal
import unicodedata

import numpy as np
import pandas as pd
import pytest
from databases import NAME
from glass_boxes import KINDS, SITE, fitted, quietly, strange_rows, table
from numpy.testing import assert_allclose
from tables import sales

from cen.estimators import CENClassifier, CENRegressor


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


def test_a_bad_exposure_gives_null(run):
    found = run(table(4, 0).assign(years=[-1, 0, None, 1]), fitted("counts").to_sql(NAME))
    assert found["prediction"].isna().tolist() == [True, True, True, False]


def test_a_column_that_the_database_lacks_is_an_error(run):
    with pytest.raises(Exception, match="age"):
        run(table(3, 0).drop(columns="age"), fitted("binary").to_sql(NAME))
    with pytest.raises(ValueError, match="must be a name"):
        fitted("binary").to_sql(table(3, 0))


def by_level(levels):
    """A model that predicts each level's position."""
    X = pd.DataFrame({"x": pd.Categorical(list(levels) * 20)})
    return CENRegressor(context=[]).fit(X, np.arange(len(X)) % len(levels) * 1.0)


CAFE = "Caf\u00e9 Cr\u00e8me"
TYPED = {
    "spellings": (
        ["Male", CAFE, "A", "a", "\u0416\u0443\u043a"],
        [
            "MALE\r",
            unicodedata.normalize("NFD", CAFE.upper()),
            "A\t",
            "\xa0a",
            "\u0436\u0443\u043a",
        ],
    ),
    "spaces": (["New York", "NA", "ab"], ["new\xa0 york", None, "\uff21\uff22"]),
    "odd cases": (["\u0130zmir", "\u039f\u0394\u039f\u03a3"],) * 2,
    "decimals": ([1, 2.5, 4], [decimal.Decimal(one) for one in ("1.00", "2.50", "4.00")]),
    "float32": (np.float32([0.1, 0.2, 0.3]), np.float32([0.1, 0.2, 0.3])),
    "float32 later": ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3])),
    "codes": (["01", "02", "x"], [1, 2]),
    "truths": ([False, True], [False, True]),
    "truths as text": ([0, 1], ["false", "TRUE"]),
}


@pytest.mark.parametrize("case", TYPED)
def test_a_level_is_found_however_it_is_typed(case, run):
    model, X = by_level(TYPED[case][0]), pd.DataFrame({"x": TYPED[case][1]})
    assert_allclose(model.predict(X), range(len(X)), atol=1e-3)
    assert_allclose(run(X, model.to_sql(NAME))["prediction"], range(len(X)), atol=1e-3)


def test_numbers_are_read_from_any_type_and_what_python_refuses_is_null(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({" b ": rng.random(200) < 0.5, "age": rng.uniform(20, 80, 200)})
    X.loc[:19, "age"] = [-99, np.nan] * 10
    model = CENRegressor().fit(X, X[" b "] + np.sin(X["age"].fillna(3) / 20))
    texts = ["55", " 5.5e1 ", "NA", "?", "-99", "-99.0", "99999", "+.5"]
    for flags in ([True, False] * 4, ["true", "False"] * 4):
        typed = pd.DataFrame({" b ": flags, "age": texts})
        found = run(typed, model.to_sql(NAME))["prediction"]
        assert_allclose(found, quietly(model.predict, typed), atol=1e-9)
    typed = pd.DataFrame({" b ": True, "age": ["55 years", "5,5", "1-2", "e5", "inf"]})
    assert run(typed, model.to_sql(NAME))["prediction"].isna().all()


@pytest.mark.parametrize(
    "convert", [pd.Series.copy, lambda day: day.astype(str), lambda day: day.dt.date]
)
def test_dates_and_their_seasons(convert, run):
    X, y = sales()
    model, X = CENRegressor(encoder="additive").fit(X, y), X[:200].copy()
    assert len(model.explain(X).attribute_names) == 5
    X.loc[:2, "sold"] = pd.to_datetime([None, "2020-02-29 23:59", "2021-01-01 00:00"])
    X["sold"] = convert(X["sold"])
    found = run(X, model.to_sql(NAME))["prediction"]
    assert_allclose(found, quietly(model.predict, X), atol=1e-7)


def test_names_that_a_database_would_confuse_are_refused():
    x, y = np.random.default_rng(0).normal(size=(300, 210)), np.arange(300)
    for X, classes, message in (
        (pd.DataFrame(x[:, :2], columns=["T", "t"]), 2, "'T', 't'"),
        (pd.DataFrame(x[:, :1], columns=["n" * 54]), 3, "63 bytes"),
        (pd.DataFrame(x), 10, "databases take 1,600"),
    ):
        model = CENClassifier(context=[]).fit(X, y % classes)
        with pytest.raises(ValueError, match=message):
            model.to_sql(NAME, contributions=True)
