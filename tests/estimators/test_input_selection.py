"""The second stage's solver, its residuals, and how often it keeps what is not there."""

import numpy as np
import pandas as pd
import pytest
from chance import assert_at_most, seeds
from mixed import listings
from numpy.testing import assert_allclose
from scipy import sparse, special

from cen._families import resolve
from cen.estimators import CENClassifier, CENRegressor
from cen.estimators._inputs import fitting, ridge
from cen.estimators._selection.likelihood import Sample
from cen.inputs import Text
from cen.inputs._reader import Design


def test_the_solver_matches_a_generalised_ridge_in_closed_form():
    rng, rows = np.random.default_rng(0), 90
    counts, dense, gaps = (
        rng.poisson(0.3, (40, 5)),
        rng.normal(2, 1, (40, 4)),
        rng.normal(size=(30, 4)),
    )
    places, z, y = np.arange(rows) % 41 - 1, rng.normal(size=(rows, 1)), rng.normal(size=(rows, 1))
    ones, arrays = np.ones(rows), [one.astype("float32") for one in (counts, dense, gaps)]
    sample = Sample(
        family=resolve("linear"),
        targets=y,
        weights=ones,
        counts=ones,
        groups=None,
        offset=0 * y,
        precision=ones,
    )
    features = ridge.Features(Design(sparse.csr_array(arrays[0]), *arrays[1:]), places)
    folds = ridge.Folds(sample, np.c_[np.arange(rows) % 3 > 0, ones > 0])
    found = ridge.Term(features, z, ones[:, None], folds).solve(np.zeros((rows, 2, 1)), 2.0)

    each = np.vstack([np.c_[counts, dense], np.zeros(9)])[places]
    each[:, 5:] -= each[:, 5:].mean(axis=0)
    design, penalty = np.c_[each, ones] * z, np.diag([features.variance / 2] * 9 + [0.01])
    penalty[5:9, 5:9] += 3 * rows * np.mean(z**2) * gaps.T @ gaps / 30
    for fold, own in enumerate(folds.fitted.T):
        solved = np.linalg.solve(design[own].T @ design[own] + penalty, design[own].T @ y[own])
        assert_allclose(found.scores[:, fold], design @ solved, atol=5e-3)


def test_left_out_scores_match_fits_without_each_row(monkeypatch):
    rng, seen = np.random.default_rng(0), []
    table = pd.DataFrame(rng.normal(size=(40, 4))).add_prefix("x")
    y = table.sum(axis=1) + rng.normal(size=40)
    left_out = fitting._left_out_scores
    monkeypatch.setattr(
        fitting, "_left_out_scores", lambda *a: seen.append(left_out(*a)) or seen[0]
    )
    options = {"inputs": {"text": Text()}, "context": [], "unpenalized": list(table)}
    CENRegressor(**options).fit(table.assign(text="a"), y)
    design = np.c_[table, np.ones(40)]
    expected = [
        design[i] @ np.linalg.lstsq(np.delete(design, i, 0), np.delete(y, i))[0] for i in range(40)
    ]
    assert_allclose(seen[0][:, 0] * y.std(ddof=0) + y.mean(), expected, atol=0.1)
    assert np.abs(design @ np.linalg.lstsq(design, y)[0] - expected).max() > 0.3


def draw(kind, seed):
    """A table whose title says nothing, or for "own part" changes no weight."""
    rng = np.random.default_rng([seed, 3])
    table, scores = listings(60 if kind == "small" else 300, seed, 3.0 * (kind == "own part"), 0)
    if kind in ("rare", "own part"):
        chances = special.expit(scores - 3 * (kind == "rare"))
        return CENClassifier, table, rng.random(len(table)) < chances
    y = scores + rng.standard_t(3 if kind == "heavy" else 50, len(table))
    if kind == "repeated":
        return CENRegressor, pd.concat([table[:100]] * 3, ignore_index=True), np.tile(y[:100], 3)
    return CENRegressor, table, y


@pytest.mark.filterwarnings("ignore:Not seen in training")
@pytest.mark.parametrize("kind", ["small", "heavy", "rare", "repeated", "own part"])
def test_few_false_terms_are_kept(kind):
    false = []
    for seed in seeds(20):
        estimator, table, y = draw(kind, seed)
        model = estimator(inputs={"title": Text()}).fit(table, y)
        kept = model.selection_.query("is_kept").index
        false.append(
            any(one.endswith("and title" if kind == "own part" else "title") for one in kept)
        )
    assert_at_most(false, 0.05)
