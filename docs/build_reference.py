"""Builds the API reference with pdoc, in output/reference. Any warning fails."""

import warnings
from pathlib import Path

import pdoc

if __name__ == "__main__":
    warnings.simplefilter("error", UserWarning)
    pdoc.render.configure(docformat="google", show_source=False, search=False)
    pdoc.pdoc("cen", output_directory=Path("output", "reference"))
    print("Open output/reference/cen.html")
