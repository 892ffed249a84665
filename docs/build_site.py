"""Builds the API reference with pdoc, in output/reference. Any warning fails."""

import inspect
import warnings
from pathlib import Path

import pdoc

import cen

if __name__ == "__main__":
    for name in cen.__all__:  # pdoc would forbid what TensorFlow does on import
        getattr(cen, name)
    # These classes claim their public path for the sake of pickles; pdoc needs their real one.
    for kind in (cen.Explanation, *(getattr(cen.estimators, n) for n in cen.estimators.__all__)):
        kind.__module__ = next(filter(inspect.isfunction, vars(kind).values())).__module__
    warnings.simplefilter("error", UserWarning)
    pdoc.render.configure(docformat="google", show_source=False, search=False)
    pdoc.pdoc("cen", output_directory=Path("output", "reference"))
    print("Open output/reference/cen.html")
