"""Prints the processor seconds of the quickest of three fits, on some tables with nothing odd."""

import json
import time

import numpy as np

from benchmarks.tables import _data
from cen.estimators import CENClassifier, CENRegressor


def tables():
    for rows in (500, 5000, 50_000):
        X, y, _ = _data.known_contributions(np.random.default_rng(0), rows, 0.3, count=12)
        yield f"{rows:,} numbers", CENRegressor, X, y
    for name in ("credit-g", "adult"):
        X, _, y, _ = _data.real(name, False)
        yield name, CENClassifier, X, y


def seconds(kind, X, y):
    start = time.process_time()
    kind(encoder="additive").fit(X, y)
    return time.process_time() - start


if __name__ == "__main__":
    print(json.dumps({name: min(seconds(*one) for _ in range(3)) for name, *one in tables()}))
