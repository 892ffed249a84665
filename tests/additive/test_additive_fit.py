"""The additive fit: against statsmodels, known truths, and the tables that once went wrong."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.formula.api as smf
from chance import assert_at_most, assert_rate, seeds
from lifelines import KaplanMeierFitter
from lifelines.datasets import load_leukemia
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate
from tables import SMALL, outcomes, patients

from cen._additive import bases
from cen.estimators import CENClassifier, CENRegressor, CENSurvival
from cen.estimators._selection import fitting, likelihood, marginals

ADDITIVE = {"encoder": "additive"}


def clinic(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(60, 10, rows),
            "treated": rng.integers(2, size=rows),
            "site": rng.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2]),
        }
    )
    table["weight"] = 0.5 * table["age"] + rng.normal(40, 8, rows)
    scores = 0.04 * (table["age"] - 60) - 0.6 * table["treated"] - 0.03 * (table["weight"] - 70)
    return rng, table, scores + table["site"].map({"a": 0, "b": 0.5, "c": -0.7})


@pytest.mark.table
@pytest.mark.parametrize("case", ["numbers", "classes", "groups", "weights", "uneven noise"])
def test_a_global_model_agrees_with_statsmodels(case):
    rng, table, scores = clinic(6000)
    y, ours, theirs, weights = scores + rng.normal(size=6000), {}, {}, np.ones(6000)
    if case == "groups":
        groups = np.arange(6000) % 600
        table["age"] = table["age"].to_numpy()[groups]
        y += rng.normal(size=600)[groups]
        ours, theirs = {"groups": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    elif case == "weights":
        weights = rng.exponential(size=6000)
        ours, theirs = {"sample_weight": weights}, {"cov_type": "HC3"}
    elif case == "uneven noise":
        y, theirs = scores + rng.normal(size=6000) * (table["age"] - 60) / 10, {"cov_type": "HC3"}
    formula = "y ~ site + age + treated + weight"
    if case == "classes":
        y = (rng.random(6000) < special.expit(scores)).astype(int)
        model, expected = (
            CENClassifier(context=[]),
            smf.logit(formula, table.assign(y=y)).fit(disp=0),
        )
    else:
        model, expected = (
            CENRegressor(context=[]),
            smf.wls(formula, table.assign(y=y), weights=weights).fit(**theirs),
        )
    summary = model.fit(table, y, **ours).summary()
    found = summary.loc[["site = b", "site = c", "age", "treated", "weight"]]
    assert_allclose(found["weight"], expected.params.iloc[1:], rtol=0.005, atol=1e-5)
    assert_allclose(found["std_error"], expected.bse.iloc[1:], rtol=0.01)
    assert_allclose(found[["lower", "upper"]], expected.conf_int().iloc[1:], atol=2e-3)
    assert summary.loc["site = a", ["weight", "reference"]].tolist() == [0, "a"]
    assert model.context_effect_ == "none"


def test_several_classes_agree_with_statsmodels():
    rng, table, scores = clinic(4000)
    y = (np.c_[0 * scores, scores, -scores] + rng.gumbel(size=(4000, 3))).argmax(axis=1)
    expected = smf.mnlogit("y ~ site + age + treated + weight", table.assign(y=y)).fit(disp=0)
    found = CENClassifier(context=[]).fit(table, y).predict_proba(table)
    assert_allclose(found, expected.predict(table), atol=2e-3)


@pytest.mark.parametrize("kind", [CENRegressor, CENClassifier, CENSurvival])
def test_seed_row_order_and_the_weights_scale_change_nothing(kind):
    table, score = patients(500)
    y = {CENRegressor: score, CENClassifier: score > 0, CENSurvival: outcomes(score)}[kind]
    weights, order = np.linspace(1, 2, 500), np.random.default_rng(0).permutation(500)
    first = kind(**ADDITIVE, random_state=0).fit(table, y, weights)
    second = kind(**ADDITIVE, random_state=1).fit(
        table.iloc[order], y.iloc[order], 1e-3 * weights[order]
    )
    assert first.context_effect_ == "weights"
    for one, other in zip(
        *(m.explain(table).weights_interval() for m in (first, second)), strict=True
    ):
        assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("kind", [CENRegressor, CENClassifier, CENSurvival])
def test_counts_equal_repeated_rows(kind, monkeypatch):
    monkeypatch.setattr("cen.estimators._fitting.repeats.find", lambda *_: None)
    table, score = patients(200)
    y = {CENRegressor: score, CENClassifier: score > 0, CENSurvival: outcomes(score)}[kind]
    counts = np.random.default_rng(0).integers(4, size=200)
    rows = np.repeat(range(200), counts)
    repeated = kind(**ADDITIVE).fit(table.iloc[rows], y.iloc[rows])
    counted = kind(**ADDITIVE).fit(table, y, counts=counts)
    pd.testing.assert_frame_equal(counted.summary(), repeated.summary(), atol=1e-5, rtol=1e-4)
    assert_allclose(counted.predict(table) * 1, repeated.predict(table) * 1, atol=1e-5)


def test_a_looked_up_basis_equals_the_product():
    rng = np.random.default_rng(0)
    values = np.array([rng.lognormal(size=500) - 1, rng.random(500) < 0.1])
    marginal = marginals.Marginal(values, np.ones(500), np.ones(2), True)
    basis = marginal.basis(bases.Column("x", 0, 2, bases.CONTINUOUS, True), marginals.FINE, False)
    values[0, :3] = -50, 500, basis.knots[7]
    assert len(basis.knots) >= 16
    assert_allclose(basis.at(values), basis.change(values) + basis.at_average[:, None], atol=1e-8)


def test_four_rows_that_stand_for_thousands():
    table, y, people = (
        pd.DataFrame({"exposed": [0, 0, 1, 1]}),
        [0, 1, 0, 1],
        [9000, 1000, 6000, 4000],
    )
    model = CENClassifier().fit(table, y, counts=people)
    assert_allclose(model.predict_proba(table)[::2, 1], [0.1, 0.4], atol=1e-4)
    woolf = np.sqrt(np.sum(1 / np.array(people)))
    assert_allclose(
        model.summary().loc["exposed", ["ratio", "std_error"]].tolist(), [6, woolf], 1e-3
    )
    with pytest.raises(ValueError, match="`counts=`"):
        CENClassifier().fit(table, y, sample_weight=people)


@pytest.mark.parametrize("encoder", ["auto", "dictionary"])
@pytest.mark.parametrize("rows", [48, 200])
def test_a_sixfold_hazard_ratio_survives(rows, encoder):
    rng, arm = np.random.default_rng(0), np.arange(rows) % 2
    table, time = (
        pd.DataFrame({"age": rng.normal(60, 10, rows), "arm": arm}),
        rng.exponential(1 / (0.05 + 0.25 * arm)),
    )
    y = pd.DataFrame({"time": time.clip(max=20), "event": time < 20})
    model = CENSurvival(context=["age"], attributes=["arm"], encoder=encoder, **SMALL).fit(table, y)
    found = model.predict_survival_function(table, [5])[:, 0]
    for one in (0, 1):
        assert found[arm == one].mean() == pytest.approx(np.mean(time[arm == one] > 5), abs=0.1)


def test_the_leukemia_trial():
    data = load_leukemia()
    found = (
        CENSurvival()
        .fit(data[["Rx"]], data[["t", "status"]])
        .predict_survival_function(pd.DataFrame({"Rx": [0, 1]}), [10])
    )
    expected = [
        KaplanMeierFitter().fit(g["t"], g["status"]).predict(10) for _, g in data.groupby("Rx")
    ]
    assert_allclose(found[:, 0], expected, atol=0.1)


def miss_under_heavy_tails(seed, **options):
    """The largest error in a slope that is 1 in one group and 3 in the other."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"x": np.exp(2 * rng.normal(size=2000)), "group": rng.integers(2, size=2000)}
    )
    slope = 1 + 2 * table["group"]
    y = slope * table["x"] + rng.normal(size=2000)
    model = CENRegressor(random_state=0, **options).fit(table, y)
    return np.abs(model.explain(table).weights[:, 0, 0] - slope).max()


