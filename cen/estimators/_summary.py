"""The table of weights that goes into a paper."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cen import _checks
from cen._additive.intervals import MIN_DOF, Estimate
from cen._additive.model import Additive
from cen._table.coders import Categorical, Coder, Numeric
from cen._table.columns import Columns, select
from cen._types import Array
from cen.estimators._effects import Measure, exp, read_values, with_intervals
from cen.estimators._fitting.fitted import Fitted
from cen.estimators._selection.fitting import UNSEARCHED, p_of_evidence
from cen.estimators._selection.tuning import TUNING

_UNKNOWN = "cannot be estimated: it rests on one row or group"
_SEPARATED = "no finite estimate: trust only the end that is nearer to no effect"
_EDITED = {"reference": "", "varies_with": "", "note": "edited: see `terms()`"}
_REST = ["std_error", "p", "reference", "is_curved", "varies_with", "p_varies", "p_term"]
_REST += ["per", "dof", "note"]


def summary(fitted: Fitted, measure: Measure, level: float, given: Any, per: Any) -> pd.DataFrame:
    """The table of weights with their intervals. `measure` must be linear."""
    model, columns = with_intervals(fitted.replace(inputs={})), fitted.columns
    model = model.transformed(measure.of_scores(np.eye(len(model.start))))
    references, units = _references(columns, given), _units(columns, per)
    lines: dict[tuple[str, str], Any] = {}
    curved = [model.curved(output) for output in range(len(measure.names))]
    evidence = {name: value for name, value, *_ in fitted.findings.terms}
    for name in (one for one in evidence if one.startswith(UNSEARCHED)):
        _checks.warn(f"`p_varies` misses what was {name}. Choose fewer columns, to test them all.")
    for label, column in zip(columns.attributes, model.attributes, strict=True):
        coder = columns.coders[label]
        if any(coder.name in own for own in model.edited.values()):
            for output, output_name in enumerate(measure.names):
                line = _EDITED | {"is_curved": column in curved[output]}
                lines |= {(name, output_name): line for name in coder.names}
            continue
        contrasts, reference, sizes = (
            np.eye(len(coder.names)),
            "",
            np.full(len(coder.names), np.nan),
        )
        if isinstance(coder, Categorical):
            slot = references.get(label, int(coder.shares.argmax()))
            contrasts = contrasts - contrasts[:, [slot]]
            reference = coder.names[slot].removeprefix(f"{coder.name} = ")
        else:
            contrasts[0, 0] = sizes[0] = units.get(label, 1.0)
        features = model.average_effects(column, contrasts)
        for output, output_name in enumerate(measure.names):
            tests = sorted(
                (p_value, other, is_kept)
                for name, other, directions, p_value, is_kept in fitted.findings.modifiers
                if name == coder.name and model.directions[output, list(directions)].any()
            )
            real = [other for p_value, other, is_kept in tests if is_kept and p_value < 1 - level]
            estimate = model.estimate(*(own := model.contrasts(features, output)))
            p_term, is_curved = _p_of_lines(model, estimate, *own), column in curved[output]
            if tests or (label in columns.context and column.is_numeric and not _is_flag(coder)):
                # Bonferroni's rule: half of the error rate for the lines, and a quarter each for
                # the modifiers and for a curve, which is tried in two shapes.
                bent = evidence.get(coder.name, 0) * is_curved
                p_curve = 2 * p_of_evidence(bent, [2], model.dof)
                p_term = np.nanmin([1, 2 * p_term, 4 * p_curve, *(4 * one[0] for one in tests)])
            table = _figures(estimate, level, measure) | {
                "reference": reference,
                "is_curved": is_curved,
                "varies_with": ", ".join(dict.fromkeys(real)),
                "p_varies": tests[0][0] if tests else np.nan,
                "p_term": p_term,
                "per": sizes,
                "dof": estimate.dof,
                "note": np.select(
                    [estimate.dof < MIN_DOF, estimate.is_skewed(TUNING.separation)],
                    [_UNKNOWN, _SEPARATED],
                    "",
                ),
            }
            for name, line in zip(coder.names, pd.DataFrame(table).to_dict("records"), strict=True):
                lines[name, output_name] = line
    index = pd.MultiIndex.from_tuples(lines, names=["attribute", "output"])
    ratios = ["ratio", "ratio_lower", "ratio_upper"] if measure.is_ratio else []
    result = pd.DataFrame(
        list(lines.values()), index, ["weight", "lower", "upper", *ratios, *_REST]
    )
    result.attrs = measure.describe(level)
    return result.droplevel("output") if len(measure.names) == 1 else result


def _figures(estimate: Estimate, level: float, measure: Measure) -> dict[str, Any]:
    ends = np.vstack([estimate.value, estimate.interval(level)])
    table = dict(zip(("weight", "lower", "upper"), ends, strict=True))
    if measure.is_ratio:
        table |= dict(zip(("ratio", "ratio_lower", "ratio_upper"), exp(ends), strict=True))
    errors = np.where(estimate.dof < MIN_DOF, np.nan, estimate.error)
    return table | {"std_error": errors, "p": estimate.p_value()}


def _p_of_lines(model: Additive, estimate: Estimate, contrasts: Array, index: Array) -> float:
    """The p-value that all a column's lines are zero: Wald's F, or Bonferroni's if that fails."""
    p_values = estimate.p_value()
    if not (count := np.isfinite(p_values).sum()):
        return np.nan
    if count == 1 or (estimate.dof < model.dof).any() or estimate.is_skewed(1.05).any():
        return min(1.0, float(count * np.nanmin(p_values)))
    own = contrasts[:, estimate.error > 0] / estimate.error[estimate.error > 0]
    inverse = np.linalg.pinv(own.T @ model.covariance[np.ix_(index, index)] @ own, hermitian=True)
    scores = model.coefficients[index] @ own
    return float(stats.f.sf(scores @ inverse @ scores / count, count, min(model.dof, 1e8)))


