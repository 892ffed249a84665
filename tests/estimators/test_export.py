"""A glass box as JSON."""

import json

import numpy as np
import pandas as pd
import pytest
from glass_boxes import KINDS, fitted, table

from cen.estimators import CENRegressor, from_json


@pytest.mark.table
@pytest.mark.parametrize("kind", KINDS)
def test_json_holds_all_that_the_estimator_does(kind):
    model, X = fitted(kind), table(20, 4)
    text = model.to_json()
    json.loads(text, parse_constant=pytest.fail)
    loaded = from_json(text)
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert np.array_equal(loaded.explain(X).weights_interval(), model.explain(X).weights_interval())
    for view in (type(model).summary, type(model).terms, type(model).selection_.fget):
        pd.testing.assert_frame_equal(view(loaded), view(model))
    assert loaded.to_sql("t") == model.to_sql("t")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer keras-cen"),
        ("glass box", "box", '"format"'),
        ("CENClassifier", "eval", "lacks 'eval'"),
        ('"coefficients"', '"others"', "lacks 'coefficients'"),
        ('"state": {', '"state": ', "not the whole"),
        ('"pairs"', '"class"', "unknown keys"),
    ],
)
def test_damaged_json_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        from_json(fitted("binary").to_json().replace(old, new))


def test_a_parameter_that_json_cannot_hold_is_named():
    X = table(50, 0)[["age", "lab"]]
    model = CENRegressor(context=X.columns[:1], random_state=np.random.RandomState(0))
    with pytest.raises(TypeError, match="`random_state`"):
        model.fit(X, X["age"] % 3).to_json()
    assert list(from_json(model.set_params(random_state=0).to_json()).context) == ["age"]
