"""A backbone gets the ids or pixels that `transformers` would give it."""

import functools
import json

import numpy as np
import pytest
import tokenizers
from helpers import BACKEND, numpy
from keras import Sequential, layers
from numpy.testing import assert_allclose
from tokenizers import processors

import cen
from cen.models import ImageClassifier, TextClassifier

TEXTS = [
    "It is exact, and true.",
    "Wow!) It's 20\u00b0C in der Stra\u00dfe, sch\u00f6n  und (very) warm!",
    "\u8fd9\u90e8\u7535\u5f71\u5f88\u597d\u770b\u3002 \uc88b\uc740 \uc601\ud654",
]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]


@functools.cache
def trained(family):
    if family == "word pieces":
        found = tokenizers.BertWordPieceTokenizer(strip_accents=False)
        found.train_from_iterator(TEXTS * 3, 120, show_progress=False)
        frame = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    else:
        is_bytes = family == "byte pairs"
        found = (
            tokenizers.ByteLevelBPETokenizer()
            if is_bytes
            else tokenizers.SentencePieceBPETokenizer()
        )
        options = {"special_tokens": SPECIAL, "show_progress": False}
        found.train_from_iterator(TEXTS * 3, 330 if is_bytes else 110, **options)
        frame = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    found._tokenizer.post_processor = frame
    return found._tokenizer


def real(model, texts, key="token_ids"):
    encoded = model.encode(texts)
    return [
        row[mask > 0].tolist()
        for row, mask in zip(encoded[key], encoded["padding_mask"], strict=True)
    ]


def small(tokenizer):
    return TextClassifier(Sequential([layers.Embedding(400, 4)]), tokenizer, 2)


families = pytest.mark.parametrize("family", ["word pieces", "byte pairs", "sentence pieces"])


@families
def test_texts_and_pairs_get_the_tokenisers_own_ids(family):
    model, tokenizer = small(trained(family)), trained(family)
    assert real(model, TEXTS) == [tokenizer.encode(one).ids for one in TEXTS]
    expected = tokenizer.encode(*TEXTS[:2])
    for pair in (TEXTS[:2], f"{TEXTS[0]} {expected.tokens[-1]} {TEXTS[1]}"):
        assert real(model, [pair]) == [expected.ids]
        assert real(model, [pair], "segment_ids") == [expected.type_ids]
    row = cen.explain(model, [TEXTS[:2]])[0]
    assert {"exact", "warm"} <= {name.strip(",!") for name in row.attribute_names}
    assert not {"sep", "s", "[", "<"} & set(row.attribute_names)
    assert_allclose(row.scores, model.predict([TEXTS[:2]], verbose=0)[0], atol=1e-5)


@families
def test_removing_a_word_removes_its_tokens_and_no_others(family):
    model = small(trained(family))
    model.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in model.get_weights()])
    effects = cen.analysis.faithfulness(model, TEXTS[:1], against=()).effects[1:]
    assert len(effects) >= 3
    assert_allclose(effects["lost"], effects["direct"], atol=1e-4)


def test_a_stored_model_still_cuts_each_word_alone():
    config = small(trained("sentence pieces")).get_config()
    del config["is_by_word"]
    pieces = [trained("sentence pieces").encode(one).ids[1:-1] for one in (" exact", ",", " and")]
    assert real(TextClassifier.from_config(config), ["exact, and"]) == [
        [0, *np.concatenate(pieces), 2]
    ]


@pytest.mark.hub
def test_a_kerashub_tokeniser_keeps_the_token_that_shares_paddings_id():
    hub = pytest.importorskip("keras_hub", exc_type=ImportError)
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {one: i for i, one in enumerate([*letters, "\u0120a", "<|endoftext|>"])}
    tokenizer = hub.models.GPT2Tokenizer(vocabulary=vocabulary, merges=["\u0120 a"])
    expected = tokenizers.ByteLevelBPETokenizer(vocabulary, [("\u0120", "a")])
    model = small(tokenizer)
    assert [row[1:-1] for row in real(model, TEXTS)] == [expected.encode(one).ids for one in TEXTS]
    assert cen.explain(model, ["so (a)!"]).attribute_names == ["", "so", "(", "a", ")", "!"]


