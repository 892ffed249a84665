"""All that a fit produces. Predictions, explanations and the Keras model are views of it."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np
import pandas as pd

from cen import _checks
from cen._additive.model import CHUNK, Additive
from cen._additive.sharing import Layout
from cen._families import resolve
from cen._linear.traits import FREE, SHARED
from cen._table.coders import Numeric
from cen._table.columns import Columns, Encoded
from cen._types import Array
from cen.estimators._fitting.ensemble import Ensemble, set_atoms
from cen.estimators._inputs.explaining import with_inputs
from cen.estimators._inputs.model import InputModel
from cen.estimators._selection.fitting import Findings
from cen.explanations._additive_parts import AdditiveParts
from cen.explanations._labels import Labels
from cen.explanations._parts import Names
from cen.explanations._table_parts import TableParts
from cen.layers._additive_codes import AdditiveCodes

# What the context affects, from least to most, and what an explanation then says.
EFFECTS = {
    "none": "All rows share one global model: the context did not clearly help",
    "bias": "All rows share one set of weights: the context clearly helped only the bias",
    "weights": None,
}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """What the training targets were."""

    family: Any
    classes: Array | None = None  # of two, the positive one comes last
    columns: tuple[str, ...] | None = None  # of a regression's targets, or of several labels
    is_flat: bool = False  # those had one dimension
    is_proportional: bool = False  # explanations have one output for each cause

    @classmethod
    def of_classes(cls, classes: Array) -> "Outcome":
        return cls(family=resolve("softmax" if len(classes) > 2 else "sigmoid"), classes=classes)

    @property
    def has_labels(self) -> bool:
        """Whether a row has several yes-or-no labels."""
        return bool(self.family.has_classes and self.classes is None)

    @property
    def names(self) -> Any:
        """The names of the outputs, as `cen.explain` takes them."""
        if self.classes is None:
            return self.columns
        return [str(one) if isinstance(one, str) else f"class {one}" for one in self.classes]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fitted:
    """A fitted model: an additive one, an ensemble of networks, or their sum."""

    columns: Columns
    outcome: Outcome
    findings: Findings
    additive: Additive | None = None
    ensemble: Ensemble | None = None
    inputs: dict[Any, InputModel] = dataclasses.field(default_factory=dict)
    effect: str = "none"
    epochs: int = 0
    rows: dict[str, Array] = dataclasses.field(default_factory=dict)  # behind each line of `terms`

    def replace(self, **changes: Any) -> "Fitted":
        return dataclasses.replace(self, **changes)

    @functools.cached_property
    def _layout(self) -> Layout:
        assert self.additive is not None
        return Layout(self.additive)

    @property
    def has_network(self) -> bool:
        return self.ensemble is not None or any(one.is_kept for one in self.inputs.values())

    def encode(self, table: pd.DataFrame, verbose: bool = False) -> Encoded:
        """The table's columns as numbers, and what the models make of its inputs."""
        encoded = self.columns.encode(table)
        cells = {label: one.reader.read(table[label]) for label, one in self.inputs.items()}
        return self.with_cells(encoded, cells, verbose)

    def with_cells(
        self, encoded: Encoded, cells: dict[Any, Array], verbose: bool = False
    ) -> Encoded:
        readings = {label: self.inputs[label].weigh(one, verbose) for label, one in cells.items()}
        return dataclasses.replace(encoded, inputs=readings)

    @property
    def outputs(self) -> int:
        if self.ensemble is None:
            return len(self._layout.model.start)
        return int(self.ensemble.atoms.shape[-1])

    def transformed(self, matrix: Array, shift: Array | float = 0.0) -> "Fitted":
        """A copy with the scores `scores @ matrix + shift`."""
        additive, ensemble = self.additive, self.ensemble
        if additive is not None:
            additive, shift = additive.transformed(matrix, shift), 0.0
        if ensemble is not None:
            ensemble = ensemble.transformed(matrix, shift)
        inputs = {label: one.transformed(matrix) for label, one in self.inputs.items()}
        return self.replace(additive=additive, ensemble=ensemble, inputs=inputs)

    @functools.cached_property
    def shown(self) -> "Fitted":
        """The fit, in the outputs that explanations and the Keras model have.

        Proportional hazards are fitted with a score for each interval too, since risks depend on
        the baseline's error.
        """
        if not self.outcome.is_proportional:
            return self
        family = self.outcome.family
        own = 0 if self.additive is None else self._layout.atoms[-1, -1]
        logs = family.by_cause(
            own + (0 if self.ensemble is None else self.ensemble.atoms[0, -1, -1])
        )
        shown = dataclasses.replace(family, baseline=logs - logs.mean(axis=1, keepdims=True))
        means = np.transpose([*family.causes().values()])
        return self.transformed(means).replace(outcome=Outcome(family=shown))

    def scores(self, encoded: Encoded) -> Array:
        total = encoded.offset
        if self.additive is not None:
            total = total + self.additive.scores(encoded.matrix)
        if self.ensemble is not None:
            total = total + self.ensemble.scores(encoded.context, encoded.attributes)
        for label, one in self.inputs.items():
            total = total + one.scores(encoded.inputs[label], encoded)
        return np.asarray(total)

    def _note(self) -> str | None:
        if self.additive is not None and self.additive.edited:
            return f"Edited after the fit: {_checks.listing(self.additive.edited)}"
        if dropped := [one.reader.name for one in self.inputs.values() if not one.is_kept]:
            return f"Left out, as held-out rows showed no clear gain: {_checks.listing(dropped)}"
        if self.inputs:
            return None
        if self.additive is None or self.ensemble is None:
            return EFFECTS[self.effect]
        part = "the weights and the bias" if self.ensemble.atoms[:, :, :-1].any() else "the bias"
        gain = self.findings.gain
        more = "" if gain is None else f", and explains {gain:+.1%} beside the curves"
        return f"Not a glass box: a network changes {part}{more}"

    def explain(self, encoded: Encoded) -> TableParts:
        codes, atoms, described = [], [], self.columns.described
        fields: dict[str, Any] = {}
        if (ensemble := self.ensemble) is not None:
            codes.append(ensemble.codes(encoded.context))
            atoms.append(ensemble.atoms.reshape(-1, *ensemble.atoms.shape[2:]))
            row_bias = -encoded.attributes @ ensemble.slopes.mean(axis=0)
            fields = {"traits": ensemble.traits, "members": len(ensemble), "row_bias": row_bias}
        if self.additive is None and self.effect != "weights":
            fields["sources"] = (SHARED,) * len(atoms[0])
        if self.additive is not None:
            values = encoded.matrix
            pieces = np.array_split(values, 1 + len(values) // CHUNK)
            codes.insert(0, np.concatenate([self._layout.codes(piece) for piece in pieces]))
            atoms.insert(0, self._layout.atoms)
            fields |= {"traits": FREE, "model": self.additive, "column_values": values}
            fields["own_codes"] = len(atoms[0])
        joined = np.concatenate(atoms)
        parts = (TableParts if self.additive is None else AdditiveParts)(
            **fields,
            family=self.outcome.family,
            attributes=encoded.attributes,
            offset=None if self.columns.exposure is None else encoded.offset,
            codes=np.hstack(codes),
            atoms=joined[:, :-1],
            atom_bias=joined[:, -1],
            note=self._note(),
            names=Names(tuple(coder.name for coder in described)),
            encoded_names=tuple(name for coder in described for name in coder.names),
            raw_values=encoded.raw_values,
            column_of=self.columns.column_of,
            is_numeric=np.array([isinstance(coder, Numeric) for coder in described], bool),
            labels=Labels.of(encoded.index),
        ).named(None, self.outcome.names)
        return with_inputs(parts, self.inputs, encoded) if self.inputs else parts

    def keras_inputs(self, encoded: Encoded) -> list[Array]:
        context = []
        if self.ensemble is not None:
            context += [encoded.context, encoded.attributes[:, self.ensemble.has_slope]]
        if self.additive is not None:
            context.append(encoded.matrix)
        arrays = [np.hstack(context), encoded.attributes]
        if self.columns.exposure is not None:
            arrays.append(encoded.offset)
        return [one.astype("float32") for one in arrays]

    def to_keras(self, head: keras.Layer) -> keras.Model:
        """Builds the layer `head` on the codes of both parts."""
        split = 0 if self.ensemble is None else self.ensemble.keras_width
        width = sum(len(coder.names) for coder in self.columns.coders.values())
        context = keras.Input((split + (0 if self.additive is None else width),), name="context")
        attributes = keras.Input((len(self.columns.scales),), name="attributes")
        pieces = []  # each part's codes and atoms
        if self.additive is not None:
            layer = AdditiveCodes(self.additive, dtype="float32")
            pieces.append((layer(context[:, split:]), self._layout.atoms))
        if self.ensemble is not None:
            pieces.append(self.ensemble.in_keras(context[:, :split]))
        codes, atoms = zip(*pieces, strict=True)
        if self.ensemble is None:
            atoms += (0 * atoms[0][:1],)  # for the 1 that the layer's encoder adds
        offset = None if self.columns.exposure is None else keras.Input((1,), name="offset")
        output = head(attributes, context=keras.ops.concatenate(list(codes), axis=1), offset=offset)
        set_atoms(head, np.concatenate(atoms))
        return keras.Model(
            [one for one in (context, attributes, offset) if one is not None], output
        )
