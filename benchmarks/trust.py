"""Does `diagnose` catch what it should, and what do damaged attributes do (Fig. 7.9)?

python benchmarks/trust.py [spurious] [leaks] [consistency]
"""

import dataclasses
import sys

import common
import curves
import experiment
import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from keras import layers
from sklearn.datasets import load_breast_cancer, load_digits

import cen
from cen.datasets import _support2
from cen.estimators import CENSurvival


def real_data(load, is_spurious, seed):
    """The context is noise, beside either a blurred copy of the label or more noise."""
    values, labels = load(return_X_y=True)
    rng = np.random.default_rng(seed)
    context = rng.normal(0, 0.1, (len(labels), 12))
    context[np.arange(len(labels)), labels] += is_spurious
    attributes = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-3)
    # A spurious model's attributes belong to other rows, so no weight on them can be real.
    attributes = rng.permutation(attributes) if is_spurious else attributes
    return cen.datasets.Dataset(
        context=context.astype("float32"),
        attributes=attributes.clip(-5, 5).astype("float32"),
        targets=labels,
        attribute_names=[],
    )[rng.permutation(len(labels))]


def judge(kind, is_spurious, seed):
    """What makes a model honest or spurious here is how its data and its training were set up."""
    options = {"epochs": 15, "rate": 0.02, "batch": 64}
    if kind.startswith("two regimes"):
        classes = 5 if "5 classes" in kind else 2
        leak = is_spurious or "penalty" in kind
        data = cen.datasets.make_label_leak(3000, num_classes=classes, leak=leak, seed=seed)
        if leak and not is_spurious:
            options["entropy_regularizer"] = cen.regularizers.ConditionalEntropy()
    else:
        data = real_data(
            {"digits": load_digits, "breast cancer": load_breast_cancer}[kind], is_spurious, seed
        )
        options["epochs"] = 60
    train, test = data[: len(data) * 2 // 3], data[len(data) * 2 // 3 :]
    model = experiment.fit(layers.Dense(32, "relu"), "CEN", train, seed, **options)
    diagnosis = cen.analysis.diagnose(model, test.inputs, test.targets, verbose=False)
    figures = diagnosis.to_frame()["value"].filter(like="skill").round(2).to_dict()
    return {"right": diagnosis.is_spurious == is_spurious, **figures}


def spurious(results):
    kinds = (
        "two regimes",
        "two regimes, penalty",
        "two regimes, 5 classes",
        "digits",
        "breast cancer",
    )
    cases = [
        (kind, number % 2 == 1, 4 * i + number)
        for i, kind in enumerate(kinds)
        for number in range(4)
    ]
    right = sum(results.get("-".join(map(str, case)), judge, *case)["right"] for case in cases)
    common.print_target(f"is_spurious is right on {right} of {len(cases)} models", right >= 19)


def suspects(features):
    """From an estimator on the raw table, and from a Keras model on the loader's arrays."""
    table = _support2.read_table().sample(frac=1, random_state=0)
    X, y = table[_support2.columns(features)], table[["d.time", "death"]]
    estimator = CENSurvival(n_estimators=1, random_state=0).fit(X[:7000], y[:7000])
    train, test = cen.datasets.load_support2(features)
    grid = cen.survival.make_time_grid(*train.targets.T, 12)
    model = keras.Sequential(
        [keras.Input(train.attributes.shape[1:]), cen.layers.ContextualSurvival(grid)]
    )
    model.compile("adam", cen.losses.SurvivalLoss(grid))
    model.fit(train.attributes, train.targets, 128, 5, verbose=0)
    names = test.attribute_names
    return {
        "estimator": cen.analysis.diagnose(estimator, X[7000:], y[7000:]).suspected_leaks,
        "layer": cen.analysis.diagnose(
            model, test.attributes, test.targets, attribute_names=names
        ).suspected_leaks,
    }


def leaks(results):
    found = {name: results.get(f"leaks-{name}", suspects, name) for name in ("paper", "baseline")}
    common.print_target(
        f"the paper's features: {found['paper']}",
        all("sfdm2" in names for names in found["paper"].values()),
    )
    common.print_target(
        f"the baseline protocol: {found['baseline']}", not any(found["baseline"].values())
    )


def damage():
    train, test = cen.datasets.load_mnist()
    train = train[:30_000]

    def fit(inputs, targets):
        data = dataclasses.replace(train, attributes=inputs[1])
        return experiment.fit(curves.network, "CEN", data, 0, **curves.OPTIONS)

    plain = experiment.fit(curves.network, "Dense", train, 0, **curves.OPTIONS)
    table = cen.analysis.consistency(
        fit,
        lambda images: plain.predict_on_batch([images, train.attributes[: len(images)]]),
        train,
        test,
        noise=(0, 1, 3, 10),
        keep=(1, 0.1, 0.03, 0.01),
        rows=100,
        verbose=False,
    )
    return table.reset_index().to_dict("list")


def consistency(results):
    table = pd.DataFrame(results.get("consistency", damage)).set_index(["damage", "level"])
    common.print_table(
        ["damage", "level", *table],
        [[*key, *row] for key, row in (100 * table).round(1).iterrows()],
    )
    figure, axes = plt.subplots(2, figsize=(8, 6), layout="constrained")
    for ax, name in zip(axes, ("noise", "keep"), strict=True):
        cen.analysis.plot_consistency(table, name, ax=ax)
    figure.savefig(common.OUTPUT / "consistency.png", dpi=90)


if __name__ == "__main__":
    for part in (spurious, leaks, consistency):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(common.Results("trust"))