def test_heavy_tails_do_not_hide_a_modifier():
    assert max(miss_under_heavy_tails(seed, **ADDITIVE) for seed in seeds(10)) < 0.05


def test_a_network_can_find_a_modifier_under_heavy_tails():
    """On some samples it gives both groups one slope, so it has four tries."""
    options = {"encoder": "deterministic", "context": ["group"], "attributes": ["x"]}
    assert any(miss_under_heavy_tails(seed, **options, n_estimators=2) < 0.3 for seed in seeds(4))


def test_no_cliff_as_the_rows_pass_the_columns():
    for rows in (30, 46, 49, 60):
        gaps = []
        for seed in range(4):
            rng = np.random.default_rng(seed)
            x = rng.normal(size=(rows + 1000, 45))
            y = x[:, 0] + rng.normal(size=len(x))
            models = CENRegressor(), RidgeCV(np.logspace(-1, 4))
            ours, ridge = (m.fit(x[:rows], y[:rows]).score(x[rows:], y[rows:]) for m in models)
            gaps.append(ours - ridge)
        assert np.mean(gaps) > -0.08, rows


@pytest.mark.parametrize("rows", [100, 400])
def test_an_effect_that_only_a_difference_shows(rows):
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 3650, rows)
    table = pd.DataFrame({"start": start, "end": start + rng.exponential(2, rows)})
    weights = CENRegressor().fit(table, table["end"] - start).explain(table).weights[..., 0]
    assert_allclose(weights, np.tile([-1, 1], (rows, 1)), atol=1e-3)


