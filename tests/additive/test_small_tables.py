"""Curves that only have evidence together, and classes that are nearly separable."""

import numpy as np
import pandas as pd
import pytest
from chance import assert_at_least, assert_at_most, seeds
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from cen.estimators import CENClassifier, CENRegressor
from cen.estimators._selection import weak
from cen.estimators._selection.fitting import WEAK
from cen.estimators._selection.tuning import TUNING


def test_many_weak_curves_are_found_together(monkeypatch):
    def error(seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (1200, 16))
        truth = 0.5 * (x**2).sum(axis=1)
        model = CENRegressor().fit(x[:200], truth[:200] + rng.normal(size=200))
        return np.mean((model.predict(x) - truth)[200:] ** 2), WEAK in model.selection_.index

    errors, are_kept = np.transpose([error(seed) for seed in seeds(12)])
    monkeypatch.setattr(weak, "with_weak_curves", lambda search: (search, 0, 1))
    assert_at_least(are_kept, 0.7)
    assert errors.mean() < 0.9 * np.mean([error(seed)[0] for seed in seeds(12)])


def test_weak_curves_leave_a_straight_columns_weight_unshrunk():
    def weight(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(400, 8))
        scores = x[:, 0] + 0.55 * np.sum(np.abs(x[:, 2:]) - 0.8, axis=1)
        model = CENClassifier().fit(x, scores + rng.logistic(size=400) > 0)
        return model.summary()["weight"].iloc[0], WEAK in model.selection_.index

    weights, are_kept = np.transpose([weight(seed) for seed in seeds(25)])
    assert_at_least(are_kept, 0.7)
    assert abs(weights.mean() - 1) < 3.3 * weights.std() / 5


@pytest.mark.parametrize("case", ["30 rows", "heavy tails", "a rare class", "repeated rows"])
def test_a_straight_truth_gets_no_weak_curves(case):
    def is_kept(seed):
        rng, rows = np.random.default_rng(seed), 30 if case == "30 rows" else 150
        x = rng.lognormal(size=(rows, 3)) if case == "heavy tails" else rng.normal(size=(rows, 3))
        y = x[:, 0] - x[:, 1] / 2 + rng.standard_t(3, rows)
        if case == "a rare class":
            return CENClassifier().fit(x, y > np.quantile(y, 0.92)).selection_.index
        times = 3 if case == "repeated rows" else 1
        return CENRegressor().fit(x.repeat(times, 0), y.repeat(times)).selection_.index

    assert_at_most([WEAK in is_kept(seed) for seed in seeds(25)], 0.04)


def test_the_left_out_loss_is_that_of_refitting(monkeypatch):
    rng, found = np.random.default_rng(0), []
    x = rng.normal(size=(90, 2))
    y = np.argmax(np.c_[x, 0 * x[:, 0]] + rng.gumbel(size=(90, 3)), axis=1)
    monkeypatch.setattr(weak, "relaxed", lambda own: found.append(weak.left_out_losses(own)) or own)
    model = CENClassifier(context=[], unpenalized=["a", "b"])
    model.fit(table := pd.DataFrame(x, columns=["a", "b"]), y)
    refits = (LogisticRegression(C=1e6).fit(np.delete(x, i, 0), np.delete(y, i)) for i in range(90))
    expected = [-one.predict_log_proba(x[[i]])[0, y[i]] for i, one in enumerate(refits)]
    optimism = np.mean(expected) - log_loss(y, model.predict_proba(table))
    assert abs(found[0].mean() - np.mean(expected)) < 0.1 * optimism


def test_nearly_separable_classes_are_shrunk_less(monkeypatch):
    def loss(seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=1120)
        x = rng.normal(size=(1120, 30)) + rng.normal(0, 0.9, (3, 30))[y]
        model = CENClassifier(context=[]).fit(x[:120], y[:120])
        return -special.log_softmax(model.decision_function(x), 1)[range(1120), y][120:].mean()

    widened = np.mean([loss(seed) for seed in seeds(5)])
    monkeypatch.setattr(TUNING, "widenings", 0)
    assert widened < 0.8 * np.mean([loss(seed) for seed in seeds(5)])


def test_steps_that_separate_the_classes_are_kept_and_nothing_else():
    def kept(seed):
        x = np.random.default_rng(seed).lognormal(size=(300, 4))
        model = CENClassifier().fit(x, (x[:, 0] > 1) & (x[:, 1] > 0.6))
        return set(model.selection_.query("is_kept").index) - {WEAK}

    found = [kept(seed) for seed in seeds(30)]
    assert_at_least([one >= {"column 0", "column 1"} for one in found], 0.95)
    assert_at_most([bool(one - {"column 0", "column 1"}) for one in found], 0.05)
