"""A task that the package's models do not have: one number for each row."""

import numpy as np

from cen._families import resolve
from cen.models._task import Task


class Amounts(Task):
    family, outputs, names = resolve("linear"), 1, ("amount",)

    def read(self, y, rows, names=None):
        return np.asarray(y, "float32").reshape(rows, 1)

    def loss(self, given):
        return given or "mse"
