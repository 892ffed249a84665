"""CENHazard on a simulated trial, against Cox's coefficients, and against peers' predictions.

    python -m benchmarks survival.hazards [trial] [agreement] [one_cause]
        [uncensored] [competing] [layers]

The peers need `pip install lifelines scikit-survival pycox hazardous`. In each split, every
model chooses one of three settings on a quarter of the training rows, and is then fitted on them
all. SurvivalBoost is many times faster with scikit-learn 1.7 than with 1.9.
"""

import warnings

import keras
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import cen
from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.survival import _hazard_data as hazard_data
from benchmarks.survival._hazard_models import MODELS, for_hazardous
from cen.estimators import CENHazard

RESULTS = common.Results(__name__)


def one_trial(seed):
    X, y, benefit = hazard_data.trial(np.random.default_rng(seed))
    model = CENHazard(unpenalized=["treated"], random_state=0).fit(X, y)
    found = model.effect(X, "treated", (1, 0), by="marker", scale="difference", at=5)
    truth = benefit.groupby(X["marker"]).mean()
    is_additive = found["lower"].notna().all()
    return {
        "found": int(is_additive and "marker" in model.summary().loc["treated", "varies_with"]),
        "errors": (found["effect"] - truth).tolist(),
        "covered": (truth.between(found["lower"], found["upper"]) * 1).tolist(),
    }


def trial():
    """The targets are for 20 data sets. More of them show how much of that is chance."""
    runs = [RESULTS.get(f"trial, {seed}", one_trial, seed) for seed in range(100)]
    for count in (20, 100):
        found, errors, covered = (np.array([run[key] for run in runs[:count]]) for key in runs[0])
        bias, size = errors.mean(axis=0).round(3), np.abs(errors).mean(axis=0).round(3)
        common.print_target(f"the marker is real in {found.sum()} of {count}", found.mean() >= 0.9)
        common.print_target(f"mean errors {bias}, and {size} in size", np.abs(bias).max() <= 0.03)
        common.print_target(f"the intervals cover {covered.mean(axis=0)}", covered.mean() >= 0.9)


def against_lifelines(model, X, y):
    """For each cause: the weights, and how far they and their errors are from Cox's."""
    from lifelines import CoxPHFitter

    found = {}
    for code, name in enumerate(model.cause_names_, 1):
        own = model.summary().xs(name, level="output")
        cox = CoxPHFitter().fit(X.assign(t=y["time"], e=y["event"] == code), "t", "e")
        gap = ((own["weight"] - cox.params_) / cox.standard_errors_).abs().max()
        ratio = (own["std_error"] / cox.standard_errors_ - 1).abs().max()
        found[name] = own["weight"].tolist(), gap, ratio
    return found


def against_hazardous(model, X, y):
    """The first cause's C and Brier score: ours, and then hazardous's."""
    from hazardous import metrics

    logs, grid = model.predict_log_hazard(X), model.time_grid_
    times, seen = np.linspace(12, 240, 20), for_hazardous(y)
    risks = model.predict_cumulative_incidence(X, times)[:, 0]
    ours = cen.survival.score_table({"": logs}, grid, **y, times=times, cause=1).iloc[0]
    theirs = [
        metrics.concordance_index_incidence(
            seen, risks, seen, time_grid=times, taus=240, event_of_interest=1
        )[0],
        metrics.integrated_brier_score_incidence(seen, seen, risks, times, event_of_interest=1),
    ]
    return ours.tolist(), theirs


def linear_fit():
    X, y = readers.mgus2()
    X = X.assign(male=X["sex"] == "M")[["age", "male", "mspike"]].dropna().astype(float)
    y = y.loc[X.index]
    model = CENHazard(context=[], proportional=True, cause_names=["malignancy", "death"]).fit(X, y)
    people = pd.DataFrame({"age": [60, 60, 80, 80], "male": [0, 1, 0, 1], "mspike": 1.2})
    return {
        "lifelines": against_lifelines(model, X, y),
        "incidence": model.predict_cumulative_incidence(people, 240)[:, 0, 0].tolist(),
        "hazardous": against_hazardous(model, X, y),
    }


def agreement():
    """The tests do the same on Rossi, GBSG2 and a cohort with late entry."""
    found = RESULTS.get("agreement", linear_fit)
    for name, (weights, gap, ratio) in found["lifelines"].items():
        common.print_target(
            f"{name}: {np.round(weights, 4).tolist()}, within {gap:.2f} errors of Cox's, "
            f"and errors within {ratio:.1%}",
            gap <= 0.2 and ratio <= 0.1,
        )
    print("20-year incidence of malignancy:", np.round(found["incidence"], 3))
    ours, theirs = found["hazardous"]
    common.print_target(
        f"C and Brier score {np.round(ours, 4).tolist()}, and hazardous's {np.round(theirs, 4)}",
        np.allclose(ours, theirs, rtol=0.01),
    )


