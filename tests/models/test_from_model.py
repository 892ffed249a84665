"""`from_model` on Keras classifiers whose response to removal is known."""

import functools
import pickle
import warnings

import existing
import keras
import numpy as np
import pytest
from helpers import BACKEND, numpy
from keras import layers, ops
from numpy.testing import assert_allclose

import cen
from cen.explanations._explanation import parts_of
from cen.models import ImageClassifier, TextClassifier

NEW = existing.texts(40, seed=1)


def logits(texts, outputs=3):
    encoded = [existing.tokenizer().encode(*np.atleast_1d(one).tolist()) for one in texts]
    return [existing.EFFECTS[one.ids, :outputs].sum(0) + 0.1 * sum(one.type_ids) for one in encoded]


@functools.cache
def fitted():
    theirs = existing.of_texts(activation="softmax")
    model = TextClassifier.from_model(theirs, existing.tokenizer(), class_names=["a", "b", "c"])
    return model, model.fit(existing.texts(400), epochs=15, verbose=0)


def centred(values):
    return values - values.mean(axis=-1, keepdims=True)


@pytest.mark.tensor
def test_an_additive_classifiers_evidence_is_its_words_effects():
    model, history = fitted()
    explanation = cen.explain(model, NEW)
    assert_allclose(model.predict(NEW, verbose=0), logits(NEW), atol=1e-5)
    assert_allclose(explanation.evidence.sum(axis=1) + explanation.bias, logits(NEW), atol=1e-4)
    assert_allclose(explanation.bias, logits([""] * len(NEW)), atol=1e-6)
    true = existing.EFFECTS[[existing.PIECES.index(w) for one in NEW for w in one.split()]]
    assert (
        np.abs(centred(explanation.evidence[explanation.mask] - true)).mean()
        < np.abs(centred(true)).mean() / 3
    )
    assert history.history["sets_r"] == [model.sets_r]
    assert model.sets_r > 0.98
    assert f"sets r {model.sets_r:.2f}" in repr(explanation[0])
    assert f"sets r {model.sets_r:.2f}" in cen.analysis.highlight(explanation[0])


def test_sets_r_is_low_where_no_sum_of_words_can_follow_the_classifier():
    theirs = existing.of_texts(1)
    theirs = keras.Model(theirs.input, ops.sin(40 * theirs.output))
    model = TextClassifier.from_model(theirs, existing.tokenizer())
    model.fit(existing.texts(100), verbose=0)
    assert model.sets_r < 0.4
    assert "on 10 rows" in repr(cen.explain(model, NEW)[0])  # a tenth of 100


def test_pairs_empty_texts_and_those_past_the_limit():
    model, pairs = fitted()[0], [("wa1 wa2s", "wb3"), ("", "wb3"), ("wa1", "")]
    explanation = cen.explain(model, pairs)
    assert_allclose(explanation.evidence.sum(axis=1) + explanation.bias, logits(pairs), atol=1e-4)
    assert_allclose(explanation.bias, logits([("", "")] * 3), atol=1e-6)
    assert_allclose(cen.explain(model, ["", " "]).scores, logits(["", ""]), atol=1e-6)
    typed = ["wa1 [SEP] wb3", ("wa1 [SEP]", "wb3")]  # which makes no pair
    assert_allclose([cen.explain(model, [one]).scores[0] for one in typed], logits(typed), 1e-4)
    long = cen.explain(model, [" ".join(existing.WORDS)])[0]
    assert_allclose(long.scores, logits([" ".join(existing.WORDS[:10])])[0], atol=1e-4)
    assert long.evidence[:10].all()
    assert not long.evidence[10:].any()


def test_the_analyses_need_no_further_argument():
    model, y = fitted()[0], np.argmax(logits(NEW), axis=1)
    found = cen.analysis.faithfulness(model, NEW, rows=3, against=["gradient"]).to_frame()
    assert (found.groupby("method")["correlation"].mean()[["cen", "gradient"]] > 0.95).all()
    assert "correlates" in str(cen.analysis.diagnose(model, NEW, y))
    assert len(
        cen.analysis.counterfactuals(model, NEW[:1], target=int(np.argsort(logits(NEW)[0])[1]))
    )
    assert "held-out sets r" in cen.explore(model, NEW, y)._html
    assert model.evaluate(NEW, y, verbose=0, return_dict=True)["accuracy"] == 1


