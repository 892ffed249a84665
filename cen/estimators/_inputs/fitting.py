"""Fits what the inputs add to a glass box, term by term, and keeps what held-out rows confirm."""

import dataclasses
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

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
from cen.estimators._inputs.ridge import Features, Term
from cen.estimators._inputs.search import Candidate, Search, curvatures
from cen.estimators._selection.fitting import InteractionTest, TermTest
from cen.estimators._selection.likelihood import Sample
from cen.inputs import _reader
from cen.inputs._reader import Reader

_FOLDS, _FEW_LEVELS, _MANY_CELLS, _MAX_COPIES = 5, 8, 40, 100_000


class InputColumn(NamedTuple):
    """A column of `inputs`, as the fit is given it."""

    reader: Reader
    cells: Array
    trains: bool  # its backbone
    is_context: bool  # it may change weights


def fit_inputs(
    fitted: Fitted,
    encoded: Encoded,
    sample: Sample,
    settings: Settings,
    inputs: Mapping[Hashable, InputColumn],
) -> Fitted:
    """The glass box with its inputs. Their own parts come first, and then their changes."""
    assert fitted.additive is not None
    offset = _left_out_scores(fitted.additive, encoded, sample)
    rows, sample = _one_row_each(dataclasses.replace(sample, offset=offset))
    clusters = _clusters(sample, [one.cells[rows] for one in inputs.values()])
    fold = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters] % _FOLDS
    # A fine-tuned backbone has seen four folds, so only the fifth can judge what it learnt.
    judges = [0] if any(one.trains for one in inputs.values()) else range(_FOLDS)
    search = Search(sample, fold[:, None] != [*judges, -1], clusters, settings.verbose)
    possible = {one.label: one for one in _changes(fitted, settings)}
    regressors = {label: one.regressors(encoded)[rows] for label, one in possible.items()}
    ones, own, changes = np.ones((len(rows), 1)), [], []
    for label, column in inputs.items():
        features = _features(column._replace(cells=column.cells[rows]), search, settings)
        is_missing = features.places < 0
        flags = np.c_[ones, is_missing] if sample.counts @ is_missing >= MIN_ROWS else ones
        own.append(Candidate(label, column.reader.name, Term(features, ones, flags, search.folds)))
        for key, change in possible.items() if column.is_context else ():
            name = f"{encoded.columns.coders[key].name} and {column.reader.name}"
            term = Term(features, regressors[key], ones, search.folds)
            changes.append(Candidate(label, name, term, change))
    search.select(own, settings.keep_network)
    search.settle(search.kept)
    if changes and settings.keep_network is not False:
        _select_changes(search, own, changes, np.hstack(list(regressors.values())))
    models = {
        one.label: _model(inputs[one.label].reader, one, search.kept, sample.tie) for one in own
    }
    fitted = _noting(fitted, [*own, *changes], search.kept, models)
    return fitted.transformed(np.eye(sample.outputs), search.shift).replace(inputs=models)


def _features(column: InputColumn, search: Search, settings: Settings) -> Features:
    reader, cells, sample = column.reader, column.cells, search.folds.sample
    if column.trains:
        rows = np.flatnonzero(search.folds.fitted[:, 0] & [cell is not None for cell in cells])
        tuning.fine_tune(reader, cells[rows], sample.take(rows), settings)
    different, places = _reader.distinct(cells)
    people = np.bincount(places + 1, sample.counts)[1:]
    return Features(reader.fit(different, people, settings.verbose), places)


def _select_changes(
    search: Search, own: list[Candidate], changes: list[Candidate], columns: Array
) -> None:
    """Tests and fits the changes in a model whose columns may give credit back to the own parts.

    Where a column has taken credit for an input, what is left would otherwise pass for a change.
    """
    plain, before = (
        search.kept,
        {one: (one.term, one.solution, one.strength) for one in search.kept},
    )
    search.kept = list(plain)
    for one in plain:
        one.term = dataclasses.replace(one.term, flags=np.c_[one.term.flags, columns])
        search.tune(one)
    search.select(changes)
    found = [one for one in search.kept if one.change]
    if found:
        search.settle(search.kept)
    for one in found:
        one.solution = one.term.centred(one.solution)
    for one in plain:
        one.term, one.solution, one.strength = before[one]
    if found:  # less noise may now show another own part
        search.select(own)
        search.settle([one for one in search.kept if not one.change])


def _noting(
    fitted: Fitted,
    tried: list[Candidate],
    kept: list[Candidate],
    models: dict[Hashable, InputModel],
) -> Fitted:
    """The fit, with these terms among its findings."""
    assert fitted.additive is not None
    everywhere = tuple(range(fitted.additive.directions.shape[1]))
    terms = [TermTest(one.name, one.evidence, one.needed, one in kept) for one in tried]
    modifiers = [
        InteractionTest(
            fitted.columns.coders[one.change.label].name,
            models[one.label].reader.name,
            everywhere,
            one.p_value,
            one in kept,
        )
        for one in tried
        if one.change
    ]
    found, effect = fitted.findings, fitted.effect
    if any(one.change for one in kept):
        effect = "weights"
    elif kept and effect == "none":
        effect = "bias"
    found = found._replace(terms=found.terms + terms, modifiers=found.modifiers + modifiers)
    return fitted.replace(findings=found, effect=effect)


def _model(reader: Reader, own_part: Candidate, every: list[Candidate], tie: Array) -> InputModel:
    """One input's terms, as they were fitted to all the rows."""
    features, kept = own_part.term.features, [one for one in every if one.label == own_part.label]
    weights = [np.zeros((len(features.squares), 1, len(tie)))]
    constants, missing = [np.zeros((1, len(tie)))], np.zeros(len(tie))
    for one in kept:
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


def _changes(fitted: Fitted, settings: Settings) -> Iterator[Change]:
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


def _one_row_each(sample: Sample) -> tuple[Array, Sample]:
    """The rows' positions and their sample, with a row repeated for each person that it counts.

    Folds can then split them. Above a limit, a copy stands for several people.
    """
    copies = sample.counts.clip(max=max(_FOLDS, _MAX_COPIES // len(sample.counts))).astype(int)
    rows = np.repeat(np.arange(len(copies)), copies)
    return rows, dataclasses.replace(sample.take(rows), counts=(sample.counts / copies)[rows])


def _clusters(sample: Sample, inputs: list[Array]) -> Array:
    """Numbers the rows that a fold keeps together: a group, or those that share a cell.

    Of several inputs, the one with the fewest cells decides. A few cells recur as levels do.
    """
    if sample.groups is not None:
        return sample.groups
    found = [np.arange(len(sample.counts))]
    for different, places in map(_reader.distinct, inputs):
        if len(different) >= _MANY_CELLS:
            found.append(np.where(places < 0, len(different) + np.cumsum(places < 0) - 1, places))
    return min(found, key=np.max)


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
    weights, slopes = sample.row_weights[:, None], tied.family.gradient(tied.offset, tied.targets)
    bends = curvatures(tied, tied.offset).clip(1e-12)
    # The covariance holds any dispersion that the fit found, and a leverage does not.
    dispersion = np.sum(weights * slopes**2, axis=0) / np.sum(weights * bends, axis=0)
    variances /= dispersion.clip(1e-12 if tied.family.has_dispersion else 1)
    leverages = (variances * weights * bends / sample.counts[:, None]).clip(1e-12, 0.5)
    steps = leverages / (1 - leverages) * slopes / bends
    return np.asarray(scores + steps.clip(-1, 1) @ tie)
