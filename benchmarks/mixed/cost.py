"""What a mixed table costs to fit and to explain, beside LightGBM with LIME and SHAP.

    python -m benchmarks mixed.cost [fit] [explain] [memory]

It needs the `hub`, `lime` and `shap` extras, `transformers` and `lightgbm`. Run it on an idle
machine, with OMP_NUM_THREADS=1.
"""

import functools
import tracemalloc
import warnings

import keras
import numpy as np
import pandas as pd

from benchmarks import _common as common
from benchmarks.layers._data import embedder
from benchmarks.mixed import _data, _judging, _pipelines
from cen.analysis._posthoc import peers
from cen.estimators import CENRegressor
from cen.inputs import Image, Text, _texts

JUDGED, SAMPLES, BATCH = 12, 1000, 256
results = common.Results(__name__)


@functools.cache
def fitted():
    """Both models and their seconds, on all listings but those that are then explained."""
    task = _data.rentals()
    train, test = (task.take(one) for one in np.equal.outer([False, True], task.X.index < BATCH))
    own = CENRegressor(inputs={"title": Text(_data.MINILM)})
    usual = _pipelines.WithEmbedder("title", embedder())
    seconds = [
        common.seconds(own.fit, train.X, train.y, groups=train.groups),
        common.seconds(usual.fit, train.X, train.y),
    ]
    return own, usual, seconds, train.X, test.X.dropna(subset="title")


def fit():
    (ratio,) = common.print_ratios(
        {"fit / embedding and LightGBM": results.get("fit", lambda: fitted()[2])}
    )
    common.print_target("at most four times", ratio <= 4)


class Listing:
    """A row of the pipeline. A removed column becomes its mean or its commonest level."""

    def __init__(self, model, row, usual):
        self.model, self.row, self.usual = model, row, usual
        self.title = _texts.Texts(row["title"].to_numpy(), _texts.words, None)

    def __len__(self):
        return len(self.usual) + len(self.title.words[0])

    def scores(self, kept):
        columns, words = np.split(np.asarray(kept, bool), [len(self.usual)], axis=1)
        table = self.row.iloc[[0] * len(kept)].reset_index(drop=True)
        for (name, value), stays in zip(self.usual.items(), columns.T, strict=True):
            table[name] = table[name].where(stays, value)
        return self.model.predict(table.assign(title=self.title.keeping(words)))


def explain():
    def measure():
        own, pipeline, _, train, test = fitted()
        plain = train.drop(columns="title")
        usual = {c: v.mode()[0] if v.dtype == "category" else v.mean() for c, v in plain.items()}
        own.explain(test)
        found = {
            "ours, in a batch": [common.seconds(own.explain, test) / len(test)],
            "ours": [
                np.median([common.seconds(own.explain, test[i : i + 1]) for i in range(JUDGED)])
            ],
        }
        found["ours"].append(np.mean(_judging.judge(own, test[:JUDGED])))
        for name, method in (("LIME", peers.lime), ("SHAP", peers.shap)):
            lines = []
            for number in range(JUDGED):
                row, values = Listing(pipeline, test[number : number + 1], usual), []
                seconds = common.seconds(
                    lambda r=row, v=values, m=method: v.append(m(r, SAMPLES, 0))
                )
                lines.append([seconds, _judging.sets_r(row, values[0], number)])
            found[name] = np.mean(lines, axis=0).tolist()
        return found

    found = results.get("explain", measure)
    common.print_table(
        ["method", "seconds a row", "sets r"], [[k, *np.round(v, 4)] for k, v in found.items()]
    )
    seconds, r = np.transpose([found["LIME"], found["SHAP"]])
    common.print_target("sets r ahead of both", found["ours"][1] > r.max())
    for name in ("ours", "ours, in a batch"):
        ratio = seconds.min() / found[name][0]
        common.print_target(f"{name}: {ratio:.0f} times faster, of 100", ratio >= 100)


def memory():
    """A small backbone is quick. Its features take 256 bytes a photo, and the pixels 196,608."""
    task = _data.houses()
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(64, 16, 16, activation="relu")]
    paths = pd.concat([task.X["frontal"], task.X["kitchen"]], ignore_index=True)

    def peak(count):
        model = CENRegressor(inputs={"photo": Image(keras.Sequential(layers))})
        tracemalloc.start()
        model.fit(paths[:count].to_frame("photo"), np.tile(task.y, 2)[:count])
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    _, few, many = results.get("memory", lambda: [peak(count) for count in (50, 200, 1000)])
    print(f"The peak is {few / 1e6:.1f} MB for 200 photos, and {many / 1e6:.1f} MB for 1,000.")
    common.print_target("a further photo takes under 4 kB", (many - few) / 800 < 4000)


def main():
    warnings.filterwarnings("ignore", "Not seen in training")
    for part in common.chosen([fit, explain, memory]):
        part()
