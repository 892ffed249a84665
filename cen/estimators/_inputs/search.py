"""Forward selection among the inputs' terms, in which every fold carries its own model."""

import dataclasses
from collections.abc import Hashable

import numpy as np
from scipy import stats

from cen import _progress
from cen._additive.model import chunks
from cen._types import Array
from cen.estimators._inputs.model import Change
from cen.estimators._inputs.ridge import Folds, Solution, Term
from cen.estimators._selection.likelihood import Sample

_STRENGTHS = 0.003 * 3.0 ** np.arange(14)
_LEVEL = 0.02  # the chance of any false own part, and likewise of any false change
_SWEEPS, _MAX_SWEEPS, _SETTLED = 2, 30, 0.01


@dataclasses.dataclass(eq=False)
class Candidate:
    """A term, with the result of its last test."""

    label: Hashable  # of its input
    name: str
    term: Term
    change: Change | None = None
    solution: Solution = dataclasses.field(init=False)
    strength: float = 0.0
    evidence: float = 0.0
    needed: float = 0.0
    p_value: float = 1.0  # corrected by Bonferroni's rule


class Search:
    """The terms that are kept. They add to the sample's offset, which holds the glass box."""

    def __init__(self, sample: Sample, fitted: Array, clusters: Array, verbose: bool) -> None:
        self.sample, self.verbose, self.shift = sample, verbose, np.zeros(sample.outputs)
        self.folds = Folds(sample.tied(sample.offset), fitted)
        self._held = ~fitted.all(axis=1)
        self._clusters = np.unique(clusters[self._held], return_inverse=True)[1]
        self.kept: list[Candidate] = []

    def _scores(self, without: Candidate | None = None) -> Array:
        """(rows, folds, n): the scores of each fold's model."""
        start = np.zeros((*self.folds.fitted.shape, self.folds.sample.outputs))
        others = (one.solution.scores for one in self.kept if one is not without)
        return sum(others, start + self.folds.sample.offset[:, None])

    def select(self, candidates: list[Candidate], keep: bool | None = None) -> None:
        """Adds the best candidate that passes, and tries again the others that came near."""
        # The folds' models share rows, which doubles the variance of an agreement by chance.
        null, count = stats.t(max(self._clusters.max(), 1), scale=2**0.5), len(candidates)
        candidates = [one for one in candidates if one not in self.kept]
        while candidates and keep is not False:
            needed = null.isf(_LEVEL / count)
            for one in _progress.track(
                candidates, len(candidates), "Testing", "term", self.verbose
            ):
                one.evidence, one.needed = self.tune(one), needed
                one.p_value = min(1.0, count * null.sf(one.evidence))
            best = max(candidates, key=lambda one: one.evidence)
            if not (keep or best.evidence > needed):
                return
            self.kept.append(best)
            candidates.remove(best)
            candidates = [one for one in candidates if not one.change or one.evidence > needed / 2]

    def tune(self, candidate: Candidate) -> float:
        """Weakens a term's ridge for as long as held-out rows gain. Returns its evidence."""
        term, offset = candidate.term, self._scores(candidate)
        plain = dataclasses.replace(term, flags=term.flags[:, :1]).solve(offset, 0.0)
        solution = flagged = term.solve(offset, 0.0)
        before = self.folds.held_loss(offset + plain.scores)
        best, evidence, setbacks = -np.inf, self._agreement(offset, plain, flagged), 0
        for strength in _STRENGTHS:
            solution = term.solve(offset, strength, solution)
            evidence = max(evidence, self._agreement(offset, flagged, solution))
            gain = before - self.folds.held_loss(offset + solution.scores)
            if gain > best or strength == _STRENGTHS[0]:
                best, candidate.solution, candidate.strength = gain, solution, strength
            elif (setbacks := setbacks + 1) > (best <= 0):
                break
        return evidence if best > 0 else 0.0

    def _agreement(self, offset: Array, before: Solution, after: Solution) -> float:
        """How far a change of scores follows the held-out rows' residuals, in standard errors."""
        slopes = self.folds.slopes(offset + before.scores, ~self.folds.fitted)
        products = -np.sum(slopes * (after.scores - before.scores), axis=(1, 2))
        totals = np.bincount(self._clusters, products[self._held])
        return float(totals.mean() * len(totals) ** 0.5 / (totals.std() or np.inf))

    def settle(self, terms: list[Candidate]) -> None:
        """Fits these terms again beside all the others, so that their order does not matter."""
        for sweep in range(_MAX_SWEEPS if terms else 0):
            has_moved = self._move_baseline() > _SETTLED
            if not has_moved and sweep >= (_SWEEPS if len(self.kept) > 1 else 0):
                return
            for one in terms:
                one.solution = one.term.solve(self._scores(one), one.strength, one.solution)

    def _move_baseline(self) -> float:
        """Takes a Newton step in a baseline hazard, and returns its size.

        The glass box's baseline falls as the frail die first, which the inputs now account for.
        """
        sample, tie = self.sample, self.sample.tie
        if len(tie) == sample.outputs:
            return 0.0
        added = self._scores()[:, -1] - self.folds.sample.offset
        scores = sample.offset + self.shift + added @ tie
        slopes = sample.row_weights @ sample.family.gradient(scores, sample.targets)
        step = -(slopes / (sample.row_weights @ curvatures(sample, scores) + 0.5)).clip(-1, 1)
        self.shift += step
        self.folds.sample = sample.tied(sample.offset + self.shift)
        return float(np.abs(step).max())


def curvatures(sample: Sample, scores: Array) -> Array:
    """(rows, outputs): the loss's second derivative in each score."""
    each = (sample.family.curvature(scores[r], sample.targets[r]) for r, _ in chunks(scores))
    return np.vstack([np.diagonal(one, axis1=1, axis2=2).copy() for one in each])
