"""ImageClassifier, on tiny backbones with random weights."""

import pickle

import keras
import numpy as np
import pytest
from helpers import BACKEND, numpy, scramble
from keras import layers
from numpy.testing import assert_allclose
from PIL import Image

import cen
from cen.inputs import _patches, _photos
from cen.models import ImageClassifier


def convolutions(side=None):
    """Every place sees the whole tile, through its mean."""
    pixels = keras.Input((side, side, 3))
    h = layers.Conv2D(8, 2, 2, activation="relu")(layers.Rescaling(1 / 128, -1)(pixels))
    return keras.Model(pixels, h + keras.ops.mean(h, (1, 2), keepdims=True))


def transformer():
    """A class token, and then a flat list of patches."""
    pixels = keras.Input((8, 8, 3))
    h = layers.Reshape((16, 8))(layers.Conv2D(8, 2, 2)(layers.Rescaling(1 / 128, -1)(pixels)))
    return keras.Model(pixels, keras.ops.concatenate([keras.ops.mean(h, 1, keepdims=True), h], 1))


def spots(rows, seed=0):
    """Grey noise, with a flat red or blue spot in the middle of one of sixteen regions."""
    rng = np.random.default_rng(seed)
    photos = rng.integers(100, 156, (rows, 16, 16, 3), dtype="uint8")
    labels, places = rng.integers(2, size=rows), rng.integers(4, size=(rows, 2))
    for photo, label, (y, x) in zip(photos, labels, 4 * places, strict=True):
        photo[y + 1 : y + 3, x + 1 : x + 3] = (0, 0, 255) if label else (255, 0, 0)
    return photos, labels, places


def untrained(**options):
    return scramble(ImageClassifier(convolutions(), 2, **{"image_size": 16} | options))


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = ImageClassifier(convolutions(), 2, image_size=16, class_names=["red", "blue"])
    model.fit(*spots(800)[:2], epochs=6, verbose=0)
    return model


def assert_trains_and_reloads(model, folder):
    photos, labels, _ = spots(5)
    before = model.predict(photos, verbose=0), model.backbone.get_weights()
    history = model.fit(photos, labels, validation_split=0.2, verbose=0).history
    assert np.isfinite([history["loss"], history["val_accuracy"]]).all()
    is_same = all(map(np.array_equal, before[1], model.backbone.get_weights()))
    assert is_same != model.train_backbone
    explanation = cen.explain(model, photos)
    total = explanation.evidence.sum(axis=(1, 2)) + explanation.bias
    assert_allclose(total, model.predict(photos, verbose=0), atol=1e-4)
    assert np.abs(total - before[0]).max() > 1e-5
    model.save(folder / "model.keras")
    loaded = keras.saving.load_model(folder / "model.keras")
    assert_allclose(cen.explain(loaded, photos).evidence, explanation.evidence, atol=1e-5)
    return explanation


@pytest.mark.tensor
@pytest.mark.parametrize(("backbone", "trains"), [(transformer, True), (convolutions, False)])
def test_it_trains_and_its_evidence_adds_up_to_its_logits(backbone, trains, tmp_path):
    model = ImageClassifier(backbone(), 3, image_size=16, tiles=2, train_backbone=trains)
    assert assert_trains_and_reloads(model, tmp_path).evidence.shape == (5, 8, 8, 3)


@pytest.mark.parametrize("tiles", [1, 2, 4])
def test_each_patch_lies_where_its_pixels_are(tiles):
    patches = keras.Sequential([layers.Rescaling(1 / 255), layers.Conv2D(4, 2, 2)])
    model = scramble(ImageClassifier(patches, 2, image_size=16, tiles=tiles))
    photos = np.full((2, 16, 16, 3), 100, "uint8")
    photos[1, 2, 10] = 255
    before, after = cen.explain(model, photos).evidence
    assert np.argwhere(np.abs(after - before).max(axis=2) > 1e-6).tolist() == [[1, 5]]


@pytest.mark.tensor
def test_contrast_is_the_spread_of_each_patch():
    photos = spots(3)[0].astype("float32")
    variances = photos.reshape(3, 4, 4, 4, 4, 3).var(axis=(2, 4)).mean(axis=3)
    found = numpy(_photos.contrast(photos, 4))[..., 0]
    assert_allclose(found, np.sqrt(variances + 1) / 30, rtol=1e-3)


