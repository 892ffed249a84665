from unittest import mock

import keras
import numpy as np
import pytest
from helpers import fixed_dense, normal, wrap
from scipy import special

import cen
from cen.analysis import diagnose, stability


def two_atoms(weights, bias, layer=None, context=(2,), steps=()):
    """Attention follows the larger of two context features. `weights` is (atoms, d, outputs)."""
    weights = np.array(weights, "float32")
    layer = layer or cen.layers.ContextualDense(
        1, "sigmoid", encoder=cen.layers.DictionaryEncoder(2), attributes_first=False
    )
    model = wrap(layer, context, (*steps, weights.shape[1]))
    layer.kernel.assign(weights.swapaxes(0, 1).reshape(weights.shape[1], -1))
    layer.bias.assign(np.ravel(bias).astype("float32"))
    layer.encoder.kernel.assign(20 * np.eye(2))
    return model


def figures(diagnosis):
    return diagnosis.to_frame()["value"]


def test_the_true_model_of_two_regimes_is_honest():
    data = cen.datasets.make_label_leak(1000, leak=False)
    model = two_atoms(5 * np.unique(data.true_weights, axis=0)[::-1], [0, 0])
    diagnosis = diagnose(model, data.inputs, data.targets)
    values = figures(diagnosis)
    assert (diagnosis.is_spurious, diagnosis.suspected_leaks) == (False, [])
    assert "no reason to distrust" in diagnosis.verdict
    assert values["accuracy"] == 1
    assert values["accuracy with attributes shuffled"] == pytest.approx(0.5, abs=0.03)
    assert values["accuracy of a probe on the weights"] == pytest.approx(0.5, abs=0.05)
    assert values["H(y | weights), bits"] == pytest.approx(1, abs=0.08)
    assert values["bound of Proposition 7.2"] == pytest.approx(values["H(y | weights), bits"] - 1)
    assert values["error reduction (Eq. 7.19)"] == 1
    assert values["gain over one global model"] > 0.3
    assert values["bias's share of the score"] < 0.005  # the rows' mean attributes are not zero
    assert (values["atoms in use"], values["duplicate atoms"]) == (2, 0)


def test_a_model_that_reads_the_label_from_the_context_is_spurious():
    data = cen.datasets.make_label_leak(600)
    model = two_atoms(0.1 * normal(2, 6, 1), [-5, 5])
    diagnosis = diagnose(model, [data.context[:, 2:], data.attributes], data.targets)
    assert diagnosis.is_spurious
    assert "ConditionalEntropy" in repr(diagnosis)
    assert figures(diagnosis)["bias's share of the score"] > 0.99


def test_a_context_that_rightly_shifts_the_mean_is_not_spurious():
    group, x = np.arange(800) % 2, normal(800, 2)
    layer = cen.layers.ContextualDense(
        1, encoder=cen.layers.DictionaryEncoder(2), attributes_first=False
    )
    model = two_atoms([[[1], [0]], [[1], [0]]], [-2, 2], layer)
    diagnosis = diagnose(model, [np.eye(2)[group], x], 4 * group - 2 + x[:, 0] + 0.3 * x[:, 1])
    assert not diagnosis.is_spurious
    assert figures(diagnosis)["skill kept without attributes"] == pytest.approx(0.8, abs=0.04)


def test_a_useless_context_and_duplicate_atoms_are_reported():
    x = normal(600, 3)
    y = np.random.default_rng(0).random(600) < special.expit(x @ [2, -1, 0])
    diagnosis = diagnose(two_atoms([[[2], [-1], [0]]] * 2, [0, 0]), [normal(600, 2), x], y)
    assert "Does the context matter?\n  No: the model hardly uses it" in repr(diagnosis)
    assert figures(diagnosis)["duplicate atoms"] == 1
    assert not diagnosis.is_spurious


def test_a_model_without_skill_gets_no_clean_bill():
    diagnosis = diagnose(fixed_dense([[1], [1]], [0], "sigmoid"), normal(200, 2), normal(200) > 0)
    assert "no skill" in diagnosis.verdict


def test_leaks_are_named_and_good_predictors_are_not():
    x, rng = normal(1000, 2), np.random.default_rng(0)
    y = rng.random(1000) < special.expit(2.5 * x[:, 0])
    table = np.c_[x, y + 0.1 * normal(1000), y & (rng.random(1000) < 0.7)]
    names = ["strong", "noise", "copy", "autopsy"]
    diagnosis = diagnose(
        fixed_dense([[2], [0], [0], [0]], [0], "sigmoid"), table, y, attribute_names=names
    )
    assert diagnosis.suspected_leaks == ["copy", "autopsy"]


