import io
import tarfile

import numpy as np
import pytest

import cen
from cen.datasets import _imdb

REVIEWS = {
    "train/pos/0_9.txt": "A GREAT film.<br />Great cast",
    "train/pos/1_8.txt": "Lovely music, great story",
    "train/neg/0_1.txt": "Didn't like the film",
    "train/neg/1_2.txt": "Dull story, dull cast",
    "train/unsup/0_0.txt": "unlabelled",
    "test/pos/0_9.txt": "great zebra",
    "test/pos/1_9.txt": "great zebra",
    "test/neg/0_1.txt": "dull",
    "test/neg/1_1.txt": "dull",
}


@pytest.fixture
def _archive(tmp_path, monkeypatch):
    (tmp_path / "imdb").mkdir()
    with tarfile.open(tmp_path / "imdb" / "aclImdb_v1.tar.gz", "w:gz") as archive:
        for name, text in REVIEWS.items():
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    monkeypatch.setenv("CEN_DATA", str(tmp_path))


@pytest.mark.usefixtures("_archive")
def test_words_and_topics_come_from_the_training_reviews(monkeypatch):
    monkeypatch.setattr(_imdb, "_REVIEWS", 2)
    train, test = cen.datasets.load_imdb(max_length=4)

    def texts(data):
        rows = (" ".join(data.vocabulary[i] for i in row if i) for row in data.context)
        return dict(zip(rows, data.targets, strict=True))

    assert texts(test) == {"great [unknown]": 1, "dull": 0}
    assert (texts(train)["great film great cast"], texts(train)["didn't like the film"]) == (1, 0)
    np.testing.assert_array_equal(
        train.attributes[:, train.attribute_names.index("great")], train.targets
    )
    assert not {"zebra", "br", "unlabelled"} & set(train.attribute_names)

    train, test = cen.datasets.load_imdb("topics")
    np.testing.assert_allclose(train.attributes.mean(axis=0), 0, atol=1e-5)
    dull = next(i for i, name in enumerate(train.attribute_names) if ": dull" in name)
    assert test.targets[test.attributes[:, dull].argmax()] == 0


@pytest.mark.usefixtures("_archive")
def test_an_incomplete_archive_is_refused():
    with pytest.raises(ValueError, match="expected 12500 train reviews"):
        cen.datasets.load_imdb()
