"""A kind of input that the package does not have: series, whose parts are steps."""

import keras
import numpy as np

import cen
from cen.explanations._evidence_parts import EvidenceParts
from cen.inputs import _partitions
from cen.models._input import Input


class SeriesInput(Input):
    def __init__(self, steps, channels):
        self.shape = steps, channels

    def read(self, x):
        return np.asarray(x, "float32").reshape(-1, *self.shape)

    def encode(self, rows):
        return rows

    def example(self):
        return np.zeros((1, *self.shape), "float32")

    def network(self, outputs):
        series, plain = keras.Input(self.shape), cen.layers.DictionaryEncoder(1)
        head = cen.layers.ContextualPooling(outputs, pooling="sum", encoder=plain)
        return keras.Model(series, head(series))

    def learning_rate(self):
        return 0.1

    def explain(self, rows, found, **fields):
        return EvidenceParts.of_places(
            np.concatenate([f.evidence for f in found]), "step", **fields
        )

    def partition(self, rows, baseline, grid):
        return _partitions.steps(0, rows, 0.0, 0.0)
