"""Curves and scores for hazards, against quadrature, brute force and lifelines."""

import numpy as np
import pytest
from chance import assert_rate, seeds
from helpers import normal
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import integrate

import cen
from cen import survival
from cen.survival import _concordance

GRID = np.array([1, 2.5, 4])
LOGS = 0.7 * normal(60, 2, 3) - 1.5


def sample(rows, seed=0, digits=9):
    """The true log hazards, and censored outcomes."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(-1.7, 0.8, (rows, 2, 1)) + np.zeros(3)
    times = np.c_[rng.uniform(0, 8, rows), rng.exponential(np.exp(-logs[..., 0]))]
    return logs, {"time": times.min(axis=1).round(digits), "event": times.argmin(axis=1)}


def test_curves_equal_quadrature():
    fine = np.linspace(0, 4, 40_001)
    hazards = np.exp(LOGS[:5].astype(float))[..., np.searchsorted(GRID, fine)]
    alive = np.exp(-integrate.cumulative_trapezoid(hazards.sum(axis=1), fine, initial=0))
    incidence = integrate.cumulative_trapezoid(hazards * alive[:, None], fine, initial=0)
    at = [0, 7_000, 10_000, 31_000, 40_000]
    assert_allclose(survival.survival_function(LOGS[:5], GRID, fine[at]), alive[:, at], atol=1e-4)
    found = survival.cumulative_incidence(LOGS[:5], GRID, fine[at])
    assert_allclose(found, incidence[..., at], atol=1e-4)
    area = np.trapezoid(alive[:, :31_001], fine[:31_001])
    assert_allclose(survival.restricted_mean_time(LOGS[:5], GRID, horizon=3.1), area, atol=1e-3)
    medians = np.where(alive[:, -1] < 0.5, fine[(alive < 0.5).argmax(axis=1)], np.inf)
    assert_allclose(survival.median_time(LOGS[:5], GRID), medians, atol=1e-3)


@pytest.mark.parametrize("scale", [1, 30, 1000])
def test_incidences_and_survival_sum_to_one(scale):
    logs, times = scale * normal(200, 3, 3), [0, 0.3, 2.5, 4, 99]
    incidence = survival.cumulative_incidence(logs, GRID, times)
    assert_allclose(incidence.sum(axis=1) + survival.survival_function(logs, GRID, times), 1)
    assert (np.diff(incidence) >= 0).all()


def test_other_models_incidences_come_back():
    incidence = survival.cumulative_incidence(LOGS, GRID, GRID)
    assert_allclose(survival.predictions_from_incidence(incidence, GRID), LOGS, atol=1e-6)
    with pytest.raises(ValueError, match="never fall"):
        survival.predictions_from_incidence(incidence[..., ::-1], GRID)


@pytest.mark.filterwarnings("ignore")  # lifelines' own
def test_calibration_equals_lifelines():
    logs, seen = sample(300)
    line = survival.calibration(logs, GRID, 3, **seen, num_groups=1, cause=2).iloc[0]
    fit = AalenJohansenFitter().fit(seen["time"], seen["event"], 2)
    share, variance = fit.cumulative_density_.loc[:3].iloc[-1, 0], fit.variance_.loc[:3].iloc[-1]
    assert line["observed"] == pytest.approx(share)
    assert line["upper"] - line["lower"] == pytest.approx(3.92 * variance**0.5, rel=0.02)
    logs, seen = sample(300, digits=1)
    line = survival.calibration(logs, GRID, 3, **seen, num_groups=1).iloc[0]
    fit = KaplanMeierFitter().fit(seen["time"], seen["event"] > 0)
    expected = [fit.predict(3), *fit.confidence_interval_.loc[:3].iloc[-1]]
    assert_allclose(line[["observed", "lower", "upper"]], expected, atol=1e-6)


@pytest.mark.parametrize("rows", [40, 300])
def test_the_incidences_interval_covers(rows):
    truth = survival.cumulative_incidence(sample(100_000)[0], GRID, 2)[:, 0].mean()
    covered = []
    for seed in seeds(800):
        logs, seen = sample(rows, seed)
        line = survival.calibration(logs, GRID, 2, **seen, num_groups=1, cause=1).iloc[0]
        covered.append(line["lower"] <= truth <= line["upper"])
    assert_rate(covered, 0.95)


def test_a_causes_brier_score_is_that_of_the_uncensored_rows():
    rng = np.random.default_rng(0)
    logs = sample(20_000)[0]
    times = rng.exponential(np.exp(-logs[..., 0]))
    time, cause, end = times.min(axis=1), times.argmin(axis=1) + 1, rng.uniform(0, 8, 20_000)
    seen = {"time": np.minimum(time, end), "event": cause * (time < end)}
    for code in (1, 2):
        risk = survival.cumulative_incidence(logs, GRID, [1, 3])[:, code - 1]
        expected = np.mean((((time[:, None] <= [1, 3]) & (cause == code)[:, None]) - risk) ** 2, 0)
        found = survival.brier_score(logs, GRID, [1, 3], **seen, cause=code)
        assert_allclose(found, expected, atol=0.003)


def test_a_causes_concordance_equals_the_sum_over_pairs():
    logs, seen = sample(120, digits=1)
    logs, (time, code) = logs.round(), seen.values()
    risk = survival.cumulative_incidence(logs, GRID, 3)[:, 0, 0]

    def uncensored(t):
        steps = np.unique(time[time <= t])
        return np.prod(
            [1 - np.mean(time[(time > s) | ((time == s) & (code == 0))] == s) for s in steps]
        )

    before = [uncensored(t - 0.01) if t < 3.05 else 0 for t in time]
    agreeing = total = 0
    for i in np.flatnonzero((code == 1) & (time <= 3)):
        for j in range(120):
            weight = 0
            if time[j] > time[i] or (time[j] == time[i] and code[j] == 0):
                weight = 1 / before[i] ** 2
            elif code[j] == 2:
                weight = 1 / (before[i] * before[j])
            agreeing, total = (
                agreeing + weight * (1 + np.sign(risk[i] - risk[j])) / 2,
                total + weight,
            )
    found = survival.incidence_concordance(logs, GRID, 3, **seen, cause=1)
    assert found == pytest.approx(agreeing / total)
    table = survival.score_table({"true": logs}, GRID, **seen, times=[1, 3], cause=1)
    assert table.loc["true", "c_index"] == pytest.approx(found)


def test_concordance_compares_only_rows_that_had_entered():
    rng = np.random.default_rng(0)
    entry, risk, event = rng.integers(5, size=80), rng.integers(6, size=80), rng.random(80) < 0.6
    time = entry + rng.integers(1, 6, 80)
    t = time[:, None]
    pairs = event[:, None] & (entry < t) & ((time > t) | ((time == t) & ~event))
    expected = np.mean((1 + np.sign(risk[:, None] - risk))[pairs]) / 2
    assert _concordance.harrell(time, event, risk, np.ones(80), entry) == pytest.approx(expected)


def test_codes_must_match_the_predictions():
    logs, seen = sample(60)
    with pytest.raises(ValueError, match="from 1 to 2"):
        survival.brier_score(logs, GRID, 1, **seen, cause=3)
    with pytest.raises(ValueError, match="code 4"):
        survival.brier_score(logs, GRID, 1, time=seen["time"], event=2 * seen["event"])
    with pytest.raises(ValueError, match="CENHazard"):
        survival.brier_score(logs[:, :1], GRID, 1, **seen)


def test_the_plots_draw_the_figures():
    logs, seen = sample(200)
    arms = np.arange(200) % 2
    ax = cen.analysis.plot_cumulative_incidence(logs, GRID, groups=arms, cause_names=["$a$", "b"])
    expected = survival.cumulative_incidence(logs[1::2], GRID, 4)[:, 0].mean()
    assert ax.lines[2].get_ydata()[-1] == pytest.approx(expected)
    assert ax.get_legend().get_texts()[3].get_text() == "1: b"
    ax = cen.analysis.plot_calibration(logs, GRID, 2, **seen, num_groups=3, cause=2)
    table = survival.calibration(logs, GRID, 2, **seen, num_groups=3, cause=2)
    assert_allclose(ax.containers[0][0].get_ydata().astype(float), table["observed"])
    assert "Aalen-Johansen" in ax.get_ylabel()
