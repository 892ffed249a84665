"""Comparisons with methods that explain a model from outside."""
