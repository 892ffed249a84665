"""`diagnose` on hard cases: heavy tails, rare classes, small samples and hidden shortcuts."""

import keras
import numpy as np
import pandas as pd
import pytest
from chance import seeds
from helpers import fixed_dense, normal, scramble, wrap
from lifelines.datasets import load_gbsg2
from scipy import special

import cen
from cen.analysis import diagnose


def status(diagnosis, figure):
    return diagnosis.to_frame().loc[figure, "status"]


def test_a_good_model_of_heavy_tails_always_has_skill():
    model = fixed_dense([[1], [1]], [0])
    for seed in seeds(20):
        rng = np.random.default_rng(seed)
        x = np.exp(2 * rng.standard_normal((500, 2)))
        diagnosis = diagnose(model, x, x.sum(axis=1) + rng.standard_normal(500))
        assert "no reason to distrust" in diagnosis.verdict


@pytest.mark.parametrize("kind", ["heavy", "rare", "survival"])
def test_a_model_of_noise_seldom_has_skill(kind):
    model = fixed_dense(
        [[0.01]], [-3 if kind == "rare" else 0], "sigmoid" if kind == "rare" else None
    )
    if kind == "survival":
        model = keras.Sequential(
            [keras.Input((1,)), cen.layers.ContextualSurvival(np.arange(1, 17) / 17)]
        )
    verdicts = []
    for seed in seeds(10 if kind == "survival" else 30):  # its reference models are slow to fit
        rng = np.random.default_rng(seed)
        y = {
            "heavy": rng.standard_t(1.5, 100),
            "rare": rng.permutation(100) < 4,
            "survival": np.c_[rng.random(100), np.ones(100)],
        }[kind]
        verdicts.append(diagnose(model, rng.standard_normal((100, 1)), y, seed=seed).verdict)
    assert np.mean(["no skill" in verdict for verdict in verdicts]) >= 0.9


