"""Files that earlier releases wrote still open, whole. Never regenerate them.

What must stay, for each format:

- `.keras` models, 1: registered class names, config keys, sublayers' attribute names, and the order
  and layout of weights. Also what gives weights their meaning: the gains of `ContextualPooling`,
  `ContextualHazard` and `AttributesFirst`; the hazard's first guess at the baseline; the survival
  layer's waves; the default form's scale of an attribute, rate of averaging and threshold.
- Pickled explanations, 5: the path `cen.Explanation`, and the keys in `explanations/_stored.py` and
  `_additive/stored.py`. Before format 5, a field tells the kind, and not its `kind`.
- Pickled estimators, 5: the paths in `cen.estimators`, `cen.inputs` and `cen.layers._encoders`; the
  keys in `estimators/_stored.py`; and the readers' fields and features. Formats 1 and 2 hold a
  network alone, and 1 takes ten standard deviations for the usual ranges that it lacks. Format 4
  adds the positive class, quartiles, intervals, counts and edits; 5 adds codes, dates, a slot for
  other levels, inputs and several labels. Older ones see an outlier eight widths beyond the data.
- JSON, 1: the keys in docs/reference.md.
- Pickled `Dataset`, `Diagnosis`, `Stability`, `LimeComparison` and `Faithfulness`, 1: their
  modules' paths, and their fields.

A stored config that lacks a key keeps the old behaviour: without `padding_id`, id 0 pads whatever
the mask; without `attributes_first`, or that sublayer's weights, the layer has the paper's form;
without `is_by_word`, each word is tokenised alone.
"""

import json
import pickle
import re
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import BACKEND, ROOT
from packaging.version import Version
from sklearn.base import clone
from subclassed import Tagger

import cen

pytestmark = pytest.mark.table
SAVED = ROOT / "tests" / "saved"


def files(pattern):
    paths = sorted(SAVED.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}-{path.stem}"
    )


def check(explanation, expected):
    for name in (
        "weights",
        "bias",
        "contributions",
        "attention",
        "weights_std",
        "transitions",
        "evidence",
        "offset",
        "own",
        "global_weights",
    ):
        assert (getattr(explanation, name) is not None) == (name in expected)
        if name in expected:
            np.testing.assert_allclose(getattr(explanation, name), expected[name], atol=2e-5)


def outcome(text):
    """A printout's row, class and probability. Its evidence for a softmax is now centred."""
    return re.search(r"(Row .*): score .*(probability .*)", str(text)).groups()


def inputs_of(saved):
    return [saved["context"], saved["attributes"]] if "context" in saved else saved["attributes"]


def load_model(path, compile):
    written_by = json.loads(zipfile.Path(path, "metadata.json").read_text())["keras_version"]
    if Version(keras.__version__) < Version(written_by):
        pytest.skip("Keras does not open the stock layers of its own later versions")
    return keras.saving.load_model(path, compile=compile)


def test_an_existing_classifier_and_its_explanation():
    folder = SAVED / "format-5" / "existing"
    photos, stored, evidence = pickle.loads((folder / "photos.pkl").read_bytes())
    model = load_model(folder / "photos.keras", compile=True)
    for one in (stored, cen.explain(model, photos)):
        np.testing.assert_allclose(one.evidence, evidence, atol=2e-5)
        assert f"sets r {model.sets_r:.2f}" in repr(one)


def test_a_serving_model():
    path = SAVED / "every-kind" / "others" / "top-two.keras"
    expected = dict(np.load(path.with_suffix(".npz")))
    outputs = load_model(path, compile=False).predict_on_batch(inputs_of(expected))
    for name in ("prediction", "ids", "contributions"):
        np.testing.assert_allclose(outputs[name], expected[name], atol=2e-5)


@pytest.mark.tensor
@pytest.mark.filterwarnings("ignore:Skipping variable loading for optimizer")
def test_a_subclassed_model_keeps_the_form_that_it_was_saved_in(tmp_path):
    path = SAVED / "format-4" / "subclassed" / "tagger.keras"
    expected = dict(np.load(path.with_suffix(".npz")))
    model, inputs = load_model(path, compile=BACKEND == "tensorflow"), inputs_of(expected)
    model.save(tmp_path / "again.keras")
    for one in (model, keras.saving.load_model(tmp_path / "again.keras", compile=False)):
        assert isinstance(one, Tagger)
        np.testing.assert_allclose(one.predict_on_batch(inputs), expected["output"], atol=2e-5)
        np.testing.assert_allclose(cen.explain(one, inputs).weights, expected["weights"], atol=2e-5)
    model.compile(keras.optimizers.SGD(1.0), cen.losses.CRFLoss())
    loss = model.train_on_batch(inputs, expected["targets"])
    assert loss == pytest.approx(expected["loss"], abs=0.1)  # training adds the encoder's balance
    assert cen.explain(model, inputs).weights[..., 0, 0].min() >= 0


@pytest.mark.parametrize("kind", ["texts", "photos"])
def test_a_classifier(kind):
    path = SAVED / "format-4" / kind / "classifier.keras"
    expected = dict(np.load(path.with_suffix(".npz")))
    fresh = cen.explain(load_model(path, compile=True), list(expected.pop(kind)))
    text = expected.pop("text")
    for explanation in (fresh, pickle.loads(path.with_suffix(".explanation").read_bytes())):
        for name, values in expected.items():
            np.testing.assert_allclose(getattr(explanation, name), values, 1e-4, 2e-5)
        assert outcome(repr(explanation[0])) == outcome(text)


