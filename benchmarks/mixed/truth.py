"""Whether an estimator finds the words that add to a score, and those that change a weight.

python -m benchmarks mixed.truth
"""

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics

from benchmarks import _common as common
from cen.estimators import CENClassifier, CENRegressor
from cen.inputs import Text

ROWS, DRAWS = 3000, 20
WORDS = np.array([f"word{number}" for number in range(300)])
results = common.Results(__name__)


def measure(seed, has_changes, has_classes):
    """Words differ in frequency, and some follow a column. Ten add, and ten change a weight."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((ROWS, 5))).add_prefix("x")
    chances = 0.3 / (1 + np.arange(len(WORDS))) ** 0.5
    leaning = np.exp(0.5 * X[["x1"]].to_numpy() * (np.arange(len(WORDS)) % 10 == 0))
    present = rng.random((ROWS, len(WORDS))) < chances * leaning
    own, change = np.zeros((2, len(WORDS)))
    for effects, chosen in zip(
        (own, change), rng.permutation(100)[:20].reshape(2, 10), strict=True
    ):
        effects[chosen] = rng.choice([-1, 1], 10) * rng.uniform(0.5, 1, 10)
    scores = (1 + has_changes * present @ change) * X["x0"] + 0.5 * X["x1"] + np.sin(X["x2"])
    scores += present @ own
    X["text"] = [" ".join(rng.permutation(WORDS[row])) for row in present]
    y = rng.random(ROWS) < special.expit(2 * scores) if has_classes else rng.normal(scores)
    kind = CENClassifier if has_classes else CENRegressor
    model = kind(inputs={"text": Text()}).fit(X, y)
    explanation = model.explain(X[:1].assign(x0=1.0, text=" ".join(WORDS)))[0]
    found = (explanation.within("text", weight_of=one).evidence[:, 0] for one in (None, "x0"))
    areas = [
        metrics.roc_auc_score(true != 0, abs(one))
        for true, one in zip((own, change), found, strict=True)
    ]
    kept = model.selection_.query("is_kept").index
    false = {one for one in kept if one.endswith("and text")} - (
        {"x0 and text"} if has_changes else set()
    )
    return [*areas, bool(false)]


def main():
    lines = []
    for name, has_classes in (("numbers", False), ("classes", True)):
        real, none = (
            np.array(
                [
                    results.get(f"{name}-{has}-{i}", measure, i, has, has_classes)
                    for i in range(DRAWS)
                ]
            )
            for has in (True, False)
        )
        lines.append([name, *real[:, :2].mean(axis=0).round(3), real[:, 2].sum(), none[:, 2].sum()])
    header = (
        "AUC of words that add",
        "that change",
        "draws with a false change",
        "where none is real",
    )
    common.print_table(["outcome", *header], lines)
    common.print_target("both AUCs at least 0.95", min(min(one[1:3]) for one in lines) >= 0.95)
    common.print_target("no false change in 19 of 20", max(one[4] for one in lines) <= 1)
