"""The result of `cen.explain`."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from cen import _checks
from cen._types import Array, ArrayLike
from cen.explanations import (
    _display,
    _grouped_parts,
    _mixed_parts,
    _risk_parts,
    _shap,
    _stored,
    _summaries,
)
from cen.explanations._parts import Parts, percent

NO_INTERVAL = (
    "No calibrated interval exists for a network's weights, and `weights_std` is not one. Use "
    "`cen.analysis.confirm_weights` on held-out rows, or fit an estimator with "
    '`encoder="additive"`.'
)
INPUTS_HAVE_NONE = (
    "No interval exists for a figure that `inputs` are part of. The estimator's `summary` and "
    "`terms` have those of the columns alone."
)


class Explanation:
    """The linear model that made each row's prediction. `cen.explain` returns it.

    For every row and output, `contributions` summed over attributes, plus `bias`, equal `scores`.
    It is a snapshot: later training does not change it, and its arrays are read-only. It stores
    codes and atoms, and builds `weights` and `contributions` when they are first read, so select
    rows first if there are many.

    Index it as you would a NumPy array's first axis, with a position, a slice, a list of positions
    or a boolean array. A single position drops the rows axis from every field. Sequences have a
    steps axis after the rows.

    For `ContextualPooling`, `evidence` summed over places, plus `bias`, equals `scores`. There
    `attributes`, `weights`, `contributions` and `attention` have the places' axes after the rows,
    and for token ids no attributes axis.
    """

    __module__ = "cen"  # pickles name this path, which leaves the file free to move

    _parts: Parts
    _single: bool

    def __init__(self) -> None:
        raise TypeError("Call `cen.explain(model, inputs)` to get an Explanation.")

    def _rows(self, array: Array) -> Array:
        return _read_only(array[0] if self._single else array)

    def _extra(self, name: str, has_rows: bool = True) -> Array | None:
        """A field that not every kind of explanation has."""
        build = self._parts.extras().get(name)
        if build is None or (array := build()) is None:
            return None
        return self._rows(array) if has_rows else _read_only(array)

    @cached_property
    def weights(self) -> Array:
        """(rows, attributes, outputs): each row's linear model."""
        return self._rows(self._parts.weights())

    @cached_property
    def bias(self) -> Array:
        """(rows, outputs): the part of the score that no attribute contributes."""
        return self._rows(self._parts.bias())

    @cached_property
    def own(self) -> Array | None:
        """(rows, outputs): what the context adds by itself. The rest of `bias` is the intercept.

        A weight changes around its attribute's mean, so the intercept, which is the score at zero,
        is the same for all rows only if the attributes are centred.

        None for a layer in the paper's form, and for an estimator, like `global_weights`.
        """
        return self._extra("own")

    @cached_property
    def global_weights(self) -> Array | None:
        """(attributes, outputs): what all rows start from. `weights` adds each row's change."""
        return self._extra("global_weights", has_rows=False)

    @property
    def attributes(self) -> Array:
        """(rows, attributes): the values that the layer received, or an estimator's raw ones."""
        return self._rows(self._parts.values())

    @cached_property
    def contributions(self) -> Array:
        """(rows, attributes, outputs): weight times value; for an estimator, from the mean."""
        return self._rows(self._parts.contributions())

    @cached_property
    def scores(self) -> Array:
        """(rows, outputs): contributions summed, plus bias. The layer's pre-activation."""
        return self._rows(self._parts.scores())

    @cached_property
    def evidence(self) -> Array | None:
        """(rows, places, outputs): all that each place adds to a pooled score. Otherwise None."""
        return self._extra("evidence")

    @cached_property
    def spans(self) -> Array | None:
        """(rows, places, 2): where each place starts and ends in its string, and -1 on padding.

        None if the input is not a string.
        """
        return self._extra("spans")

    @property
    def offset(self) -> Array | None:
        """What the layer's `offset` added to the scores, or None. It is part of `bias`."""
        offset = self._parts.full_offset
        return None if offset is None else self._rows(offset)

    @property
    def attention(self) -> Array | None:
        """(rows, [steps], atoms): the attention on the context's axes, or None if no dictionary."""
        return self._extra("attention")

    @property
    def atoms(self) -> Array | None:
        """(atoms, attributes, outputs): the dictionary that all rows share, or None."""
        return self._extra("atoms", has_rows=False)

    @cached_property
    def weights_std(self) -> Array | None:
        """The spread of `weights` under variational attention or over an ensemble, or None.

        Only for an additive estimator without a network is it a standard error.
        """
        return self._extra("weights_std")

    def weights_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each weight's interval, each shaped as `weights`.

        Only an additive estimator without a network has them. Other models raise an error.
        """
        return self._interval("weights", level)

    def contributions_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The ends of each contribution's interval, as in `weights_interval`."""
        return self._interval("contributions", level)

    def _interval(self, name: str, level: float) -> tuple[Array, Array]:
        margins = self._parts.linear().margins(_checks.level(level), name == "contributions")
        if margins is None and self._parts.inputs:
            raise ValueError(INPUTS_HAVE_NONE)
        if margins is None:
            raise ValueError(f"{NO_INTERVAL} A model whose terms were edited has none either.")
        values, margins = getattr(self, name), self._rows(margins)
        return values - margins[..., 0], values + margins[..., 1]

    def by_context(self, attribute: str | int, *, output: str | int | None = None) -> pd.DataFrame:
        """Why each row got its weight: a table of rows by sources, which sum to that weight.

        The sources are "shared", each column or pair of columns that the weight depends on, and
        "network" for whatever a network adds. The attribute's own name stands for its own curve.
        Several outputs need `output`.
        """
        return _summaries.by_context(self._parts.by_attribute().linear(), attribute, output)

    @property
    def is_exact(self) -> bool:
        """False for a mixture, whose `weights` are only its experts' mean, and for LIME's."""
        return self._parts.is_exact

    @cached_property
    def components(self) -> "tuple[Explanation, ...] | None":
        """One exact Explanation for each expert of a mixture. `attention` is the gate."""
        experts = self._parts.extras().get("components", tuple)()
        return tuple(from_parts(expert, self._single) for expert in experts) or None

    @cached_property
    def posterior(self) -> Array | None:
        """(rows, experts): for a mixture of classifiers, p(expert given the predicted outcome)."""
        return self._extra("posterior")

    @property
    def mask(self) -> Array | None:
        """(rows, steps): a mask that is False on padded steps. None without a steps axis."""
        return self._extra("mask")

    @property
    def attribute_names(self) -> list[str]:
        """One name for each attribute."""
        return list(self._parts.names.attributes)

    @property
    def output_names(self) -> list[str]:
        """One name for each output."""
        return list(self._parts.names.outputs)

    @property
    def index(self) -> pd.Index:
        """The rows' labels: a DataFrame's index, or else their positions in the inputs."""
        return self._parts.labels.as_index()

    @cached_property
    def transitions(self) -> Array | None:
        """(rows, from, to): a chain's transition scores, minus infinity if forbidden. Or None.

        With `scores` and `mask` they determine the distribution over paths.
        """
        return self._extra("transitions")

    @cached_property
    def tags(self) -> Array | None:
        """(rows, steps): a chain's predicted tags, -1 on padding. Or None."""
        return self._extra("tags")

    @property
    def time_grid(self) -> Array | None:
        """The right edges of the intervals, for survival. Otherwise None."""
        grid = self._parts.family.time_grid
        return None if grid is None else _read_only(grid)

    def cumulative(self) -> "Explanation":
        """The survival view whose scores compare each interval with surviving the grid.

        Its contributions and bias add up to log(P(event in this interval) / P(beyond the grid)).
        Each weight is the sum of the plain ones from that interval to the end.
        """
        if not self._parts.family.scores_accumulate:
            raise ValueError(
                "Only an explanation of ContextualSurvival has a cumulative view. For hazards, see "
                "`risk`."
            )
        return from_parts(self._parts.replace(family=self._parts.family.cumulative()), self._single)

    def risk(
        self, at: float | None = None, *, reference: "Explanation | None" = None
    ) -> "Explanation":
        """The view in percentage points: of a class's probability, or of an event by time `at`.

        Its `scores` are each row's risks in percent, and its `bias` the reference's. The
        `contributions` add up to the difference. To share it out, all of a row's contributions
        move together in a straight line from the reference's to the row's own, and each gets the
        risk that it adds on the way (Aumann and Shapley). So with one score, the shares are in
        proportion to the plain contributions. The view has no weights: `weights` repeats
        `contributions`.

        Args:
            at: For survival, a time within the grid. There is an output for each cause.
            reference: One row of an explanation from the same model. A last entry, "(context)",
                then holds what the two rows' biases add. By default, each row is set against itself
                with every attribute at zero, or for an estimator at its training average.
        """
        other = None if reference is None else parts_of(reference)
        return from_parts(_risk_parts.view(self._parts.by_attribute(), at, other), self._single)

    def within(self, column: str | int, *, weight_of: str | None = None) -> "Explanation":
        """The words, patches or windows of one of an estimator's `inputs`.

        The result's `evidence` sums to that column's line among the contributions, and its `bias`
        is all else in the score. A series' evidence is (rows, windows, channels, outputs).

        Args:
            column: The name of the text, photo or series column.
            weight_of: Another column. The evidence then sums to what the first has changed in this
                one's contribution, against an empty text, photo or series.
        """
        name = f"column {column}" if isinstance(column, numbers.Integral) else str(column)
        return from_parts(_mixed_parts.within(self._parts, name, weight_of), self._single)

    def grouped(self, groups: Mapping[str, Sequence[str]]) -> "Explanation":
        """The view in which each group of attributes has one line, with their summed contributions.

        For example, `grouped({"location": ["latitude", "longitude"]})`. The view has no weights.
        """
        return from_parts(_grouped_parts.grouped(self._parts.by_attribute(), groups), self._single)

    def in_percent(self) -> "Explanation":
        """The view whose displays, plots and tables add 100 (exp(contribution) - 1).

        It is for a score that is a logarithm: of a target that you logged, or of a rate, a hazard
        or the odds. The arrays stay as they are, since only they add up.
        """
        family = self._parts.family
        if family.is_relative or not (family.is_identity or family.wording.ratio):
            raise ValueError(
                "Percentages need a score that is the logarithm of an amount, a rate, a hazard or "
                "the odds. For probabilities, see `risk`."
            )
        return from_parts(self._parts.replace(is_percent=True), self._single)

    def _with_percent(self, table: pd.DataFrame) -> pd.DataFrame:
        return (
            table.assign(percent=percent(table["contribution"]))
            if self._parts.is_percent
            else table
        )

    def importance(self) -> pd.DataFrame:
        """Each attribute's mean absolute contribution: attributes by outputs, largest first.

        Contributions to softmax classes or tags are centred across them first, because a shift
        that all share changes nothing. It needs little memory for any number of rows.
        """
        return _summaries.importance(self._parts)

    def top_attributes(
        self, count: int = 3, *, output: str | int | None = None, direction: str = "both"
    ) -> pd.DataFrame:
        """Each row's largest contributions, indexed by row label, step if any, and rank.

        The columns are `output`, `attribute` and `contribution`. By default the output is each
        row's predicted class or likeliest interval. Several regression outputs need `output`.
        Attributes that contribute nothing, such as absent words, are left out.

        `direction="positive"` keeps only what raises that output's score, and `"negative"` what
        lowers it. With `output="default"`, say, the first gives the reasons against a loan.
        """
        return self._with_percent(_summaries.top_attributes(self._parts, count, output, direction))

    def to_frame(self) -> pd.DataFrame:
        """A long table, indexed by the row's label, the step if any, the attribute and the output.

        Its columns are `value`, `weight`, `weight_std` if any, and `contribution`, then the row's
        `bias` and `score`, repeated for each attribute. Padded steps are left out. A pooled
        explanation has a line for each place and output, whose `contribution` is the evidence.
        """
        return self._with_percent(self._parts.to_frame())

    def to_shap(self, *, common_base: Literal[True] = True) -> Any:
        """A `shap.Explanation` of the contributions, for shap's plots. Needs `shap`.

        The values are weight times value, not Shapley values. A single output loses its axis, and
        each real step of a sequence becomes a row.

        Args:
            common_base: shap's plots expect one base value for all rows. That is the mean bias, and
                a last entry, "bias (from its mean)", holds the rest.
        """
        if not common_base:
            raise ValueError("shap's plots need one base. For each row's own, read `bias`.")
        return _shap.to_shap(self._parts.by_attribute(), self._single)

    def __len__(self) -> int:
        if self._single:
            raise TypeError("One row's Explanation has no rows axis, so it has no length.")
        return len(self._parts)

    def __iter__(self) -> "Iterator[Explanation]":
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: ArrayLike | slice) -> "Explanation":
        if self._single:
            raise IndexError("This Explanation is one row already. Index a field: `.weights[...]`.")
        if isinstance(rows, slice):
            return from_parts(self._parts.take(rows))
        chosen = np.asarray(None if isinstance(rows, tuple) else rows)
        single = isinstance(rows, numbers.Integral) and not isinstance(rows, bool)
        if not (single or (chosen.ndim == 1 and (chosen.dtype.kind in "biu" or not chosen.size))):
            raise IndexError(
                "An Explanation is indexed by row only: with a position, a slice, a list of "
                "positions or a boolean array. For labels, use `explanation.index.get_loc(label)`; "
                f"for other axes, index a field, as in `.weights[:, 0]`. Received: {rows!r}"
            )
        chosen = chosen.reshape(-1).astype(bool if chosen.dtype.kind == "b" else int)
        return from_parts(self._parts.take(chosen), single)

    def __repr__(self) -> str:
        return _display.as_text(self._parts, self._single)

    def _repr_html_(self) -> str:
        return _display.as_html(self._parts, self._single)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _stored.FORMAT,
            "single": self._single,
            "parts": _stored.dump(self._parts),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._parts, self._single = _stored.load(state["format"], state["parts"]), state["single"]


def from_parts(parts: Parts, single: bool = False) -> Explanation:
    explanation = Explanation.__new__(Explanation)
    explanation._parts, explanation._single = parts, single
    return explanation


def parts_of(explanation: object) -> Parts:
    if not isinstance(explanation, Explanation):
        raise TypeError(
            "Pass the result of `cen.explain(model, inputs)` or `estimator.explain(X)`. "
            f"Received a {type(explanation).__name__}"
        )
    if not len(explanation._parts):
        raise ValueError("The explanation has no rows, so there is nothing to show.")
    return explanation._parts


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
