"""One object for each kind of outcome. Importing its file registers a family."""

from cen._families import bernoulli, categorical, gaussian, hazard, mtlr, opaque, tweedie  # noqa: F401
from cen._families.base import REGISTERED, Family, resolve

__all__ = ["REGISTERED", "Family", "resolve"]
