"""Are the estimators' weights, intervals, contributions and modifiers true? On simulated tables.

    python -m benchmarks tables.truth [weights] [coverage] [contributions] [false_modifiers]

The peers need `pip install interpret-core lightgbm shap`, and R with mgcv. The fit was tuned on
other seeds.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from benchmarks import _common as common
from benchmarks.tables import _data as table_data
from benchmarks.tables._data import ATTRIBUTES, CONTEXT
from cen.estimators import CENClassifier, CENRegressor

RESULTS = common.Results(__name__)


def cen_weights(table, y, test, context, attributes, groups, encoder):
    """(rows, 1 + attributes) estimates with the bias first, and the weights' intervals or None."""
    kind = CENClassifier if y.dtype == bool else CENRegressor
    model = kind(context=context, attributes=attributes, encoder=encoder, random_state=0)
    explanation = model.fit(table, y, groups=groups).explain(test)
    weights = explanation.weights[..., 0]
    bias = explanation.bias[:, 0] - weights @ table[attributes].mean().to_numpy()
    if not model.is_glass_box_:
        return np.c_[bias, weights], None
    return np.c_[bias, weights], [end[..., 0] for end in explanation.weights_interval()]


def mgcv_weights(table, y, test, context, attributes, groups, surfaces):
    """Every weight gets a curve over every context column, which REML may shrink to nothing."""
    by = ["", *(f", by={x}" for x in attributes)]
    terms = [*attributes, *(f"s({z}{x}, bs='cs', k=8)" for z in context for x in by)]
    terms += [f"ti(z1, z2{x})" for x in surfaces] + ["s(group, bs='re')"] * (groups is not None)
    family = "binomial" if y.dtype == bool else "gaussian"
    with tempfile.TemporaryDirectory() as folder:
        group = 0 if groups is None else groups
        table.assign(y=y * 1, group=group).to_csv(Path(folder, "train.csv"), index=False)
        test.assign(group=0).to_csv(Path(folder, "test.csv"), index=False)
        script = common.ROOT / "benchmarks" / "tables" / "_mgcv_weights.R"
        command = ["Rscript", script, "y ~ " + " + ".join(terms), family, *attributes]
        subprocess.run(command, cwd=folder, check=True)
        found, errors = np.split(pd.read_csv(Path(folder, "found.csv")).to_numpy(), 2, axis=1)
    return found, [(found + sign * 1.96 * errors)[:, 1:] for sign in (-1, 1)]


def judge(found, interval, truth):
    result = {"error": np.mean((found - truth) ** 2)}
    if interval is not None:
        result["coverage"] = np.mean((interval[0] <= truth[:, 1:]) & (truth[:, 1:] <= interval[1]))
    return result


def published(seed, method, option):
    rng = np.random.default_rng(seed)
    (table, scores, _), (test, _, truth) = (table_data.varying_weights(rng, 1000) for _ in range(2))
    y = scores + rng.normal(size=1000)
    return judge(*method(table, y, test, CONTEXT, ATTRIBUTES, None, option), truth)


def summarise(title, runs):
    lines = [
        [
            name,
            common.spread([r["error"] for r in own], 3),
            common.spread([r["coverage"] for r in own if "coverage" in r], 3),
            len(own),
        ]
        for name, own in runs.items()
    ]
    common.print_table([title, "mean squared error", "coverage", "seeds"], lines)
    covered = np.mean([r["coverage"] for r in runs["default"] if "coverage" in r])
    common.print_target(f"coverage from 0.92 to 0.99: {covered:.3f}", 0.92 <= covered <= 0.99)


def weights():
    methods = {
        "default": (cen_weights, "auto", 10),
        "mgcv, told the true surfaces": (mgcv_weights, ["", ", by=x4"], 3),
    }
    runs = {
        name: [RESULTS.get(f"published, {name}, {s}", published, s, *how) for s in range(seeds)]
        for name, (*how, seeds) in methods.items()
    }
    summarise("VCBART's simulation", runs)
    error = np.mean([r["error"] for r in runs["default"]])
    common.print_target(f"mean squared error at most 0.15: {error:.3f}", error <= 0.15)


