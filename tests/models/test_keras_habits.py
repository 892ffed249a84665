"""What people do with any Keras model works with ours."""

import collections.abc

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_image_classifier import convolutions, spots
from test_text_classifier import backbone, reviews, tokenizer, untrained

import cen
from cen.models import ImageClassifier, TextClassifier

TEXTS, LABELS = reviews(64)


class Rates(keras.callbacks.Callback):
    """The rate of each step."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def on_train_batch_begin(self, batch, logs=None):
        self.seen.append(float(self.model.optimizer.learning_rate))


def rates(model, epochs=5, callbacks=(), x=TEXTS, y=LABELS, **options):
    model.fit(x, y, 16, epochs, callbacks=[*callbacks, found := Rates()], verbose=0, **options)
    return np.array(found.seen)


@pytest.mark.tensor
def test_the_rate_rises_and_falls_and_a_second_fit_goes_on():
    model = untrained()
    model.compile(metrics=["accuracy"])
    first, second = rates(model), rates(model, steps_per_epoch=6)
    assert_allclose(first[[0, 2]], [1e-5, 1e-4], rtol=1e-4)
    assert max(first[-1], second[-1]) < 3e-6
    assert second[0] == pytest.approx(1e-4)
    assert (len(second), int(model.optimizer.iterations)) == (30, 50)


def test_a_rate_that_the_user_or_a_callback_sets_is_kept():
    model = untrained()
    model.optimizer.learning_rate = 1e-6
    assert_allclose(rates(model, 1), 1e-6)
    scheduler = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1**epoch / 100)
    assert_allclose(rates(untrained(), 2, [scheduler]), [0.01] * 4 + [0.001] * 4)
    plateau = keras.callbacks.ReduceLROnPlateau("val_accuracy", patience=1, min_delta=9)
    stop = keras.callbacks.EarlyStopping("val_accuracy", 9, 2)
    found = rates(untrained(), 9, [plateau, stop], validation_split=0.25)
    assert_allclose(found[6:], [1e-5] * 3)


def test_the_schedule_survives_mixed_precision():
    keras.config.set_dtype_policy("mixed_float16")
    found = rates(TextClassifier(backbone(), tokenizer(), 2))
    assert found.max() > 9 * found[0]


@pytest.mark.tensor
def test_an_unfrozen_backbone_is_fine_tuned_and_stays_unfrozen(tmp_path):
    model, (photos, labels, _) = ImageClassifier(convolutions(), 2, image_size=16), spots(32)
    assert rates(model, 1, x=photos, y=labels).max() == pytest.approx(1e-2)
    model.backbone.trainable, before = True, model.backbone.get_weights()[0]
    assert rates(model, 1, x=photos, y=labels).max() == pytest.approx(1e-4)
    assert 0 < np.abs(model.backbone.get_weights()[0] - before).max() < 1e-3
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(loaded.backbone.trainable_weights) == 2
    assert rates(loaded, 1, x=photos, y=labels).max() == pytest.approx(1e-4)
    assert int(loaded.optimizer.iterations) == 4


def test_class_weights_may_name_the_classes():
    model = untrained(class_names=["neg", "pos"], unit="sentence")
    model.compile(keras.optimizers.SGD(0.0))
    expected = model.evaluate(TEXTS, LABELS, 64, sample_weight=1 + 49 * LABELS, verbose=0)[0]
    found = model.fit(TEXTS, LABELS, 64, class_weight={"pos": 50, "neg": 1}, verbose=0)
    assert found.history["loss"][0] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="'good', which is no class"):
        model.fit(TEXTS, LABELS, class_weight={"good": 2})


def test_a_loss_is_right_for_logits_or_refused():
    model = untrained()
    expected = model.test_on_batch(TEXTS, LABELS)[0]
    for loss in (
        "sparse_categorical_crossentropy",
        keras.losses.SparseCategoricalCrossentropy(True),
    ):
        model.compile("adam", loss)
        assert model.test_on_batch(TEXTS, LABELS)[0] == pytest.approx(expected)
    for loss in ("binary_crossentropy", keras.losses.SparseCategoricalCrossentropy()):
        with pytest.raises(ValueError, match="from_logits=True"):
            model.compile("adam", loss)
    with pytest.raises(ValueError, match="add up to 1"):
        model.fit(model.encode(TEXTS), np.ones((64, 2)))


def test_a_lone_sigmoids_probabilities_are_those_of_the_second_class():
    model, chances = untrained(), np.linspace(0, 1, 64)
    found = [model.test_on_batch(TEXTS, y) for y in (chances[:, None], np.c_[1 - chances, chances])]
    assert_allclose(*found, rtol=1e-6)


class Column(collections.abc.Sequence):
    """As Hugging Face's `datasets` gives them."""

    def __init__(self, values):
        self._values = list(values)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, position):
        return self._values[position]


def test_columns_encodings_and_raw_inputs_mix():
    model = untrained()
    expected = model.evaluate(TEXTS, LABELS, verbose=0)
    assert_allclose(model.evaluate(Column(TEXTS), Column(LABELS), verbose=0), expected)
    assert_allclose(model.evaluate(model.encode(TEXTS), LABELS, verbose=0), expected)
    for x, held in ((TEXTS, model.encode(TEXTS)), (model.encode(TEXTS), TEXTS)):
        found = model.fit(x, LABELS, validation_data=(held, LABELS), verbose=0).history
        assert found["val_loss"][0] == pytest.approx(model.evaluate(TEXTS, LABELS, verbose=0)[0])
    assert np.isfinite(model.train_on_batch(TEXTS, LABELS)[0])
    assert len(cen.explain(model, Column(TEXTS))) == 64
    with pytest.raises(ValueError, match="leave out 'sample_weight'"):
        model.evaluate(iter([(TEXTS, LABELS)]), sample_weight=np.ones(64))


def test_a_folders_classes_are_matched_by_name(tmp_path):
    photos, labels, _ = spots(12)
    for number, (photo, label) in enumerate(zip(photos, labels, strict=True)):
        (folder := tmp_path / ["red", "blue"][label]).mkdir(exist_ok=True)
        keras.utils.save_img(folder / f"{number}.png", photo, scale=False)
    dataset = keras.utils.image_dataset_from_directory(tmp_path, image_size=(16, 16), verbose=False)
    model = ImageClassifier(convolutions(), 2, image_size=16, class_names=["red", "blue"])
    model.fit(Column(photos), Column(labels), epochs=3, verbose=0)
    assert_allclose(
        model.evaluate(dataset, verbose=0), model.evaluate(photos, labels, verbose=0), 1e-4
    )
    unnamed = ImageClassifier(convolutions(), 2, image_size=16)
    unnamed.fit(dataset, verbose=0)
    assert cen.explain(unnamed, photos).output_names == ["blue", "red"]
    with pytest.raises(ValueError, match="dataset's classes are 'blue', 'red'"):
        ImageClassifier(convolutions(), 2, image_size=16, class_names=["red", "b"]).fit(dataset)
