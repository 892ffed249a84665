"""Cross-validation folds, and attributes from a table, fitted on the training rows only."""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from cen import _checks
from cen._types import Array


def training_rows(count: int, fold: int, num_folds: int, seed: int) -> Array:
    """True for the rows outside the given fold."""
    num_folds = _checks.integer("num_folds", num_folds, minimum=2)
    if _checks.integer("fold", fold, minimum=0) >= num_folds:
        raise ValueError(f"`fold` must be below num_folds={num_folds}. Received: fold={fold}")
    splits = KFold(num_folds, shuffle=True, random_state=seed).split(np.arange(count))
    return np.isin(np.arange(count), list(splits)[fold][0])


def encode(table: pd.DataFrame, train: Array) -> tuple[Array, list[str]]:
    """Turns a table into attributes.

    A number is clipped to its central 99%, imputed with the median and standardised; if it is
    often missing, "name=missing" says where. Any other column becomes 0/1 "name=level" attributes,
    without its commonest level, which is the reference.
    """
    columns: dict[str, pd.Series] = {}
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            column = column.fillna("missing")
            counts = column[train].value_counts().sort_index()
            levels = counts.index.drop(counts.idxmax())
            columns |= {f"{name}={level}": column == level for level in levels}
            continue
        seen = column[train].dropna()
        if seen.nunique() > 1:
            limits = seen.quantile([0.005, 0.995]) if seen.nunique() > 2 else (None, None)
            filled = column.clip(*limits).fillna(seen.median())
            columns[name] = (filled - filled[train].mean()) / (filled[train].std(ddof=0) or 1)
        if 0.01 <= column[train].isna().mean() < 1:
            columns[f"{name}=missing"] = column.isna()
    return pd.DataFrame(columns).to_numpy("float32"), list(columns)
