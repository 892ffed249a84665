"""From strings to the arrays that a text model reads."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from cen import _backend, _checks
from cen._places import texts
from cen._types import Array

UNITS = {"word": texts.words, "sentence": texts.sentences}
_BATCH_TOKENS = 2048


class Window(NamedTuple):
    """Tokens that the backbone reads together."""

    ids: list[int]
    places: list[int]  # each token's word or sentence, counted from 1; 0 for a special token


class Pieces:
    """Cuts words into a tokeniser's pieces. Each word is cut alone, so its pieces are known."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        if not isinstance(tokenizer, keras.layers.Layer):
            self.tokenizer = _plain_copy(tokenizer)

    def _split(self, words: list[str]) -> list[list[int]]:
        if not isinstance(self.tokenizer, keras.layers.Layer):
            found = self.tokenizer.encode_batch(words, add_special_tokens=False)
            return [one.ids for one in found]
        padding = getattr(self.tokenizer, "pad_token_id", None)
        rows = (_backend.to_host(one).tolist() for one in self.tokenizer(words))
        return [[piece for piece in row if piece != padding] for row in rows]

    def _frame(self) -> tuple[list[int], list[int]]:
        """The special tokens before a text, and those after it."""
        if isinstance(self.tokenizer, keras.layers.Layer):
            ids = [getattr(self.tokenizer, f"{end}_token_id", None) for end in ("start", "end")]
            before, after = ([] if one is None else [one] for one in ids)
            return before, after
        example = self.tokenizer.encode("a")
        own = np.flatnonzero(np.equal(example.special_tokens_mask, 0))
        return example.ids[: own[0]], example.ids[own[-1] + 1 :]

    def windows(self, strings: Sequence[str], unit: str, size: int) -> list[list[Window]]:
        """For each text. A sentence has windows of its own, and none holds over `size` tokens."""
        groups = []  # for each text, runs of (word as typed, place) that are read together
        for text, places in zip(strings, UNITS[unit](strings), strict=True):
            typed = [(text[one.start : one.end], place) for place, one in enumerate(places, 1)]
            if unit == "word":
                groups.append([typed])
            else:
                groups.append([[(word, place) for word in _typed(one)] for one, place in typed])
        distinct = list({word: 0 for row in groups for run in row for word, _ in run})
        # To a byte-pair tokeniser, a word with its space is another word.
        spaced = [f" {word}" if word[0].isalnum() else word for word in distinct]
        pieces = dict(zip(distinct, self._split(spaced) if spaced else [], strict=True))
        before, after = self._frame()
        room = size - len(before) - len(after)

        def framed(run: list[tuple[str, int]]) -> Iterator[Window]:
            tokens = np.array([(piece, place) for word, place in run for piece in pieces[word]])
            for part in np.array_split(tokens, -(-len(tokens) // room)) if len(tokens) else ():
                ids, places = part.T.tolist()
                yield Window(before + ids + after, [0] * len(before) + places + [0] * len(after))

        return [list(itertools.chain(*map(framed, row))) for row in groups]


def _typed(sentence: str) -> list[str]:
    return [sentence[word.start : word.end] for word in texts.words([sentence])[0]]


def _plain_copy(tokenizer: Any) -> Any:
    """Of a Hugging Face tokeniser or its JSON, without any padding or truncation."""
    tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
    text = tokenizer.to_str() if hasattr(tokenizer, "to_str") else tokenizer
    if not (isinstance(text, str) and text.startswith("{")):
        raise TypeError(
            "`tokenizer` must be a KerasHub tokenizer, a `tokenizers.Tokenizer`, or a fast "
            "tokenizer from `transformers`. To load one by name, use `from_preset`. "
            f"Received a {type(tokenizer).__name__}"
        )
    copy = _checks.optional_import("tokenizers", extra="hub").Tokenizer.from_str(text)
    if not hasattr(copy, "no_padding"):
        raise ImportError('This needs `tokenizers` below 1.0. Run `pip install "tokenizers<1"`.')
    copy.no_padding()
    copy.no_truncation()
    return copy


def shape_of(rows: Sequence[list[Window]]) -> tuple[int, int]:
    """The windows and steps that hold these texts. Steps are rounded up, to limit compiling."""
    steps = max((len(window.ids) for row in rows for window in row), default=1)
    return max([1, *map(len, rows)]), -(-steps // 4) * 4


def pack(rows: Sequence[list[Window]], limit: int) -> dict[str, Array]:
    """Each array is (rows, windows, steps)."""
    count, steps = shape_of(rows)
    ids, mask, places = np.zeros((3, len(rows), count, min(steps, limit)), "int32")
    for i, row in enumerate(rows):
        for j, window in enumerate(row):
            at = i, j, slice(len(window.ids))
            ids[at], mask[at], places[at] = window.ids, 1, window.places
    return {"token_ids": ids, "padding_mask": mask, "word_ids": places}


def alike(rows: Sequence[list[Window]], size: int | None) -> Iterator[Array]:
    """The positions of batches of like length: of `size` texts, or else of so many tokens."""
    shapes = np.reshape([shape_of([row]) for row in rows], (-1, 2))
    order, start = np.lexsort(shapes.T[::-1]), 0
    while start < len(order):
        ahead = np.maximum.accumulate(shapes[order[start : start + _BATCH_TOKENS]]).prod(axis=1)
        fitting = np.sum(ahead * np.arange(1, len(ahead) + 1) <= _BATCH_TOKENS)
        yield order[start : (start := start + (size or max(1, int(fitting))))]
