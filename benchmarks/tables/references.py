"""The estimators beside the programs that a referee would check them with.

    python -m benchmarks tables.references [linear] [curves] [--tune]

It needs statsmodels, lifelines, and R with mgcv.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from benchmarks import _common as common
from cen.estimators import CENClassifier, CENHazard, CENRegressor

RESULTS = common.Results(__name__)
NAMES = ["x0", "x1", "x2", "x3"]


def linear_fit(family, rows, seed):
    """The largest relative differences in the weights, and in their standard errors."""
    import statsmodels.api as sm
    from lifelines import CoxPHFitter

    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1)) / 2, columns=NAMES)
    X["x3"] = 1.0 * (X["x3"] > 0)
    scores, options = X @ [0.5, -0.4, 0.3, 0.7], {"context": [], "unpenalized": NAMES}
    means, log = np.exp(scores), sm.families.links.Log()
    if family == "Cox":
        time = rng.exponential(1 / means)
        y = pd.DataFrame({"time": time.clip(max=1.5), "event": time < 1.5})
        ours, cox = (
            CENHazard(proportional=True, **options).fit(X, y),
            CoxPHFitter().fit(X.join(y), *y),
        )
        expected = cox.params_, cox.standard_errors_
    else:
        y, theirs = {
            "gaussian": (scores + rng.normal(size=rows), sm.families.Gaussian()),
            "binomial": (rng.random(rows) < special.expit(scores), sm.families.Binomial()),
            "poisson": (rng.poisson(means), sm.families.Poisson()),
            "gamma": (rng.gamma(3, means / 3), sm.families.Gamma(log)),
        }[family]
        ours, glm = (
            estimator(family, **options).fit(X, y),
            sm.GLM(y, sm.add_constant(X), theirs).fit(),
        )
        expected = glm.params[NAMES], glm.bse[NAMES]
    found = ours.summary()[["weight", "std_error"]].to_numpy().T
    return np.abs(found / np.array(expected) - 1).max(axis=1).tolist()


def estimator(family, **options):
    return (
        CENClassifier(**options) if family == "binomial" else CENRegressor(family=family, **options)
    )


def linear():
    lines = []
    for family in ("gaussian", "binomial", "poisson", "gamma", "Cox"):
        gaps = 100 * np.array(
            [RESULTS.get(f"{family}, {s}", linear_fit, family, 2000, s) for s in range(20)]
        )
        lines.append(
            [family, *np.median(gaps, 0).round(2), *gaps.max(0).round(2), np.sum(gaps.max(1) > 2)]
        )
    header = ["%", "weights, median", "errors, median", "weights, most", "errors, most", "over 2"]
    common.print_table(header, lines)
    common.print_target("within 2% in all 20 tables", not any(line[-1] for line in lines))


def curves_fit(family, seed):
    """Gu and Wahba's four curves. For each method: the error, the mean width, and the coverage."""
    rng, rows = np.random.default_rng(seed), 1000 if family == "binomial" else 400
    x = rng.random((4, rows))
    bumps = 0.2 * x[2] ** 11 * (10 * (1 - x[2])) ** 6 + 10 * (10 * x[2]) ** 3 * (1 - x[2]) ** 10
    truth = np.c_[2 * np.sin(np.pi * x[0]), np.exp(2 * x[1]), bumps, 0 * x[3]]
    truth = (truth - truth.mean(axis=0)) * {"gaussian": 1, "binomial": 0.4, "poisson": 0.2}[family]
    scores, X = truth.sum(axis=1), pd.DataFrame(x.T, columns=NAMES)
    y = {
        "gaussian": scores + rng.normal(0, 2, rows),
        "binomial": 1 * (rng.random(rows) < special.expit(scores)),
        "poisson": rng.poisson(np.exp(1 + scores.clip(max=5))),
    }[family]
    terms = estimator(family, encoder="additive").fit(X, y).terms().dropna(subset="value")
    ours = [
        np.transpose(
            [
                np.interp(X[n], *terms.loc[terms["term"] == n, ["value", one]].to_numpy().T)
                for n in NAMES
            ]
        )
        for one in ("weight", "lower", "upper")
    ]
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y).to_csv(Path(folder, "train.csv"), index=False)
        script = common.ROOT / "benchmarks" / "tables" / "_mgcv_curves.R"
        subprocess.run(["Rscript", script, family], cwd=folder, check=True)
        fit, errors = np.split(pd.read_csv(Path(folder, "found.csv")).to_numpy(), 2, axis=1)
    return [
        [
            np.mean((middle - truth) ** 2),
            np.mean(upper - lower),
            np.mean((lower <= truth) & (truth <= upper)),
        ]
        for middle, lower, upper in (ours, (fit, fit - 1.96 * errors, fit + 1.96 * errors))
    ]


def curves():
    seeds, lines = range(1000, 1015) if common.options.tune else range(40), []
    for family in ("gaussian", "binomial", "poisson"):
        ours, mgcv = np.mean(
            [RESULTS.get(f"curves, {family}, {s}", curves_fit, family, s) for s in seeds], 0
        )
        lines.append([family, *(ours / mgcv)[:2].round(2), ours[2].round(3), mgcv[2].round(3)])
    common.print_table(["", "error over mgcv's", "width over mgcv's", "coverage", "mgcv's"], lines)
    common.print_target("as accurate as mgcv", max(line[1] for line in lines) <= 1)
    common.print_target("at most 1.2 times as wide", max(line[2] for line in lines) <= 1.2)


def main():
    for part in common.chosen([linear, curves]):
        part()
