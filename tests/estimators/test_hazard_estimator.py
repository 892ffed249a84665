"""CENHazard, against Cox's model and known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from chance import assert_at_most, assert_rate, seeds
from lifelines import CoxPHFitter, CoxTimeVaryingFitter, KaplanMeierFitter, datasets
from numpy.testing import assert_allclose
from sksurv import metrics
from sksurv.util import Surv
from tables import SMALL

import cen
from cen.estimators import CENHazard, CENSurvival

COX = {"context": [], "proportional": True}


def trial(rows=1000, seed=0, causes=1, late=False):
    """The treatment halves the first cause's hazard, where there is a marker."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(size=rows),
            "treated": rng.integers(2, size=rows),
            "marker": rng.integers(2, size=rows),
        }
    )
    first = 0.15 * np.exp(0.3 * table["age"]) * 0.5 ** (table["treated"] * table["marker"])
    hazards = np.c_[first, 0.08 * np.exp(-0.5 * table["age"])][:, :causes]
    times = np.c_[rng.uniform(3, 12, rows), rng.exponential(1 / hazards)]
    y = pd.DataFrame({"time": times.min(axis=1), "event": times.argmin(axis=1)})
    if late:  # the old enter late, and those whose time came first are never seen
        y["entry"] = rng.uniform(0, 1 + 3 * (table["age"] > 0))
        return table[y["entry"] < y["time"]], y[y["entry"] < y["time"]]
    return table, y


def assert_agrees(summary, cox):
    errors = cox.standard_errors_[summary.index]
    assert_allclose((summary["weight"] - cox.params_[summary.index]) / errors, 0, atol=0.2)
    assert_allclose(summary["std_error"], errors, rtol=0.1)


def gbsg2():
    table = datasets.load_gbsg2().rename(columns={"cens": "event"})
    return pd.get_dummies(table, drop_first=True, dtype=float)


@pytest.mark.parametrize(
    "load",
    [
        lambda: datasets.load_rossi().rename(columns={"week": "time", "arrest": "event"}),
        gbsg2,
        lambda: pd.concat(trial(1500, late=True), axis=1),
    ],
    ids=["rossi", "gbsg2", "late entry"],
)
def test_it_agrees_with_cox(load):
    table = load()
    y = table.filter(["time", "event", "entry"])
    cox = CoxPHFitter().fit(table, "time", "event", entry_col="entry" if "entry" in y else None)
    assert_agrees(CENHazard(**COX).fit(table.drop(columns=y.columns), y).summary(), cox)


def test_each_cause_agrees_with_its_own_cox_model():
    table, y = trial(causes=2)
    summary = CENHazard(**COX, cause_names=["a", "b"]).fit(table, y).summary()
    assert_allclose(summary["ratio"], np.exp(summary["weight"]))
    for code, name in enumerate("ab", 1):
        own = table.assign(time=y["time"], event=y["event"] == code)
        assert_agrees(summary.xs(name, level="output"), CoxPHFitter().fit(own, "time", "event"))


def test_a_curve_belongs_to_its_own_cause():
    table, y = trial(1500, causes=2)
    rival = np.random.default_rng(1).exponential(10 * np.exp(-np.abs(table["age"])))
    y = y.assign(time=y["time"].clip(upper=rival), event=y["event"].mask(rival < y["time"], 3))
    summary = CENHazard(encoder="additive").fit(table, y).summary()
    assert summary.loc["age", "is_curved"].tolist() == [False, False, True]


def test_start_stop_rows_give_an_attribute_that_changes():
    rng = np.random.default_rng(0)
    switch, budget = rng.uniform(0, 6, 800), rng.exponential(size=800)
    time = np.where(budget < 0.1 * switch, budget / 0.1, switch + (budget - 0.1 * switch) / 0.3)
    before = {"entry": 0.0, "time": np.minimum(time, switch), "event": time <= switch, "ill": 0}
    after = {"entry": switch, "time": np.minimum(time, 8), "event": time < 8, "ill": 1}
    rows = pd.concat([pd.DataFrame(before), pd.DataFrame(after)[time > switch]])
    rows = rows.reset_index(names="id")
    summary = CENHazard(**COX).fit(rows[["ill"]], rows[["entry", "time", "event"]]).summary()
    assert summary.loc["ill", "ratio_lower"] < 3 < summary.loc["ill", "ratio_upper"]
    assert_agrees(summary, CoxTimeVaryingFitter().fit(rows, "event", "entry", "time", id_col="id"))


