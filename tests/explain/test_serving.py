import json

import keras
import numpy as np
import pytest
from forms import FORMS
from helpers import BACKEND, fixed_dense, normal, numpy, run_python, sentences, word_model

import cen

RUNTIMES = {
    "tf_saved_model": """
import tensorflow as tf
loaded = tf.saved_model.load(path)
outputs = loaded.serve(list(inputs.values()))
""",
    "onnx": """
import onnxruntime
session = onnxruntime.InferenceSession(path)
feed = {one.name: value for one, value in zip(session.get_inputs(), inputs.values())}
outputs = dict(zip([one.name for one in session.get_outputs()], session.run(None, feed)))
""",
    "litert": """
from ai_edge_litert.interpreter import Interpreter
run = Interpreter(path).get_signature_runner()
outputs = run(**dict(zip(sorted(run.get_input_details()), inputs.values())))
""",
}
PROGRAM = """
import json, sys
import numpy as np
results = []
for path in sys.argv[1:]:
    inputs = dict(np.load(path + ".npz"))
{body}
    results.append({{name: np.asarray(value).tolist() for name, value in outputs.items()}})
assert "cen" not in sys.modules
print(json.dumps(results))
"""


def check(outputs, form, model):
    explanation, predicted = cen.explain(model, form.inputs), model.predict_on_batch(form.inputs)
    is_chain = explanation.tags is not None
    np.testing.assert_allclose(
        outputs["prediction"], explanation.tags if is_chain else predicted, atol=1e-5
    )
    for name in (
        "weights",
        "bias",
        "contributions",
        "scores",
        "attention",
        "transitions",
        "evidence",
    ):
        is_replaced = explanation.evidence is not None and name in ("weights", "contributions")
        expected = None if is_replaced else getattr(explanation, name)
        assert (name in outputs) == (expected is not None)
        if expected is not None:
            np.testing.assert_allclose(outputs[name], expected, atol=1e-5, err_msg=name)
    if is_chain:
        np.testing.assert_allclose(outputs["marginals"], form.read(predicted), atol=1e-5)


@pytest.mark.tensor
@pytest.mark.parametrize(
    "name",
    [
        "multiclass",
        "steps",
        "survival",
        "survival_each",
        "chain",
        "chain_each",
        "words",
        "patches",
        "hazards",
        "proportional",
    ],
)
def test_outputs_equal_the_explanation(name):
    form = FORMS[name]
    model = form.model("deterministic" if name == "survival" else "dictionary")
    check(cen.serving_model(model).predict_on_batch(form.inputs), form, model)


@pytest.mark.parametrize("kind", RUNTIMES)
@pytest.mark.filterwarnings("ignore")  # the converters' own
def test_exports_run_without_cen(kind, tmp_path):
    if BACKEND != "tensorflow":
        pytest.skip("These exports are from TensorFlow.")
    names = [
        "multiclass",
        "survival",
        "survival_each",
        "hazards",
        *["chain"] * (kind == "tf_saved_model"),
    ]
    names += [] if kind == "litert" else ["words", "patches"]
    suffix = {"onnx": ".onnx", "litert": ".tflite"}.get(kind, "")
    models, paths = (
        [FORMS[n].model("dictionary") for n in names],
        [tmp_path / (n + suffix) for n in names],
    )
    for name, model, path in zip(names, models, paths, strict=True):
        cen.serving_model(model).export(str(path), format=kind, verbose=False)
        np.savez(f"{path}.npz", *FORMS[name].inputs)
    body = "\n".join(f"    {line}" for line in RUNTIMES[kind].splitlines())
    results = json.loads(run_python(PROGRAM.format(body=body), *paths).splitlines()[-1])
    for outputs, name, model in zip(results, names, models, strict=True):
        check(outputs, FORMS[name], model)


@pytest.mark.tensor
@pytest.mark.parametrize("name", ["multiclass", "survival_each", "chain", "words", "patches"])
def test_top_k_gives_the_largest_contributions_and_nothing_else(name):
    form = FORMS[name]
    model = form.model("dictionary")
    outputs = cen.serving_model(model, top_k=5).predict_on_batch(form.inputs)
    assert outputs.keys() - {"places"} == {"prediction", "ids", "contributions"}
    explanation = cen.explain(model, form.inputs)
    everything = explanation.contributions
    if explanation.evidence is not None:
        everything = explanation.evidence.reshape(len(explanation), -1, 3)
    everything = np.concatenate([everything, 0 * everything[..., :1, :]], axis=-2)  # for id -1
    found = np.take_along_axis(everything, outputs.get("places", outputs["ids"]), axis=-2)
    np.testing.assert_allclose(outputs["contributions"], found, atol=1e-5)
    np.testing.assert_allclose(
        np.abs(found), -np.sort(-np.abs(everything), axis=-2)[..., :5, :], atol=1e-5
    )
    if form.has_ids:
        ids = np.pad(form.inputs[1], ((0, 0), (0, 1)), constant_values=-1)[..., None]
        np.testing.assert_array_equal(outputs["ids"], np.take_along_axis(ids, outputs["places"], 1))


@pytest.mark.parametrize("kind", ["tf_saved_model", "onnx"])
@pytest.mark.filterwarnings("ignore")  # the converters' own
def test_a_compact_text_model_exports_for_any_length(kind, tmp_path):
    served, path = cen.serving_model(word_model(), top_k=4), tmp_path / "model.onnx"
    served.export(str(path), format=kind, verbose=False)
    np.savez(f"{path}.npz", sentences(2, 3))
    body = "\n".join(
        f"    {line}"
        for line in RUNTIMES[kind].replace("list(inputs.values())", "*inputs.values()").splitlines()
    )
    outputs = json.loads(run_python(PROGRAM.format(body=body), path).splitlines()[-1])[0]
    for name, expected in served.predict_on_batch(sentences(2, 3)).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5)


def test_sequential_models_share_weights_and_save(tmp_path):
    model = fixed_dense([[2], [-1]], [0.5])
    served = cen.serving_model(model)
    model.layers[0].bias.assign([1.5])
    served.save(tmp_path / "served.keras")
    outputs = keras.saving.load_model(tmp_path / "served.keras")(np.array([[3.0, 4]]))
    assert numpy(outputs["contributions"]).ravel().tolist() == [6, -4]
    assert numpy(outputs["prediction"]).item() == 3.5


def test_models_that_cannot_be_served():
    with pytest.raises(ValueError, match="mixture"):
        cen.serving_model(FORMS["multiclass"].model("mixture"))
    with pytest.raises(ValueError, match="no contextual layer"):
        cen.serving_model(keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]))
    assert cen.serving_model(fixed_dense(normal(2, 1), [0])).output["weights"].shape == (None, 2, 1)
