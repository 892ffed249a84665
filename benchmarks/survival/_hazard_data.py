"""Tables with censored times. Each is a list of (X, X_test, y, y_test) splits."""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from benchmarks import _readers as readers
from cen.datasets import _support2


def _read(name):
    return pd.read_csv(readers.data_file(name, f"{name}.csv.gz"))


def _outcomes(time, event):
    return pd.DataFrame({"time": time.astype(float), "event": event.astype(int)})


def splits(name):
    if name in ("metabric", "support-deepsurv"):  # DeepSurv's own split
        table = _read(name)
        X, y = table.filter(regex="^x"), _outcomes(table["duration"], table["event"])
        held = table["split"] == "test"
        return [(X[~held], X[held], y[~held], y[held])]
    if name == "mgus2":
        X, y = readers.mgus2()
    elif name == "pbc":
        table = _read(name)
        X, y = table.loc[:, "trt":], _outcomes(table["time"], table["status"])
    elif name == "support2":
        table = _support2.read_table()
        X, y = table[_support2.columns("baseline")], _outcomes(table["d.time"], table["death"])
    else:
        table = _read(name)
        X, y = table.filter(like="feature"), _outcomes(table["time"], table["label"])
    folds = [
        (X.iloc[a], X.iloc[b], y.iloc[a], y.iloc[b])
        for a, b in KFold(5, shuffle=True, random_state=0).split(X)
    ]
    return folds[: 1 if len(X) > 20_000 else 3 if len(X) > 5000 else 5]


def trial(rng, rows=1000):
    """The table, the outcomes, and each row's true five-year benefit from the treatment."""
    X = pd.DataFrame(
        {
            "age": rng.normal(size=rows),
            "treated": rng.integers(2, size=rows),
            "marker": rng.integers(2, size=rows),
        }
    )
    untreated = 0.15 * np.exp(0.3 * X["age"])
    time = rng.exponential(1 / (untreated * 0.5 ** (X["treated"] * X["marker"])))
    end = rng.uniform(3, 12, rows)
    benefit = np.exp(-5 * untreated * 0.5 ** X["marker"]) - np.exp(-5 * untreated)
    return X, _outcomes(np.minimum(time, end), time < end), benefit