def smooth_weights(rng, rows, size):
    """Each `size` rows share their context and their first attribute."""
    z, x = rng.random((rows // size, 4)).repeat(size, axis=0), rng.normal(size=(rows, 3))
    x[:, 0] = x[::size, 0].repeat(size)
    truth = np.c_[
        np.cos(3 * z[:, 1]), np.sin(4 * z[:, 0]), 0.5 + 0 * z[:, 0], z[:, 1] - z[:, 2] ** 2
    ]
    table = pd.DataFrame(np.c_[x, z], columns=ATTRIBUTES[:3] + CONTEXT[:4])
    return table, truth[:, 0] + np.sum(truth[:, 1:] * x, axis=1), truth


def other_design(design, seed, method, option):
    rng, size = np.random.default_rng(seed), 10 if design == "grouped" else 1
    (table, scores, _), (test, _, truth) = (
        smooth_weights(rng, 2000, size),
        smooth_weights(rng, 500, 1),
    )
    if design == "grouped":
        groups = np.arange(2000) // size
        y = scores + rng.normal(size=200)[groups] + rng.normal(size=2000)
    else:
        groups, y = None, rng.random(2000) < special.expit(scores)
    return judge(*method(table, y, test, CONTEXT[:4], ATTRIBUTES[:3], groups, option), truth)


def coverage():
    methods = {"default": (cen_weights, "auto", 20), "mgcv": (mgcv_weights, [], 20)}
    for design in ("grouped", "binary"):
        runs = {
            name: [
                RESULTS.get(f"{design}, {name}, {s}", other_design, design, s, *how)
                for s in range(seeds)
            ]
            for name, (*how, seeds) in methods.items()
        }
        summarise(design, runs)


def shares(method, table, y, test):
    if method == "default":
        return CENRegressor(random_state=0).fit(table, y).explain(test).contributions[..., 0]
    if method == "TreeSHAP":
        import lightgbm

        model = lightgbm.LGBMRegressor(
            n_estimators=2000, learning_rate=0.03, num_leaves=8, verbose=-1
        )
        stop = lightgbm.early_stopping(50, verbose=False)
        model.fit(table[400:], y[400:], eval_set=(table[:400], y[:400]), callbacks=[stop])
        return model.predict(test, pred_contrib=True)[:, :-1]
    from interpret.glassbox import ExplainableBoostingRegressor

    model, result = ExplainableBoostingRegressor(random_state=0).fit(table, y), np.zeros(test.shape)
    for columns, values in zip(model.term_features_, model.eval_terms(test).T, strict=True):
        result[:, columns] += values[:, None] / len(columns)
    return result


def contribution_error(method, correlation, seed):
    rng = np.random.default_rng(seed)
    (table, y, _), (test, _, truth) = (
        table_data.known_contributions(rng, rows, correlation) for rows in (4000, 2000)
    )
    found = shares(method, table, y, test)
    return np.sqrt((found - truth).var(axis=0).sum() / truth.var(axis=0).sum())


def contributions():
    errors = {
        method: [
            [
                RESULTS.get(f"shares, {method}, {r}, {s}", contribution_error, method, r, s)
                for s in range(3)
            ]
            for r in (0.0, 0.6)
        ]
        for method in ("default", "EBM", "TreeSHAP")
    }
    lines = [[method, *(common.spread(one, 3) for one in own)] for method, own in errors.items()]
    common.print_table(["error of contributions", "independent", "correlated"], lines)
    own, *others = (np.mean(one[0]) for one in errors.values())
    common.print_target("at most 0.12, and below both peers", own <= min(0.12, *others))


def false_share(design):
    """The share of 200 tables without any modifier in which `summary` names one."""
    count = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        rows = {"60 rows": 60, "rare class": 2000}.get(design, 600)
        x = rng.normal(size=(rows, 5)) + 0.7 * rng.normal(size=(rows, 1))
        x[:, 4] = x[:, 4] > 0
        groups, noise = None, rng.normal(size=rows)
        if design == "repeated rows":
            groups = np.arange(rows) // 5
            x, noise = x[groups] + 0.05 * rng.normal(size=x.shape) * [1, 1, 1, 1, 0], noise[groups]
        elif design == "heavy tails":
            x[:, 0], noise = np.exp(x[:, 0]), rng.standard_t(2.5, rows)
        elif design == "uneven noise":
            noise *= np.exp(0.7 * x[:, 0])
        scores = x[:, 0] - 0.5 * x[:, 1] + x[:, 4]
        kind, y = CENRegressor, scores + noise
        if design in ("classes", "rare class"):
            shift = 5.5 * (design == "rare class")
            kind, y = CENClassifier, rng.random(rows) < special.expit(scores - shift)
        model = kind(encoder="additive").fit(x, y, groups=groups)
        count += (model.summary()["varies_with"] != "").any()
    return count / 200


def false_modifiers():
    designs = (
        "numbers",
        "classes",
        "60 rows",
        "rare class",
        "heavy tails",
        "uneven noise",
        "repeated rows",
    )
    for design in designs:
        share = RESULTS.get(f"false modifiers, {design}", false_share, design)
        common.print_target(f"{design}: a false modifier in {share:.1%} of tables", share <= 0.07)


def main():
    warnings.filterwarnings("ignore", "Not seen in training")
    for part in common.chosen([weights, coverage, contributions, false_modifiers]):
        part()