def brier_scores(method, options, X, X_test, y, y_test):
    """Each cause's, by hazardous, between the 5th and the 90th percentile of the training times."""
    from hazardous.metrics import integrated_brier_score_incidence as score

    times = np.linspace(*np.percentile(y["time"][y["time"] > 0], [5, 90]), 50)
    incidence = MODELS[method][0](X, y, X_test, times, **options)
    seen = for_hazardous(y), for_hazardous(y_test)
    return [
        score(*seen, one, times, cause) for cause, one in enumerate(incidence.swapaxes(0, 1), 1)
    ]


def tuned(method, X, X_test, y, y_test):
    inner = train_test_split(X, y, test_size=0.25, random_state=0, stratify=y["event"])
    best = min(MODELS[method][1], key=lambda options: sum(brier_scores(method, options, *inner)))
    return {"scores": brier_scores(method, best, X, X_test, y, y_test), "setting": best}


def compare(names, methods, slack):
    lines, ratios = [], []
    for name in names:
        splits = hazard_data.splits(name)
        means = {
            method: np.mean(
                [
                    RESULTS.get(f"{name}, {method}, {i}", tuned, method, *one)["scores"]
                    for i, one in enumerate(splits)
                ],
                axis=0,
            )
            for method in methods
        }
        for cause, (own, *others) in enumerate(np.transpose([*means.values()]), 1):
            lines.append([f"{name}, cause {cause}", *(f"{one:.4f}" for one in (own, *others))])
            ratios.append(own / min(others))
            common.print_target(
                f"{lines[-1][0]}: {ratios[-1]:.3f} times the best peer's", ratios[-1] <= 1 + slack
            )
    common.print_table(["integrated Brier score", *methods], lines)
    return ratios


def one_cause():
    ratios = compare(["metabric", "support-deepsurv", "support2"], list(MODELS), 0.01)
    common.print_target("ahead of all peers on at least one", min(ratios) < 1)


def uncensored():
    """Nobody in SUPPORT2 is censored before day 343, so up to it the score needs no weights."""
    (X, X_test, y, y_test), times = hazard_data.splits("support2")[0], np.linspace(7, 343, 50)

    def score(method):
        risks = MODELS[method][0](X, y, X_test, times)[:, 0]
        return np.mean((risks - (y_test["time"].to_numpy()[:, None] <= times)) ** 2)

    for method in ("CENHazard", "SurvivalBoost"):
        print(f"{method}: {RESULTS.get(f'uncensored, {method}', score, method):.4f}")


def competing():
    compare(["mgus2", "pbc", "deephit-synthetic"], ["CENHazard", "Cox", "SurvivalBoost"], 0.02)


def cold_start(kind, scale):
    """A linear truth, and Keras's default optimiser and batches for ten epochs."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 8)).astype("float32")
    times = np.c_[
        rng.uniform(500, 2000, len(x)),
        scale * rng.weibull(1.2, len(x)) * np.exp(-x[:, :3] @ [0.5, -0.3, 0.2]),
    ]
    seen, unseen = (
        {"time": one.min(axis=1), "event": one.argmin(axis=1)} for one in np.split(times, 2)
    )
    grid, (train, test) = cen.survival.make_time_grid(*seen.values()), np.split(x, 2)
    if kind == "Cox":
        predictions = cen.survival.baseline_predictions("cox", train, test, grid, **seen)
    else:
        keras.utils.set_random_seed(0)
        is_hazard = kind == "ContextualHazard"
        layer = (cen.layers.ContextualHazard if is_hazard else cen.layers.ContextualSurvival)(grid)
        inputs = keras.Input((8,))
        model = keras.Model(inputs, layer(inputs, context=keras.layers.Dense(32, "relu")(inputs)))
        if kind.endswith("started"):
            layer.start_from_baseline(**seen)
        model.compile(
            "adam", (cen.losses.HazardLoss if is_hazard else cen.losses.SurvivalLoss)(grid)
        )
        model.fit(train, cen.survival.make_targets(**seen), epochs=10, verbose=0)
        predictions = model.predict_on_batch(test)
    return cen.survival.integrated_brier_score(predictions, grid, **unseen), seen["event"].mean()


def layers():
    kinds = ("Cox", "ContextualHazard", "ContextualSurvival", "ContextualSurvival, started")
    lines = []
    for scale in (30_000, 9000, 4000, 400):
        (cox, share), *others = (RESULTS.get(f"{k}, {scale}", cold_start, k, scale) for k in kinds)
        lines.append([f"{share:.0%}", *(f"{score / cox:.3f}" for score, _ in others)])
    common.print_table(["events; Brier score over Cox's", *kinds[1:]], lines)


def main():
    warnings.filterwarnings("ignore", "Not seen in training")
    for part in common.chosen([trial, agreement, one_cause, uncensored, competing, layers]):
        part()
