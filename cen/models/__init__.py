"""Whole models on pretrained backbones, which explain themselves in the user's own input."""

from cen.models._image import ImageClassifier
from cen.models._text import TextClassifier

__all__ = ["ImageClassifier", "TextClassifier"]
