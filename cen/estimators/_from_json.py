"""Makes an estimator of what `to_json` wrote."""

from typing import Any

import numpy as np

from cen.estimators._classifier import CENClassifier
from cen.estimators._export import as_json, grid
from cen.estimators._hazard import CENHazard
from cen.estimators._regressor import CENRegressor
from cen.estimators._survival import CENSurvival

_KINDS = {kind.__name__: kind for kind in (CENClassifier, CENHazard, CENRegressor, CENSurvival)}


def from_json(text: str | bytes) -> Any:
    """Returns the fitted estimator whose `to_json` gave this text. Reading it runs no code."""
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"Pass the text, as from `Path(file).read_text()`. Received a {type(text).__name__}"
        )
    try:
        kind, state = as_json.load(text)
        estimator = _KINDS[kind]()
        estimator.set_params(
            **{name: state[name] for name in estimator.get_params() if name in state}
        )
        estimator._hold(state["_fitted"])
        if not all(np.isfinite(one.weights).all() for one in grid.grids(state["_fitted"])):
            raise ValueError("some of its weights are not finite")
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"This is not the whole, unchanged text of an estimator's `to_json`: {cause}."
        ) from error
    return estimator
