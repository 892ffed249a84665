"""Checks an estimator's parameters and the arguments of `fit`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks
from cen._table import reading, spelling
from cen._table.coders import Numeric
from cen._table.columns import Columns, select
from cen._types import Array, ArrayLike, Table
from cen.estimators._fitting.trainer import Method, Settings
from cen.estimators._inputs.fitting import InputColumn
from cen.estimators._selection.candidates import Role
from cen.estimators._selection.likelihood import Sample
from cen.inputs._columns import Input

_CURVES = ("auto", "additive")
_NETWORKS = {"deterministic": False, "dictionary": True, "variational": True}  # with attention
_MIN_GROUPS = 8
_NO_LABELS = ("", "?", "nan", "null", "n/a", "#n/a", "<na>")  # "none" and "NA" may be classes


def check_rows(table: pd.DataFrame | Array, y: Any) -> None:
    count = len(y) if hasattr(y, "__len__") else len(np.atleast_1d(np.asarray(y)))
    if count != len(table):
        raise ValueError(
            "X and y have inconsistent numbers of samples: they need one entry for each row. "
            f"Received {len(table)} and {count}."
        )


def require_complete(y: Table) -> None:
    array = np.asarray(y)
    missing = pd.isna(array) | np.ma.getmask(y)
    if array.dtype.kind in "OU":
        missing |= np.isin(np.char.lower(np.char.strip(array.astype(str))), _NO_LABELS)
    missing = missing.reshape(len(array), -1).any(axis=1)
    if missing.any():
        raise ValueError(
            "The target y is missing (NaN, blank or '?') at positions"
            f" {_checks.listing(np.flatnonzero(missing))}. Drop those rows."
        )


def read_rows(X: Table, y: Table, estimator: object, **others: Any) -> tuple[Any, ...]:
    """The table, `y` and the others that have an entry for each row, without any empty rows."""
    _checks.same_rows(X=X, y=y, **others)
    table, y = reading.as_frame(X, estimator), reading.to_pandas(y)
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    check_rows(table, y)
    each = [table, y, *map(reading.to_pandas, others.values())]
    if (is_empty := reading.is_blank(table, bool(getattr(estimator, "inputs", None)))).any():
        is_empty &= reading.is_blank(pd.DataFrame(y))
    if not is_empty.any() or is_empty.all():
        return tuple(each)
    return tuple(_take(one, ~is_empty) for one in each)


def by_target(y: Table, names: Sequence[str]) -> Table:
    """Several targets in the fit's order, if they have its names."""
    y, names = reading.to_pandas(y), list(names)
    if isinstance(y, pd.DataFrame) and len(names) > 1 and spelling.find_headers(names, y):
        return reading.by_header(y, names)[names]
    return y


def _take(values: Any, rows: Array) -> Any:
    if np.shape(values)[:1] != rows.shape:  # None, or wrong in a way that its own check names
        return values
    return values[rows] if hasattr(values, "shape") else np.array(values, object)[rows]


def weigh_rows(table: pd.DataFrame, sample_weight: Any, counts: Any) -> tuple[Array, Array]:
    """The training rows' weights and counts."""
    weights = row_weights(sample_weight, len(table))
    if counts is None:
        _refuse_counts(weights, table)
    counts = _row_counts(counts, len(table))
    return row_weights(weights * (counts > 0), len(table)), counts


