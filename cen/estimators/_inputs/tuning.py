"""Fine-tunes a reader's backbone on what the glass box leaves."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from cen._families import resolve
from cen._types import Array, Tensor
from cen.estimators._fitting.network import private_seed
from cen.estimators._fitting.trainer import Settings
from cen.estimators._selection.likelihood import Sample
from cen.inputs import _backbones, _image_reader
from cen.inputs._image_reader import ImageReader
from cen.models._image_input import ImageInput
from cen.models._model import EvidenceModel
from cen.models._task import Task
from cen.models._text_input import TextInput

_EPOCHS = 2


class _Residual(Task):
    """Scores that add to an offset. A row of `y` holds the offset, and then the targets."""

    def __init__(self, sample: Sample) -> None:
        self.family, self.outputs, self._fitted = resolve("linear"), sample.outputs, sample.family

    def read(self, y: Any, rows: int, names: Sequence[str] | None = None) -> Array:
        return np.asarray(y, "float32")

    def loss(self, given: Any) -> Any:
        def loss(y: Tensor, scores: Tensor) -> Tensor:
            return self._fitted.loss(scores + y[:, : self.outputs], y[:, self.outputs :])

        return loss


class _Cells(ImageInput):
    """Photos that are opened batch by batch."""

    def read(self, x: Any) -> Array:
        return np.asarray(x)

    def encode(self, rows: Array) -> Array:
        return np.stack([_image_reader.pixels(one, self.side) for one in rows]).astype("float32")


def fine_tune(reader: Any, cells: Array, sample: Sample, settings: Settings) -> None:
    """Trains it under a head, as `cen.models` do. The head is then thrown away."""
    if isinstance(reader, ImageReader):
        kind: Any = _Cells(reader.backbone, reader.side, reader.tiles, reader.scaling.tolist())
    else:
        kind = TextInput(reader.backbone, reader.tokenizer.tokenizer, reader.unit, False)
    _backbones.set_trainable(kind.backbone, True)
    y = np.hstack([sample.offset + np.zeros(sample.outputs), sample.targets])
    weights = sample.row_weights / sample.row_weights.mean()
    with private_seed(int(settings.rng.integers(2**31))):
        model: keras.Model = EvidenceModel(kind, _Residual(sample))
        model.fit(cells, y, epochs=_EPOCHS, sample_weight=weights, verbose=int(settings.verbose))
    _backbones.set_weights(reader.backbone, kind.backbone.get_weights())
