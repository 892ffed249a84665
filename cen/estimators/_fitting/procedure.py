"""The three fits of a table: additive, a network, and their blend if that is better."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from cen import _checks
from cen._additive.sharing import Layout
from cen._linear import global_fit
from cen._table.columns import Columns, Encoded
from cen._types import Array
from cen.estimators._fitting import levels, probe, repeats
from cen.estimators._fitting.fitted import EFFECTS, Fitted, Outcome
from cen.estimators._fitting.trainer import Settings, Trainer
from cen.estimators._inputs.fitting import InputColumn, fit_inputs
from cen.estimators._selection import fitting
from cen.estimators._selection.fitting import MAX_SHARED, Findings, TermTest
from cen.estimators._selection.likelihood import Sample
from cen.estimators._selection.tuning import TUNING

_FOLDS = 5
_SHARES = np.linspace(0.1, 1, 10)  # that a network may have of the scores


class Problem(NamedTuple):
    """All that a fit is given."""

    encoded: Encoded
    sample: Sample
    outcome: Outcome
    settings_for: Callable[[Columns, Sample], Settings]
    inputs: dict[Any, InputColumn]


def fit(problem: Problem) -> Fitted:
    encoded, sample, outcome, settings_for, _ = problem
    settings = settings_for(encoded.columns, sample)
    if (count := fitting.count_shared(settings.roles, sample)) > MAX_SHARED:
        if settings.method == "additive":
            raise ValueError(
                f"The additive fit takes at most {MAX_SHARED:,} shared weights, and this table "
                f"needs {count:,}: one for each number or level among the attributes, times the "
                'outputs. Choose fewer `attributes`, or use `encoder="deterministic"` with a '
                "context."
            )
        nothing = Fitted(columns=encoded.columns, outcome=outcome, findings=Findings([], []))
        return fit_network(nothing, encoded, sample, settings)
    match settings.method:
        case "additive" if problem.inputs:
            return fit_inputs(*fit_additive(problem, settings), problem.inputs)
        case "additive":
            return fit_additive(problem, settings)[0]
        case "blend":
            return blend_if_better(*fit_additive(problem, settings))
        case "network":
            return fit_network(*fit_additive(problem, settings))


def fit_additive(problem: Problem, settings: Settings) -> tuple[Fitted, Encoded, Sample, Settings]:
    """The additive model, or the global one that starts a network; and what it was fitted to.

    A first fit shows which rows are copies, which levels are alike, and which seasons help.
    """
    encoded, sample, outcome, settings_for, _ = problem
    fitted, contradicted = _curves(encoded, sample, outcome, settings)
    scores = fitted.scores(encoded)
    if (copies := repeats.find(encoded, sample, scores, fitted.effect != "none")) is not None:
        sample = dataclasses.replace(sample, groups=copies)
    groupings = levels.group(encoded, sample, scores)
    unused = [] if settings.method == "network" else _unused_seasons(fitted)
    if copies is not None or groupings or unused:
        columns, values = encoded.columns.without(unused), dict(encoded.values)
        for label, grouping in groupings.items():
            columns, values[label] = columns.with_coder(label, grouping.coder), grouping.values
        encoded, settings = Encoded(columns, values, encoded.index), settings_for(columns, sample)
        fitted, contradicted = _curves(encoded, sample, outcome, settings)
        fitted = fitted.replace(additive=levels.widen(fitted.additive, sample, groupings.values()))
    if contradicted:
        _warn_of_signs(contradicted, outcome.classes)
    return fitted, encoded, sample, settings


def _curves(
    encoded: Encoded, sample: Sample, outcome: Outcome, settings: Settings
) -> tuple[Fitted, list[str]]:
    """One additive fit, and the columns whose signs it contradicts."""
    roles = settings.roles
    if settings.method == "network":
        roles = [dataclasses.replace(role, is_context=False) for role in roles]
    model, findings, contradicted = fitting.fit(encoded.matrix, roles, sample, settings.verbose)
    layout = Layout(model)
    effect = "weights" if layout.shares else "bias" if layout.used else "none"
    fitted = Fitted(
        columns=encoded.columns, outcome=outcome, findings=findings, additive=model, effect=effect
    )
    return fitted, contradicted


def _unused_seasons(fitted: Fitted) -> list[Any]:
    assert fitted.additive is not None
    used = {c.name for term in fitted.additive.in_use if not term.is_global for c in term.columns}
    return [c for c, one in fitted.columns.coders.items() if one.season_of and one.name not in used]


def _warn_of_signs(names: list[str], classes: Array | None) -> None:
    hint = ""
    if classes is not None and len(classes) == 2:
        hint = (
            f" A sign of 1 raises the chance of {_checks.listing(classes[1:])}. To speak of "
            "the other class, set `positive_class`."
        )
    _checks.warn(
        f"The data clearly contradict the sign of {_checks.listing(names)}, so the fit "
        f"holds that weight at or near zero, and predicts worse. Check `signs`.{hint}"
    )


def blend_if_better(fitted: Fitted, encoded: Encoded, sample: Sample, settings: Settings) -> Fitted:
    """Averages the curves' scores with a network's, if held-out rows confirm that.

    The network trains on the targets, which is more accurate than on the curves' residuals. A
    network's weight for a column that is context too would be arbitrary, so it makes none.
    """
    keep = settings.keep_network
    if not (len(encoded.index) >= TUNING.rows_to_add if keep is None else keep):
        return fitted
    scores, optimism = fitted.scores(encoded), fitted.findings.optimism
    explained, remaining = _losses(sample, scores)
    needed = TUNING.material * min(explained, remaining)
    found = np.inf if settings.keep_network else probe.gain(encoded.matrix, sample, scores)
    if found <= needed:
        return _noting(fitted, [("network: trees on the residuals", found, needed, False)])
    centre = np.average(scores - sample.offset, 0, sample.row_weights)

    def compare(rows: Array, own: Array) -> tuple[Array, float]:
        """The curves were fitted to these rows, so their loss there is charged for that."""
        held = sample.take(rows)
        step = own @ sample.tie + centre + held.offset - scores[rows]
        losses = np.array(
            [held.family.loss(scores[rows] + share * step, held.targets) for share in _SHARES]
        )
        gains = held.family.loss(scores[rows], held.targets) - losses + _SHARES[:, None] * optimism
        best = np.argmax(gains @ held.row_weights)
        return gains[best], float(_SHARES[best])

    start = _global_model(fitted, sample)[0]
    start[-1] = 0
    trainer = Trainer(
        encoded, sample.tied(sample.offset + centre), start, settings, ~settings.in_context
    )
    trained = trainer.fit(needed, compare)
    fitted = _noting(fitted, trained.lines).replace(epochs=trained.epochs)
    if trained.effect == "none" or fitted.additive is None:
        return fitted
    return fitted.replace(
        additive=fitted.additive.sharing_with_network(trained.share),
        ensemble=trained.ensemble.transformed(trained.share * sample.tie, trained.share * centre),
        effect=max(trained.effect, fitted.effect, key=list(EFFECTS).index),
        findings=fitted.findings._replace(gain=trained.gain / explained),
    )


def _global_model(fitted: Fitted, sample: Sample) -> tuple[Array, Array]:
    """The linear model of standardised attributes for a network's outputs, and any bias left."""
    assert fitted.additive is not None
    whole = Layout(fitted.additive).atoms[-1] * np.append(fitted.columns.scales, 1)[:, None]
    start = whole @ _untie(sample)
    return start, whole[-1] - start[-1] @ sample.tie


