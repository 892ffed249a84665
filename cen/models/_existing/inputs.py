"""Texts and photos as the user's classifier reads them: cut off, resized and cropped its way."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import keras
import numpy as np

from cen import _backend, _checks
from cen._types import Array
from cen.explanations._evidence_parts import EvidenceParts
from cen.inputs import _backbones, _partitions, _photos, _tokens
from cen.inputs._deletion import blank
from cen.models._existing import framing, loading, reading
from cen.models._image_input import PixelInput
from cen.models._input import Found
from cen.models._text_input import StringInput

_NO_LIMIT = 10**6
_PROBES = ("Fine.", "A much longer text, which has more than a few words in it, is it not?")


class _Existing:
    """An input whose `reader` holds the classifier."""

    kind: str
    reader: Any
    made: Any  # the network, which has to run before the number of outputs is known

    def network(self, outputs: int) -> keras.layers.Layer:
        return self.made

    def learning_rate(self) -> float:
        return 0.0


class ExistingTexts(_Existing, StringInput):
    """Each text is one window, and what lies past the classifier's `limit` is never read."""

    kind = loading.TEXT

    def __init__(
        self,
        classifier: Any,
        tokenizer: Any,
        limit: int,
        padding: int,
        cutting: dict[str, Any],
        empty: list[int] | None = None,
    ) -> None:
        """`empty` are an empty text's ids. A stored tokeniser cannot say until it is loaded."""
        super().__init__(tokenizer, "word", limit)
        self.tokenizer.cut_at(limit, **cutting)
        self.tokenizer.pair_mark = "\N{INVISIBLE SEPARATOR}"
        empty = empty or self.tokenizer.frame or [padding]
        self.empty = _tokens.Window(empty, [0] * len(empty), [0] * len(empty))
        self.settings = {"limit": limit, "padding": padding, "cutting": cutting, "empty": empty}
        self.reader = reading.TextReader(classifier, padding, len(empty))

    @classmethod
    def of(cls, loaded: loading.Loaded, tokenizer: Any) -> Self:
        given = loaded.preprocessor if tokenizer is None else tokenizer
        if isinstance(loaded.classifier, keras.layers.TorchModuleWrapper):
            return cls._of_module(loaded.classifier, given)
        return cls._of_keras(loaded.classifier, given)

    @classmethod
    def _of_keras(cls, classifier: keras.Model, given: Any) -> Self:
        wanted = getattr(classifier, "input", None)
        if given is None or not (isinstance(wanted, dict) and "padding_mask" in wanted):
            raise ValueError(
                "A Keras classifier of texts must take a dict with `token_ids` and `padding_mask`, "
                "as KerasHub's do, and needs a `preprocessor`, or else `tokenizer=`."
            )
        if not hasattr(given, "truncate"):  # a tokeniser, and not KerasHub's preprocessor
            limit = min(map(_backbones.token_limit, classifier.layers))
            return cls(classifier, given, limit, getattr(given, "pad_token_id", 0), {})
        expected = [given([text]) for text in _PROBES]  # which builds its packer
        cutting = {
            "between": list(given.packer.sep_value),
            "is_even": given.truncate != "waterfall",
        }
        tokenizer = given.tokenizer
        made = cls(classifier, tokenizer, given.sequence_length, tokenizer.pad_token_id, cutting)
        return made._checked(expected)

    @classmethod
    def _of_module(cls, classifier: Any, tokenizer: Any) -> Self:
        module = classifier.module
        if tokenizer is None and module.name_or_path:
            package = _checks.optional_import("transformers", extra="torch")
            tokenizer = package.AutoTokenizer.from_pretrained(module.name_or_path)
        # In a folder without a tokeniser, `transformers` finds one with special tokens alone.
        if not callable(tokenizer) or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError(
                "Pass the classifier's tokeniser, from `transformers`, as `tokenizer=`."
            )
        tokenizer = copy.deepcopy(tokenizer)  # a call leaves its settings behind
        if module.config.pad_token_id is None:
            module.config.pad_token_id = tokenizer.pad_token_id or tokenizer.eos_token_id
        limit, cutting = (
            min(tokenizer.model_max_length, _positions(module)),
            tokenizer.truncation_side,
        )
        made = cls(classifier, tokenizer, limit, module.config.pad_token_id or 0, {"side": cutting})
        options = {"truncation": True, "max_length": limit}
        return made._checked([dict(tokenizer([text], **options)) for text in _PROBES])

    def _checked(self, expected: list[dict[str, Any]]) -> Self:
        """Compares our batch's scores with those of the maker's own encoding of each text."""

        def scores(inputs: dict[str, Any], arrange: Callable = dict) -> Array:
            tensors = {k: _backend.from_host(_backend.to_host(one)) for k, one in inputs.items()}
            return _backend.to_host(self.reader.run(arrange(tensors))[0])

        ours = scores(self.encode(np.array(_PROBES, object)), self.reader.given)
        theirs = np.concatenate(list(map(scores, expected)))
        if not np.abs(ours - theirs).max() <= 0.02 * np.abs(theirs).max():  # half floats differ
            raise ValueError(
                "This classifier's scores change when its texts are padded on the right, or it "
                "frames them in a way of its own, so it cannot be explained as it is. Train a twin."
            )
        return self

    def windows(self, rows: Array) -> list[list[_tokens.Window]]:
        return [row or [self.empty] for row in super().windows(rows)]

    def example(self) -> dict[str, Array]:
        return _tokens.pack([[self.empty]], self.window)

    def empties(self, rows: Array | None = None) -> Array:
        """A text and a pair, without their words."""
        pair = self.tokenizer.separator and self.tokenizer.join("", "")
        return np.array(["", pair or ""], object)

    def cover(self, partition: Any, row: Array, inputs: dict[str, Array], line: int) -> Array:
        """(parts, tokens): which tokens go with each of a row's parts, in this line of a batch."""
        words = inputs["word_ids"][line, 0]
        return np.pad(partition.cover([row], (max(words.max(), 1),)), ((0, 0), (1, 0)))[:, words]

    def get_config(self) -> dict[str, Any]:
        return self.settings | {"tokenizer": self.tokenizer.to_config()}


