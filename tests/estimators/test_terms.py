"""The table of terms, by its documented rule alone, and edits of it."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from glass_boxes import KINDS, SITE, fitted, quietly, strange_rows, table
from numpy.testing import assert_allclose
from tables import SMALL, patients

import cen
from cen.estimators import CENRegressor

pytestmark = pytest.mark.table


def shares(cell, values, levels):
    """How much each of a term's lines counts for one cell, as the docs put it."""
    numbers = np.unique(values[~np.isnan(values)])
    if pd.isna(cell):
        return levels == ("(missing)" if "(missing)" in levels else "(other)")
    if not len(numbers):
        names = np.array([None if one[0] == "(" else one.removeprefix("'") for one in levels])
        found = names == str(cell).strip()
        return found if found.any() else levels == "(other)"
    is_slope = levels == "(per unit beyond)"
    inside = np.clip(cell, numbers[0], numbers[-1]) if is_slope.any() else cell
    low = np.clip(np.searchsorted(numbers, inside) - 1, 0, len(numbers) - 2)
    step = (inside - numbers[low]) / (numbers[low + 1] - numbers[low])
    between = (values == numbers[low]) * (1 - step) + (values == numbers[low + 1]) * step
    return between + is_slope * (cell - inside)


def by_the_rule(terms, X):
    outputs = terms.loc[terms["term"] == "intercept", "output"]
    scores = np.zeros((len(X), len(outputs)))
    for (_, output), lines in terms.groupby(["term", "output"]):
        factors = np.ones((len(X), len(lines)))
        for suffix in ("", "_2", "_3"):
            if f"column{suffix}" in lines and lines[f"column{suffix}"].notna().all():
                cells = X[lines[f"column{suffix}"].iloc[0].removeprefix("'")]
                nodes = lines[f"value{suffix}"].to_numpy(), lines[f"level{suffix}"].to_numpy(object)
                factors *= [shares(cell, *nodes) for cell in cells]
        is_own = (outputs == output) | outputs.str.startswith(f"{output} in ")
        scores += np.outer(factors @ lines["weight"], is_own)
    return scores


