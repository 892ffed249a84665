"""Sequence tagging with CRFs: accuracy and speed."""