def test_a_modest_survival_model_shows_skill_on_two_hundred_rows():
    table = load_gbsg2().sample(frac=1, random_state=1).rename(columns={"cens": "event"})
    y, x = table[["time", "event"]], table.drop(columns=["time", "event"])
    model = cen.estimators.CENSurvival(n_estimators=2, max_epochs=2, random_state=0).fit(
        x[:480], y[:480]
    )
    assert model.score(x[480:], y[480:]) < 0.7
    assert status(diagnose(model, x[480:], y[480:]), "log-likelihood") == "ok"


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("kind", ["lognormal", "rare", "many"])
def test_perfect_leaks_are_named(kind, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((300, 2))
    if kind == "lognormal":
        model, y = fixed_dense([[1], [0]], [0]), np.exp(2 * rng.standard_normal(300))
        x[:, 0] = y
    elif kind == "rare":
        model, y = fixed_dense([[1], [0]], [-10], "sigmoid"), rng.permutation(300) < 3
        x[:, 0] += 20 * y
    else:
        model, y = fixed_dense(normal(2, 50), np.zeros(50), "softmax"), rng.integers(50, size=300)
        x[:, 0] = rng.permutation(50)[y]
    assert diagnose(model, x, y).suspected_leaks == ["attribute 0"]


def test_rare_flags_and_good_predictors_of_rare_classes_are_no_leak():
    model = fixed_dense([[2], [0]], [-5], "sigmoid")
    for seed in seeds(15):
        rng = np.random.default_rng(seed)
        x = np.c_[rng.standard_normal(300), rng.random(300) < 0.03]
        assert not diagnose(
            model, x, rng.random(300) < special.expit(2 * x[:, 0] - 5)
        ).suspected_leaks


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_stamp_outside_the_attributes_crop_gets_a_caution(share):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((2500, 8, 8, 1)).astype("float32")
    crop = images[:, 2:6, 2:6].reshape(2500, 16)
    y = (crop.sum(axis=1) + 3 * rng.standard_normal(2500) > 0).astype("float32")
    images[:, 0, 0, 0] = 3 * (2 * y - 1) * (rng.random(2500) < share)
    image, pixels = keras.Input((8, 8, 1)), keras.Input((16,))
    head = cen.layers.ContextualDense(
        1, "sigmoid", encoder="deterministic", kernel_regularizer="l2", attributes_first=False
    )
    h = keras.layers.Dense(2, kernel_regularizer="l1")(keras.layers.Flatten()(image))
    model = keras.Model([image, pixels], head(pixels, context=h))
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
    model.fit([images[:1500], crop[:1500]], y[:1500], epochs=8, verbose=0)
    diagnosis = diagnose(model, [images[1500:], crop[1500:]], y[1500:])
    assert ("'region (0, 0)'" in " ".join(repr(diagnosis).split())) == bool(share)
    assert ("[caution] Does the context decide" in repr(diagnosis)) == bool(share)
    assert "Not examined: Does taking a part out" in diagnosis.verdict


def test_weights_that_encode_the_answer_pass_the_shuffle_and_fail_removal():
    """The context decides from the first column, and writes that into the last one's weight."""
    x = normal(400, 6)
    x[:, 5] = np.sign(x[:, 5])
    inputs, layer = (
        keras.Input((6,)),
        cen.layers.ContextualDense(1, "sigmoid", encoder="deterministic"),
    )
    model = keras.Model(inputs, layer(inputs, context=inputs[:, :1] / inputs[:, 5:]))
    layer.kernel.assign(np.c_[9 * np.eye(6)[5], np.zeros(6)])
    diagnosis = diagnose(model, x, 1.0 * (x[:, 0] + 0.5 * normal(400) > 0))
    assert diagnosis.to_frame().loc["accuracy with attributes shuffled", "value"] < 0.55
    assert diagnosis.is_spurious
    assert status(diagnosis, "removal correlation") == "problem"


def test_a_global_fit_is_checked_on_the_held_out_rows():
    x = pd.DataFrame(normal(545, 3), columns=list("abc"))
    y = x @ [2, 1, 1] + normal(545)
    model = cen.estimators.CENRegressor().fit(x[:45], y[:45])
    assert model.context_effect_ == "none"
    assert "no reason to distrust" in diagnose(model, x[45:], y[45:]).verdict
    changed = diagnose(model, x[45:], (y - 2 * x["c"])[45:])
    assert status(changed, "weights contradicted") == "caution"
    assert "contradict those of 'c'" in " ".join(repr(changed).split())


@pytest.mark.parametrize("activates_last", [True, False])
def test_a_pooled_output_takes_one_label_a_row(activates_last):
    head = cen.layers.ContextualDense(2, None if activates_last else "softmax")
    stack = [
        head,
        keras.layers.GlobalAveragePooling1D(),
        keras.layers.Activation("softmax" if activates_last else None),
    ]
    model, x = scramble(keras.Sequential([keras.Input((4, 3)), *stack]), scale=1), normal(300, 4, 3)
    chance = model.predict_on_batch(x)[:, 1]
    y = 1 * (np.random.default_rng(0).random(300) < chance)
    figures = diagnose(model, x, y).to_frame()["value"]
    assert figures["accuracy"] == pytest.approx(np.mean((chance > 0.5) == y))


def test_groups_cannot_be_matched_to_a_dataset(tmp_path):
    import tensorflow as tf

    model, x = fixed_dense([[1]], [0]), normal(100, 1)
    dataset = tf.data.Dataset.from_tensor_slices((x, x[:, 0])).shuffle(100).batch(50)
    for name in ("groups", "subgroups"):
        with pytest.raises(ValueError, match=f"`{name}` cannot be matched"):
            cen.analysis.write_report(
                model, dataset, path=tmp_path / "r.html", **{name: np.arange(100) % 5}
            )


def test_an_offset_that_outweighs_the_evidence_gets_a_caution():
    x, offset = keras.Input((4, 2)), keras.Input((1,))
    model = scramble(keras.Model([x, offset], cen.layers.ContextualPooling(1)(x, offset=offset)))
    inputs = [normal(100, 4, 2), 20 * normal(100, 1)]
    diagnosis = diagnose(model, inputs, model.predict_on_batch(inputs) + normal(100, 1, seed=1))
    assert status(diagnosis, "offset's share of the score") == "caution"


def test_a_model_without_skill_still_gets_its_figures():
    model = scramble(wrap(cen.layers.ContextualDense(1)))
    diagnosis = diagnose(model, [normal(100, 4), normal(100, 3)], normal(100, seed=1))
    assert "no skill on these rows. Not examined: Do the attributes matter?" in diagnosis.verdict
    expected = {"R² with attributes shuffled", "gain over one global model", "atoms in use"}
    assert expected <= set(diagnosis.to_frame().index)
