"""The default form: what it learns, what it is indifferent to, and its formulas."""

import keras
import numpy as np
import pytest
from helpers import gradients, normal, numpy, scramble, wrap
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LogisticRegression

import cen
from cen import _backend
from cen.layers import ContextualDense, ContextualHazard, ContextualPooling, ContextualSurvival
from cen.layers._attributes_first import shrinkage
from cen.layers._attributes_first.gradients import charge_by_residuals
from cen.layers._attributes_first.running import Batch

pytestmark = pytest.mark.tensor


def fit(layer, context, attributes, y, loss="mse", epochs=10, optimizer=None, batch=32):
    inputs = [keras.Input(one.shape[1:]) for one in (context, attributes)]
    model = keras.Model(inputs, layer(inputs[1], context=keras.layers.Dense(32, "relu")(inputs[0])))
    model.compile(optimizer or keras.optimizers.Adam(0.003), loss)
    model.fit([context, attributes], y, batch, epochs, verbose=0)
    return model


def explained(layer, context, attributes, y, *arguments, **options):
    model = fit(layer, context, attributes, y, *arguments, **options)
    return cen.explain(model, [context, attributes], verbose=False)


def one_varies(rows=2000):
    """Of five weights, the first follows the context, which also adds to the target."""
    context, attributes = normal(rows, 3), normal(rows, 5)
    weights = np.tile([1, -1, 0.5, 0, 0], (rows, 1)) + np.tanh(context[:, :1]) * np.eye(5)[0]
    y = 3 + (weights * attributes).sum(axis=1) + context[:, 1] + 0.3 * normal(rows)
    return context, attributes, y.astype("float32"), weights


@pytest.mark.once
@pytest.mark.parametrize("encoder", ["dictionary", "deterministic"])
def test_each_part_of_the_truth_lands_in_its_own_place(encoder):
    context, attributes, y, weights = one_varies()
    origin = np.float32([20, 0, -5, 0, 0])  # which must not leak into the own part
    e = explained(ContextualDense(1, encoder=encoder), context, attributes + origin, y, epochs=20)
    assert_allclose(e.global_weights[:, 0], weights.mean(axis=0), atol=0.06)
    assert np.sqrt(np.mean((e.weights[:, 0, 0] - weights[:, 0]) ** 2)) < 0.15
    assert np.ptp(e.weights[:, 1:], axis=0).max() < 1e-5
    assert np.sqrt(np.mean((e.own[:, 0] - context[:, 1]) ** 2)) < 0.15
    assert_allclose(e.bias - e.own + origin @ e.weights, 3, atol=0.1)
    sources = e.by_context(0)
    assert_allclose(sources["shared"], e.global_weights[0, 0], atol=1e-5)
    assert_allclose(sources["shared"] + sources["network"], e.weights[:, 0, 0], atol=1e-5)


@pytest.mark.once
def test_with_a_useless_context_and_a_rare_class_it_is_logistic_regression():
    context, attributes = normal(3000, 8), normal(3000, 10)
    chances = special.expit(attributes @ np.linspace(-0.7, 0.7, 10) - 3)
    y = 1.0 * (np.random.default_rng(0).random(3000) < chances)
    layer, slow = ContextualDense(1, "sigmoid"), keras.optimizers.Adam(0.001)
    e = explained(layer, context, attributes, y, "binary_crossentropy", 8, slow)
    plain = LogisticRegression().fit(attributes, y)
    assert np.abs(e.weights[..., 0] - plain.coef_).max() < 0.1
    assert np.abs(e.bias - plain.intercept_).mean() < 0.15


@pytest.mark.once
def test_a_leak_shows_as_the_own_part_and_leaves_the_weights_true():
    data = cen.datasets.make_label_leak(3000)
    e = explained(ContextualDense(1, "sigmoid"), *data.inputs, data.targets, "binary_crossentropy")
    assert np.corrcoef(e.weights.ravel(), data.true_weights.ravel())[0, 1] > 0.95
    assert np.corrcoef(e.own[:, 0], data.targets)[0, 1] > 0.95


@pytest.mark.once
def test_what_both_could_predict_is_credited_to_the_attributes():
    attributes = normal(2000, 4)
    y = attributes @ [2, -1, 0, 0.5] + 0.3 * normal(2000)
    e = explained(ContextualDense(1), attributes, attributes, y)
    assert_allclose(e.global_weights[:, 0], [2, -1, 0, 0.5], atol=0.06)
    assert e.own.std() < 0.1


