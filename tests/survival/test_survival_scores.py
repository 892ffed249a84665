"""`cen.survival`, against scikit-survival, closed forms and brute force."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenAdditiveFitter
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from cen import survival
from cen.survival import _concordance

GRID, PREDICTION = [10, 20], np.log([[0.1, 0.3, 0.6]])


def simulate(seed, rows=300, ties=False):
    """Proportional hazards: attributes, outcomes, a grid, and the true predictions on it."""
    rng = np.random.default_rng(seed)
    attributes = rng.standard_normal((rows, 3))
    rate = np.exp(attributes @ [0.8, -0.5, 0]) / 10
    time, censoring = rng.exponential(1 / rate), rng.uniform(0, 30, rows)
    if ties:
        time, censoring = np.ceil(time), np.ceil(censoring)
    grid = np.arange(1.0, 31)
    outcomes = {"time": np.minimum(time, censoring), "event": time <= censoring}
    return (
        attributes,
        outcomes,
        grid,
        survival.predictions_from_curves(np.exp(-np.outer(rate, grid))),
    )


def test_worked_curve():
    curve = survival.survival_function(PREDICTION, GRID, [15, 0, 20, 99])
    assert_allclose(curve, [[0.75, 1, 0.6, 0.6]])
    assert_allclose(survival.restricted_mean_time(PREDICTION, GRID), [9.5 + 7.5])
    assert_allclose(survival.restricted_mean_time(PREDICTION, GRID, horizon=15), [9.5 + 4.125])
    assert_allclose(
        survival.median_time(np.log([[0.2, 0.6, 0.2], [0.1, 0.3, 0.6]]), GRID), [15, np.inf]
    )


@pytest.mark.parametrize("seed", range(5))
def test_curves_fall_and_cross_one_half_at_the_median(seed):
    rng = np.random.default_rng(seed)
    grid = np.cumsum(rng.uniform(0.1, 5, rng.integers(1, 8)))
    predictions = special.log_softmax(rng.normal(0, 5, (30, len(grid) + 1)), axis=1)
    curves = survival.survival_function(predictions, grid, np.linspace(0, grid[-1], 50))
    assert (np.diff(curves) <= 1e-12).all()
    medians = survival.median_time(predictions, grid)
    at_median = np.diag(survival.survival_function(predictions, grid, medians))
    assert_allclose(at_median[np.isfinite(medians)], 0.5)
    assert (at_median[np.isinf(medians)] > 0.5).all()


def test_grids():
    time, event = np.arange(1, 101), np.ones(100)
    assert_array_equal(survival.make_time_grid(time, event, 4), [25, 50, 75, 100])
    assert_array_equal(survival.make_time_grid(time, time <= 40, 2), [20, 40])
    assert_array_equal(
        survival.make_time_grid(time, event, 3, spacing="even", horizon=60), [20, 40, 60]
    )
    assert_array_equal(survival.make_time_grid([0] * 9 + [3] * 30 + [7], np.ones(40), 20), [3, 7])


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        ([1, -2, np.nan], [1, 0, 1], "positions 1, 2"),
        (pd.Series([1, None], dtype="Int64"), [1, 0], "positions 1"),
        ([1, 2], pd.Series([True, None], dtype="boolean"), "`event` is missing .* 1"),
        ([3, 4], [1, 2], "event == 2"),
        ([0, 1], [5, 9], "swapped"),
        ([3, 4], ["dead", "alive"], "must hold numbers"),
        (pd.Series(pd.to_timedelta([1, 2], unit="D")), [1, 0], "dates or durations"),
        ([1.7e9, 1.8e9], [1, 0], "timestamps"),
        ([1, 2], [1], "Received 2 and 1"),
    ],
)
def test_bad_outcomes_are_named(time, event, message):
    with pytest.raises(ValueError, match=message):
        survival.make_targets(time=time, event=event)


def test_bad_predictions_are_named():
    with pytest.raises(ValueError, match=r"np\.log"):
        survival.survival_function(np.exp(PREDICTION), GRID, 5)
    with pytest.raises(ValueError, match="positions 0"):
        survival.median_time(PREDICTION * np.nan, GRID)
    with pytest.raises(ValueError, match="never rise"):
        survival.predictions_from_curves([[0.5, 0.9]])
    with pytest.raises(ValueError, match="grid's end"):
        survival.accuracy(PREDICTION, GRID, 25, time=[30], event=[1])


@pytest.mark.parametrize("ties", [False, True])
def test_concordance_equals_scikit_survival(ties):
    attributes, outcomes, grid, predictions = simulate(0, ties=ties)
    time, event = outcomes.values()
    risk = attributes[:, 0].round(1)
    expected = metrics.concordance_index_censored(event, time, risk)[0]
    assert survival.concordance_index(time, event, risk) == pytest.approx(expected)
    # Curves that never cross rank rows alike at every time, so both indices must agree.
    expected = metrics.concordance_index_censored(event, time, predictions[:, 0])[0]
    assert survival.time_dependent_concordance(predictions, grid, **outcomes) == pytest.approx(
        expected
    )


def test_time_dependent_concordance_with_crossing_curves():
    _, outcomes, grid, _ = simulate(1, rows=60, ties=True)
    time, event = outcomes.values()
    predictions = special.log_softmax(np.random.default_rng(0).normal(size=(60, 31)), axis=1)
    curves = survival.survival_function(predictions, grid, time)
    pairs = [
        curves[i, i] < curves[j, i]
        for i in np.flatnonzero(event)
        for j in range(60)
        if time[j] > time[i] or (time[j] == time[i] and not event[j])
    ]
    actual = survival.time_dependent_concordance(predictions, grid, **outcomes)
    assert actual == pytest.approx(np.mean(pairs))


@pytest.mark.parametrize("seed", range(3))
def test_brier_scores_equal_scikit_survival(seed):
    _, outcomes, grid, predictions = simulate(seed)
    y, times = Surv.from_arrays(**outcomes), np.linspace(1, 20, 15)
    curves = survival.survival_function(predictions, grid, times)
    expected = metrics.brier_score(y, y, curves, times)[1]
    assert_allclose(survival.brier_score(predictions, grid, times, **outcomes), expected)
    integrated = survival.integrated_brier_score(predictions, grid, times, **outcomes)
    assert integrated == pytest.approx(metrics.integrated_brier_score(y, y, curves, times))


def test_kaplan_meier_has_its_closed_form_brier_score_despite_ties():
    attributes, outcomes, grid, _ = simulate(0, ties=True)
    predictions = survival.baseline_predictions(
        "kaplan-meier", attributes, attributes, grid, **outcomes
    )
    times, curve = (one[:15] for one in kaplan_meier_estimator(outcomes["event"], outcomes["time"]))
    assert_allclose(survival.brier_score(predictions, grid, times, **outcomes), curve * (1 - curve))


def test_calibration_groups_equal_scikit_survival():
    _, outcomes, grid, predictions = simulate(0, rows=3000)
    table = survival.calibration(predictions, grid, 8, num_groups=3, **outcomes)
    rows = np.argsort(survival.survival_function(predictions, grid, 8)[:, 0])[:1000]
    times, curve, limits = kaplan_meier_estimator(
        outcomes["event"][rows], outcomes["time"][rows], conf_type="log-log"
    )
    expected = np.vstack([curve, limits])[:, times <= 8][:, -1]
    assert_allclose(table.loc[0, ["observed", "lower", "upper"]], expected)
    assert_allclose(table["predicted"], table["observed"], atol=0.05)


def test_cox_equals_scikit_survival_and_one_table_ranks_the_models():
    attributes, outcomes, grid, truth = simulate(0, rows=500)
    padded = np.hstack([attributes, np.ones((500, 1))])
    predictions = {
        method: survival.baseline_predictions(method, padded, padded, grid, penalizer=p, **outcomes)
        for method, p in (("cox", 0), ("aalen", None), ("kaplan-meier", None))
    }
    reference = CoxPHSurvivalAnalysis().fit(attributes, Surv.from_arrays(**outcomes))
    expected = [curve(grid[:20]) for curve in reference.predict_survival_function(attributes)]
    assert_allclose(
        survival.survival_function(predictions["cox"], grid, grid[:20]), expected, atol=1e-3
    )

    table = survival.score_table(predictions | {"truth": truth}, grid, **outcomes)
    assert table.notna().all(axis=None)
    assert table["ibs"].idxmax() == "kaplan-meier"
    assert table.loc["kaplan-meier", "c_index"] == 0.5
    assert table.loc["aalen", "c_index"] == pytest.approx(table.loc["truth", "c_index"], abs=0.02)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "lifelines", None)
    with pytest.raises(ImportError, match=r"\[survival\]"):
        survival.baseline_predictions("kaplan-meier", [[0]], [[0]], GRID, time=[9], event=[1])


def crossing(rows, seed=0):
    rng = np.random.default_rng(seed)
    time = rng.exponential(5, rows).round(seed % 3)
    curves = special.log_softmax(rng.normal(size=(rows, 5)), axis=1)
    return curves[rng.integers(rows // 2, size=rows)], time, rng.random(rows) < 0.7


@pytest.mark.parametrize(("rows", "seed"), [(40, 0), (900, 1), (2500, 2), (2500, 3)])
def test_both_concordances_equal_the_list_of_all_pairs(rows, seed, monkeypatch):
    (predictions, time, event), grid = crossing(rows, seed), [1, 3, 6, 12]
    outlives = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    curves = survival.survival_function(predictions, grid, time).T
    agrees = (1 + np.sign(curves - np.diag(curves)[:, None])) / 2
    expected = agrees[outlives & (event & (time <= 12))[:, None]].mean()
    found = survival.time_dependent_concordance(predictions, grid, time=time, event=event)
    assert found == pytest.approx(expected, abs=1e-9)
    monkeypatch.setattr(_concordance, "_MAX_COMPARED", 16)  # as if the rows were 128 times as many
    sampled = survival.time_dependent_concordance(predictions, grid, time=time, event=event)
    assert sampled == pytest.approx(expected, abs=2e-3)

    risk, weights = predictions[:, 0].round(1), np.random.default_rng(0).random(rows)
    pairs = np.outer(weights * event, weights) * outlives
    expected = np.average((1 + np.sign(risk[:, None] - risk)) / 2, weights=pairs)
    assert _concordance.harrell(time, event, risk, weights) == pytest.approx(expected)


def test_concordance_interpolates_few_numbers_for_each_row(monkeypatch):
    sizes, interpolate = [], _concordance.interpolate

    def counted(knots, curves, times):
        sizes.append(len(curves) * len(times))
        return interpolate(knots, curves, times)

    monkeypatch.setattr(_concordance, "interpolate", counted)
    _, outcomes, grid, predictions = simulate(0, rows=10_000)
    survival.time_dependent_concordance(predictions, grid, **outcomes)
    assert sum(sizes) < 400 * 10_000


def test_the_cox_baseline_needs_no_table_of_rows_by_times():
    attributes, outcomes, grid, _ = simulate(0, rows=3000)
    survival.baseline_predictions("cox", attributes[:50], attributes, grid, **head(outcomes, 50))
    tracemalloc.start()
    survival.baseline_predictions("cox", attributes, attributes, grid, **outcomes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000


def head(outcomes, rows):
    return {name: values[:rows] for name, values in outcomes.items()}


def test_aalen_on_noise_is_close_to_kaplan_meier():
    rng = np.random.default_rng(0)
    x, time = rng.standard_normal((100, 3)), rng.exponential(size=100)
    grid = np.quantile(time, [0.5, 0.75, 0.9])
    predictions = survival.baseline_predictions("aalen", x, x, grid, time=time, event=time > 0)
    curves = survival.survival_function(predictions, grid, grid)
    assert_allclose(np.median(curves, axis=0), [0.5, 0.25, 0.1], atol=0.02)


def test_aalen_equals_lifelines_without_penalty_or_censoring():
    x, outcomes, _, _ = simulate(0)
    time = outcomes["time"]
    fit = AalenAdditiveFitter().fit(pd.DataFrame(x).add_prefix("x").assign(time=time), "time")
    hazards = fit.predict_cumulative_hazard(pd.DataFrame(0.2 * x).add_prefix("x")).iloc[[99, 199]]
    grid = [*hazards.index, time.max()]
    with pytest.warns(UserWarning, match="fit ends at time"):
        predictions = survival.baseline_predictions(
            "aalen", x, 0.2 * x, grid, time=time, event=time > 0, penalizer=0
        )
    assert_allclose(survival.survival_function(predictions, grid, grid[:2]), np.exp(-hazards.T))


@pytest.mark.parametrize("method", ["cox", "aalen"])
def test_baselines_take_the_estimators_tables(method):
    x, outcomes, grid, _ = simulate(0)
    table = pd.DataFrame({"a": x[:, 0], "ward": np.where(x[:, 1] > 0.5, "east", "west")})
    by_hand = np.c_[x[:, 0], x[:, 1] > 0.5]
    found, expected = (
        survival.baseline_predictions(method, one, one[:9], grid, **outcomes)
        for one in (table, by_hand)
    )
    assert_allclose(np.exp(found), np.exp(expected), atol=1e-6)
    table.loc[::7, "a"] = np.nan
    assert np.isfinite(survival.baseline_predictions(method, table, table, grid, **outcomes)).all()


def test_the_brier_score_on_the_last_day_of_follow_up():
    outcomes = {"time": [5, 15, 20, 20], "event": [1, 1, 0, 0]}
    score = survival.brier_score(np.repeat(PREDICTION, 4, axis=0), GRID, 20, **outcomes)
    assert score == pytest.approx((2 * 0.6**2 + 2 * 0.4**2) / 4)
    with pytest.raises(ValueError, match="not True or False"):
        survival.survival_function(PREDICTION, GRID, True)
