"""Inputs whose row labels disagree are never paired."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import wrap
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import outcomes, patients

import cen
from cen.estimators import CENClassifier, CENHazard, CENRegressor

pytestmark = pytest.mark.table
X, Y = (one.reset_index(drop=True) for one in patients(120))
SHUFFLED, CURES = Y.sort_values(), r"\.loc\[.*\.index\].*\.to_numpy\(\)"
MODEL = CENRegressor(context=[]).fit(X, Y)
CALLS = {
    "sorted X": lambda: CENRegressor().fit(X.sort_values("age"), Y),
    "shifted": lambda: CENRegressor().fit(X[10:110], Y[20:120]),
    "weights": lambda: CENRegressor().fit(X, Y, SHUFFLED.abs()),
    "groups": lambda: CENRegressor().fit(X, Y, groups=SHUFFLED.rank() // 5),
    "beside an array": lambda: CENRegressor().fit(X.to_numpy(), Y, SHUFFLED.abs()),
    "survival": lambda: CENHazard().fit(X, outcomes(SHUFFLED)),
    "score": lambda: MODEL.score(X, SHUFFLED),
    "by": lambda: MODEL.effect(X, "age", (50, 60), by=SHUFFLED > 0),
    "diagnose": lambda: cen.analysis.diagnose(MODEL, X, SHUFFLED),
    "explore": lambda: cen.explore(MODEL, X, SHUFFLED),
    "hazards": lambda: cen.survival.make_hazard_targets(time=Y.abs(), event=SHUFFLED > 0),
    "targets": lambda: cen.survival.make_targets(time=Y.abs(), event=SHUFFLED > 0),
    "two inputs": lambda: cen.explain(
        wrap(cen.layers.ContextualDense(1), (1,), (1,)), [X[["age"]], SHUFFLED.to_frame()]
    ),
}


@pytest.mark.parametrize("case", CALLS)
def test_labels_that_disagree_are_refused_with_both_cures(case):
    with pytest.raises(ValueError, match=CURES):
        CALLS[case]()


def test_a_plain_index_goes_with_other_labels():
    for table, y in ((X, Y.set_axis(range(7, 127))), (X.rename(index="p{}".format), Y)):
        assert_allclose(CENRegressor(context=[]).fit(table, y).predict(X), MODEL.predict(X))
    assert cen.analysis.diagnose(MODEL, X.loc[SHUFFLED.index], SHUFFLED.to_numpy()).verdict


def test_polars_and_arrow_are_read_as_pandas_is():
    table = pl.from_pandas(X)
    named = CENRegressor(context=[]).fit(table, pl.Series("price", Y.to_numpy()))
    assert named.explain(table).output_names == ["price"]
    both = pl.DataFrame({"a": Y.to_numpy(), "b": -3 * Y.to_numpy()})
    model = CENRegressor(context=[]).fit(table, both)
    assert model.score(table, both["b", "a"]) == pytest.approx(MODEL.score(X, Y))
    page = cen.explore(MODEL, pa.Table.from_pandas(X), pa.array(Y), rows=20)
    assert page._html == cen.explore(MODEL, X, Y, rows=20)._html


def test_explain_takes_estimators_pipelines_and_searches():
    assert_allclose(cen.explain(MODEL, X).scores[:, 0], MODEL.predict(X))
    pipeline, table = make_pipeline(StandardScaler(), CENRegressor()), X[["age", "dose"]]
    search = GridSearchCV(pipeline, {"cenregressor__context": [[]]}, cv=2).fit(table, Y)
    assert_allclose(cen.explain(search, table).scores[:, 0], search.predict(table))


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (CENRegressor, Y.to_frame("y")),
        (CENClassifier, (Y > 0).to_frame("y")),
        (CENHazard, outcomes(Y)),
    ],
)
def test_rows_of_only_commas_are_dropped(kind, y):
    text = pd.concat([X, y], axis=1).to_csv(index=False)
    read = pd.read_csv(io.StringIO(text + ("," * (4 + y.shape[1]) + "\n") * 3))
    pairs = [(one[list(X)], one[list(y)].squeeze()) for one in (read, read[:-3])]
    found, expected = (kind(context=[]).fit(*pair) for pair in pairs)
    assert_allclose(found.explain(X).scores, expected.explain(X).scores)
    assert found.score(*pairs[0]) == expected.score(X, y.squeeze())


@pytest.mark.parametrize(
    ("text", "message"),
    [(X.to_csv(sep=";"), "sep="), ("Patients,,,,,\n" + X.to_csv(), "skiprows=")],
    ids=["semicolons", "title"],
)
def test_a_misread_file_is_named_as_such(text, message):
    table = pd.read_csv(io.StringIO(text))
    for call in (MODEL.predict, lambda one: CENRegressor().fit(one, np.full(len(one), np.nan))):
        with pytest.raises(ValueError, match=message):
            call(table)