@pytest.mark.parametrize("is_own_context", [False, True])
def test_the_attributes_units_change_no_prediction(is_own_context):
    context, attributes, y, _ = one_varies(256)
    found = []
    for values in (attributes, attributes * [1000, 0.001, 1, 20, 3] + [0, 0.01, 50, -200, 0]):
        keras.utils.set_random_seed(0)
        inputs = [keras.Input((3,)), keras.Input((5,))]
        output = ContextualDense(1)(inputs[1], context=None if is_own_context else inputs[0])
        model = keras.Model(inputs[1] if is_own_context else inputs, output)
        given = values if is_own_context else [context, values]
        model.compile(keras.optimizers.Adam(0.003), "mse")
        model.fit(given, y, epochs=4, shuffle=False, verbose=0)
        found.append(model.predict_on_batch(given))
    assert found[0].std() > 0.5
    assert_allclose(*found, atol=0.02)


@pytest.mark.once
def test_each_target_may_have_its_own_unit():
    context, attributes, y, weights = one_varies()
    units = np.array([30, 1])
    e = explained(ContextualDense(2), context, attributes, (y[:, None] - 3) * units, epochs=20)
    errors = np.sqrt(np.mean((e.weights / units - weights[..., None]) ** 2, axis=(0, 1)))
    assert (errors < 0.15).all()


def test_the_penalty_grows_with_the_loss_so_that_its_scale_changes_nothing():
    found = []
    for weight in (1, 100):
        keras.utils.set_random_seed(0)
        encoder = cen.layers.DictionaryEncoder(3, balance=0)
        model = scramble(wrap(ContextualDense(1, encoder=encoder)))
        model.compile(loss=lambda y, p, weight=weight: weight * keras.ops.square(y - p))
        steps = gradients(model, [normal(8, 4), normal(8, 3)], normal(8, 1))
        found.append(np.concatenate([one.ravel() for one in steps.values()]) / weight)
    assert_allclose(*found, atol=1e-5, rtol=1e-3)


def test_a_charged_penalty_is_weighted_by_the_norm_of_the_residuals():
    scores, targets = normal(6, 2), normal(6, 2, seed=1)

    def loss(values):
        charged = charge_by_residuals(values[0], keras.ops.sum(keras.ops.square(values[1])))
        return keras.ops.sum(keras.ops.square(keras.ops.subtract(charged, targets))) / 2

    given = [keras.ops.convert_to_tensor(one) for one in (scores, np.float32([3, -1]))]
    by_scores, by_weights = map(numpy, _backend.gradient(loss, given))
    assert_allclose(by_scores, scores - targets, atol=1e-6)
    assert_allclose(by_weights, np.linalg.norm(scores - targets) * np.array([6, -2]), rtol=1e-5)


@pytest.mark.parametrize("count", [3, 70])
def test_a_changes_size_is_its_root_mean_square_over_real_rows(count):
    layer = ContextualDense(2)
    wrap(layer, (4,), (5,))
    departures, codes, own = normal(5, count, 2), normal(9, count), normal(9, 2)
    real = np.arange(9) < 7
    shared, *tensors = map(
        keras.ops.convert_to_tensor, (normal(5, 2), departures, codes, real, own)
    )
    batch = Batch.of(*tensors[1:3])
    sizes = shrinkage.measure(shared, tensors[0], batch, tensors[3], layer._split.read())
    changes = np.einsum("nk,dku->ndu", codes[real], departures)
    assert_allclose(numpy(sizes.changes), np.sqrt((changes**2).sum(2).mean(0)), rtol=1e-4)
    assert_allclose(numpy(sizes.own), np.sqrt((own[real] ** 2).sum(1).mean()), rtol=1e-4)


@pytest.mark.once
def test_plain_descent_takes_its_usual_steps():
    context, attributes, y, weights = one_varies()
    e = explained(ContextualDense(1), context, attributes, y, optimizer=keras.optimizers.SGD(0.02))
    assert_allclose(e.global_weights[:, 0], weights.mean(axis=0), atol=0.1)


def test_padding_reaches_no_running_mean():
    attributes, context, real = normal(6, 4, 3), normal(6, 4, 2), normal(6, 4) > -0.5
    layer = ContextualDense(2)
    wrap(layer, (4, 2), (4, 3))

    def run(mask):
        given = [np.where(mask[..., None], one, np.float32(1e6)) for one in (attributes, context)]
        values, features, mask = map(keras.ops.convert_to_tensor, (*given, mask))
        layer(values, context=features, attributes_mask=mask, training=True)
        running = layer._split.read()
        assert_allclose(numpy(running.mean), attributes[real].mean(axis=0), atol=1e-6)
        assert_allclose(numpy(running.variance), attributes[real].var(axis=0), rtol=1e-5)
        assert_allclose(numpy(running.mean_context), context[real].mean(axis=0), atol=1e-6)

    run(real)
    run(real & False)


