"""Simulated tables in which the effect of the column `w` is known, and `null` has none."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from scipy import special

from cen.estimators import CENClassifier, CENHazard, CENRegressor

EFFECT = 0.5


@dataclasses.dataclass
class Study:
    model: object
    table: pd.DataFrame
    y: object
    truth: float = EFFECT  # the mean effect of `w` on the score, over these rows
    arguments: dict = dataclasses.field(default_factory=dict)  # of `fit`


OPTIONS = {"encoder": "additive", "unpenalized": ["w"]}


def covariates(rng, rows, treated=0.5):
    """`w` is confounded by x1, which acts along a curve."""
    x = rng.normal(size=(rows, 3)) + 0.5 * rng.normal(size=(rows, 1))
    w = rng.random(rows) < special.expit(special.logit(treated) + 0.4 * x[:, 0])
    table = pd.DataFrame({"w": 1 * w, "x1": x[:, 0], "x2": x[:, 1], "null": x[:, 2]})
    return table, (EFFECT * w + 0.7 * np.tanh(x[:, 0]) - 0.3 * x[:, 1])


def numbers(rng, rows, noise=lambda rng, table: rng.normal(size=len(table))):
    table, scores = covariates(rng, rows)
    return Study(CENRegressor(**OPTIONS), table, scores + noise(rng, table))


def classes(rng, rows, shift=0.0):
    table, scores = covariates(rng, rows)
    return Study(CENClassifier(**OPTIONS), table, rng.logistic(size=rows) < scores + shift)


def three_classes(rng, rows):
    """The first class's weight is against the classes' mean."""
    table, scores = covariates(rng, rows)
    y = np.argmax(np.outer(scores, [1, 0, -1]) + rng.gumbel(size=(rows, 3)), axis=1)
    return Study(CENClassifier(**OPTIONS), table, y)


def totals(rng, rows, family, spread=0.0):
    """`spread` is the variance of a factor on each row's rate."""
    table, scores = covariates(rng, rows)
    years, rate = rng.uniform(0.3, 3, rows), np.exp(scores - 0.5)
    if family == "poisson":
        y = rng.poisson(years * rate * (rng.gamma(1 / spread, spread, rows) if spread else 1))
    elif family == "gamma":
        y = rng.gamma(2 * years, rate / 2)
    else:
        y = rng.gamma(rng.poisson(years * rate**0.5), rate**0.5)
    model = CENRegressor(**OPTIONS, family=family, exposure="years")
    return Study(model, table.assign(years=years), y)


def summed(rng, rows):
    """So many people, summed to at most 54 rows."""
    table = covariates(rng, rows)[0].round().clip(-1, 1).assign(years=rng.uniform(0.3, 3, rows))
    scores = EFFECT * table["w"] + 0.5 * table["x1"] - 0.3 * table["x2"] - 0.5
    table["events"] = rng.poisson(table["years"] * np.exp(scores))
    table = table.groupby(["w", "x1", "x2", "null"], as_index=False).sum()
    model = CENRegressor(**OPTIONS, family="poisson", exposure="years")
    return Study(model, table, table.pop("events"))


def hazards(rng, rows, step=None):
    table, scores = covariates(rng, rows)
    time = rng.exponential(3 * np.exp(-scores))
    end = rng.uniform(1, 8, rows)
    if step:
        time, end = np.ceil(time / step) * step, np.ceil(end / step) * step
    y = pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})
    return Study(CENHazard(**OPTIONS, time_grid=8), table, y)


def clusters(rng, rows, count, treated, is_binary=False):
    """Whole clusters are treated, and each has an effect of its own."""
    groups, (table, scores) = np.arange(rows) % count, covariates(rng, rows)
    scores -= EFFECT * table["w"].to_numpy()
    table["w"] = 1 * (groups < treated)
    scores += EFFECT * table["w"].to_numpy()
    noise = (rng.normal(size=count)[groups] + 2 * rng.normal(size=rows)) / 5**0.5
    if is_binary:  # the noise is still logistic in each row, so the marginal weight is known
        y = special.logit(special.ndtr(noise)) < scores
        return Study(CENClassifier(**OPTIONS), table, y, arguments={"groups": groups})
    return Study(CENRegressor(**OPTIONS), table, scores + noise, arguments={"groups": groups})


def weighted(rng, rows, make):
    return dataclasses.replace(
        make(rng, rows), arguments={"sample_weight": rng.lognormal(size=rows)}
    )


def nie_and_wager(rng, rows, setup):
    """The four designs of Nie and Wager (2021), with six columns and noise of variance 1."""
    x = rng.random((rows, 6)) if setup == "A" else rng.normal(size=(rows, 6))
    x1, x2, x3, x4, x5 = x.T[:5]
    if setup == "A":
        chance, effect = np.sin(np.pi * x1 * x2).clip(0.1, 0.9), (x1 + x2) / 2
        base = np.sin(np.pi * x1 * x2) + 2 * (x3 - 0.5) ** 2 + x4 + 0.5 * x5
    elif setup == "B":
        chance, effect = 0.5, x1 + np.logaddexp(0, x2)
        base = np.maximum(x1 + x2, x3).clip(0) + (x4 + x5).clip(0)
    elif setup == "C":
        chance, effect, base = special.expit(-x2 - x3), 1.0, 2 * np.logaddexp(0, x1 + x2 + x3)
    else:
        first, second = (x1 + x2 + x3).clip(0), (x4 + x5).clip(0)
        chance, effect, base = (
            1 / (1 + np.exp(-x1) + np.exp(-x2)),
            first - second,
            (first + second) / 2,
        )
    w = 1 * (rng.random(rows) < chance)
    table = pd.DataFrame(np.c_[w, x], columns=["w", "x1", "x2", "x3", "x4", "x5", "null"])
    y = base + (w - 0.5) * effect + rng.normal(size=rows)
    return Study(CENRegressor(**OPTIONS), table, y, np.mean(effect))


def _with(design, **options):
    return functools.partial(design, **options)


DESIGNS = {
    "numbers": numbers,
    "heavy tails": _with(numbers, noise=lambda rng, t: rng.standard_t(2.5, len(t))),
    "uneven noise": _with(numbers, noise=lambda rng, t: rng.normal(0, np.exp(t["null"] / 2))),
    "two classes": classes,
    "rare events, 5%": _with(classes, shift=-3.4),
    "three classes": three_classes,
    "Poisson": _with(totals, family="poisson"),
    "overdispersed counts": _with(totals, family="poisson", spread=0.5),
    "summed counts": summed,
    "gamma": _with(totals, family="gamma"),
    "Tweedie": _with(totals, family="tweedie"),
    "hazards": hazards,
    "hazards, rounded times": _with(hazards, step=2),
    "10 clusters": _with(clusters, count=10, treated=5),
    "3 of 40 clusters treated": _with(clusters, count=40, treated=3),
    "20 clusters, two classes": _with(clusters, count=20, treated=10, is_binary=True),
    "weights, numbers": _with(weighted, make=numbers),
    "weights, two classes": _with(weighted, make=classes),
    **{f"Nie and Wager {setup}": _with(nie_and_wager, setup=setup) for setup in "ABCD"},
}
