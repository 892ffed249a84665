"""Evidence in place on IMDB and banking77: error beside removal correlation.

    python -m benchmarks explanations.text [imdb] [banking] [step] [--tune] [--quick]

Run `step` on an idle machine, because it compares times.
"""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.explanations._text_models import (
    CONSISTENT,
    requests,
    review_model,
    reviews,
    trained_on_requests,
    trained_on_reviews,
)
from benchmarks.speed._measures import alternate, trainer

RESULTS = common.Results(__name__)


def score(model, ids, labels):
    result = {"error": experiment.error(model.predict(ids, 500, verbose=0), np.asarray(labels))}
    if isinstance(model.layers[-1], cen.layers.ContextualPooling):
        result["removal correlation"] = experiment.removal_correlation(model, ids)
    return result


def imdb():
    def run(kind, seed):
        test = reviews()[1]
        return score(trained_on_reviews(kind, seed), test.context, test.targets)

    runs = {
        kind: [RESULTS.get(f"imdb-{kind}-{s}", run, kind, s) for s in experiment.seeds(3)]
        for kind in ("network", "pooling", CONSISTENT)
    }
    means = experiment.print_runs("IMDB", runs)
    for kind in ("pooling", CONSISTENT):
        error, correlation = means[kind].values()
        gap = error - means["network"]["error"]
        common.print_target(f"{kind}: within 0.2 points of the network: {gap:+.2f}", gap <= 0.2)
        for limit in (10, 9):
            common.print_target(f"{kind}: under {limit}% error: {error:.2f}", error < limit)
        common.print_target(f"{kind}: correlation of 0.90: {correlation:.3f}", correlation >= 0.9)


def tfidf():
    train, test = requests()[0]
    model = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=2), LogisticRegression(max_iter=200)
    )
    options = {"tfidfvectorizer__ngram_range": [(1, 1), (1, 2)], "logisticregression__C": [10, 100]}
    rows = np.arange(len(train))
    search = GridSearchCV(model, options, cv=[(rows[rows % 5 > 0], rows[::5])])
    return {
        "error": 100
        * (1 - search.fit(train["text"], train["label"]).score(test["text"], test["label"]))
    }


def banking():
    def run(kind, seed):
        return score(trained_on_requests(kind, seed), requests()[1][1], requests()[0][1]["label"])

    runs = {
        kind: [RESULTS.get(f"banking-{kind}-{s}", run, kind, s) for s in experiment.seeds(3)]
        for kind in ("CNN", "pooling")
    }
    means = experiment.print_runs("banking77", {"TF-IDF": [RESULTS.get("tfidf", tfidf)]} | runs)
    error, correlation = means.pop("pooling").values()
    for name, peer in means.items():
        common.print_target(
            f"no worse than {name}: {error - peer['error']:+.2f}", error <= peer["error"]
        )
    common.print_target(f"removal correlation of 0.90: {correlation:.3f}", correlation >= 0.9)


def step_times():
    """The head alone differs: neither model trains for removal here."""
    data = reviews()[0][:128]
    kinds = (CONSISTENT, "the same with a Dense head")
    return alternate(
        *(trainer(review_model(k), data.context, data.targets) for k in kinds), rounds=300
    )


def step():
    ours, plain = RESULTS.get("step", step_times)
    text = f"a training step at most 15% slower: {1000 * ours:.1f} against {1000 * plain:.1f} ms"
    common.print_target(f"{text}, {ours / plain:.3f} times", ours <= 1.15 * plain)
    head = cen.layers.ContextualPooling(100, vocabulary_size=20_000)
    head.build((None, None), (None, None, 64))
    count = head.count_params()
    common.print_target(f"20,000 words and 100 classes in under 10 million: {count:,}", count < 1e7)


def main():
    for part in common.chosen([imdb] if common.options.quick else [imdb, banking, step]):
        part()