def test_a_leak_in_the_reference_level_of_indicators_is_named():
    y = normal(400) > 0
    indicators = np.eye(4)[np.arange(400) % 4] * ~y[:, None]
    names = [*(f"ward={letter}" for letter in "abcd"), "age"]
    model = fixed_dense([[-2]] * 4 + [[0]], [1], "sigmoid")
    diagnosis = diagnose(model, np.c_[indicators, normal(400, 1, seed=1)], y, attribute_names=names)
    assert diagnosis.suspected_leaks == ["ward"]


@pytest.mark.parametrize("honest", [True, False])
def test_survival(honest):
    x, rng = normal(500, 2), np.random.default_rng(0)
    early = rng.random(500) < special.expit(3 * x[:, 0])
    time = np.where(early, 0.5, 3) + 0.1 * rng.random(500)
    layer = cen.layers.ContextualSurvival([1, 2], encoder=cen.layers.DictionaryEncoder(2))
    weights = [[[3 * honest, 0], [0, 0], [0, 0]]] * 2
    model = two_atoms(weights, [[4, -4]] * 2 if honest else [[0, -6], [10, -4]], layer)
    context = normal(500, 2) if honest else np.eye(2)[early.astype(int)]
    targets = cen.survival.make_targets(time=time, event=rng.random(500) < 0.95)
    diagnosis = diagnose(model, [context, np.c_[x, time]], targets)
    assert diagnosis.is_spurious != honest
    assert diagnosis.suspected_leaks == ["attribute 2"]