def saved(terms, **options):
    return pd.read_csv(io.StringIO(terms.to_csv(index=False, **options)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_table_and_the_rule_give_every_score(kind):
    model, X = fitted(kind), strange_rows()
    terms, offset = model.terms(), np.log(X[["years"]].to_numpy()) * (kind == "counts")
    assert_allclose(by_the_rule(terms, X) + offset, quietly(model._scores, X), 1e-9, 1e-9)
    assert (
        terms[terms["term"].isin(["ward", "smoker"])].groupby(["term", "output"])["rows"].sum()
        == 1200
    ).all()
    assert ((terms["lower"] <= terms["weight"]) & (terms["weight"] <= terms["upper"])).all()
    assert "column_2" in terms
    assert kind != "numbers" or "column_3" in terms
    assert kind != "hazards" or "smoker and time" in set(terms["term"])


def test_intervals_order_and_rows_are_those_of_least_squares():
    X = patients()[0][["age", "dose", "smoker"]].astype(float)
    y = X @ [0.1, 0.002, 1] + np.random.default_rng(5).normal(size=400)
    terms = CENRegressor(context=[], unpenalized=list(X)).fit(X, y).terms(0.9)
    expected = sm.OLS(y, sm.add_constant(X - X.mean())).fit()
    sizes = (expected.params[1:] * X.std()).abs().sort_values(ascending=False)
    assert terms["term"].unique().tolist() == [*sizes.index, "intercept"]
    oldest = terms.query("term == 'age'").nlargest(1, "value").iloc[0]
    ends = expected.conf_int(0.1).loc["age"] * (oldest["value"] - X["age"].mean())
    assert_allclose(oldest[["lower", "upper"]].astype(float), ends, rtol=1e-3)
    assert terms.query("term == 'age'")["value"].nunique() > 8
    assert terms.query("term == 'smoker' and value == 1")["rows"].item() == X["smoker"].sum()


def test_a_surfaces_intervals_are_those_of_its_own_coefficients():
    """With all other terms at zero, and known to be, they are the prediction's."""
    model = pickle.loads(pickle.dumps(fitted("numbers")))
    additive = model._fitted.additive
    lines = model.terms().dropna(subset=["value", "value_2", "value_3"])
    lines = lines[lines["term"] == lines["term"].iloc[0]].iloc[::37]
    names = [lines[f"column{s}"].iloc[0].removeprefix("'") for s in ("", "_2", "_3")]
    is_own = [{column.name for column in term.columns} == set(names) for term in additive.terms]
    mask = np.repeat(is_own, [term.size for term in additive.terms])
    additive.covariance[~mask] = additive.covariance[:, ~mask] = 0
    additive.weak.loadings[:, ~mask] = 0
    X = table(len(lines), 5)
    X[names] = lines[["value", "value_2", "value_3"]].to_numpy()
    assert_allclose(
        np.diff(model.predict_interval(X), axis=0)[0], lines.eval("upper - lower"), 1e-4
    )


@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_model_follows_its_table_everywhere(kind):
    model, X = fitted(kind), strange_rows()
    before, terms = quietly(model._scores, X), model.terms()
    terms = terms[terms["term"] != "ward"].copy()
    is_free = terms["term"].isin(["intercept", "lab"])
    terms["weight"] = 0.5 * terms["weight"] + is_free * np.random.default_rng(0).random(len(terms))
    edited = model.with_terms(saved(terms).sample(frac=1, random_state=0))
    edited = cen.estimators.from_json(pickle.loads(pickle.dumps(edited)).to_json())
    expected = by_the_rule(terms, X) + np.log(X[["years"]].to_numpy()) * (kind == "counts")
    assert_allclose(quietly(edited._scores, X), expected, 1e-8, 1e-8)
    assert_allclose(by_the_rule(edited.terms(), X), by_the_rule(terms, X), 1e-8, 1e-8)
    assert_allclose(quietly(model._scores, X), before)
    explanation = pickle.loads(pickle.dumps(quietly(edited.explain, X)))
    shown = expected.reshape(80, explanation.scores.shape[1], -1).mean(axis=2)
    assert_allclose(explanation.contributions.sum(axis=1) + explanation.bias, shown, 1e-8, 1e-8)
    assert not explanation.contributions[:, explanation.attribute_names.index("ward")].any()
    assert {name.lstrip("-") for name in edited.edited_terms_} == {
        name.lstrip("'-") for name in model.terms()["term"]
    }


def test_an_edit_is_named_and_takes_only_its_own_intervals_away(tmp_path):
    model, X = fitted("binary"), table(30, 4)
    terms = model.terms()
    terms.loc[(terms["term"] == SITE) & (terms["level"] == "north"), "weight"] += 1
    edited = model.with_terms(terms)
    gain = edited.explain(X).scores - model.explain(X).scores
    assert_allclose(gain[:, 0], X[SITE] == "north", atol=1e-9)
    served = edited.model_.predict_on_batch(edited.model_inputs(X))
    assert_allclose(served[:, 0], edited.predict_proba(X)[:, 0], atol=1e-5)
    assert (edited.edited_terms_, model.edited_terms_) == ([SITE], [])
    assert "Edited after the fit" in str(edited.explain(X))
    after = edited.terms()
    assert after["lower"].isna().equals(after["is_edited"])
    assert after["is_edited"].equals(after["term"] == SITE)
    pd.testing.assert_frame_equal(
        *(t[t["term"] == "age"].reset_index(drop=True) for t in (after, terms))
    )
    summary, is_site = edited.summary(), edited.summary().index.str.startswith(SITE)
    assert summary.loc[is_site, ["lower", "p", "p_term"]].isna().all(axis=None)
    pd.testing.assert_frame_equal(summary[~is_site], model.summary().loc[summary.index[~is_site]])
    assert edited.explain(X).weights_std is None
    for call in (lambda: edited.predict_interval(X), edited.explain(X).weights_interval):
        with pytest.raises(ValueError, match="edit"):
            call()
    with pytest.warns(UserWarning, match="edits of"):
        assert edited.effect(X, "age", (30, 40))["lower"].isna().all()
    twice = edited.with_terms(after[after["term"] != "ward"])
    assert twice.edited_terms_ == [SITE, "ward"]
    cen.analysis.plot_contributions(twice.explain(X)[0])


def test_a_table_as_a_spreadsheet_saves_it_is_no_edit():
    model = fitted("numbers")
    terms = saved(model.terms(), float_format="%.9g").sort_values("weight")
    terms["level"] = terms["level"].str.replace("^'(?=0)", "", regex=True)
    terms = terms.reindex([-1, *terms.index, -2]).rename(columns=lambda one: f" {one.title()}")
    same = model.with_terms(terms.assign(comment="fine"))
    assert same.edited_terms_ == []
    assert_allclose(same.predict_interval(table(5, 4)), model.predict_interval(table(5, 4)))


def test_no_cell_can_be_taken_for_a_formula():
    cells = [one for one in fitted("numbers").terms().to_numpy().ravel() if isinstance(one, str)]
    assert {"'-dose", '\'=HYPERLINK("x")', "'007", "'NA", "north", "2"} <= set(cells)
    assert not [one for one in cells if re.match(r"\s*[-=+@]", one)]


@pytest.mark.parametrize("kind", ["numbers", "classes", "hazards"])
def test_every_line_can_be_edited_even_other_and_missing(kind):
    model, X, terms = fitted(kind), strange_rows(), fitted(kind).terms()
    terms["weight"] += np.random.default_rng(0).normal(0, 0.01, len(terms))
    edited = cen.estimators.from_json(model.with_terms(terms).to_json())
    assert_allclose(quietly(edited._scores, X), by_the_rule(terms, X), 1e-8, 1e-8)
    assert_allclose(quietly(edited.explain, X).scores, by_the_rule(terms, X), 1e-8, 1e-8)
    assert_allclose(by_the_rule(edited.terms(), X), by_the_rule(terms, X), 1e-8, 1e-8)


def test_an_added_point_caps_a_curve():
    X, y = patients()
    model = CENRegressor(context=[]).fit(X, y)
    terms = model.terms()
    own = terms.query("term == 'age'").dropna(subset="value")
    cap = np.interp(65.25, own["value"], own["weight"])
    terms = pd.concat([terms, own[:1].assign(value=65.25)], ignore_index=True)
    terms.loc[terms.eval("term == 'age' and value >= 65.25"), "weight"] = cap
    terms.loc[terms.eval("term == 'age' and level == '(per unit beyond)'"), "weight"] = 0
    capped = model.predict(X.assign(age=X["age"].clip(own["value"].min(), 65.25)))
    assert_allclose(model.with_terms(terms).predict(X), capped, atol=1e-9)


def test_a_curve_is_not_flattened_while_another_term_still_reads_its_column():
    model, terms = fitted("binary"), fitted("binary").terms()
    terms.loc[terms["term"] == "age", "weight"] = 0
    with pytest.raises(ValueError, match=r"'age' flat.*through 'age and lab'"):
        model.with_terms(terms)
    edited = model.with_terms(terms[~terms["term"].str.contains("age and")])
    X = table(20, 1)
    assert_allclose(edited.predict_proba(X.assign(age=30)), edited.predict_proba(X))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("weight", "0,5", "decimal"),
        ("weight", None, "It is empty"),
        ("weight", np.inf, "finite"),
        ("weight", True, "finite"),
        ("term", "agee", "a term of this model"),
        ("term", None, "It is empty"),
        ("value", "old", "finite"),
        ("value", None, "`level` must be one of"),
        ("level", "north", "must be empty"),
        ("output", "good", "one of the term's"),
    ],
)
def test_a_damaged_cell_is_named_by_its_line(column, cell, message):
    terms = fitted("binary").terms().astype(object)
    line = terms.query("term == 'age'").index[3]
    terms.loc[line, column] = cell
    with pytest.raises(ValueError, match=f"On line {line + 2}, .*{message}"):
        fitted("binary").with_terms(terms)


