"""Does the explanation say what removal does, and does the context decide behind its back?"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from cen import _checks
from cen._explain.subject import Subject
from cen._types import Array
from cen.analysis._diagnosis import UNEXAMINED, Finding
from cen.analysis._posthoc.removal import Removal, RowRemoval, correlation
from cen.explanations._evidence_parts import FactoredParts
from cen.explanations._linear_parts import LinearParts
from cen.inputs._partitions import Segments

_REMOVAL = "Does taking a part out cost what the explanation says?"
_SHORTCUT = "Does the context decide through something that the attributes lack?"
_ROWS, _SWAPPED_ROWS, _MAX_PARTS = 30, 1500, 40
_MAX_CLASSES = 100  # that take turns. Of more, each row's own is followed
_GOOD, _FALSE = 0.7, 0.4  # removal correlations


def check_removal(
    subject: Subject, attributes_from: Callable | None, rng: np.random.Generator
) -> list[Finding]:
    try:
        removal = Removal(subject, attributes_from, None)
        finding = _faithfulness(removal, rng)
    except ValueError as error:
        if attributes_from is not None:
            raise
        return [Finding(_REMOVAL, UNEXAMINED, str(error), "Rely on the other checks.")]
    if removal.example.place_shape or removal.example.inputs:  # all that they add is in the open
        return [finding]
    return [finding, _shortcut(removal, rng)]


def _faithfulness(removal: Removal, rng: np.random.Generator) -> Finding:
    if removal.is_context_fixed:
        answer = (
            "Context and attributes are separate inputs, and nothing says how they are related."
        )
        advice = "If the attributes are computed from the context, pass `attributes_from=`."
        return Finding(_REMOVAL, UNEXAMINED, answer, advice)
    pairs, words, example = [], [], removal.example
    for count, position in enumerate(rng.permutation(removal.input.count)[:_ROWS]):
        is_clear = example.family.has_events or example.num_outputs == 1
        is_clear |= example.family.has_classes and example.num_outputs > _MAX_CLASSES
        row = RowRemoval(removal, position, None if is_clear else count % example.num_outputs)
        # A column that only the context reads has no contribution, by design.
        named = row.reaches_attributes() | (removal.partition.noun == "word")
        if any(own.any() for one in example.inputs.values() for own in one.places):
            named = (
                ~named
            )  # the columns are right by construction, and would hide the inputs' faults
        # A row's only part takes all the evidence with it, whatever the model.
        pairs.append(np.stack([row.direct_effects(), row.losses()])[:, named & (len(row) > 1)])
        if removal.partition.noun == "word" and len(row) > 1:
            words += [
                (name, position, *pair)
                for name, pair in zip(row.labels(), pairs[-1].T, strict=True)
            ]
    each = [r for pair in pairs if pair.shape[1] > 5 and not np.isnan(r := correlation(*pair))]
    found = float(np.mean(each)) if 2 * len(each) > len(pairs) else correlation(*np.hstack(pairs))
    noun = removal.partition.noun
    if np.isnan(found):
        return Finding(
            _REMOVAL, UNEXAMINED, f"Too few {noun}s could be removed.", "Rely on the rest."
        )
    answer = f"Each {noun}'s contribution correlates {found:.2f} with the score lost without it."
    answer += _interactions(words)
    figures = {"removal correlation": found}
    if found >= _GOOD:
        return Finding(_REMOVAL, "ok", f"Yes. {answer}", "See `faithfulness` for more.", figures)
    advice = f"Use `ContextualPooling`, with a context that sees only a {noun}'s neighbours."
    if noun == "column":
        advice = "Keep the attributes out of the context, or train with `ConditionalEntropy`."
    elif example.inputs:
        advice = (
            'Trust an input\'s whole line more than its parts. For texts, try `unit="sentence"`.'
        )
    elif isinstance(example, FactoredParts):
        advice = "Trust sums over many parts more than one. Fit on more rows, or train a twin."
    elif example.place_shape:
        advice = "Narrow what the context sees. For images, train with `RemovalConsistency`."
    status, lead = ("problem", "No.") if found < _FALSE else ("caution", "Only roughly.")
    return Finding(_REMOVAL, status, f"{lead} {answer}", advice, figures)


def _interactions(words: list[tuple[Any, int, float, float]]) -> str:
    """Names the words whose removal does the most beyond their evidence, as a negation's does."""
    size = np.std([lost for *_, lost in words]) if words else 0.0
    gaps = sorted(words, key=lambda word: -abs(word[3] - word[2]))[:3]
    found = [
        f"{str(name)!r} in the row at position {row} (evidence {direct:+.2g}, lost {lost:+.2g})"
        for name, row, direct, lost in gaps
        if abs(lost - direct) > max(2 * size, 0.1)
    ]
    return f" Some words interact with others in their text: {'; '.join(found)}." if found else ""