@pytest.mark.tensor
def test_it_is_saved_and_served(tmp_path):
    model = fitted()[0]
    explanation = cen.explain(model, NEW[:4])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert (loaded.sets_r, loaded.class_names) == (model.sets_r, ("a", "b", "c"))
    copy = pickle.loads(pickle.dumps(cen.explain(loaded, NEW[:4])))
    assert_allclose(copy.evidence, explanation.evidence, atol=1e-5)
    assert repr(copy[0]) == repr(explanation[0])
    served = cen.serving_model(loaded).predict_on_batch(loaded.encode(NEW[:4]))
    assert_allclose(served["prediction"], logits(NEW[:4]), atol=1e-5)
    assert_allclose(served["evidence"][0, 1:4], explanation.evidence[0, :3], atol=1e-5)


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = existing.of_photos(layers.Dense(3))

    def build(self, shape):
        pass

    def call(self, photos):
        return ops.softmax(self.inner(photos))


HEADS = {
    "softmax": (lambda: [layers.Dense(3, "softmax")], "softmax"),
    "a softmax layer": (
        lambda: [layers.Dense(3), layers.Softmax(), layers.Dropout(0.5)],
        "softmax",
    ),
    "logits": (lambda: [layers.Lambda(lambda x: ops.square(x)), layers.Dense(3)], "softmax"),
    "one sigmoid": (lambda: [layers.Dense(1, "sigmoid")], "sigmoid"),
    "several labels": (lambda: [layers.Dense(3), layers.Activation("sigmoid")], "sigmoid"),
    "a function": (lambda: [layers.Dense(3), layers.Lambda(ops.sigmoid)], "sigmoid"),
    "an amount": (lambda: [layers.Dense(4, "sigmoid"), layers.Dense(1)], "linear"),
}


@pytest.mark.parametrize("name", [*HEADS, "subclassed"])
def test_every_head_keeps_its_predictions_and_the_users_model_is_untouched(name, tmp_path):
    head, family = HEADS.get(name, (None, "softmax"))
    theirs, photos = existing.of_photos(*head()) if head else Subclassed(), existing.photos(5)
    before, config = numpy(theirs(photos.astype("float32"))), theirs.get_config()
    before = numpy(ops.softmax(before)) if name == "logits" else before
    model = ImageClassifier.from_model(theirs)
    assert model._task.family.name == family
    found = model._task.family.predict(numpy(model(model.encode(photos))))
    assert_allclose(found, before, atol=1e-5)
    assert theirs.get_config() == config
    assert len(theirs.trainable_weights) >= 4
    theirs.set_weights([0 * one for one in theirs.get_weights()])
    if name not in ("logits", "a function"):  # Keras refuses to load a Lambda
        model.save(tmp_path / "model.keras")
        model = keras.saving.load_model(tmp_path / "model.keras", {"Subclassed": Subclassed})
    found = model._task.family.predict(numpy(model(model.encode(photos))))
    assert_allclose(found, before, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "family"),
    [(keras.losses.BinaryCrossentropy(from_logits=True), "sigmoid"), ("mse", "linear")],
)
def test_a_compiled_loss_says_what_the_logits_mean(loss, family):
    (theirs := existing.of_photos(layers.Dense(2))).compile("sgd", loss)
    model, photos = ImageClassifier.from_model(theirs), existing.photos(40)
    model.fit(photos, epochs=1, verbose=0)
    assert parts_of(cen.explain(model, photos[:1])).family.name == family
    y, options = model.predict(photos, verbose=0) > 0, {"target": (0.5, None), "verbose": False}
    with warnings.catch_warnings(action="ignore"):  # a row may already meet the target
        found = [
            cen.analysis.counterfactuals(model, photos[:1], output=one, **options)
            for one in (1, "output 1")
        ]
    assert str(found[0]) == str(found[1])
    assert "correlates" in str(cen.analysis.diagnose(model, photos, y)) or family == "linear"


