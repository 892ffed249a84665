"""The estimators' time and memory as tables grow, and the cost of explaining.

    python -m benchmarks tables.scale [growth] [memory] [one_row] [against]

It needs an idle machine. Each fit has a process of its own. `against` compares with another
version, whose checkout `CEN_OTHER` names.
"""

import os
import timeit

import numpy as np

from benchmarks import _common as common
from benchmarks.tables import _data
from cen.estimators import CENRegressor

RESULTS = common.Results(__name__)


def fit(*arguments):
    words = list(map(str, arguments))
    return RESULTS.get(" ".join(words), common.in_new_process, "benchmarks.tables._fit", *words)


def growth():
    for kind, small, large in (
        ("numbers", (50_000, 12), (500_000, 12)),
        ("classes", (50_000, 12), (500_000, 12)),
        ("numbers", (20_000, 10), (20_000, 100)),
    ):
        before, after = fit(kind, *small), fit(kind, *large)
        time, size = (after[key] / before[key] for key in ("seconds", "GB"))
        common.print_target(
            f"{kind}: {large} takes {after['seconds']:.0f} s and {after['GB']:.2f} GB, which is "
            f"{time:.1f} and {size:.1f} times what {small} takes",
            max(time, size) <= 12,
        )


def memory():
    found = fit("numbers", 20_000, 100)
    common.print_target(f"the fit takes {found['GB']:.2f} GB above the table", found["GB"] < 1)
    ratio = found["contributions"]
    common.print_target(f"`contributions` peaks at {ratio:.2f} times its result", ratio <= 1.5)


def one_row():
    X, y, _ = _data.known_contributions(np.random.default_rng(0), 5000, 0.3, count=12)
    model, row = CENRegressor(random_state=0).fit(X, y), X[:1]
    calls = (lambda: model.explain(row).contributions, lambda: model.predict(row))
    times = [min(timeit.repeat(call, number=50)) / 50 for call in calls]
    (ratio,) = common.print_ratios({"explaining one row, over predicting it": times})
    common.print_target("at most 1.3", ratio <= 1.3)


def against():
    if not (other := os.environ.get("CEN_OTHER")):
        return
    module = "benchmarks.tables._clean_fits"
    theirs, ours = (common.in_new_process(module, library=one) for one in (other, common.ROOT))
    ratios = common.print_ratios({name: (ours[name], theirs[name]) for name in ours})
    common.print_target(
        "a clean fit takes at most 5% longer", np.exp(np.mean(np.log(ratios))) <= 1.05
    )


def main():
    for part in common.chosen([growth, memory, one_row, against]):
        part()
