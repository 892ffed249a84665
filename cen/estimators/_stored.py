"""An estimator's pickle format: built-in values and arrays, so the private classes may change."""

import dataclasses
from typing import Any

import numpy as np

from cen._additive import stored as additive
from cen._additive.stored import named_fields
from cen._families import resolve
from cen._families.hazard import Hazard
from cen._families.mtlr import Mtlr
from cen._table.coders import Categorical, Coder, Numeric, count_decimals
from cen._table.columns import Columns
from cen.estimators._fitting.ensemble import Ensemble
from cen.estimators._fitting.fitted import Fitted, Outcome
from cen.estimators._inputs.model import InputModel
from cen.estimators._selection.fitting import Findings, InteractionTest, TermTest

# 1 and 2 hold no additive model; 3 no positive class, weak directions or edits; 4 no codes, dates
# or slot for other levels, and no inputs or several labels.
FORMAT = 5
_COLUMNS = ("labels", "context", "attributes", "exposure", "headers")
_NUMBERS = ("name", "mean", "scale", "flags", "knots", "usual", "limits", "decimals", "iqr")
_CODERS = {
    Numeric: (*_NUMBERS, "blanks", "is_date", "season_of"),
    Categorical: ("name", "slots", "names", "shares", "other"),
}
_ENSEMBLE = {"hidden": "hidden", "gate": "gate", "atoms": "atoms", "moved": "slopes"}


def shown_outcome(outcome: Outcome) -> dict[str, Any]:
    """What an estimator shows of it. The pickle holds these attributes as they are."""
    classes = None if outcome.classes is None else np.sort(outcome.classes)
    if outcome.has_labels:
        classes = np.arange(len(outcome.names))
    found: dict[str, Any] = {"classes_": classes, "time_grid_": outcome.family.time_grid}
    found["cause_names_"] = tuple(outcome.family.causes()) or None
    return {name: value for name, value in found.items() if value is not None}


def dump(attributes: dict[str, Any]) -> dict[str, Any]:
    """Parameters and public attributes stay as they are, and the fit goes by named fields."""
    state = {name: value for name, value in attributes.items() if name not in ("_model", "_fitted")}
    if (fitted := attributes.get("_fitted")) is not None:
        coders = {
            k: named_fields(one, _CODERS[type(one)]) for k, one in fitted.columns.coders.items()
        }
        state["_columns"] = named_fields(fitted.columns, _COLUMNS) | {"coders": coders}
        terms, modifiers, *figures = fitted.findings
        state["_findings"] = (list(map(tuple, terms)), list(map(tuple, modifiers)), *figures)
        state["_rows"] = fitted.rows
        state |= _dump_outcome(fitted.outcome)
        if fitted.ensemble is not None:
            state["_ensemble"] = {
                k: getattr(fitted.ensemble, name) for k, name in _ENSEMBLE.items()
            }
        if fitted.inputs:
            state["_inputs"] = {label: one.to_stored() for label, one in fitted.inputs.items()}
        if fitted.additive is not None:
            state["_additive"] = additive.dump(fitted.additive)
    return state | {"_format": FORMAT}


def load(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    if (found := state.pop("_format")) > FORMAT:
        raise ValueError(
            f"This estimator was saved in format {found}, and this keras-cen reads formats up to "
            f"{FORMAT}. Upgrade keras-cen."
        )
    if (columns := state.pop("_columns", None)) is not None:
        coders = {label: _coder(fields) for label, fields in columns["coders"].items()}
        model, ensemble = state.pop("_additive", None), state.pop("_ensemble", None)
        terms, tests, *figures = state.pop("_findings", ([], []))
        inputs = {k: InputModel.from_stored(one) for k, one in state.pop("_inputs", {}).items()}
        state["_fitted"] = Fitted(
            columns=Columns(**columns | {"coders": coders, "inputs": list(inputs)}),
            inputs=inputs,
            outcome=_pop_outcome(state),
            findings=Findings(
                [*map(TermTest._make, terms)], [*map(InteractionTest._make, tests)], *figures
            ),
            additive=model and additive.load(model),
            ensemble=ensemble and Ensemble(**{name: ensemble[k] for k, name in _ENSEMBLE.items()}),
            effect=state["context_effect_"],
            epochs=state["n_iter_"],
            rows=state.pop("_rows", {}),
        )
    return state


def _dump_outcome(outcome: Outcome) -> dict[str, Any]:
    family = outcome.family
    if outcome.classes is not None:
        return {"_classes": outcome.classes}
    if outcome.columns is None:
        return {"_is_proportional": outcome.is_proportional} if family.causes() else {}
    options = {"power": family.power} if family.name == "tweedie" else {}
    names = {"_output_names": outcome.columns, "_is_flat": outcome.is_flat}
    return names | {"_outcome": (family.name, options)}


def _pop_outcome(state: dict[str, Any]) -> Outcome:
    if "classes_" in state and "_outcome" not in state:
        return Outcome.of_classes(state.pop("_classes", state["classes_"]))
    if "cause_names_" in state:
        hazard = Hazard(state["time_grid_"], state["time_unit"], state["cause_names_"])
        return Outcome(family=hazard, is_proportional=state.pop("_is_proportional"))
    if "time_grid_" in state:
        return Outcome(family=Mtlr(state["time_grid_"], state["time_unit"]))
    name, options = state.pop("_outcome", ("linear", {}))  # which old pickles lack
    family = dataclasses.replace(resolve(name), **options)
    return Outcome(family=family, columns=state.pop("_output_names"), is_flat=state.pop("_is_flat"))


def _coder(fields: dict[str, Any]) -> Coder:
    if "mean" not in fields:
        return Categorical(**fields)
    if "flags" in fields:
        return Numeric(**fields)
    # Format 1 holds no range. Ten standard deviations leave room for long tails and rare flags.
    mean, scale, share = fields["mean"], fields["scale"], fields["missing_share"]
    usual = fields.get("usual", (mean - 10 * scale, mean + 10 * scale))
    seen = np.append(fields["knots"], usual)  # the knots span all training values
    reach = 8 * np.ptp(usual) or np.inf
    return Numeric(
        **{key: fields[key] for key in ("name", "mean", "scale", "knots")},
        flags={None: share} if share else {},
        usual=usual,
        limits=(float(seen.min() - reach), float(seen.max() + reach)),
        blanks=[],
        decimals=count_decimals(np.array(usual), scale),
        iqr=fields.get("iqr"),
    )
