"""Estimators with `inputs` at their defaults, on real tables, against the usual pipelines.

    python -m benchmarks mixed.accuracy [rentals] [cebab] [houses] [icu] [shuffled] [--tune]

It needs the `hub` and `survival` extras, `transformers` and `lightgbm`.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn import linear_model, metrics, model_selection

from benchmarks import _common as common
from benchmarks.layers._data import embed
from benchmarks.mixed import _data, _judging, _pipelines
from benchmarks.tables import _peers
from cen.estimators import CENClassifier, CENHazard, CENRegressor
from cen.inputs import Image, Series, Text
from cen.inputs._image_reader import ImageReader
from cen.inputs._text_reader import TextReader

JUDGED, PHOTOS = 12, ("frontal", "kitchen")
results = common.Results(__name__)


def rmse(model, test):
    return metrics.root_mean_squared_error(test.y, model.predict(test.X))


def auc(model, test):
    return metrics.roc_auc_score(test.y, model.predict_proba(test.X)[:, 1])


def concordance(model, test):
    return model.score(test.X, test.y)


def ours(kind, inputs, score, judged=JUDGED, more=None):
    """A function from a split to its figures. Without `inputs`, the table alone."""

    def measure(train, test):
        model = kind(inputs=inputs, encoder="additive")
        found = {"score": score(model.fit(train.X, train.y, groups=train.groups), test)}
        if inputs:
            terms = model.selection_.query("is_kept").index
            found["kept"] = [one for one in terms if one.split(" and ")[-1] in inputs]
        if found.get("kept") and judged:
            rows = test.X.sample(judged, random_state=0)
            found["sets r"] = np.mean(_judging.judge(model, rows))
            found["inputs alone"] = np.nanmean(_judging.judge(model, rows, with_columns=False))
        return found | (more(model, test) if more else {})

    return measure


def alone(kind, columns, score):
    def measure(train, test):
        train, test = (one._replace(X=one.X.drop(columns=list(columns))) for one in (train, test))
        if train.X.shape[1]:
            return ours(kind, None, score)(train, test)
        return {"score": float(np.sqrt(np.mean((test.y - train.y.mean()) ** 2)))}

    return measure


def compare(name, task, methods):
    """Prints each method's figures over the splits, and returns their means."""
    found = {
        label: pd.DataFrame(
            results.get(f"{name}, {label}, {number}", method, task.take(train), task.take(test))
            for number, (train, test) in enumerate(task.splits())
        )
        for label, method in methods.items()
    }
    means = pd.DataFrame({label: one.mean(numeric_only=True) for label, one in found.items()}).T
    common.print_table([name, *means], means.round(4).reset_index().fillna("").to_numpy())
    for label, one in found.items():
        if "kept" in one:
            print(f"{label} keeps {list(one['kept'])}")
    return means


def lightgbm(pipeline):
    return lambda train, test: {"score": rmse(pipeline.fit(train.X, train.y), test)}


def rentals():
    task = _data.rentals()
    vectors = pd.DataFrame(embed("rentals", task.X["title"].fillna("")))
    means = compare(
        "rentals",
        task,
        {
            "the columns alone": alone(CENRegressor, ["title"], rmse),
            "LightGBM, word flags": lightgbm(_pipelines.WithFlags("title")),
            "LightGBM, embeddings": lightgbm(_pipelines.WithVectors(["title"], vectors)),
            "Text()": ours(CENRegressor, {"title": Text()}, rmse),
            "MiniLM": ours(CENRegressor, {"title": Text(_data.MINILM)}, rmse),
        },
    )
    best = means.filter(like="LightGBM", axis=0)["score"].min()
    for name in ("Text()", "MiniLM"):
        common.print_target(f"{name} is level with LightGBM", means.loc[name, "score"] <= best)
        common.print_target(f"{name}: sets r at least 0.90", means.loc[name, "sets r"] >= 0.9)


def edits(model, test):
    """The r between what people's edits did to the rating, and to the evidence of the words."""
    words = model.explain(test.X).within("description")
    table = test.X.assign(rating=test.y, evidence=words.evidence.sum(axis=(1, 2)))
    changes = table[["rating", "evidence"]].groupby(test.groups).diff().dropna()
    moved = changes[changes["rating"] != 0]
    same = np.mean(np.sign(moved["rating"]) == np.sign(moved["evidence"]))
    return {"r of the edits": changes.corr().iloc[0, 1], "same direction": same}


