"""Reads a column of texts: each word's count, and what a backbone makes of it."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from cen import _progress
from cen._rounding import MIN_ROWS
from cen._types import Array
from cen.inputs import _backbones, _frozen, _presets, _reader, _texts, _tokens
from cen.inputs._partitions import Strings
from cen.inputs._reader import Design, Reader
from cen.inputs._texts import Texts

_CHARACTERS, _BATCH_TOKENS = 50_000, 2048  # that are read at once
_MAX_WORDS, _COPIES = 20_000, 2000


@dataclasses.dataclass(kw_only=True, eq=False)
class TextReader(Reader):
    """A part is a word or a sentence. A word of fewer than five rows is not named."""

    kind = "text"

    unit: str
    backbone: Any = None
    tokenizer: Any = None  # a `Tokenizer`
    vocabulary: list[str] = dataclasses.field(default_factory=list)
    centre: Array | None = None  # of a part's features, like the next
    scale: float = 1.0

    @classmethod
    def of(cls, name: str, backbone: Any, tokenizer: Any, unit: str) -> Self:
        if backbone is None:
            return cls(name=name, unit=unit)
        if isinstance(backbone, str | Path):
            layer = _presets.load(_presets.keras_hub().models.Backbone, backbone)
            tokenizer = _presets.tokenizer(backbone) if tokenizer is None else tokenizer
        else:
            _build(layer := _backbones.as_layer(backbone))
        return cls(name=name, unit=unit, backbone=layer, tokenizer=_tokens.Tokenizer(tokenizer))

    @property
    def noun(self) -> str:
        return self.unit

    def read_cell(self, cell: Any) -> str:
        if not isinstance(cell, str | bytes):
            raise ValueError(
                f"holds a {type(cell).__name__}, and not a text. Read the column with `dtype=str`."
            )
        # Half of an emoji that was cut off is no Unicode, and would stop a tokeniser.
        return (cell if isinstance(cell, bytes) else cell.encode(errors="replace")).decode()

    def describe(self, cell: str) -> str:
        return cell

    def texts(self, cells: Array) -> Texts:
        strings, cutter = _reader.objects(one or "" for one in cells), self.tokenizer or _texts
        return (
            Texts(strings, cutter.words, None)
            if self.unit == "word"
            else Texts(strings, cutter.sentences)
        )

    def partition(self, position: int) -> Strings:
        return Strings(position, self.texts(np.zeros(0)), self.unit)

    @functools.cached_property
    def _network(self) -> _frozen.Frozen:
        return _frozen.Frozen(_backbones.TokenFeatures(self.backbone))

    def _words(self, texts: Texts) -> list[list[list[str]]]:
        """The words of each part of each text."""
        if self.unit == "word":
            return [[[word.name] for word in own] for own in texts.words]
        each = (_texts.words([sentence.name for sentence in own]) for own in texts.words)
        return [[[word.name for word in words] for words in own] for own in each]

    def _counts(self, words: list[list[str]]) -> scipy.sparse.csr_array:
        """(lists, vocabulary + 1): how often each list has each word, and last all the others."""
        ids = [self._ids.get(word, len(self.vocabulary)) for own in words for word in own]
        entries = np.ones(len(ids), "float32"), ids, np.cumsum([0, *map(len, words)])
        counts = scipy.sparse.csr_array(entries, (len(words), len(self.vocabulary) + 1))
        counts.sum_duplicates()
        return counts

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.vocabulary)}

    def _states(self, texts: Texts) -> list[Array]:
        """For each text, (parts, features): the mean of the backbone's states in each part."""
        size = min(_tokens.WINDOWS[self.unit], _backbones.token_limit(self.backbone))
        each = self.tokenizer.windows(list(texts.strings), self.unit, size)
        starts = np.cumsum([0, *map(len, texts.words)])
        windows = [[window] for own in each for window in own] or [[]]
        firsts = np.repeat(starts[:-1], list(map(len, each))) if any(each) else starts[:1]
        order = np.argsort([-_tokens.shape_of([one])[1] for one in windows], kind="stable")
        total, tokens = np.zeros((starts[-1], 1), "float32"), np.zeros(starts[-1])
        while len(order):
            steps = _tokens.shape_of([windows[order[0]]])[1]
            batch, order = np.split(order, [1 << (_BATCH_TOKENS // steps).bit_length() - 1])
            inputs = _tokens.pack([windows[i] for i in batch], size)
            states, own = self._network.run(inputs), inputs["word_ids"][:, 0]
            parts, owners = np.unique((firsts[batch, None] + own - 1)[own > 0], return_inverse=True)
            if total.shape[1] != states.shape[2]:
                total = np.zeros((starts[-1], states.shape[2]), "float32")
            total[parts] += _reader.adding(owners, len(parts)) @ states[own > 0]
            tokens[parts] += np.bincount(owners)
        return np.split(total / tokens.clip(1)[:, None].astype("float32"), starts[1:-1])

    def _batches(self, cells: Sequence[str], verbose: bool) -> Iterator[tuple[Array, Texts]]:
        runs = _reader.batches([len(one) + 1 for one in cells], _CHARACTERS)
        for run in _progress.track(runs, len(runs), f"Reading {self.name}", "batch", verbose):
            yield run, self.texts(_reader.objects(cells[i] for i in run))

    def fit(self, cells: Sequence[str], rows: Array, verbose: bool) -> Design:
        words: list[list[str]] = [[]] * len(cells)
        sums: list[Any] = [np.zeros(0, "float32")] * len(cells)
        gaps, parts, squares = [], np.zeros((len(cells), 1), "float32"), 0.0
        rng = np.random.default_rng(0)
        copies = np.bincount(rng.integers(len(cells), size=_COPIES), minlength=len(cells)).clip(
            max=8
        )
        for run, texts in self._batches(cells, verbose):
            for cell, own in zip(run, self._words(texts), strict=True):
                words[cell], parts[cell] = [word for part in own for word in part], len(own)
            if self.backbone is not None:
                states = self._states(texts)
                for cell, one in zip(run, states, strict=True):
                    sums[cell], squares = one.sum(axis=0), squares + np.square(one).sum(dtype=float)
                if self.unit == "word" and copies[run].any():  # sentences are read alone
                    gaps.append(self._gaps(texts, states, copies[run], rng))
        seen: collections.Counter[str] = collections.Counter()
        for own_words, count in zip(words, rows.tolist(), strict=True):
            seen.update(dict.fromkeys(own_words, count))
        self.vocabulary = sorted(w for w, n in seen.most_common(_MAX_WORDS) if n >= MIN_ROWS)
        features, total = np.array(sums), max(1.0, parts.sum(dtype=float))
        self.centre = centre = (features.sum(axis=0, dtype=float) / total).astype("float32")
        self.scale = float(max(squares / total - centre @ centre, 1e-12) ** 0.5)
        found = np.vstack([features[:0], *gaps]) / self.scale
        return Design(self._counts(words), (features - parts * centre) / self.scale, found)

    def _gaps(self, texts: Texts, states: list[Array], copies: Array, rng: Any) -> Array:
        """What deleting random words does to the others' states, for sets of every size."""
        damaged, claimed, kept_counts = [], [], []
        for row in np.repeat(range(len(copies)), copies):
            kept = rng.random(len(states[row])) < rng.random()
            own = texts[row : row + 1]
            damaged.append(own.keeping(kept[None])[0])
            claimed.append(states[row][kept].sum(axis=0))
            kept_counts.append(kept.sum())
        found = self._states(self.texts(_reader.objects(damaged)))
        gaps = np.array(claimed) - [one.sum(axis=0) for one in found]
        return np.asarray(gaps[np.equal(kept_counts, list(map(len, found)))])  # unless words fused

    def evidence(self, cells: Sequence[str], weights: Array, verbose: bool) -> list[Array]:
        own_weights, shared = np.split(weights, [len(self.vocabulary) + 1])
        result: list[Any] = [None] * len(cells)
        for run, texts in self._batches(cells, verbose):
            words = self._words(texts)
            found = self._counts([part for own in words for part in own]) @ own_weights
            if shared.any():
                found += (np.concatenate(self._states(texts)) - self.centre) @ shared / self.scale
            pieces = np.split(found, np.cumsum(list(map(len, words)))[:-1])
            for cell, own in zip(run, pieces, strict=True):
                result[cell] = own
        return result

    def to_stored(self) -> dict[str, Any]:
        if self.backbone is None:
            return super().to_stored()
        tokenizer = self.tokenizer.tokenizer
        return super().to_stored() | {
            "backbone": _frozen.dump(self.backbone),
            "tokenizer": tokenizer if self.tokenizer.is_layer else tokenizer.to_str(),
        }

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        if fields["backbone"] is not None:
            backbone = _frozen.load(fields["backbone"], _build)
            fields = fields | {
                "backbone": backbone,
                "tokenizer": _tokens.Tokenizer(fields["tokenizer"]),
            }
        return cls(**fields)


def _build(backbone: keras.Layer) -> None:
    _backbones.TokenFeatures(backbone)(_tokens.pack([[]], 4))
