"""Is a contextual layer at its defaults as good as a Dense head, and as one linear model?

    python -m benchmarks layers.accuracy [icu] [rentals] [cebab] [poverty] [support2-hazard]
    [support2-survival] [icu-hazard] [icu-survival] [letters] [--tune]

Each task has one set of test rows. A fifth of the other rows stops the networks' training, and
chooses the linear model's penalty. Each network is trained with three seeds at each of two rates,
and again with every row given another row's context. `diagnose` reads the first seed's model.
The embeddings need
`pip install torch transformers`.
"""

import dataclasses
import functools

import numpy as np
from sklearn.metrics import roc_auc_score

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.layers import _data, _tasks
from benchmarks.layers._tasks import Task

RATES, RESULTS = (0.001, 0.003), common.Results(__name__)
TASKS = {
    "icu": Task(_data.icu_death, _tasks.yes_or_no, _tasks.gru),
    "rentals": Task(_data.rentals, _tasks.numbers),
    "cebab": Task(_data.cebab, _tasks.classes),
    "poverty": Task(_data.poverty, _tasks.yes_or_no),
    "support2-hazard": Task(_data.support2, _tasks.Hazards),
    "support2-survival": Task(_data.support2, _tasks.Intervals),
    "icu-hazard": Task(_data.icu_survival, _tasks.Hazards, _tasks.gru),
    "icu-survival": Task(_data.icu_survival, _tasks.Intervals, _tasks.gru),
    "letters": Task(_data.letters, _tasks.Tags, _tasks.letter_mlp),
}


@functools.cache
def load(name):
    """The outcome, then the training, held-out and test Datasets, then the test rows' groups."""
    rest, test = TASKS[name].load()
    if common.options.tune:
        rest, test = rest.split(1)
    train, held = rest.split(0)
    return TASKS[name].outcome(train.data.targets), [train.data, held.data, test.data], test.groups


def with_other_context(data):
    """A letter gets another letter's, so that no padding takes the place of a real step."""
    context = data.context.copy()
    real = data.attributes.any(axis=-1) if data.attributes.ndim == 3 else slice(None)
    context[real] = np.random.default_rng(0).permutation(context[real])
    return dataclasses.replace(data, context=context)


def scored(name, output, test):
    found = {"losses": load(name)[0].losses(output, test.targets).round(5).tolist()}
    return ({"auc": roc_auc_score(test.targets, output[:, 0])} if name == "icu" else {}) | found


def top_reasons(weights, test):
    return np.abs(weights[..., 0] * test.attributes).argmax(axis=1).tolist()


def linear(name):
    outcome, splits, _ = load(name)
    return scored(name, outcome.linear(*splits)[0], splits[2])


def bootstrap_reasons(seed):
    outcome, (train, held, test), _ = load("icu")
    drawn = train[np.random.default_rng(seed).integers(len(train), size=len(train))]
    return top_reasons(outcome.linear(drawn, held, test)[1], test)


def changing_signs(explanation, outcome):
    """The share of weights that are positive for one row and negative for another."""
    if isinstance(outcome, _tasks.Intervals):
        explanation = explanation.cumulative()
    if explanation.mask is None:
        weights = explanation.weights
    else:
        weights = explanation[:300].weights[explanation.mask[:300]]
    if explanation.time_grid is None and weights.shape[-1] > 1:
        weights = weights - weights.mean(axis=-1, keepdims=True)
    return np.mean((weights.min(axis=0) < 0) & (weights.max(axis=0) > 0))


def network(name, head, is_shuffled, rate, seed):
    outcome, splits, groups = load(name)
    train, held, test = map(with_other_context, splits) if is_shuffled else splits
    model = _tasks.fit(outcome, TASKS[name].network, head, train, held, rate, seed)
    found = {"epochs": len(model.history.epoch)}
    if head != "Dense":
        explanation = cen.explain(model, test.inputs, verbose=False)
        found["signs"] = changing_signs(explanation, outcome)
    if head != "Dense" and (name == "icu" or (is_shuffled and not seed)):
        diagnosis = cen.analysis.diagnose(
            model, test.inputs, test.targets, groups=groups, verbose=False
        )
        found["no context"] = "Does the context matter?\n  No" in repr(diagnosis)
        found["verdict"] = diagnosis.verdict
    if head != "Dense" and name == "icu":
        found["reasons"] = top_reasons(explanation.weights, test)
    return found | scored(name, model.predict_on_batch(test.inputs), test)


