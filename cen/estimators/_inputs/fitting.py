"""Fits what the inputs add to a glass box, term by term, and keeps what held-out rows confirm."""

import dataclasses
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from cen import _progress
from cen._additive import terms as algebra
from cen._additive.model import Additive, chunks
from cen._additive.sharing import Layout
from cen._rounding import MIN_ROWS
from cen._table.coders import Numeric
from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._fitting.fitted import Fitted
from cen.estimators._fitting.trainer import Settings
from cen.estimators._inputs import tuning
from cen.estimators._inputs.model import Change, InputModel
from cen.estimators._inputs.ridge import Features, Folds, Solution, Term
from cen.estimators._selection.fitting import TermTest
from cen.estimators._selection.likelihood import Sample
from cen.inputs import _reader
from cen.inputs._reader import Reader

_FOLDS, _SWEEPS, _FEW_LEVELS, _MANY_CELLS = 5, 2, 8, 40
_STRENGTHS = 0.003 * 3.0 ** np.arange(14)
_LEVEL = 0.02  # the chance of any false own part, and likewise of any false change


class InputColumn(NamedTuple):
    """A column of `inputs`, as the fit is given it."""

    reader: Reader
    cells: Array
    trains: bool  # its backbone
    is_context: bool  # it may change weights


@dataclasses.dataclass(eq=False)
class _Candidate:
    label: Hashable
    name: str
    term: Term
    change: Change | None = None
    solution: Solution | None = None
    strength: float = 0.0
    evidence: float = 0.0
    needed: float = 0.0


def fit_inputs(
    fitted: Fitted,
    encoded: Encoded,
    sample: Sample,
    settings: Settings,
    inputs: Mapping[Hashable, InputColumn],
) -> Fitted:
    """The glass box with its inputs. Their own parts come first, and then their changes."""
    assert fitted.additive is not None
    tie, tied = sample.tie, sample.tied(_left_out_scores(fitted.additive, encoded, sample))
    clusters = _clusters(sample, next(iter(inputs.values())).cells)
    fold = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters] % _FOLDS
    # A fine-tuned backbone has seen four folds, so only the fifth can judge what it learnt.
    judges = [0] if any(one.trains for one in inputs.values()) else range(_FOLDS)
    folds = Folds(tied, fold[:, None] != [*judges, -1])
    search = _Search(folds, clusters, settings)
    features = {}
    for label, (reader, cells, trains, _) in inputs.items():
        if trains:
            rows = np.flatnonzero((fold != 0) & [cell is not None for cell in cells])
            tuning.fine_tune(reader, cells[rows], tied.take(rows), settings)
        different, places = _reader.distinct(cells)
        people = np.bincount(places + 1, sample.counts)[1:]
        features[label] = Features(reader.fit(different, people, settings.verbose), places)
    ones = np.ones((len(fold), 1))
    own = []
    for label, column in inputs.items():
        is_missing = features[label].places < 0
        has_term = sample.counts @ is_missing >= MIN_ROWS
        term = Term(features[label], ones, np.c_[ones, is_missing][:, : 1 + has_term], folds)
        own.append(_Candidate(label, column.reader.name, term))
    search.select(own, settings.keep_network)
    changes = [
        _Candidate(
            label,
            f"{encoded.columns.coders[change.label].name} and {column.reader.name}",
            Term(features[label], change.regressors(encoded), ones, folds),
            change,
        )
        for label, column in inputs.items()
        if column.is_context
        for change in _changes(fitted, sample, settings)
    ]
    search.select(changes, settings.keep_network and None)
    if any(one.change for one in search.kept):  # less noise may now show another own part
        search.select(own, None)
    search.settle()
    tests = [TermTest(c.name, c.evidence, c.needed, c in search.kept) for c in (*own, *changes)]
    models = {
        label: _model(
            column.reader, features[label], [c for c in search.kept if c.label == label], tie
        )
        for label, column in inputs.items()
    }
    effect = fitted.effect
    if any(one.change for one in search.kept):
        effect = "weights"
    elif search.kept and effect == "none":
        effect = "bias"
    findings = fitted.findings._replace(terms=[*fitted.findings.terms, *tests])
    return fitted.replace(inputs=models, findings=findings, effect=effect)


