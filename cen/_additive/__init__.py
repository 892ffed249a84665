"""Weights that are sums of curves and surfaces over a table's columns, and how they are fitted.

docs/method.md has the equations, and `tuning` the constants.
Arrays here have the rows on their last axis, which keeps products of bases fast.
"""
