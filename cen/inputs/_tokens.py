"""Turns strings into the arrays that a text model reads."""

import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from cen import _backend, _checks
from cen._types import Array
from cen.inputs import _texts
from cen.inputs._texts import Word

KEYS = ("token_ids", "padding_mask", "word_ids", "segment_ids")
_MARKS = re.compile("^##|[\u0120\u2581]")  # that stand for a space, or for its absence
_BATCH_TOKENS = 1024  # a larger batch has more padding, and outgrows the processor's cache
WINDOWS = {"word": 256, "sentence": 48}  # the most tokens that are read together


class Window(NamedTuple):
    """Tokens that the backbone reads together."""

    ids: list[int]
    places: list[int]  # each token's word or sentence, counted from 1; 0 for a special token
    segments: list[int]  # 1 in the second text of a pair


class Token(NamedTuple):
    id: int
    segment: int
    start: int  # in the text, like the end. Both are -1 for a special token
    end: int


class Tokenizer:
    """Runs a backbone's own tokeniser, and finds the words of its tokens.

    A pair of texts is one string, with the tokeniser's separator between the two.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.is_layer = isinstance(tokenizer, keras.layers.Layer)
        self.tokenizer = tokenizer if self.is_layer else _plain_copy(tokenizer)
        self.is_by_word = False  # each word is cut alone, as models were once trained and stored
        self.pair_mark = ""  # follows a pair's separator, if a typed one is to make no pair
        self._cutting: tuple[int, list[int] | None, bool] | None = None

    def cut_at(
        self,
        limit: int,
        side: str = "right",
        between: list[int] | None = None,
        is_even: bool = True,
    ) -> None:
        """Drops the tokens past `limit`, as the maker's own preprocessing does.

        The last two are for KerasHub: the ids between a pair's texts, and whether both are cut.
        """
        if self.is_layer:
            self._cutting = limit, between, is_even
        else:
            self.tokenizer.enable_truncation(limit, direction=side)

    def to_config(self) -> Any:
        save = keras.saving.serialize_keras_object
        return save(self.tokenizer) if self.is_layer else self.tokenizer.to_str()

    @property
    def frame(self) -> list[int]:
        return [*self._ends[0], *self._ends[1]]

    @functools.cached_property
    def _second_segment(self) -> int:
        return 1 if self.is_layer else int(self.tokenizer.encode("a", "a").type_ids[-1])

    @functools.cached_property
    def _ends(self) -> tuple[list[int], list[int]]:
        """The special tokens around a text. A layer knows them only once its files are loaded."""
        if self.is_layer:
            ids = [getattr(self.tokenizer, f"{end}_token_id", None) for end in ("start", "end")]
            before, after = ([] if one is None else [one] for one in ids)
            return before, after
        example = self.tokenizer.encode("a")
        own = np.flatnonzero(np.equal(example.special_tokens_mask, 0))
        return example.ids[: own[0]], example.ids[own[-1] + 1 :]

    @functools.cached_property
    def separator(self) -> str | None:
        last = self._ends[1][-1:]
        return self.tokenizer.id_to_token(last[0]) + self.pair_mark if last else None

    def join(self, first: str, second: str) -> str:
        if self.separator is None:
            raise ValueError("This tokeniser has no separator, so it cannot read pairs of texts.")
        return f"{first} {self.separator} {second}"

    def _sides(self, text: str) -> list[tuple[int, str]]:
        """The one or two texts in a string, each with its start."""
        first, mark, second = text.partition(self.separator or "\0")
        if not mark or self.separator is None or self.is_by_word:
            return [(0, text)]
        return [(0, first.rstrip()), (len(text) - len(second.lstrip()), second.lstrip())]

    def _tokens(self, strings: Sequence[str]) -> list[list[Token]]:
        """Each string's tokens, without the special tokens at both ends."""
        sides = list(map(self._sides, strings))
        if self.is_layer or self.is_by_word:
            return self._in_chunks(sides)
        given = [own[0][1] if len(own) == 1 else (own[0][1], own[1][1]) for own in sides]
        result = []
        for own, found in zip(sides, self.tokenizer.encode_batch(given), strict=True):
            tokens = [
                Token(i, kind, -1, -1)
                if at is None
                else Token(i, kind, own[at][0] + a, own[at][0] + b)
                for i, kind, at, (a, b) in zip(
                    found.ids, found.type_ids, found.sequence_ids, found.offsets, strict=True
                )
            ]
            result.append(tokens[len(self._ends[0]) : len(tokens) - len(self._ends[1])])
        return result

    def _in_chunks(self, sides: list[list[tuple[int, str]]]) -> list[list[Token]]:
        """Cuts each run between spaces alone: no token crosses one, and KerasHub has no offsets."""
        chunks = [[list(self._chunks(start, text)) for start, text in own] for own in sides]
        distinct = list({typed: 0 for own in chunks for side in own for typed, _ in side})
        pieces = dict(zip(distinct, self._split(distinct) if distinct else [], strict=True))
        result = []
        for own in chunks:
            each: list[list[Token]] = [[] for _ in own]
            for segment, side in enumerate(own):
                for typed, (start, end) in side:
                    ids, ends = pieces[typed]
                    cuts = (start + (end - start) * np.append(0, ends)).round().astype(int).tolist()
                    each[segment] += map(Token, ids, itertools.repeat(segment), cuts, cuts[1:])
            result.append(self._joined(each))
        return result

    def _joined(self, each: list[list[Token]]) -> list[Token]:
        """The tokens of one text or two, within any limit. The first text gets the odd one."""
        limit, ids, is_even = self._cutting or (sys.maxsize, None, True)
        between = [Token(one, 0, -1, -1) for one in ids or self._ends[1] if each[1:]]
        first, second, room = each[0], [*each, []][1], limit - len(self.frame) - len(between)
        first = first[: room - min(len(second), room // 2 if is_even else 0)]
        return [*first, *between, *second[: room - len(first)]]

    def _chunks(self, start: int, text: str) -> Iterator[tuple[str, tuple[int, int]]]:
        """Yields each chunk as the tokeniser gets it, and where it lies."""
        if self.is_by_word:
            for word in _texts.words([text])[0]:
                typed = text[word.start : word.end]
                yield f" {typed}" if typed[0].isalnum() else typed, (word.start, word.end)
        else:
            for found in re.finditer(r"\s*(\S+)", text):
                yield found[0], (start + found.start(1), start + found.end(1))

    def _split(self, chunks: list[str]) -> list[tuple[list[int], Array]]:
        """Each chunk's ids, and the share of the chunk at which each ends."""
        if self.is_layer:
            rows = [_backend.to_host(one).tolist() for one in self.tokenizer(chunks)]
            if self.is_by_word or getattr(self.tokenizer, "sequence_length", None):
                padding = getattr(self.tokenizer, "pad_token_id", None)
                rows = [[one for one in row if one != padding] for row in rows]
        else:
            rows = [
                one.ids for one in self.tokenizer.encode_batch(chunks, add_special_tokens=False)
            ]
        name = functools.cache(self.tokenizer.id_to_token)
        sizes = ([len(_MARKS.sub("", name(one))) + 1e-9 for one in row] for row in rows)
        return [(row, np.cumsum(own) / sum(own)) for row, own in zip(rows, sizes, strict=True)]

    def _cut(self, strings: Sequence[str], cut: Callable) -> list[list[Word]]:
        """Words or sentences, of which a pair's separator is none."""
        return [
            [
                Word(w.name, at + w.start, at + w.end)
                for at, one in self._sides(text)
                for w in cut([one])[0]
            ]
            for text in strings
        ]

    def _with_words(
        self, strings: Sequence[str]
    ) -> Iterator[tuple[list[Word], list[Token], Array]]:
        """Each text's words, its tokens, and their words counted from 1.

        Words that share a token are one, since they cannot have evidence of their own.
        """
        every = zip(strings, self._cut(strings, _texts.words), self._tokens(strings), strict=True)
        for text, words, tokens in every:
            if not words:
                special = [one for one in tokens if one.start < 0]
                yield [], special, np.zeros(len(special), int)
                continue
            starts, ends = np.array([word[1:] for word in words]).T
            low, high = np.reshape([token[2:] for token in tokens], (-1, 2)).T
            first = np.searchsorted(ends, low, "right").clip(max=len(words) - 1)
            last = np.maximum(np.searchsorted(starts, high) - 1, first)
            is_new = np.ones(len(words), bool)
            for a, b in zip(first[last > first], last[last > first], strict=True):
                is_new[a + 1 : b + 1] = False
            if not is_new.all():
                spans = zip(
                    starts[is_new].tolist(), ends[np.roll(is_new, -1)].tolist(), strict=True
                )
                words = [Word(text[a:b].lower(), a, b) for a, b in spans]
            yield words, tokens, is_new.cumsum()[first] * (low >= 0)

    def words(self, strings: Sequence[str]) -> list[list[Word]]:
        return [words for words, _, _ in self._with_words(strings)]

    def sentences(self, strings: Sequence[str]) -> list[list[Word]]:
        return self._cut(strings, _texts.sentences)

    def windows(self, strings: Sequence[str], unit: str, size: int) -> list[list[Window]]:
        """Each text's windows of up to `size` tokens. A sentence has windows of its own."""
        if unit == "word":
            return [self._framed(*one[1:], size) for one in self._with_words(strings)]
        sentences = self.sentences(strings)
        tokens = iter(self._tokens([one.name for own in sentences for one in own]))
        return [
            [
                w
                for n, one in zip(range(len(own)), tokens, strict=False)
                for w in self._framed(one, np.full(len(one), n + 1), size)
            ]
            for own in sentences
        ]

    def _framed(self, tokens: list[Token], places: Array, size: int) -> list[Window]:
        if not tokens:
            return []
        before, after = [0] * len(self._ends[0]), [0] * len(self._ends[1])
        table = np.c_[np.array(tokens)[:, :2], places]
        parts = np.array_split(table, -(-len(table) // (size - len(before) - len(after))))
        # A pair whose second text is empty still ends in the second segment.
        last = [self._second_segment] if tokens[-1].start < 0 else []
        return [
            Window(
                self._ends[0] + ids + self._ends[1],
                before + own + after,
                before + kinds + (last or kinds[-1:]) * len(after),
            )
            for ids, kinds, own in (part.T.tolist() for part in parts)
        ]


def _plain_copy(tokenizer: Any) -> Any:
    """A copy of a Hugging Face tokeniser or its JSON, without any padding or truncation."""
    tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
    text = tokenizer.to_str() if hasattr(tokenizer, "to_str") else tokenizer
    if not (isinstance(text, str) and text.startswith("{")):
        raise TypeError(
            "`tokenizer` must be a KerasHub tokenizer, a `tokenizers.Tokenizer`, or a fast "
            "tokenizer from `transformers`. A preset brings its own. "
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
    """Packs the rows' windows into arrays, each (rows, windows, steps)."""
    count, steps = shape_of(rows)
    arrays = np.zeros((len(KEYS), len(rows), count, min(steps, limit)), "int32")
    for i, row in enumerate(rows):
        for j, (ids, places, segments) in enumerate(row):
            arrays[:, i, j, : len(ids)] = ids, [1] * len(ids), places, segments
    return dict(zip(KEYS, arrays, strict=True))


def unpack(arrays: Mapping[str, Any]) -> Array:
    """Undoes `pack`, into an array of lists."""
    if not set(KEYS[:3]) <= set(arrays):
        raise ValueError(f"Pass texts, or what `encode` made of them. Received {list(arrays)}")
    ids, mask, places = (_backend.to_host(arrays[key]) for key in KEYS[:3])
    table = np.stack([ids, places, _backend.to_host(arrays.get(KEYS[3], 0 * ids))], axis=2)
    rows = np.empty(len(ids), object)
    for i, row in enumerate(table):
        rows[i] = [
            Window(*one[:, real].tolist())
            for one, real in zip(row, mask[i] > 0, strict=True)
            if real.any()
        ]
    return rows


def alike(rows: Sequence[list[Window]], size: int | None) -> Iterator[Array]:
    """The positions of batches of like length: of `size` texts, or else of so many tokens."""
    shapes = np.reshape([shape_of([row]) for row in rows], (-1, 2))
    order, start = np.lexsort(shapes.T[::-1]), 0
    while start < len(order):
        ahead = np.maximum.accumulate(shapes[order[start : start + _BATCH_TOKENS]]).prod(axis=1)
        fitting = np.sum(ahead * np.arange(1, len(ahead) + 1) <= _BATCH_TOKENS)
        yield order[start : (start := start + (size or max(1, int(fitting))))]
