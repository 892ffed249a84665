"""Context and interpretable attributes of texts. The first split is the training one."""

import re
from collections import Counter
from typing import Any

import numpy as np
from sklearn.decomposition import NMF
from sklearn.feature_extraction import text as sklearn_text

from cen._types import Array

Words = list[list[str]]

_RESERVED = ["", "[unknown]"]
_NUM_WORDS, _NUM_TOPICS, _TOPIC_WORDS = 2000, 50, 5000


def split(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", text.lower().replace("<br />", " "))


def make_vocabulary(texts: Words, size: int) -> list[str]:
    """Padding, the unknown word, then the words that most texts hold."""
    counts = Counter(word for text in texts for word in set(text))
    return [*_RESERVED, *sorted(counts, key=lambda word: (-counts[word], word))[:size]]


def numbered(texts: Words, vocabulary: list[str], length: int) -> Array:
    numbers = {word: number for number, word in enumerate(vocabulary)}
    result = np.zeros((len(texts), length), "int32")
    for row, text in zip(result, texts, strict=True):
        row[: len(text)] = [numbers.get(word, 1) for word in text[-length:]]
    return result


def presence(splits: list[Words], vocabulary: list[str]) -> tuple[list[Array], list[str]]:
    names = vocabulary[len(_RESERVED) :][:_NUM_WORDS]
    return [(counts > 0).toarray().astype("float32") for counts in _count(splits, names)], names


def topics(splits: list[Words], vocabulary: list[str]) -> tuple[list[Array], list[str]]:
    words = [
        word
        for word in vocabulary[len(_RESERVED) :]
        if word not in sklearn_text.ENGLISH_STOP_WORDS and "'" not in word
    ][:_TOPIC_WORDS]
    counts = _count(splits, words)
    weighting = sklearn_text.TfidfTransformer(sublinear_tf=True).fit(counts[0])
    matrices = [weighting.transform(one) for one in counts]
    count = min(_NUM_TOPICS, *matrices[0].shape)
    model = NMF(count, init="nndsvd", tol=0.01, max_iter=1000, random_state=0).fit(matrices[0])
    strengths = [np.sqrt(model.transform(matrix)) for matrix in matrices]
    mean, scale = strengths[0].mean(axis=0), np.maximum(strengths[0].std(axis=0), 1e-6)
    names = [
        f"topic {number}: " + ", ".join(words[i] for i in np.argsort(-weights)[:3])
        for number, weights in enumerate(model.components_)
    ]
    return [((one - mean) / scale).astype("float32") for one in strengths], names


def _count(splits: list[Words], words: list[str]) -> list[Any]:
    counter = sklearn_text.CountVectorizer(analyzer=list, vocabulary=words, dtype=np.float32)
    return [counter.transform(texts) for texts in splits]
