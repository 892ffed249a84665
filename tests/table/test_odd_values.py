"""Codes, outliers and dates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from numpy.testing import assert_allclose
from tables import patients, sales

import cen
from cen._table import outliers
from cen.estimators import CENRegressor, from_json

pytestmark = pytest.mark.table


def ages(seed=0, rows=1000):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.integers(18, 90, rows) * 1.0, "x": rng.normal(size=rows)})
    return table, 7 + 0.058 * table["age"] + table["x"] + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize("options", [{}, {"context": []}, {"signs": {"age": 1}}], ids=str)
@pytest.mark.parametrize("code", [-9999, 999, 888, -99, -7, -1])
def test_a_code_does_not_decide_the_weight(code, options):
    table, y = ages()
    table.loc[:49, "age"] = code
    summary = CENRegressor(**options, keep_network=False).fit(table, y).summary()
    assert summary.loc["age", "weight"] == pytest.approx(0.058, abs=0.002)
    assert list(summary.index) == ["age", f"age = {code}", "x"]


@pytest.mark.filterwarnings("ignore:Not seen in training")
@pytest.mark.parametrize(("codes", "count"), [([-1, -2, -7, -8, -9], 100), ([-99], 2)])
def test_nor_do_several_codes_or_a_rare_one(codes, count):
    table, y = ages()
    table.loc[: count - 1, "age"] = np.resize(codes, count)
    weight = CENRegressor(context=[]).fit(table, y).summary().loc["age", "weight"]
    assert weight == pytest.approx(0.058, abs=0.002)


def test_a_large_count_with_a_large_exposure_is_no_outlier():
    people = np.r_[2_700_000, np.random.default_rng(0).integers(2000, 60000, 99)]
    table = pd.DataFrame({"x": np.arange(100) % 2, "people": people})
    model = CENRegressor(family="poisson", exposure="people").fit(table, people // 500)
    assert model.predict(table)[0] == pytest.approx(5400, rel=0.02)


def test_each_code_and_a_gap_have_effects_of_their_own():
    table, y = ages()
    odd, effects = np.array([0, np.nan, 998, 999]), np.array([3.0, 5, 20, 14])
    table.loc[:199, "age"], y[:200] = odd.repeat(50), effects.repeat(50) + table["x"][:200]
    model = from_json(CENRegressor(encoder="additive").fit(table, y).to_json())
    rows = pd.DataFrame({"age": [*odd, 50], "x": 0})
    assert_allclose(model.predict(rows), [*effects, 9.9], atol=0.1)
    assert_allclose(model.explain(rows).scores[:, 0], model.predict(rows))
    terms = model.terms()
    terms.loc[terms["level"] == "(exactly 998)", "weight"] += 1
    assert_allclose(
        model.with_terms(terms).predict(rows) - model.predict(rows), [0, 0, 1, 0, 0], atol=1e-8
    )
    assert cen.analysis.plot_effect(model, table, "age").get_xlim()[1] < 100


def test_an_outlier_counts_as_missing_in_training_and_later():
    table, y = ages()
    spoilt, gap = (table.assign(age=table["age"].mask(table.index == 3, v)) for v in (1e6, np.nan))
    expected = CENRegressor(context=[]).fit(gap, y).predict(gap)
    with pytest.warns(UserWarning, match="'age' has the outlier 1000000"):
        assert_allclose(CENRegressor(context=[]).fit(spoilt, y).predict(spoilt), expected)
    with pytest.warns(UserWarning, match="the outlier -99, the outlier -1"):
        found = (
            CENRegressor(context=[]).fit(table, y).predict(pd.DataFrame({"age": [-99, -1], "x": 0}))
        )
    assert_allclose(found, y.mean(), atol=0.1)
    old = pickle.loads((ROOT / "tests/saved/format-1/knots.estimator").read_bytes())
    signed = CENRegressor(signs={"age": 1}).fit(table, y)
    for model, rows in ((old, patients(5)[0]), (signed, table[:5])):
        with pytest.warns(UserWarning, match="'age' has"):
            assert_allclose(*(model.predict(rows.assign(age=one)) for one in (-9999, np.nan)))


@pytest.mark.parametrize(("value", "count"), [(-9999, 1), (1e6, 1), (-99, 50)])
def test_an_outlier_in_the_target_is_refused_by_its_row(value, count):
    table, y = ages()
    y[17 : 17 + count] = value
    with pytest.raises(ValueError, match="positions 17"):
        CENRegressor().fit(table, y)


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_long_tails_rare_flags_and_repeated_rows_seldom_count_as_odd(rows):
    rng = np.random.default_rng(rows)
    draws = (
        lambda: rng.normal(size=rows),
        lambda: rng.normal(size=rows // 5).repeat(5),
        lambda: rng.normal(60, 10, rows).round(),
        lambda: rng.lognormal(0, 2, rows),
        lambda: rng.pareto(1.5, rows),
        lambda: rng.standard_t(3, rows),
        lambda: rng.normal(size=rows) + 100 * (np.arange(rows) % 5 == 0),
        lambda: rng.poisson(0.3, rows),
        lambda: rng.random(rows) < 0.02,
        lambda: 2 ** rng.integers(8, size=rows),
    )
    for number, draw in enumerate(draws):
        count = 0
        for _ in range(100):
            numbers, sizes = np.unique(draw().astype(float), return_counts=True)
            count += outliers.find_odd(numbers, sizes).any()
        assert count <= 5, number


DATES = {
    "text": lambda day: day.astype(str),
    "with a T": lambda day: day.dt.strftime("%Y-%m-%dT%H:%M"),
    "objects": lambda day: day.astype(object),
    "seconds": lambda day: day.astype("datetime64[s]"),
    "zoned": lambda day: day.dt.tz_localize("Etc/GMT+5"),
    "periods": lambda day: day.dt.to_period("h"),
    "arrow": lambda day: day.convert_dtypes(dtype_backend="pyarrow"),
}


@pytest.fixture(scope="module")
def dated():
    return CENRegressor(encoder="additive").fit(*sales())


@pytest.mark.parametrize("form", DATES)
def test_every_form_of_a_date_is_one(form, dated):
    table, y = sales(300)
    other = table.assign(sold=DATES[form](table["sold"]))
    assert_allclose(dated.predict(other), dated.predict(table))
    assert_allclose(
        *(CENRegressor(context=[]).fit(one, y).predict(table) for one in (table, other))
    )


def test_a_date_has_a_trend_and_the_seasons_that_help(dated):
    table, y = sales(seed=1)
    assert dated.score(table, y) > 0.97
    assert dated.summary().loc["sold", "weight"] == pytest.approx(0.5, abs=0.03)
    found = dated.effect(table, "sold", ["2020-03-06 12:00", "2020-03-07 12:00"])  # to a Saturday
    assert found["effect"].item() == pytest.approx(1, abs=0.15)
    plain = table["price"] + np.random.default_rng(0).normal(size=len(y))
    assert CENRegressor().fit(table, plain).explain(table).attribute_names == ["sold", "price"]


def test_dates_are_shown_as_dates(dated):
    table, y = sales(300)
    table.loc[0, "sold"] = pd.Timestamp("2021-12-24")
    assert "2021-12-24 " in repr(dated.explain(table)[0])
    assert dated.terms().query("term == 'sold'")["date"].dropna().str.match("20").all()
    ticks = {ax.get_title(): ax.get_xticklabels() for ax in cen.analysis.plot_terms(dated).axes}
    assert all(pd.to_datetime([one.get_text() for one in ticks["sold"]]).year > 2018)
    assert "against 2020-" in cen.analysis.plot_effect(dated, table, "sold").get_title()
    assert not cen.analysis.diagnose(dated, table, y).verdict.startswith("Do not")
    assert len(cen.analysis.faithfulness(dated, table, rows=2, against=()).effects) == 10
