"""Runs notebooks, and stores their outputs without the libraries' log lines.

python notebooks/run.py [notebook ...]

Set `CEN_DATA` to the folder with the files that docs/datasets.md lists.
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

PICTURES = "%matplotlib inline\n%config InlineBackend.rc = {'figure.dpi': 70}\n%matplotlib inline"


def is_log(output):
    return output.get("name") == "stderr" or output.get("text", "").startswith("WARNING:")


def run(path, prelude=""):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"{PICTURES}\n{prelude}"))
    folder = {"metadata": {"path": str(Path(__file__).parent)}}
    NotebookClient(notebook, timeout=3600, record_timing=False, resources=folder).execute()
    del notebook.cells[0]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [one for one in cell.outputs if not is_log(one)]
    return notebook


if __name__ == "__main__":
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        nbformat.write(run(path), path)
