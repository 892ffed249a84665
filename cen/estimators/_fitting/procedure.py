"""Fits a table: the additive or the global model first, and then any network."""

import dataclasses
import functools

import numpy as np

from cen import _checks
from cen._additive import fitting
from cen._additive.fitting import MAX_SHARED, Findings
from cen._additive.likelihood import Sample
from cen._additive.sharing import Layout
from cen._linear import global_fit
from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._fitting import probe, repeats
from cen.estimators._fitting.fitted import EFFECTS, Fitted, Outcome
from cen.estimators._fitting.trainer import Settings, Trainer

_MIN_ROWS_TO_ADD = 500  # below this, a network does not find what the curves missed
_FOLDS = 5
_MATERIAL = 0.0025  # of what the curves explain: a smaller gain is not worth their intervals


def fit(encoded: Encoded, sample: Sample, outcome: Outcome, settings: Settings) -> Fitted:
    fitted = Fitted(columns=encoded.columns, outcome=outcome, findings=Findings([], []))
    count = fitting.count_shared(settings.roles, sample)
    if count <= MAX_SHARED:
        fitted = _with_curves(fitted, encoded, sample, settings)
    elif settings.encoder is None:
        raise ValueError(
            f"The additive fit takes at most {MAX_SHARED:,} shared weights, and this table needs "
            f"{count:,}: one for each number or level among the attributes, times the outputs. "
            'Choose fewer `attributes`, or use `encoder="deterministic"` with a context.'
        )
    if count > MAX_SHARED or not settings.is_additive:
        return _network_alone(fitted, encoded, sample, settings)
    keep = settings.keep_network
    if settings.encoder is None and keep:
        raise ValueError('`keep_network=True` needs a context, and `encoder="auto"`.')
    is_wanted = len(encoded.index) >= _MIN_ROWS_TO_ADD if keep is None else keep
    if settings.encoder is None or not is_wanted:
        return fitted
    return _with_network(fitted, encoded, sample, settings)


def _with_curves(fitted: Fitted, encoded: Encoded, sample: Sample, settings: Settings) -> Fitted:
    """Or with the global model, if that is only to start a network."""
    roles = settings.roles
    if not settings.is_additive:
        roles = [dataclasses.replace(role, is_context=False) for role in roles]
    model, findings, contradicted = fitting.fit(encoded.everything, roles, sample)
    if contradicted:
        classes = fitted.outcome.classes
        hint = ""
        if classes is not None and len(classes) == 2:
            hint = (
                f" A sign of 1 raises the chance of {_checks.listing(classes[1:])}. To speak of "
                "the other class, set `positive_class`."
            )
        _checks.warn(
            f"The data clearly contradict the sign of {_checks.listing(contradicted)}, so the fit "
            f"holds that weight at or near zero, and predicts worse. Check `signs`.{hint}"
        )
    layout = Layout(model)
    effect = "weights" if layout.shares else "bias" if layout.used else "none"
    fitted = fitted.replace(additive=model, findings=findings, effect=effect)
    repeats.warn(encoded, sample, fitted.scores(encoded), effect != "none")
    return fitted


def _with_network(fitted: Fitted, encoded: Encoded, sample: Sample, settings: Settings) -> Fitted:
    """Adds one to the curves, if held-out rows confirm it."""
    scores = fitted.scores(encoded)
    needed = _MATERIAL * _explained(sample, scores)
    found = np.inf if settings.keep_network else probe.gain(encoded.everything, sample, scores)
    if found <= needed:
        return _noting(fitted, [("network: trees on the residuals", found, needed, False)])
    start = np.zeros((len(encoded.columns.scales) + 1, len(sample.tie)))
    ensemble, effect, epochs, lines = Trainer(encoded, sample.tied(scores), start, settings).fit(
        needed
    )
    return _noting(fitted, lines).replace(
        ensemble=None if effect == "none" else ensemble.transformed(sample.tie),
        effect=max(effect, fitted.effect, key=list(EFFECTS).index),
        epochs=epochs,
    )


def _network_alone(fitted: Fitted, encoded: Encoded, sample: Sample, settings: Settings) -> Fitted:
    """It starts from the global model. The part of that bias which it cannot move is an offset."""
    scales, average = encoded.columns.scales, (sample.tie / sample.tie.sum(axis=1, keepdims=True)).T
    if fitted.additive is None:
        bias = sample.family.start(sample.targets, sample.row_weights)
        fixed = bias - bias @ average @ sample.tie
        start = _ridge_start(
            encoded.attributes / scales, sample.tied(sample.offset + fixed), settings.signs
        )
    else:
        whole = Layout(fitted.additive).atoms[-1] * np.append(scales, 1)[:, None]
        start = whole @ average
        fixed = whole[-1] - start[-1] @ sample.tie
    trainer = Trainer(encoded, sample.tied(sample.offset + fixed), start, settings)
    ensemble, effect, epochs, lines = trainer.fit(1e-6)
    ensemble = ensemble.transformed(sample.tie, fixed)
    return _noting(fitted, lines).replace(
        additive=None, ensemble=ensemble, effect=effect, epochs=epochs
    )


def _noting(fitted: Fitted, lines: list[tuple[str, float, float, bool]]) -> Fitted:
    return fitted.replace(findings=fitted.findings._replace(terms=fitted.findings.terms + lines))


def _explained(sample: Sample, scores: Array) -> float:
    """How far the mean loss is below that of one prediction for all rows."""
    family, targets = sample.family, sample.targets
    plain = family.loss(
        family.start(targets, sample.row_weights, sample.offset) + sample.offset, targets
    )
    return max(
        1e-3, float(np.average(plain - family.loss(scores, targets), weights=sample.row_weights))
    )


def _ridge_start(attributes: Array, sample: Sample, signs: Array | None) -> Array:
    """The global model of a table too wide for a Gram matrix. A fifth of the rows set its ridge."""
    family, rows = sample.family, len(attributes)
    is_held = (np.arange(rows) if sample.groups is None else sample.groups) % _FOLDS == 0
    solve = functools.partial(
        global_fit.fit, family, sample.targets, attributes, signs=signs, offset=sample.offset
    )
    best, chosen, model = np.inf, 0.0, None
    for ridge in np.logspace(5, -2, 8) / rows:
        model = solve(ridge, row_weights=sample.row_weights * ~is_held, start=model)
        scores = global_fit.apply(model, attributes) + sample.offset
        loss = (sample.row_weights * is_held) @ family.loss(scores, sample.targets)
        if loss > 1.05 * best:
            break
        best, chosen = min((best, chosen), (float(loss), ridge))
    return solve(chosen, row_weights=sample.row_weights, start=model)