def test_flat_colours_can_still_be_learnt():
    labels = np.arange(640) % 2
    photos = (
        np.zeros((640, 16, 16, 3), "uint8")
        + np.uint8([[200, 60, 0], [0, 60, 200]])[labels, None, None]
    )
    model = ImageClassifier(convolutions(), 2, image_size=16)
    model.fit(photos, labels, epochs=2, verbose=0)
    assert model.evaluate(photos[:2], labels[:2], verbose=0)[1] == 1


def test_removing_a_tile_does_exactly_what_its_evidence_says():
    photo = spots(1)[0]  # alone, it would be its own mean image
    tiled, whole = (
        cen.analysis.faithfulness(untrained(tiles=tiles), photo, against=(), grid=2).effects
        for tiles in (2, 1)
    )
    # A blank tile has some evidence, and it is the same wherever the tile lies.
    assert np.ptp(tiled["through_context"]) < 1e-4 < np.ptp(whole["through_context"])


def test_it_learns_and_its_evidence_is_true(model):
    photos, labels, places = spots(100, seed=1)
    assert model.evaluate(photos, labels, verbose=0)[1] > 0.95
    explanation = pickle.loads(pickle.dumps(cen.explain(model, photos)))
    assert list(explanation.output_names) == ["red", "blue"]
    own = (explanation.evidence @ [-1, 1]) * (2 * labels - 1)[:, None, None]
    peaks = np.unravel_index(own.reshape(100, -1).argmax(axis=1), (8, 8))
    assert np.array_equal(np.transpose(peaks) // 2, places)
    summary = cen.analysis.faithfulness(model, photos, rows=3, num_samples=160).summary()
    assert summary.loc[["cen", "lime", "shap", "gradient"], "correlation"].min() > 0.9


def test_the_analyses_need_no_further_arguments(model, tmp_path):
    photos, labels, _ = spots(60, seed=1)
    diagnosis = cen.analysis.diagnose(model, photos, labels)
    assert diagnosis.verdict.endswith("explanations. Not examined: Are there subtler faults?")
    assert not diagnosis.is_spurious
    result = cen.analysis.compare_with_lime(model, photos, rows=1, num_samples=200, num_seeds=1)
    assert result.to_frame()["cosine"].min() > 0.9
    ax = cen.analysis.plot_overlay(cen.explain(model, photos[:1])[0], Image.fromarray(photos[0]))
    assert ax.images[1].get_extent() == [0, 16, 16, 0]
    path = cen.analysis.write_report(model, photos, labels, tmp_path / "r.html", with_lime=False)
    assert "could not be tested" not in path.read_text()


@pytest.mark.tensor
def test_photos_of_any_size_are_resized_as_pil_does():
    model, rng = untrained(), np.random.default_rng(0)
    photos = [rng.uniform(0, 255, (*sides, 3)).astype("float32") for sides in ((50, 23), (9, 12))]
    resized = [
        np.dstack([Image.fromarray(one).resize((16, 16), Image.BILINEAR) for one in photo.T]).T.T
        for photo in (one.transpose(1, 0, 2) for one in photos)
    ]
    expected = model.predict_on_batch(np.stack(resized))
    assert_allclose(model.predict(photos, verbose=0), expected, atol=1e-3)
    served = cen.serving_model(model).predict_on_batch(photos[0][None])
    assert_allclose(served["prediction"], expected[:1], atol=1e-3)
    assert_allclose(served["evidence"], cen.explain(model, photos[:1]).evidence, atol=1e-3)


def test_grey_transparent_and_turned_photos_are_read_as_they_look():
    model, (photo,) = untrained(), spots(1)[0]
    grey = Image.fromarray(photo).convert("L")
    see_through = Image.fromarray(np.dstack([photo, photo[..., 0]]))
    on_white = Image.alpha_composite(Image.new("RGBA", (16, 16), "white"), see_through)
    turned, palette = Image.fromarray(np.rot90(photo)), Image.fromarray(photo).quantize(8)
    turned.getexif()[0x0112] = 6  # the camera was held on its side
    looks = [grey, grey, on_white, on_white, Image.fromarray(photo), palette]
    given = [grey, np.array(grey), see_through, np.array(see_through), turned, palette]
    assert_allclose(model.encode(given), [one.convert("RGB") for one in looks], atol=1)
    assert_allclose(model.encode(np.array([grey] * 3)), [grey.convert("RGB")] * 3)


def test_a_dataset_gives_the_same_as_arrays():
    import tensorflow as tf

    model, (photos, labels, _) = untrained(), spots(20)
    weights = np.arange(20, dtype="float32")
    dataset = tf.data.Dataset.from_tensor_slices((photos, labels, weights)).batch(5)
    logits = model.predict(photos, verbose=0)
    assert_allclose(model.predict(dataset, verbose=0), logits, atol=1e-4)
    assert_allclose(cen.explain(model, dataset).scores, logits, atol=1e-4)
    assert list(list(cen.explain_batches(model, dataset))[-1].index) == [15, 16, 17, 18, 19]
    expected = model.evaluate(photos, labels, 5, sample_weight=weights, verbose=0)
    assert_allclose(model.evaluate(dataset, verbose=0), expected, rtol=1e-4)
    once = ((photos[i : i + 5], labels[i : i + 5]) for i in (0, 5))
    assert len(model.fit(once, validation_data=dataset, epochs=2, verbose=0).history["loss"]) == 2
    trained = model.get_weights()
    with pytest.raises(ValueError, match="a class from 0 to 1"):
        model.fit(dataset.concatenate(dataset.map(lambda x, y, w: (x, y + 2, w))))
    assert all(map(np.array_equal, trained, model.get_weights()))
    with pytest.raises(ValueError, match="never ends"):
        model.fit(dataset.repeat())
    with pytest.raises(ValueError, match="cannot be split"):
        model.fit(dataset, validation_split=0.1)


PHOTOS = spots(2)[0]


@pytest.mark.parametrize(
    ("photos", "message"),
    [
        (PHOTOS / 255, "from 0 to 255.*Multiply"),
        (list(PHOTOS / 128 - 1), "from 0 to 255"),
        (PHOTOS - 128.0, "leave out any `preprocess_input`"),
        (PHOTOS.astype("int32") * 256, "from 0 to 255"),
        (PHOTOS * np.array([1, np.nan])[:, None, None, None], "positions 1 hold NaN"),
        (PHOTOS[0], r"pass `\[photo\]`"),
        (PHOTOS.transpose(0, 3, 1, 2), "channels last"),
        (["a.jpg", "b.jpg"], "PIL images"),
        ([], "Received none"),
    ],
)
def test_bad_photos_are_named(model, photos, message):
    for call in (model.predict, lambda x: model.fit(x, [0, 1]), lambda x: cen.explain(model, x)):
        with pytest.raises(ValueError, match=message):
            call(photos)


def test_bad_parts_are_named():
    pooled = keras.Sequential([layers.Conv2D(4, 2), layers.GlobalAveragePooling2D()])
    with pytest.raises(ValueError, match=r"features for each patch.*include_top=False"):
        ImageClassifier(pooled, 2, preprocess=np.asarray)
    with pytest.raises(ValueError, match="8 times `tiles`"):
        ImageClassifier(transformer(), 2, image_size=32)
    with pytest.raises(ValueError, match="a multiple of `tiles`"):
        ImageClassifier(convolutions(), 2, image_size=15, tiles=2)
    with pytest.raises(ValueError, match="only scale, shift and swap"):
        ImageClassifier(convolutions(), 2, preprocess=np.sqrt)
    uneven = convolutions()
    uneven.patch_size = 2
    with pytest.raises(ValueError, match="would miss the edge"):
        ImageClassifier(uneven, 2, image_size=18, tiles=2)


def test_pixels_are_never_guessed_from_a_name():
    pixels, expected = keras.Input((None, None, 3)), keras.applications.resnet.preprocess_input
    backbone = keras.Model(pixels, pixels * 1, name="resnet50")
    with pytest.raises(ValueError, match="pass `preprocess=`"):
        ImageClassifier(backbone, 2)
    model = ImageClassifier(backbone, 2, image_size=16, preprocess=expected)
    found = model.network.model.features(PHOTOS.astype("float32"))
    assert_allclose(numpy(found), expected(PHOTOS.astype("float32")), atol=1e-3)


@pytest.mark.hub
def test_an_application_that_scales_pixels_itself_needs_no_more():
    options = {"input_shape": (32, 32, 3), "include_top": False, "weights": None, "name": "mine"}
    kind = keras.applications.MobileNetV3Small
    assert ImageClassifier(kind(**options), 2).get_config()["preprocess"] == np.eye(4, 3).tolist()
    with pytest.raises(ValueError, match="pass `preprocess=`"):
        ImageClassifier(kind(**options, include_preprocessing=False), 2)


def test_sixteen_bits_are_read_and_evidence_lies_on_a_turned_photo(model):
    grey = PHOTOS[0, ..., 0]
    deep = grey.astype("uint16") * 257
    assert_allclose(
        model.encode([Image.fromarray(deep), deep]), model.encode([grey] * 2), atol=1e-3
    )
    turned = Image.fromarray(np.rot90(PHOTOS[0, :, :12]))
    turned.getexif()[0x0112] = 6
    drawn = [
        cen.analysis.plot_overlay(cen.explain(model, [one])[0], one).images[0].get_array()
        for one in (turned, PHOTOS[0, :, :12])
    ]
    assert_allclose(*drawn)


@pytest.mark.hub
def test_a_real_application(tmp_path):
    backbone = keras.applications.MobileNet((32, 32, 3), 0.25, include_top=False, weights=None)
    model = ImageClassifier(backbone, 3, preprocess=keras.applications.mobilenet.preprocess_input)
    assert model.image_size == 64
    assert_trains_and_reloads(model, tmp_path)


@pytest.mark.hub
def test_a_kerashub_preset_in_a_folder(tmp_path):
    hub = pytest.importorskip("keras_hub", exc_type=ImportError)
    shapes = {"image_shape": (20, 20, 3), "position_embedding_shape": (20, 20)}
    hub.models.DINOV2Backbone(4, 1, 8, 2, 16, **shapes).save_to_preset(tmp_path)
    hub.layers.ImageConverter(scale=[0.1, 0.2, 0.3], offset=-1.0).save_to_preset(tmp_path)
    model = ImageClassifier.from_preset(tmp_path, 2, image_size=40, tiles=2)
    assert_allclose(model.get_config()["preprocess"], [*np.diag([0.1, 0.2, 0.3]), [-1] * 3], 1e-5)
    assert assert_trains_and_reloads(model, tmp_path).evidence.shape == (5, 10, 10, 2)


@pytest.mark.hub
@pytest.mark.skipif(BACKEND != "torch", reason="a module needs PyTorch")
@pytest.mark.parametrize("kind", ["ViT", "ResNet"])
def test_a_hugging_face_module(kind, tmp_path):
    package = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 4}
    if kind == "ResNet":
        sizes = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]}
    module = getattr(package, f"{kind}Model")(getattr(package, f"{kind}Config")(**sizes))
    model = ImageClassifier(
        module, 2, image_size=16, train_backbone=kind == "ViT", preprocess=np.negative
    )
    assert assert_trains_and_reloads(model, tmp_path).evidence.shape == (5, 4, 4, 2)