def people(seed, visits):
    rng, groups = np.random.default_rng(seed), np.arange(200).repeat(visits)
    x = rng.normal(size=(200, 6))
    y = rng.random(200) < special.expit(x[:, 0] - 0.5 * x[:, 1])
    return x[groups] + 0.02 * rng.normal(size=(len(groups), 6)), y[groups], groups


def test_five_rows_a_person_give_the_evidence_of_one():
    """About one sample in seven holds a chance pattern, which the repeats must not amplify."""
    test, labels, _ = people(10**6, 1)
    kept, differs, named, costs = [], [], [], []
    for seed in seeds(30):
        x, y, groups = people(seed, 5)
        repeated = CENClassifier(**ADDITIVE).fit(x, y, groups=groups)
        single = CENClassifier(**ADDITIVE).fit(x[::5], y[::5])
        one, other = (m.selection_.query("is_kept")["evidence"] for m in (repeated, single))
        assert not ((one - other).abs() > 1).any()
        kept.append(len(one) > 0)
        differs.append(set(one.index) != set(other.index))
        named.append((repeated.summary()["varies_with"] != "").any())
        costs.append(np.diff([log_loss(labels, m.predict_proba(test)) for m in (single, repeated)]))
    assert_at_most(kept, 0.15)
    assert_at_most(differs, 0.05)
    assert_at_most(named, 0.05)
    assert np.mean(costs) < 0.01


@pytest.mark.parametrize("encoder", ["auto", "deterministic"])
@pytest.mark.parametrize("seed", seeds(2))
def test_a_network_learns_nothing_from_repeated_rows_given_their_groups(encoder, seed):
    x, y, groups = people(seed, 5)
    model = CENClassifier(encoder=encoder, n_estimators=2, random_state=0).fit(x, y, groups=groups)
    without = CENClassifier(**ADDITIVE if encoder == "auto" else {"context": []})
    test, labels, _ = people(10**6, 1)
    expected = log_loss(labels, without.fit(x, y, groups=groups).predict_proba(test))
    assert log_loss(labels, model.predict_proba(test)) < expected + 0.05