def _shortcut(removal: Removal, rng: np.random.Generator) -> Finding:
    """Gives each row one part of another row's context, and sees if the prediction follows it."""
    arrays = removal.input.take(rng.permutation(removal.input.count)[:_SWAPPED_ROWS])
    whole, pulls, unread = removal.subject.explain(arrays), {}, []
    for position, array in enumerate(arrays):
        if np.array_equal(array, whole.attributes):
            continue
        cut = (
            removal.partition if position == removal.position else removal.input.partition(position)
        )
        if not isinstance(cut, Segments) or len(cut.labels) > _MAX_PARTS:
            unread.append(cut.noun)
            continue
        least = 0.005 if cut.place_axes else 0.1  # a column may rightly shift the base rate
        for part, label in enumerate(cut.labels):
            inside = np.broadcast_to(cut.segments == part, array.shape[1:])
            if not _is_known(array[:, inside], whole.attributes):
                pull = _donor_influence(removal.subject, arrays, whole, position, inside)
                if pull.mean() > max(least, 3.5 * pull.std() / len(pull) ** 0.5):
                    pulls[label] = float(pull.mean())
    if pulls:
        names = sorted(pulls, key=lambda name: -pulls[name])
        answer = (
            f"Yes: {_checks.listing(names, 4)}. Given only another row's {names[0]!r}, a "
            f"prediction moves {pulls[names[0]]:.0%} of the way to that row's, and no "
            "contribution shows why."
        )
        advice = (
            "Look at what is there. If it is a stamp or a leak, remove it and train again. If it "
            "is fair evidence, make it an attribute, or use `ContextualPooling` or an `offset`."
        )
        return Finding(
            _SHORTCUT, "caution", answer, advice, {"pull of the context": pulls[names[0]]}
        )
    if unread:
        answer = f"The context's {unread[0]}s are too many to swap between rows one by one."
        return Finding(_SHORTCUT, UNEXAMINED, answer, "Look at the context yourself.")
    advice = "A shortcut that is spread out passes this check."
    return Finding(_SHORTCUT, "ok", "No single part of the context does.", advice)


def _donor_influence(
    subject: Subject, arrays: list[Array], whole: LinearParts, position: int, inside: Array
) -> Array:
    """(rows,): how much of the way to a donor's prediction the donor's part takes a row's.

    It is measured against the way to an unrelated row's, since any change lowers confidence.
    """
    family, own, total = whole.family, whole.predict(), np.zeros(len(whole))
    full = family.distance(own, np.roll(own, 1, axis=0)).mean() - family.distance(own, own).mean()
    for shift in (1, 3, 5):
        swapped = np.where(inside, np.roll(arrays[position], shift, axis=0), arrays[position])
        changed = subject.explain([*arrays[:position], swapped, *arrays[position + 1 :]])
        is_exposure = family.has_exposure and not np.array_equal(changed.offset, whole.offset)  # type: ignore[arg-type]
        if is_exposure or not (full > 0 and np.allclose(changed.attributes, whole.attributes)):
            break
        predicted = changed.predict()
        for sign, donors in ((1, shift), (-1, shift + 1)):
            other = np.roll(own, donors, axis=0)
            total += sign * (family.distance(own, other) - family.distance(predicted, other))
    return total / (3 * full) if full > 0 else total


def _is_known(part: Array, attributes: Array) -> bool:
    """Whether the attributes predict most of this part of the context, on held-out rows."""
    if part.dtype == object:  # a table's column, perhaps of levels
        part = pd.get_dummies(pd.DataFrame(part).infer_objects()).to_numpy(float)
    part, half = np.nan_to_num(part.astype(float))[:, :: -(-part.shape[1] // 200)], len(part) // 2
    scaled = attributes / (attributes.std() or 1)
    fitted = Ridge(1 + scaled.shape[1] / 10).fit(scaled[:half], part[:half]).predict(scaled[half:])
    error = np.square(fitted.reshape(part[half:].shape) - part[half:]).mean()
    return bool(error < 0.5 * part.var(axis=0).mean())
