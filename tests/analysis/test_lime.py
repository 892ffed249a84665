import keras
import numpy as np
import pandas as pd
import pytest
from forms import FORMS
from helpers import fixed_dense, make_encoder, normal, scramble, wrap
from scipy import special

import cen
from cen.analysis import compare_with_lime

FAST = {"num_samples": 300, "num_seeds": 1, "with_default": False, "verbose": False}
INPUTS = [normal(40, 4), normal(40, 3)]


def dense(units, activation, encoder="dictionary"):
    return scramble(
        wrap(cen.layers.ContextualDense(units, activation, encoder=make_encoder(encoder)))
    )


@pytest.mark.tensor
@pytest.mark.parametrize(("units", "activation"), [(1, None), (1, "sigmoid"), (4, "softmax")])
def test_matched_lime_recovers_the_weights(units, activation):
    model = dense(units, activation)
    result = compare_with_lime(model, INPUTS, rows=[7, 2, 30], **FAST)
    weights = cen.explain(model, INPUTS).weights[[7, 2, 30]]
    weights = weights - (units > 1) * weights.mean(axis=2, keepdims=True)
    np.testing.assert_allclose(result.cen.weights, weights, atol=1e-6)
    np.testing.assert_allclose(result.lime.weights, weights, atol=1e-4)
    np.testing.assert_allclose(result.lime.bias, result.cen.bias, atol=1e-4)
    table = result.to_frame()
    assert list(table.index) == [7, 2, 30]
    assert (table[["cosine", "sign_agreement", "top_k_agreement"]] >= 0.999).all(axis=None)
    assert (table[["cen_error", "lime_error"]] < 1e-4).all(axis=None)
    assert (result.cen.is_exact, result.lime.is_exact) == (True, False)


def test_default_lime_is_labelled_and_is_not_the_weights():
    model = fixed_dense([[1], [-0.2], [5], [0.5]], [0], "sigmoid")
    result = compare_with_lime(model, normal(200, 4), rows=2, num_samples=500, verbose=False)
    table = result.to_frame()
    assert np.abs(result.lime_default.to_numpy()).max() < 1  # changes in a probability
    assert (table["default_spread"] > 100 * table["lime_spread"]).all()
    assert (table["default_fidelity"] < 0.9).all()
    assert list(result.summary().index) == ["CEN", "LIME, matched", "LIME, default"]
    assert "held fixed" in repr(result)


def test_the_error_shrinks_with_the_context_noise():
    model = dense(1, "sigmoid", "deterministic")
    results = [compare_with_lime(model, INPUTS, context_noise=n, **FAST) for n in (1, 0.1, 0.01)]
    errors = [np.abs(one.lime.weights - one.cen.weights).mean() for one in results]
    assert errors[0] > 3 * errors[1] > 9 * errors[2] > 0


def test_rows_give_the_same_result_in_any_order():
    model, options = (
        dense(3, "softmax"),
        {"num_samples": 200, "context_noise": 0.5, "verbose": False},
    )
    first = compare_with_lime(model, INPUTS, rows=[3, 9, 3], **options)
    second = compare_with_lime(model, [one[::-1] for one in INPUTS], rows=[30, 36], **options)
    np.testing.assert_array_equal(first.lime.weights[0], first.lime.weights[2])
    np.testing.assert_allclose(first.lime.weights[[1, 0]], second.lime.weights, atol=1e-6)
    np.testing.assert_allclose(first.lime_default.iloc[[1, 0]], second.lime_default, atol=1e-6)
    other = compare_with_lime(model, INPUTS, rows=[3], seed=1, **options)
    assert not np.allclose(other.lime.weights[0], first.lime.weights[0], atol=1e-4)


def test_constant_one_hot_and_unscaled_columns():
    noise = normal(50, 2)
    table = pd.DataFrame(
        {"one": 7.0, "a": noise[:, 0] > 0, "b": noise[:, 0] <= 0, "pay": 5e4 + 1e4 * noise[:, 1]}
    )
    weights = [[0.3], [1], [-2], [1e-4]]
    result = compare_with_lime(fixed_dense(weights, [0]), table, **FAST | {"with_default": True})
    np.testing.assert_allclose(result.lime.weights[0], weights, rtol=1e-3)
    assert result.lime.attribute_names == list(table)
    assert np.isfinite(result.summary().loc["LIME, default", "cosine"])


@pytest.mark.parametrize("name", ["survival", "survival_each", "chain", "chain_each", "steps"])
def test_one_output_of_a_structured_layer(name):
    form = FORMS[name]
    model = form.model("dictionary")
    options = {"step": 1} if form.attribute_axes else {}
    result = compare_with_lime(
        model, form.inputs, rows=[0, 1], output=2, **options, **FAST | {"with_default": True}
    )
    weights = cen.explain(model, form.inputs).weights[:2]
    if form.attribute_axes:
        weights = weights[:, 1] - weights[:, 1].mean(axis=-1, keepdims=True)
    np.testing.assert_allclose(result.lime.weights, weights[..., 2:], atol=1e-4)


def test_a_mixture_is_marked_as_not_exact():
    result = compare_with_lime(dense(3, "softmax", "mixture"), INPUTS, **FAST)
    assert not result.cen.is_exact
    assert result.to_frame()["cen_error"].max() > 1e-3


def test_black_box_over_attributes():
    def box(rows):
        return special.expit(rows @ [0.5, -1, 0.25] + 0.1)

    result = compare_with_lime(dense(1, "sigmoid"), INPUTS, black_box=box, **FAST)
    np.testing.assert_allclose(result.lime.weights[..., 0], [[0.5, -1, 0.25]] * 5, atol=1e-6)
    with pytest.raises(ValueError, match="must return 1 probabilities"):
        compare_with_lime(dense(1, "sigmoid"), INPUTS, black_box=lambda rows: rows[:, 0], **FAST)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [40]}, "positions below 40"),
        ({"rows": 0}, "`rows`"),
        ({"step": 1}, "no steps"),
        ({"black_box": np.sum, "context_noise": 1}, "no context"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        compare_with_lime(dense(1, None), INPUTS, **FAST | options)


def test_damaged_attributes_hurt_cen_while_lime_still_agrees():
    x = normal(900, 8)
    data = cen.datasets.Dataset(
        context=x, attributes=x, targets=(x.sum(axis=1) > 0).astype(int), attribute_names=[]
    )

    def fit(inputs, targets):
        layer = cen.layers.ContextualDense(1, "sigmoid", encoder=cen.layers.DictionaryEncoder(1))
        model = wrap(layer, (8,), inputs[1].shape[1:])
        model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
        model.fit(inputs, targets, 64, 3, verbose=0)
        return model

    table = cen.analysis.consistency(
        fit,
        lambda c: special.expit(3 * c.sum(axis=1)),
        data[:600],
        data[600:],
        noise=[0, 3],
        keep=[0.25],
        rows=30,
        num_samples=200,
        verbose=False,
    )
    # The best possible error is arccos(correlation) / pi.
    np.testing.assert_allclose(table["cen_error"], np.arccos([1, 0.1**0.5, 0.5]) / np.pi, atol=0.09)
    assert (table["lime_agreement"] > 0.8).all()
    assert table["lime_fidelity"].iloc[1] < table["lime_fidelity"].iloc[0] - 0.2
    line = cen.analysis.plot_consistency(table).lines[0]
    np.testing.assert_allclose(line.get_ydata(), 100 * table.loc["noise", "cen_error"])
