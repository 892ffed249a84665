"""What a model must know about one kind of input."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import keras
import numpy as np

from cen._types import Array, ArrayLike
from cen.explanations._evidence_parts import EvidenceParts
from cen.inputs._partitions import Partition


class Batches(NamedTuple):
    """How some rows are fed to a network."""

    groups: Callable[[Array], list[Array]]  # from the rows' positions, to each batch's
    inputs: Callable[[Array], Any]  # from a batch's positions, to the network's inputs


class Found(NamedTuple):
    """One batch, after the network has read it."""

    group: Array  # the rows' positions
    inputs: Any
    evidence: Array  # (rows, the network's places, outputs)


class Input:
    """One kind of input, with its backbone. It travels with the model, as its preprocessor.

    `rows` are what `read` returns: an array with one entry for each row.
    """

    batch_size = 16  # in training
    is_small = False  # a whole dataset fits in memory, so its rows can be batched afresh

    def read(self, x: Any) -> Array:
        """Checks the user's rows."""
        raise NotImplementedError

    def encode(self, rows: Array) -> Any:
        """One batch, as the network takes it."""
        raise NotImplementedError

    def inputs_of(self, rows: Array) -> Any:
        """One batch as the whole model takes it, with every entry that removal can change."""
        return self.encode(rows)

    def batches(self, rows: Array, size: int | None) -> Batches:
        count = size or self.batch_size
        return Batches(
            lambda order: np.split(order, range(count, len(order), count)),
            lambda group: self.encode(rows[group]),
        )

    def example(self) -> Any:
        """An encoded batch, on which the network is built."""
        raise NotImplementedError

    def network(self, outputs: int) -> keras.layers.Layer:
        """A new network that ends in `ContextualPooling`, without an activation."""
        raise NotImplementedError

    def assets(self) -> dict[str, Any]:
        """What the model must hold as attributes, so that Keras saves it beside the network."""
        return {}

    def learning_rate(self) -> float:
        """The default optimiser's peak, for the backbone as it now is: frozen or not."""
        raise NotImplementedError

    def explain(self, rows: Array, found: Iterable[Found], **fields: Any) -> EvidenceParts:
        """Turns the evidence of the network's places into that of the user's."""
        raise NotImplementedError

    def partition(self, rows: Array, baseline: ArrayLike | None, grid: int) -> Partition:
        """How parts are removed from these rows. The last two are as in `faithfulness`."""
        raise NotImplementedError

    def tokens(self, rows: Array) -> tuple[Array, Array] | None:
        """One text's ids, and each one's word or else -1."""
        return None

    def photos(self, rows: Array) -> Array | None:
        """The pixels to show."""
        return None
