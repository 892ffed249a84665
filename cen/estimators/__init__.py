"""scikit-learn estimators that take a table and explain each prediction in its own columns."""

from cen.estimators._classifier import CENClassifier
from cen.estimators._from_json import from_json
from cen.estimators._hazard import CENHazard
from cen.estimators._regressor import CENRegressor
from cen.estimators._survival import CENSurvival

__all__ = ["CENClassifier", "CENHazard", "CENRegressor", "CENSurvival", "from_json"]