@pytest.mark.tensor
@pytest.mark.parametrize("channels", [1 if BACKEND == "torch" else 3])
def test_regions_that_do_not_interact_get_what_blanking_them_does(channels):
    shape = (8, 12, channels)
    theirs, photos = existing.of_photos(layers.Dense(2), shape=shape), existing.photos(300, shape)
    model = ImageClassifier.from_model(theirs)
    model.fit(photos, epochs=20, verbose=0)
    (photo,), blank = existing.photos(1, shape, seed=1), photos.mean(axis=0)
    regions = np.kron(np.arange(16).reshape(4, 4), np.ones((2, 3)))[..., None]
    copies = [photo, blank, *(np.where(regions == i, blank, photo) for i in range(16))]
    whole, empty, *without = numpy(theirs(np.array(copies, "float32")))
    row = cen.explain(model, [photo])[0]
    assert_allclose([row.scores, row.bias], [whole, empty], atol=1e-4)
    lost, own = (centred(one)[..., 0].ravel() for one in (whole - without, row.evidence))
    assert np.abs(own - lost).mean() < np.abs(lost - lost.mean()).mean() / 2
    effects = cen.analysis.faithfulness(model, [photo], against=(), output=0).effects
    assert_allclose(effects["lost"], lost, atol=1e-4)


def test_many_classes_are_kept_as_codes():
    model, photos = existing.of_many_classes()
    explanation = cen.explain(model, photos)
    assert parts_of(explanation).place_evidence.shape == (40, 4, 4, 65)
    assert len(pickle.dumps(explanation)) < explanation.evidence.nbytes / 2
    total = explanation.evidence.sum(axis=(1, 2)) + explanation.bias
    assert_allclose(total, model.predict(photos, verbose=0), atol=1e-5)
    assert "sets r" in " ".join(
        one.get_text()
        for one in cen.analysis.plot_overlay(explanation[0], photos[0]).figure.findobj(
            lambda one: hasattr(one, "get_text")
        )
    )


def test_an_adapted_normalisation_is_copied_with_its_statistics():
    scale, photos = layers.Normalization(), existing.photos(5).astype("float32")
    scale.adapt(photos)
    theirs = keras.Sequential([keras.Input((8, 12, 3)), scale, layers.Flatten(), layers.Dense(2)])
    model = ImageClassifier.from_model(theirs, preprocess=lambda pixels: pixels)
    assert_allclose(numpy(model(photos)), numpy(theirs(photos)), atol=1e-4)


def test_a_twin_trains_a_copy_of_a_keras_backbone():
    theirs = keras.Sequential([keras.Input((None,)), layers.Embedding(30, 4), layers.Dense(4)])
    before = theirs.get_weights()
    twin = TextClassifier(theirs, existing.tokenizer(), 2)
    assert all(map(np.array_equal, before, twin.backbone.get_weights()))
    twin.fit(NEW, np.arange(40) % 2, verbose=0)
    assert all(map(np.array_equal, before, theirs.get_weights()))
    assert not all(map(np.array_equal, before, twin.backbone.get_weights()))


def test_mistakes_are_named():
    model = TextClassifier.from_model(theirs := existing.of_texts(), existing.tokenizer())
    any_size = keras.Sequential([keras.Input((None, None, 3)), layers.GlobalMaxPooling2D()])
    shares = existing.of_photos(layers.Dense(2, "softmax"))
    still = existing.of_photos(layers.Dense(2, kernel_initializer="zeros"))
    for call, message in [
        (lambda: cen.explain(model, NEW), "Call `fit`"),
        (lambda: cen.serving_model(model), "Call `fit`"),
        (lambda: cen.explain(theirs, NEW), r"TextClassifier\.from_model"),
        (lambda: cen.explain(object(), NEW), r"TextClassifier\.from_model"),
        (lambda: model.fit(NEW, [0] * 40), "takes no labels"),
        (lambda: model.fit(NEW[:5] * 9), "20 different rows"),
        (lambda: model.fit(existing.WORDS), "two or more parts"),
        (lambda: TextClassifier.from_model(theirs), "`tokenizer=`"),
        (lambda: ImageClassifier.from_model(shares, activation="linear"), "ends in a softmax"),
        (lambda: ImageClassifier.from_model(still, preprocess=lambda x: x / x.max()), "only scale"),
        (lambda: TextClassifier.from_model(len), "Received a builtin"),
        (lambda: ImageClassifier.from_model(any_size), "`image_size=`"),
        (lambda: ImageClassifier.from_model(any_size, image_size=8), "`preprocess=`"),
        (lambda: ImageClassifier.from_model(still).predict(existing.photos(2) / 255), "0 to 255"),
        (lambda: ImageClassifier.from_model(still).predict([]), "Received none"),
        (
            lambda: ImageClassifier.from_model(still).fit(existing.photos(30), epochs=1),
            "not change",
        ),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
