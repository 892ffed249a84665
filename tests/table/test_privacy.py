"""A stored model names no one."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import cen
from cen import _rounding
from cen.estimators import CENClassifier

pytestmark = pytest.mark.table


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "doctor": [*map("Person{}x".format, range(50)), *rng.choice(["Ada", "Bo"], 950)],
            "ward": ["Person0y", *rng.choice(["east", "west"], 999)],
            "income": rng.lognormal(10, 1, 1000).round(),
            "id": rng.integers(10**8, 10**9, 1000),
        }
    )
    risk = 2 * np.sin(table["id"] / 1e8) + 4 * (table["income"] > 30000) - 1
    return CENClassifier(encoder="additive").fit(table, risk > rng.logistic(size=1000)), table


def test_no_rare_name_is_kept(fitted):
    model, table = fitted
    others = table[-5:]
    stored = [model.to_json(), model.to_sql("t"), model.terms().to_csv(), repr(model.summary())]
    stored += [cen.explore(model, others)._repr_html_()]
    stored += [repr(pickle.dumps(one)) for one in (model, model.explain(others))]
    assert all("ada" in one.lower() for one in stored)
    assert not any("person0" in one.lower() or "person1" in one.lower() for one in stored)
    assert np.ptp(model.explain(table[1:]).contributions[:49, 0]) == 0


def test_no_number_of_one_person_and_no_small_count_is_kept(fitted):
    model, table = fitted
    terms = model.terms()
    assert not terms["rows"].between(1, 4).any()
    for name in ("income", "id"):
        coder, additive = model._fitted.columns.coders[name], model._fitted.additive
        knots = [b.knots for t in additive.terms for b in t.bases if b.column.name == name]
        kept = np.r_[np.concatenate(knots) + coder.mean, coder.knots, coder.usual, coder.limits]
        kept = np.r_[kept, terms.loc[terms["column"] == name, "value"].dropna()]
        assert len(kept) > 40
        assert np.abs(kept[:, None] - table[name].to_numpy()).min() > 1e-3


@pytest.mark.filterwarnings("ignore:Not seen in training")
def test_nor_is_a_value_that_stands_alone():
    table = pd.DataFrame({"bonus": [48213.57] + [0] * 199, "pay": np.r_[[2345678] * 3, 3:200]})
    model = CENClassifier().fit(table, np.arange(200) % 2)
    assert not re.search(r"48213\.5|2345678", model.to_json() + model.terms().to_csv())


def test_the_number_between_two_has_the_fewest_digits():
    rng = np.random.default_rng(0)
    low = rng.integers(-5000, 5000, 300)
    high = low + rng.integers(2, 45, 300)
    for a, b, found in zip(low, high, _rounding.between(low / 100, high / 100), strict=True):
        zeros = [len(f"{n:05d}") - len(f"{n:05d}".rstrip("0")) for n in range(a + 1, b)]
        assert a < 100 * found < b
        assert round(100 * found, 6) % 10 ** min(max(zeros), 2) == 0
