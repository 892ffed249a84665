"""The explorer's size and speed in Chromium, for 10,000 rows of 30 columns.

    python -m benchmarks speed.explorer

It needs `chromium` on the PATH, and an idle machine. A click lasts until the next frame is drawn.
"""

import numpy as np

import cen
from benchmarks import _common as common
from benchmarks.tables import _data
from tests import browser

CLICKS = {
    "the model": "#tab-model",
    "an attribute": "#importance button",
    "sorting": "#sort-prediction",
    "the next page": "#next",
    "a row": ".list tbody button",
    "the next row": "#next",
    "the model again": "#tab-model",
    "more terms": "#more",
    "clearing the filters": "#clear",
}
DRAWN = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
TIMED = f"""async (element) => {{
    const start = performance.now();
    element.click();
    {DRAWN};
    return performance.now() - start;
}}"""


def visit(chromium, path):
    page = chromium.new_page()
    page.goto(path.resolve().as_uri())
    found = {"opening": page.evaluate(f"async () => {{{DRAWN}; return performance.now()}}")}
    page.fill("#confidence-from", "60")
    found |= {name: page.locator(one).first.evaluate(TIMED) for name, one in CLICKS.items()}
    page.close()
    return found


def main():
    X, y, _ = _data.known_contributions(np.random.default_rng(0), 10_000, 0.3, count=30)
    model = cen.estimators.CENClassifier(encoder="additive").fit(X[:3000], y[:3000] > 0)
    path = cen.explore(model, X, y > 0, rows=10_000).save(
        common.Results(__name__).path("page.html")
    )
    with browser.launched() as chromium:
        visits = [visit(chromium, path) for _ in range(5)]
    times = {name: np.median([one[name] for one in visits]) for name in visits[0]}
    common.print_table(["median of five", "ms"], [[name, round(ms)] for name, ms in times.items()])
    common.print_target(f"under 10 MB: {path.stat().st_size / 1e6:.1f}", path.stat().st_size < 1e7)
    common.print_target("it opens in 2 s", times.pop("opening") <= 2000)
    common.print_target("a click takes at most 100 ms", max(times.values()) <= 100)