def _positions(module: Any) -> int:
    """How many tokens a module has positions for. RoBERTa counts them from after its padding."""
    table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
    unused = getattr(table, "padding_idx", None)
    total = getattr(module.config, "max_position_embeddings", -1) % _NO_LIMIT  # XLNet says -1
    return int(total if unused is None else total - unused - 1)


class ExistingPhotos(_Existing, PixelInput):
    """The rows are the pixels that the classifier sees, before it scales them."""

    kind = loading.IMAGE

    def __init__(self, classifier: Any, processor: Any, channels: int) -> None:
        self.framing, self.channels = framing.Framing(processor), channels
        self.reader = reading.PhotoReader(
            classifier, self.framing.scaling, self.framing.size, channels
        )

    @classmethod
    def of(cls, loaded: loading.Loaded, preprocess: Any, image_size: Any) -> Self:
        processor, channels = framing.choose(loaded, preprocess, image_size)
        return cls(loaded.classifier, processor, channels)

    def read(self, x: Any) -> Array:
        is_list = isinstance(x, Sequence) or str(getattr(x, "dtype", "")) == "object"
        photos = map(_photos.as_rgb, x) if is_list else _photos.batch_as_rgb(_backend.to_host(x))
        ranges, framed = [], []
        for photo in photos:
            ranges.append([[[photo.min(), photo.max()]]])
            framed.append(self.framing(np.nan_to_num(photo)))
        _photos.check_range(np.array(ranges, float) if framed else _photos.read([], 1))
        return np.stack(framed)

    def encode(self, rows: Array) -> Array:
        return rows.astype("float32")

    def example(self) -> Array:
        return 255 * np.random.default_rng(0).random((1, *self.framing.size, 3), "float32")

    def empties(self, rows: Array) -> Array:
        self.reader.blank.assign(np.broadcast_to(blank(rows), rows.shape[1:]))
        return _backend.copy(self.reader.blank)[None]

    def cover(self, partition: Any, row: Array, inputs: Array, line: int) -> Array:
        return np.asarray(partition.cover([row], self.made.grid))

    def symbolic(self) -> Any:
        return keras.Input((*self.framing.size, 3), name="images")

    def explain(self, rows: Array, found: Iterable[Found], **fields: Any) -> EvidenceParts:
        return super().explain(
            rows, found, crop=self.framing.crop and tuple(self.framing.crop), **fields
        )

    def partition(self, rows: Array, baseline: Any, grid: int) -> _partitions.Partition:
        baseline = _backend.copy(self.reader.blank) if baseline is None else baseline
        return super().partition(rows, baseline, grid)

    def get_config(self) -> dict[str, Any]:
        return {"processor": self.framing.to_config(), "channels": self.channels}
