"""Time and memory of the survival scores and baselines. Run it on an idle machine.

python -m benchmarks speed.survival
"""

import tracemalloc

import numpy as np

from benchmarks import _common as common
from cen import survival


def cohort(rows):
    """Weibull curves that cross, with 40% of the rows censored and no tied times."""
    rng = np.random.default_rng(0)
    attributes = rng.standard_normal((rows, 10))
    scale, shape = np.exp(-0.7 * attributes[:, 0]), np.exp(0.3 * attributes[:, 1])
    event_time, censoring = scale * rng.weibull(shape), rng.uniform(0, 3, rows)
    outcomes = {"time": np.minimum(event_time, censoring), "event": event_time <= censoring}
    grid = survival.make_time_grid(*outcomes.values())
    curves = np.exp(-((grid / scale[:, None]) ** shape[:, None]))
    return attributes, survival.predictions_from_curves(curves), grid, outcomes


def scores(rows):
    _, predictions, grid, outcomes = cohort(rows)
    return lambda: survival.score_table({"truth": predictions}, grid, **outcomes)


def cox(rows):
    attributes, _, grid, outcomes = cohort(rows)
    return lambda: survival.baseline_predictions("cox", attributes, attributes, grid, **outcomes)


def median_seconds(task, rows):
    run = task(rows)
    return np.median([common.seconds(run) for _ in range(3)])


def peak_gigabytes(task, rows):
    run = task(rows)
    tracemalloc.start()
    run()
    return tracemalloc.get_traced_memory()[1] / 1e9


def main():
    results = common.Results(__name__)
    for name, task, rows in (("score_table", scores, 100_000), ("Cox", cox, 30_000)):
        small, large = (
            results.get(f"{name}, {count}", median_seconds, task, count)
            for count in (rows // 10, rows)
        )
        growth = f"{name}: {small:.2f} s on {rows // 10:,} rows, and {large:.2f} s on {rows:,}"
        common.print_target(f"{growth}, at most 15 times as long", large <= 15 * small)
        if task is scores:
            common.print_target(f"score_table under 15 s: {large:.1f}", large < 15)
    peak = results.get("Cox, memory", peak_gigabytes, cox, 30_000)
    common.print_target(f"Cox on 30,000 rows in under 1 GB: {peak:.3f}", peak < 1)
