"""Rounded times, windows, survival so far, and scores with late entry."""

import pickle

import numpy as np
import pandas as pd
import pytest
from chance import assert_rate, seeds
from helpers import normal
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.metrics import roc_auc_score
from sksurv import metrics
from sksurv.util import Surv

from cen import survival
from cen._families.windows import WindowedHazard
from cen.estimators import CENHazard, CENSurvival

GRID = np.array([1, 2.5, 4])
ARMS = pd.DataFrame({"arm": [0, 1]})


def arms(rows, seed=0):
    """The hazards are 0.3 and 0.9."""
    rng, arm = np.random.default_rng(seed), np.arange(rows) % 2
    return rng, pd.DataFrame({"arm": arm}), rng.exponential(1 / (0.3 + 0.6 * arm))


def kaplan_meier(table, y, at):
    fits = (
        KaplanMeierFitter().fit(own["time"], own["event"]) for _, own in y.groupby(table["arm"])
    )
    return [fit.predict(at) for fit in fits]


@pytest.mark.parametrize("visits", [np.arange(1, 9), np.array([0.25, 1, 3, 6])])
def test_a_rounded_time_means_within_that_step(visits):
    _, table, time = arms(4000)
    seen = visits[np.searchsorted(visits, time).clip(max=len(visits) - 1)]
    y = pd.DataFrame({"time": seen, "event": time <= visits[-1]})
    model = CENHazard(encoder="additive").fit(table, y)
    line = model.summary(0.999).iloc[0]
    assert 2.5 < line["ratio_lower"] < 3 < line["ratio_upper"] < 3.6
    found = model.predict_survival_function(ARMS, [1])[:, 0]
    assert_allclose(found, kaplan_meier(table, y, 1), atol=0.02)


@pytest.mark.parametrize("kind", [CENHazard, CENSurvival])
@pytest.mark.parametrize("moment", [0, 2])
def test_many_events_at_one_moment_drop_the_curve_there(kind, moment):
    rng, table, time = arms(2000)
    time = np.where(rng.random(2000) < 0.19, moment, 50 * time)
    y = pd.DataFrame({"time": time, "event": True})
    found = kind(context=[]).fit(table * 0, y).predict_survival_function(0 * ARMS, [moment + 0.01])
    assert found[0, 0] == pytest.approx(np.mean(time > moment + 0.01), abs=0.005)
    if not moment:
        own_grid = kind(context=[], time_grid=[30, 90]).fit(table * 0, y)
        assert own_grid.predict_survival_function(0 * ARMS, [0.01])[0, 0] == pytest.approx(
            found[0, 0], abs=0.005
        )


def inspected(rows, seed):
    """Each row is seen at times of its own."""
    rng, table, time = arms(rows, seed)
    visits = np.c_[
        np.zeros(rows), rng.uniform(0.5, 2, (rows, 3)).cumsum(axis=1), np.full(rows, np.inf)
    ]
    after, each = (visits < time[:, None]).sum(axis=1), np.arange(rows)
    return table, pd.DataFrame({"lower": visits[each, after - 1], "upper": visits[each, after]})


def test_windows_are_fitted_by_their_likelihood():
    table, y = inspected(600, 0)

    def loss(logs):
        hazard = np.exp(logs[0] + logs[1] * table["arm"])
        return -np.log(np.exp(-hazard * y["lower"]) - np.exp(-hazard * y["upper"])).sum()

    best, steps = (
        optimize.minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-8).x,
        1e-3 * np.eye(2),
    )
    sums = [
        [
            loss(best + a + b) + loss(best - a - b) - loss(best + a - b) - loss(best - a + b)
            for a in steps
        ]
        for b in steps
    ]
    model = CENHazard(time_grid=[6], unpenalized=["arm"]).fit(table, y)
    expected = [best[1], np.linalg.inv(np.array(sums) / 4e-6)[1, 1] ** 0.5]
    assert_allclose(model.summary().iloc[0][["weight", "std_error"]].tolist(), expected, 1e-3)
    assert 0.55 < model.score(table, y) < 0.8


def test_intervals_cover_where_windows_span_the_grid():
    covered = []
    for seed in seeds(80):
        model = CENHazard(proportional=True, time_grid=6).fit(*inspected(200, seed))
        line = model.summary(0.7).iloc[0]
        covered.append(line["ratio_lower"] < 3 < line["ratio_upper"])
    assert_rate(covered, 0.7)


