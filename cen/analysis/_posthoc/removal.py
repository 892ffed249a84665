"""Takes parts out of a model's raw input, and runs the whole model again."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cen import _checks
from cen._explain.keras_rows import KerasRows
from cen._explain.subject import Subject
from cen._types import Array
from cen.explanations._linear_parts import LinearParts
from cen.explanations._view import choose_output, leading_cause, output_choices
from cen.inputs import _partitions
from cen.inputs._rows import dense

_MAX_PARTS, _COPY_ELEMENTS = 2000, 2**24


class Removal:
    """Finds which input to cut, and how the others follow from it.

    Attributes:
        is_context_fixed: Whether parts come out of the attributes alone, while the context stays.
    """

    def __init__(
        self, subject: Subject, attributes_from: Any, baseline: Any, grid: int = 4
    ) -> None:
        self.subject, self.input = subject, subject.input
        sample = self.input.take(slice(None, None, -(-self.input.count // 16)))
        self.example = subject.explain(sample)
        if self.example.has_steps:
            raise ValueError(
                "Removal needs one prediction for each row, and this layer makes one for each "
                "step. For one label a row, use ContextualPooling."
            )
        self.position, self.followers = self._find_source(sample, attributes_from)
        self.partition = self.input.partition(self.position, baseline, grid)
        row = self.input.take([0])
        cut = {
            *self.partition.keeping(row, np.ones((1, len(self.partition.names(row))), bool)),
            *self.followers,
        }
        self.is_context_fixed = False
        if len(cut) == len(sample):
            return
        rolled = subject.explain([np.roll(a, int(i in cut), axis=0) for i, a in enumerate(sample)])
        self.is_context_fixed = all(
            np.array_equal(getattr(rolled, name, 0), getattr(self.example, name, 0))
            for name in ("codes", "place_bias", "offset")
        )

    def _find_source(
        self, sample: list[Array], function: Callable | None
    ) -> tuple[int, dict[int, Callable[..., Any]]]:
        """The raw input's position, and for each input that follows from it, how."""
        if self.example.inputs:  # one partition covers the whole table
            return 0, {}
        if function is not None:
            return _match(sample, function)
        source, most = 0, 0  # the input that the attributes depend on most
        for position, array in enumerate(sample if len(sample) > 1 else ()):
            changed = [*sample[:position], np.roll(array, 1, axis=0), *sample[position + 1 :]]
            count = np.sum(self.subject.explain(changed).attributes != self.example.attributes)
            source, most = (position, count) if count > most else (source, most)
        # A mask beside token ids changes the attributes too.
        if isinstance(self.input, KerasRows) and self.input.reads_ids and sample[source].ndim == 2:
            alike = [i for i, one in enumerate(sample) if one.shape == sample[source].shape]
            if np.isin(sample[source], (0, 1)).all():
                source = max(alike, key=lambda i: sample[i].dtype.kind in "iu" and sample[i].max())
        same = (i for i, one in enumerate(sample) if np.array_equal(one, sample[source]))
        return source, {position: np.asarray for position in same if position != source}


def _match(sample: list[Array], function: Callable) -> tuple[int, dict[int, Callable[..., Any]]]:
    errors = []
    for source, array in enumerate(sample):
        try:
            derived = dense(function(array))
        except Exception as error:  # it may be meant for another input
            errors.append(f" On input {source} it raised {error!r}.")
            continue
        for target, given in enumerate(sample):
            is_alike = derived.shape == given.shape and given.dtype.kind in "biuf"
            if target != source and is_alike and np.allclose(derived, given, rtol=1e-3, atol=1e-3):
                return source, {target: function}
    raise ValueError(
        "`attributes_from` must turn a batch of the model's context input into its attributes "
        f"input, with the same scaling, and it reproduced none of the inputs.{''.join(errors)}"
    )


