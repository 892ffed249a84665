"""Counterfactuals for a model's rows."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks, _progress
from cen._explain.opening import open_subject, read
from cen._explain.subject import Subject
from cen._table import dates
from cen._table.coders import Categorical
from cen._types import Array, ColumnChoice
from cen.analysis._counterfactuals import choices, dummies, goal, searches
from cen.analysis._counterfactuals.choices import Choices
from cen.analysis._counterfactuals.searches import Changes, Trials
from cen.analysis._diagnosis import alignment
from cen.analysis._posthoc.removal import Removal, RowRemoval
from cen.explanations._parts import Parts
from cen.inputs._partitions import Joined, Partition, Segments
from cen.inputs._rows import dense

_MIN_REFERENCE = 20
# From one row's sets of changes, to the whole model's scores.
Scorer = Callable[[list[Changes]], Array]


def counterfactuals(
    model: Any,
    inputs: Any,
    *,
    target: object,
    mutable: ColumnChoice = None,
    limits: Mapping[Any, Any] | None = None,
    reference: Any = None,
    count: int = 3,
    output: str | int | None = None,
    at: float | None = None,
    attributes_from: Callable[[Any], Any] | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Finds the fewest and smallest changes that bring each row's prediction to a target.

    This describes the model, and not the world: making the change need not change the outcome.
    In a table, columns get other values. From a text, a sequence or a photo, parts are removed.
    The whole model has been run on every option.

    It returns a line for each change: `row` and `option`, which count from 0, then `part`, `old`,
    `new`, and the `prediction` after all of that option's changes. A warning names the rows without
    lines, and `attrs` lists them as `"not_found"` and `"already_met"`.

    Args:
        model: A fitted estimator, or a Keras model with one prediction a row.
        inputs: The estimator's table, or as in `cen.explain`.
        target: A class, or a (low, high) range of the prediction, with None for an open end. With
            two classes, a range is of the positive one's probability.
        mutable: The columns that may change. By default, all but dates. One category's indicators
            change together. To remove parts of an estimator's `inputs` instead, list those.
        limits: A dict from a column to a (low, high) range, a list of levels, `"increase"` or
            `"decrease"`. By default, a column stays within its usual range.
        reference: Rows like `inputs`, which set usual ranges, levels and scales, and what stands
            in for a removed region. By default an estimator's training rows, or else `inputs`.
        count: The most options for one row. Each changes another set of parts.
        output: For a range: the class, output or cause that it is of, if there are several.
        at: For survival, makes the range one of the risk by this time, and not of `predict`.
        attributes_from: As in `faithfulness`.
        verbose: Whether a long run shows progress.
    """
    count = _checks.integer("count", count)
    if hasattr(getattr(model, "best_estimator_", model), "named_steps"):
        raise ValueError(
            "A Pipeline's changes would be in its transformers' units. Pass `pipeline[-1]` and the "
            "transformed table, or fit the estimator on the table as it is."
        )
    subject = read(model, inputs, None, (None, None), verbose)
    parts = alignment.match(subject, subject.parts)[0]
    wanted = goal.read(target, parts, subject.fit.classes, output, at)
    others = (
        subject if reference is None else open_subject(model, reference, None, (None, None), False)
    )
    usual = Removal(others, attributes_from, None)
    if isinstance(usual.partition, Joined):
        usual.partition, mutable = _columns_or_inputs(usual.partition, mutable)
    if usual.partition.noun == "column":
        search: _Search = _Table(subject, parts, usual, reference is None, mutable, limits)
    elif mutable is None and limits is None:
        search = _Removals(subject, usual, attributes_from)
    else:
        raise ValueError(
            f"`mutable` and `limits` are for tables. Here, {usual.partition.noun}s are removed."
        )
    lines: list[tuple[Any, ...]] = []
    without: dict[str, list[int]] = {"already_met": [], "not_found": []}
    for row in _progress.track(range(len(subject.parts)), None, "Searching", "row", verbose):
        found = search.run(row, wanted, count)
        if not found:
            without["already_met" if found is None else "not_found"].append(row)
        for number, (changes, prediction) in enumerate(found or ()):
            lines += [(row, number, *change, prediction) for change in changes]
    table = pd.DataFrame(lines, columns=["row", "option", "part", "old", "new", "prediction"])
    table.attrs = without
    _warn(without)
    return table


