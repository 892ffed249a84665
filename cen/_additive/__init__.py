"""A fitted additive model: weights that are sums of curves and surfaces over a table's columns.

Arrays here have the rows on their last axis, which keeps products of bases fast.
"""
