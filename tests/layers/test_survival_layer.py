"""ContextualSurvival, its loss and its metrics."""

import itertools

import keras
import numpy as np
import pytest
from helpers import BACKEND, information, normal, numpy, scramble, training_penalty, wrap
from numpy.testing import assert_allclose
from scipy import special

import cen
from cen.layers import ContextualSurvival, DictionaryEncoder
from cen.losses import SurvivalLoss
from cen.metrics import RelativeAbsoluteError, SurvivalAccuracy
from cen.survival import make_targets

pytestmark = pytest.mark.tensor
GRID, PREDICTION = [10, 20], np.log([[0.1, 0.3, 0.6]]).astype("float32")
FINE = [1, 2, 4, 7]
both_forms = pytest.mark.parametrize("axes", [(), (4,)], ids=["per row", "per interval"])


@pytest.mark.parametrize(
    ("time", "event", "expected"),
    [
        (0, 1, 2.3026),
        (10, 1, 2.3026),
        (10.5, 1, 1.2040),
        (0, 0, 0),
        (10, 0, 0.1054),
        (15, 0, 0.2877),
        (20, 0, 0.5108),
        (25, 1, 0.5108),
        (25, 0, 0.5108),
    ],
)
def test_worked_losses(time, event, expected):
    loss = SurvivalLoss(GRID)(make_targets(time=[time], event=[event]), PREDICTION)
    assert numpy(loss) == pytest.approx(expected, abs=1e-4)


def test_an_event_on_an_edge_that_float32_cannot_hold():
    loss = SurvivalLoss([0.1, 0.3])(make_targets(time=[0.1], event=[1]), PREDICTION)
    assert numpy(loss) == pytest.approx(2.3026, abs=1e-4)


def test_sample_weights():
    targets, predictions = make_targets(time=[5, 15], event=[1, 0]), PREDICTION.repeat(2, axis=0)
    loss = SurvivalLoss(GRID)(targets, predictions, sample_weight=np.array([3.0, 1.0]))
    assert numpy(loss) == pytest.approx((3 * 2.3026 + 0.2877) / 2, abs=1e-4)


@both_forms
def test_likelihood_equals_an_enumeration_of_equation_7_20(axes):
    model = scramble(wrap(ContextualSurvival(FINE), (*axes, 2)))
    inputs = [normal(5, *axes, 2), normal(5, 3)]
    explanation = cen.explain(model, inputs)
    labels = np.array(list(itertools.product([0, 1], repeat=4)))
    pairwise = np.where((np.diff(labels) < 0).any(axis=1), -np.inf, 0)  # no return from 1 to 0
    joint = special.softmax(explanation.scores @ labels.T + pairwise, axis=1)
    expected = joint @ np.eye(5)[4 - labels.sum(axis=1)]
    predictions = model.predict_on_batch(inputs)
    assert_allclose(np.exp(predictions), expected, atol=1e-6)

    targets = make_targets(time=[3, 2, 3, 2, 3], event=[1, 0, 1, 0, 1])
    likelihood = np.where(targets[:, 1], expected[:, 2], joint[:, labels[:, 1] == 0].sum(axis=1))
    loss = SurvivalLoss(FINE, reduction=None)(targets, predictions)
    assert_allclose(numpy(loss), -np.log(likelihood), atol=1e-5)

    view = explanation.cumulative()
    log_odds = predictions[:, :-1] - predictions[:, -1:]
    assert_allclose(view.contributions.sum(axis=1) + view.bias, log_odds, atol=1e-5)
    assert_allclose(view.cumulative().weights, view.weights)


@pytest.mark.parametrize("size", [1, 1000, -1000])
def test_gradients_stay_finite(size):
    layer = ContextualSurvival(GRID, bias_initializer=keras.initializers.Constant(size))
    model = keras.Sequential([keras.Input((3,)), layer])
    model.compile("sgd", SurvivalLoss(GRID))
    for time, event in [([20, 20], [0, 0]), ([0, 15], [0, 1]), ([5, 25], [1, 1])]:
        assert np.isfinite(model.train_on_batch(normal(2, 3), make_targets(time=time, event=event)))
        assert all(np.isfinite(weights).all() for weights in model.get_weights())


