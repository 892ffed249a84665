"""The report's HTML frame, its pictures, and writing it safely."""

import base64
import io
import shutil
import tempfile
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{font: 16px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em;
  color: #222; background: #fff; overflow-wrap: anywhere}}
h2 {{border-bottom: 1px solid #ccc; margin-top: 2em}}
img {{max-width: 100%; display: block; margin: 1em 0}}
table {{border-collapse: collapse; font-size: 14px}}
td, th {{padding: 0.2em 0.7em; border-bottom: 1px solid #eee; text-align: right}}
tbody th {{text-align: left; font-weight: normal}}
p {{margin: 0.4em 0}}
.wide {{overflow-x: auto; overflow-wrap: normal; margin: 1em 0}}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""


def write(path: Path, title: str, sections: dict[str, str]) -> None:
    """Keeps the old file, and its mode, until the new one is whole."""
    body = "".join(f"\n<h2>{name}</h2>{html}" for name, html in sections.items())
    text = _PAGE.format(title=escape(title), body=body)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        partial = Path(scratch, path.name)
        partial.write_text(text, encoding="utf-8")
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)


def picture(plot: Callable[..., Axes], *arguments: Any, **options: Any) -> str:
    with plt.ioff():
        ax = plot(*arguments, **options)
    figure: Any = ax.figure
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    plt.close(figure)
    data = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{escape(ax.get_title())}" src="data:image/png;base64,{data}">'