@pytest.mark.hub
@pytest.mark.skipif(BACKEND != "torch", reason="`transformers` writes the folders")
@pytest.mark.parametrize("has_json", [True, False])
def test_a_folder_from_save_pretrained(has_json, tmp_path):
    package = pytest.importorskip("transformers")
    pytest.importorskip("keras_hub", exc_type=ImportError)
    vocabulary = trained("word pieces").get_vocab()
    tokenizer = package.BertTokenizer(vocabulary, strip_accents=False)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    module = package.BertModel(package.BertConfig(vocab_size=130, intermediate_size=8, **sizes))
    module.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    if not has_json:
        (tmp_path / "tokenizer.json").unlink()
        words = sorted(vocabulary, key=vocabulary.get)
        (tmp_path / "vocab.txt").write_text("\n".join(words), "utf-8")
    model = TextClassifier.from_preset(tmp_path, 2)
    assert real(model, TEXTS) == tokenizer(TEXTS)["input_ids"]
    expected = module.eval()(**tokenizer(*TEXTS[:2], return_tensors="pt")).last_hidden_state
    for one in (model, TextClassifier(module, tokenizer, 2)):
        found = one.network.model.features(one.encode([TEXTS[:2]]))
        assert_allclose(numpy(found)[:, : expected.shape[1]], numpy(expected), atol=1e-3)
    before = [numpy(weight).copy() for weight in module.parameters()]
    one.fit(TEXTS, [0, 1, 0], verbose=0)
    assert all(map(np.array_equal, before, map(numpy, module.parameters())))


TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 7}


@pytest.mark.hub
@pytest.mark.skipif(BACKEND != "torch", reason="`transformers` writes the folders")
@pytest.mark.parametrize(("kind", "sizes"), [("ViT", TINY), ("DeiT", TINY), ("Swin", SWIN)])
def test_vision_transformers_load_at_the_defaults_with_their_own_pixels(kind, sizes, tmp_path):
    package = pytest.importorskip("transformers")
    pytest.importorskip("keras_hub", exc_type=ImportError)
    module = getattr(package, f"{kind}ForImageClassification")(
        getattr(package, f"{kind}Config")(**sizes)
    )
    processor = package.ViTImageProcessorPil(image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.1])
    module.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    photos = np.random.default_rng(0).integers(256, size=(1, 224, 224, 3), dtype="uint8")
    expected = np.array(processor(photos[0])["pixel_values"]).transpose(0, 2, 3, 1)
    loaded = type(module).from_pretrained(tmp_path)
    for model in (ImageClassifier.from_preset(tmp_path, 2), ImageClassifier(loaded, 2)):
        scaling = np.array(model.get_config()["preprocess"])
        assert_allclose(photos @ scaling[:3] + scaling[3], expected, atol=1e-4)
        assert np.isfinite(cen.explain(model, photos).evidence).all()
        assert kind == "Swin" or model.image_size == 2 * 224  # it has no table of positions


@pytest.mark.hub
@pytest.mark.skipif(BACKEND != "torch", reason="a module needs PyTorch")
def test_flipped_colours_and_backbones_that_cannot_serve(tmp_path):
    package = pytest.importorskip("transformers")
    processor = package.MobileViTImageProcessorPil(do_resize=False, do_center_crop=False)
    file, config = tmp_path / "preprocessor_config.json", processor.to_dict()
    file.write_text(json.dumps(config))  # with a mean that it never uses
    assert cen.inputs._presets.hugging_face_scaling(tmp_path) is None
    file.write_text(json.dumps(config | {"image_mean": None}))
    photo = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype="uint8")
    expected = np.array(processor(photo)["pixel_values"][0]).transpose(1, 2, 0)
    assert_allclose(cen.inputs._presets.scaling(tmp_path)(photo), expected, atol=1e-6)
    with pytest.raises(ValueError, match="encoder alone"):
        ImageClassifier(package.ViTMAEModel(package.ViTMAEConfig(**TINY)), 2)
    t5 = package.T5Model(package.T5Config(vocab_size=9, d_model=8, d_ff=8, num_layers=1))
    with pytest.raises(ValueError, match="encoder alone"):
        TextClassifier(t5, trained("word pieces"), 2)
