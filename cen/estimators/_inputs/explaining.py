"""Adds the inputs' lines to the explanation of a table's columns."""

from collections.abc import Hashable, Mapping

import numpy as np

from cen._linear.traits import SHARED
from cen._table.columns import Encoded
from cen._types import Array
from cen.estimators._inputs.model import InputModel, Reading
from cen.explanations._input_evidence import InputEvidence
from cen.explanations._mixed_parts import MixedParts
from cen.explanations._table_parts import TableParts
from cen.inputs import _reader


def with_inputs(
    parts: TableParts, models: Mapping[Hashable, InputModel], encoded: Encoded
) -> MixedParts:
    columns, rows, count = encoded.columns, len(parts), len(models)
    width = parts.attributes.shape[1] + count
    codes, atoms, sources = [parts.codes], [np.pad(parts.atoms, [(0, 0), (0, count), (0, 0)])], []
    row_bias, shown, evidence = np.zeros((rows, parts.num_outputs)), [], {}

    def add(source: str, where: Array, loadings: Array, changes: Array, matrix: Array) -> None:
        """Codes and atoms for (rows, directions, n) changes of the weights at `where`."""
        own = np.zeros((*changes.shape[1:], width, matrix.shape[1]))
        own[:, :, where] = np.einsum("dk,no->kndo", loadings, matrix)
        codes.append(changes.reshape(rows, -1))
        atoms.append(own.reshape(-1, *own.shape[2:]))
        sources.extend([source] * len(atoms[-1]))

    for place, (label, model) in enumerate(models.items(), width - count):
        reading, name, first = encoded.inputs[label], model.reader.name, 1
        shown.append(
            _reader.objects(
                cell if cell is None else model.reader.describe(cell) for cell in reading.cells
            )
        )
        evidence[name] = _evidence(model, reading, encoded)
        if not model.is_kept:
            continue
        add(name, np.array([place]), np.ones((1, 1)), reading.totals[:, :1], model.matrix)
        row_bias += (
            model.constants[0] + np.outer(reading.is_missing, model.missing)
        ) @ model.matrix
        for change in model.changes:
            own = slice(first, first := first + change.loadings.shape[1])
            where = np.flatnonzero(columns.column_of == columns.attributes.index(change.label))
            whole = change.unclipped(encoded)
            damping = np.divide(
                change.regressors(encoded), whole, np.ones_like(whole), where=whole != 0
            )[..., None]
            add(SHARED, where, change.loadings, damping * model.constants[own], model.matrix)
            add(name, where, change.loadings, damping * reading.totals[:, own], model.matrix)
    names = tuple(evidence)
    return parts.as_kind(
        MixedParts,
        attributes=np.hstack([parts.attributes, np.ones((rows, count))]),
        codes=np.hstack(codes),
        atoms=np.concatenate(atoms),
        atom_bias=np.pad(parts.atom_bias, [(0, len(sources)), (0, 0)]),
        row_bias=row_bias,
        names=parts.names._replace(attributes=parts.names.attributes + names),
        encoded_names=parts.encoded_names + names,
        raw_values=np.c_[parts.raw_values.astype(object), np.transpose(shown)],
        column_of=np.append(parts.column_of, len(parts.is_numeric) + np.arange(count)),
        is_numeric=np.append(parts.is_numeric, [False] * count).astype(bool),
        inputs=evidence,
        input_sources=tuple(sources),
    )


def _evidence(model: InputModel, reading: Reading, encoded: Encoded) -> InputEvidence:
    """Each place's evidence, with every change multiplied by the row's own values."""
    places = reading.places
    if model.changes:
        sizes = [1, *(change.loadings.shape[1] for change in model.changes)]
        starts = np.cumsum([0, *sizes[:-1]])
        places = _reader.objects(
            np.add.reduceat(own * values[:, None].astype("float32"), starts, axis=-2)
            for own, values in zip(places, model.regressors(encoded), strict=True)
        )
    return InputEvidence(
        noun=model.reader.noun,
        cells=reading.cells,
        places=places,
        changed=tuple(encoded.columns.coders[change.label].name for change in model.changes),
        matrix=model.matrix,
        missing=model.missing @ model.matrix,
        texts=model.reader.texts(reading.cells),
        channels=model.reader.channel_names(),
    )
