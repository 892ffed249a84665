"""What every layer promises, with every encoder, on every back end."""

import importlib.util
import itertools
import json
import pickle

import keras
import numpy as np
import pytest
from forms import CASES, FORMS, OUTPUTS
from helpers import BACKEND, FREE, gradients, run_python, share
from numpy.testing import assert_allclose

import cen
from cen.explanations._explanation import parts_of

pytestmark = pytest.mark.tensor


def in_turn(start):
    """Every form, with encoders that take turns, and differ from one back end to the next."""
    start += ["tensorflow", "jax", "torch"].index(BACKEND)
    return [(name, form.encoders[(start + i) % 5]) for i, (name, form) in enumerate(FORMS.items())]


def affordable(start):
    """Compiling is slow, so only PyTorch runs every pair."""
    return CASES if BACKEND == "torch" else in_turn(start)


MIXTURES = [("multiclass", "mixture"), ("survival", "mixture"), ("chain", "mixture")]


def assert_explains(form, model):
    explanation = cen.explain(model, form.inputs)
    if explanation.evidence is not None:
        total = explanation.evidence.reshape(len(explanation), -1, OUTPUTS).sum(axis=1)
        assert_allclose(total + explanation.bias, explanation.scores, atol=1e-5)
        assert not explanation.evidence[~explanation.mask].any()
    for one in (
        [explanation, *(explanation.components or ())] if explanation.evidence is None else []
    ):
        assert_allclose(one.weights * one.attributes[..., None], one.contributions)
        assert_allclose(one.contributions.sum(axis=-2) + one.bias, one.scores, atol=1e-5)
    if explanation.is_exact:
        rebuilt = form.rebuild(explanation)
    else:
        assert all(one.is_exact for one in explanation.components)
        experts = np.stack([form.rebuild(one) for one in explanation.components], axis=-1)
        gate = explanation.attention
        rebuilt = (
            experts * np.expand_dims(gate, tuple(range(gate.ndim - 1, experts.ndim - 1)))
        ).sum(-1)
    assert_allclose(rebuilt, form.read(model.predict_on_batch(form.inputs)), atol=1e-5, rtol=1e-5)
    return explanation


@pytest.mark.parametrize(("name", "encoder"), share(CASES))
def test_the_explanation_is_the_prediction(name, encoder):
    form = FORMS[name]
    explanation = assert_explains(form, model := form.model(encoder))
    assert explanation.is_exact == (encoder != "mixture")
    assert (explanation.weights_std is not None) == (encoder == "variational")
    assert (explanation.atoms is None) == (encoder in FREE or form.has_ids)
    assert np.ptp(explanation.weights, axis=0).max() > 1e-3
    if explanation.evidence is None and explanation.is_exact:
        # At the mean attributes, the own part is all that the context adds.
        parts, mean = parts_of(explanation), model.get_layer("head")._split.running["mean"].numpy()
        at_mean = parts.replace(attributes=np.broadcast_to(mean, parts.attributes.shape)).scores()
        real = slice(None) if explanation.mask is None else explanation.mask
        intercept = (at_mean - explanation.own)[[0, 4, 5]]
        if name != "chain":  # whose atoms have their own scores for starting and ending
            assert_allclose(intercept - intercept[0], 0, atol=1e-5)
        assert np.ptp(explanation.own[real], axis=0).max() > 1e-3
        assert explanation.global_weights.shape == explanation.weights.shape[-2:]
    if explanation.attention is not None:
        assert_allclose(explanation.attention.sum(axis=-1), 1, atol=1e-5)

    copy = pickle.loads(pickle.dumps(explanation[[4, 0]]))
    assert_allclose(copy[1].contributions, explanation.contributions[0], atol=1e-6)
    assert_allclose(copy[0].scores, explanation.scores[4], atol=1e-6)
    assert "Row 4" in repr(copy)
    total = copy.to_frame()["contribution"].sum()
    expected = copy.contributions if copy.evidence is None else copy.evidence
    assert total == pytest.approx(expected.sum(), abs=1e-4)


