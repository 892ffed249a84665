"""CENHazard and its peers. Each takes raw tables, and gives (rows, causes, times) incidences."""

import numpy as np
import pandas as pd
from sklearn import compose, impute, pipeline, preprocessing

import cen


def numbers(X, X_test):
    numeric = pipeline.make_pipeline(
        impute.SimpleImputer(strategy="median", add_indicator=True), preprocessing.StandardScaler()
    )
    encode = compose.make_column_transformer(
        (numeric, compose.make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(X)
    return (encode.transform(one).clip(-5, 5).astype("float32") for one in (X, X_test))


def hazard(X, y, X_test, times, **options):
    model = cen.estimators.CENHazard(random_state=0, **options).fit(X, y)
    return model.predict_cumulative_incidence(X_test, times)


def cox(X, y, X_test, times, alpha):
    """One model for each cause, with a ridge penalty."""
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    (train, test), logs = numbers(X, X_test), []
    grid = np.union1d(np.linspace(0, times[0], 6)[1:], times)
    for cause in range(1, y["event"].max() + 1):
        model = CoxPHSurvivalAnalysis(alpha, ties="efron")
        model.fit(train, Surv.from_arrays(y["event"] == cause, y["time"]))
        passed = np.pad(model.predict_cumulative_hazard_function(test, True), ((0, 0), (1, 0)))
        passed = passed[:, np.searchsorted(model.unique_times_, grid, "right")]
        logs.append(np.log(np.diff(passed, prepend=0).clip(1e-30) / np.diff(grid, prepend=0)))
    return cen.survival.cumulative_incidence(np.stack(logs, axis=1), grid, times)


def forest(X, y, X_test, times, **options):
    """Times are rounded up to their percentiles, which makes it several times faster."""
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    (train, test), edges = numbers(X, X_test), np.unique(np.percentile(y["time"], range(1, 101)))
    rounded = Surv.from_arrays(y["event"] > 0, edges[np.searchsorted(edges, y["time"])])
    model = RandomSurvivalForest(200, random_state=0, **options).fit(train, rounded)
    curves, knots = model.predict_survival_function(test, return_array=True), model.unique_times_
    return 1 - np.array([[np.interp(times, [0, *knots], [1, *one])] for one in curves])


def pycox(X, y, X_test, times, kind):
    import torch
    import torchtuples
    from pycox import models

    torch.manual_seed(0)
    (train, test), kind = numbers(X, X_test), getattr(models, kind)
    targets, options = tuple(y[name].to_numpy("float32") for name in ("time", "event")), {}
    if kind is not models.CoxPH:
        grid = cen.survival.make_time_grid(y["time"], y["event"], 24)
        transform = kind.label_transform(np.append(0, grid))
        targets, options = transform.transform(*targets), {"duration_index": transform.cuts}
    outputs = len(options.get("duration_index", [0]))
    network = torchtuples.practical.MLPVanilla(train.shape[1], [64], outputs, True, 0.5)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    model, schedule = (
        kind(network, optimizer, **options),
        torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30),
    )
    for _ in range(30):
        model.fit(train, targets, 256 if len(train) > 3000 else 100, 1, verbose=False)
        schedule.step()
    if kind is models.CoxPH:
        model.compute_baseline_hazards()
    curves = model.predict_surv_df(test)
    return 1 - np.array([[np.interp(times, curves.index, one)] for one in curves.to_numpy().T])


def survival_boost(X, y, X_test, times, **options):
    from hazardous import SurvivalBoost

    train, test = numbers(X, X_test)
    model = SurvivalBoost(show_progressbar=False, random_state=0, **options)
    return model.fit(train, for_hazardous(y)).predict_cumulative_incidence(test, times)[:, 1:]


def for_hazardous(y):
    return pd.DataFrame({"event": y["event"].to_numpy(), "duration": y["time"].to_numpy()})


# Each has three settings to choose from.
MODELS = {
    "CENHazard": (hazard, [{}, {"keep_network": True}, {"proportional": False}]),
    "Cox": (cox, [{"alpha": one} for one in (1, 15, 200)]),
    "survival forest": (forest, [{"min_samples_leaf": one} for one in (8, 20, 50)]),
    "pycox": (pycox, [{"kind": one} for one in ("MTLR", "LogisticHazard", "CoxPH")]),
    "SurvivalBoost": (
        survival_boost,
        [{}, {"max_leaf_nodes": 8}, {"max_leaf_nodes": 4, "min_samples_leaf": 20}],
    ),
}
