"""An Explanation as text and as HTML."""

from html import escape

from cen import _checks
from cen.explanations._parts import Parts
from cen.explanations._view import RowView, show_value, view_row

_SHOWN = 10
_HEADER = ("attribute", "value", "weight", "contribution")


def as_text(parts: Parts, single: bool) -> str:
    lines, view = _introduce(parts, single)
    if view is not None:
        table = [_HEADER, *_table(view)]
        widths = [max(len(row[column]) for row in table) for column in range(len(_HEADER))]
        for name, *numbers in table:
            cells = (cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=True))
            lines.append("  ".join(["", name.ljust(widths[0]), *cells]))
    return "\n".join(lines)


def as_html(parts: Parts, single: bool) -> str:
    lines, view = _introduce(parts, single)
    html = "".join(f"<p>{escape(line)}</p>" for line in lines)
    if view is not None:
        rows = [_html_row("th", _HEADER), *(_html_row("td", row) for row in _table(view))]
        html += f"<table>{''.join(rows)}</table>"
    # The classes stop notebooks from typesetting names that hold dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    aligned = (
        f'<{tag} style="text-align:{"right" if column else "left"}">{escape(cell)}</{tag}>'
        for column, cell in enumerate(cells)
    )
    return f"<tr>{''.join(aligned)}</tr>"


def _introduce(parts: Parts, single: bool) -> tuple[list[str], RowView | None]:
    sizes = {} if single else {"row": len(parts)}
    if parts.has_steps:
        sizes["step"] = parts.attributes.shape[1]
    sizes |= {"attribute": len(parts.names.attributes), "output": len(parts.names.outputs)}
    counts = ", ".join(_checks.count(size, name) for name, size in sizes.items())
    lines = [f"Explanation: {counts}"]
    if parts.caveat:
        hint = " See `.components`." if parts.traits.mixes_predictions else ""
        lines.append(f"{parts.caveat}.{hint}")
    if parts.layer_view() is not parts:
        lines.append("Contributions are measured from the average training row.")
    if parts.family.time_grid is not None:
        lines.append(f"Each score is for an event in one interval, as {parts.family.units}.")
    if len(parts) == 0 or (parts.mask is not None and not parts.mask[0].any()):
        return lines, None
    step = None if parts.mask is None else int(parts.mask[0].argmax())
    view = view_row(parts.take(slice(1)), step=step)
    return [*lines, view.headline], view


def _table(view: RowView) -> list[tuple[str, ...]]:
    shown, others, rest = view.largest(_SHOWN)
    rows: list[tuple[str, ...]] = [
        (
            view.names[i],
            show_value(view.values[i]),
            f"{view.weights[i]:+.4g}",
            f"{view.contributions[i]:+.4g}",
        )
        for i in shown
    ]
    if others:
        rows.append((f"({others})", "", "", f"{rest:+.4g}"))
    return [*rows, ("(bias)", "", "", f"{view.bias:+.4g}")]