@pytest.mark.parametrize("honest", [True, False])
def test_chains(honest):
    x = normal(60, 5, 2)
    tags = (x[..., 0] + 0.4 * x[..., 1] > 0).astype(int)
    layer = cen.layers.ContextualCRF(2, encoder=cen.layers.DictionaryEncoder(2))
    weights = honest * np.array([[[0, 5], [0, 2]]] * 2)
    model = two_atoms(weights, (not honest) * 5 * np.eye(2), layer, (5, 2), (5,))
    diagnosis = diagnose(model, [normal(60, 5, 2, seed=1) if honest else np.eye(2)[tags], x], tags)
    assert diagnosis.is_spurious != honest
    assert figures(diagnosis)["accuracy of one global model"] > 0.9


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros(49), "same rows"),
        (np.arange(50) % 3 + 1, "classes from 0 to 2"),
        (np.full(50, "a"), "numbers"),
        (np.full(50, np.nan), "NaN"),
        (np.ones(50), "same in every row"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        diagnose(fixed_dense(normal(2, 3), [0, 0, 0], "softmax"), normal(50, 2), y)


def test_stability_equals_a_direct_computation():
    inputs = [normal(50, 2), normal(50, 3) * [1, 10, 0.1]]
    fits = [cen.explain(two_atoms(normal(2, 3, 1, seed=s), [0, 0]), inputs) for s in range(2)]
    a, b = (fit.weights[..., 0] * inputs[1].std(axis=0) for fit in fits)
    result = stability(fits)
    expected = np.corrcoef((a - a.mean(axis=0)).ravel(), (b - b.mean(axis=0)).ravel())[0, 1]
    assert result.correlation == pytest.approx(expected, abs=1e-5)
    cosines = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    np.testing.assert_allclose(result.rows["cosine"], cosines, atol=1e-5)
    np.testing.assert_allclose(result.attributes["sign_agreement"], (a * b > 0).mean(axis=0))
    with pytest.raises(ValueError, match="same rows"):
        stability([fits[0][:10], fits[1][10:20]])


def test_population_plots_draw_the_explanations_numbers():
    inputs = [normal(90, 2), normal(90, 3)]
    model = two_atoms(normal(2, 3, 1), [0, 1])
    explanation = cen.explain(model, inputs, attribute_names=["$a$", "b", "c"])
    weights, side = (
        explanation.weights[:, 0, 0],
        np.where(inputs[0][:, 0] > inputs[0][:, 1], "left", "right"),
    )
    bars = cen.analysis.plot_importance(explanation).patches[:3]
    expected = np.sort(np.abs(explanation.contributions).mean(axis=0)[:, 0])[::-1]
    np.testing.assert_allclose([bar.get_width() for bar in bars], expected, rtol=1e-5)
    points = cen.analysis.plot_weight_against(explanation, "$a$", inputs[0][:, 0]).collections[0]
    np.testing.assert_allclose(points.get_offsets(), np.c_[inputs[0][:, 0], weights], rtol=1e-5)
    shares, edges, _ = cen.analysis.plot_weight_distribution(explanation, 0).patches[0].get_data()
    np.testing.assert_allclose(shares, np.histogram(weights, edges)[0] / 0.9)
    use = cen.analysis.plot_atom_use(explanation, side).images[0].get_array()
    assert (np.sort(use, axis=1)[:, 1] > 90).all()
    ax = cen.analysis.plot_attention_entropy(explanation)
    mean = special.entr(explanation.attention).sum(axis=1).mean()
    assert f"{mean:.2f}" in ax.get_legend().get_texts()[0].get_text()
    with pytest.raises(ValueError, match="one entry for each of the 90 rows"):
        cen.analysis.plot_weight_against(explanation, 0, [1, 2])


def test_a_trained_model_is_cured_by_the_entropy_penalty():
    data = cen.datasets.make_label_leak(2600)
    verdicts = []
    for penalty in (None, cen.regularizers.ConditionalEntropy()):
        context, attributes = keras.Input((4,)), keras.Input((6,))
        head = cen.layers.ContextualDense(1, "sigmoid", entropy_regularizer=penalty)
        model = keras.Model(
            [context, attributes], head(attributes, context=keras.layers.Dense(32, "relu")(context))
        )
        model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
        model.fit(data[:2000].inputs, data.targets[:2000], 64, 15, verbose=0)
        verdicts.append(diagnose(model, data[2000:].inputs, data.targets[2000:]).is_spurious)
    assert verdicts == [True, False]


@pytest.mark.parametrize("after", ["logits", "sigmoid", "softmax", "rescaling", "relu"])
def test_what_follows_a_layer_without_activation_is_allowed_for(after):
    x = normal(200, 2)
    head = (
        fixed_dense([[0, 9], [0, 0]], [0, 0])
        if after == "softmax"
        else fixed_dense([[9], [0]], [0])
    )
    last = {"logits": keras.layers.Identity(), "rescaling": keras.layers.Rescaling(2, 100)}
    model = keras.Sequential(
        [keras.Input((2,)), head, last.get(after) or keras.layers.Activation(after)]
    )
    model.compile(
        loss=keras.losses.BinaryCrossentropy(from_logits=True) if after == "logits" else "mse"
    )
    if after == "relu":
        with pytest.raises(ValueError, match="changes the contextual layer's output"):
            diagnose(model, x, x[:, 0])
    else:
        y = 18 * x[:, 0] + 100 if after == "rescaling" else x[:, 0] > 0
        assert figures(diagnose(model, x, y)).iloc[0] == pytest.approx(1)


def test_probabilities_shifted_by_class_weights_still_show_skill():
    x = normal(2000, 2)
    y = np.random.default_rng(0).random(2000) < special.expit(1.5 * x[:, 0] - 3.5)
    diagnosis = diagnose(fixed_dense([[1.5], [0]], [-0.5], "sigmoid"), x, y)
    assert "class weights" in diagnosis._repr_html_()
    assert diagnosis.to_frame().loc["accuracy", "status"] == "ok"


def test_labels_are_read_from_a_shuffled_dataset(tmp_path):
    import tensorflow as tf

    x = normal(200, 2)
    model, y = fixed_dense([[9], [-9]], [0], "sigmoid"), (x[:, 0] > x[:, 1]).astype(int)
    dataset = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(200, seed=0).batch(64)
    assert figures(diagnose(model, dataset))["accuracy"] == 1
    assert figures(diagnose(model, dataset, y))["accuracy"] == 1
    page = cen.analysis.write_report(
        model, dataset, path=tmp_path / "r.html", rows=1, with_lime=False
    )
    assert "accuracy is 100.0%" in page.read_text()
    with pytest.raises(ValueError, match="`y` is missing"):
        diagnose(model, x)


def test_a_report_keeps_its_mode_and_a_failed_write_leaves_nothing(tmp_path):
    path, x = tmp_path / "report.html", normal(50, 2)
    path.write_text("old")
    path.chmod(0o600)

    def write(title):
        model = fixed_dense([[1], [2]], [0])
        cen.analysis.write_report(model, x, x @ [1, 2], path, title=title, rows=1, with_lime=False)

    with (
        mock.patch("shutil.copymode", side_effect=OSError("full")),
        pytest.raises(OSError, match="full"),
    ):
        write("Lost")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    write("New title")
    assert "New title" in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
