"""Lists the benchmarks, or runs one. Call it from the repository's root.

    python -m benchmarks <subject>.<name> [arguments]

With `--help`, a benchmark shows its arguments and the peers that it needs.
"""

import ast
import importlib
import os
import re
import sys
from pathlib import Path

from benchmarks import _common


def docstrings():
    """{benchmark: its docstring}, read from the source because importing Keras takes seconds."""
    return {
        f"{path.parent.name}.{path.stem}": ast.get_docstring(ast.parse(path.read_bytes()))
        for path in sorted(Path(__file__).parent.glob("*/[!_]*.py"))
    }


def accepted_arguments(docstring):
    """The words in brackets in the docstring's command, which ends at a blank line."""
    command = re.search(r"python -m benchmarks (.+\n?)+", docstring).group()
    return re.findall(r"\[(.+?)\]", command)


def run(name, *arguments):
    known = docstrings()
    if name not in known:
        raise SystemExit(f"A benchmark must be one that `python -m benchmarks` lists. Got {name}.")
    if "--help" in arguments:
        print(known[name])
        return
    accepted = accepted_arguments(known[name])
    for argument in arguments:
        if argument not in accepted:
            raise SystemExit(
                f"{name} takes {', '.join(accepted) or 'no arguments'}. Got {argument}."
            )
    _common.options = _common.Options(
        quick="--quick" in arguments,
        tune="--tune" in arguments,
        half="--half" in arguments,
        parts=tuple(one for one in arguments if not one.startswith("--")),
    )
    if _common.options.half:
        importlib.import_module("keras").config.set_dtype_policy("mixed_bfloat16")
    importlib.import_module(f"benchmarks.{name}").main()


def print_list():
    print(__doc__)
    for name, docstring in docstrings().items():
        print(f"{name:<24} {docstring.splitlines()[0]}")


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if sys.argv[1:] in ([], ["--help"]):
        print_list()
    else:
        run(*sys.argv[1:])
