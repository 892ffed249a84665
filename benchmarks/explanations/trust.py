"""Does `diagnose` find the leak in SUPPORT2, and what do damaged attributes do (Fig. 7.9)?

python -m benchmarks explanations.trust [leaks] [consistency]
"""

import dataclasses

import keras
import matplotlib.pyplot as plt
import pandas as pd

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.paper import _mlp
from cen.datasets import _support2
from cen.estimators import CENSurvival


def suspects(features):
    """From an estimator on the raw table, and from a Keras model on the loader's arrays."""
    table = _support2.read_table().sample(frac=1, random_state=0)
    X, y = table[_support2.columns(features)], table[["d.time", "death"]]
    estimator = CENSurvival(n_estimators=1, random_state=0).fit(X[:7000], y[:7000])
    train, test = cen.datasets.load_support2(features)
    grid = cen.survival.make_time_grid(*train.targets.T, 12)
    model = keras.Sequential(
        [
            keras.Input(train.attributes.shape[1:]),
            cen.layers.ContextualSurvival(grid, attributes_first=False),
        ]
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
        return experiment.fit(_mlp.network, "CEN", data, 0, **_mlp.OPTIONS)

    plain = experiment.fit(_mlp.network, "Dense", train, 0, **_mlp.OPTIONS)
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
    figure.savefig(results.path("consistency.png"), dpi=90)


def main():
    for part in common.chosen([leaks, consistency]):
        part(common.Results(__name__))