def test_a_damaged_table_is_refused():
    model = fitted("binary")
    terms = model.terms()
    for damaged, message in (
        (terms.drop(1), "Near line [23], the term .* lacks its line"),
        (terms.iloc[[0, *range(len(terms))]], "Line 3 repeats line 2"),
        (terms[:-1], "cut short"),
        (terms[:0], "cut short"),
        (saved(terms[["term"]].assign(term="a", weight=1), sep=";"), "Line 1 must name .*`sep=`"),
    ):
        with pytest.raises(ValueError, match=message):
            model.with_terms(damaged)
    with pytest.raises(TypeError, match="read_csv"):
        model.with_terms("terms.csv")


def test_a_network_refuses_and_names_the_setting():
    model = CENRegressor(encoder="deterministic", **SMALL).fit(*patients(40))
    for call in (
        model.terms,
        model.to_json,
        lambda: model.to_sql("t"),
        lambda: model.with_terms(0),
    ):
        with pytest.raises(ValueError, match='encoder="additive"'):
            call()


def test_the_plot_draws_the_tables_terms_in_order():
    model = fitted("hazards")
    with pytest.raises(ValueError, match="`output=`: 'cause 1', 'cause 2'"):
        cen.analysis.plot_terms(model)
    terms = model.terms().query("output == 'cause 2' and term == 'age'").dropna(subset="value")
    panels = {ax.get_title(): ax for ax in cen.analysis.plot_terms(model, output="cause 2").axes}
    assert_allclose(panels["age"].lines[0].get_xydata(), terms[["value", "weight"]])
    assert "smoker and time" in panels
    figure = cen.analysis.plot_terms(fitted("numbers"), count=8)
    titles = [ax.get_title().split("\n")[0] for ax in figure.axes if ax.get_title()]
    assert titles == [one.lstrip("'") for one in fitted("numbers").terms()["term"].unique()[:8]]
    assert any(ax.images for ax in figure.axes)


def test_the_plot_does_not_take_a_class_for_an_interval():
    X, y = patients()
    classes = np.array(["Died", "Died in hospital", "Lived"])[np.digitize(y, [-1, 1])]
    model = cen.estimators.CENClassifier(context=[]).fit(X, classes)
    figure = cen.analysis.plot_terms(model, output="Died")
    assert not any(ax.get_legend() for ax in figure.axes)
    assert cen.analysis.plot_terms(model, output="Died in hospital").axes


def test_a_forest_plot_tells_close_figures_apart_and_marks_curves():
    lines = {"ratio": [1.00002, 2], "ratio_lower": [1.00001, 1], "ratio_upper": [1.00003, 4]}
    table = pd.DataFrame(lines | {"is_curved": [False, True]}, ["income", "age"])
    ax = cen.analysis.plot_forest(table)
    assert [one.get_text() for one in ax.get_yticklabels()] == ["income", "age (curved)"]
    assert ax.child_axes[0].get_yticklabels()[0].get_text() == "1.00002 (1.00001 to 1.00003)"