@pytest.mark.tensor
@files("*.keras")
def test_models(path):
    model = load_model(path, compile=BACKEND == "tensorflow")
    expected = dict(np.load(path.with_suffix(".npz")))
    inputs = inputs_of(expected)
    np.testing.assert_allclose(model.predict_on_batch(inputs), expected["output"], atol=2e-5)
    check(cen.explain(model, inputs), expected)
    if BACKEND == "tensorflow" and "loss" in expected:
        assert model.test_on_batch(inputs, expected["targets"]) == pytest.approx(
            expected["loss"], rel=1e-4
        )


@files("*.explanation")
def test_explanations(path):
    explanation = pickle.loads(path.read_bytes())
    expected = dict(np.load(path.with_suffix(".npz")))
    for one in (explanation, pickle.loads(pickle.dumps(explanation))):
        check(one, expected)
        assert len(one.to_frame())
        if "text" in expected:
            shown = outcome if "mean over the classes" in repr(one) else str
            assert shown(repr(one)) == shown(expected["text"])


@files("*.estimator")
def test_estimators(path):
    stored, table = pickle.loads(path.read_bytes()), pd.read_csv(path.with_name("table.csv"))
    expected = dict(np.load(path.with_suffix(".npz")))
    for estimator in (stored, pickle.loads(pickle.dumps(stored))):
        check(estimator.explain(table), expected)
        assert estimator.predict(table) == pytest.approx(expected["output"], abs=1e-8)
        if "selection" in expected:
            np.testing.assert_allclose(estimator.selection_.to_numpy(float), expected["selection"])
        if "summary" in expected:
            summary = estimator.summary()[["weight", "lower", "upper", "p", "p_varies"]]
            np.testing.assert_allclose(summary, expected["summary"], atol=1e-9)
        assert clone(estimator).get_params().keys() == type(estimator)().get_params().keys()


def test_an_estimator_with_a_text_a_photo_and_a_series():
    folder = SAVED / "format-5" / "inputs"
    model, explanation, table, expected = pickle.loads((folder / "mixed.pkl").read_bytes())
    table = pd.DataFrame({name: np.fromiter(cells, object) for name, cells in table.items()})
    np.testing.assert_allclose(model.predict(table), expected["output"], atol=1e-4)
    for one in (explanation, model.explain(table)):
        for name in model.inputs:
            np.testing.assert_allclose(one.within(name).evidence, expected[name], atol=1e-4)


def test_an_edited_glass_box_as_json():
    folder = SAVED / "format-4"
    estimator = cen.estimators.from_json((folder / "edited.json").read_text())
    expected = dict(np.load(folder / "edited.npz"))
    check(estimator.explain(pd.read_csv(folder / "table.csv")), expected)
    np.testing.assert_allclose(
        estimator.terms()[["weight", "lower", "rows"]], expected["terms"], atol=1e-9
    )
    assert estimator.edited_terms_ == expected["edited"].tolist()


@pytest.mark.parametrize("name", ["counts", "hazard"])
def test_an_old_glass_box_can_be_acted_on(name):
    folder = SAVED / "format-3"
    old, table = (
        pickle.loads((folder / f"{name}.estimator").read_bytes()),
        pd.read_csv(folder / "table.csv"),
    )
    terms = old.terms()
    assert terms["rows"].isna().all()
    assert cen.analysis.plot_terms(old, count=2, output=terms["output"][0].split(" in ")[0]).axes
    doubled = cen.estimators.from_json(old.to_json()).with_terms(
        terms.assign(weight=2 * terms["weight"])
    )
    expected = 2 * old.explain(table).contributions
    np.testing.assert_allclose(doubled.explain(table).contributions, expected, atol=1e-9)


def test_the_estimators_keep_their_options():
    folder = SAVED / "format-1"
    given = pickle.loads((folder / "encoder_object.estimator").read_bytes()).encoder
    assert type(given) is cen.layers.VariationalEncoder
    assert (given.num_atoms, given.kl_weight) == (3, 0.002)
    assert pickle.loads((folder / "signs.estimator").read_bytes()).signs == {"age": 1}


RESULTS = {
    "unfitted": (cen.estimators.CENHazard, lambda one: one.get_params()),
    "dataset": (cen.datasets.Dataset, vars),
    "diagnosis": (
        cen.analysis.Diagnosis,
        lambda one: {"figures": one.to_frame()["value"], "verdict": one.verdict},
    ),
    "faithfulness": (cen.analysis.Faithfulness, lambda one: vars(one) | {"summary": one.summary()}),
    "stability": (cen.analysis.Stability, vars),
    "lime": (
        cen.analysis.LimeComparison,
        lambda one: (
            vars(one) | {"cen": one.cen.weights, "lime": one.lime.weights, "summary": one.summary()}
        ),
    ),
}


@files("*.pickle")
def test_results(path):
    result, (kind, read) = pickle.loads(path.read_bytes()), RESULTS[path.stem]
    assert type(result) is kind
    assert "object at 0x" not in repr(result)
    for name, expected in dict(np.load(path.with_suffix(".npz"))).items():
        if expected.dtype.kind == "U":
            assert read(result)[name] == expected
        else:
            np.testing.assert_allclose(read(result)[name], expected, atol=1e-9)


def test_a_survival_curve():
    path = SAVED / "every-kind" / "others" / "curve.pickle"
    curve, expected = pickle.loads(path.read_bytes()), dict(np.load(path.with_suffix(".npz")))
    np.testing.assert_allclose([curve.x, curve.y], [expected["x"], expected["y"]])


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade keras-cen"):
        cen.estimators.CENRegressor().__setstate__({"_format": 99})
