"""Finds a contextual layer in a model and reads it out."""
