"""One object for each kind of outcome. Importing its file registers a family."""

from cen._families import (  # noqa: F401
    bernoulli,
    categorical,
    chain,
    gaussian,
    hazard,
    mtlr,
    opaque,
    points,
    tweedie,
)
from cen._families.base import REGISTERED, Family, resolve

__all__ = ["REGISTERED", "Family", "resolve"]
