"""The Large Movie Review Dataset (Maas et al. 2011), labelled by the reviewers' own ratings."""

import re
import tarfile
from pathlib import Path

import numpy as np

from cen import _checks
from cen.datasets import _files, _texts
from cen.datasets._dataset import Dataset

_URL = "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz"
_MEMBER = re.compile(r"aclImdb/(train|test)/(neg|pos)/\d+_\d+\.txt$")
_REVIEWS = 12_500  # of each class in each split


def load_imdb(attributes: str = "words", *, max_length: int = 400) -> tuple[Dataset, Dataset]:
    """Loads 25,000 training and 25,000 test film reviews, in a fixed shuffled order.

    The target is 1 for a positive review. The context is the review's last `max_length` words, as
    positions in `vocabulary`: 0 is padding, and 1 stands for any word outside the commonest 20,000.

    Args:
        attributes: `"words"` for the presence, 0 or 1, of each of the 2,000 commonest words. Or
            `"topics"` for the standardised strengths of 50 topics, from a non-negative
            factorisation of the training reviews' tf-idf matrix; each is named by its main words.
        max_length: The number of words in the context. Attributes use the whole review.

    Returns:
        The training and the test `Dataset`.
    """
    _checks.choice("attributes", attributes, ("words", "topics"))
    max_length = _checks.integer("max_length", max_length)
    splits = read_reviews()
    words = [[_texts.split(text) for text, _ in split] for split in splits]
    vocabulary = _texts.make_vocabulary(words[0], 20_000)
    describe = _texts.presence if attributes == "words" else _texts.topics
    values, names = describe(words, vocabulary)
    train, test = (
        Dataset(
            context=_texts.numbered(texts, vocabulary, max_length),
            attributes=matrix,
            targets=np.array([label for _, label in split], "int32"),
            attribute_names=names,
            vocabulary=vocabulary,
        )
        for split, texts, matrix in zip(splits, words, values, strict=True)
    )
    return train, test


def read_reviews() -> list[list[tuple[str, int]]]:
    return _files.load("imdb", _URL, _read, also=("aclImdb_v1_labeled.tar.gz",))


def _read(path: Path) -> list[list[tuple[str, int]]]:
    found: dict[str, dict[str, tuple[str, int]]] = {"train": {}, "test": {}}
    with tarfile.open(path, "r|gz") as archive:
        for member in archive:
            if (match := _MEMBER.search(member.name)) and (file := archive.extractfile(member)):
                found[match[1]][match[0]] = file.read().decode(), int(match[2] == "pos")
    splits = []
    for name, reviews in found.items():
        counts = np.bincount([label for _, label in reviews.values()], minlength=2).tolist()
        if counts != [_REVIEWS] * 2:
            raise ValueError(
                f"expected {_REVIEWS} {name} reviews of each class, and found {counts}"
            )
        # The archive lists one class after the other, which would ruin `validation_split`.
        order = np.random.default_rng(0).permutation(sorted(reviews))
        splits.append([reviews[key] for key in order])
    return splits