def _is_flag(coder: Coder) -> bool:
    return isinstance(coder, Numeric) and coder.is_flag


def _references(columns: Columns, given: Mapping | None) -> dict[Any, int]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(
            f'`reference` must be a dict, such as {{"site": "north"}}. Received: {given!r}'
        )
    result = {}
    for key, level in (given or {}).items():
        label = select("reference", [key], columns.labels)[0]
        coder = columns.coders.get(label)
        if label not in columns.attributes or not isinstance(coder, Categorical):
            raise ValueError(f"`reference` names {key!r}, which is no text or category attribute.")
        result[label] = coder.slots[read_values(coder, [level])[0]]
    return result


def _units(columns: Columns, per: str | Mapping | None) -> dict[Any, float]:
    """How much of each numeric column a weight is for."""
    pairs = zip(columns.attributes, columns.described, strict=True)
    coders = {label: coder for label, coder in pairs if isinstance(coder, Numeric)}
    if per is None:
        return {}
    if not isinstance(per, Mapping):
        rule = _checks.choice("per", per, ("sd", "iqr"))
        return {label: _unit(one, rule) for label, one in coders.items() if not one.is_flag}
    result = {}
    for key, size in per.items():
        if (label := select("per", [key], columns.labels)[0]) not in coders:
            raise ValueError(f"`per` names {key!r}, which is no numeric attribute.")
        result[label] = _unit(coders[label], size)
    return result


def _unit(coder: Numeric, size: object) -> float:
    if isinstance(size, numbers.Real) and 0 < float(size) < np.inf:
        return float(size)
    if not isinstance(size, str) or size not in ("sd", "iqr"):
        raise ValueError(f'A unit in `per` is a number above 0, "sd" or "iqr". Received {size!r}')
    if size == "iqr" and coder.iqr is None:
        raise ValueError('This fit was saved without its quartiles. Refit it, or use `per="sd"`.')
    return (coder.iqr if size == "iqr" else 0) or coder.scale
