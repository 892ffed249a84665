"""`cen.explain` on every kind of model and input."""

import gc
import weakref

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import BACKEND, fixed_dense, normal, scramble, wrap
from numpy.testing import assert_allclose, assert_array_equal

import cen
from cen.layers import ContextualDense

pytestmark = [pytest.mark.tensor, pytest.mark.table]
CONTEXT, ATTRIBUTES = normal(10, 4), normal(10, 3)
INPUTS = [CONTEXT, ATTRIBUTES]


@pytest.fixture
def model():
    return scramble(wrap(ContextualDense(2)))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.network = keras.Sequential(
            [keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
        )
        self.head = ContextualDense(2)

    def call(self, inputs):
        return self.head(inputs[1], context=self.network(inputs[0]))


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, i):
        return (CONTEXT[4 * i : 4 * i + 4], ATTRIBUTES[4 * i : 4 * i + 4]), np.zeros(4)


def test_worked_example():
    explanation = cen.explain(fixed_dense([[2], [-1]], [0.5]), np.array([[3, 4]]))
    assert_array_equal(explanation.contributions, [[[6], [-4]]])
    assert_array_equal(explanation.scores, [[2.5]])


def test_subclassed_with_dropout_and_batch_normalisation():
    model = Subclassed()
    model.compile("adam", "mse")
    model.fit(INPUTS, normal(10, 2), verbose=0)
    scramble(model)
    assert_allclose(cen.explain(model, INPUTS).scores, model.predict_on_batch(INPUTS), atol=1e-5)


def test_a_nested_model_is_explained_in_the_values_it_receives(model):
    context, attributes = keras.Input((4,)), keras.Input((3,))
    outer = keras.Model([context, attributes], model([context, attributes * 2]))
    explanation = cen.explain(outer, INPUTS)
    assert_allclose(explanation.attributes, 2 * ATTRIBUTES)
    assert_allclose(explanation.scores, outer.predict_on_batch(INPUTS), atol=1e-5)


def test_image_context_as_a_list_or_a_dict():
    inputs = {"z_image": keras.Input((8, 8, 1), name="z_image"), "a": keras.Input((3,), name="a")}
    output = ContextualDense(1)(inputs["a"], context=keras.layers.Flatten()(inputs["z_image"]))
    data = {"z_image": normal(4, 8, 8, 1), "a": normal(4, 3)}
    listed = keras.Model(list(inputs.values()), output)
    expected = cen.explain(listed, list(data.values())).weights
    assert expected.shape == (4, 3, 1)
    assert_allclose(cen.explain(listed, data).weights, expected, atol=1e-7)
    assert_allclose(cen.explain(keras.Model(inputs, output), data).weights, expected, atol=1e-7)


@pytest.mark.parametrize("kind", ["small batches", "tensors", "tf.data", "PyDataset", "generator"])
def test_every_kind_of_input_gives_the_same(model, kind):
    if kind == "tf.data":
        import tensorflow as tf

        inputs = tf.data.Dataset.from_tensor_slices((tuple(INPUTS), np.zeros(10))).batch(4)
    else:
        inputs = {
            "small batches": [CONTEXT.astype(float), ATTRIBUTES],
            "tensors": [keras.ops.convert_to_tensor(one) for one in INPUTS],
            "PyDataset": Batches(),
            "generator": (Batches()[i] for i in range(3)),
        }[kind]
    explanation = cen.explain(model, inputs, batch_size=3)
    assert_allclose(explanation.scores, model.predict_on_batch(INPUTS), atol=1e-5)
    assert list(explanation.index) == list(range(10))


def test_batches_of_different_lengths_are_padded_and_marked():
    model = scramble(keras.Sequential([keras.Input((None, 3)), ContextualDense(1)]))
    explanation = cen.explain(model, iter([(normal(2, 2, 3),), (normal(1, 4, 3),)]))
    assert explanation.mask.sum(axis=1).tolist() == [2, 2, 4]
    assert_allclose(explanation.scores[:2, :2], model.predict_on_batch(normal(2, 2, 3)), atol=1e-5)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="only TensorFlow has string tensors")
def test_raw_text_as_context():
    text, attributes = keras.Input((1,), dtype="string"), keras.Input((3,))
    h = keras.layers.TextVectorization(vocabulary=["good", "bad"], output_mode="count")(text)
    h = keras.layers.Flatten()(h)
    model = scramble(keras.Model([text, attributes], ContextualDense(1)(attributes, context=h)))
    reviews = pd.Series(["good", "bad bad", "good"])
    weights = cen.explain(model, [reviews, pd.DataFrame(ATTRIBUTES[:3])]).weights
    assert_allclose(weights[0], weights[2])
    assert not np.allclose(weights[0], weights[1])


