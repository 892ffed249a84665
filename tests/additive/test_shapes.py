"""Steps, skewed columns, confounders, the screening, and the blend with a network."""

import numpy as np
import pandas as pd
import pytest
from chance import assert_at_most, seeds
from numpy.testing import assert_allclose
from tables import patients

from cen._additive import bases, terms
from cen._families import resolve
from cen.estimators import CENClassifier, CENRegressor
from cen.estimators._selection import screening
from cen.estimators._selection.candidates import Candidates, Role


def test_a_jump_is_placed_between_the_two_rows_beside_it():
    for seed in seeds(3):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2000, 2))
        truth = 2.0 * (x[:, 0] > 0.377)
        model = CENRegressor(encoder="additive").fit(x, truth + rng.normal(0, 0.2, 2000))
        assert np.abs(model.predict(x) - truth).max() < 0.2


def test_a_jump_whose_place_is_unsure_rises_across_the_likely_places():
    shares = []
    for seed in seeds(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1000, 1))
        model = CENClassifier(encoder="additive")
        model.fit(x, rng.random(1000) < np.where(x[:, 0] > 1.5, 0.5, 0.15))
        risks = model.predict_proba(np.sort(x, axis=0))[:, 1]
        shares.append(np.diff(risks).max() / np.ptp(risks))
    assert np.mean(shares) < 0.3


def test_noise_seldom_gets_a_jump():
    found = []
    for seed in seeds(40):
        rng = np.random.default_rng(seed)
        model = CENClassifier(encoder="additive")
        model.fit(rng.normal(size=(200, 3)), rng.random(200) < 0.15)
        found.append(any(term.is_step for term in model._fitted.additive.in_use))
    assert_at_most(found, 0.02)


def test_two_skewed_columns_are_not_multiplied_far_out():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(6000, 2))
    truth, x = np.tanh(logs).prod(axis=1), np.exp(2 * logs)
    model = CENRegressor(encoder="additive").fit(x[:400], (truth + rng.normal(0, 0.3, 6000))[:400])
    assert np.mean((model.predict(x) - truth) ** 2) < 0.1 * truth.var()


def test_screening_in_cells_equals_sums_over_rows():
    rng = np.random.default_rng(0)
    values = rng.integers(9, size=(3, 500)) - 4.0
    roles = [
        Role(name=str(i), scales=np.ones(1), is_numeric=True, is_context=True, position=i)
        for i in range(3)
    ]
    directions = resolve("linear").directions(np.zeros(1))
    candidates = Candidates(roles, values, np.ones(500), directions)
    pairs = candidates.pairs([])
    tried = [*candidates.curves(), *pairs, *candidates.refinements(pairs)]
    assert {len(term.bases) for term in tried} == {1, 2, 3}
    slopes, curvatures = rng.normal(size=500) + values.prod(axis=0), rng.uniform(1, 2, 500)
    derivatives = np.array([[slopes], [curvatures]])
    found = screening.screen(candidates.marginals, tried, derivatives, lambda term: 2.0)
    for term, test in found.items():
        features = terms.features([term], lambda b: bases.Basis.at(b, values), np.ones((1, 500)))
        scores, growth = features @ slopes, 1 + test.variance * (features**2 @ curvatures)
        evidence = np.sum(scores**2 / 2 * test.variance / growth - np.log(growth)) / 2
        assert test.evidence == pytest.approx(evidence)


def test_a_curve_that_decides_who_is_treated_is_adjusted_for_however_weak():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 2)), columns=["age", "other"])
    table["dose"] = table["age"] ** 2 + rng.normal(0, 0.5, 400)
    y = table["dose"] + rng.normal(size=400)
    model = CENRegressor(encoder="additive", unpenalized="dose").fit(table, y)
    assert model.selection_.loc["age", "is_kept"]
    # Only the dose's own noise, of 0.5, is left to estimate its effect from.
    assert model.summary().loc["dose", "std_error"] == pytest.approx(1 / 0.5 / 20, rel=0.2)


def test_a_networks_share_scales_the_scores_and_leaves_the_contributions():
    table, score = patients()
    model = CENRegressor(encoder="additive").fit(table, score + (table["age"] / 10 - 6) ** 2)
    before = model.explain(table)
    model._hold(model._fitted.replace(additive=model._fitted.additive.sharing_with_network(0.3)))
    after = model.explain(table)
    assert_allclose(after.scores, 0.7 * before.scores, atol=1e-9)
    assert_allclose(model.predict(table), after.scores[:, 0], atol=1e-9)
    assert_allclose(after.contributions, before.contributions, atol=1e-9)