def _columns_or_inputs(whole: Joined, mutable: Any) -> tuple[Partition, Any]:
    """What the search changes in a mixed table, and what is left of `mutable`."""
    names = [mutable] if isinstance(mutable, str) else list(() if mutable is None else mutable)
    chosen = {name: one for name, one in whole.inputs.items() if name in names}
    if whole.columns is not None and not chosen:
        return whole.columns, mutable
    if len(chosen) < len(names):
        raise ValueError(
            f"`mutable` lists either plain columns, or some of {_checks.listing(whole.inputs)}, "
            f"from which parts are removed. Received: mutable={mutable!r}"
        )
    return Joined(0, None, chosen or whole.inputs), None


def _warn(without: dict[str, list[int]]) -> None:
    endings = {
        "already_met": "meet the target as they are",
        "not_found": "have no option: the search found no allowed change that reaches the target",
    }
    if notes := [
        f"The rows {_checks.listing(rows)} {endings[k]}." for k, rows in without.items() if rows
    ]:
        _checks.warn(" ".join(notes))


class _Search:
    def run(self, row: int, wanted: goal.Goal, count: int) -> list[tuple[list[Any], float]] | None:
        """Each option's (part, old, new) changes and prediction. None if the row needs none."""
        run_model = self._scorer(row)
        scores: dict[Changes, Array] = {}

        def margins(options: list[Changes]) -> Array:
            found = run_model(options)
            scores.update(zip(options, found, strict=True))
            return wanted.margin(found)

        own = run_model([frozenset()])
        if wanted.is_met(own)[0]:
            return None
        options = self._search(Trials(margins), wanted.slopes(own[0]), count)
        return [(self._describe(one), wanted.prediction(scores[one][None])[0]) for one in options]

    def _scorer(self, row: int) -> Scorer:
        """The function that scores a row's changes. The other methods then speak of this row."""
        raise NotImplementedError

    def _search(self, trials: Trials, slopes: Array, count: int) -> list[Changes]:
        raise NotImplementedError

    def _describe(self, changes: Changes) -> list[tuple[Any, Any, Any]]:
        raise NotImplementedError