def runs(name, head, rate, is_shuffled=False):
    key = f"{name}-{head}{'-shuffled' if is_shuffled else ''}-{rate}"
    arguments = network, name, head, is_shuffled, rate
    return [RESULTS.get(f"{key}-{seed}", *arguments, seed) for seed in experiment.seeds(3)]


def mean(each, key):
    return np.mean([one[key] for one in each], axis=0)


def standard_error(name, differences):
    """Of their mean over the test rows, of which those in one group are not independent."""
    totals = np.bincount(load(name)[2], differences - differences.mean())
    return np.linalg.norm(totals) / len(differences)


def report_task(name, rate):
    """Returns a line for each table, and the targets."""
    plain = np.array(RESULTS.get(f"{name}-linear", linear, name)["losses"])
    dense, ours = (mean(runs(name, head, rate), "losses") for head in ("Dense", "default"))
    gaps = ours - min(plain, dense, key=np.mean)
    gap, error = gaps.mean(), standard_error(name, gaps)
    real = [name, rate, *(f"{one:.4f}" for one in (plain.mean(), dense.mean(), ours.mean()))]
    each = runs(name, "default", rate, is_shuffled=True)
    excess, signs = mean(each, "losses").mean() / plain.mean() - 1, mean(each, "signs")
    said = "yes" if each[0]["no context"] else "no"
    targets = {
        f"{name} at {rate}, as good as the better peer: {gap:+.4f} ± {error:.4f}": gap <= error,
        f"{name} at {rate}, shuffled, within 1% of linear: {excess:+.2%}": excess <= 0.01,
        f"{name} at {rate}, shuffled, under 10% change sign: {signs:.1%}": signs < 0.1,
        f"{name} at {rate}, shuffled, diagnose says so: {said}": said == "yes",
    }
    shuffled = [name, rate, f"{100 * excess:+.2f}", f"{100 * signs:.1f}", said]
    return [*real, f"{gap:+.4f}", f"{error:.4f}"], shuffled, targets


def agreement(reasons):
    return np.mean(np.ptp(reasons, axis=0) == 0)


def report_icu():
    drawn = [RESULTS.get(f"icu-bootstrap-{seed}", bootstrap_reasons, seed) for seed in range(3)]
    auc, least = RESULTS.get("icu-linear", linear, "icu")["auc"], min(0.75, agreement(drawn))
    lines, targets = [["linear", "", f"{auc:.3f}", "0", f"{100 * agreement(drawn):.0f}"]], {}
    for rate in RATES:
        lines.append(["Dense", rate, f"{mean(runs('icu', 'Dense', rate), 'auc'):.3f}"])
        for head in ("paper", "default"):
            each = runs("icu", head, rate)
            share = agreement([one["reasons"] for one in each])
            refused = sum(one["verdict"].startswith("Do not") for one in each)
            figures = f"{mean(each, 'auc'):.3f}", f"{100 * mean(each, 'signs'):.0f}"
            lines.append([head, rate, *figures, f"{100 * share:.0f}", f"{refused} of {len(each)}"])
        targets[f"at {rate}, seeds agree on the top reason: {share:.0%}"] = share >= least
    header = ["head", "rate", "AUC", "change sign, %", "same top reason, %", "refused by diagnose"]
    common.print_table(header, lines)
    return targets


def main():
    names = common.options.parts or list(TASKS)
    real, shuffled, targets = zip(*(report_task(n, r) for n in names for r in RATES), strict=True)
    header = ["task", "rate", "linear", "Dense", "contextual", "less the better", "standard error"]
    common.print_table(header, real)
    header = ["shuffled", "rate", "loss over linear's, %", "change sign, %", "diagnose says so"]
    common.print_table(header, shuffled)
    for each in (*targets, report_icu() if "icu" in names else {}):
        for text, met in each.items():
            common.print_target(text, met)
