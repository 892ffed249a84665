"""Coverage and false alarms of `confirm_weights`, for trained models on 200 held-out samples.

python -m benchmarks explanations.confirm
"""

import keras
import numpy as np
from scipy import special

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment

SAMPLES, ROWS = 200, 1000


def draw(rng, rows, is_binary):
    """Four attributes correlate 0.6. Two weights vary with the context, and two are constant."""
    context = rng.uniform(-1, 1, (rows, 3))
    attributes = rng.multivariate_normal(np.zeros(4), 0.4 * np.eye(4) + 0.6, rows)
    weights = np.c_[0.5 + context[:, 0], np.sin(3 * context[:, 1]), np.tile([-0.7, 0], (rows, 1))]
    scores = (weights * attributes).sum(axis=1) + 0.5 * context[:, 2]
    y = (
        rng.random(rows) < special.expit(scores)
        if is_binary
        else scores + rng.standard_normal(rows)
    )
    return [context, attributes], y.astype("float32"), weights


def measure(is_binary, training_rows):
    rng = np.random.default_rng(training_rows)
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((3,)), keras.Input((4,))]
    head = cen.layers.ContextualDense(
        1, "sigmoid" if is_binary else None, encoder="deterministic", attributes_first=False
    )
    model = keras.Model(inputs, head(inputs[1], context=keras.layers.Dense(16, "relu")(inputs[0])))
    experiment.train(
        model,
        *draw(rng, training_rows, is_binary)[:2],
        20,
        0.02,
        64,
        "binary_crossentropy" if is_binary else "mse",
    )
    covered, found = {"all": [], "thirds": []}, []
    for _ in range(SAMPLES):
        inputs, y, truth = draw(rng, ROWS, is_binary)
        table, predicted = (
            cen.analysis.confirm_weights(model, inputs, y, verbose=False),
            cen.explain(model, inputs).weights[..., 0],
        )
        for (name, group), line in table.iterrows():
            column = int(name[-1])
            third = np.searchsorted(
                np.quantile(predicted[:, column], [1 / 3, 2 / 3]), predicted[:, column]
            )
            rows = (
                slice(None) if group == "all" else third == ("low", "middle", "high").index(group)
            )
            covered["all" if group == "all" else "thirds"].append(
                line["lower"] < truth[rows, column].mean() < line["upper"]
            )
        found.append(table.xs("all", level="group").sort_index()["p_varies"] < 0.05)
    found = np.array(found)
    return [100 * np.mean(one) for one in (*covered.values(), found[:, 2:], found[:, :2])]


def main():
    results = common.Results(__name__)
    lines = {
        (
            name := f"{'binary' if is_binary else 'continuous'}, trained on {rows:,} rows"
        ): results.get(name, measure, is_binary, rows)
        for is_binary in (False, True)
        for rows in (300, 5000)
    }
    header = ["outcome", "coverage of means", "of thirds", "false alarms", "real variation found"]
    common.print_table(
        header, [[name, *(f"{x:.1f}" for x in line)] for name, line in lines.items()]
    )
    figures = np.array(list(lines.values()))
    low, high, alarms = figures[:, :2].min(), figures[:, :2].max(), figures[:, 2].max()
    common.print_target(f"93 to 97% coverage: {low:.1f} to {high:.1f}", low >= 93 and high <= 97)
    common.print_target(f"at most 7% false alarms: {alarms:.1f}", alarms <= 7)