class _Table(_Search):
    def __init__(
        self,
        subject: Subject,
        parts: Parts,
        usual: Removal,
        is_own: bool,
        mutable: ColumnChoice,
        limits: Mapping | None,
    ) -> None:
        assert isinstance(usual.partition, Segments)
        self.subject, self.parts, self.usual = subject, parts, usual
        self.columns = subject.input.column_names()
        self.names = list(usual.partition.labels)
        seen = usual.input.take(slice(None))[usual.position]
        if self.columns != usual.input.column_names() and not subject.input.coders:
            raise ValueError(
                "`reference` must have the same columns as `inputs`, in the same order."
            )
        if subject.input.coders:
            self.names = list(self.columns[0] or ())
            seen = seen[:, [usual.partition.labels.index(name) for name in self.names]]
        if is_own and subject.input.coders:
            each = list(map(Choices.of_coder, subject.input.coders))
            self.groups = dummies.of_coders(subject.input.coders)
        elif len(seen) >= _MIN_REFERENCE:
            each, self.groups = (
                list(map(Choices.of_rows, seen.T)),
                dummies.of_rows(self.names, seen),
            )
        else:
            raise ValueError(
                f"The columns' usual ranges need at least {_MIN_REFERENCE} rows, and there are "
                f"{len(seen)}. Pass the training rows as `reference`."
            )
        for place, coder in enumerate(subject.input.coders):
            if isinstance(coder, Categorical):  # a level must be one that the model knows
                each[place] = Choices(
                    np.intersect1d(each[place].values, np.array(coder.levels, object))
                )
            elif coder.season_of or (coder.is_date and mutable is None):
                each[place] = dataclasses.replace(each[place], values=np.zeros(0))
            elif coder.is_date:
                each[place] = each[place].in_whole_days()
        self.choices = choices.allowed(self.names, each, mutable, limits)

    def _scorer(self, row: int) -> Scorer:
        arrays = self.subject.input.take([row])
        self._row, shift = arrays[self.usual.position][0], np.zeros(1)
        if self.parts.offset is not None:  # an estimator's exposure is not among the arrays
            shift = self.parts.take(slice(row, row + 1)).scores() - self.subject.scores(arrays)
        return lambda options: self.subject.scores(self._changed(arrays, options)) + shift

    def _changed(self, arrays: list[Array], options: list[Changes]) -> list[Array]:
        result, source = [one.repeat(len(options), 0) for one in arrays], self.usual.position
        for line, changes in zip(result[source], options, strict=True):
            for place, new in self._by_column(changes):
                line[place] = new
        for place, coder in enumerate(coders := self.subject.input.coders):
            if coder.season_of:  # it follows its date
                date = self.names.index(coder.name.removesuffix(f" ({coder.season_of[1]})"))
                years = coders[date].amounts(result[source][:, date].astype(float))
                result[source][:, place] = dates.season(years, coder.season_of[1])
        for position, names in enumerate(self.columns):  # a column may be in several tables
            for place, name in enumerate(names or () if position != source else ()):
                if (
                    name in self.names
                    and arrays[position][0, place] == self._row[self.names.index(name)]
                ):
                    result[position][:, place] = result[source][:, self.names.index(name)]
        for position, function in self.usual.followers.items():
            result[position] = dense(function(result[source]))
        return result

    def _search(self, trials: Trials, slopes: Array, count: int) -> list[Changes]:
        """A set of indicators is one more column. Its value is the position of the active one."""
        row, allowed = list(self._row), dict(self.choices)
        for group in self.groups:
            moves = {p: allowed.pop(p).instead_of(row[p]) for p in group if p in allowed}
            on = [place for place in group if row[place] == 1]
            if all(0 in moves.get(place, ()) for place in on):
                allowed[len(row)] = Choices(np.array([p for p in moves if 1 in moves[p]], int))
            row.append(on[0] if on else -1)
        allowed = {place: one for place, one in allowed.items() if len(one.values)}
        return searches.of_columns(trials, np.array(row, object), allowed, count)

    def _by_column(self, changes: Changes) -> list[tuple[int, Any]]:
        result = []
        for place, new in changes:
            if place < len(self.names):
                result.append((place, new))
            else:
                group = self.groups[place - len(self.names)]
                result += [(p, float(p == new)) for p in group if self._row[p] != (p == new)]
        return sorted(result)

    def _describe(self, changes: Changes) -> list[tuple[Any, Any, Any]]:
        shown = self.subject.input.as_given
        return [
            (self.names[place], shown(place, self._row[place]), shown(place, new))
            for place, new in self._by_column(changes)
        ]


class _Removals(_Search):
    def __init__(self, subject: Subject, usual: Removal, attributes_from: Callable | None) -> None:
        self.removal, is_filled = usual, isinstance(usual.partition, Segments)
        is_mean = is_filled and usual.partition.noun != "region" and not usual.input.knows_baseline
        if is_mean and usual.input.count == 1:
            raise ValueError(
                f"A removed {usual.partition.noun} is the rows' mean. Pass more as `reference`."
            )
        if usual.subject is not subject:
            self.removal = Removal(
                subject, attributes_from, getattr(usual.partition, "baseline", None)
            )
            if isinstance(usual.partition, Joined):
                self.removal.partition = usual.partition

    def _scorer(self, row: int) -> Scorer:
        self._row = RowRemoval(self.removal, row, 0)

        def scores(options: list[Changes]) -> Array:
            kept = np.ones((len(options), len(self._row)), bool)
            for line, changes in zip(kept, options, strict=True):
                line[[place for place, _ in changes]] = False
            return self._row.all_scores(kept)

        return scores

    def _search(self, trials: Trials, slopes: Array, count: int) -> list[Changes]:
        self._row.direction = slopes
        return searches.of_removals(
            trials, -self._row.direct_effects() if len(self._row) else slopes[:0], count
        )

    def _describe(self, changes: Changes) -> list[tuple[Any, Any, Any]]:
        labels = self._row.labels()
        return [(labels[place], labels[place], None) for place, _ in sorted(changes)]