def test_curves_do_not_learn_what_a_groups_rows_share():
    rng, groups = np.random.default_rng(0), np.arange(150).repeat(10)
    x = np.c_[rng.normal(size=1500), rng.random((150, 3))[groups]]
    truth = x[:, 0] + np.cos(6 * x[:, 1])
    y = truth + rng.normal(size=150)[groups] + rng.normal(size=1500)
    model = CENRegressor(**ADDITIVE).fit(x, y, groups=groups)
    assert model.selection_.query("is_kept").index.tolist() == ["column 1"]
    assert np.mean((model.predict(x) - truth) ** 2) < 0.1


@pytest.mark.parametrize("copies", [2, 5])
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_of_rows_are_grouped_unasked(copies, jitter):
    covered, rows = [], np.arange(200).repeat(copies)
    for seed in seeds(15):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(200, 4))
        y, x = (x @ WEIGHTS + rng.normal(size=200))[rows], x[rows]
        x += jitter * rng.normal(size=x.shape)
        found = CENRegressor(**ADDITIVE).fit(x, y).summary(0.8)
        covered.append((found["lower"] < WEIGHTS) & (found["upper"] > WEIGHTS))
    expected = CENRegressor(**ADDITIVE).fit(x, y, groups=rows).summary(0.8)
    assert_allclose(found[["lower", "upper"]], expected[["lower", "upper"]], atol=0.01)
    assert_rate(covered, 0.8)


def test_copies_are_found_beside_columns_that_differ_between_them():
    rng, rows = np.random.default_rng(0), np.arange(200).repeat(5)
    x, y = rng.normal(size=(200, 3))[rows], rng.normal(size=200)[rows]
    x = np.c_[x, np.arange(1000) % 5, rng.integers(365, size=1000)]
    found, expected = (CENRegressor(**ADDITIVE).fit(x, y, groups=g) for g in (None, rows))
    assert_allclose(found.summary()["std_error"], expected.summary()["std_error"], 1e-5)


def test_an_oversampled_class_is_grouped_too():
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(300, 5)), np.r_[30:300, rng.integers(30, size=270)]
    fits = (CENClassifier(**ADDITIVE).fit(x[rows], rows < 30, groups=g) for g in (None, rows))
    assert_allclose(*(one.predict_proba(x) for one in fits), atol=0.01)


def test_groups_are_routed():
    x, y, groups = people(0, 5)
    with sklearn.config_context(enable_metadata_routing=True):
        model = CENClassifier(**ADDITIVE).set_fit_request(groups=True)
        found = cross_validate(
            model,
            x,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            error_score="raise",
        )
    assert [one._fitted.additive.dof for one in found["estimator"]] == [99, 99]


def test_chunks_may_cut_through_a_group(monkeypatch):
    x, y, groups = people(0, 5)
    expected = CENClassifier(context=[]).fit(x, y, groups=groups % 9).summary()
    monkeypatch.setattr(likelihood, "_MAX_CHUNK", 64)
    pd.testing.assert_frame_equal(
        CENClassifier(context=[]).fit(x, y, groups=groups % 9).summary(), expected, rtol=1e-3
    )


def fit_with_signs(seed, kind=CENRegressor, context=None):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["x", "z", "w"]).assign(
        site=rng.choice(list("abc"), 1500)
    )
    score = (
        np.sin(2 * table["x"])
        + table["x"] * (0.7 + table["z"])
        - table["w"] * (table["site"] == "a")
    )
    score += rng.normal(0, 0.5, 1500)
    y = {CENRegressor: score, CENClassifier: score > 0, CENSurvival: outcomes(score)}[kind]
    options = {"time_grid": 5} if kind is CENSurvival else {}
    model = kind(**ADDITIVE, context=context, signs={"x": 1, "w": -1}, **options).fit(table, y)
    return table, model


