"""Each penalty against its definition, computed in NumPy."""

import keras
import numpy as np
import pytest
from helpers import information, normal, scramble, training_penalty, wrap
from scipy import special, stats

import cen
from cen.layers import ContextualDense, DictionaryEncoder, MixtureEncoder, VariationalEncoder
from cen.regularizers import AttentionEntropy, ConditionalEntropy

pytestmark = pytest.mark.tensor
CONTEXT, ATTRIBUTES = normal(8, 4), normal(8, 3)


def measure(layer, scale=1.0):
    model = scramble(wrap(layer), scale=scale)
    penalty = training_penalty(layer, ATTRIBUTES, context=CONTEXT)
    return penalty, cen.explain(model, [CONTEXT, ATTRIBUTES]), model


def head(units=3, activation="softmax", **options):
    """In the paper's form, where no dropout sets training apart from the explanation."""
    encoder = DictionaryEncoder(5, balance=0)
    return ContextualDense(units, activation, encoder=encoder, attributes_first=False, **options)


def test_atoms_estimate():
    penalty, e, _ = measure(head(entropy_regularizer=ConditionalEntropy(2, estimator="atoms")))
    joint = e.attention.T @ special.softmax(e.scores, axis=1) / 8
    assert penalty == pytest.approx(2 * information(joint), abs=1e-5)


def test_a_sigmoid_unit_is_two_classes_and_units_are_averaged():
    regularizer = ConditionalEntropy(1, estimator="atoms")
    penalty, e, _ = measure(head(2, "sigmoid", entropy_regularizer=regularizer))
    tables = [e.attention.T @ np.stack([1 - p, p], axis=1) / 8 for p in special.expit(e.scores).T]
    assert penalty == pytest.approx(np.mean([information(t) for t in tables]), abs=1e-5)


@pytest.mark.parametrize("encoder", [DictionaryEncoder, MixtureEncoder])
def test_batch_estimate(encoder):
    regularizer = ConditionalEntropy(1, estimator="batch")
    options = {"entropy_regularizer": regularizer, "attributes_first": False}  # so no dropout
    layer = ContextualDense(3, "softmax", encoder=encoder(5, balance=0), **options)
    penalty, _, model = measure(layer)
    pairs = model.predict_on_batch([np.repeat(CONTEXT, 8, axis=0), np.tile(ATTRIBUTES, (8, 1))])
    assert penalty == pytest.approx(information(pairs.reshape(8, 8, 3).mean(axis=1) / 8), abs=1e-5)


def test_perturb_estimate_equals_noise_drawn_for_each_row():
    regularizer = ConditionalEntropy(1, estimator="perturb", num_samples=20_000, noise_stddev=2)
    penalty, e, _ = measure(head(entropy_regularizer=regularizer))
    noisy = np.einsum("snd,ndu->snu", ATTRIBUTES + 2 * normal(20_000, 8, 3), e.weights) + e.bias
    joint = special.softmax(noisy, axis=-1).mean(axis=0) / 8
    assert penalty == pytest.approx(information(joint), rel=0.05)


def test_one_global_model_is_not_penalised_for_a_rare_class():
    layer = ContextualDense(
        1,
        "sigmoid",
        encoder=DictionaryEncoder(1),
        bias_initializer=keras.initializers.Constant(-4),
        entropy_regularizer=ConditionalEntropy(),
    )
    assert training_penalty(layer, ATTRIBUTES) == pytest.approx(0, abs=1e-5)


def test_attention_entropy():
    penalty, e, _ = measure(head(entropy_regularizer=AttentionEntropy(0.5)))
    assert penalty == pytest.approx(0.5 * stats.entropy(e.attention, axis=1).mean(), abs=1e-5)


def test_l1_and_l2_on_atoms_and_on_generated_weights():
    penalty, e, _ = measure(head(kernel_regularizer=keras.regularizers.L1L2(0.1, 0.2)))
    assert penalty == pytest.approx(np.sum(0.1 * abs(e.atoms) + 0.2 * e.atoms**2), rel=1e-5)
    penalty, e, _ = measure(head(explanation_regularizer=keras.regularizers.L1L2(0.1, 0.2)))
    assert penalty == pytest.approx(np.sum(0.1 * abs(e.weights) + 0.2 * e.weights**2) / 8, rel=1e-5)


def test_variational_divergence_against_numerical_integration():
    layer = ContextualDense(1, encoder=VariationalEncoder(3, balance=0, kl_weight=1))
    penalty, _, _ = measure(layer, scale=0.3)
    kernel, bias, spread_kernel, spread_bias, _ = layer.encoder.get_weights()
    grid = np.linspace(-15, 15, 6001)[:, None, None]
    ours = stats.norm(
        CONTEXT @ kernel + bias, np.logaddexp(0, CONTEXT @ spread_kernel + spread_bias)
    )
    prior = stats.norm(0, np.sqrt((1 - 2 / 3) / 0.2 + 3 / 0.2 / 3**2))
    divergence = np.sum(ours.pdf(grid) * (ours.logpdf(grid) - prior.logpdf(grid))) * 0.005
    assert penalty == pytest.approx(divergence / 8, rel=1e-3)


def test_balance_is_the_same_on_average_at_any_batch_size():
    layer = ContextualDense(1, encoder=DictionaryEncoder(5, balance_half_life=None))
    whole, _, _ = measure(layer)
    pairs = [[i, j] for i in range(8) for j in range(i)]
    small = [training_penalty(layer, ATTRIBUTES[p], context=CONTEXT[p]) for p in pairs]
    assert abs(whole) > 1e-3
    assert np.mean(small) == pytest.approx(whole, abs=1e-5)
    assert training_penalty(layer, ATTRIBUTES[:1], context=CONTEXT[:1]) == pytest.approx(
        0, abs=1e-6
    )


def test_balance_fades_with_training_steps_and_is_absent_from_evaluation():
    layer = ContextualDense(1, encoder=DictionaryEncoder(5, balance_half_life=3))
    first, _, model = measure(layer)
    model.compile(keras.optimizers.SGD(0.0), "mse")
    targets = model.predict_on_batch([CONTEXT, ATTRIBUTES])
    assert model.test_on_batch([CONTEXT, ATTRIBUTES], targets) == pytest.approx(0, abs=1e-8)
    model.fit([CONTEXT, ATTRIBUTES], targets, epochs=2, verbose=0)
    assert training_penalty(layer, ATTRIBUTES, context=CONTEXT) == pytest.approx(
        first / 2, rel=1e-4
    )


@pytest.mark.parametrize("context_axes", [(), (4,)])
def test_padding_changes_no_penalty(context_axes):
    layer = ContextualDense(
        3,
        "softmax",
        encoder=DictionaryEncoder(5, balance_half_life=None),
        attributes_first=False,  # whose training is not random
        explanation_regularizer="l2",
        entropy_regularizer=[ConditionalEntropy(), AttentionEntropy(1)],
    )
    scramble(wrap(layer, (*context_axes, 2), (4, 3)), scale=1)
    attributes, context = normal(6, 4, 3), normal(6, *context_axes, 2)
    real = np.ones((6, 4), bool)
    real[5] = real[:, 3] = False
    padded = training_penalty(layer, attributes, context=context, attributes_mask=real)
    cut = context[:5, :3] if context_axes else context[:5]
    assert padded == pytest.approx(
        training_penalty(layer, attributes[:5, :3], context=cut), rel=1e-4
    )
    nothing = training_penalty(layer, attributes, context=context, attributes_mask=real & False)
    assert nothing == 0