def _untie(sample: Sample) -> Array:
    return (sample.tie / sample.tie.sum(axis=1, keepdims=True)).T


def fit_network(fitted: Fitted, encoded: Encoded, sample: Sample, settings: Settings) -> Fitted:
    """A network that starts from the global model. Any bias that it cannot move is an offset."""
    scales = encoded.columns.scales
    if fitted.additive is None:
        bias = sample.family.start(sample.targets, sample.row_weights)
        fixed = bias - bias @ _untie(sample) @ sample.tie
        start = _ridge_start(
            encoded.attributes / scales, sample.tied(sample.offset + fixed), settings.signs
        )
    else:
        start, fixed = _global_model(fitted, sample)
    tied, varying = sample.tied(sample.offset + fixed), np.ones(len(scales), bool)
    trained = Trainer(encoded, tied, start, settings, varying).fit(1e-6)
    ensemble = trained.ensemble
    if trained.effect != "none":
        arrays = encoded.context, encoded.attributes, scales
        ensemble = ensemble.with_plain_bias(*arrays, settings.in_context)
    return _noting(fitted, trained.lines).replace(
        additive=None,
        ensemble=ensemble.transformed(sample.tie, fixed),
        effect=trained.effect,
        epochs=trained.epochs,
    )


def _noting(fitted: Fitted, lines: Iterable[tuple[Any, ...]]) -> Fitted:
    terms = [*fitted.findings.terms, *map(TermTest._make, lines)]
    return fitted.replace(findings=fitted.findings._replace(terms=terms))


def _losses(sample: Sample, scores: Array) -> tuple[float, float]:
    """How far the mean loss is below that of one prediction for all rows, and above the least."""
    family, targets = sample.family, sample.targets
    plain = family.start(targets, sample.row_weights, sample.offset) + sample.offset
    before, after = (
        float(np.average(family.loss(one, targets), weights=sample.row_weights))
        for one in (plain, scores)
    )
    # The loss of a time to an event has no least value.
    return max(before - after, 1e-3), max(after, 1e-3) if family.time_grid is None else np.inf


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
