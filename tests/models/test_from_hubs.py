"""`from_model` gives the logits that `transformers` and KerasHub give, on tiny random models."""

import existing
import keras
import numpy as np
import pytest
from helpers import BACKEND, numpy
from numpy.testing import assert_allclose
from PIL import Image
from test_backbone_inputs import TEXTS, TINY, trained

import cen
from cen.models import ImageClassifier, TextClassifier

pytestmark = [pytest.mark.hub, pytest.mark.skipif(BACKEND != "torch", reason="modules need it")]
LONG = " ".join(TEXTS * 3)
ROWS, PAIRS = [*TEXTS, LONG], [(TEXTS[0], TEXTS[1]), (LONG, "It is"), (LONG, LONG)]
WIDE = {"vocab_size": 330, "initializer_range": 0.5}
BART = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.5, "vocab_size": 330}
BART |= {f"{side}coder_attention_heads": 2 for side in ("en", "de")}
FAMILIES = {
    "Bert": (TINY | WIDE | {"num_labels": 1}, "word pieces", "linear"),
    "Roberta": (
        TINY | WIDE | {"problem_type": "multi_label_classification"},
        "byte pairs",
        "sigmoid",
    ),
    "Bart": (BART, "byte pairs", "softmax"),
    "GPT2": (WIDE | {"n_embd": 8, "n_layer": 1, "n_head": 2, "pad_token_id": 1}, None, "softmax"),
}


@pytest.fixture
def package():
    return pytest.importorskip("transformers")


def text_module(package, family):
    sizes, pieces, _ = FAMILIES[family]
    config = getattr(package, f"{family}Config")(max_position_embeddings=42, **sizes)
    own = type(trained("byte pairs")).from_str(trained(pieces or "byte pairs").to_str())
    own.post_processor = own.post_processor if pieces else None
    names = ["input_ids", "attention_mask", "token_type_ids"][: 2 + (family == "Bert")]
    tokenizer = package.PreTrainedTokenizerFast(
        tokenizer_object=own,
        model_input_names=names,
        pad_token=own.id_to_token(config.pad_token_id),
    )
    return getattr(package, f"{family}ForSequenceClassification")(config), tokenizer


@pytest.mark.parametrize("family", FAMILIES)
def test_texts_get_the_modules_own_logits(package, family, tmp_path):
    module, tokenizer = text_module(package, family)
    before = [numpy(one).copy() for one in module.parameters()]
    model = TextClassifier.from_model(module, tokenizer)
    model.fit([f"It is {i} and true." for i in range(30)], epochs=1, verbose=0)
    assert "Left out 'gradient'" in str(cen.analysis.faithfulness(model, TEXTS, against="gradient"))
    assert tokenizer.backend_tokenizer.truncation is None
    assert module.training
    assert all(one.requires_grad for one in module.parameters())
    assert all(map(np.array_equal, before, map(numpy, module.parameters())))
    model.save(tmp_path / "model.keras")
    loaded, limit = (
        keras.saving.load_model(tmp_path / "model.keras"),
        42 - 2 * (family == "Roberta"),
    )
    assert loaded._task.family.name == FAMILIES[family][2]
    for rows in (ROWS, PAIRS)[: 1 + (family != "GPT2")]:
        given = tokenizer(
            rows, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        )
        expected, found = numpy(module.eval()(**given).logits), cen.explain(loaded, rows)
        assert_allclose(model.predict(rows, verbose=0), expected, atol=1e-4)
        assert_allclose(found.evidence.sum(axis=1) + found.bias, expected, atol=1e-4)


