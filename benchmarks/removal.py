"""CEN's explanations beside LIME, SHAP and integrated gradients, judged by removal.

    python benchmarks/removal.py [imdb] [banking] [cifar] [adult] [whole_review]

It reuses the models of text.py and images.py. Run it on an idle machine, because it compares times.
"""

import functools

import common
import experiment
import images
import keras
import numpy as np
import pandas as pd
import table_data
import text

import cen


def measure(model, inputs, rows, **options):
    result = cen.analysis.faithfulness(model, inputs, rows=rows, verbose=False, **options)
    return {"summary": result.summary().to_dict("index"), "notes": result.notes}


def imdb():
    return measure(text.trained_on_reviews(text.CONSISTENT, 0), text.reviews()[1].context, 50)


def banking():
    return measure(text.trained_on_requests("pooling", 0), text.requests()[1][1], 50)


def cifar():
    return measure(images.trained(0.5, 0), images.load()[1].context, 30, num_samples=2000)


def adult():
    (X, y), (X_test, _) = (
        table_data.read_adult("adult.data.gz", 0),
        table_data.read_adult("adult.test.gz", 1),
    )
    return measure(
        cen.estimators.CENClassifier(random_state=0).fit(X, y), X_test, 50, num_samples=2000
    )


def presence(ids, size=2000):
    """Which of the commonest words each text holds."""
    found = np.zeros((len(ids), size + 3), "float32")
    np.put_along_axis(found, ids.clip(max=size + 2), 1, axis=1)
    return found[:, 2:-1]


def whole_review():
    """The paper's CEN: the whole review chooses one model over its words."""
    train, test = text.reviews()
    keras.utils.set_random_seed(0)
    ids, words = keras.Input((400,), dtype="int32"), keras.Input((2000,))
    head = cen.layers.ContextualDense(
        2, "log_softmax", kernel_regularizer=keras.regularizers.L2(1e-3)
    )
    model = keras.Model([ids, words], head(words, context=text.paper.network(ids)))
    inputs = [train.context, presence(train.context)]
    experiment.once(
        "whole-review",
        model,
        functools.partial(experiment.train, model, inputs, train.targets, **text.paper.OPTIONS),
    )
    inputs = [test.context, presence(test.context)]
    result = measure(model, inputs, 30, attributes_from=presence)
    error = experiment.error(model.predict(inputs, 500, verbose=0), test.targets)
    result["notes"].append(f"Its error is {error:.2f}%.")
    return result


def report(name, result):
    table = pd.DataFrame.from_dict(result["summary"], "index")
    effect = table["deletion"]["random"] - table["deletion"]
    lines = [
        [
            method,
            *(
                f"{row[k]:.2f} ± {row[f'{k}_se']:.2f}"
                for k in ("correlation", "deletion", "insertion")
            ),
            f"{1000 * row['seconds']:.1f}",
        ]
        for method, row in table.iterrows()
    ]
    common.print_table([name, "correlation", "deletion", "insertion", "ms"], lines)
    print(*result["notes"])
    best = effect.drop(["cen", "random"]).idxmax()
    share, ratio = effect["cen"] / effect[best], table["seconds"][best] / table["seconds"]["cen"]
    if name in ("imdb", "banking"):
        common.print_target(f"95% of {best}'s deletion effect: {share:.1%}", share >= 0.95)
        common.print_target(f"a hundredth of its time: 1 / {ratio:.0f}", ratio >= 100)
    else:
        print(f"CEN has {share:.1%} of {best}'s deletion effect, in 1 / {ratio:.0f} of its time.")


if __name__ == "__main__":
    for part in common.chosen([imdb, banking, cifar, adult, whole_review]):
        report(part.__name__, common.Results("removal").get(part.__name__, part))
