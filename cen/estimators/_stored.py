"""An estimator's pickle format: built-in values and arrays, so the private classes may change."""

from typing import Any

from cen._additive import stored as additive
from cen._additive.fitting import Findings
from cen._table.columns import Categorical, Columns, Numeric
from cen.estimators._fitting.ensemble import Ensemble
from cen.estimators._fitting.fitted import Fitted

FORMAT = 3  # formats 1 and 2 hold an ensemble, and no additive model
_ENSEMBLE = ("hidden", "gate", "atoms", "moved")


def dump(attributes: dict[str, Any]) -> dict[str, Any]:
    state = {name: value for name, value in attributes.items() if name != "_model"}
    if "_columns" in state:
        coders = {label: vars(coder) for label, coder in state["_columns"].coders.items()}
        state["_columns"] = vars(state["_columns"]) | {"coders": coders}
        fitted, state["_findings"] = state.pop("_fitted"), tuple(state["_findings"])
        if fitted.ensemble is not None:
            state["_ensemble"] = dict(zip(_ENSEMBLE, vars(fitted.ensemble).values(), strict=True))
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
    if "_columns" in state:
        coders = {label: _coder(fields) for label, fields in state["_columns"]["coders"].items()}
        state["_columns"] = Columns(**state["_columns"] | {"coders": coders})
        state["_findings"] = Findings(*state.get("_findings", ([], [])))
        model, ensemble = state.pop("_additive", None), state.pop("_ensemble", None)
        state["_fitted"] = Fitted(
            model and additive.load(model),
            ensemble and Ensemble(*(ensemble[key] for key in _ENSEMBLE)),
        )
    return state


def _coder(fields: dict[str, Any]) -> Numeric | Categorical:
    if "mean" not in fields:
        return Categorical(**fields)
    # Format 1 holds no range. Ten standard deviations leave room for long tails and rare flags.
    guess = fields["mean"] - 10 * fields["scale"], fields["mean"] + 10 * fields["scale"]
    return Numeric(**dict(fields, usual=fields.get("usual", guess)))
