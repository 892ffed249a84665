"""Memory and time at scale. Run it on an idle Linux machine.

python -m benchmarks speed.scale [explain] [fits] [rows] [chain]
"""

import gc
import resource
from pathlib import Path

import keras
import numpy as np

import cen
from benchmarks import _common as common
from cen.estimators import CENRegressor

RESULTS = common.Results(__name__)


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e9


def print_growth(name, small, large):
    common.print_target(
        f"{name}: {small:.3g} s, then {large:.3g} s for ten times as much", large < 13 * small
    )


def explain_costs():
    """The seconds for 100,000 rows and for a million, and the extra GB at the peak."""
    model = keras.Sequential(
        [keras.Input((100,)), cen.layers.ContextualDense(10, "softmax", attributes_first=False)]
    )
    rows = np.random.default_rng(0).standard_normal((10**6, 100), "float32")

    def summarise(count):
        explanation = cen.explain(model, rows[:count], verbose=False)
        return explanation.importance(), explanation.top_attributes()

    summarise(1000)
    before = resident()
    small, large = common.seconds(summarise, 10**5), common.seconds(summarise, 10**6)
    return small, large, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9 - before


def explain():
    """First, because it reads the process's peak memory."""
    small, large, extra = RESULTS.get("explain", explain_costs)
    print_growth("explaining and summarising 100,000 rows", small, large)
    common.print_target(f"peak memory beyond the inputs under 2 GB: {extra:.2f}", extra < 2)


def fit(rows, **options):
    data = cen.datasets.make_varying_coefficients(rows)
    model = CENRegressor(context=range(5), attributes=range(5, 15), random_state=0, **options)
    return model.fit(np.hstack(data.inputs), data.targets)


def sizes_after_fits():
    sizes = []
    for _ in range(50):
        fit(200, max_epochs=1, n_estimators=2)
        sizes.append(1000 * resident())
    return sizes


def fits():
    sizes = RESULTS.get("fits", sizes_after_fits)
    print("Resident MB after 10, 20, 30, 40 and 50 fits:", np.round(sizes[9::10]))


def fit_times():
    fit(200, max_epochs=1)
    return common.seconds(fit, 10**4), common.seconds(fit, 10**5)


def rows():
    print_growth("a default fit on 10,000 rows", *RESULTS.get("rows", fit_times))


def chain_times(model, jit_compile, lengths):
    model.compile("sgd", cen.losses.CRFLoss(), jit_compile=jit_compile)
    times = []
    for length in lengths:
        batch = np.ones((4, length, 8), "float32"), np.zeros((4, length), "int32")
        times.append(min(common.seconds(model.train_on_batch, *batch) for _ in range(5)))
    return times


def chain():
    steps, lengths = keras.Input((None, 8)), (1000, 10_000, 30_000)
    model = keras.Model(
        steps, cen.layers.ContextualCRF(17, encoder=cen.layers.DictionaryEncoder(1))(steps)
    )
    for jit_compile in (False, True):
        times = RESULTS.get(f"chain, {jit_compile=}", chain_times, model, jit_compile, lengths)
        for length, each in zip(lengths, np.divide(times, lengths), strict=True):
            print(f"CRF training, {jit_compile=}, {length=}: {1e6 * each:.0f} microseconds a step")
        print_growth(f"a CRF training step on 1,000 steps, {jit_compile=}", *times[:2])


def main():
    for part in common.chosen([explain, fits, rows, chain]):
        part()
