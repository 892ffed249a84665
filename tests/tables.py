"""Made-up tables for the estimators' tests."""

import numpy as np
import pandas as pd

SMALL = {"n_estimators": 2, "max_epochs": 2, "hidden_units": (8,), "random_state": 0}


def patients(rows=400, seed=0):
    """The dose helps in the north and harms in the south."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(60, 10, rows).round(1),
            "dose": rng.normal(500, 100, rows).round(2),
            "site": rng.choice(["north", "south"], rows),
            "smoker": rng.random(rows) < 0.3,
            "lab": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows).round(3)),
        },
        index=[f"p{i}" for i in range(rows)],
    )
    slope = np.where(table["site"] == "north", -0.02, 0.02)
    score = 0.1 * (table["age"] - 60) + slope * (table["dose"] - 500) + table["lab"].isna()
    return table, score + rng.normal(0, 0.3, rows)


def outcomes(score):
    time = np.random.default_rng(1).exponential(10 * np.exp(-score / 2)).round(2) + 0.01
    return pd.DataFrame({"days": np.minimum(time, 30), "died": time < 30}, score.index)


def sales(rows=1500, seed=0):
    """Three years with a trend of 0.5 a year, a summer, a weekend and an afternoon."""
    rng = np.random.default_rng(seed)
    sold = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(1096 * 24, size=rows), "h")
    table = pd.DataFrame({"sold": sold, "price": rng.normal(size=rows)})
    seasons = -np.cos(sold.dayofyear / 58.1) + (sold.dayofweek > 4) + np.sin(sold.hour / 3.8)
    truth = 0.5 * (sold - sold.min()).days / 365.25 + seasons - table["price"].to_numpy()
    return table, pd.Series(truth + rng.normal(0, 0.2, rows))
