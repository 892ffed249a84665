"""Matches a model's tokens with words that a user typed, where only their spellings are known."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from cen._types import Array

_SPECIAL = re.compile(r"\[[A-Z]+\]|</?(?:s|unk|pad|mask)>")
_UNKNOWN = ("[UNK]", "<unk>")


def join(pieces: Sequence[str]) -> tuple[list[str], Array]:
    """Whole words from WordPiece's pieces, and each piece's word."""
    words: list[str] = []
    owners = []
    for piece in pieces:
        if piece.startswith("##") and len(piece) > 2 and words:
            words[-1] += piece[2:]
        else:
            words.append(piece)
        owners.append(len(words) - 1)
    return words, np.array(owners, int)


def match(pieces: Sequence[str], words: Sequence[str]) -> tuple[list[str], Array] | None:
    """The words, with any special tokens in their places, and each piece's position among them.

    None unless the pieces spell the words, apart from case, accents and dropped marks.
    """
    plain = [_plain(word) for word in words]
    text, owner = "".join(plain), np.repeat(range(len(words)), [len(word) for word in plain])
    found: list[float] = []  # a special token lies between two words
    position, is_loose = 0, False
    for piece in pieces:
        if piece in _UNKNOWN and position < len(text):
            letter = re.search(r"\w", text[position:])
            found.append(owner[position + (letter.start() if letter else 0)])
            position, is_loose = int(np.searchsorted(owner, found[-1], "right")), True
        elif _SPECIAL.fullmatch(piece):
            found.append((found[-1] if found else -1) + 1 / (len(pieces) + 1))
        else:
            spelling = _plain(re.sub("^(##|\u0120|\u2581)(?=.)", "", piece))
            # A vectoriser drops marks inside a word too, as in "don't".
            pattern = r"[\W_]*?(" + r"[\W_]*?".join(map(re.escape, spelling)) + ")"
            if spelt := re.compile(pattern).match(text, position):
                found.append(owner[min(spelt.start(1), len(text) - 1)])
                position = spelt.end()
            elif is_loose and spelling in plain[int(found[-1])]:  # the rest of an unknown's word
                found.append(found[-1])
            else:
                return None
    shown = {float(i): str(word) for i, word in enumerate(words)}
    shown |= {at: piece for at, piece in zip(found, pieces, strict=True) if at not in shown}
    return [shown[at] for at in sorted(shown)], np.searchsorted(sorted(shown), found)


def spellings(word: str) -> list[str]:
    """The names that a bag of words may have for it, the most literal first."""
    marks = "".join(one for one in word if unicodedata.category(one)[0] in "PS")
    bare = word.strip(marks), word.translate(dict.fromkeys(map(ord, marks)))
    return [form for one in (word, *bare) for form in (one, one.lower())]


def _plain(word: str) -> str:
    letters = unicodedata.normalize("NFKD", str(word).casefold())
    return "".join(one for one in letters if not (unicodedata.combining(one) or one.isspace()))
