"""`diagnose` divides a layer's score in three, and refuses changes that do harm or nothing."""

import numpy as np
import pytest
from helpers import normal, wrap
from scipy import special

import cen

ROWS = 1500
ATTRIBUTES, WEIGHTS = normal(ROWS, 3), np.array([1.0, -1.0, 0.5])


def diagnose(context, changes, own, y, activation=None, attributes=ATTRIBUTES, **options):
    """Of a model whose weights are `WEIGHTS + context @ changes`, and bias `context @ own`."""
    layer = cen.layers.ContextualDense(
        1, activation, encoder="deterministic", attributes_first=False
    )
    model = wrap(layer, context.shape[1:], (3,))
    layer.set_weights([np.c_[np.transpose(changes), WEIGHTS], np.append(own, 0)])
    return cen.analysis.diagnose(model, [context, attributes], y, verbose=False, **options)


@pytest.mark.parametrize("origin", [0, 10])
def test_the_shares_are_the_parts_variances_wherever_the_attributes_zero_is(origin):
    context = normal(ROWS, 2)
    parts = ATTRIBUTES @ WEIGHTS, context[:, 0] * ATTRIBUTES[:, 0], 0.5 * context[:, 1]
    y = sum(parts) + 0.3 * normal(ROWS) + origin * WEIGHTS.sum()
    found = diagnose(context, [[1, 0, 0], [0, 0, 0]], [-origin, 0.5], y, None, ATTRIBUTES + origin)
    names = ("global weights", "changes of weight", "context's own part")
    shares = found.to_frame()["value"][[f"share of the {name}" for name in names]]
    np.testing.assert_allclose(shares, np.array([2.25, 1, 0.25]) / 3.5, atol=0.03)
    assert "Does the context matter?\n  Yes" in repr(found)
    assert not found.verdict.startswith("Do not")


def test_a_model_that_clearly_loses_to_a_linear_one_is_refused():
    y = ATTRIBUTES @ WEIGHTS + 0.5 * normal(ROWS)
    found = diagnose(normal(ROWS, 1), [[0.6, 0, 0]], [0], y)
    assert found.verdict.startswith("Do not use this model: one linear model")
    slight = diagnose(normal(ROWS, 1), [[0.1, 0, 0]], [0], y)
    assert "Does the context matter?\n  No" in repr(slight)
    assert not slight.verdict.startswith("Do not")


def test_a_small_share_that_removes_most_of_the_error_matters():
    context = normal(ROWS, 1)
    y = ATTRIBUTES @ WEIGHTS + 0.1 * context[:, 0] * ATTRIBUTES[:, 0] + 0.01 * normal(ROWS)
    assert "Does the context matter?\n  Yes" in repr(diagnose(context, [[0.1, 0, 0]], [0], y))


def test_changes_that_only_build_a_bias_are_refused_and_real_ones_are_not():
    """The context knows each attribute's sign, and turns the weight against it."""
    context, changes, draws = np.sign(ATTRIBUTES), -0.3 * np.eye(3), np.random.default_rng(0)
    built = -0.3 * np.abs(ATTRIBUTES).sum(axis=1)
    y = draws.random(ROWS) < special.expit(ATTRIBUTES @ WEIGHTS + built.mean())
    found = diagnose(context, changes, np.zeros(3), 1.0 * y, "sigmoid")
    assert found.verdict.startswith("Do not use these explanations: the changing weights only")
    expected = -built.mean() / np.std(ATTRIBUTES @ WEIGHTS + built)
    figure = found.to_frame()["value"]["bias built by the changes"]
    assert figure == pytest.approx(expected, rel=0.02)

    y = ATTRIBUTES @ WEIGHTS + built + 0.5 * normal(ROWS)
    assert not diagnose(context, changes, np.zeros(3), y).verdict.startswith("Do not")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("case", ["few rows", "heavy tails", "a rare class", "repeated rows"])
def test_the_true_model_is_not_refused(case, seed):
    rng, rows = np.random.default_rng(seed), 60 if case == "few rows" else 400
    context, attributes = rng.standard_normal((rows, 1)), rng.standard_normal((rows, 3))
    scores = attributes @ WEIGHTS + 0.3 * context[:, 0] * attributes[:, 0]
    y = scores + (rng.standard_t(2, rows) if case == "heavy tails" else rng.standard_normal(rows))
    activation, groups = None, np.arange(rows)
    if case == "a rare class":
        attributes = attributes - [0, -4, 0]
        activation, y = "sigmoid", 1.0 * (rng.random(rows) < special.expit(scores - 4))
    if case == "repeated rows":
        groups = groups // 5
    given = context[groups], [[0.3, 0, 0]], [0], y[groups], activation, attributes[groups]
    assert not diagnose(*given, groups=groups).verdict.startswith("Do not use")
