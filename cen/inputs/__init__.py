"""Texts, photos and series as columns of a table, for an estimator's `inputs`."""

from cen.inputs._columns import Image, Series, Text

__all__ = ["Image", "Series", "Text"]
