"""The notebooks and the survival example run."""

import os
import runpy
import sys

import pytest
import stand_ins
from helpers import BACKEND, ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # Jupyter's sockets
def test_a_notebook_runs_and_is_stored_with_its_outputs(path, monkeypatch, tmp_path):
    stand_ins.write_files(tmp_path)
    monkeypatch.setenv("CEN_DATA", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), os.pathsep)
    monkeypatch.setenv("KERAS_BACKEND", BACKEND)
    prelude = "import stand_ins; stand_ins.for_notebooks()"
    notebook = runpy.run_path(str(ROOT / "notebooks" / "run.py"))["run"](path, prelude)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert "image/png" in path.read_text()
    assert path.stat().st_size < 600_000


def test_the_survival_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["survival.py"])
    runpy.run_path(str(ROOT / "examples" / "survival.py"), run_name="__main__")
    assert "c_index" in capsys.readouterr().out
    assert list(tmp_path.glob("output/*.png"))
