"""Builds the README, the manual, the notebooks and the API reference as one site, in output/site.

Any warning fails, and so does a link or an anchor that leads nowhere.
"""

import inspect
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pdoc
from nbconvert import MarkdownExporter

import cen

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "output" / "site-source"


def copy_pages():
    """In the repository's layout, so that the same links work in both."""
    shutil.copytree(ROOT / "docs" / "images", SOURCE / "docs" / "images")
    for name in ("LICENSE", "CITATION.cff"):
        shutil.copy(ROOT / name, SOURCE)
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")):
        text = page.read_text(encoding="utf-8").replace(".ipynb)", ".md)")
        (SOURCE / page.relative_to(ROOT)).write_text(text, encoding="utf-8")


def convert_notebooks():
    (folder := SOURCE / "notebooks").mkdir()
    for path in ROOT.glob("notebooks/*.ipynb"):
        text, resources = MarkdownExporter().from_filename(path, {"unique_key": path.stem})
        (folder / f"{path.stem}.md").write_text(text, encoding="utf-8")
        for name, image in resources["outputs"].items():
            (folder / name).write_bytes(image)


def write_reference():
    for name in cen.__all__:  # pdoc would forbid what TensorFlow does on import
        getattr(cen, name)
    # These classes claim their public path for the sake of pickles; pdoc needs their real one.
    members = (*vars(cen.estimators).values(), *vars(cen.inputs).values())
    for kind in (cen.Explanation, *filter(inspect.isclass, members)):
        own = (one for one in vars(kind).values() if inspect.isfunction(one))
        kind.__module__ = next(one.__module__ for one in own if one.__module__.startswith("cen."))
    warnings.simplefilter("error", UserWarning)
    pdoc.render.configure(docformat="google", show_source=False, search=False)
    pdoc.pdoc("cen", output_directory=SOURCE / "reference")


if __name__ == "__main__":
    shutil.rmtree(SOURCE, ignore_errors=True)
    copy_pages()
    convert_notebooks()
    write_reference()
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict"], cwd=ROOT, check=True)
    print("Open output/site/index.html")
