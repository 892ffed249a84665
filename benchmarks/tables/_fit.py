"""One fit of tables.scale, for a process of its own."""

import json
import resource
import sys
import tracemalloc

import numpy as np
import psutil

from benchmarks import _common as common
from benchmarks.tables import _data
from cen.estimators import CENClassifier, CENRegressor


def measure(kind, rows, columns):
    X, y, _ = _data.known_contributions(np.random.default_rng(0), int(rows), 0.3, int(columns))
    model, y = (CENRegressor, y) if kind == "numbers" else (CENClassifier, y > np.median(y))
    model, before = model(random_state=0), psutil.Process().memory_info().rss
    found = {"seconds": common.seconds(model.fit, X, y), "glass box": model.is_glass_box_}
    found["GB"] = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / 1e9
    explanation = model.explain(X[:20_000])
    tracemalloc.start()
    size = explanation.contributions.nbytes
    return found | {"contributions": tracemalloc.get_traced_memory()[1] / size}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