def cebab():
    task = _data.cebab()
    vectors = embed("cebab", task.X["description"])

    def usual(train, test):
        head = linear_model.RidgeCV(np.logspace(-1, 4, 11)).fit(vectors[train.X.index], train.y)
        return {"score": rmse(head, test._replace(X=vectors[test.X.index]))}

    methods = {
        "MiniLM, its usual head": usual,
        "Text()": ours(CENRegressor, {"description": Text()}, rmse, more=edits),
        "MiniLM": ours(CENRegressor, {"description": Text(_data.MINILM)}, rmse, more=edits),
    }
    scores = compare("cebab", task, methods)["score"]
    common.print_target("within 3% of the usual head", scores["MiniLM"] <= 1.03 * scores.iloc[0])


def houses():
    task, photo = _data.houses(), Image(_data.RESNET)
    vectors = results.get("houses, embeddings", _pipelines.embed_photos, task.X[list(PHOTOS)])
    methods = {
        "the columns alone": alone(CENRegressor, PHOTOS, rmse),
        "LightGBM, embeddings": lightgbm(_pipelines.WithVectors(PHOTOS, pd.DataFrame(vectors))),
        "ResNet-18": ours(CENRegressor, dict.fromkeys(PHOTOS, photo), rmse, judged=2),
    }
    scores = compare("houses", task, methods)["score"]
    common.print_target("level with LightGBM", scores.iloc[2] <= scores.iloc[1])


def icu():
    task, series = _data.icu(), {"measurements": Series()}
    deaths = task._replace(y=task.y["event"])

    def logistic(train, test):
        head = linear_model.LogisticRegression(max_iter=2000)
        grid = {"C": np.logspace(-3, 0, 7)}
        model = _pipelines.on_summaries(
            model_selection.GridSearchCV(head, grid, scoring="neg_log_loss")
        )
        return {"score": auc(model.fit(train.X, train.y), test)}

    def trees(train, test):
        model = _peers.lightgbm(_pipelines.summaries(train.X), train.y, colsample_bytree=0.3)
        return {"score": auc(model, test._replace(X=_pipelines.summaries(test.X)))}

    methods = {
        "the columns alone": alone(CENClassifier, series, auc),
        "logistic regression on summaries": logistic,
        "LightGBM on summaries": trees,
        "Series()": ours(CENClassifier, series, auc),
    }
    score = compare("ICU death", deaths, methods).loc["Series()", "score"]
    common.print_target("AUC at least 0.86", score >= 0.86)
    methods = {
        "the columns alone": alone(CENHazard, series, concordance),
        "Cox on summaries": _pipelines.cox,
        "Series()": ours(CENHazard, series, concordance),
    }
    scores = compare("ICU survival", task, methods)["score"]
    common.print_target("ahead of Cox on summaries", scores.iloc[2] > scores.iloc[1])


def shuffled():
    """The first split alone. A dropped network leaves the table's own model."""
    icu, series = _data.icu(), {"measurements": Series()}
    tasks = {
        "rentals, Text()": (_data.rentals(), CENRegressor, {"title": Text()}, rmse),
        "rentals, MiniLM": (_data.rentals(), CENRegressor, {"title": Text(_data.MINILM)}, rmse),
        "cebab": (_data.cebab(), CENRegressor, {"description": Text(_data.MINILM)}, rmse),
        "houses": (_data.houses(), CENRegressor, dict.fromkeys(PHOTOS, Image(_data.RESNET)), rmse),
        "ICU death": (icu._replace(y=icu.y["event"]), CENClassifier, series, auc),
        "ICU survival": (icu, CENHazard, series, concordance),
    }
    for name, (task, kind, inputs, score) in tasks.items():
        train, test = map(task.shuffled(inputs).take, task.splits()[0])
        own = results.get(f"{name}, shuffled", ours(kind, inputs, score, judged=0), train, test)
        plain = results.get(f"{name}, alone", alone(kind, inputs, score), train, test)
        ratio = own["score"] / plain["score"]
        is_met = not own["kept"] and abs(ratio - 1) <= 0.01
        common.print_target(f"{name}: keeps {own['kept']}, {ratio:.4f} of the table's", is_met)


def remember_features():
    """Each kind of input has one frozen backbone here, so all splits can share what it has read."""
    known, states, features = {}, TextReader._states, ImageReader._features

    def of_texts(reader, texts):
        if new := sorted(set(texts.strings) - set(known)):
            known.update(zip(new, states(reader, reader.texts(np.array(new, object))), strict=True))
        return [known[one] for one in texts.strings]

    def of_photos(reader, cells):
        if not all(isinstance(one, str) for one in cells):  # damaged copies
            return features(reader, cells)
        if new := sorted(set(cells) - set(known)):
            known.update(zip(new, features(reader, new), strict=True))
        return np.stack([known[one] for one in cells])

    TextReader._states, ImageReader._features = of_texts, of_photos


def main():
    remember_features()
    warnings.filterwarnings("ignore", "Not seen in training")
    for part in common.chosen([rentals, cebab, houses, icu, shuffled]):
        part()
