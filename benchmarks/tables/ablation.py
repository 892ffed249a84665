"""What each heuristic of the additive fit buys: the fit without it, beside the whole fit.

    python -m benchmarks tables.ablation [search] [intervals]

It scores on validation rows and on tuning seeds alone, since its results choose the defaults.
"""

import time
import warnings
from unittest import mock

import numpy as np
from scipy import stats

from benchmarks import _common as common
from benchmarks.survival import hazards
from benchmarks.tables import _data, _peers, suite, truth
from benchmarks.tables._designs import DESIGNS
from cen.estimators._selection.candidates import Candidates
from cen.estimators._selection.tuning import TUNING

RESULTS = common.Results(__name__)
TABLES = (
    *("218_house_8L", "503_wind", "505_tecator", "547_no2", "560_bodyfat", "197_cpu_act", "bike"),
    *("ann-thyroid", "churn", "credit-g", "magic", "phoneme", "pima", "splice", "vehicle"),
)
CELLS = (
    *("uneven noise", "rare events, 5%", "overdispersed counts", "3 of 40 clusters treated"),
    *("weights, two classes", "Nie and Wager A", "Nie and Wager C", "Nie and Wager D"),
)


def tuned(**values):
    return mock.patch.multiple(TUNING, **values)


def without(method):
    return mock.patch.object(Candidates, method, return_value=[])


SEARCH = {
    "the floor on shared weights' variance": tuned(shrinkage=1e6),
    "the ceiling on curves' variance": tuned(term_variance=np.inf),
    "steps": without("steps"),
    "ranks of skewed columns": tuned(rank_correlation=0),
    "refinements of pairs": without("refinements"),
    "a lower threshold for one coefficient": tuned(single_threshold=TUNING.threshold),
    "less than the whole multiplicity": tuned(multiplicity=1),
    "refitting where Wald's test fails": tuned(wald_error=np.inf),
    "dropping negligible terms": tuned(negligible=0),
    "a round's allowance": tuned(round_coefficients=np.inf),
    "small terms first": tuned(size_handicap=1e9),
    "leverages in the search": tuned(leveraged_coefficients=0),
}
INTERVALS = {
    "terms that were nearly kept": tuned(doubtful_coefficients=0),
    "double selection": mock.patch(
        "cen.estimators._selection.fitting._confounders", return_value={}
    ),
    "a confounder's curve in each arm": without("in_each_arm"),
    "confounders' wider prior": tuned(confounding=1),
    "the test for uneven noise": tuned(uneven_noise=np.inf),
    "the test for overdispersion": tuned(overdispersion=np.inf),
    "the sandwich's floor": tuned(sandwich_floor=0),
    "a weight's own degrees of freedom": tuned(ample_dof=0),
    "profile likelihoods": tuned(profiles=0),
    "leverages in the search": tuned(leveraged_coefficients=0),
}


def fits():
    """Each real table's loss; and the error and coverage of known weights."""
    start, losses = time.process_time(), []
    for name in TABLES:
        X, X_held, y, y_held = _data.real(name, tune=True)
        losses.append(_peers.loss(suite.estimator(X, y, encoder="additive"), X_held, y_held))
    seconds = time.process_time() - start
    known = [truth.published(seed, truth.cen_weights, "additive") for seed in range(1000, 1003)]
    return {"losses": losses, "seconds": seconds} | {
        key: np.mean([one[key] for one in known]) for key in known[0]
    }


def weak_effects():
    """Squared errors of a small trial's benefit and of smooth weights; and terms made of noise."""
    trials = [hazards.one_trial(seed)["errors"] for seed in range(1000, 1040)]
    arguments = truth.cen_weights, "additive"
    smooth = [truth.other_design("binary", seed, *arguments)["error"] for seed in range(1000, 1010)]
    return [np.mean(np.square(trials)), np.mean(smooth), sum(map(false_terms, range(1000, 1120)))]


def false_terms(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 5)) + 0.7 * rng.normal(size=(300, 1))
    y = x[:, 0] - 0.5 * x[:, 1] + rng.normal(0, np.exp(0.7 * x[:, 0]))
    return int(suite.estimator(x, y, encoder="additive").selection_["is_kept"].sum())


def cells():
    """For each design: coverage, the mean width, and how often a null column is rejected."""
    return [
        np.mean([one_table(name, seed) for seed in range(1000, 1040)], 0).tolist() for name in CELLS
    ]


def one_table(design, seed):
    study = DESIGNS[design](np.random.default_rng(seed), 200)
    model = study.model.fit(study.table, study.y, **study.arguments)
    lower, upper = model.effect(study.table, "w", (0, 1)).iloc[0][["lower", "upper"]]
    is_rejected = model.summary().loc[["null"], "p"].iloc[0] < 0.05
    return [lower <= study.truth <= upper, upper - lower, is_rejected]


def each(measure, removals):
    """The whole fit's figures, and then those without each heuristic."""
    found = {"nothing": RESULTS.get(measure.__name__, measure)}
    for name, removal in removals.items():
        with removal:
            found[name] = RESULTS.get(f"{measure.__name__}, {name}", measure)
    return found["nothing"], found


def search():
    (whole, found), (before, weak), lines = each(fits, SEARCH), each(weak_effects, SEARCH), []
    for name, own in found.items():
        ratios = np.divide(own["losses"], whole["losses"])
        others = [own[key] / whole[key] for key in ("seconds", "error")]
        others += [*np.divide(weak[name][:2], before[:2]), weak[name][2]]
        lines.append([name, *np.round([stats.gmean(ratios), ratios.max(), *others], 3)])
    header = ["without", "loss", "worst loss", "time", "VCBART's error", "trial's", "smooth's"]
    common.print_table([*header, "false terms"], lines)


def intervals():
    (whole, found), lines = each(cells, INTERVALS), []
    for name, own in found.items():
        (covers, widths, false), (before, _, _) = np.transpose(own), np.transpose(whole)
        worst = np.argmin(covers - before)
        width = stats.gmean(widths / np.transpose(whole)[1])
        change = f"{CELLS[worst]}: {before[worst]:.3f} to {covers[worst]:.3f}"
        lines.append([name, *np.round([covers.mean(), width, false.mean()], 3), change])
    common.print_table(["without", "coverage", "width", "false p", "largest fall"], lines)


def main():
    warnings.filterwarnings("ignore", "Not seen in training")
    for part in common.chosen([search, intervals]):
        part()
