"""Finds where in a text a `TextVectorization` layer's tokens lie."""

import difflib
import functools
import re
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from cen._types import Array
from cen.inputs._texts import Texts, Word


def texts_for(strings: Array, layer: keras.Layer, limit: int | None) -> Texts:
    """The strings as the layer reads them. They keep its settings, and not the layer."""
    config = layer.get_config()
    ngrams = config["ngrams"] or 1
    return Texts(
        strings,
        functools.partial(_read, standardize=config["standardize"], split=config["split"]),
        filler="" if config["split"] == "character" else " ",
        ngrams=tuple(range(1, ngrams + 1) if isinstance(ngrams, int) else ngrams),
        limit=limit if ngrams == 1 else None,
    )


def _read(strings: Sequence[str], standardize: Any, split: Any) -> list[list[Word]]:
    """Finds words by running each stretch between spaces through the layer alone."""
    layer = keras.layers.TextVectorization(standardize=standardize, split=split)

    def tokens_of(texts: Sequence[str]) -> list[list[str]]:
        found = layer._preprocess(np.array(texts, object)) if texts else ()
        rows = found.to_list() if hasattr(found, "to_list") else [[t] for t in np.array(found)]
        return [[token.decode() for token in row] for row in rows]

    pattern = re.compile("(?s)." if split == "character" else "[^ \t\n\r\f\v]+")
    runs = list({run for text in strings for run in pattern.findall(text)})
    own = dict(zip(runs, tokens_of(runs), strict=True))
    return [
        _align(
            tokens, [Word(t, *run.span()) for run in pattern.finditer(text) for t in own[run[0]]]
        )
        for text, tokens in zip(strings, tokens_of(strings), strict=True)
    ]


def _align(tokens: list[str], guesses: list[Word]) -> list[Word]:
    """Aligns guesses with tokens: a user's function may read across spaces, as to drop "<br />"."""
    names = [guess.name for guess in guesses]
    if tokens == names:
        return guesses
    words = []
    matcher = difflib.SequenceMatcher(None, tokens, names, autojunk=False)
    for _, start, stop, first, last in matcher.get_opcodes():
        near = guesses[first:last] or guesses[max(first - 1, 0) :][:1] or [Word("", 0, 0)]
        if len(near) != stop - start:
            near = [Word("", near[0].start, near[-1].end)] * (stop - start)
        words += [
            one._replace(name=name) for name, one in zip(tokens[start:stop], near, strict=True)
        ]
    return words
