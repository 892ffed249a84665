"""What a user says about a column of texts, photos or series. A fit makes a Reader from it."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from cen import _checks
from cen._types import Array
from cen.inputs import _patches
from cen.inputs._image_reader import ImageReader
from cen.inputs._reader import Reader
from cen.inputs._series_reader import SeriesReader
from cen.inputs._text_reader import TextReader


class Input:
    """A kind of column. No fit changes it, so clones of an estimator share it."""

    train = False

    def reader(self, name: str) -> Reader:
        """A new reader of the column with this name."""
        raise NotImplementedError

    def __sklearn_clone__(self) -> Self:
        return self


@dataclasses.dataclass(frozen=True)
class Text(Input):
    """A column of strings. A blank one is missing.

    Each word that five training rows have gets a weight of its own. A backbone adds what it makes
    of any word in its context.

    Args:
        backbone: The name of a preset, such as `"hf://sentence-transformers/all-MiniLM-L6-v2"`, or
            a model as `TextClassifier` takes it. With None, the words alone are used, offline.
        tokenizer: The backbone's own, unless that is a preset.
        unit: `"word"`, or `"sentence"` for long documents.
        train: Whether a copy of the backbone is fine-tuned first.
    """

    __module__ = "cen.inputs"  # pickles name this path

    backbone: Any = None
    _: dataclasses.KW_ONLY
    tokenizer: Any = None
    unit: str = "word"
    train: bool = False

    def __post_init__(self) -> None:
        _checks.choice("unit", self.unit, ("word", "sentence"))
        if self.backbone is None and (self.tokenizer is not None or self.train):
            raise ValueError("`tokenizer` and `train` need a `backbone`.")

    def reader(self, name: str) -> Reader:
        return TextReader.of(name, self.backbone, self.tokenizer, self.unit)


@dataclasses.dataclass(frozen=True)
class Image(Input):
    """A column of photos: paths, PIL images, or arrays of pixels from 0 to 255, of any size.

    Args:
        backbone: The name of a preset, such as `"hf://facebook/dinov2-small"`, or a model as
            `ImageClassifier` takes it.
        preprocess: As in `ImageClassifier`.
        train: Whether a copy of the backbone is fine-tuned first.
    """

    __module__ = "cen.inputs"

    backbone: Any
    _: dataclasses.KW_ONLY
    preprocess: Callable[[Array], Array] | None = None
    train: bool = False

    def reader(self, name: str) -> Reader:
        return ImageReader.of(name, self.backbone, self.preprocess)

    def __getstate__(self) -> dict[str, Any]:
        """A function may not pickle, so it is kept as the numbers that it scales by."""
        scaling = self.preprocess and _patches.scaling(None, self.preprocess).tolist()
        return vars(self) | {"preprocess": scaling}


@dataclasses.dataclass(frozen=True)
class Series(Input):
    """A column of time series: (steps, channels) arrays or DataFrames of any length, NaN for a gap.

    A DataFrame's index is its time, if that holds dates, durations or fractions, or has a name.

    Args:
        channels: The channels' names, which also choose among a DataFrame's columns.
        windows: Each series is cut into this many equal stretches of its own time.
    """

    __module__ = "cen.inputs"

    channels: Sequence[Hashable] | None = None
    _: dataclasses.KW_ONLY
    windows: int = 8

    def __post_init__(self) -> None:
        _checks.integer("windows", self.windows)
        names = self.channels
        if names is not None and (isinstance(names, str) or not 0 < len({*names}) == len(names)):
            raise ValueError(f"`channels` must list names, each once. Received: {names!r}")

    def reader(self, name: str) -> Reader:
        channels = None if self.channels is None else list(self.channels)
        return SeriesReader(name=name, channels=channels, windows=self.windows)
