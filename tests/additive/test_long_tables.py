"""Sums over cells of distinct values must equal those over the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cen.estimators import CENRegressor
from cen.estimators._fitting import repeats
from cen.estimators._selection import cells
from cen.estimators._selection.likelihood import Likelihood
from cen.estimators._selection.tuning import TUNING


def policies(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": np.where(rng.random(rows) < 0.05, np.nan, rng.integers(18, 60, rows)),
            "power": rng.integers(9, size=rows),
            "region": rng.choice([*"abcd"], rows, p=[0.5, 0.3, 0.197, 0.003]),
            "density": rng.lognormal(size=rows).round(1),
        }
    )
    age = (table["age"].fillna(30) - 40) / 15
    scores = age**2 / 2 + 0.1 * table["power"] * (table["region"] == "b") - 1
    return table, rng.poisson(np.exp(scores) * rng.gamma(2, 0.5, rows)), rng


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
@pytest.mark.parametrize("extra", [None, "sample_weight", "counts", "groups"])
def test_cells_give_the_fit_that_rows_give(family, extra, monkeypatch):
    table, y, rng = policies(3000)
    arguments = {extra: rng.integers(1, 400 if extra == "groups" else 4, 3000)} if extra else {}

    def fit():
        return CENRegressor(family=family, encoder="additive").fit(table, y, **arguments)

    expected, sizes, gram = fit(), [], cells.Cells.gram
    monkeypatch.setattr(TUNING, "long_table", 0)
    monkeypatch.setattr(
        cells.Cells, "gram", lambda own, weights: sizes.append(own._size) or gram(own, weights)
    )
    found = fit()
    assert max(sizes) > 100
    assert_allclose(found.predict(table), expected.predict(table), rtol=1e-3, atol=1e-3)
    found, expected = found.summary(), expected.summary()
    assert_allclose(found["std_error"], expected["std_error"], rtol=3e-3)
    assert_allclose(found["dof"], expected["dof"], rtol=0.03)


def test_large_leverages_are_exact_and_small_ones_close():
    rng = np.random.default_rng(0)
    levels = np.r_[rng.integers(3, size=20_000), 3, 3, 4].astype("int32")
    design = cells.Cells([cells._Block(levels, np.eye(5), np.arange(5))], np.array([0, 5]))
    counts = np.bincount(levels)
    found = design.leverages(np.diag(1 / counts), np.ones(len(levels)))
    assert_allclose(found[-3:], [0.5, 0.5, 1])
    assert_allclose(found, 1 / counts[levels], atol=1e-3)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_slab_of_a_long_table_shows_whether_it_has_copies(copies, monkeypatch):
    monkeypatch.setattr(repeats, "_SLAB", 400)
    rng = np.random.default_rng(0)
    values, errors = (rng.normal(size=(2000, *shape)) for shape in ((4,), (2, 1)))
    order = rng.permutation(2000 * copies) % 2000
    found = repeats._near_copies(
        values[order] + rng.normal(0, 1e-3, (len(order), 4)), errors[order]
    )
    assert found is None if copies == 1 else np.mean(np.bincount(found) == 2) > 0.95


def test_the_fit_reads_the_encoded_table_without_a_copy(monkeypatch):
    shared, start = [], Likelihood.__init__

    def watched(own, values, sample):
        start(own, values, sample)
        shared.append(np.shares_memory(own.values, values))

    monkeypatch.setattr(Likelihood, "__init__", watched)
    CENRegressor(family="poisson", encoder="additive").fit(*policies(300)[:2])
    assert shared == [True]
