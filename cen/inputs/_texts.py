"""Where a text's words or sentences lie, as one model reads them."""

import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cen._types import Array, ArrayLike

# Over the letters of `_kind`. An apostrophe or a hyphen inside a word is part of it.
_WORD = re.compile(r"w[wmz]*(?:jw[wmz]*)*|hm*|ff?|s(?:m|zs?)*|[pj]")
_ENDING = re.compile(
    r"(?<!\b[A-Z])(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)"
    r"(?<![.!?])[.!?]+[\"'\u201d\u2019)\]]*(?=\s|<br)|[\u3002\uff01\uff1f\u0964]+|\n"
)


class Word(NamedTuple):
    """A word or a sentence, with its place in the text."""

    name: str  # as the model knows it
    start: int
    end: int


@dataclasses.dataclass(frozen=True, eq=False)
class Texts:
    """Some rows' strings. They are cut only when someone asks, since that can take a while."""

    strings: Array
    read: Callable[[Sequence[str]], list[list[Word]]]
    filler: str | None = " "  # what a deleted word leaves behind. With None, its space goes too
    ngrams: tuple[int, ...] = (1,)  # the model's terms are runs of so many words
    limit: int | None = None  # it reads no more words than this

    def __getitem__(self, rows: Array | slice) -> "Texts":
        return dataclasses.replace(self, strings=self.strings[rows])

    @functools.cached_property
    def words(self) -> list[list[Word]]:
        return self.read(list(self.strings))

    def terms(self, row: int = 0) -> list[Word]:
        """A row's words and n-grams, in the order of the model's places."""
        words = self.words[row]
        runs = (words[i : i + n] for n in self.ngrams for i in range(len(words) - n + 1))
        return [Word(" ".join(one.name for one in run), run[0].start, run[-1].end) for run in runs]

    def overlaps(self) -> Array:
        """(words, terms) of the first text: which share some of their characters."""
        words, terms = (
            np.reshape([w[1:] for w in one], (-1, 2)) for one in (self.words[0], self.terms())
        )
        return (words[:, :1] < terms[:, 1]) & (terms[:, 0] < words[:, 1:])

    def spans(self, count: int | None = None) -> Array:
        """(rows, count, 2): the terms' spans, then -1 after a row's last. By default, all fit."""
        terms = [self.terms(row)[:count] for row in range(len(self.strings))]
        spans = np.full((len(terms), count or max(map(len, terms), default=0), 2), -1)
        for row, own in zip(spans, terms, strict=True):
            row[: len(own)] = np.reshape([term[1:] for term in own], (-1, 2))
        return spans

    def keeping(self, kept: Array) -> Array:
        """A copy of the first text for each line of `kept`, which says which of its words stay.

        Words past the end of `kept` go too. Where several share a span, it goes with any of them.
        """
        text, words, copies = self.strings[0], self.words[0], []
        for line in np.pad(kept, ((0, 0), (0, max(0, len(words) - kept.shape[1])))):
            pieces, position = [], 0
            for word in itertools.compress(words, ~line):
                pieces.append(text[position : word.start])
                position = max(position, word.end)
            pieces.append(text[position:])
            copies.append(_closed(pieces) if self.filler is None else self.filler.join(pieces))
        return np.array(copies, object)

    def to_stored(self) -> dict[str, Any]:
        words = [[tuple(word) for word in row] for row in self.words]
        settings = [self.filler, self.ngrams, self.limit]
        return {"strings": list(self.strings), "words": words, "settings": settings}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> "Texts":
        known = dict(zip(fields["strings"], fields["words"], strict=True))

        def read(strings: Sequence[str]) -> list[list[Word]]:
            return [list(map(Word._make, known[string])) for string in strings]

        return cls(np.array(fields["strings"], object), read, *fields["settings"])


def _closed(pieces: list[str]) -> str:
    """Joins what is left of a text. Each gap takes the space before it, unless words would fuse."""
    text = pieces[0]
    for piece in pieces[1:]:
        if not piece or piece[0].isspace() or _kind(piece[0]) in "pj":
            text = text.rstrip() if piece else text
        elif text and _kind(text[-1]) == _kind(piece[0]) == "w":
            text += " "
        text += piece
    return text if pieces[-1] else text.rstrip()


def as_strings(values: ArrayLike) -> Array:
    """One `str` for each entry of an array or a list of texts."""
    flat = np.array(values, object).ravel()
    return np.array([one.decode() if isinstance(one, bytes) else one for one in flat], object)


def words(strings: Sequence[str]) -> list[list[Word]]:
    """Each word, mark or emoji. In Chinese and Japanese, each character is one."""
    found = (_WORD.finditer("".join(map(_kind, text))) for text in strings)
    return [
        [Word(text[slice(*one.span())].lower(), *one.span()) for one in matches]
        for text, matches in zip(strings, found, strict=True)
    ]


def sentences(strings: Sequence[str]) -> list[list[Word]]:
    """A sentence ends at a line break, or at a closing mark that a space follows."""
    result = []
    for text in strings:
        ends = [match.end() for match in _ENDING.finditer(text)]
        found = []
        for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
            if sentence := text[start:end].strip():
                start = text.index(sentence, start)
                found.append(Word(sentence, start, start + len(sentence)))
        result.append(found)
    return result


@functools.cache
def _kind(character: str) -> str:
    """One letter each for spaces, joiners, Han and kana, marks, letters, symbols and the rest."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character.isspace() or category == "Cc":
        return " "
    if character in "'\u2019-\u200d":
        return "z" if character == "\u200d" else "j"
    if category[0] == "L" and name.startswith(("CJK", "HIRAGANA", "KATAKANA")):
        return "h"
    if name.startswith("REGIONAL INDICATOR"):  # two make a flag
        return "f"
    if category[0] == "M" or category == "Cf" or name.startswith("EMOJI MODIFIER"):
        return "m"
    return {"L": "w", "N": "w", "S": "s"}.get(category[0], "p")
