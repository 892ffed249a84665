"""The estimators' accuracy and time on real tables, at default settings, beside their peers.

    python benchmarks/tables.py [peers] [ours] [monotone] [scale] [--tune]

It needs `pip install interpret-core`, a git checkout and an idle machine. `--tune` scores on
held-out training rows.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import common
import numpy as np
import table_data
from sklearn import ensemble, metrics

from cen.estimators import CENClassifier, CENRegressor

TUNE = "--tune" in sys.argv
TABLES = ("adult", "taiwan", "bike", "california")
FIRST_RELEASE = "0e67c18"
SIGNS = {"education-num": 1, "hours-per-week": 1, "age": 1}
RESULTS = common.Results("tables-tuning" if TUNE else "tables")


def make(method, is_classifier, columns):
    if method.endswith("EBM"):
        from interpret import glassbox

        kinds = glassbox.ExplainableBoostingRegressor, glassbox.ExplainableBoostingClassifier
        signs = [SIGNS.get(c, 0) for c in columns] if method == "monotone EBM" else None
        return kinds[is_classifier](random_state=0, n_jobs=-1, monotone_constraints=signs)
    if method == "boosting":
        kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
        return kinds[is_classifier](random_state=0)
    options = (
        {"encoder": "additive", "signs": SIGNS} if method == "monotone" else {"encoder": method}
    )
    return (CENRegressor, CENClassifier)[is_classifier](random_state=0, **options)


def measure(name, method):
    X, X_test, y, y_test = table_data.real(name, TUNE)
    is_classifier = y.dtype == bool
    model, start = make(method, is_classifier, X.columns), time.perf_counter()
    model.fit(X, y)
    result = {"seconds": time.perf_counter() - start}
    if method == "auto" and hasattr(model, "selection_"):
        kept = model.selection_.query("is_kept").index
        result["has network"] = bool(kept.str.startswith("network").any())
    if is_classifier:
        return result | {"score": metrics.roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])}
    return result | {"score": metrics.r2_score(y_test, model.predict(X_test))}


def in_new_process(*arguments, **environment):
    command = [sys.executable, __file__, "--child", *arguments, *["--tune"] * TUNE]
    printed = subprocess.check_output(command, env=os.environ | environment, text=True)
    return json.loads(printed.splitlines()[-1])


def first_release(name):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(__file__).parent.parent
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "cen"], cwd=root)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        return in_new_process(name, "auto", PYTHONPATH=folder)


def result(name, method):
    if method == "first release":
        return RESULTS.get(f"{name}, {method}", first_release, name)
    return RESULTS.get(f"{name}, {method}", in_new_process, name, method)


def peers():
    for name in TABLES:
        for method in ("boosting", "first release", "EBM"):
            result(name, method)
    result("adult", "monotone EBM")


def ours():
    methods = ("additive", "EBM", "auto", "boosting", "first release")
    found = {name: {method: result(name, method) for method in methods} for name in TABLES}
    common.print_table(
        ["", *methods],
        [
            [n, *(f"{r['score']:.4f} in {r['seconds']:.1f} s" for r in own.values())]
            for n, own in found.items()
        ],
    )
    for name, own in found.items():
        additive, ebm, auto, boosting, first = own.values()
        slack = (0.003, 0.002) if name in ("adult", "taiwan") else (0.01, 0.01)
        speed, share = ebm["seconds"] / additive["seconds"], auto["seconds"] / first["seconds"]
        common.print_target(
            f"{name}: within {slack[0]} of EBM", additive["score"] >= ebm["score"] - slack[0]
        )
        common.print_target(f"{name}: three times EBM's speed: {speed:.1f}", speed >= 3)
        common.print_target(
            f"{name}: auto within {slack[1]} of boosting",
            auto["score"] >= boosting["score"] - slack[1],
        )
        common.print_target(f"{name}: auto in the first release's time: {share:.2f}", share <= 1)


def monotone():
    own, peer = (result("adult", method)["score"] for method in ("monotone", "monotone EBM"))
    common.print_target(
        f"monotone AUC {own:.4f} within 0.005 of EBM's {peer:.4f}", own >= peer - 0.005
    )


def long_fit(kind, rows):
    import resource

    X, y, _ = table_data.known_contributions(np.random.default_rng(0), int(rows), 0.3, count=12)
    model, y = (CENRegressor, y) if kind == "numbers" else (CENClassifier, y > np.median(y))
    start = time.perf_counter()
    model(encoder="additive").fit(X, y)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def scale():
    for kind in ("numbers", "classes"):
        short, long = (result(kind, rows) for rows in ("50000", "500000"))
        ratio = long["seconds"] / short["seconds"]
        common.print_target(
            f"{kind}: 500,000 rows in {long['seconds']:.0f} s and {long['GB']:.1f} GB, "
            f"{ratio:.1f} times 50,000 rows' time",
            long["seconds"] < 300 and long["GB"] < 4 and ratio <= 12,
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Not seen in training")
    if "--child" in sys.argv:
        print(json.dumps((measure if sys.argv[2] in TABLES else long_fit)(*sys.argv[2:4])))
    else:
        for part in common.chosen([peers, ours, monotone, scale]):
            part()
