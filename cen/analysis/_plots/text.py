"""A text with its evidence marked, and one word's weight in different neighbourhoods."""

import itertools
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cen import _checks
from cen._types import Array
from cen.analysis._plots import drawing
from cen.explanations._display import describe_shares
from cen.explanations._evidence_parts import PlaceParts
from cen.explanations._explanation import Explanation, parts_of
from cen.explanations._parts import Parts
from cen.explanations._view import RowView, required_output
from cen.inputs import _pieces
from cen.inputs._texts import Texts

_FOR, _AGAINST = "214,96,77", "67,147,195"  # light enough for black text
_TEXT_STYLE = "line-height:1.9;overflow-wrap:anywhere;white-space:pre-line"


class Html(str):
    """Markup, which a notebook renders."""

    def _repr_html_(self) -> str:
        return str(self)


def highlight(
    explanation: Explanation,
    tokens: Sequence[Any] | None = None,
    *,
    output: str | int | None = None,
) -> str:
    """Returns one text as HTML, with each word coloured by its evidence. A notebook shows it.

    Red speaks for the output, and blue against it. The strongest words are bold too, and in italics
    if against. For a softmax, evidence is measured from its mean over the classes.

    Args:
        explanation: One row, from a `TextClassifier`, `ContextualPooling` over steps, or a bag of
            words. If the model read a string, that string is shown as it was typed.
        tokens: For other models: the text or its words, or what to show for each step. By default,
            the vocabulary's words. A bag of words needs them, and matches attributes by name.
        output: A name or position. By default, the predicted class.
    """
    parts = drawing.one_row(explanation)
    tokens = tokens.split() if isinstance(tokens, str) else tokens
    if parts.texts is not None and (
        tokens is None or list(tokens) == parts.texts.strings[0].split()
    ):
        words, gaps, values = as_typed(parts, parts.texts)
    else:
        words, values = by_step(parts, tokens) if parts.place_shape else _bag(parts, tokens)
        gaps = ["", *[" "] * len(words)]
    view = RowView(parts, output)
    sizes = parts.family.centre(values) @ view.signs
    largest = np.abs(sizes).max(initial=0) or 1
    marked = [
        _span(w, size / largest, view.write(size)) for w, size in zip(words, sizes, strict=True)
    ]
    text = "".join(escape(gap) + one for gap, one in zip(gaps, [*marked, ""], strict=True))
    key = f"{_span(f'for {view.output}', 1, '')} {_span('against', -1, '')}"
    key += f". The strongest colour is {view.write(largest).lstrip('+')}"
    key += ", measured from the mean over the classes." if parts.family.is_relative else "."
    key = key if words else "The text has no words, so the prediction is the bias alone."
    notes = [view.headline, parts.caveat, None if parts.offset is None else describe_shares(parts)]
    return Html(
        '<div class="tex2jax_ignore mathjax_ignore" style="color:#111;background:#fff;padding:8px">'
        + "".join(f"<p>{escape(note)}</p>" for note in notes if note)
        + f'<p dir="auto" style="{_TEXT_STYLE}">{text}</p>'
        + f'<p style="font-size:small">{key}</p></div>'
    )


def _span(word: object, share: float, title: str) -> str:
    colour = f"rgba({_FOR if share > 0 else _AGAINST},{0.85 * abs(share):.2f})"
    style = f"background:{colour};border-radius:3px;padding:1px 2px"
    text = escape(str(word))
    if abs(share) >= 0.5:  # these tags survive where styles are dropped, as on GitHub
        text = f"<b>{text}</b>" if share > 0 else f"<b><i>{text}</i></b>"
    return f'<span style="{style}" title="{title}">{text}</span>'


def as_typed(parts: Parts, texts: Texts) -> tuple[list[str], list[str], Array]:
    """The words that the model read, the text around them, and the words' (words, outputs) values.

    A term of several words shares its value among them.
    """
    text, terms = texts.strings[0], texts.terms()
    if parts.place_shape:
        values = parts.summands()[0, : len(terms)]
    else:
        columns = {name: position for position, name in enumerate(parts.names.attributes)}
        values = _shared(parts, [columns.get(one.name, columns.get("[UNK]", -1)) for one in terms])
    spans, first = np.unique(np.reshape([w[1:] for w in texts.words[0]], (-1, 2)), True, axis=0)
    overlaps = texts.overlaps()[first, : len(values)]
    spans, overlaps = spans[overlaps.any(axis=1)], overlaps[overlaps.any(axis=1)]
    cuts = [0, *np.maximum.accumulate(spans.ravel()), len(text)]
    runs = [text[start:stop] for start, stop in itertools.pairwise(cuts)]
    return runs[1::2], runs[::2], overlaps / overlaps.sum(axis=0).clip(1) @ values