def test_a_subgroups_benefit_is_found_on_every_scale():
    table, y = trial(4000)
    model = CENHazard(encoder="additive", unpenalized=["treated"]).fit(table, y)
    assert model.summary().loc["treated", "varies_with"] == "marker"
    rates = 0.15 * np.exp(0.3 * table["age"].to_numpy()) * [[1], [0.5]]
    truths = {
        ("ratio", None): [1, 0.5],
        ("difference", 5): [0, np.diff(np.mean(1 - np.exp(-5 * rates), axis=1)).item()],
        ("rmst", 5): [0, np.diff(np.mean((1 - np.exp(-5 * rates)) / rates, axis=1)).item()],
    }
    for (scale, at), truth in truths.items():
        found = model.effect(table, "treated", (0, 1), by="marker", scale=scale, at=at, level=0.99)
        assert ((found["lower"] < truth) & (truth < found["upper"])).all(), scale
        assert not found["lower"].iloc[1] < truth[0] < found["upper"].iloc[1]


@pytest.mark.parametrize("proportional", ["auto", True, False])
def test_an_effect_changes_with_time_only_if_allowed_and_real(proportional):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"surgery": rng.integers(2, size=3000), "age": rng.normal(size=3000)})
    shape = np.where(table["surgery"], 0.6, 1)  # harmful at first, and helpful later
    time = 5 * (rng.exponential(size=3000) * np.exp(-0.4 * table["age"])) ** (1 / shape)
    y = pd.DataFrame({"time": time.clip(0, 10), "event": time < 10})
    model = CENHazard(context=[], proportional=proportional).fit(table, y)
    weights = model.explain(table[:1]).weights[0]
    assert weights.shape == (2, 1 if proportional is True else 16)
    assert model.summary()["varies_with"].tolist() == ["" if proportional is True else "time", ""]
    assert (np.ptp(weights[1]) > 1e-6) == (proportional is False)
    if proportional is not True:
        early, late = (
            model.effect(table, "surgery", (0, 1), scale="ratio", at=t) for t in (0.6, 8)
        )
        assert early["effect"].item() == pytest.approx(0.6 * (0.6 / 5) ** -0.4, rel=0.3)
        assert late["effect"].item() == pytest.approx(0.6 * (8 / 5) ** -0.4, rel=0.3)


@pytest.mark.parametrize("rows", [80, 500])
def test_intervals_cover_and_time_is_not_invented(rows):
    truth, covered, invented = np.array([[0.3, -0.5], [-0.4, 0.3], [0.5, 0.4]]), [], []
    for seed in seeds(50):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rows, 3))
        times = np.c_[rng.uniform(3, 12, rows), rng.exponential([7, 10] * np.exp(-x @ truth))]
        y = pd.DataFrame({"time": times.min(axis=1), "event": times.argmin(axis=1)})
        summary = CENHazard(context=[]).fit(x, y).summary(0.9)
        covered.append((summary["lower"] < truth.ravel()) & (summary["upper"] > truth.ravel()))
        invented.append((summary["p_varies"] < 0.05).any())
    assert_rate(covered, 0.9)
    assert_at_most(invented, 0.05)


