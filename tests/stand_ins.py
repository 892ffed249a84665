"""Small random data and backbones, on which the notebooks and the docs' examples run offline."""

import dataclasses
import gzip
import io
import tarfile

import keras
import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from sklearn.datasets import load_digits

import cen
from cen.models._existing import training

WORDS = ["good", "bad", "not", "very", "the", "film", "was", "funny"]


def _image_classifier(preset, num_classes, **options):
    backbone = keras.Sequential([keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(4, 4, 4)])
    return cen.models.ImageClassifier(backbone, num_classes, image_size=16, **options)


def _tokenizer():
    from tokenizers import BertWordPieceTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]
    return BertWordPieceTokenizer({word: i for i, word in enumerate(pieces)})


def _text_classifier(preset, num_classes, **options):
    backbone = keras.Sequential([keras.layers.Embedding(len(WORDS) + 4, 4)])
    return cen.models.TextClassifier(backbone, _tokenizer(), num_classes, **options)


def _existing_classifier(name, from_model=cen.models.TextClassifier.from_model):
    given = {
        one: keras.Input((None,), dtype="int32", name=one) for one in ("token_ids", "padding_mask")
    }
    words = keras.layers.Embedding(len(WORDS) + 4, 2)(given["token_ids"])
    total = keras.ops.sum(words * keras.ops.cast(given["padding_mask"], "float32")[..., None], 1)
    return from_model(keras.Model(given, total), _tokenizer())


def replace_presets(replace=setattr):
    replace(cen.models.ImageClassifier, "from_preset", _image_classifier)
    replace(cen.models.TextClassifier, "from_preset", _text_classifier)
    replace(cen.models.TextClassifier, "from_model", _existing_classifier)
    replace(training, "_MOST_EPOCHS", 6)


def for_notebooks():
    """Replaces what is downloaded, and shortens training and checks."""
    replace_presets()
    fit, check, crop = keras.Model.fit, cen.analysis.faithfulness, ImageOps.fit
    keras.Model.fit = lambda own, *given, **more: fit(own, *given[:3], **more | {"epochs": 1})
    few = {"rows": 2, "num_samples": 50}
    cen.analysis.faithfulness = lambda *given, **more: check(*given, **more | few)
    ImageOps.fit = lambda photo, size: crop(photo, (16, 16))
    cen.datasets.load_imdb = lambda max_length: [_reviews(max_length)] * 2
    cen.datasets.load_mnist = lambda: [_digits()] * 2
    cen.datasets.load_physionet2012 = lambda: [_hourly()] * 2


def _reviews(length):
    ids = np.random.default_rng(0).integers(2, 10, (300, length)) * (np.arange(length) < 8)
    return cen.datasets.Dataset(
        context=ids.astype("int32"),
        attributes=ids[:, :1],
        targets=1 * ((ids == 2).sum(axis=1) > (ids == 3).sum(axis=1)),
        attribute_names=["unused"],
        vocabulary=["", "[unknown]", *WORDS],
    )


def _digits():
    images, labels = (one[:300] for one in load_digits(return_X_y=True))
    images = np.kron(images.reshape(-1, 8, 8) / 16, np.ones((3, 3), "float32"))
    images = np.pad(images, [(0, 0), (2, 2), (2, 2)])[..., None]
    return dataclasses.replace(_reviews(8), context=images, targets=labels)


def _hourly():
    data = cen.datasets.make_label_leak(300, leak=False)
    targets = np.c_[np.ones(300), data.targets]
    return dataclasses.replace(data, context=data.context[:, None].repeat(2, 1), targets=targets)


def write_files(folder):
    """Writes each data set that a notebook reads, in its publisher's format."""
    rng = np.random.default_rng(0)
    for name, content in (_tables(rng) | _texts(rng) | _stays(rng) | _flowers(rng)).items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        if isinstance(content, dict):
            with tarfile.open(path, "w:gz") as archive:
                for member, data in content.items():
                    (info := tarfile.TarInfo(member)).size = len(data)
                    archive.addfile(info, io.BytesIO(data))
        else:
            path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(content.encode()))


