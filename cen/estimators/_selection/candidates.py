"""Which terms the search may try."""

import copy
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cen._additive import bases
from cen._additive.bases import Basis, Column
from cen._additive.terms import Term
from cen._families.base import Directions
from cen._types import Array
from cen.estimators._selection import marginals
from cen.estimators._selection.marginals import COARSE, CURVE, FINE, LINE, MEDIUM, ROUGH, Shape
from cen.estimators._selection.tuning import TUNING


@dataclasses.dataclass(frozen=True, kw_only=True)
class Role:
    """What the user said about a column."""

    name: str
    scales: Array  # of its encoded values
    is_numeric: bool
    is_context: bool
    position: int  # among the attributes, or -1
    mean: float = 0.0  # of a number
    is_treatment: bool = False
    signs: Array | None = None  # (outputs,)

    @property
    def is_attribute(self) -> bool:
        return self.position >= 0


class Tier(NamedTuple):
    """Terms that compete with each other: the more there are, the more evidence each needs."""

    columns: int
    has_treatment: bool
    is_timed: bool


class Candidates:
    def __init__(
        self, roles: Sequence[Role], values: Array, counts: Array, directions: Directions
    ) -> None:
        self.roles: dict[Column, Role] = {}
        self.marginals: dict[Column, marginals.Marginal] = {}
        self._bases: dict[tuple[Column, Shape, bool], Basis] = {}
        self.directions, start = directions, 0
        self._people = counts.sum()
        self.unpaired = 0  # how many columns the search for interactions left out
        for role in roles:
            stop = start + len(role.scales)
            marginal = marginals.Marginal(
                values[start:stop], counts, role.scales, role.is_numeric, role.mean
            )
            column = Column(role.name, start, stop, _priority(role, marginal), role.is_numeric)
            self.roles[column], self.marginals[column], start = role, marginal, stop
        varying = [column for column in self.roles if len(self.basis(column, LINE))]
        self.attributes = [column for column in varying if self.roles[column].is_attribute]
        self.context = [column for column in varying if self.roles[column].is_context]
        # If a column with a sign changed other weights, the prediction need not be monotone in it.
        self.modifiers = [column for column in self.context if self.roles[column].signs is None]

    def of_covariates(self, directions: Directions) -> "Candidates":
        """The candidates with the same bases, for a model of the treatments."""
        result = copy.copy(self)
        result.directions = directions
        result.attributes, result.context, result.modifiers = (
            [column for column in columns if not self.roles[column].is_treatment]
            for columns in (self.attributes, self.context, self.modifiers)
        )
        return result

    def basis(self, column: Column, shape: Shape, without_trend: bool = False) -> Basis:
        marginal = self.marginals[column]
        has_shape = marginal.is_continuous or (
            shape == marginals.BOUNDED and len(marginal.numbers) > 1
        )
        key = (column, shape, without_trend) if has_shape else (column, LINE, False)
        if key not in self._bases:
            self._bases[key] = marginal.basis(*key)
        return self._bases[key]

    def corners(self, basis: Basis) -> Array:
        """(encoded values, points): where a function of this basis takes its extremes."""
        return self.marginals[basis.column].corners(basis.knots)

    def contrasts(self, column: Column) -> Array:
        """(encoded values, n): one more unit and "missing", or each level against the commonest."""
        marginal = self.marginals[column]
        if column.is_numeric:
            return np.eye(column.stop - column.start)
        return marginal.points - marginal.points[:, [marginal.shares.argmax()]]

    def tier(self, term: Term) -> Tier:
        has_treatment = any(self.roles[column].is_treatment for column in term.columns)
        return Tier(len(term.bases), has_treatment, term.directions in self.directions.timed)

    def curves(self) -> list[Term]:
        """The terms of one column."""
        lines = [(self.basis(column, LINE),) for column in self.attributes]
        smooth, fine = ([*self._own_curves(shape)] for shape in (CURVE, FINE))
        main, timed = self.directions.main, self.directions.timed
        return self._terms(smooth + fine, main) + self._terms(
            [*lines, *self._own_curves(COARSE)], timed
        )

    def weak_curves(self, strongest: Sequence[Column]) -> list[Term]:
        """A slow curve for each column of the context, the strongest first."""
        ranks = {column: rank for rank, column in enumerate(strongest)}
        columns = (c for c in self.context if self.marginals[c].is_continuous or not c.priority)
        found = self._terms(
            ((self.basis(c, marginals.SLOW),) for c in columns), self.directions.main
        )
        return sorted(found, key=lambda term: ranks.get(term.bases[0].column, len(ranks)))

    def steps(self, derivatives: Array, dispersion: Array) -> list[Term]:
        """Each number's jump with the best score test. `derivatives` are as for `screen`.

        It rises evenly across the neighbouring places that the test cannot tell from the best.
        """
        found = []
        for column, group in itertools.product(self.context, self.directions.main):
            marginal = self.marginals[column]
            if (count := len(marginal.numbers)) > CURVE.knots:
                score, information = (
                    np.cumsum([np.bincount(marginal.places, one[d])[:count] for d in group], axis=1)
                    for one in derivatives
                )
                squares = _step_tests(score, information, marginal.numbers * bool(column.priority))
                # A step beside a few rows fits them so well that their noise cannot be measured.
                below = marginal.shares[:count].cumsum() * self._people
                is_inside = np.minimum(below, below[-1] - below) >= TUNING.step_rows
                if is_inside.any():
                    gaps = _likely_gaps(1 / dispersion[list(group)] @ squares, is_inside, below[-1])
                    found.append(Term((self.basis(column, Shape(2, False, gaps=gaps)),), group))
        return found

    def count_positions(self, term: Term) -> int:
        """How many its place was chosen from. A step that spans several gaps has two ends."""
        if not term.is_step:
            return 1
        numbers, (low, high) = self.marginals[term.bases[0].column].numbers, term.bases[0].knots
        return len(numbers) * (1 + int(np.sum((low < numbers) & (numbers < high))))

    def _own_curves(self, shape: Shape) -> Iterator[tuple[Basis]]:
        for column in self.context:
            if self.marginals[column].is_continuous or not column.priority:
                has_own_line = bool(column.priority) and not self.is_ranked(column)
                yield (self.basis(column, shape, has_own_line),)

    def is_ranked(self, column: Column) -> bool:
        """Whether it is skewed, and free to act through its ranks in place of its values."""
        is_free = column.priority in (bases.CONTEXT_ONLY, bases.CONTINUOUS)
        return is_free and self.marginals[column].is_skewed

    def _line(self, column: Column) -> Basis:
        """A column's line in a product: in ranks, if a few far rows would otherwise decide it."""
        return self.basis(column, marginals.RANK if self.is_ranked(column) else LINE)

    def pairs(self, strongest: Sequence[Column]) -> list[Term]:
        """A weight's curve over another column, and the bias's surface over two."""
        found = []
        for first, second in itertools.permutations(self._paired(strongest), 2):
            if second not in self.modifiers:
                continue
            if self.roles[first].is_attribute:
                line, curve = self._line(first), self.basis(second, CURVE)
                is_small = len(line) * len(curve) <= TUNING.curve_coefficients
                found.append((line, curve if is_small else self.basis(second, COARSE)))
                found.append((line, self._line(second)))
                if not self.marginals[second].is_continuous:  # a true slope for each level
                    found.append((self.basis(first, LINE), self.basis(second, LINE)))
                if len(line) <= 2:
                    found.append((line, self.basis(second, ROUGH)))
            if first in self.modifiers:
                found += [
                    (self.basis(first, s), self.basis(second, s)) for s in (COARSE, MEDIUM, ROUGH)
                ]
        return self._terms(found, self.directions.main)

    def in_each_arm(self, treatment: Column, column: Column) -> list[tuple[Basis, ...]]:
        """A number's own curve, and the curve of a treatment's weight over it."""
        if column not in self.modifiers or not self.marginals[column].is_continuous:
            return []
        found: list[tuple[Basis, ...]] = [(self._line(treatment), self.basis(column, COARSE))]
        found += [one for one in self._own_curves(CURVE) if one[0].column is column]
        return [term.bases for term in self._terms(found, [(0,)])]

    def _paired(self, strongest: Sequence[Column]) -> list[Column]:
        count = max(10, int(TUNING.paired_columns / self.directions.count_main() ** 0.5))
        ranked = list(dict.fromkeys([*strongest, *self.attributes, *self.context]))
        ranked.sort(key=lambda column: not self.roles[column].is_treatment)
        chosen = [
            [c for c in ranked if c in side][:count] for side in (self.attributes, self.context)
        ]
        self.unpaired = len({*self.attributes, *self.context} - {*chosen[0], *chosen[1]})
        return sorted({*chosen[0], *chosen[1]}, key=lambda column: column.start)

    def refinements(self, active: Sequence[Term]) -> list[Term]:
        """Finer versions of the pairs in use, and surfaces where two columns act on one weight."""
        result = []
        for directions in self.directions.main:
            pairs = [t for t in active if len(t.bases) == 2 and t.directions == directions]
            found: list[tuple[Basis, ...]] = []
            acting: dict[Column, list[Column]] = {}
            for term in pairs:
                for first, second in itertools.permutations(one.column for one in term.bases):
                    if second in self.modifiers and self.roles[first].is_attribute:
                        found.append((self._line(first), self.basis(second, ROUGH)))
                        acting.setdefault(first, []).append(second)
                    if first in self.modifiers and second in self.modifiers:
                        found += [
                            (self.basis(first, s), self.basis(second, s)) for s in (MEDIUM, ROUGH)
                        ]
            for column, others in acting.items():
                for pair in itertools.combinations(dict.fromkeys(others), 2):
                    surface = (self._line(column), *(self.basis(c, COARSE) for c in pair))
                    size = len(surface[0]) * len(surface[1]) * len(surface[2])
                    if self.roles[column].signs is None and size <= 2 * TUNING.curve_coefficients:
                        found.append(surface)
            result += self._terms(found, [directions])
        return result

    def _terms(
        self, products: Iterable[tuple[Basis, ...]], groups: Sequence[tuple[int, ...]]
    ) -> list[Term]:
        """Each product once, with its narrowest basis first."""
        bounded = map(self._bounded, products)
        ordered = (tuple(sorted(one, key=lambda b: (len(b), b.column.start))) for one in bounded)
        terms = (Term(one, group) for one in dict.fromkeys(ordered) for group in groups)
        return [term for term in terms if 0 < term.size <= TUNING.term_coefficients]

    def _bounded(self, product: tuple[Basis, ...]) -> tuple[Basis, ...]:
        """Bounds the other factors of a signed weight, which would lose its sign somewhere."""
        signed = [one for one in product if self.roles[one.column].signs is not None]
        return tuple(
            self.basis(one.column, marginals.BOUNDED)
            if signed and one.is_linear and one not in signed
            else one
            for one in product
        )