def row_weights(sample_weight: ArrayLike | None, rows: int) -> Array:
    weights = np.ones(rows) if sample_weight is None else np.array(np.asarray(sample_weight), float)
    if weights.shape != (rows,):
        raise ValueError(
            f"`sample_weight` needs one number for each of the {rows} rows. "
            f"Received shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError("`sample_weight` must be finite, never negative, and not all zero.")
    # Rows that count for nothing in the loss must not set the columns' means and scales either.
    return np.where(weights < 1e-9 * weights.max(), 0, weights)


def _row_counts(counts: ArrayLike | None, rows: int) -> Array:
    values = np.ones(rows) if counts is None else np.array(np.asarray(counts), float)
    is_whole = np.isfinite(values) & (values >= 0) & (values == values.round())
    if values.shape != (rows,) or not is_whole.all() or not values.any():
        raise ValueError(
            f"`counts` needs a whole number, zero or more, for each of the {rows} rows, and not "
            "all zero. For relative weights, use `sample_weight`."
        )
    return values


def row_groups(groups: ArrayLike | None, kept: Array) -> Array | None:
    if groups is None:
        return None
    numbers = np.unique(_checks.groups(groups, len(kept))[kept], return_inverse=True)[1]
    if numbers.max() + 1 < _MIN_GROUPS:
        raise ValueError(
            f"`groups` must hold at least {_MIN_GROUPS} groups, since each counts as one piece of "
            f"evidence. Received {numbers.max() + 1}. Make a few sites a column of X instead."
        )
    return numbers


def _refuse_counts(weights: Array, table: pd.DataFrame) -> None:
    """Refuses large whole numbers, which are seldom weights if rows are few or repeat."""
    is_large = (weights == weights.round()).all() and weights.mean() >= 20 and np.ptp(weights)
    if is_large and (len(table) < 100 or table.astype(str).duplicated().mean() > 0.25):
        raise ValueError(
            "`sample_weight` holds large whole numbers, which look like counts. If they say how "
            "many people each row stands for, pass them as `counts=`. If they are relative "
            "weights, divide them by their mean."
        )


def refuse_time(at: float | None) -> None:
    if at is not None:
        raise ValueError(f"`at` is a time, for survival models. Received: at={at!r}")


def is_verbose(estimator: Any) -> bool:
    return bool(estimator.inputs if estimator.verbose is None else estimator.verbose)


def switch(name: str, given: object) -> bool | None:
    """Reads a switch as True, False, or None for "auto"."""
    if isinstance(given, bool | np.bool_):
        return bool(given)
    if not (isinstance(given, str) and given == "auto"):
        raise ValueError(f'`{name}` must be "auto", True or False. Received: {given!r}')
    return None


def settings(estimator: Any, columns: Columns, sample: Sample) -> Settings:
    signs = _sign_table(estimator.signs, columns, len(sample.tie), sample.family.is_relative)
    roles = _roles(columns, estimator.unpenalized, None if signs is None else signs @ sample.tie)
    method, encoder = _method(estimator.encoder, bool(columns.context), signs is not None)
    keep_network = switch("keep_network", estimator.keep_network)
    if columns.inputs:
        if not has_curves(estimator.encoder):
            raise ValueError("With `inputs`, the columns get a glass box. Leave `encoder` out.")
        method = "additive"
    elif keep_network and method == "additive":
        raise ValueError('`keep_network=True` needs a context, `encoder="auto"` and no `signs`.')
    in_context = np.array([label in columns.context for label in columns.attributes], bool)
    return Settings(
        roles=roles,
        in_context=in_context[columns.column_of] & (signs is None or ~signs.any(axis=1)),
        members=_checks.integer("n_estimators", estimator.n_estimators),
        method=method,
        encoder=encoder,
        keep_network=keep_network,
        hidden_units=_widths(estimator.hidden_units),
        shrinkage=_checks.non_negative("shrinkage", estimator.shrinkage),
        learning_rate=_checks.non_negative("learning_rate", estimator.learning_rate),
        batch_size=_checks.integer("batch_size", estimator.batch_size, minimum=2),
        max_epochs=_checks.integer("max_epochs", estimator.max_epochs),
        signs=signs,
        verbose=is_verbose(estimator),
        rng=_generator(estimator.random_state),
    )


def read_inputs(
    inputs: object, context: Any, table: pd.DataFrame, kept: Array
) -> dict[Any, InputColumn]:
    """The columns of texts, photos and series, with the checked cells of the rows that are kept."""
    found, labels = {}, list(table.columns)
    is_chosen = context is not None and np.shape(context) != (0,)
    changing = (
        labels if context is None else select("context", context, labels) if is_chosen else []
    )
    for label, kind in named_inputs(inputs, labels).items():
        reader = kind.reader(f"column {label}" if isinstance(label, int) else str(label))
        cells = reader.read(table[label])[kept]
        if all(cell is None for cell in cells):
            raise ValueError(f"The column {reader.name!r} has only missing values. Drop it.")
        found[label] = InputColumn(reader, cells, kind.train, label in changing)
    return found


def named_inputs(inputs: object, labels: list[Any]) -> dict[Any, Input]:
    given = {} if inputs is None else inputs
    if not (isinstance(given, Mapping) and all(isinstance(one, Input) for one in given.values())):
        raise TypeError(
            "`inputs` must be a dict from a column to a Text, an Image or a Series, such as "
            f'{{"title": cen.inputs.Text()}}. Received: inputs={inputs!r:.200}'
        )
    return {select("inputs", [key], labels)[0]: one for key, one in given.items()}


def _roles(columns: Columns, unpenalized: Any, signs: Array | None) -> list[Role]:
    is_empty = unpenalized is None or np.shape(unpenalized) == (0,)
    treatments = [] if is_empty else select("unpenalized", unpenalized, columns.labels)
    if strays := [label for label in treatments if label not in columns.attributes]:
        raise ValueError(f"`unpenalized` names {_checks.listing(strays)}. Add it to `attributes`.")
    positions = {label: position for position, label in enumerate(columns.attributes)}
    column_of, context, result = columns.column_of, set(columns.context), []
    for label, coder in columns.coders.items():
        position, own = positions.get(label, -1), None
        if signs is not None and position >= 0:
            own = signs[np.searchsorted(column_of, position)]
        role = Role(
            name=coder.name,
            scales=np.array(coder.scales),
            is_numeric=isinstance(coder, Numeric),
            mean=coder.mean if isinstance(coder, Numeric) else 0.0,
            is_context=label in context,
            position=position,
            is_treatment=label in treatments,
            signs=own if own is not None and own.any() else None,
        )
        result.append(role)
    return result


def _generator(random_state: object) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        random_state = _checks.integer("random_state", random_state, minimum=0)
    return np.random.default_rng(random_state)


def _widths(hidden_units: int | Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(hidden_units) if np.iterable(hidden_units) else (hidden_units,)
    if not sizes:
        raise ValueError("`hidden_units` needs at least one layer, as in `(64,)`.")
    return tuple(_checks.integer("hidden_units", size) for size in sizes)


def signed(signs: Mapping | None, labels: list[Any]) -> list[Any]:
    """The labels of the columns that have a sign."""
    if signs is not None and not isinstance(signs, Mapping):
        raise ValueError(f'`signs` must be a dict, such as {{"age": 1}}. Received: signs={signs!r}')
    return [select("signs", [key], labels)[0] for key, one in (signs or {}).items() if np.any(one)]


def has_curves(encoder: str) -> bool:
    """Whether an estimator with this encoder is additive, at least in part."""
    return _checks.choice("encoder", encoder, (*_CURVES, *_NETWORKS)) in _CURVES


def _method(encoder: str, has_context: bool, has_signs: bool) -> tuple[Method, str]:
    """The kind of fit, and the encoder of any network in it."""
    if not has_context or (has_curves(encoder) and (has_signs or encoder != _CURVES[0])):
        return "additive", ""
    if has_curves(encoder):
        return "blend", "deterministic"
    if has_signs and not _NETWORKS[encoder]:
        raise ValueError('`signs` needs attention. Use `encoder="auto"`, or else `"dictionary"`.')
    return "network", encoder


def _sign_table(signs: Any, columns: Columns, outputs: int, is_relative: bool) -> Array | None:
    """(attributes, outputs): the weights' signs, or None without any."""
    table = np.zeros((len(columns.scales), outputs), int)
    for key, sign in (signs or {}).items():
        label = select("signs", [key], columns.labels)[0]
        if label not in columns.attributes or not isinstance(columns.coders[label], Numeric):
            raise ValueError(f"`signs` names {key!r}, which is not a numeric attribute column.")
        shapes = [(outputs,)] if is_relative else [(outputs,), ()]
        if np.shape(sign) not in shapes or not np.isin(sign, (-1, 0, 1)).all():
            raise ValueError(
                f"A sign is 1, -1 or 0, or a list of {outputs} such, one for each output. "
                "Three or more classes need the list, because only differences between classes "
                f"matter. Received {sign!r} for {key!r}"
            )
        table[np.searchsorted(columns.column_of, columns.attributes.index(label))] = sign
    return table if table.any() else None
