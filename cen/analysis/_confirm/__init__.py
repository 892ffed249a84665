"""Checks a model's weights against held-out outcomes."""
