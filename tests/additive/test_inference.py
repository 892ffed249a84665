"""Intervals and tests where Wald's formula, or the number of rows, would mislead."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from chance import assert_at_most, assert_rate, seeds
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special, stats
from tables import outcomes, patients

import cen
from cen.estimators import CENClassifier, CENHazard, CENRegressor, CENSurvival
from cen.estimators._selection.tuning import TUNING

ADDITIVE = {"encoder": "additive"}
RATES = {"family": "poisson", "exposure": "years"}


def test_two_summed_rows_give_the_rate_ratio():
    table = pd.DataFrame({"exposed": [0, 1], "years": [1e4, 1e4]})
    line = CENRegressor(**RATES).fit(table, [100, 300]).summary().iloc[0]
    expected = 3 * np.exp(np.array([0, -1.96, 1.96]) * np.sqrt(1 / 100 + 1 / 300))
    assert_allclose(line[["ratio", "ratio_lower", "ratio_upper"]].tolist(), expected, rtol=2e-3)


def test_summed_rows_equal_the_rows_that_they_sum():
    ratios = []
    for rng in map(np.random.default_rng, range(6)):
        table = pd.DataFrame(
            {"age": rng.integers(9, size=6000), "site": rng.choice([*"abc"], 6000)}
        )
        table["years"] = rng.uniform(0.5, 2, 6000)
        table["events"] = rng.poisson(table["years"] * np.exp(((table["age"] - 3) / 4) ** 2 - 2))
        summed = table.groupby(["age", "site"], as_index=False).sum()
        each, both = (
            CENRegressor(**RATES, **ADDITIVE).fit(one.drop(columns="events"), one["events"])
            for one in (table, summed)
        )
        assert both.summary().loc["age", "is_curved"]
        assert np.abs(both.predict(summed) / each.predict(summed) - 1).mean() < 0.03
        own, other = (one.summary(reference={"site": "a"})["std_error"] for one in (both, each))
        ratios.append((own / other).dropna())
    assert_allclose(np.median(ratios, axis=0), 1, atol=0.05)


def test_a_counts_score_is_against_a_null_model_with_the_exposure():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=500), "years": rng.uniform(0.1, 5, 500)})
    for slope in (0, 0.3):
        y = rng.poisson(2 * table["years"] * np.exp(slope * table["x"]))
        glm = sm.GLM(y, sm.add_constant(table["x"]), sm.families.Poisson(), None, table["years"])
        expected = 1 - glm.fit().deviance / glm.fit().null_deviance
        found = CENRegressor(**RATES, context=[]).fit(table, y).score(table, y)
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("family", "power"), [("gamma", 2), ("tweedie", 1.5)])
def test_more_exposure_means_less_relative_variance(family, power):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=1000), "years": rng.integers(1, 40, 1000)})
    mean = np.exp(0.3 * table["x"])
    y = rng.gamma(table["years"] * mean ** (2 - power), mean ** (power - 1))
    options = {"family": sm.families.Tweedie(var_power=power), "var_weights": table["years"]}
    expected = sm.GLM(y / table["years"], sm.add_constant(table["x"]), **options).fit()
    line = CENRegressor(family=family, exposure="years", context=[]).fit(table, y).summary().iloc[0]
    assert_allclose(
        line[["weight", "std_error"]].tolist(), [expected.params["x"], expected.bse["x"]], 0.01
    )


def two_arms(control, treated):
    arm = np.arange(400) // 200
    return pd.DataFrame({"arm": arm}), np.arange(400) % 200 < np.where(arm, treated, control)


def likelihood_root(log_ratio, control, treated):
    """Of two arms of 200, by brute force."""
    events = np.array([control, treated])

    def loss(logits):
        return np.sum(200 * np.logaddexp(0, logits) - events * logits)

    held = optimize.minimize_scalar(lambda first: loss(first + np.array([0, log_ratio]))).fun
    return np.sqrt(2 * abs(held - loss(special.logit(events.clip(1e-9) / 200))))


@pytest.mark.parametrize("treated", [0, 1, 3])
@pytest.mark.parametrize("as_text", [False, True])
def test_few_events_get_the_profile_likelihoods_interval(treated, as_text):
    table, y = two_arms(30, treated)
    values = ("a", "b") if as_text else (0, 1)
    table = table.map(values.__getitem__)
    model = pickle.loads(pickle.dumps(CENClassifier(unpenalized=["arm"]).fit(table, y)))
    line = model.summary().iloc[-1]
    assert ("no finite estimate" in line["note"]) == (not treated)
    roots = [likelihood_root(end, 30, treated) for end in (line["lower"], line["upper"], 0)]
    if treated:
        assert_allclose(roots, [1.96, 1.96, stats.norm.isf(line["p"] / 2)], rtol=0.03)
    else:
        assert np.exp(-(roots[1] ** 2) / 2) == pytest.approx(0.025, rel=0.15)
        assert 0.3 < line["p"] / stats.fisher_exact([[30, 170], [0, 200]]).pvalue < 3
    effect = model.effect(table, "arm", values, scale="difference").iloc[0]
    assert -0.22 < effect["lower"] < (treated - 30) / 200 < effect["upper"] < -0.07
    assert model.predict_interval(table[-1:])[1][0, 1] < 0.022 + 0.008 * treated


@pytest.mark.parametrize("kind", ["shrunk", "counts", "hazards", "three classes", "groups"])
def test_an_arm_without_events_is_significant_in_every_family(kind):
    table, y = two_arms(30, 0)
    model, groups = CENClassifier(**ADDITIVE), np.arange(400) % 50 if kind == "groups" else None
    if kind == "counts":
        model = CENRegressor(family="poisson", unpenalized=["arm"])
    elif kind == "hazards":
        time = np.where(y, np.linspace(0.1, 9, 400), 10)
        model, y = CENHazard(unpenalized=["arm"]), pd.DataFrame({"time": time, "event": y})
    elif kind == "three classes":
        y = np.where(y, 0, 1 + np.arange(400) % 2)
    line = model.fit(table, y, groups=groups).summary().iloc[0]
    assert line["p"] < 1e-5
    assert line["upper"] < -1


def test_a_clustered_error_is_bell_and_mccaffreys():
    rng, site = np.random.default_rng(0), np.arange(40).repeat(6)
    design = np.c_[np.ones(240), site < 3, rng.normal(size=240)]
    y = rng.normal(size=40)[site] + rng.normal(size=240)
    bread = np.linalg.inv(design.T @ design)
    rest, weights = np.eye(240) - design @ bread @ design.T, (design @ bread)[:, 1]
    columns = np.transpose(
        [
            rest[:, own]
            @ linalg.fractional_matrix_power(rest[np.ix_(own, own)], -0.5)
            @ weights[own]
            for own in site == np.arange(40)[:, None]
        ]
    ).real
    sizes = np.linalg.eigvalsh(columns.T @ columns)
    model = CENRegressor(context=[], unpenalized=[0, 1]).fit(design[:, 1:], y, groups=site)
    line = model.summary().iloc[0]
    assert line["std_error"] == pytest.approx(np.linalg.norm(y @ columns), rel=0.01)
    assert line["dof"] == pytest.approx(sizes.sum() ** 2 / (sizes @ sizes), rel=0.1)


def test_two_treated_sites_are_no_more_often_significant_than_chance():
    site, rejected = np.arange(40).repeat(5), []
    for seed in seeds(150):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=40)[site] + rng.normal(size=200)
        model = CENRegressor(context=[]).fit((site < 2)[:, None], y, groups=site)
        rejected.append(model.summary()["p"].iloc[0] < 0.2)
    assert_rate(rejected, 0.2)


@pytest.mark.parametrize("argument", ["groups", "sample_weight"])
def test_a_flag_of_one_row_cannot_be_estimated(argument):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"flag": np.arange(200) == 0, "x": rng.normal(size=200)})
    given = {argument: 1 + np.arange(200) % 40 / 40}
    summary = CENRegressor(context=[]).fit(table, rng.normal(size=200), **given).summary()
    assert summary.loc["flag", ["lower", "upper"]].tolist() == [-np.inf, np.inf]
    assert summary["note"].str.startswith("cannot be estimated").tolist() == [True, False]
    assert summary["p"].isna().tolist() == [True, False]
    labels = cen.analysis.plot_forest(summary).child_axes[0].get_yticklabels()
    assert labels[0].get_text() == "cannot be estimated"


def test_units_scale_a_numbers_line():
    table, score = patients(200)
    model = CENClassifier(context=[]).fit(table, score > 0)
    plain, spread = model.summary(), np.subtract(*table["dose"].quantile([0.75, 0.25]))
    for per, size in [({"dose": 100}, 100), ("sd", table["dose"].std(ddof=0)), ("iqr", spread)]:
        found = model.summary(per=per)
        assert found.loc["dose", "per"] == pytest.approx(size, rel=0.02)
        expected = plain.loc["dose", "ratio_upper"] ** found.loc["dose", "per"]
        assert found.loc["dose", "ratio_upper"] == pytest.approx(expected)
        assert_allclose(found["p"], plain["p"], rtol=1e-6)
        assert found.loc["smoker", "per"] == 1
    for per in ({"site": 2}, {"dose": 0}, "range", 10):
        with pytest.raises((ValueError, TypeError), match="`per`"):
            model.summary(per=per)


def test_a_terms_test_is_the_f_test_of_its_levels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice([*"abcd"], 200), "x": rng.normal(size=200)})
    y = 0.3 * (table["site"] == "b") + 0.1 * table["x"] + rng.normal(size=200)
    expected = sm.stats.anova_lm(smf.ols("y ~ site + x", table.assign(y=y)).fit(), typ=2)
    found = CENRegressor(context=[], unpenalized=["site", "x"]).fit(table, y).summary()
    assert_allclose(found.loc[["site = c", "x"], "p_term"], expected["PR(>F)"][:2], rtol=1e-3)


def test_a_terms_test_sees_a_curve_and_holds_its_level():
    rejected = []
    for seed in seeds(40):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(150, 4))
        summary = (
            CENRegressor(**ADDITIVE).fit(x, np.cos(2 * x[:, 0]) + rng.normal(0, 0.5, 150)).summary()
        )
        assert summary["p_term"].iloc[0] < 1e-6
        rejected.extend(summary["p_term"][1:] < 0.1)
    assert_at_most(rejected, 0.1)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binary"])
def test_a_rows_interval_is_that_of_statsmodels(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    y, model = rng.poisson(np.exp(0.3 * x[:, 0])), CENRegressor(context=[], family=family)
    theirs = sm.families.Gaussian() if family == "gaussian" else sm.families.Poisson()
    if family == "gaussian":
        y = x[:, 0] + rng.normal(size=2000)
    elif family == "binary":
        y, model, theirs = 1 * (y > 0), CENClassifier(context=[]), sm.families.Binomial()
    glm = sm.GLM(y, sm.add_constant(x), theirs).fit()
    found = np.array(model.fit(x, y).predict_interval(x[:9], 0.9))
    expected = glm.get_prediction(sm.add_constant(x[:9])).conf_int(alpha=0.1).T
    assert_allclose(found[..., 1] if family == "binary" else found, expected, atol=1e-3)
    ends = np.sort(glm.conf_int(0.1)[1:].T[:, None] * (x[:9] - x.mean(axis=0)), axis=0)
    assert_allclose(
        np.array(model.explain(x[:9]).contributions_interval(0.9))[..., 0], ends, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["classes", "risk", "paper's risk"])
def test_a_rows_interval_covers(kind):
    covered = []
    for seed in seeds(100):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(200, 1))
        if kind == "classes":
            logits = x * [0, 0.5, -0.5]
            model = CENClassifier(context=[]).fit(x, (logits + rng.gumbel(size=(200, 3))).argmax(1))
            ends, truth = np.array(model.predict_interval(x[:1], 0.7)), special.softmax(logits[0])
            covered.append(ends[0, 0, 1] < truth[1] < ends[1, 0, 1])
            continue
        time = rng.exponential(np.exp(-0.4 * x[:, 0]))
        model = (CENHazard if kind == "risk" else CENSurvival)(context=[], time_grid=[0.5, 1])
        model.fit(x, pd.DataFrame({"time": time.clip(max=1.5), "event": time < 1.5}))
        lower, upper = model.predict_interval(x[:1], 0.7, at=1)
        covered.append(lower[0] < -np.expm1(-np.exp(0.4 * x[0, 0])) < upper[0])
    assert_rate(covered, 0.7)


def test_a_contributions_interval_is_drawn():
    table, score = patients(200)
    row = CENHazard(**ADDITIVE, time_grid=3).fit(table, outcomes(score)).explain(table)[0]
    ax = cen.analysis.plot_contributions(row, output=0)
    drawn = sorted(line[:, 0].tolist() for line in ax.collections[0].get_segments())
    assert_allclose(drawn, sorted(np.array(row.contributions_interval())[..., 0].T.tolist()))


def test_an_effects_weights_equal_repeated_rows():
    table, score = patients(200)
    model, counts = CENClassifier(**ADDITIVE).fit(table, score > 0), np.arange(200) % 3
    options = {"column": "dose", "values": (450, 550), "by": "site", "scale": "difference"}
    found = model.effect(table, sample_weight=counts, **options)
    expected = model.effect(table.iloc[np.repeat(range(200), counts)], **options)
    assert_allclose(found.iloc[:, :3], expected.iloc[:, :3], rtol=1e-4)


def test_a_kept_term_passed_the_threshold_shown_and_unsearched_pairs_are_named(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 12))
    monkeypatch.setattr(TUNING, "paired_columns", 10)
    model = CENRegressor(**ADDITIVE).fit(x, np.cos(2 * x[:, :3]).sum(axis=1) + rng.normal(size=300))
    tried = model.selection_.dropna()
    assert tried["is_kept"].equals(tried["evidence"] >= tried["needed"])
    with pytest.warns(UserWarning, match="not searched: interactions of the weakest 2 columns"):
        model.summary()


def test_a_modifier_that_was_never_fitted_is_not_significant(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 4))
    y = x[:, 0] * x[:, 1] + rng.normal(size=500)
    assert CENRegressor(encoder="additive").fit(x, y).summary()["p_varies"].min() < 1e-6
    monkeypatch.setattr("cen.estimators._selection.search.Search._choose", lambda *_: [])
    assert CENRegressor(encoder="additive").fit(x, y).summary()["p_varies"].min() > 0.05


@pytest.mark.parametrize("is_confounded", [True, False])
def test_a_confounder_that_changes_the_effect_gets_a_curve_in_each_arm(is_confounded):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    w = 1 * (rng.logistic(size=500) < 1.5 * x * is_confounded)
    table, y = pd.DataFrame({"w": w, "x": x}), 1.5 * w * x + rng.normal(size=500)
    model = CENRegressor(encoder="additive", unpenalized=["w"]).fit(table, y)
    weights = model.explain(pd.DataFrame({"w": 1, "x": [-1, 0, 1]})).weights[:, 0, 0]
    assert_allclose(weights, [-1.5, 0, 1.5], atol=0.6)
    assert (abs(np.diff(weights, 2)[0]) > 1e-6) == is_confounded
