"""A shim for tools that expect setup.py. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