class RowRemoval:
    """One row, and the single score that is followed as its parts go."""

    def __init__(self, removal: Removal, row: int, output: str | int | None = None) -> None:
        self.removal, self.subject, self.arrays = (
            removal,
            removal.subject,
            removal.input.take([row]),
        )
        self.names = removal.partition.names(self.arrays)
        if len(self.names) > _MAX_PARTS:
            raise ValueError(
                f"The row at position {row} has {len(self.names):,} {removal.partition.noun}s, and "
                f"removal takes at most {_MAX_PARTS:,}. Give images their own shape, or shorten it."
            )
        self.parts = self.subject.explain(self.arrays)
        if len(self.parts.bad_rows()):
            raise ValueError(f"The row at position {row} holds NaN or infinity. Impute or drop it.")
        self.direction = self._direction(output)

    def __len__(self) -> int:
        return len(self.names)

    def labels(self, vocabulary: Sequence[str] | None = None) -> list[Any]:
        if not isinstance(self.removal.partition, _partitions.Tokens):
            return self.names
        if vocabulary is None and self.parts.token_ids is not None:
            vocabulary = self.parts.names.attributes
        return self.names if vocabulary is None else [vocabulary[int(one)] for one in self.names]

    def explain(self) -> Array:
        """All that a user's own explanation of this row takes."""
        return self.subject.explain(self.arrays).summands()

    def inputs(self, kept: Array) -> list[Array]:
        removal = self.removal
        changed = removal.partition.keeping(self.arrays, kept)
        for position, function in removal.followers.items():
            changed[position] = dense(function(changed[removal.position]))
        return [
            changed[i] if i in changed else one.repeat(len(kept), 0)
            for i, one in enumerate(self.arrays)
        ]

    def all_scores(self, kept: Array) -> Array:
        size = max(1, _COPY_ELEMENTS // sum(one.size for one in self.arrays))
        pieces = (kept[start : start + size] for start in range(0, len(kept), size))
        return np.concatenate([self.subject.scores(self.inputs(piece)) for piece in pieces])

    def scores(self, kept: Array) -> Array:
        """(copies,): the scores for a (copies, parts) mask."""
        distinct, places = np.unique(np.asarray(kept, bool), axis=0, return_inverse=True)
        return (self.all_scores(distinct) @ self.direction)[places.ravel()]

    def _direction(self, output: str | int | None) -> Array:
        """The direction to the predicted class; for a number, away from the empty row's score."""
        parts, family = self.parts, self.parts.family
        if output is None and family.has_classes:
            output = output_choices(parts)[parts.predicted_outputs()[0]]
        views, output = parts.views(), leading_cause(parts) if output is None else output
        if output is None and len(views.names) > 1:
            raise ValueError(f"Choose one output with `output=`: {_checks.listing(views.names)}.")
        direction = views.matrix[:, 0]
        if output is not None:
            signs = family.centre(choose_output(parts, output).signs)
            direction = family.cumulative().view(np.eye(len(signs))) @ signs
        if family.has_classes:
            return np.asarray(direction)
        whole, empty = self.all_scores(np.repeat([[True], [False]], len(self), axis=1)) @ direction
        return np.asarray(direction if whole >= empty else -direction)

    @functools.cached_property
    def _without_each(self) -> LinearParts:
        """The explanation of the whole row, and then of the row without each part."""
        return self.subject.explain(self.inputs(~np.eye(len(self) + 1, len(self), -1, dtype=bool)))

    def losses(self) -> Array:
        """(parts,): the score that is lost without each part."""
        parts = self._without_each
        scores = parts.scores() if parts.is_exact else parts.family.to_scores(parts.predict())
        return (scores[0] - scores[1:]) @ self.direction

    def direct_effects(self) -> Array:
        """(parts,): what the row's explanation says that each part adds to the score."""
        return self.all_direct_effects() @ self.direction

    def all_direct_effects(self) -> Array:
        """(parts, outputs): the same for every output."""
        parts = self.parts.layer_view()
        if parts.place_shape:
            return self.over_places() @ parts.summands()[0]
        effects, partition = self._attribute_changes() @ parts.weights()[0], self.removal.partition
        if not isinstance(partition, _partitions.Joined):
            return effects
        evidence = {
            name: one.padded(np.ones(1 + len(one.changed)))[0] for name, one in parts.inputs.items()
        }
        return effects + partition.add_up(self.arrays, evidence, parts.num_outputs)

    def _attribute_changes(self) -> Array:
        attributes = self._without_each.attributes
        return np.asarray(attributes[0] - attributes[1:], float)

    def reaches_attributes(self) -> Array:
        """(parts,): whether each reaches the attributes, and is not read by the context alone."""
        if self.parts.place_shape:
            return np.ones(len(self), bool)
        return np.any(self._attribute_changes(), axis=1)

    def over_places(self) -> Array:
        """(parts, places): how much of each place goes with each part."""
        cut, ids = self.removal.partition, self.parts.token_ids
        if ids is not None and self.parts.texts is None:  # whichever ids became fewer, however made
            after = self._without_each.attributes
            counts = np.array([np.bincount(one, minlength=ids.max() + 1)[ids[0]] for one in after])
            return ((counts[0] - counts[1:]) / counts[0].clip(1)).clip(0) * (ids[0] != 0)
        is_known = self.parts.texts is not None or not isinstance(cut, _partitions.Strings)
        if is_known and (found := cut.cover(self.arrays, self.parts.place_shape)) is not None:
            return found
        raise ValueError(
            f"The layer's places cannot be matched to the input's {cut.noun}s. Give the model "
            "token ids, an image or a sequence whose parts line up with its places."
        )


def correlation(direct: Array, losses: Array) -> float:
    """Pearson's r. Saying nothing where something happens counts as 0; NaN means nothing to say."""
    if len(direct) < 3 or np.ptp(losses) <= 1e-6 * (1 + np.abs(losses).max()):
        return np.nan
    return float(np.corrcoef(direct, losses)[0, 1]) if np.ptp(direct) > 1e-12 else 0.0
