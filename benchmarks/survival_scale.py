"""Time and memory of the survival scores and baselines. Run it on an idle machine.

python benchmarks/survival_scale.py
"""

import time
import tracemalloc

import common
import numpy as np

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


def seconds(function):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def main():
    for name, task, rows in (("score_table", scores, 100_000), ("Cox", cox, 30_000)):
        small, large = seconds(task(rows // 10)), seconds(task(rows))
        growth = f"{name}: {small:.2f} s on {rows // 10:,} rows, and {large:.2f} s on {rows:,}"
        common.print_target(f"{growth}, at most 15 times as long", large <= 15 * small)
        if task is scores:
            common.print_target(f"score_table under 15 s: {large:.1f}", large < 15)
    run = cox(30_000)
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    common.print_target(f"Cox on 30,000 rows in under 1 GB: {peak:.3f}", peak < 1)


if __name__ == "__main__":
    main()
