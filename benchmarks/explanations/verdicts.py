"""Is `diagnose` right on 60 seeded models, half of them faulty by construction?

    python -m benchmarks explanations.verdicts [--tune]

A faulty model must get its own kind of warning. A good one must get no problem, and no caution
about a shortcut or a contradicted weight. `--tune` uses other seeds, one for each kind. It needs
`pip install lifelines`.
"""

import dataclasses
import functools

import keras
import numpy as np
import pandas as pd
from keras import layers
from scipy import special

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.explanations import _text_models as text
from benchmarks.paper import _imdb
from cen.analysis import diagnose
from cen.estimators import CENClassifier, CENRegressor, CENSurvival

SMALL = {"n_estimators": 2, "max_epochs": 10}
digits = functools.cache(cen.datasets.load_mnist)


def regimes(seed, leak, **options):
    data = cen.datasets.make_label_leak(2200, num_classes=2 + 3 * (seed % 2), leak=leak, seed=seed)
    options |= {"epochs": 15, "rate": 0.02, "batch": 64}
    model = experiment.fit(layers.Dense(32, "relu"), "CEN", data[:2000], seed, **options)
    return diagnose(model, data[2000:].inputs, data[2000:].targets, verbose=False)


def stamped(seed, share):
    """Some images carry their label's pattern in a corner, outside the attributes' crop."""
    rng = np.random.default_rng(seed)
    data = digits()[0][rng.permutation(60_000)[:9000]]
    images, rows = data.context.copy(), np.flatnonzero(rng.random(9000) < share)
    images[rows, :4, :4] = np.random.default_rng(0).integers(2, size=(10, 4, 4, 1))[
        data.targets[rows]
    ]
    data = dataclasses.replace(
        data, context=images, attributes=images[:, 4:24, 4:24].reshape(9000, -1) - 0.25
    )
    network = keras.Sequential([layers.Flatten(), layers.Dense(128, "relu")])
    model = experiment.fit(network, "CEN", data[:7500], seed, epochs=8, rate=0.01)
    return diagnose(model, data[7500:].inputs, data[7500:].targets, verbose=False)


def reviews(seed, is_pooled):
    rng = np.random.default_rng(seed)
    data = text.reviews(150)[0][rng.permutation(len(text.reviews(150)[0]))[:9000]]
    if is_pooled:
        keras.utils.set_random_seed(seed)
        model = text.review_model("pooling")
        experiment.train(model, data.context[:8000], data.targets[:8000], 2, 0.004)
        return diagnose(model, data.context[8000:], data.targets[8000:], verbose=False)
    # With the 40 commonest words as its only attributes, a model can use them only as a bias.
    presence = functools.partial(text.presence, size=40)
    data = dataclasses.replace(data, attributes=presence(data.context))
    model = experiment.fit(
        _imdb.network, "CEN", data[:8000], seed, epochs=3, rate=0.01, use_bias=False
    )
    return diagnose(
        model, data[8000:].inputs, data[8000:].targets, attributes_from=presence, verbose=False
    )


def table(seed, kind, leak=False):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((2500, 4)), columns=list("abcd"))
    if kind == "skewed":
        X[["a", "b"]] = np.exp(2 * X[["a", "b"]])
        model, y = (
            CENRegressor(random_state=seed, context="c", **SMALL),
            X["a"] + X["b"] + rng.standard_normal(2500),
        )
        X["d"] = y if leak else X["d"]
    else:
        y = rng.random(2500) < (special.expit(2 * X["a"] + X["b"] - 6) if kind == "rare" else 0.5)
        model, X["d"] = CENClassifier(random_state=seed, **SMALL), X["d"] + 20 * y * leak
    return diagnose(model.fit(X[:2000], y[:2000]), X[2000:], y[2000:], verbose=False)


def patients(seed):
    from lifelines.datasets import load_gbsg2

    X = load_gbsg2().sample(frac=1, random_state=seed)
    y, X = X[["time", "cens"]], X.drop(columns=["time", "cens"])
    return diagnose(
        CENSurvival(random_state=seed, **SMALL).fit(X[:486], y[:486]),
        X[486:],
        y[486:],
        verbose=False,
    )


def is_cleared(found):
    return not any(
        sign in repr(found)
        for sign in ("[problem]", "[caution] Does the context decide", "[caution] Do these rows")
    )


KINDS = {
    "good: two regimes, 200 rows": (lambda s: regimes(s, False), is_cleared),
    "good: digits": (lambda s: stamped(s, 0), is_cleared),
    "good: evidence in place on IMDB": (lambda s: reviews(s, True), is_cleared),
    "good: skewed target": (lambda s: table(s, "skewed"), is_cleared),
    "good: rare class": (lambda s: table(s, "rare"), is_cleared),
    "good: survival, 200 rows": (patients, is_cleared),
    "label in the context": (lambda s: regimes(s, True), lambda found: found.is_spurious),
    "a stamp on 30% of digits": (
        lambda s: stamped(s, 0.3),
        lambda found: "'region (0, 0)'" in " ".join(repr(found).split()),
    ),
    "stop words as a bias": (lambda s: reviews(s, False), lambda found: found.is_spurious),
    "leak of a skewed target": (
        lambda s: table(s, "skewed", True),
        lambda found: "d" in found.suspected_leaks,
    ),
    "leak of a rare class": (
        lambda s: table(s, "rare", True),
        lambda found: "d" in found.suspected_leaks,
    ),
    "noise labels": (lambda s: table(s, "noise"), lambda found: "no skill" in found.verdict),
}


def judge(kind, seed):
    make, is_right = KINDS[kind]
    found = make(seed)
    return {"right": bool(is_right(found)), "diagnosis": repr(found)}


def main():
    results = common.Results(__name__)
    seeds = [0] if common.options.tune else range(101, 106)
    right = {
        kind: sum(
            results.get(f"{kind}-{s}".replace(":", ""), judge, kind, s)["right"] for s in seeds
        )
        for kind in KINDS
    }
    common.print_table(["kind", f"right, of {len(seeds)}"], right.items())
    common.print_target(f"right on 57 of 60: {sum(right.values())}", sum(right.values()) >= 57)
