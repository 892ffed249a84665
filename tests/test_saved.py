"""Files that earlier releases wrote still open, whole. Never regenerate them."""

import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import BACKEND, ROOT

import cen

SAVED = ROOT / "tests" / "saved"


def files(pattern):
    paths = sorted(SAVED.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}-{path.stem}"
    )


def check(explanation, expected):
    for name in ("weights", "bias", "contributions", "attention", "weights_std", "transitions"):
        assert (getattr(explanation, name) is not None) == (name in expected)
        if name in expected:
            np.testing.assert_allclose(getattr(explanation, name), expected[name], atol=2e-5)


@pytest.mark.tensor
@files("*.keras")
def test_models(path):
    model = keras.saving.load_model(path, compile=BACKEND == "tensorflow")
    expected = dict(np.load(path.with_suffix(".npz")))
    inputs = [expected["context"], expected["attributes"]]
    np.testing.assert_allclose(model.predict_on_batch(inputs), expected["output"], atol=2e-5)
    check(cen.explain(model, inputs), expected)
    if BACKEND == "tensorflow":
        assert model.test_on_batch(inputs, expected["targets"]) == pytest.approx(
            expected["loss"], rel=1e-4
        )


@files("*.explanation")
def test_explanations(path):
    explanation = pickle.loads(path.read_bytes())
    check(explanation, dict(np.load(path.with_suffix(".npz"))))
    assert len(explanation.to_frame())


@files("*.estimator")
def test_estimators(path):
    estimator, table = pickle.loads(path.read_bytes()), pd.read_csv(path.with_name("table.csv"))
    expected = dict(np.load(path.with_suffix(".npz")))
    check(estimator.explain(table), expected)
    np.testing.assert_allclose(estimator.predict(table), expected["output"], atol=1e-8)


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade keras-cen"):
        cen.estimators.CENRegressor().__setstate__({"_format": 99})
