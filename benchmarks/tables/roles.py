"""The default estimators where context and attributes are apart, and from seed to seed.

    python -m benchmarks tables.roles [weights] [bike] [support2] [--tune]

The peer needs `pip install contextualized-ml`. Run `weights` on an idle machine, because it
compares times. `--tune` scores on held-out training rows, and skips the peer.
"""

import tempfile
from contextlib import chdir

import numpy as np
from sklearn import ensemble, linear_model, metrics, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import cen
from benchmarks import _common as common
from benchmarks.tables import _data as table_data
from benchmarks.tables._data import CALENDAR, WEATHER
from cen.datasets._support2 import columns, read_table
from cen.estimators import CENClassifier, CENRegressor


def logistic():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(encode, linear_model.LogisticRegression(max_iter=2000))


def two_seeds(make, X, y, X_test, score):
    fits = [make(random_state=seed).fit(X, y) for seed in (0, 1)]
    agreement = cen.analysis.stability([fit.explain(X_test) for fit in fits])
    return {
        "CEN": [score(fit) for fit in fits],
        "context effect": [fit.context_effect_ for fit in fits],
        "row-specific correlation": agreement.correlation,
    }


def weights(**options):
    data = cen.datasets.make_varying_coefficients(6000, seed=int(common.options.tune))
    train, test = data[:4000], data[4000:]

    def rmse(found):
        return np.sqrt(np.mean((found - test.true_weights[..., 0]) ** 2))

    model = CENRegressor(context=range(5), attributes=range(5, 15), random_state=0, **options)
    result = {"CEN seconds": common.seconds(model.fit, np.hstack(train.inputs), train.targets)}
    result["CEN"] = rmse(model.explain(np.hstack(test.inputs)).weights[..., 0])
    if not common.options.tune:
        from contextualized.easy import ContextualizedRegressor

        tuned = {  # the best of seven settings on the tuning seed
            "num_archetypes": 0,
            "width": 64,
            "learning_rate": 0.001,
            "train_batch_size": 32,
            "max_epochs": 100,
            "es_patience": 10,
        }
        for name, settings in {"default": {}, "tuned": tuned}.items():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):  # it writes logs
                peer = ContextualizedRegressor(**settings)
                arrays = train.context, train.attributes, train.targets[:, None]
                result[f"contextualized-ml {name}, seconds"] = common.seconds(
                    peer.fit, *arrays, **settings
                )
                result[f"contextualized-ml {name}"] = rmse(
                    peer.predict_params(test.context)[0][:, 0]
                )
    return result


def bike(**options):
    X, X_test, y, y_test = table_data.real("bike", common.options.tune)
    boosting = ensemble.HistGradientBoostingRegressor(random_state=0).fit(X, y)

    def make(random_state):
        return CENRegressor(
            context=CALENDAR, attributes=WEATHER, random_state=random_state, **options
        )

    result = two_seeds(make, X, y, X_test, lambda fit: fit.score(X_test, y_test))
    return result | {"gradient boosting": boosting.score(X_test, y_test)}


def support2(**options):
    """Death within 180 days. Every baseline column is both context and attribute."""
    table = read_table()
    died = (table["d.time"] <= 180) & (table["death"] == 1)
    X, X_test, y, y_test = table_data.split(table[columns("baseline")], died, common.options.tune)

    def auc(fit):
        return metrics.roc_auc_score(y_test, fit.predict_proba(X_test)[:, 1])

    def make(random_state):
        return CENClassifier(random_state=random_state, **options)

    return two_seeds(make, X, y, X_test, auc) | {"logistic regression": auc(logistic().fit(X, y))}


def report(name, r):
    common.print_table(
        [name, ""], [[key, np.round(v, 4) if "effect" not in key else v] for key, v in r.items()]
    )
    if name == "weights":
        common.print_target("weight RMSE at most 0.10", r["CEN"] <= 0.1)
        for key in (key for key in r if key.endswith(", seconds")):
            share = r["CEN seconds"] / r[key]
            common.print_target(f"at most a third of {key}: {share:.2f}", share <= 1 / 3)
    else:
        peer, slack = ("gradient boosting", 0.02) if name == "bike" else ("logistic regression", 0)
        common.print_target(f"at most {slack} below {peer}", min(r["CEN"]) >= r[peer] - slack)
        common.print_target(
            "row-specific correlation at least 0.8", r["row-specific correlation"] >= 0.8
        )


def main():
    results = common.Results(__name__)
    for run in common.chosen([weights, bike, support2]):
        report(run.__name__, results.get(run.__name__, run))