@pytest.mark.parametrize("rows", [1, 10])
def test_names_follow_the_columns_through_scaling_and_reordering(rows):
    left, right = keras.Input((3,)), keras.Input((3,))
    scaled = keras.layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])(right)
    output = ContextualDense(1)(keras.ops.take(scaled, [2, 0, 1], axis=1), context=left)
    index = pd.Index([f"p{i}" for i in range(rows)], name="patient")
    frames = [pd.DataFrame(np.zeros((rows, 3)), index, list(names)) for names in ("abc", "xyz")]
    explanation = cen.explain(keras.Model([left, right], output), frames)
    assert explanation.attribute_names == ["z", "x", "y"]
    pd.testing.assert_index_equal(explanation.index, index)


@pytest.mark.parametrize(
    "mix", [lambda x: keras.layers.Dense(3)(x), lambda x: x * x[:, :1]], ids=["dense", "product"]
)
def test_attributes_that_mix_columns_do_not_take_their_names(mix):
    x = keras.Input((3,))
    frame = pd.DataFrame([[0.0, 1.0, 2.0]], columns=list("abc"))
    explanation = cen.explain(keras.Model(x, ContextualDense(1)(mix(x))), frame)
    assert explanation.attribute_names == ["attribute 0", "attribute 1", "attribute 2"]


def test_a_context_frame_does_not_name_the_attributes():
    model = wrap(ContextualDense(1), (3,), (3,))
    explanation = cen.explain(model, [pd.DataFrame(ATTRIBUTES, columns=list("abc")), ATTRIBUTES])
    assert explanation.attribute_names[0] == "attribute 0"


def test_nullable_and_boolean_columns():
    frame = pd.DataFrame({"a": pd.array([3, None], "Int64"), "b": [True, False]}, index=["u", "v"])
    with pytest.warns(UserWarning, match=r"positions 1 \(labels 'v'\)"):
        explanation = cen.explain(fixed_dense([[2], [-1]], [0.5]), frame)
    assert explanation.scores[0, 0] == 5.5
    assert explanation.attribute_names == ["a", "b"]


def test_frames_with_different_indexes_are_refused(model):
    frames = [pd.DataFrame(CONTEXT), pd.DataFrame(ATTRIBUTES, index=range(9, -1, -1))]
    with pytest.raises(ValueError, match="another order"):
        cen.explain(model, frames)


def test_order_of_calls_does_not_matter():
    model = scramble(wrap(ContextualDense(2, encoder="variational")))
    first, _, again = (cen.explain(model, [CONTEXT[[i]], ATTRIBUTES[[i]]]) for i in (0, 1, 0))
    assert_array_equal(first.weights, again.weights)
    assert_array_equal(first.weights_std, again.weights_std)


def test_an_explanation_is_a_snapshot(model):
    attributes = ATTRIBUTES.copy()
    before, expected = cen.explain(model, [CONTEXT, attributes]), model.predict_on_batch(INPUTS)
    attributes[:] = 0
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.fit(INPUTS, normal(10, 2), verbose=0)
    after = cen.explain(model, INPUTS)
    assert_allclose(before.scores, expected, atol=1e-5)
    assert_allclose(after.scores, model.predict_on_batch(INPUTS), atol=1e-5)
    assert np.abs(after.weights - before.weights).max() > 1e-3


def test_explaining_does_not_keep_the_model_alive():
    layer = ContextualDense(2)
    model = wrap(layer)
    explanation = cen.explain(model, INPUTS, layer=layer)
    references = weakref.ref(model), weakref.ref(layer)
    del model, layer
    gc.collect()
    gc.collect()  # the model's death releases the cached read-out
    assert references[0]() is None
    assert len(explanation) == 10


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("which", [0, 1])
def test_rows_that_are_not_finite_are_named_and_harm_no_others(model, bad, which):
    inputs = [one.copy() for one in INPUTS]
    inputs[which][[2, 7], 0] = bad
    with pytest.warns(UserWarning, match="positions 2, 7 hold NaN"):
        explanation = cen.explain(model, inputs, batch_size=4)
    good = [0, 1, 3, 4, 5, 6, 8, 9]
    assert_allclose(explanation[good].scores, model.predict_on_batch(INPUTS)[good], atol=1e-5)


