"""Runs the Python examples of the README and the docs, each page as one program."""

import re

import pytest
import stand_ins
from helpers import BACKEND, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_ins.replace_presets(monkeypatch.setattr)
    monkeypatch.setenv("KERAS_BACKEND", BACKEND)  # an example sets it
    monkeypatch.setattr("cen.datasets.load_support2", lambda fold: (None, None))
    namespace = {}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), namespace)
    assert "cen" in namespace


def test_no_example_escapes_the_tests():
    fences = {one for page in PAGES for one in re.findall(r"^```(\w+)", page.read_text(), re.M)}
    assert fences <= {"python", "sh", "bash", "text"}


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