@pytest.mark.table
@pytest.mark.parametrize(
    "options",
    [
        {"proportional": True, "keep_network": True},
        {"proportional": False, "encoder": "additive"},
        {"proportional": True, "encoder": "deterministic", "keep_network": True},
        {"signs": {"age": [1, -1]}, "keep_network": True, "encoder": "dictionary"},
    ],
    ids=str,
)
def test_explanation_keras_model_and_pickle_all_give_the_predictions(options):
    table, y = trial(400, causes=2)
    model = pickle.loads(pickle.dumps(CENHazard(**SMALL, time_grid=5, **options).fit(table, y)))
    logs, explanation = model.predict_log_hazard(table), model.explain(table)
    assert_allclose(np.exp(logs).mean(axis=(0, 2)), [0.13, 0.09], atol=0.04)
    assert_allclose(model.model_.predict_on_batch(model.model_inputs(table)), logs, atol=1e-4)
    incidence = model.predict_cumulative_incidence(table, [2, 6])
    assert_allclose(incidence.sum(axis=1) + model.predict_survival_function(table, [2, 6]), 1)
    copy = pickle.loads(pickle.dumps(explanation))
    assert_allclose(copy.risk(6).scores, 100 * incidence[..., 1])
    if "signs" in options:
        assert (explanation.weights[:, 0] * np.repeat([1, -1], 5) >= 0).all()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_two_people_without_an_event_prove_nothing(is_weighted):
    table, y = trial(400)
    table = table.assign(treated=1 * table.index.isin(y.index[y["event"] == 0][:2]))
    weights = 1 + np.arange(400) % 3 if is_weighted else None
    model = CENHazard(**COX, unpenalized=["treated"]).fit(table, y, weights)
    assert not model.summary().loc["treated", "p"] < 0.2  # with weights, there is no test
    for scale in ("difference", "rmst"):
        found = model.effect(table, "treated", (0, 1), scale=scale, at=5).iloc[0]
        assert found["lower"] < 0 < found["upper"]


def test_nothing_happens_before_the_first_entry():
    table, y = trial(800)
    entry = np.random.default_rng(1).uniform(40, 45, 800)
    y = y.assign(entry=entry, time=entry + y["time"])
    model, times = CENHazard(**COX).fit(table, y), [20, 39.9, 44, 48]
    expected = KaplanMeierFitter().fit(y["time"], y["event"], entry=entry).predict(times).fillna(1)
    assert_allclose(model.predict_survival_function(table, times).mean(axis=0), expected, atol=0.05)
    own_grid = CENHazard(**COX, time_grid=[45, 50]).fit(table, y)
    assert_allclose(own_grid.predict_survival_function(table, [39.9]), 1, atol=0.02)
    with pytest.warns(UserWarning, match="'cause 2' happened fewer than 5"):
        CENHazard(**COX).fit(table, y.assign(event=y["event"].mask(y.index < 2, 2)))


def test_scikit_survivals_scorers():
    table, y = trial(300)
    y, times = Surv.from_arrays(y["event"] > 0, y["time"]), np.linspace(1, 6, 5)
    scorer = metrics.as_integrated_brier_score_scorer(CENHazard(), times).fit(table, y)
    model, seen = scorer.estimator_, {"time": y["time"], "event": y["event"]}
    logs = model.predict_log_hazard(table)
    own = cen.survival.integrated_brier_score(logs, model.time_grid_, times, **seen)
    assert scorer.score(table, y) == pytest.approx(-own, abs=1e-6)
    expected = metrics.concordance_index_censored(y["event"], y["time"], model.predict(table))[0]
    assert model.score(table, y) == pytest.approx(expected)
    assert (
        metrics.as_cumulative_dynamic_auc_scorer(model, times).fit(table, y).score(table, y) > 0.5
    )