def _step_tests(score: Array, information: Array, line: Array) -> Array:
    """(directions, gaps): score tests from running totals, beside an intercept and a used line."""
    total, each = information[:, -1:], np.diff(information, prepend=0)
    line = line - (each * line).sum(axis=1, keepdims=True) / total
    spread = (each * line**2).sum(axis=1, keepdims=True) + 1e-300
    variances = information * (1 - information / total) - np.cumsum(each * line, 1) ** 2 / spread
    return np.asarray((score - information / total * score[:, -1:]) ** 2 / (variances + 1))


def _likely_gaps(tests: Array, is_inside: Array, people: float) -> tuple[int, int]:
    """The first and the last of the run of gaps whose tests are close to the best inner one's."""
    best = int(np.where(is_inside, tests, -1).argmax())
    noise = max(1 - tests[best] / people, 0.01)  # what is left of it, once the step is made
    is_unlikely = tests[:-1] < tests[best] - TUNING.step_test * noise
    ends = np.concatenate([[-1], np.flatnonzero(is_unlikely), [len(is_unlikely)]])
    return int(ends[ends < best][-1] + 1), int(ends[ends > best][0] - 1)


def _priority(role: Role, marginal: marginals.Marginal) -> int:
    if not role.is_attribute:
        return bases.CONTEXT_ONLY
    if not role.is_context:
        return bases.ATTRIBUTE_ONLY
    if role.is_treatment or role.signs is not None:
        return bases.NAMED
    return bases.CONTINUOUS if marginal.is_continuous else bases.DISCRETE
