"""Real and synthetic data, split into context and attributes."""

from cen.datasets._dataset import Dataset
from cen.datasets._imdb import load_imdb
from cen.datasets._mnist import load_mnist
from cen.datasets._physionet import load_physionet2012
from cen.datasets._support2 import load_support2
from cen.datasets._synthetic import make_label_leak, make_varying_coefficients

__all__ = [
    "Dataset",
    "load_imdb",
    "load_mnist",
    "load_physionet2012",
    "load_support2",
    "make_label_leak",
    "make_varying_coefficients",
]