class _Search:
    """Forward selection, in which every fold carries its own model."""

    def __init__(self, folds: Folds, clusters: Array, settings: Settings) -> None:
        self.folds, self.verbose = folds, settings.verbose
        is_held = ~folds.fitted.all(axis=1)
        self._held, self._clusters = is_held, np.unique(clusters[is_held], return_inverse=True)[1]
        shape = len(clusters), folds.fitted.shape[1], folds.sample.outputs
        self.scores = np.zeros(shape) + folds.sample.offset[:, None]
        self.kept: list[_Candidate] = []

    def select(self, candidates: list[_Candidate], keep: bool | None) -> None:
        """Adds the best candidate that passes, and tries again the others that came near."""
        # The folds' models share rows, which doubles the variance of an agreement by chance.
        count = self._clusters.max() + 1
        needed = 2**0.5 * stats.t.isf(_LEVEL / max(len(candidates), 1), max(count - 1, 1))
        candidates = [one for one in candidates if one not in self.kept]
        while candidates and keep is not False:
            for one in _progress.track(
                candidates, len(candidates), "Testing", "term", self.verbose
            ):
                self._try(one)
                one.needed = needed
            best = max(candidates, key=lambda one: one.evidence)
            if not (keep or best.evidence > needed):
                return
            assert best.solution is not None
            self.kept.append(best)
            self.scores = self.scores + best.solution.scores
            candidates = [
                c for c in candidates if c is not best and (not c.change or c.evidence > needed / 2)
            ]

    def _try(self, candidate: _Candidate) -> None:
        """Weakens the ridge for as long as held-out rows gain, against constants alone."""
        term = candidate.term
        plain = dataclasses.replace(term, flags=term.flags[:, :1]).solve(self.scores, 0.0)
        solution = flagged = term.solve(self.scores, 0.0)
        before = self.folds.held_losses(self.scores + plain.scores).sum()
        best, evidence, setbacks = -np.inf, self._agreement(plain, flagged), 0
        for strength in _STRENGTHS:
            solution = term.solve(self.scores, strength, solution)
            evidence = max(evidence, self._agreement(flagged, solution))
            gain = before - self.folds.held_losses(self.scores + solution.scores).sum()
            if gain > best:
                best, candidate.solution, candidate.strength = gain, solution, strength
            elif (setbacks := setbacks + 1) > (best <= 0):
                break
        candidate.evidence = evidence if best > 0 else 0.0

    def _agreement(self, before: Solution, after: Solution) -> float:
        """How far a change of scores follows the held-out rows' residuals, in standard errors."""
        slopes = self.folds.slopes(self.scores + before.scores, ~self.folds.fitted)
        products = -np.sum(slopes * (after.scores - before.scores), axis=(1, 2))
        totals = np.bincount(self._clusters, products[self._held])
        return float(totals.mean() * len(totals) ** 0.5 / (totals.std() or np.inf))

    def settle(self) -> None:
        """Fits each term again beside all the others, so that their order does not matter."""
        for one in self.kept * _SWEEPS * (len(self.kept) > 1):
            assert one.solution is not None
            others = self.scores - one.solution.scores
            one.solution = one.term.solve(others, one.strength, one.solution)
            self.scores = others + one.solution.scores


def _model(reader: Reader, features: Features, kept: list[_Candidate], tie: Array) -> InputModel:
    """One input's terms, as they were fitted to all the rows."""
    weights = [np.zeros((len(features.squares), 1, len(tie)))]
    constants, missing = [np.zeros((1, len(tie)))], np.zeros(len(tie))
    for one in kept:
        assert one.solution is not None
        own, flags = one.solution.weights[:, -1], one.solution.constants[:, -1]
        constant = flags[0] - np.tensordot(features.mean, own[features.words :], 1)
        if one.change is None:
            weights[0], constants[0], missing = own, constant, flags[1:, 0].sum(axis=0)
        else:
            weights.append(own)
            constants.append(constant)
    return InputModel(
        reader=reader,
        weights=np.concatenate(weights, axis=1, dtype="float32"),
        constants=np.vstack(constants),
        missing=missing,
        changes=tuple(one.change for one in kept if one.change),
        matrix=tie,
    )


def _changes(fitted: Fitted, sample: Sample, settings: Settings) -> Iterator[Change]:
    """A number's slope may change, each of a few levels, or the size of many levels' effects."""
    assert fitted.additive is not None
    columns, shared = fitted.columns, Layout(fitted.additive).atoms[-1, :-1]
    for position, (label, coder) in enumerate(
        zip(columns.attributes, columns.described, strict=True)
    ):
        own = columns.column_of == position
        if settings.signs is not None and settings.signs[own].any():
            continue  # a change could undo the sign
        if isinstance(coder, Numeric):
            if coder.usual[0] < coder.usual[1]:
                yield Change(label, np.eye(own.sum(), 1) / coder.scale)
            continue
        loadings = np.eye(own.sum())
        if own.sum() > _FEW_LEVELS:
            loadings = np.linalg.svd(shared[own], full_matrices=False)[0][:, :1]
        variance = np.sum(coder.shares @ loadings**2 - (coder.shares @ loadings) ** 2)
        if variance > 1e-9:
            yield Change(label, loadings / variance**0.5)


def _clusters(sample: Sample, cells: Array) -> Array:
    """Numbers the rows that a fold keeps together: a group, or those that share a cell."""
    if sample.groups is not None:
        return sample.groups
    different, places = _reader.distinct(cells)
    if len(different) < _MANY_CELLS:  # a few cells recur in new rows, as levels do
        return np.arange(len(cells))
    return np.where(places < 0, len(different) + np.cumsum(places < 0) - 1, places)


def _left_out_scores(model: Additive, encoded: Encoded, sample: Sample) -> Array:
    """Each row's scores if the glass box had not seen it, by one Newton step from the fit.

    The fitted scores have taken up some of each row's residual, which would hide an input's signal.
    """
    scores, tie = model.scores(encoded.matrix) + sample.offset, sample.tie
    loads = (tie / tie.sum(axis=1, keepdims=True) @ model.directions)[
        :, algebra.directions_of(model.terms)
    ]
    variances = np.zeros((len(scores), len(tie)))
    for rows, at in chunks(encoded.matrix):
        features = algebra.features(model.terms, at, np.ones_like(variances[rows, :1].T))
        for output, own in enumerate(loads):
            contrasts = features * own[:, None]
            variances[rows, output] = np.sum(contrasts * (model.covariance @ contrasts), axis=0)
    tied = sample.tied(scores)
    family, weights = tied.family, sample.row_weights[:, None]
    slopes = family.gradient(tied.offset, tied.targets)
    curvatures = np.vstack(
        [
            np.diagonal(family.curvature(tied.offset[rows], tied.targets[rows]), axis1=1, axis2=2)
            for rows, _ in chunks(scores)
        ]
    )
    if family.has_dispersion:
        variances /= np.maximum(
            np.sum(weights * slopes**2, axis=0) / np.sum(weights * curvatures, axis=0), 1e-12
        )
    leverages = (variances * weights * curvatures).clip(1e-12, 0.5)
    steps = leverages / (1 - leverages) * slopes / curvatures.clip(1e-12)
    return np.asarray(scores + steps.clip(-3, 3) @ tie)
