"""Counterfactuals for 200 refused applicants, beside DiCE on the same model and limits.

    python -m benchmarks tables.counterfactuals [--tune]

It needs `pip install dice-ml`. Times are processor seconds. DiCE's slow genetic search gets the
first 25 rows.
"""

import contextlib
import io
import time
import warnings

import numpy as np
import pandas as pd

import cen
from benchmarks import _common as common
from benchmarks.tables import _data

RESULTS = common.Results(__name__)
ROWS = {"random": 200, "genetic": 25}
# The class that is wanted, and the columns that stay.
TASKS = {
    "adult": (
        1,
        ["age", "sex", "race", "native-country", "fnlwgt", "marital-status", "relationship"],
    ),
    "taiwan": (0, ["SEX", "AGE", "MARRIAGE", "EDUCATION"]),
}


class Task:
    def __init__(self, name):
        X, X_test, y, _ = _data.real(name, common.options.tune)
        self.levels = list(X.select_dtypes("category"))
        # DiCE takes no missing values.
        texts = dict.fromkeys(self.levels, object)
        self.X, X_test = (one.astype(texts).fillna("unknown") for one in (X, X_test))
        self.y, (self.target, fixed) = y.astype(int), TASKS[name]
        self.model = cen.estimators.CENClassifier(random_state=0).fit(self.X, self.y)
        self.rows = X_test[self.model.predict(X_test) != self.target][:200]
        self.mutable, numbers = X.columns.difference(fixed).tolist(), X.drop(columns=self.levels)
        self.limits = {c: [X[c].min(), X[c].max()] for c in numbers if c in self.mutable}
        deviations = (numbers - numbers.median()).abs().median()
        self.scales = deviations.where(deviations > 0, numbers.std())

    def ours(self):
        options = {"mutable": self.mutable, "limits": self.limits, "reference": self.X}
        start = time.process_time()
        found = cen.analysis.counterfactuals(
            self.model, self.rows, target=self.target, verbose=False, **options
        )
        seconds, changed = (time.process_time() - start) / len(self.rows), {}
        for (row, _), lines in found.groupby(["row", "option"]):
            new = self.rows.iloc[row].to_dict() | dict(lines[["part", "new"]].values)
            changed.setdefault(row, []).append(new)
        return [
            self.judge(row, pd.DataFrame(changed.get(row, [])), seconds)
            for row in range(len(self.rows))
        ]

    def dice(self, method):
        import dice_ml
        from raiutils.exceptions import UserConfigValidationException

        table = self.X.assign(outcome=self.y)
        data = dice_ml.Data(
            dataframe=table, continuous_features=list(self.scales.index), outcome_name="outcome"
        )
        explainer = dice_ml.Dice(data, dice_ml.Model(self.model, backend="sklearn"), method=method)
        options = {"features_to_vary": self.mutable, "permitted_range": self.limits}
        options |= {"random_seed": 0} if method == "random" else {}
        lines = []
        for row in range(min(ROWS[method], len(self.rows))):
            start, changed = time.process_time(), None
            with (
                contextlib.suppress(UserConfigValidationException),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                found = explainer.generate_counterfactuals(
                    self.rows.iloc[[row]], 3, desired_class=self.target, **options
                )
                example = found.cf_examples_list[0]
                changed = (
                    example.final_cfs_df
                    if example.final_cfs_df_sparse is None
                    else example.final_cfs_df_sparse
                )
            lines.append(self.judge(row, changed, time.process_time() - start))
        return lines

    def judge(self, row, changed, seconds):
        """The distance is in median absolute deviations, and 1 for a level."""
        if changed is None or changed.empty:
            return {"found": 0, "seconds": seconds}
        old, numbers = self.rows.iloc[row], list(self.scales.index)
        changed = changed[self.X.columns].astype(dict.fromkeys(numbers, float))
        gaps = (changed[numbers] - old[numbers].astype(float)).abs() / self.scales
        gaps = np.c_[gaps, changed[self.levels] != old[self.levels]].astype(float)
        sizes, distances = (gaps > 0).sum(axis=1), gaps.sum(axis=1)
        return {
            "found": 1,
            "valid": np.mean(self.model.predict(changed) == self.target),
            "fewest columns": sizes.min(),
            "mean columns": sizes.mean(),
            "least distance": distances.min(),
            "mean distance": distances.mean(),
            "seconds": seconds,
        }


def main():
    warnings.filterwarnings("ignore")
    for name in TASKS:
        task = Task(name)
        ours = pd.DataFrame(RESULTS.get(f"{name}, ours", task.ours))
        for method in ROWS:
            dice = pd.DataFrame(RESULTS.get(f"{name}, {method}", task.dice, method))
            own, both = ours[: len(dice)], (ours["found"][: len(dice)] * dice["found"]) > 0
            means = pd.DataFrame({"ours": own[both].mean(), f"DiCE, {method}": dice[both].mean()}).T
            means["found"] = own["found"].mean(), dice["found"].mean()
            means["seconds"] = own["seconds"].mean(), dice["seconds"].mean()
            common.print_table([f"{name}, {len(dice)} rows", *means], means.round(3).itertuples())
            ratios = means.iloc[0] / means.iloc[1]
            common.print_target("every option is valid", ours["valid"].min() == 1)
            common.print_target(
                "one is found wherever DiCE finds one", (own["found"] >= dice["found"]).all()
            )
            common.print_target(
                "no more columns, no larger distance",
                ratios.filter(regex="columns|distance").max() <= 1,
            )
            common.print_target(
                f"{1 / ratios['seconds']:.0f} times faster", ratios["seconds"] <= 0.1
            )
