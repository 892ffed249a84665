"""A model with some rows, as the analyses see it. Keras models and estimators each have one."""

from typing import Any, NamedTuple

import keras

from cen import _backend, _checks
from cen._places.places import Places
from cen._types import Array
from cen.explanations._labels import Labels
from cen.explanations._linear_parts import LinearParts


class Raw(NamedTuple):
    """A model's inputs as a flat list of arrays."""

    arrays: list[Array]
    names: list[list[str] | None]  # of each array's columns, if it came as a table
    labels: Labels | None
    baseline: Array | None = None  # the first array's average row, if the model itself knows it


class GlassBox(NamedTuple):
    """All that it takes to compute an estimator elsewhere."""

    components: list[dict[str, Any]]
    terms: Any  # its table
    exposure: str | None


class Subject:
    parts: LinearParts  # the explanation of all rows
    output: Array | None = None  # the whole model's, if that can differ from the layer's
    index: Any = None  # the labels of the rows, if they came as pandas objects
    seconds = 0.0  # that the explanation took, with any compiling
    loss: Any = None  # that it was trained with
    has_shared_weights = False  # the fit itself found no use for row-specific ones
    has_weights = True  # of named attributes, and not just each place's evidence
    takes_penalties = False
    reruns_context = False  # `vary` runs the whole model, and not the layer alone
    padding = 0.0  # the value of a sequence's padded steps
    reads_ids = False  # it looks whole numbers up, and does not compute with them
    classes: Array | None = None  # an estimator's labels, in the order of its scores
    coders: list[Any] | None = None  # what an estimator keeps of each column of `raw`

    def context_of(self, attribute: int) -> Array | None:
        """What the weights may depend on, or None if that includes the attribute itself."""
        raise NotImplementedError

    def columns(self) -> dict[str, Array]:
        """By name, all that the model reads of a table; by default, the attributes."""
        return dict(zip(self.parts.names.attributes, self.parts.shown_values().T, strict=True))

    def as_given(self, place: int, value: Any) -> Any:
        """A value of one of `raw`'s columns, in the type that the user's table has."""
        return value

    def glass_box(self) -> GlassBox | None:
        return None

    def raw(self) -> Raw:
        """The inputs; of a stream, the first few thousand rows."""
        raise NotImplementedError

    def places(self, baseline: Any, grid: int) -> Places | None:
        """How parts are removed from its only input, if the model itself knows that."""
        return None

    def explain(self, arrays: list[Array]) -> LinearParts:
        """Of other inputs, laid out as in `raw`."""
        raise NotImplementedError

    def scores(self, arrays: list[Array]) -> Array:
        """Likewise, at no more cost than a prediction."""
        raise NotImplementedError

    def in_keras(self, arrays: list[Array]) -> tuple[Any, list[Array]]:
        """A `KerasSubject`, which has gradients, and these inputs as that form takes them."""
        raise NotImplementedError

    def pieces(self, arrays: list[Array]) -> tuple[Array, Array] | None:
        """If it tokenises one row's text itself: the ids, and each one's place or else -1."""
        return None

    def targets(self, y: Any) -> Any:
        """In the form that the layer's loss takes."""
        if y is None:
            raise ValueError(
                "`y` is missing. Pass the targets, or a dataset whose batches are (inputs, targets)"
                " with one array of targets."
            )
        _checks.same_rows(inputs=self.index, y=y)
        return _backend.to_host(y) if keras.ops.is_tensor(y) else y

    def check_row_labels(self, values: Any, name: str) -> None:
        """For what the user gives for each row, beside the inputs."""
        _checks.same_rows(inputs=self.index, **{name: values})

    def vary(
        self, row: int, step: int | None, samples: Array, noise: float, seed: int
    ) -> tuple[Array, Array]:
        """Scores and predictions for other attributes, in a row's context plus some noise.

        For a pooled row, the samples are masks of the places that stay.
        """
        raise NotImplementedError

    def inputs_with(self, row: int, samples: Array) -> Any:
        """What another model of the same attributes takes."""
        return samples
