"""Fits a table: the additive or the global model first, and then any network."""

import dataclasses
from typing import NamedTuple

import numpy as np

from cen._additive import fitting
from cen._additive.candidates import Role
from cen._additive.fitting import MAX_SHARED, Findings
from cen._additive.likelihood import Sample
from cen._additive.model import Additive
from cen._additive.sharing import Layout
from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._fitting import probe, repeats, wide
from cen.estimators._fitting.ensemble import Ensemble
from cen.estimators._fitting.trainer import EFFECTS, Settings, Trainer

_MIN_ROWS_TO_ADD = 500  # below this, a network does not find what the curves missed
_MATERIAL = 0.0025  # of what the curves explain: a smaller gain is not worth their intervals


class Result(NamedTuple):
    """The ensemble is for standardised attributes."""

    additive: Additive | None
    ensemble: Ensemble | None
    effect: str
    epochs: int
    findings: Findings


def fit(
    encoded: Encoded,
    roles: list[Role],
    sample: Sample,
    settings: Settings,
    rng: np.random.Generator,
) -> Result:
    scales, count = encoded.columns.scales, fitting.count_shared(roles, sample)
    is_additive = settings.is_additive or not encoded.columns.context
    if count > MAX_SHARED and is_additive and not (settings.encoder and encoded.columns.context):
        raise ValueError(
            f"The additive fit takes at most {MAX_SHARED:,} shared weights, and this table needs "
            f"{count:,}: one for each number or level among the attributes, times the outputs. "
            'Choose fewer `attributes`, or use `encoder="deterministic"` with a context.'
        )
    model, findings, needed = None, Findings([], []), 1e-6
    if count <= MAX_SHARED:
        if not is_additive:
            roles = [dataclasses.replace(role, is_context=False) for role in roles]
        model, findings = fitting.fit(encoded.everything, roles, sample)
        scores = model.scores(encoded.everything)
        repeats.warn(encoded, sample, scores + sample.offset, _effect(model) != EFFECTS[0])
    tie = sample.family.tie(sample.outputs)
    average = (tie / tie.sum(axis=1, keepdims=True)).T
    start, shape = np.zeros((len(scales) + 1, len(tie))), np.zeros(sample.outputs)
    if settings.signs is not None:
        settings = dataclasses.replace(settings, signs=settings.signs @ average)
    if model is None:
        first = sample.family.start(sample.targets, sample.mass)
        offset = sample.offset + (shape := first - first @ average @ tie)
        start = wide.fit(encoded.attributes / scales, sample.tied(offset), settings.signs)
    elif not is_additive:
        whole, model = Layout(model).atoms[-1] * np.append(scales, 1)[:, None], None
        start = whole @ average
        offset = sample.offset + (shape := whole[-1] - start[-1] @ tie)
    elif _skips_network(encoded, settings):
        return Result(model, None, _effect(model), 0, findings)
    else:
        offset = sample.offset + scores
        needed = _MATERIAL * _explained(sample, offset)
        found = np.inf if settings.keep_network else probe.gain(encoded.everything, sample, offset)
        if found <= needed:
            line = ("network: trees on the residuals", found, needed, False)
            return Result(
                model, None, _effect(model), 0, findings._replace(terms=[*findings.terms, line])
            )
    attributes = encoded.attributes / scales
    trainer = Trainer(encoded.context, attributes, sample.tied(offset), start, settings, rng)
    ensemble, effect, epochs, lines = trainer.fit(needed)
    ensemble = ensemble.transformed(tie, shape)
    findings = findings._replace(terms=findings.terms + lines)
    if model is None:
        return Result(None, ensemble, effect, epochs, findings)
    both = max(effect, _effect(model), key=EFFECTS.index)
    return Result(model, None if effect == EFFECTS[0] else ensemble, both, epochs, findings)


def _explained(sample: Sample, scores: Array) -> float:
    """How far the mean loss is below that of one prediction for all rows."""
    family, targets = sample.family, sample.targets
    start = family.start(targets, sample.mass, sample.offset)
    plain = family.loss(start + sample.offset, targets)
    return max(1e-3, float(np.average(plain - family.loss(scores, targets), weights=sample.mass)))


def _skips_network(encoded: Encoded, settings: Settings) -> bool:
    if settings.encoder is None or not encoded.columns.context:
        if settings.keep_network:
            raise ValueError('`keep_network=True` needs a context, and `encoder="auto"`.')
        return True
    if settings.keep_network is None:
        return len(encoded.index) < _MIN_ROWS_TO_ADD
    return not settings.keep_network


def _effect(model: Additive) -> str:
    layout = Layout(model)
    return "weights" if layout.shares else "bias" if layout.used else "none"


def in_raw_units(result: Result, scales: Array, mean: Array, scale: Array) -> Result:
    """Undoes the scaling of the attributes, and the given one of a regression's targets."""
    additive, ensemble = result.additive, result.ensemble
    if additive is not None:
        additive, mean = additive.transformed(np.diag(scale + 0 * additive.start), mean), 0 * mean
    if ensemble is not None:
        ensemble = dataclasses.replace(
            ensemble,
            atoms=ensemble.atoms / np.append(scales, 1)[:, None],
            slopes=ensemble.slopes / scales[:, None],
        ).transformed(np.diag(scale + np.zeros(ensemble.atoms.shape[-1])), mean)
    return result._replace(additive=additive, ensemble=ensemble)