def test_a_counterfactual_removes_the_regions_that_decide(model):
    photo = np.full((1, 16, 16, 3), 128, "uint8")
    photo[0, 1:3, 1:3] = photo[0, 9:11, 5:7] = 255, 0, 0
    photo[0, 13:15, 13:15] = 0, 0, 255
    found = cen.analysis.counterfactuals(model, photo, target=(0.8, 1), output="blue", count=1)
    assert len(found)
    assert set(found["part"]) <= {"region (0, 0)", "region (2, 1)"}


def test_a_frozen_backbone_reads_each_whole_photo_once(monkeypatch):
    photos = np.random.default_rng(0).integers(256, size=(12, 16, 16, 3), dtype="uint8")
    read, counts = _patches.PatchFeatures._read, []

    def fit():
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(4, 4, 4)]
        model = ImageClassifier(keras.Sequential([keras.Input((8, 8, 3)), *layers]), 2)
        model.compile(keras.optimizers.SGD(0.1), run_eagerly=BACKEND != "tensorflow")
        counts.clear()
        model.fit(photos, np.arange(12) % 2, batch_size=4, epochs=3, verbose=0)
        assert 0 not in counts
        return max(one or 0 for one in counts), model.predict(photos, verbose=0)

    monkeypatch.setattr(
        _patches.PatchFeatures, "_read", lambda own, x: counts.append(x.shape[0]) or read(own, x)
    )
    most, found = fit()
    monkeypatch.setattr(ImageClassifier, "_cut", lambda own, *a: own._input.batches(*a[:2]))
    uncached, expected = fit()
    assert_allclose(found, expected, atol=2e-3)
    assert BACKEND == "tensorflow" or (most, uncached) == (4, 6)
