"""The benchmarks import, their quoted commands exist, and their quick modes run."""

import importlib
import re
import subprocess
import sys

import pytest
from helpers import ROOT

from benchmarks import _common
from benchmarks.__main__ import accepted_arguments, docstrings, run

BENCHMARKS = docstrings()
QUICK = [name for name, text in BENCHMARKS.items() if "--quick" in accepted_arguments(text)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_common, "options", _common.Options())


def test_every_module_imports_and_does_nothing_else(tmp_path, capsys):
    for path in ROOT.glob("benchmarks/**/*.py"):
        module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        assert hasattr(module, "main") != path.name.startswith("_"), path
    assert not list(tmp_path.iterdir())
    assert not capsys.readouterr().out


def test_the_list_describes_every_benchmark():
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks"], cwd=ROOT, text=True)
    lines = [line.split(maxsplit=1) for line in printed.splitlines()]
    for name, text in BENCHMARKS.items():
        assert [name, text.splitlines()[0]] in lines
        assert re.search(r"python -m benchmarks (\S+)", text)[1] == name


def test_the_docs_quote_every_benchmark_and_no_other():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    assert "python benchmarks/" not in text
    commands = re.findall(r"python -m benchmarks ([\w.]+)([\w -]*)", text)
    subjects = "chains|explanations|layers|mixed|paper|speed|survival|tables"
    named = re.findall(rf"`((?:{subjects})\.\w+)`", text)
    assert {*named, *(name for name, _ in commands)} == set(BENCHMARKS)
    for name, arguments in commands:
        assert set(arguments.split()) <= {"--help", *accepted_arguments(BENCHMARKS[name])}, name


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("paper.mnits", "must be one that `python -m benchmarks` lists. Got paper.mnits"),
        ("tables.claims --quick", "takes no arguments. Got --quick"),
        ("survival.hazards trail", "takes trial, .*, layers. Got trail"),
    ],
)
def test_a_mistyped_command_starts_nothing(command, message):
    with pytest.raises(SystemExit, match=message):
        run(*command.split())


def test_results_resume_and_each_mode_has_its_own():
    results = _common.Results("benchmarks.subject.name")
    modes = [_common.Options(), _common.Options(quick=True), _common.Options(tune=True)]
    for number, options in enumerate(modes):
        _common.options = options
        assert results.get("key", int, number) == number
        assert results.get("key", int, -1) == number


def test_a_new_process_imports_the_given_library_and_not_the_checkout(tmp_path, monkeypatch):
    (tmp_path / "cen").mkdir()
    (tmp_path / "cen" / "__init__.py").write_text("")
    (tmp_path / "cen" / "__main__.py").write_text("print('\"older\"')")
    monkeypatch.chdir(ROOT)
    assert _common.in_new_process("cen", library=tmp_path) == "older"


@pytest.mark.parametrize("name", QUICK)
# The few synthetic rows that choose logistic regression's penalty lack one of the classes.
@pytest.mark.filterwarnings("ignore:Scoring failed", "ignore:One or more of the test scores")
def test_a_quick_mode_runs(name, tmp_path, capsys):
    run(name, "--quick")
    printed = capsys.readouterr().out
    assert "| --- |" in printed
    assert "nan" not in printed
    assert list(tmp_path.glob(f"output/benchmarks/{name.replace('.', '/')}/quick/*.json"))