def test_a_folder_a_pipeline_and_what_is_no_classifier(package, tmp_path):
    module, tokenizer = text_module(package, "Bart")
    module.config.id2label = {0: "crane", 1: "crane", 2: "owl"}
    expected = numpy(module.eval()(**tokenizer(TEXTS[:1], return_tensors="pt")).logits)
    module.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="`tokenizer=`"):
        TextClassifier.from_model(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    for given in (tmp_path, package.pipeline("text-classification", module, tokenizer=tokenizer)):
        model = TextClassifier.from_model(given)
        assert model.class_names == ("crane (0)", "crane (1)", "owl")
        assert_allclose(model.predict(TEXTS[:1], verbose=0), expected, atol=1e-4)
    options = {"function_to_apply": "sigmoid", "truncation": True, "max_length": 6}
    theirs = package.pipeline("text-classification", module, tokenizer=tokenizer, **options)
    found = keras.ops.sigmoid(
        (model := TextClassifier.from_model(theirs)).predict([LONG], verbose=0)
    )
    assert numpy(found).max() == pytest.approx(theirs(LONG)[0]["score"], abs=1e-4)
    assert model._task.family.name == "sigmoid"
    module, tokenizer = text_module(package, "Bert")
    module.base_model.save_pretrained(tmp_path / "backbone")
    with pytest.raises(ValueError, match="no trained head"):
        TextClassifier.from_model(tmp_path / "backbone")
    with pytest.raises(ValueError, match="one array of scores"):
        TextClassifier.from_model(module.base_model, tokenizer)
    sizes = {"d_model": 8, "n_layer": 1, "n_head": 2, "d_inner": 8, "pad_token_id": 0}
    reads_last = package.XLNetForSequenceClassification(package.XLNetConfig(**sizes, **WIDE))
    with pytest.raises(ValueError, match="padded on the right"):
        TextClassifier.from_model(reads_last, tokenizer)


RESNET = {"embedding_size": 4, "hidden_sizes": [8, 8], "depths": [1, 1]}
VIT = TINY | {"image_size": 32, "patch_size": 8, "initializer_range": 0.5}


@pytest.mark.parametrize(
    ("family", "sizes", "processor", "size", "frame"),
    [
        ("ViT", VIT, "ViT", {"height": 32, "width": 32}, [0, 90, 60, 0]),
        ("ResNet", RESNET, "ConvNext", {"shortest_edge": 32}, [18.3, 71.7, 56.7, 3.3]),
    ],
)
def test_photos_get_the_processors_own_pixels(
    package, family, sizes, processor, size, frame, tmp_path
):
    config = getattr(package, f"{family}Config")(num_labels=3, **sizes)
    module = getattr(package, f"{family}ForImageClassification")(config).eval()
    processor = getattr(package, f"{processor}ImageProcessorPil")(size=size)
    for one in (module, processor):
        one.save_pretrained(tmp_path)
    model = ImageClassifier.from_model(tmp_path)
    model.fit(existing.photos(25, (40, 40, 3)), epochs=1, verbose=0)
    model.save(tmp_path / "model.keras")
    photos = [Image.fromarray(existing.photos(1, (*s, 3))[0]) for s in [(60, 90), (50, 33)]]
    found = cen.explain(keras.saving.load_model(tmp_path / "model.keras"), photos)
    expected = numpy(module(**processor(photos, return_tensors="pt")).logits)
    assert_allclose(found.evidence.sum(axis=(1, 2)) + found.bias, expected, atol=1e-4)
    drawn = cen.analysis.plot_overlay(found[0], photos[0]).images[1].get_extent()
    assert_allclose(drawn, frame, atol=1)
    served = cen.serving_model(model, top_k=2).predict_on_batch(model.encode(photos))
    largest = np.abs(found.evidence).max(axis=(1, 2))
    assert_allclose(np.abs(served["contributions"][:, 0]), largest, atol=1e-4)
    assert "gradient" in str(
        cen.analysis.faithfulness(model, photos, against=["gradient"]).to_frame()
    )


@pytest.mark.parametrize("truncate", ["round_robin", "waterfall"])
def test_a_kerashub_classifier_of_texts(truncate, tmp_path):
    hub = pytest.importorskip("keras_hub", exc_type=ImportError).models
    tokenizer = hub.BertTokenizer([*existing.PIECES, "[MASK]"])
    preprocessor = hub.BertTextClassifierPreprocessor(tokenizer, 12, truncate)
    backbone = hub.BertBackbone(30, 2, 2, 8, 8, max_sequence_length=16)
    theirs = hub.BertTextClassifier(backbone, 3, preprocessor, activation="softmax")
    theirs.set_weights([np.random.default_rng(0).normal(0, 0.5, w.shape) for w in theirs.weights])
    theirs.save_to_preset(tmp_path / "preset")
    long = " ".join(existing.WORDS)
    for given in (theirs, tmp_path / "preset"):
        model = TextClassifier.from_model(given)
    model.fit(existing.texts(30), epochs=1, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for rows in (["wa1 wa2s", long], [("wa1", "wb1s"), (long, "wa1"), ("wa1", long), (long, long)]):
        given = rows if isinstance(rows[0], str) else tuple(map(list, zip(*rows, strict=True)))
        expected = numpy(theirs(preprocessor.call(given)))
        assert_allclose(numpy(keras.ops.softmax(cen.explain(loaded, rows).scores)), expected, 1e-3)


def test_a_kerashub_classifier_of_photos(tmp_path):
    hub = pytest.importorskip("keras_hub", exc_type=ImportError)
    converter = hub.layers.ViTImageConverter(image_size=(16, 16), scale=1 / 64, offset=-2)
    preprocessor = hub.models.ViTImageClassifierPreprocessor(converter)
    backbone = hub.models.ViTBackbone((16, 16, 3), (4, 4), 1, 2, 8, 8)
    theirs = hub.models.ViTImageClassifier(backbone, 3, preprocessor)
    model, photos = ImageClassifier.from_model(theirs), existing.photos(25, (20, 30, 3))
    model.fit(photos, epochs=1, verbose=0)
    model.save(tmp_path / "model.keras")
    found = cen.explain(keras.saving.load_model(tmp_path / "model.keras"), photos)
    assert_allclose(found.scores, numpy(theirs(converter(photos.astype("float32")))), atol=1e-4)
    drawn = cen.analysis.plot_overlay(found[0], photos[0]).images[1].get_extent()
    assert_allclose(drawn, [5, 25, 20, 0], atol=0.5)
