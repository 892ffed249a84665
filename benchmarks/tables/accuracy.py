"""The estimators' accuracy and time on real tables, at default settings, beside their peers.

    python -m benchmarks tables.accuracy [peers] [ours] [monotone] [scale] [--tune]

It needs `pip install interpret-core`, a git checkout and an idle machine. `--tune` scores on
held-out training rows.
"""

import subprocess
import tempfile

from benchmarks import _common as common
from benchmarks.tables._data import TABLES

FIRST_RELEASE = "0e67c18"
RESULTS = common.Results(__name__)


def measure(name, method, library=common.ROOT):
    flags = ["--tune"] if common.options.tune else []
    return common.in_new_process(
        "benchmarks.tables._measures", name, method, *flags, library=library
    )


def first_release(name):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "cen"], cwd=common.ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        return measure(name, "auto", folder)


def result(name, method):
    if method == "first release":
        return RESULTS.get(f"{name}, {method}", first_release, name)
    return RESULTS.get(f"{name}, {method}", measure, name, method)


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


def scale():
    for kind in ("numbers", "classes"):
        short, long = (result(kind, rows) for rows in ("50000", "500000"))
        ratio = long["seconds"] / short["seconds"]
        common.print_target(
            f"{kind}: 500,000 rows in {long['seconds']:.0f} s and {long['GB']:.1f} GB, "
            f"{ratio:.1f} times 50,000 rows' time",
            long["seconds"] < 300 and long["GB"] < 4 and ratio <= 12,
        )


def main():
    for part in common.chosen([peers, ours, monotone, scale]):
        part()