def test_a_frozen_layer_does_not_move_while_the_network_trains():
    inputs = [keras.Input((4,)), keras.Input((3,))]
    layer, body = ContextualDense(1), keras.layers.Dense(4)
    model = scramble(keras.Model(inputs, layer(inputs[1], context=body(inputs[0]))))
    layer.trainable, before, first = False, layer.get_weights(), body.get_weights()[0]
    model.compile("adam", "mse")
    model.train_on_batch([normal(8, 4), 5 + normal(8, 3)], normal(8, 1))
    assert all(map(np.array_equal, before, layer.get_weights()))
    assert not np.array_equal(first, body.get_weights()[0])


def test_a_constant_has_no_weight_unless_it_must_stand_for_the_intercept():
    context, attributes, y, _ = one_varies(512)
    attributes[:, 3] = 2020.1
    assert not explained(ContextualDense(1), context, attributes, y, epochs=1).weights[:, 3].any()
    e = explained(ContextualDense(1, use_bias=False), context, attributes, y, epochs=10)
    assert not e.bias.any()
    assert e.contributions[:, 3].mean() == pytest.approx(3, abs=0.3)


@pytest.mark.once
def test_a_constant_stays_one_after_many_steps():
    layer, rng = ContextualDense(1), np.random.default_rng(0)
    wrap(layer, (2,), (40,))
    constants = np.float32(rng.normal(0, 100, 40))
    batch = Batch.of(keras.ops.convert_to_tensor(np.tile(constants, (50, 1))), None)
    running = layer._split.read()
    for step in [0, *range(5000, 5200)]:
        steps = keras.ops.convert_to_tensor(float(step))
        running = running._replace(steps=steps).with_attributes(batch, True)
    assert np.array_equal(numpy(running.mean), constants)
    assert not numpy(running.inverse_scale()).any()


def test_initialisers_and_regularisers_mean_the_atoms():
    start, l2 = keras.initializers.Constant, keras.regularizers.L2(0.5)
    layer = ContextualDense(2, kernel_initializer=start(0.3), bias_initializer=start(-4))
    inputs = [normal(5, 4), normal(5, 3)]
    e = cen.explain(wrap(layer), inputs)
    assert_allclose(e.weights, 0.3, rtol=1e-5)
    assert_allclose(e.bias, -4, rtol=1e-5)

    model = scramble(wrap(ContextualDense(2, kernel_regularizer=l2)))
    model.compile(loss="mse")
    loss = model.test_on_batch(inputs, model.predict_on_batch(inputs))
    assert loss == pytest.approx(0.5 * np.sum(cen.explain(model, inputs).atoms ** 2), rel=1e-4)


@pytest.mark.once
def test_a_sign_that_the_data_oppose_does_not_silence_other_changes():
    context, attributes, y, weights = one_varies()
    limit = cen.constraints.AtomConstraint(signs={1: 1})
    layer, fast = ContextualDense(1, kernel_constraint=limit), keras.optimizers.Adam(0.02)
    e = explained(layer, context, attributes, y, epochs=30, optimizer=fast)
    assert e.weights[:, 1].min() >= 0
    assert np.corrcoef(e.weights[:, 0, 0], weights[:, 0])[0, 1] > 0.8
    assert float(numpy(layer._split.read().total_size)) < 2 * y.std()


@pytest.mark.once
@pytest.mark.parametrize(
    ("kind", "loss"),
    [(ContextualSurvival, cen.losses.SurvivalLoss), (ContextualHazard, cen.losses.HazardLoss)],
)
def test_rare_events_need_no_starter(kind, loss):
    context, attributes = normal(2000, 3), normal(2000, 4)
    time = np.random.default_rng(0).exponential(np.exp(3 - 0.5 * attributes[:, 0]))
    event, time = time < 1, time.clip(max=1)
    grid, y = [0.25, 0.5, 0.75, 1], cen.survival.make_targets(time=time, event=event)
    e = explained(kind(grid), context, attributes, y, loss(grid), 8, "adam")
    risk = e.risk(1).scores[:, 0] / 100
    assert risk.mean() == pytest.approx(event.mean(), rel=0.15)
    assert np.corrcoef(np.log(risk), attributes[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ContextualDense(1, attributes_first="paper"), "must be True or False"),
        (lambda: ContextualPooling(1, attributes_first=True), "has no global weights"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
