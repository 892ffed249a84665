"""What the benchmark scripts share: saved results and Markdown tables."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

# A run on small synthetic input, which shows only that the script works.
QUICK = "--quick" in sys.argv
OUTPUT = Path("output", "quick" if QUICK else "benchmarks")


def data_file(*names):
    path = Path(os.environ.get("CEN_DATA", "data"), *names)
    if not path.exists():
        raise SystemExit(f"{path} is missing. Set CEN_DATA, and see docs/benchmarks.md.")
    return path


class Results:
    """Saves each result as it finishes, so that a stopped benchmark resumes where it was.

    Delete output/benchmarks/ to measure afresh.
    """

    def __init__(self, name):
        self.folder = OUTPUT / name
        self.folder.mkdir(parents=True, exist_ok=True)

    def get(self, key, compute, *arguments):
        path = self.folder / f"{key}.json"
        if not path.exists():
            start = time.perf_counter()
            text = json.dumps(compute(*arguments), default=float)
            path.with_suffix(".partial").write_text(text)
            path.with_suffix(".partial").replace(path)
            print(f"{key} ({time.perf_counter() - start:.0f} s): {text[:300]}", flush=True)
        return json.loads(path.read_text())


def spread(values, digits=2):
    """The mean and the standard deviation."""
    if len(values) == 1:
        return f"{values[0]:.{digits}f}"
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def print_table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        cells = [*map(str, row), *[""] * (len(header) - len(row))]
        print("| " + " | ".join(cells) + " |")


def print_target(text, met):
    print(f"{'NOT MEASURED' if QUICK else 'MET' if met else 'MISSED'}: {text}")


def chosen(parts):
    """The functions that the command line names, or all if it names none."""
    return [part for part in parts if part.__name__ in sys.argv] or parts