def _tables(rng):
    census = pd.DataFrame(rng.integers(18, 70, (400, 14)))
    census[4], census[9] = rng.integers(1, 17, 400), rng.choice(["Female", "Male"], 400)
    census[5] = rng.choice(["Married-civ-spouse", "Never-married"], 400)
    census[6] = rng.choice(["Sales", "Tech-support"], 400)
    census[14] = np.where(census[4] + 4 * rng.logistic(size=400) > 10, ">50K", "<=50K")
    numbers = rng.normal([70, 13, 1.2, 1.2], [12, 2, 0.2, 0.3], (300, 4))
    ill = pd.DataFrame(numbers, columns=["age", "hgb", "creat", "mspike"])
    times = rng.exponential(np.c_[np.full((300, 2), 500), 200 * np.exp(3.5 - ill["age"] / 20)])
    ill[["ptime", "futime"]], ends = times.min(axis=1, keepdims=True).repeat(2, 1), times.argmin(1)
    ill["pstat"], ill["death"], ill["sex"] = (
        1 * (ends == 1),
        1 * (ends == 2),
        rng.choice([*"FM"], 300),
    )
    ill["dzgroup"] = rng.choice(["CHF", "Lung Cancer"], 300)
    ill["slos"] = ill["d.time"] = ill["futime"] / 4
    homes = pd.DataFrame(rng.normal(size=(400, 2)), columns=["latitude", "longitude"])
    homes["title"] = [
        " ".join(rng.choice(["loft", "cozy", "luxury", "room"], 2)) for _ in range(400)
    ]
    homes[["room_type", "neighbourhood_group", "neighbourhood"]] = rng.choice([*"ab"], (400, 3))
    homes["price"] = np.exp(rng.normal(homes["title"].str.count("loft") + homes["latitude"], 0.3))
    homes["host"], homes["last_review"] = range(400), pd.date_range("2018-01-01", periods=400)
    return {
        "adult/adult.data.gz": census.to_csv(index=False, header=False),
        "adult/adult.test.gz": census.to_csv(index=False),
        "mgus2/mgus2.csv.gz": ill.to_csv(),
        "support2/support2.csv.gz": ill.to_csv(),
        "nyc-rentals/nyc-rentals.csv.gz": homes.to_csv(index=False),
    }


def _texts(rng):
    sentences = rng.choice(WORDS, (64, 6))
    trees = (f"({4 * ('good' in one)} {' '.join(f'(2 {w})' for w in one)})" for one in sentences)
    words = ["I\t_\tPRON", "think\t_\tVERB", "dog\t_\tNOUN"]
    words += [f"that\t_\t{tag}" for tag in ("SCONJ", "DET", "PRON")]
    tagged = ("\n".join(f"1\t{one}" for one in rng.permutation(words)) for _ in range(100))
    both = {
        "sst/{}.txt.gz": "\n".join(trees),
        "ud-english-ewt/en_ewt-ud-{}.conllu.gz": "\n\n".join(tagged),
    }
    return {name.format(split): text for name, text in both.items() for split in ("train", "test")}


def _stays(rng):
    days, files = rng.exponential(9, 150) + 1, {}
    for stay, length in enumerate(days):
        fixed = {"RecordID": stay, "Age": rng.integers(20, 90), "Gender": stay % 2, "ICUType": 1}
        lines = ["Time,Parameter,Value", *(f"00:00,{name},{one}" for name, one in fixed.items())]
        lines += [f"{hour:02}:10,HR,{rng.normal(60 + length):.0f}" for hour in range(0, 48, 6)]
        files[f"set-a/{stay}.txt"] = "\n".join(lines).encode()
    ends = {
        "Length_of_stay": days,
        "Survival": days,
        "In-hospital_death": rng.integers(2, size=150),
    }
    return {
        "physionet2012/set-a.tar.gz": files,
        "physionet2012/Outcomes-a.txt": pd.DataFrame(ends).to_csv(),
    }


def _flowers(rng):
    files = {"photos/LICENSE.txt": b""}
    for number in range(200):
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype="uint8")).save(
            file := io.BytesIO(), "jpeg"
        )
        files[f"photos/{number % 5}/{number}.jpg"] = file.getvalue()
    return {"flowers/flower_photos.tgz": files}
