"""Checks an estimator's parameters and the arguments of `fit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cen import _checks
from cen._families import Family
from cen._table.columns import Columns, Numeric, select
from cen._types import Array
from cen.estimators._fitting.network import private_seed
from cen.layers._encoders import Encoder, can_export, get_encoder, traits_of


def check_rows(table: pd.DataFrame | Array, y: Any) -> None:
    count = len(y) if hasattr(y, "__len__") else len(np.atleast_1d(np.asarray(y)))
    if count != len(table):
        raise ValueError(
            "X and y have inconsistent numbers of samples: they need one entry for each row. "
            f"Received {len(table)} and {count}."
        )


def check_order(X: Any, **others: Any) -> None:
    for name, values in others.items():
        _checks.same_order(getattr(X, "index", None), values, name)


def require_complete(y: Any) -> None:
    array = np.asarray(y)
    missing = pd.isna(array).reshape(len(array), -1).any(axis=1)
    if missing.any():
        raise ValueError(
            "The target y is missing (NaN) at positions"
            f" {_checks.listing(np.flatnonzero(missing))}. Drop those rows. If the file has empty"
            ' rows, use `table.dropna(how="all")`.'
        )


def row_weights(sample_weight: Any, rows: int) -> Array:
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


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        random_state = _checks.integer("random_state", random_state, minimum=0)
    return np.random.default_rng(random_state)


def widths(hidden_units: Any) -> tuple[int, ...]:
    sizes = tuple(hidden_units) if np.iterable(hidden_units) else (hidden_units,)
    if not sizes:
        raise ValueError("`hidden_units` needs at least one layer, as in `(64,)`.")
    return tuple(_checks.integer("hidden_units", size) for size in sizes)


def encoder(given: Any, has_signs: bool) -> Encoder:
    """An encoder to copy. The user's own object is left untouched."""
    if isinstance(given, str) and given == "auto":
        given = "dictionary" if has_signs else "deterministic"
    with private_seed(0):
        result = given if isinstance(given, Encoder) else get_encoder(given)
        is_usable = can_export(result)
    if not is_usable:
        raise ValueError(
            "Estimators predict in NumPy, so they take the deterministic encoder, or a dictionary "
            "or variational one with softmax attention over two or more atoms. A mixture's "
            "explanation would not be exact. "
            f"For the others, use `cen.layers`. Received: encoder={given!r}"
        )
    if has_signs and not traits_of(result).is_convex:
        raise ValueError('`signs` needs attention. Use `encoder="auto"` or `"dictionary"`.')
    return result


def sign_table(signs: Any, columns: Columns, family: Family, outputs: int) -> Array | None:
    """(attributes, outputs), or None without signs."""
    if signs is not None and not isinstance(signs, Mapping):
        raise ValueError(f'`signs` must be a dict, such as {{"age": 1}}. Received: signs={signs!r}')
    table = np.zeros((len(columns.scales), outputs), int)
    for key, sign in (signs or {}).items():
        label = select("signs", [key], columns.labels)[0]
        if label not in columns.attributes or not isinstance(columns.coders[label], Numeric):
            raise ValueError(f"`signs` names {key!r}, which is not a numeric attribute column.")
        shapes = [(outputs,)] if family.is_relative else [(outputs,), ()]
        if np.shape(sign) not in shapes or not np.isin(sign, (-1, 0, 1)).all():
            raise ValueError(
                f"A sign is 1, -1 or 0, or a list of {outputs} such, one for each output. "
                "Three or more classes need the list, because only differences between classes "
                f"matter. Received {sign!r} for {key!r}"
            )
        table[np.searchsorted(columns.column_of, columns.attributes.index(label))] = sign
    return table if table.any() else None
