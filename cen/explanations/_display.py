"""An Explanation as text and as HTML."""

from html import escape

import numpy as np

from cen import _checks
from cen._types import Array
from cen.explanations._parts import Parts
from cen.explanations._view import RowView, show_value

_SHOWN = 10


def as_text(parts: Parts, single: bool) -> str:
    lines, view = _introduce(parts, single)
    if view is not None:
        table = _table(view)
        widths = [max(len(row[column]) for row in table) for column in range(len(table[0]))]
        for name, *numbers in table:
            cells = (cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=True))
            lines.append("  ".join(["", name.ljust(widths[0]), *cells]))
    return "\n".join(lines)


def as_html(parts: Parts, single: bool) -> str:
    lines, view = _introduce(parts, single)
    html = "".join(f"<p>{escape(line)}</p>" for line in lines)
    if view is not None:
        rows = [_html_row("td" if i else "th", row) for i, row in enumerate(_table(view))]
        html += f"<table>{''.join(rows)}</table>"
    # The classes stop notebooks from typesetting names that hold dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    name, *numbers = map(escape, cells)
    rest = "".join(f'<{tag} style="text-align:right">{one}</{tag}>' for one in numbers)
    return f'<tr><{tag} style="text-align:left">{name}</{tag}>{rest}</tr>'


def _introduce(parts: Parts, single: bool) -> tuple[list[str], RowView | None]:
    sizes = {} if single else {"row": len(parts)}
    if parts.has_steps:
        sizes["step"] = parts.attributes.shape[1]
    if parts.place_shape:
        sizes["place"] = int(parts.extras()["mask"]().sum())
    else:
        sizes["attribute"] = len(parts.names.attributes)
    sizes["output"] = len(parts.names.outputs)
    counts = ", ".join(_checks.count(size, name) for name, size in sizes.items())
    lines = [f"Explanation: {counts}", *parts.remarks()]
    if remark := parts.family.wording.remark(parts.num_outputs):
        lines.append(remark)
    if not parts.observed[:1].any():
        return lines, None
    if parts.offset is not None:
        lines.append(describe_shares(parts))
    step = None if parts.mask is None else int(parts.mask[0].argmax())
    view = RowView(parts.take(slice(1)), step=step)
    if view.is_centred:
        lines.append("Figures are measured from their mean over the classes.")
    return [*lines, view.headline], view


def offset_shares(parts: Parts) -> Array:
    """How much of the scores' size is due to the attributes, the offset and the other bias."""
    bias, offset = parts.flat(parts.bias()).astype(float), parts.flat(np.asarray(parts.full_offset))
    pieces = (parts.flat(parts.scores()) - bias, offset, bias - offset)
    sizes = np.array([np.abs(parts.family.centre(piece)).sum() for piece in pieces])
    return sizes / (sizes.sum() or 1)


def describe_shares(parts: Parts) -> str:
    shares = offset_shares(parts)
    return (
        f"The attributes carry {shares[0]:.0%} of the scores' size, the offset {shares[1]:.0%}, "
        f"and the bias {shares[2]:.0%}."
    )


def _table(view: RowView) -> list[tuple[str, ...]]:
    """The lines of a row's table, with its header."""
    shown, rest = view.largest(_SHOWN)
    is_attribute = view.noun == "attribute"
    columns = {view.noun: [view.names[i] for i in shown]}
    if view.values is not None:
        columns["value" if is_attribute else "place"] = [show_value(view.values[i]) for i in shown]
    if view.changes is not None:
        columns["global weight"] = [f"{view.global_weights[i]:+.4g}" for i in shown]
        columns["change"] = [f"{view.changes[i]:+.3g}" if view.changes[i] else "0" for i in shown]
    elif view.weights is not None:
        columns["weight"] = [f"{view.weights[i]:+.4g}" for i in shown]
    totals = [f"{view.contributions[i]:+.4g}" for i in shown]
    columns["contribution" if is_attribute else "evidence"] = totals
    closing = [(f"({name})", *[""] * (len(columns) - 2), f"{total:+.4g}") for name, total in rest]
    if view.is_percent:
        columns["percent"] = [view.write(view.contributions[i]) for i in shown]
        closing = [(*line, "") for line in closing]
    return [tuple(columns), *zip(*columns.values(), strict=True), *closing]