@pytest.mark.parametrize(("name", "encoder"), share(in_turn(4)))
def test_the_papers_form_is_exact_too(name, encoder):
    form = FORMS[name]
    explanation = assert_explains(form, form.model(encoder, attributes_first=False))
    assert explanation.own is explanation.global_weights is None


@pytest.mark.parametrize(("name", "encoder"), affordable(0))
def test_config_round_trip(name, encoder):
    form = FORMS[name]
    model = form.model(encoder, **form.penalties(encoder))
    layer = model.get_layer("head")
    config = json.loads(json.dumps(layer.get_config()))
    copy = type(layer).from_config(config)
    assert json.loads(json.dumps(copy.get_config())) == config

    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    assert_allclose(cen.explain(clone, form.inputs).scores, cen.explain(model, form.inputs).scores)


@pytest.mark.parametrize(("name", "encoder"), affordable(1))
def test_every_weight_gets_a_finite_gradient_under_every_penalty(name, encoder):
    form = FORMS[name]
    model = form.model(encoder, **form.penalties(encoder))
    for path, gradient in gradients(model, form.inputs, form.targets).items():
        assert np.isfinite(gradient).all(), path
        assert np.abs(gradient).max() > 0, path


@pytest.mark.parametrize(
    ("name", "policy"),
    share(
        list(zip(list(FORMS)[::2], itertools.cycle(["mixed_float16"] * 2 + ["mixed_bfloat16"] * 2)))
    ),
)
def test_mixed_precision_stays_exact(name, policy):
    keras.config.set_dtype_policy(policy)
    form = FORMS[name]
    model = form.model("dictionary", **form.penalties("dictionary"))
    assert np.isfinite(model.train_on_batch(form.inputs, form.targets))
    assert_explains(form, model)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="JAX always uses XLA, and PyTorch never")
@pytest.mark.parametrize(("name", "encoder"), in_turn(2)[1::2] + MIXTURES[1:2])
def test_xla(name, encoder):
    form = FORMS[name]
    model = form.model(encoder, **form.penalties(encoder))
    model.compile("sgd", form.loss(), jit_compile=True)
    assert np.isfinite(model.train_on_batch(form.inputs, form.targets))
    assert_explains(form, model)


RELOAD = """
import pathlib, sys
import cen, keras, numpy as np
for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
    saved = np.load(path.with_suffix(".npz"))
    model = keras.saving.load_model(path, compile=keras.backend.backend() == sys.argv[2])
    inputs = [saved["context"], saved["attributes"]]
    np.testing.assert_allclose(model.predict_on_batch(inputs), saved["output"], atol=1e-5)
    np.testing.assert_allclose(cen.explain(model, inputs).weights, saved["weights"], atol=1e-5)
    print(path.stem)
"""


def test_saved_models_reload_in_a_new_process_and_on_another_back_end(tmp_path):
    turn = ["tensorflow", "jax", "torch"].index(BACKEND)  # together, they save every form
    cases = {*in_turn(3)[turn::3], MIXTURES[turn - 1]}
    for name, encoder in cases:
        form = FORMS[name]
        model = form.model(encoder, **form.penalties(encoder))
        model.optimizer.build(model.trainable_variables)
        model.save(tmp_path / f"{name}-{encoder}.keras")
        np.savez(
            tmp_path / f"{name}-{encoder}.npz",
            context=form.inputs[0],
            attributes=form.inputs[1],
            output=model.predict_on_batch(form.inputs),
            weights=cen.explain(model, form.inputs).weights,
        )
    other = {"tensorflow": "torch", "torch": "jax", "jax": "tensorflow"}[BACKEND]
    for backend in (BACKEND, other):
        if importlib.util.find_spec(backend) is None:
            pytest.skip(f"reloaded on {BACKEND}, but {backend} is not installed")
        assert len(run_python(RELOAD, tmp_path, BACKEND, backend=backend).split()) == len(cases)
