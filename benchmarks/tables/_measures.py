"""One fit of tables.accuracy, for a process of its own. It must run on the first release too."""

import json
import sys
import time
import warnings

import numpy as np
from sklearn import ensemble, metrics

from benchmarks.tables import _data as table_data
from cen.estimators import CENClassifier, CENRegressor

SIGNS = {"education-num": 1, "hours-per-week": 1, "age": 1}


def make(method, is_classifier, columns):
    if method.endswith("EBM"):
        from interpret import glassbox

        kinds = glassbox.ExplainableBoostingRegressor, glassbox.ExplainableBoostingClassifier
        signs = [SIGNS.get(c, 0) for c in columns] if method == "monotone EBM" else None
        return kinds[is_classifier](random_state=0, n_jobs=-1, monotone_constraints=signs)
    if method == "boosting":
        kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
        return kinds[is_classifier](random_state=0)
    options = (
        {"encoder": "additive", "signs": SIGNS} if method == "monotone" else {"encoder": method}
    )
    return (CENRegressor, CENClassifier)[is_classifier](random_state=0, **options)


def measure(name, method, tune):
    X, X_test, y, y_test = table_data.real(name, tune)
    is_classifier = y.dtype == bool
    model, start = make(method, is_classifier, X.columns), time.perf_counter()
    model.fit(X, y)
    result = {"seconds": time.perf_counter() - start}
    if method == "auto" and hasattr(model, "selection_"):
        kept = model.selection_.query("is_kept").index
        result["has network"] = bool(kept.str.startswith("network").any())
    if is_classifier:
        return result | {"score": metrics.roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])}
    return result | {"score": metrics.r2_score(y_test, model.predict(X_test))}


def long_fit(kind, rows):
    import resource

    X, y, _ = table_data.known_contributions(np.random.default_rng(0), int(rows), 0.3, count=12)
    model, y = (CENRegressor, y) if kind == "numbers" else (CENClassifier, y > np.median(y))
    start = time.perf_counter()
    model(encoder="additive").fit(X, y)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Not seen in training")
    if sys.argv[1] in table_data.TABLES:
        print(json.dumps(measure(*sys.argv[1:3], "--tune" in sys.argv)))
    else:
        print(json.dumps(long_fit(*sys.argv[1:3])))
