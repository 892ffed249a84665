"""Memory and time at scale. Run it on an idle Linux machine.

python benchmarks/scale.py [explain] [fits] [rows] [chain]
"""

import gc
import resource
import sys
import time
from pathlib import Path

import common
import keras
import numpy as np

import cen
from cen.estimators import CENRegressor


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e9


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def print_growth(name, small, large):
    common.print_target(
        f"{name}: {small:.3g} s, then {large:.3g} s for ten times as much", large < 13 * small
    )


def explain():
    """First, because it reads the process's peak memory."""
    model = keras.Sequential([keras.Input((100,)), cen.layers.ContextualDense(10, "softmax")])
    rows = np.random.default_rng(0).standard_normal((10**6, 100), "float32")

    def summarise(count):
        explanation = cen.explain(model, rows[:count], verbose=False)
        return explanation.importance(), explanation.top_attributes()

    summarise(1000)
    before = resident()
    print_growth(
        "explaining and summarising 100,000 rows",
        seconds(summarise, 10**5),
        seconds(summarise, 10**6),
    )
    extra = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9 - before
    common.print_target(f"peak memory beyond the inputs under 2 GB: {extra:.2f}", extra < 2)


def fit(rows, **options):
    data = cen.datasets.make_varying_coefficients(rows)
    model = CENRegressor(context=range(5), attributes=range(5, 15), random_state=0, **options)
    return model.fit(np.hstack(data.inputs), data.targets)


def fits():
    sizes = []
    for _ in range(50):
        fit(200, max_epochs=1, n_estimators=2)
        sizes.append(1000 * resident())
    print("Resident MB after 10, 20, 30, 40 and 50 fits:", np.round(sizes[9::10]))


def rows():
    fit(200, max_epochs=1)
    print_growth("a default fit on 10,000 rows", seconds(fit, 10**4), seconds(fit, 10**5))


def chain():
    steps = keras.Input((None, 8))
    model = keras.Model(
        steps, cen.layers.ContextualCRF(17, encoder=cen.layers.DictionaryEncoder(1))(steps)
    )
    for jit_compile in (False, True):
        model.compile("sgd", cen.losses.CRFLoss(), jit_compile=jit_compile)
        times = []
        for length in (1000, 10_000, 30_000):
            batch = np.ones((4, length, 8), "float32"), np.zeros((4, length), "int32")
            times.append(min(seconds(model.train_on_batch, *batch) for _ in range(5)))
            each = times[-1] / length
            print(f"CRF training, {jit_compile=}, {length=}: {1e6 * each:.0f} microseconds a step")
        print_growth(f"a CRF training step on 1,000 steps, {jit_compile=}", *times[:2])


if __name__ == "__main__":
    for part in (explain, fits, rows, chain):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
