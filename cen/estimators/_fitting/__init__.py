"""Trains an estimator's model, and keeps it as arrays."""
