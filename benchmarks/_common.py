"""What all benchmarks share: options, saved results, timing and Markdown tables."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent


@dataclasses.dataclass(frozen=True)
class Options:
    quick: bool = False  # run on small synthetic input, which shows only that the code works
    tune: bool = False  # score on validation rows in place of the test rows
    half: bool = False  # compute in mixed bfloat16, which many processors do far faster
    parts: tuple[str, ...] = ()


options = Options()  # `python -m benchmarks` replaces this with the command line's


def chosen(parts):
    """The functions that the command line names, or all if it names none."""
    return [part for part in parts if part.__name__ in options.parts] or parts


class Results:
    """Saves each result as it finishes, so that a stopped benchmark resumes where it was.

    `Results("benchmarks.paper.mnist")` writes to output/benchmarks/paper/mnist/. Delete that folder
    to measure afresh.
    """

    def __init__(self, name):
        self.name = name

    def path(self, file):
        """Each mode gets a subfolder, so that a run never takes another's figures."""
        folder = Path("output", *self.name.split("."))
        if options.quick:
            folder /= "quick"
        if options.half:
            folder /= "half"
        if options.tune:
            folder /= "tuning"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / file

    def get(self, key, compute, *arguments):
        path = self.path(f"{key}.json")
        if not path.exists():
            start = time.perf_counter()
            text = json.dumps(compute(*arguments), default=float)
            path.with_suffix(".partial").write_text(text)
            path.with_suffix(".partial").replace(path)
            print(f"{key} ({time.perf_counter() - start:.0f} s): {text[:300]}", flush=True)
        return json.loads(path.read_text())

    def trained(self, key, model, fit):
        """Calls `fit`, unless an earlier run has left the model's weights."""
        path = self.path(f"{key}.npz")
        if path.exists():
            model.set_weights(list(np.load(path).values()))
        else:
            fit()
            np.savez(path, *model.get_weights())
        return model


def in_new_process(module, *arguments, library=ROOT, **environment):
    """Runs a helper module, and returns the JSON on the last line that it prints.

    The process imports the `cen` that lies in the folder `library`.
    """
    folders = filter(None, [str(library), str(ROOT), os.environ.get("PYTHONPATH")])
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(folders)}
    # Without -P, the working folder's `cen` would come before the library's.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def seconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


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


def spread_rows(runs, digits=2):
    """Of {model: its runs}, a table row for each model, with the spread of each figure."""
    return [
        [name, *(spread([one[key] for one in each], digits) for key in each[0])]
        for name, each in runs.items()
    ]


def print_means(header, measures):
    """Of {method: each row's measures}, prints and returns the means. "±" is a standard error."""
    means, cells = {}, []
    for method, lines in measures.items():
        means[method], errors = np.mean(lines, 0), np.std(lines, 0, ddof=1) / len(lines) ** 0.5
        cells.append([method, *map("{:.3f} ± {:.3f}".format, means[method], errors)])
    print_table(["method", *header], cells)
    return means


def print_ratios(times):
    """Of {name: two times in seconds}, prints and returns each ratio."""
    ratios = [first / second for first, second in times.values()]
    cells = zip(times, np.round(ratios, 2), np.round(list(times.values()), 3), strict=True)
    print_table(["ratio", "value", "seconds"], cells)
    return ratios


def print_target(text, met):
    print(f"{'NOT MEASURED' if options.quick else 'MET' if met else 'MISSED'}: {text}")
