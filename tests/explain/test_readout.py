"""`cen.explain` describes the model as it is now, whatever changed since it was last explained."""

import collections
import types

import keras
import numpy as np
import pytest
from helpers import BACKEND, normal, numpy, scramble
from numpy.testing import assert_allclose

import cen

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
    for batch_size in (4, 4, 8):  # a pass is now kept
        cen.explain(model, ROWS, batch_size=batch_size)
    change()
    expected = numpy(model(keras.ops.convert_to_tensor(ROWS)))
    assert np.abs(expected - before).max() > 0.01
    for batch_size in (8, 4):  # uncompiled, and compiled
        assert_allclose(cen.explain(model, ROWS, batch_size=batch_size).scores, expected, atol=1e-4)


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


@pytest.mark.parametrize("kind", [list, collections.deque])
@pytest.mark.parametrize("holder", [types.SimpleNamespace(), types.ModuleType("settings")])
def test_a_setting_in_a_closure(kind, holder):
    holder.factors = kind([1.0])
    model = after(keras.layers.Lambda(lambda x: x * holder.factors[0]))
    assert_follows(model, lambda: holder.factors.insert(0, 3.0))


def test_a_variable_that_the_model_does_not_own():
    factor = keras.Variable(1.0)
    assert_follows(after(keras.layers.Lambda(lambda x: x * factor)), lambda: factor.assign(3.0))


def test_a_new_attribute():
    class Scale(keras.layers.Layer):
        def call(self, x):
            return x * getattr(self, "factor", 1.0)

    layer = Scale()
    assert_follows(after(layer), lambda: setattr(layer, "factor", 3.0))


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch traces nothing")
def test_many_batches_are_traced_once():
    calls = []
    model = after(keras.layers.Lambda(lambda x: calls.append(1) or x))
    calls.clear()
    assert len(cen.explain(model, ROWS, batch_size=2)) == len(ROWS)
    assert len(calls) == 1


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.head, self.factor = cen.layers.ContextualDense(1), 2.0

    def call(self, x):
        return self.head(keras.ops.tanh(x) * self.factor)


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch traces nothing")
@pytest.mark.parametrize("is_subclassed", [False, True])
def test_a_kept_pass_follows_the_weights_without_a_new_trace(is_subclassed, monkeypatch):
    model = Subclassed() if is_subclassed else normalised(ROWS)[0]
    model.compile("sgd", "mse")
    model.predict_on_batch(ROWS)
    for _ in range(4):
        cen.explain(model, ROWS)
    monkeypatch.setattr("cen._explain.readout.recording", None)
    for seed in (1, 2):
        expected = scramble(model, seed=seed).predict_on_batch(ROWS)
        assert_allclose(cen.explain(model, ROWS).scores, expected, atol=1e-5)


def test_training():
    model = after(keras.layers.Identity())
    assert_follows(model, lambda: model.fit(ROWS, 9 + ROWS[:, 0], epochs=3, verbose=0))


def test_batches_share_one_copy_of_the_atoms_until_the_model_is_trained():
    model = after(keras.layers.Identity())
    batches = cen.explain_batches(model, ROWS, batch_size=2)
    first, second = next(batches), next(batches)
    assert np.shares_memory(first.atoms, second.atoms)
    before = first.scores.copy()
    scramble(model, seed=1)
    assert_allclose(next(batches).scores, model.predict_on_batch(ROWS[4:6]), atol=1e-5)
    assert_allclose(first[:].scores, before)


def test_an_explained_model_still_saves(tmp_path):
    model = normalised(ROWS)[0]
    expected = cen.explain(model, ROWS).scores
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    assert_allclose(cen.explain(loaded, ROWS).scores, expected, atol=1e-6)