def test_choosing_among_several_layers():
    x, first, second = keras.Input((3,)), ContextualDense(1, name="a"), ContextualDense(2, name="b")
    model = keras.Model(x, [first(x), second(x)])
    assert cen.explain(model, ATTRIBUTES, layer="a").scores.shape == (10, 1)
    assert cen.explain(model, ATTRIBUTES, layer=second).scores.shape == (10, 2)
    with pytest.raises(ValueError, match="2 contextual layers: 'a', 'b'"):
        cen.explain(model, ATTRIBUTES)
    with pytest.raises(ValueError, match=r"does not call .* 'c'. Found: 'a', 'b'"):
        cen.explain(model, ATTRIBUTES, layer="c")
    with pytest.raises(ValueError, match="calls the layer 'a' 2 times"):
        cen.explain(keras.Model(x, first(x) + first(2 * x)), ATTRIBUTES)


def test_mistakes_are_named(model):
    plain = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    with pytest.raises(ValueError, match=r"no contextual layer. Found: 'Dense'"):
        cen.explain(plain, ATTRIBUTES)
    with pytest.raises(ValueError, match=r"each of the 3 attributes. Received 2"):
        cen.explain(model, INPUTS, attribute_names=["a", "b"])
    with pytest.raises(ValueError, match=r"each of the 2 outputs. Received 3"):
        cen.explain(model, INPUTS, output_names=["a", "b", "c"])
    with pytest.raises(ValueError, match="Repeated: 'a'"):
        cen.explain(model, INPUTS, attribute_names=["a", "b", "a"])
    with pytest.raises(ValueError, match=r"same number of rows. Received \[10, 9\]"):
        cen.explain(model, [CONTEXT, ATTRIBUTES[:9]])
    with pytest.raises(ValueError, match="no rows"):
        cen.explain(model, [CONTEXT[:0], ATTRIBUTES[:0]])
    with pytest.raises(ValueError, match="do not hold numbers: 'b'"):
        cen.explain(model, [CONTEXT[:1], pd.DataFrame({"a": [1], "b": ["1,5"], "c": [2]})])
    with pytest.raises(TypeError, match=r"np\.array"):
        cen.explain(model, [[1, 2, 3, 4], [1, 2, 3]])
    model.layers[-1].kernel.assign(np.full((3, 32), np.nan))
    with pytest.raises(ValueError, match="training went wrong"):
        cen.explain(model, INPUTS)


def test_only_long_runs_show_progress(model, capsys, monkeypatch):
    monkeypatch.setattr("cen._progress.DELAY_SECONDS", 1000)
    cen.explain(model, INPUTS, batch_size=2)
    monkeypatch.setattr("cen._progress.DELAY_SECONDS", 0)
    cen.explain(model, INPUTS, batch_size=2, verbose=False)
    assert "Explaining" not in capsys.readouterr().err
    cen.explain(model, INPUTS, batch_size=2)
    assert "5/5" in capsys.readouterr().err


def test_bfloat16_inputs_and_outputs():
    head = ContextualDense(1, "sigmoid")
    cast = keras.layers.Activation("linear", dtype="mixed_bfloat16")
    model = scramble(keras.Sequential([keras.Input((3,)), head, cast]))
    rows = keras.ops.cast(normal(64, 3), "bfloat16")
    explanation = cen.explain(model, rows)
    assert_allclose(explanation.attributes, normal(64, 3), rtol=0.01)
    y = keras.ops.cast(explanation.scores > 0, "bfloat16")
    assert cen.analysis.diagnose(model, rows, y).to_frame().loc["accuracy", "value"] == 1


def test_a_stream_that_may_be_endless_shows_progress_and_stops(monkeypatch, capsys):
    import tensorflow as tf

    model = fixed_dense(normal(3, 1), [0])
    hidden = tf.data.Dataset.from_tensor_slices(ATTRIBUTES).repeat().filter(lambda x: x[0] > 0)
    monkeypatch.setattr("cen._explain.batches.MAX_UNCOUNTED_BATCHES", 5)
    with pytest.raises(ValueError, match="never ends"):
        cen.explain(model, hidden.batch(2))
    assert len(cen.explain(model, hidden.take(10).batch(2))) == 10
    assert "Explaining" in capsys.readouterr().err
    with pytest.raises(ValueError, match="limit of 5 batches"):
        cen.explain(model, (ATTRIBUTES for _ in range(6)))
    assert len(list(cen.explain_batches(model, (ATTRIBUTES for _ in range(6))))) == 6