@both_forms
@pytest.mark.parametrize("l2", [keras.regularizers.L2(0.2), keras.regularizers.L1L2(l2=0.2)])
def test_the_penalties_of_equation_7_21(axes, l2):
    encoder = DictionaryEncoder(3, balance=0)
    layer = ContextualSurvival(
        FINE, encoder=encoder, smoothness=0.7, explanation_regularizer=l2, attributes_first=False
    )
    model, context, attributes = (
        scramble(wrap(layer, (*axes, 2))),
        normal(5, *axes, 2),
        normal(5, 3),
    )
    weights = cen.explain(model, [context, attributes]).weights
    expected = (0.2 * np.sum(weights**2) + 0.7 * np.sum(np.diff(weights) ** 2)) / 5
    assert training_penalty(layer, attributes, context=context) == pytest.approx(expected, rel=1e-4)


def test_entropy_with_attention_for_each_interval():
    layer = ContextualSurvival(
        FINE,
        encoder=DictionaryEncoder(3, balance=0),
        smoothness=0,
        attributes_first=False,
        entropy_regularizer=cen.regularizers.ConditionalEntropy(2),
    )
    model, context, attributes = (
        scramble(wrap(layer, (4, 2)), scale=1),
        normal(8, 4, 2),
        normal(8, 3),
    )

    pairs = model.predict_on_batch([context.repeat(8, axis=0), np.tile(attributes, (8, 1))])
    pairs = np.exp(pairs).reshape(8, 8, 5)
    attention = cen.explain(model, [context, attributes]).attention
    own = pairs[range(8), range(8)]
    atoms = np.mean([information(attention[:, t].T @ own / 8) for t in range(4)])
    expected = atoms + information(pairs.mean(axis=1) / 8)
    assert training_penalty(layer, attributes, context=context) == pytest.approx(expected, abs=1e-5)