def by_step(parts: Parts, tokens: Iterable | None) -> tuple[list[Any], Array]:
    present = parts.extras()["mask"]()[0]
    if present.ndim != 1:
        raise ValueError("This explanation is of an image. Use `plot_overlay`.")
    terms = parts.terms((0,))
    names, values = list(np.array(terms.names, object)[present]), terms.contributions[present]
    found = None if tokens is None else _pieces.match(names, list(tokens))
    if found is None:
        words = names if tokens is None else [str(token) for token in tokens]
        if len(words) == len(present):
            words = list(itertools.compress(words, present))
        if len(words) != present.sum():
            raise ValueError(
                f"`tokens` needs one entry for each of the {present.sum()} steps that are not "
                f"padding, or words that the model's tokens spell. Received {len(words)}. Split "
                "the text as the model does, or leave `tokens` out."
            )
        found = _pieces.join(words)
    words, owners = found
    return words, (owners == np.arange(len(words))[:, None]) @ values


def _bag(parts: Parts, tokens: Iterable | None) -> tuple[list[Any], Array]:
    names = list(enumerate(parts.names.attributes))
    columns = {name.lower(): i for i, name in names} | {name: i for i, name in names}
    words = [] if tokens is None else list(tokens)
    known = (
        [columns[one] for one in _pieces.spellings(str(word)) if one in columns] for word in words
    )
    return words, _shared(parts, [next(iter(one), -1) for one in known])


def _shared(parts: Parts, columns: list[int]) -> Array:
    """Shares a word's contribution among its occurrences. The column -1 has none."""
    found = np.array(columns, int)
    if parts.has_steps or not (found >= 0).any():
        raise ValueError(
            "Highlighting needs an explanation of ContextualPooling; or a bag of words that are "
            "named by `attribute_names`, with the text as `tokens`."
        )
    shares = (found >= 0) / np.bincount(found + 1)[found + 1]
    return parts.contributions()[0, found] * shares[:, None]


def plot_neighbourhoods(
    explanation: Explanation,
    word: str,
    *,
    output: str | int | None = None,
    max_phrases: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draws one word's mean weight after each of the words that most often come before it.

    Args:
        explanation: Many texts, from `ContextualPooling` over token ids.
        word: One of the `attribute_names`.
        output: A name or position. Needed if there are several outputs.
        max_phrases: How many preceding words to show.
        ax: Where to draw. By default, a new figure.
    """
    parts = parts_of(explanation)
    if not isinstance(parts, PlaceParts) or parts.token_ids is None:
        raise ValueError("This plot needs an explanation of ContextualPooling over token ids.")
    names, chosen = parts.names.attributes, required_output(parts, output)
    is_word = parts.is_place & (parts.attributes == (names.index(word) if word in names else -1))
    if not is_word.any():
        raise ValueError(f"No text has the word {word!r}. See `importance()` for those that occur.")
    rows = is_word.any(axis=1)
    parts, is_word = parts.take(rows), is_word[rows]
    drawing.require_finite(parts)
    before = np.pad(parts.attributes * parts.is_place, ((0, 0), (1, 0)))[:, :-1][is_word]
    weights = parts.family.centre(parts.place_scores()[is_word]) @ chosen.signs
    table = pd.Series(weights).groupby(before).agg(["mean", "size"])
    table = table.nlargest(_checks.integer("max_phrases", max_phrases), "size").sort_values("mean")
    labels = [f"{names[i] if i else '(start)'} {word} ({n:,})" for i, n in table["size"].items()]
    ax = drawing.axes(ax, 7, drawing.list_height(labels))
    colours = np.where(table["mean"] > 0, drawing.RAISES, drawing.LOWERS)
    ax.barh(range(len(table)), table["mean"], color=colours)
    ax.axvline(0, color="black", linewidth=0.8)
    drawing.name_ticks(ax.yaxis, labels)
    x = drawing.with_units(f"Mean weight toward {chosen.name}", parts.family.wording.units)
    return drawing.label(ax, f'The weight of "{word}" after other words', x, "Phrase (occurrences)")