def assert_monotone(model, rows):
    for column, sign in model.signs.items():
        moved = pd.concat(rows.assign(**{column: value}) for value in np.linspace(-6, 6, 61))
        curves = model.explain(moved).scores.reshape(61, -1)
        assert (sign * np.diff(curves, axis=0)).min() > -1e-9


@pytest.mark.parametrize("kind", [CENRegressor, CENClassifier, CENSurvival])
@pytest.mark.parametrize("context", [None, ["z", "site"]])
def test_signs_make_the_prediction_monotone(kind, context):
    for seed in seeds(2):
        table, model = fit_with_signs(seed, kind, context)
        z = table["z"]
        assert_monotone(model, table.assign(z=(3 * z).clip(z.min(), z.max()))[:40])
        weights = model.explain(table).weights[:, 0]
        assert weights.min() > -1e-9
        assert np.ptp(weights, axis=0).max() > 0.3


def test_signs_hold_where_the_context_is_beyond_its_training_range():
    for seed in seeds(4):
        table, model = fit_with_signs(seed)
        assert_monotone(model, table.assign(z=3 * table["z"])[:40])


@pytest.mark.parametrize("options", [{}, {"encoder": "dictionary", "max_epochs": 3}], ids=str)
def test_a_signed_column_never_lowers_the_score(options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 1, (800, 2)), columns=["x", "z"])
    table["flag"] = rng.integers(2, size=800)
    y = table.eval("x * (3 - 2 * z - 0.8 * flag) + 0.3 * sin(9 * x)") + rng.normal(0, 0.1, 800)
    model = CENRegressor(signs={"x": 1}, random_state=0, **options).fit(table, y)
    assert model.is_glass_box_ == (not options)
    x = np.r_[-1e4, np.linspace(-2, 3, 200), 1e4]
    for z, flag in ((0.5, 0), (6, 1), (-5, 0), (1, 7)):
        steps = np.diff(model.predict(pd.DataFrame({"x": x, "z": z, "flag": flag})))
        assert steps.min() > -1e-6


def test_a_treatment_is_not_shrunk_among_many_columns():
    rng = np.random.default_rng(0)
    x = np.c_[np.arange(80) % 2, rng.normal(size=(80, 60))]
    y = x[:, 0] + 0.7 * rng.normal(size=80)
    plain, exempt = (
        CENRegressor(context=[], unpenalized=u).fit(x, y).summary().iloc[0] for u in (None, [0])
    )
    assert plain["weight"] < 0.6 < exempt["weight"]
    assert exempt["lower"] < 1 < exempt["upper"]


WEIGHTS = np.array([1, -0.5, 0.5, -1])
DESIGNS = ["plain", "small", "heavy tails", "rare class", "groups"]


def simulate(design, seed, **options):
    """A fit where the first four columns have WEIGHTS and two more do nothing, and its rows."""
    rng = np.random.default_rng(seed)
    rows = {"small": 40, "rare class": 1000}.get(design, 300)
    x, noise, groups = rng.normal(size=(rows, 6)), rng.normal(size=rows), None
    if design == "groups":
        groups = np.arange(rows) // 5
        x[:, ::2], noise = x[groups, ::2], noise[groups] + 0.3 * noise
    elif design == "heavy tails":
        noise = rng.standard_t(2.5, rows) * np.exp(x[:, 0] / 2)
    kind, y = CENRegressor, x[:, :4] @ WEIGHTS + noise
    if design == "rare class":
        kind, y = CENClassifier, rng.random(rows) < special.expit(x[:, :4] @ WEIGHTS - 4)
    return kind(attributes=[0, 1, 2, 3], **options).fit(x, y, groups=groups), x


@pytest.mark.parametrize("design", DESIGNS)
def test_a_global_models_intervals_cover_at_their_level(design):
    tables = [simulate(design, seed, context=[])[0].summary(0.8) for seed in seeds(80)]
    assert_rate([(one["lower"] < WEIGHTS) & (one["upper"] > WEIGHTS) for one in tables], 0.8)


