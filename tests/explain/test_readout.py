"""`cen.explain` describes the model as it is now, whatever changed since it was last explained."""

import collections
import types

import keras
import numpy as np
import pytest
from helpers import BACKEND, normal, numpy, scramble
from numpy.testing import assert_allclose

import cen
from cen._explain.watch import Watch

pytestmark = pytest.mark.tensor
ROWS = normal(8, 3)
FACTOR = 1.0


def after(first):
    x = keras.Input((3,))
    model = scramble(keras.Model(x, cen.layers.ContextualDense(1)(first(x))))
    model.compile("sgd", "mse")
    return model


def assert_follows(model, change):
    before = cen.explain(model, ROWS).scores
    change()
    expected = numpy(model(keras.ops.convert_to_tensor(ROWS)))
    assert np.abs(expected - before).max() > 0.01
    assert_allclose(cen.explain(model, ROWS).scores, expected, atol=1e-4)


def normalised(rows):
    layer = keras.layers.Normalization()
    layer.adapt(rows)
    return after(layer), layer


def test_load_weights(tmp_path):
    normalised(5 * ROWS + 3)[0].save_weights(tmp_path / "other.weights.h5")
    model = normalised(ROWS)[0]
    assert_follows(model, lambda: model.load_weights(tmp_path / "other.weights.h5"))


def test_adapt_inside_a_nested_model():
    inner, layer = normalised(ROWS)
    assert_follows(keras.Sequential([keras.Input((3,)), inner]), lambda: layer.adapt(ROWS + 3))


def test_a_layers_option():
    layer = keras.layers.Rescaling(1.0)
    assert_follows(after(layer), lambda: setattr(layer, "scale", 3.0))


def test_a_global(monkeypatch):
    model = after(keras.layers.Lambda(lambda x: x * FACTOR))
    assert_follows(model, lambda: monkeypatch.setitem(globals(), "FACTOR", 3.0))


def test_an_array_changed_in_place():
    shift = np.zeros(3, "float32")
    assert_follows(after(lambda x: x + shift), lambda: shift.fill(2))


def test_a_class_attribute():
    class Scale(keras.layers.Layer):
        factor = 1.0

        def call(self, x):
            return x * self.factor

    assert_follows(after(Scale()), lambda: setattr(Scale, "factor", 3.0))


@pytest.mark.parametrize("kind", [list, collections.deque])  # a deque cannot be looked into
@pytest.mark.parametrize("holder", [types.SimpleNamespace(), types.ModuleType("settings")])
def test_a_setting_in_a_closure(kind, holder):
    holder.factors = kind([1.0])
    model = after(keras.layers.Lambda(lambda x: x * holder.factors[0]))
    assert_follows(model, lambda: holder.factors.insert(0, 3.0))


def test_a_variable_that_the_model_does_not_own():
    factor = keras.Variable(1.0)
    assert_follows(after(keras.layers.Lambda(lambda x: x * factor)), lambda: factor.assign(3.0))


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch traces nothing")
def test_an_unchanged_model_is_traced_once(monkeypatch):
    model, traces = normalised(ROWS)[0], []
    model.fit(ROWS, ROWS[:, 0], verbose=0)
    model.predict_on_batch(ROWS)
    cen.explain(model, ROWS)
    monkeypatch.setattr("cen.layers._base.record", lambda *call: traces.append(call))
    model.predict_on_batch(ROWS)
    model.fit(ROWS, ROWS[:, 0], verbose=0)
    assert len(cen.explain(model, ROWS)) == len(ROWS)
    assert not traces


def test_stock_layers_keep_the_compiled_path():
    layers = keras.layers
    stack = [
        layers.Embedding(5, 3),
        layers.Bidirectional(layers.LSTM(2, return_sequences=True, dropout=0.1)),
        layers.BatchNormalization(),
        layers.Dense(2, "gelu", kernel_regularizer="l2"),
        cen.layers.ContextualCRF(2, allowed_transitions=np.eye(2, dtype=bool)),
    ]
    model = keras.Sequential([keras.Input((4,)), *stack])
    model.compile("adam", cen.losses.CRFLoss(), metrics=[cen.metrics.CRFAccuracy()])
    assert Watch(model, "").is_complete


def test_an_explained_model_still_saves(tmp_path):
    model = normalised(ROWS)[0]
    expected = cen.explain(model, ROWS).scores
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    assert_allclose(cen.explain(loaded, ROWS).scores, expected, atol=1e-6)
