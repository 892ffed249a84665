"""CEN's explanations beside LIME, SHAP and integrated gradients, judged by removal.

    python -m benchmarks explanations.removal [imdb] [banking] [cifar] [adult] [whole_review]

It reuses the models of explanations.text and explanations.images. Run it on an idle machine,
because it compares times.
"""

import functools

import keras
import pandas as pd

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks import _readers as readers
from benchmarks.explanations import _image_models as images
from benchmarks.explanations import _text_models as text
from benchmarks.paper import _cifar, _imdb


def measure(model, inputs, rows, **options):
    result = cen.analysis.faithfulness(model, inputs, rows=rows, verbose=False, **options)
    return {"summary": result.summary().to_dict("index"), "notes": result.notes}


def imdb():
    return measure(text.trained_on_reviews(text.CONSISTENT, 0), text.reviews()[1].context, 50)


def banking():
    return measure(text.trained_on_requests("pooling", 0), text.requests()[1][1], 50)


def cifar():
    return measure(images.trained(0.5, 0), _cifar.load()[1].context, 30, num_samples=2000)


def adult():
    X, X_test, y, _ = readers.adult()
    return measure(
        cen.estimators.CENClassifier(random_state=0).fit(X, y), X_test, 50, num_samples=2000
    )


def whole_review():
    """The paper's CEN: the whole review chooses one model over its words."""
    train, test = text.reviews()
    keras.utils.set_random_seed(0)
    ids, words = keras.Input((400,), dtype="int32"), keras.Input((2000,))
    head = cen.layers.ContextualDense(
        2, "log_softmax", kernel_regularizer=keras.regularizers.L2(1e-3), attributes_first=False
    )
    model = keras.Model([ids, words], head(words, context=_imdb.network(ids)))
    inputs = [train.context, text.presence(train.context)]
    text.WEIGHTS.trained(
        "whole-review",
        model,
        functools.partial(experiment.train, model, inputs, train.targets, **_imdb.OPTIONS),
    )
    inputs = [test.context, text.presence(test.context)]
    result = measure(model, inputs, 30, attributes_from=text.presence)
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


def main():
    for part in common.chosen([imdb, banking, cifar, adult, whole_review]):
        report(part.__name__, common.Results(__name__).get(part.__name__, part))
