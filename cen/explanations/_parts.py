"""What a kind of explanation must say about itself."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from cen import _memory
from cen._families import Family
from cen._families.base import Views
from cen._types import Array
from cen.explanations._input_evidence import InputEvidence
from cen.explanations._labels import Labels
from cen.inputs._texts import Texts

OWN, INTERCEPT = "context's own part", "intercept"
_PERCENT = "A percentage is 100 (exp(contribution) - 1). Percentages multiply, and do not add."
_CHUNK_SIZE = 2**22  # elements in a temporary array


class Names(NamedTuple):
    attributes: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    negative: str | None = None  # the other class of a lone yes-or-no output


class Terms(NamedTuple):
    """What one prediction's contributions belong to."""

    noun: str
    names: Sequence[str]
    values: Array | None  # (terms,); a word's is its position
    weights: Array | None  # (terms, outputs)
    contributions: Array
    global_weights: Array | None = None  # like the weights, if the layer has them


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Parts:
    """Everything an Explanation knows. A kind must give `contributions`; the rest has defaults."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = ("attributes", "mask", "row_bias", "offset", "texts")
    predicts_from_scores: ClassVar[bool] = True  # a shift of the scores acts as the family says
    title: ClassVar[str] = "This view"  # for messages and displays, like the next two
    bias_name: ClassVar[str] = "bias"
    score_text: ClassVar[str] = "score {:.4g}"

    family: Family
    attributes: Array  # (rows, [steps], d)
    mask: Array | None = None  # (rows, steps), False on padding
    row_bias: Array | None = None  # (rows, outputs)
    offset: Array | None = None  # what the caller added to the scores, broadcastable to them
    texts: Texts | None = None  # if the input was strings
    inputs: dict[str, InputEvidence] = dataclasses.field(default_factory=dict)  # of a mixed table
    names: Names = dataclasses.field(default_factory=Names)
    labels: Labels = dataclasses.field(default_factory=Labels)
    is_approximate: bool = False  # made by LIME
    is_percent: bool = False  # displays add each contribution's effect on the exponential
    note: str | None = None  # for displays and plots

    # The numbers.

    def contributions(self) -> Array:
        """(rows, [steps], d, outputs): what each attribute adds to each score."""
        raise NotImplementedError

    def weights(self) -> Array:
        """The weights, or the contributions for a kind without weights."""
        return self.contributions()

    def bias(self) -> Array:
        """(rows, [steps], outputs): the part of the score that no attribute contributes."""
        return np.asarray(self.row_bias)

    def own(self) -> Array | None:
        """The context's own part of the bias, if the model keeps that apart."""
        return None

    def bias_lines(self) -> dict[str, Array]:
        """The bias, as the named pieces in which displays show it."""
        lines = {"offset": self.full_offset, OWN: self.own()}
        found = {name: one for name, one in lines.items() if one is not None}
        name = INTERCEPT if OWN in found else self.bias_name
        return found | {name: self.bias() - sum(found.values())}

    @property
    def full_offset(self) -> Array | None:
        """The offset in the shape of the bias."""
        return None if self.offset is None else np.broadcast_to(self.offset, self.bias().shape)

    def scores(self) -> Array:
        return self.contributions().sum(axis=-2) + self.bias()

    def values(self) -> Array:
        """(rows, [steps], d): the attributes as the user knows them."""
        return self.attributes

    def shown_values(self) -> Array:
        """The values for displays, with any known standardising undone."""
        return self.values()

    def describe_origin(self) -> str:
        """What contributions are measured from."""
        return "every attribute at zero"

    def predict(self) -> Array:
        """(rows, [steps], ...): values or probabilities."""
        return self.family.predict(self.scores().astype(float))

    def predicted_outputs(self) -> Array:
        """(rows, [steps]): the likeliest class or interval, or else the highest score.

        A lone yes-or-no output gives 1 for "no".
        """
        if not self.family.has_distribution:
            return self.scores().argmax(axis=-1)
        predicted = self.predict()[..., : self.num_outputs]
        if self.names.negative:
            return (predicted[..., 0] < 0.5).astype(int)
        return predicted.argmax(axis=-1)

    def bad_rows(self) -> Array:
        """The positions of the rows that hold NaN or infinity."""
        return np.flatnonzero(~np.isfinite(self.scores()).all(axis=1))

    def extras(self) -> dict[str, Callable[[], Any]]:
        """What builds each of the Explanation's fields that not every kind has, by its name."""
        count = next(iter(self.place_shape or self.observed.shape[1:]), None)
        return {"spans": lambda: None if self.texts is None else self.texts.spans(count)}

    # Other views of the same explanation.

    def views(self) -> Views:
        return self.family.views(*self.names[1:])

    def layer_view(self) -> "Parts":
        """The parts with one name for each attribute that the layer received."""
        return self

    def linear(self) -> Any:
        """The parts as `LinearParts`, for code that needs weights."""
        raise ValueError(f"{self.title} has no weights. Use the explanation that it came from.")

    def by_attribute(self) -> Self:
        """The parts, for code that needs one contribution for each row and attribute."""
        return self

    def unconstrained(self) -> Self:
        """The parts without whatever sets a bias to minus infinity."""
        return self

    # The shape, and the rows.

    def __len__(self) -> int:
        return len(self.attributes)

    @property
    def num_outputs(self) -> int:
        return len(self.names.outputs)

    @property
    def has_steps(self) -> bool:
        return self.mask is not None

    @property
    def place_shape(self) -> tuple[int, ...]:
        """The shape of one row's places, if its prediction is a sum over places."""
        return ()

    @property
    def token_ids(self) -> Array | None:
        """(rows, places): the ids, if the attributes are words."""
        return None

    @property
    def observed(self) -> Array:
        """(rows, [steps]): which predictions are not padding."""
        return np.ones(len(self), bool) if self.mask is None else self.mask

    @property
    def owners(self) -> Array:
        """The row that each entry of a `flat` array belongs to."""
        return np.nonzero(self.observed)[0]

    @property
    def step_axis(self) -> dict[str, Any]:
        """The steps axis of a long table, if there is one."""
        return {} if self.mask is None else {"step": range(self.mask.shape[1])}

    def flat(self, values: Array) -> Array:
        """(rows, [steps], ...) with one entry for each row, or for each step that is no padding."""
        if self.mask is None:
            return values
        return np.broadcast_to(values, (*self.mask.shape, *values.shape[2:]))[self.mask]

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def take(self, rows: Array | slice) -> Self:
        present = (name for name in self.ROW_FIELDS if getattr(self, name) is not None)
        arrays = {name: getattr(self, name)[rows] for name in present}
        inputs = {name: one[rows] for name, one in self.inputs.items()}
        return self.replace(**arrays, inputs=inputs, labels=self.labels.take(rows))

    def chunks(self, size_per_row: int | None = None) -> Iterator[Self]:
        """Runs of rows that take little memory: by default, with their contributions."""
        size = size_per_row or math.prod(self.attributes.shape[1:]) * self.num_outputs
        rows = max(1, _CHUNK_SIZE // max(1, size))
        return (self.take(slice(i, i + rows)) for i in range(0, max(len(self), 1), rows))

    def require_room(self, copies: float = 1) -> None:
        """Refuses at once if arrays of the contributions' shape cannot fit in memory."""
        _memory.require(
            self.attributes.nbytes * self.num_outputs * copies,
            "Select rows first, as in `explanation[:1000]`; summarise with `importance()` or "
            "`top_attributes()`; or go batch by batch with `cen.explain_batches`.",
        )

    # The display, the table and the summaries.

    @property
    def is_exact(self) -> bool:
        return not self.is_approximate

    @property
    def caveat(self) -> str | None:
        return self.note

    def margins(self, level: float, is_contribution: bool, view: Any = None) -> Array | None:
        """(rows, attributes, outputs, 2): how far calibrated intervals extend down and up, if any.

        They are the contributions' or else the weights'. `view` mixes the outputs into others.
        """
        return None

    def remarks(self) -> list[str]:
        """The sentences that a display starts with."""
        found = [f"{self.caveat}."] if self.caveat else []
        return [*found, _PERCENT] if self.is_percent else found

    def terms(self, at: tuple[int, ...]) -> Terms:
        values, contributions = self.shown_values()[at], self.contributions()[at]
        return Terms("attribute", self.names.attributes, values, None, contributions)

    def to_frame(self, **weights: Array) -> pd.DataFrame:
        self.require_room(20)  # the columns, and the index
        contributions = self.contributions()
        return self.labels.long_table(
            np.broadcast_to(self.observed[..., None, None], contributions.shape),
            self.step_axis | {"attribute": self.names.attributes, "output": self.names.outputs},
            value=self.values()[..., None],
            **weights,
            contribution=contributions,
            bias=self.bias()[..., None, :],
            score=self.scores()[..., None, :],
        )

    def summands(self) -> Array:
        """(predictions, terms, outputs): all that each prediction adds to its bias."""
        return self.flat(self.contributions())

    def name_summands(self, predictions: Array, positions: Array) -> dict[str, Any]:
        """The columns of a table that say what these entries of `summands` belong to."""
        return {"attribute": pd.Categorical.from_codes(positions, list(self.names.attributes))}

    def importance(self) -> tuple[Sequence[str], Array]:
        """Names, and their (names, outputs) absolute contributions, summed over the predictions."""
        sizes = (np.abs(self.family.centre(chunk.summands())) for chunk in self.chunks())
        return self.names.attributes, np.asarray(sum(a.sum(axis=0).astype(float) for a in sizes))

    # The pickle.

    def to_stored(self) -> dict[str, Any]:
        """The fields as built-in values and arrays. `_stored.py` sees to this class's own."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields_for(cls, fields))


def fields_for(kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that the dataclass `kind` has."""
    return {one.name: fields[one.name] for one in dataclasses.fields(kind) if one.name in fields}


def percent(contributions: Any) -> Any:
    """The change in percent of what a score is the logarithm of."""
    return 100 * np.expm1(contributions)