def test_a_rows_intervals_are_cautious_and_modifiers_are_not_invented():
    """They allow for terms that were nearly kept. No such term is real here, so intervals at a
    level of 0.7 cover about 0.77 of the time."""
    invented = []
    for design in DESIGNS:
        covered = []
        for seed in seeds(60):
            model, x = simulate(design, seed, **ADDITIVE, context=[4, 5])
            lower, upper = (end[0, :, 0] for end in model.explain(x[:1]).weights_interval(0.7))
            covered.append((lower < WEIGHTS) & (upper > WEIGHTS))
            invented.append((model.summary()["varies_with"] != "").any())
        assert_rate(covered, 0.77)
    assert_at_most(invented, 0.05)


def test_a_pair_with_no_effect_of_its_own_is_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1500, 6))
    truth = np.sin(4 * x[:, 2]) * np.sin(4 * x[:, 5])
    model = CENRegressor(**ADDITIVE).fit(x, truth + rng.normal(0, 0.3, 1500))
    assert np.std(model.predict(x) - truth) < 0.1
    assert list(model.selection_.query("is_kept").index) == ["column 2 and column 5"]


def test_a_table_too_wide_is_refused_at_once_and_auto_still_fits_it(monkeypatch):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"at most 4,000 shared weights.*4,100"):
        CENRegressor(**ADDITIVE).fit(rng.normal(size=(20, 41)), rng.normal(size=(20, 100)))
    monkeypatch.setattr("cen.estimators._fitting.procedure.MAX_SHARED", 3)
    monkeypatch.setattr(fitting, "fit", None)
    x = rng.normal(size=(45, 4))
    weights = CENRegressor().fit(x, 2 * x[:, 0] + 0.1 * rng.normal(size=45)).explain(x).weights
    assert_allclose(weights[0, :, 0], [2, 0, 0, 0], atol=0.1)


def test_auto_adds_a_network_only_for_what_the_curves_miss():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4))
    noise, tangled = (
        rng.normal(0, 0.2, 3000),
        np.abs(x.sum(axis=1)) * np.sign(x[:, 0] - x[:, 1] + x[:, 2] - x[:, 3]),
    )
    options = {"n_estimators": 2, "max_epochs": 15, "random_state": 0}
    smooth = CENRegressor(**options).fit(x, x[:, 0] ** 2 + noise)
    assert smooth.selection_.filter(like="network", axis=0)["is_kept"].tolist() == [False]
    assert smooth.summary().loc["column 0", "is_curved"]
    both = CENRegressor(**options).fit(x[:2000], (tangled + noise)[:2000])
    alone = CENRegressor(keep_network=False).fit(x[:2000], (tangled + noise)[:2000])
    assert both.score(x[2000:], tangled[2000:]) > alone.score(x[2000:], tangled[2000:]) + 0.05
    assert both.selection_.loc["network: bias", "is_kept"]
    assert (both.is_glass_box_, smooth.is_glass_box_) == (False, True)
    assert "Not a glass box: a network changes the bias, and explains +" in str(both.explain(x))
    assert alone.n_iter_ == 0


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"unpenalized": ["dose"], "attributes": ["age"]}, {}, "Add it to `attributes`"),
        ({"keep_network": "yes"}, {}, "True or False"),
        ({"keep_network": True, "encoder": "additive"}, {}, 'encoder="auto"'),
        ({"attributes": []}, {}, "one or more columns"),
        ({}, {"counts": np.full(45, 0.5)}, "whole number"),
        ({}, {"groups": np.arange(45) % 3}, "at least 8 groups"),
        ({}, {"groups": np.arange(44)}, "one label for each"),
    ],
)
def test_bad_arguments(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        CENRegressor(**options).fit(*patients(45), **arguments)