@pytest.mark.table
def test_targets_are_read_by_name_or_refused():
    table, y = trial(100, causes=2)
    expected = CENHazard().fit(table, y).predict(table)
    renamed = y.set_axis(["months", "status"], axis=1).iloc[:, ::-1]
    for other in (
        y.iloc[:, ::-1].rename(columns=str.title),
        renamed,
        y.to_numpy(),
        y.to_records(False),
    ):
        assert_allclose(CENHazard().fit(table, other).predict(table), expected)
    for bad, message in [
        (y.assign(start=0), "`time`, `event` and perhaps `entry`"),
        (y.assign(entry=y["time"]), "positions 0, 1"),
        (y.assign(event=2 * (y["event"] > 0)), "No row has the event code 1"),
        (y.assign(event=0), "No event"),
        (y.assign(event="dead"), "must hold numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            CENHazard().fit(table, bad)
    with pytest.raises(ValueError, match=r"subtract one.*cause_names"):
        CENHazard().fit(table, y.assign(event=1 + (y["event"] > 0)))
    named = CENHazard(cause_names=["a", "b"]).fit(table, y.assign(event=1 + (y["event"] > 0)))
    assert named.cause_names_ == ("a", "b")
    with pytest.raises(ValueError, match="CENHazard"):
        CENSurvival().fit(table, y)
    with pytest.raises(ValueError, match="effects are proportional"):
        CENHazard(encoder="dictionary", proportional=False).fit(table, y)


@pytest.mark.parametrize(("proportional", "late"), [("auto", False), (True, True)])
def test_every_analysis_takes_it(proportional, late, tmp_path):
    options = {"context": ["marker"], "attributes": ["age", "treated"], "encoder": "additive"}
    model = CENHazard(**options, proportional=proportional, time_grid=4, cause_names=["a", "b"])
    model.fit(*trial(2000, 0, 2, late))
    table, y = trial(1200, 1, 2, late)
    confirmed = cen.analysis.confirm_weights(model, table, y, level=0.99).loc["age"]
    ends = confirmed.xs("all", level="group")[["lower", "upper"]].to_numpy()
    assert ((ends[:, 0] < [0.3, -0.5]) & (ends[:, 1] > [0.3, -0.5])).all()
    result = cen.analysis.faithfulness(model, table, rows=5, against=["gradient"], output="a")
    assert result.summary().loc["cen", "correlation"] > 0.5
    page = cen.analysis.write_report(model, table, y, tmp_path / "r.html", rows=1).read_text()
    assert '"status":"problem"' not in page
    assert ("expected events, b" if late else "integrated Brier score, b") in page
    shuffled = y.sample(frac=1, random_state=0).to_numpy()
    assert "no skill" in cen.analysis.diagnose(model, table, shuffled).verdict


def test_diagnose_gives_its_rivals_no_sight_of_the_held_out_baseline():
    """A probe of constant weights knows only the baseline, so it cannot beat the base rate."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=420)})
    y = pd.DataFrame({"time": rng.exponential(np.exp(-X["x"])), "event": 1})
    model = CENHazard(context=[], proportional=True).fit(X[:300], y[:300])
    figures = cen.analysis.diagnose(model, X[300:], y[300:]).to_frame()["value"]
    probe, base = (figures.filter(like=one).item() for one in ("of a probe", "base rate"))
    assert probe < base + 0.05


def test_scores_of_several_causes_warn_of_a_recoded_event():
    logs, seen = np.zeros((4, 2, 2)), {"time": [1, 2, 3, 4], "event": [1, 0, 1, 0]}
    with pytest.warns(UserWarning, match="2 causes, and `event` holds only the code 1"):
        cen.survival.integrated_brier_score(logs, [2, 4], **seen)
    with pytest.raises(ValueError, match="For the predictions 'Cox'"):
        cen.survival.score_table({"Cox": logs[:, :1]}, [2, 4], time=[1, 2, 3, 4], event=[1, 2] * 2)


@pytest.mark.parametrize("kind", [CENHazard, CENSurvival])
def test_the_events_field_must_have_a_name_that_means_the_event(kind):
    table, y = trial(100)
    expected = kind().fit(table, y).predict(table)
    for name in ("Status", "died", "DEATH_EVENT", "isDead", "fstat", 1):
        assert_allclose(
            kind().fit(table, y.rename(columns={"event": name})).predict(table), expected
        )
    for name in ("censored", "CNSR", "lost", "still_active", "no_event", "event_free", "alive"):
        with pytest.raises(ValueError, match=f"{name}.*make_targets"):
            kind().fit(table, y.rename(columns={"event": name}))