@both_forms
@pytest.mark.once
def test_effects_that_depend_on_context_and_time_are_recovered(axes):
    rng, rows = np.random.default_rng(0), 8000
    group, attributes = rng.integers(2, size=rows), normal(rows, 3)
    truth = np.zeros((2, 3, 4))
    truth[0, 0], truth[1, 0], truth[:, 1] = [1, 0.6, 0, 0], [0, 0, -0.6, -1], 0.4
    scores = np.einsum("nd,ndm->nm", attributes, truth[group])
    totals = np.pad(np.cumsum(scores[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
    outcome = (totals + rng.gumbel(size=totals.shape)).argmax(axis=1)
    edges = np.array([0, *FINE, 20])
    time, censoring = rng.uniform(edges[outcome], edges[outcome + 1]), rng.uniform(0, 25, rows)
    targets = make_targets(time=np.minimum(time, censoring), event=time <= censoring)

    context, x = keras.Input((2,)), keras.Input((3,))
    h = context
    if axes:
        h = keras.layers.LSTM(16, return_sequences=True, unroll=True)(
            keras.layers.RepeatVector(4)(h)
        )
    model = keras.Model([context, x], ContextualSurvival(FINE, smoothness=0)(x, context=h))
    rate = keras.optimizers.schedules.CosineDecay(0.05, 40 * 16)
    model.compile(keras.optimizers.Adam(rate), SurvivalLoss(FINE))
    model.fit([np.eye(2)[group], attributes], targets, batch_size=500, epochs=40, verbose=0)
    weights = cen.explain(model, [np.eye(2), attributes[:2]]).weights
    assert np.abs(weights - truth).max() < 0.2


@both_forms
@pytest.mark.parametrize("encoder", ["dictionary", "deterministic"])
def test_starting_from_the_baseline_curve(axes, encoder):
    rng = np.random.default_rng(0)
    time, censoring = rng.exponential(10, 20_000), rng.uniform(0, 12, 20_000)
    layer = ContextualSurvival(FINE, encoder=encoder, kernel_initializer="zeros")
    model = wrap(layer, (*axes, 2))
    layer.start_from_baseline(time=np.minimum(time, censoring), event=time <= censoring)
    predictions = model.predict_on_batch([normal(1, *axes, 2), normal(1, 3)])
    curve = cen.survival.survival_function(predictions, FINE, FINE)[0]
    assert_allclose(curve, np.exp(-np.array(FINE) / 10), atol=0.015)


def test_metrics_equal_the_numpy_scores():
    rng = np.random.default_rng(0)
    predictions = special.log_softmax(2 * normal(200, 5), axis=1)
    time, event = rng.integers(0, 10, 200), rng.integers(2, size=200)
    targets, weights = make_targets(time=time, event=event), rng.integers(0, 3, 200)
    repeated = {"time": time.repeat(weights), "event": event.repeat(weights)}
    expanded = predictions.repeat(weights, axis=0)
    expected = {
        SurvivalAccuracy(FINE, 3): cen.survival.accuracy(expanded, FINE, 3, **repeated),
        RelativeAbsoluteError(FINE): cen.survival.score_table({"": expanded}, FINE, **repeated).rae[
            ""
        ],
    }
    for original, value in expected.items():
        metric = type(original).from_config(original.get_config())
        for rows in (slice(30), slice(30, None)):
            metric.update_state(targets[rows], predictions[rows], weights[rows])
        assert numpy(metric.result()) == pytest.approx(value, abs=1e-5)


def test_worked_metrics():
    predictions = np.log([[0.2, 0.6, 0.2]] * 4)  # the median is 15, and S(10) is 0.8
    targets = make_targets(time=[12, 10, 10, 5], event=[1, 1, 0, 0])
    assert numpy(SurvivalAccuracy(GRID, 10)(targets, predictions)) == pytest.approx(2 / 3)
    assert numpy(RelativeAbsoluteError(GRID)(targets, predictions)) == pytest.approx(
        4 / 15, abs=1e-6
    )


def test_a_compiled_model_resumes_after_saving(tmp_path):
    model = keras.Sequential([keras.Input((3,)), ContextualSurvival(GRID)])
    metrics = [
        SurvivalAccuracy(GRID, 10),
        SurvivalAccuracy(GRID, 12.5),
        RelativeAbsoluteError(GRID),
    ]
    model.compile("adam", SurvivalLoss(GRID), metrics=metrics)
    data = normal(4, 3), make_targets(time=[3, 12, 18, 30], event=[1, 0, 1, 1])
    model.fit(*data, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    expected = model.fit(*data, shuffle=False, verbose=0).history
    assert loaded.fit(*data, shuffle=False, verbose=0).history == expected


def test_unchecked_bad_targets_never_give_a_number():
    swapped = np.array([[1, 15]], "float32")
    with pytest.raises(ValueError, match="make_targets"):
        SurvivalLoss(GRID)(swapped, PREDICTION)
    model = keras.Sequential([keras.Input((3,)), ContextualSurvival(GRID)])
    model.compile("sgd", SurvivalLoss(GRID))
    if BACKEND == "jax":
        assert np.isnan(model.train_on_batch(normal(1, 3), swapped))
    else:
        with pytest.raises(Exception, match="make_targets"):
            model.train_on_batch(normal(1, 3), swapped)
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


def test_outputs_are_labelled_in_time_units():
    model = wrap(ContextualSurvival([1 / 3, 10.00001, 10.00002, 12345], time_unit="days"))
    assert cen.explain(model, [normal(1, 4), normal(1, 3)]).output_names == [
        "[0, 0.3333333] days",
        "(0.3333333, 10.00001] days",
        "(10.00001, 10.00002] days",
        "(10.00002, 12345] days",
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SurvivalLoss(FINE)(np.ones((1, 2)), PREDICTION), "4 intervals needs"),
        (lambda: SurvivalLoss(GRID)(np.ones((1, 1)), PREDICTION), "make_targets"),
        (lambda: ContextualSurvival([0, 10]), "leading 0"),
        (lambda: SurvivalAccuracy(GRID, 21), "grid's end"),
        (lambda: wrap(ContextualSurvival(GRID), (5, 2)), r"\(rows, 2, features\)"),
        (lambda: wrap(ContextualSurvival(GRID, encoder="mixture"), (2, 2)), "one context for each"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