def test_the_windows_derivatives_with_competing_causes():
    family = WindowedHazard(GRID, None, ("a", "b"))
    outcomes = np.array([[0.8, 1, 0], [3, 2, 0.1], [2, 0, 0], [2, 2, 0], [9, 1, 0]])
    targets = family.with_windows(outcomes, np.array([0.25, 0.5, 2, 2, 5]))
    scores, steps = normal(5, 6).astype(float) - 1, 1e-5 * np.eye(6)
    hazards = np.exp(scores[0, [0, 3]])
    chance = hazards[0] / hazards.sum() * -np.diff(np.exp(-hazards.sum() * np.array([0.25, 0.8])))
    assert family.loss(scores, targets)[0] == pytest.approx(-np.log(chance[0] / 0.55))
    slopes = [family.loss(scores + s, targets) - family.loss(scores - s, targets) for s in steps]
    assert_allclose(family.gradient(scores, targets), np.transpose(slopes) / 2e-5, atol=1e-7)
    shifts = np.kron(np.eye(2), np.ones(3))
    bends = [
        family.gradient(scores + 1e-6 * s, targets) - family.gradient(scores, targets)
        for s in shifts
    ]
    expected = np.swapaxes(bends, 0, 1) @ shifts.T / 1e-6
    assert_allclose(family.information(scores, targets, shifts.T), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"upper": 0.0}, {}, "`upper` is before `lower`"),
        ({"lower": np.nan}, {}, "`lower` is negative, infinite or missing"),
        ({"event": 1}, {}, "has no `upper`"),
        ({"event": 0}, {}, "says that one happened"),
        ({"entry": 0.1}, {}, "`entry` is after `lower`"),
        ({}, {"time_grid": [1, 2]}, "between some events' `lower` and `upper`"),
    ],
)
def test_bad_windows_are_named(change, options, message):
    table, y = inspected(100, 0)
    with pytest.raises(ValueError, match=message):
        CENHazard(**options).fit(table, y.assign(**change))


@pytest.mark.parametrize("is_hazard", [True, False])
def test_curves_given_survival_so_far_are_ratios(is_hazard):
    logs = (
        normal(4, 2, 3) - 1 if is_hazard else np.log(np.random.default_rng(0).dirichlet([1] * 4, 4))
    )
    given, times = np.array([0, 0.4, 2.5, 4]), np.array([0.2, 1, 3, 7])
    found = survival.cumulative_incidence(logs, GRID, times, given=given)
    for row, start in enumerate(given):
        plain = survival.cumulative_incidence(logs, GRID, [start, *times.clip(start)])[row]
        assert_allclose(
            found[row], (plain[:, 1:] - plain[:, :1]) / (1 - plain[:, 0].sum()), atol=1e-9
        )
    assert_allclose(
        survival.survival_function(logs, GRID, times, given=given), 1 - found.sum(axis=1)
    )
    with pytest.raises(ValueError, match="`given` must lie between 0 and the grid's end"):
        survival.survival_function(logs, GRID, times, given=5)


def test_an_estimator_predicts_given_survival_so_far():
    _, table, time = arms(200)
    model = CENHazard().fit(table, pd.DataFrame({"time": time, "event": True}))
    plain = model.predict_survival_function(ARMS, [1, 2])
    curves = pickle.loads(pickle.dumps(model.predict_survival_function(ARMS, given=1)))
    assert_allclose([curve(2) for curve in curves], plain[:, 1] / plain[:, 0])
    found = model.predict_cumulative_incidence(ARMS, [2], given=1)
    assert_allclose(found.ravel(), 1 - plain[:, 1] / plain[:, 0])


def cohort(rows):
    rng = np.random.default_rng(0)
    logs = rng.normal(-1.7, 0.8, (rows, 2, 1)) + np.zeros(3)
    times = rng.exponential(np.exp(-logs[..., 0]))
    return rng, logs, times.min(axis=1), 1 + times.argmin(axis=1)


def test_the_auc_is_that_of_scikit_survival():
    rng, logs, time, _ = cohort(300)
    end, logs = rng.uniform(0, 9, 300), logs[:, :1]
    time, event = np.minimum(time, end), time < end
    y, risk = Surv.from_arrays(event, time), 1 - survival.survival_function(logs, GRID, [1, 3])
    found = survival.cumulative_dynamic_auc(logs, GRID, [1, 3], time=time, event=event)
    assert_allclose(found, metrics.cumulative_dynamic_auc(y, y, risk, [1, 3])[0])
    with pytest.raises(ValueError, match=r"One kind is lacking at 0\.0"):
        survival.cumulative_dynamic_auc(logs, GRID, [0, 3], time=time, event=event)


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("is_tied", [False, True])
def test_censoring_and_late_entry_leave_the_scores_as_for_everyone(is_late, is_tied):
    rng, logs, time, cause = cohort(60_000)
    end, entry = rng.uniform(0, 6, (2, 60_000)) * [[1], [is_late * 0.5]] - [[0], [1]]
    time, end = (np.ceil(one) if is_tied else one for one in (time, end))
    entry = entry.clip(0)
    kept = entry < np.minimum(time, end)
    seen = {"time": np.minimum(time, end), "event": cause * (time <= end), "entry": entry}
    seen = {name: one[kept] for name, one in seen.items()} | {"cause": 1}
    risk, is_case = (
        survival.cumulative_incidence(logs, GRID, [3])[:, 0, 0],
        (cause == 1) & (time <= 3),
    )
    expected = {
        survival.brier_score: np.mean((risk - is_case) ** 2),
        survival.cumulative_dynamic_auc: roc_auc_score(is_case, risk),
        survival.incidence_concordance: survival.incidence_concordance(
            logs, GRID, 3, time=time, event=cause
        ),
    }
    for score, value in expected.items():
        assert score(logs[kept], GRID, 3, **seen) == pytest.approx(value, abs=0.008), score
    observed = survival.calibration(logs[kept], GRID, 3, **seen, num_groups=1)["observed"]
    assert observed[0] == pytest.approx(is_case.mean(), abs=0.012)
    assert list(survival.score_table({"true": logs[kept]}, GRID, **seen)) == ["c_index", "ibs"]
